"""Quasi-likelihoods with closed-form derivatives, which stand for the families while the mode is found."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

MAX_COUNT_DISPERSION = 20.0

type Derivatives = tuple[np.ndarray, np.ndarray]


@dataclass(kw_only=True)
class WorkingLikelihood(ABC):
    """Observation i is of the row `indices[i]`, with variance `dispersion` * V(mean) / `precision`.

    Its linear predictor is `offset` + `sign` * the terms, plus the threshold `thresholds[i]`, if any.
    `weights` multiply the log-likelihood. The dispersion is estimated if `min_dispersion` is set.
    `output` is the index of the response category whose coefficients it informs.
    """

    indices: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    precision: np.ndarray | float = 1.0
    output: int = 0
    sign: float = 1.0
    thresholds: np.ndarray | None = None
    dispersion: np.ndarray | float = 1.0
    min_dispersion: float | None = None

    @abstractmethod
    def compute_initial_predictor(self) -> np.ndarray: ...

    @abstractmethod
    def compute_derivatives(self, eta: np.ndarray) -> Derivatives:
        """Each observation's gradient and information, with respect to its linear predictor."""

    @abstractmethod
    def compute_squared_residuals(self, eta: np.ndarray) -> np.ndarray:
        """Squared Pearson residuals, whose mean is the dispersion."""

    def update_dispersion(self, eta: np.ndarray, degrees_of_freedom: float) -> float:
        """Returns the ratio of the new dispersion to the old."""
        if self.min_dispersion is None:
            return 1.0
        previous = float(np.mean(self.dispersion))
        self.dispersion = max(self._estimate_dispersion(eta, degrees_of_freedom), self.min_dispersion)
        return self.dispersion / previous

    def _estimate_dispersion(self, eta: np.ndarray, degrees_of_freedom: float) -> float:
        return float(self.weights @ self.compute_squared_residuals(eta)) / degrees_of_freedom

    def is_separated(self, eta: np.ndarray) -> bool:
        """Whether `eta` predicts every outcome, so that the likelihood rises along it without a maximum."""
        return False


@dataclass(kw_only=True)
class GaussianLikelihood(WorkingLikelihood):
    def compute_initial_predictor(self) -> np.ndarray:
        return self.y

    def compute_derivatives(self, eta: np.ndarray) -> Derivatives:
        information = self.weights * (self.precision / self.dispersion)
        return information * (self.y - eta), information

    def compute_squared_residuals(self, eta: np.ndarray) -> np.ndarray:
        return self.precision * (self.y - eta) ** 2


@dataclass(kw_only=True)
class ProportionLikelihood(WorkingLikelihood):
    """V = mean * (1 - mean). `precision` is the number of trials."""

    link: str

    def _compute_logs(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The logarithms of the mean, of its complement and of its derivative."""
        if self.link == "probit":
            eta = np.clip(eta, -30, 30)
            return special.log_ndtr(eta), special.log_ndtr(-eta), -(eta**2 + np.log(2 * np.pi)) / 2
        if self.link == "cloglog":
            rate = np.exp(np.clip(eta, -300, 6))
            return np.log(-np.expm1(-rate)), -rate, np.log(rate) - rate
        log_mean = np.minimum(eta, 0) - np.log1p(np.exp(-np.abs(eta)))
        return log_mean, log_mean - eta, 2 * log_mean - eta

    def compute_initial_predictor(self) -> np.ndarray:
        is_bound = (self.y == 0) | (self.y == 1)
        mean = np.where(is_bound, (self.precision * self.y + 0.5) / (self.precision + 1), self.y)
        if self.link == "cloglog":
            return np.log(-np.log1p(-mean))
        return special.ndtri(mean) if self.link == "probit" else special.logit(mean)

    def compute_derivatives(self, eta: np.ndarray) -> Derivatives:
        log_mean, log_complement, log_slope = self._compute_logs(eta)
        success, failure = np.exp(log_slope - log_mean), np.exp(log_slope - log_complement)
        weights = self.weights * (self.precision / self.dispersion)
        return weights * (self.y * success - (1 - self.y) * failure), weights * success * failure

    def compute_squared_residuals(self, eta: np.ndarray) -> np.ndarray:
        mean, complement = map(np.exp, self._compute_logs(eta)[:2])
        residuals = self.y * complement - (1 - self.y) * mean
        return self.precision * residuals**2 / np.maximum(mean * complement, 1e-200)

    def is_separated(self, eta: np.ndarray) -> bool:
        median = np.log(np.log(2)) if self.link == "cloglog" else 0.0
        return bool((self.y == (eta > median)).all())


@dataclass(kw_only=True)
class PowerLikelihood(WorkingLikelihood):
    """A log link, and V = mean ** `power`: 1 for Poisson, 2 for gamma."""

    power: float

    def compute_initial_predictor(self) -> np.ndarray:
        positive = self.y[self.y > 0]
        return np.log(np.where(self.y > 0, self.y, 0.2 * np.median(positive) if len(positive) else 0.2))

    def compute_derivatives(self, eta: np.ndarray) -> Derivatives:
        mean = _compute_mean(eta)
        weights = self.weights * mean ** (1 - self.power) / self.dispersion
        # The observed information, with a floor that bounds the Newton step.
        curvature = np.maximum((self.power - 1) * self.y + (2 - self.power) * mean, mean / 4)
        return weights * (self.y - mean), weights * curvature

    def compute_squared_residuals(self, eta: np.ndarray) -> np.ndarray:
        mean = _compute_mean(eta)
        return (self.y - mean) ** 2 / mean**self.power

    def _estimate_dispersion(self, eta: np.ndarray, degrees_of_freedom: float) -> float:
        if self.power != 2:
            return super()._estimate_dispersion(eta, degrees_of_freedom)
        # The gamma deviance. One misfit row can inflate Pearson's estimate until all effects look like noise.
        ratios = self.y / _compute_mean(eta)
        return (
            float(2 * self.weights @ (ratios - 1 - np.log(np.maximum(ratios, 1e-100)))) / degrees_of_freedom
        )


@dataclass(kw_only=True)
class NegativeBinomialLikelihood(PowerLikelihood):
    """A log link, and a variance of mean + `dispersion` * mean ** 2."""

    power: float = 2.0

    def compute_derivatives(self, eta: np.ndarray) -> Derivatives:
        mean = _compute_mean(eta)
        inflation = 1 + self.dispersion * mean
        weights = self.weights / inflation
        return weights * (self.y - mean), weights * mean * (1 + self.dispersion * self.y) / inflation

    def _estimate_dispersion(self, eta: np.ndarray, degrees_of_freedom: float) -> float:
        mean = _compute_mean(eta)
        weights = self.weights / (1 + self.dispersion * mean) ** 2
        squares = (self.y - mean) ** 2 * self.weights.sum() / degrees_of_freedom
        return min(float(weights @ (squares - mean) / (weights @ mean**2)), MAX_COUNT_DISPERSION)


def _compute_mean(eta: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(eta, -100, 100))
