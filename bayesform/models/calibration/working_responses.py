"""The working likelihood of each predictor, chosen by the family's support and the link."""

from dataclasses import replace
from typing import TypedDict

import numpy as np

from bayesform.distributions.families import Auxiliary, Family
from bayesform.distributions.links import LINKS, PROBABILITY_LINKS
from bayesform.models.calibration.working_likelihood import (
    GaussianLikelihood,
    NegativeBinomialLikelihood,
    PowerLikelihood,
    ProportionLikelihood,
    WorkingLikelihood,
)
from bayesform.models.definition import DesignData, Likelihood

MAX_THRESHOLDS = 8
MIN_DISPERSION = 1e-20
LOG_CHI_SQUARED_MEAN, LOG_CHI_SQUARED_VARIANCE = -1.27, 4.93
VARIANCE_POWERS = {"tweedie": 1.5, "wald": 3.0}
LINK_POWERS = {"identity": 1.0, "log": 0.0, "inverse": -1.0, "inverse_squared": -2.0}


class _Observations(TypedDict):
    indices: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray


def _select_observations(
    data: DesignData, y: np.ndarray, offset: np.ndarray, mask: np.ndarray | bool = True
) -> _Observations:
    weights = data.weights
    indices = np.flatnonzero(mask & (weights > 0))
    return {"indices": indices, "y": y[indices], "weights": weights[indices], "offset": offset[indices]}


def build_main_likelihoods(likelihood: Likelihood, data: DesignData) -> list[WorkingLikelihood]:
    """One, or at least one for each category that has a linear predictor."""
    family, link = likelihood.family, likelihood.predictors[0].link
    y, offset, trials = data.response_data.y, data.offsets[family.parent], data.response_data.trials
    if family.support == "ordinal":
        return [_build_ordinal(likelihood, data)]
    if family.has_categories:
        return _build_categories(likelihood, data)
    if family.support in ("binary", "trials", "unit"):
        trials = np.ones(len(y)) if trials is None else trials
        observations = _select_observations(data, y / np.maximum(trials, 1), offset, trials > 0)
        precision = trials[observations["indices"]]
        if link not in PROBABILITY_LINKS:
            return [GaussianLikelihood(**observations, precision=precision, dispersion=0.25)]
        floor = MIN_DISPERSION if family.support == "unit" else 1.0 if family.auxiliaries else None
        return [ProportionLikelihood(**observations, precision=precision, link=link, min_dispersion=floor)]
    if family.support in ("real", "angle") or family.models_log or link != "log":
        return [_build_gaussian(likelihood, data)]
    return [_build_log_linear(family, data)]


def _build_log_linear(family: Family, data: DesignData) -> WorkingLikelihood:
    y, offset, interval = data.response_data.y, data.offsets[family.parent], data.response_data.interval
    if family.support == "count":
        # Above a hurdle, the mean of y - 1 is within a factor of 2 of the rate.
        observations = _select_observations(data, y - family.hurdle, offset, y >= family.hurdle)
        if not family.auxiliaries:
            return PowerLikelihood(**observations, power=1.0)
        return NegativeBinomialLikelihood(**observations, min_dispersion=1e-8)
    if interval is not None and np.isinf(interval[1]).any():
        # An exponential lifetime has the likelihood of a Poisson count of events, with the time as exposure.
        events = np.isfinite(interval[1]).astype(float)
        observations = _select_observations(data, events, np.log(y) - offset, y > 0)
        return PowerLikelihood(**observations, power=1.0, sign=-1.0)
    power = VARIANCE_POWERS.get(family.name, 2.0)
    observations = _select_observations(data, y, offset, y > 0 if family.hurdle else True)
    dispersion = float(y.mean() or 1.0) ** (2 - power)
    floor = MIN_DISPERSION * dispersion if family.auxiliaries else None
    return PowerLikelihood(**observations, power=power, dispersion=dispersion, min_dispersion=floor)


def _build_gaussian(likelihood: Likelihood, data: DesignData) -> WorkingLikelihood:
    """Weighted least squares on link(y), with the variance from the delta method."""
    family, link = likelihood.family, likelihood.predictors[0].link
    y, offset = data.response_data.y, data.offsets[family.parent]
    mask = y > 0 if family.hurdle or family.models_log else np.ones(len(y), dtype=bool)
    if family.models_log:
        y = np.log(y)
    elif family.support == "angle":
        center = np.angle(data.weights @ np.exp(1j * (y - offset))) + offset
        y = center + np.angle(np.exp(1j * (y - center)))
    is_real = family.support in ("real", "angle") or family.models_log
    precision = np.ones(len(y))
    if link != "identity":
        precision = np.abs(y) ** (2 * is_real - 2 * LINK_POWERS.get(link, 1.0))
        y = LINKS[link].forward(y)
    if likelihood.response.error:
        precision = precision * np.exp(-2 * data.offsets["sigma"])
    observations = _select_observations(data, y, offset, mask & np.isfinite(y))
    working = GaussianLikelihood(**observations, precision=precision[observations["indices"]])
    if not likelihood.response.error and len(working.y):
        deviations = working.y - working.offset - np.mean(working.y - working.offset)
        working.dispersion = float(np.mean(working.precision * deviations**2)) or 1.0
        working.min_dispersion = MIN_DISPERSION * working.dispersion
    return working


def _build_ordinal(likelihood: Likelihood, data: DesignData) -> WorkingLikelihood:
    """A binary outcome for each threshold. Under `cumulative` they overlap, so they split the weight."""
    predictor, y = likelihood.predictors[0], data.response_data.y
    count = len(likelihood.response.levels) - 1
    selected = np.linspace(0, count - 1, min(count, MAX_THRESHOLDS)).round().astype(int)
    is_cumulative = likelihood.family.has_ordered_thresholds
    indices, positions = np.nonzero((is_cumulative | (y[:, None] >= selected)) & (data.weights > 0)[:, None])
    return ProportionLikelihood(
        indices=indices,
        y=(y[indices] <= selected[positions]).astype(float),
        weights=data.weights[indices] / (len(selected) if is_cumulative else 1),
        offset=-data.offsets[predictor.parameter][indices],
        sign=-1.0,
        thresholds=selected[positions],
        link=predictor.link,
    )


def _build_categories(likelihood: Likelihood, data: DesignData) -> list[WorkingLikelihood]:
    """Under softmax, each category against the first. A Dirichlet's concentrations are log-linear."""
    y, offset = data.response_data.y, np.zeros(len(data.response_data.y))
    counts = y if y.ndim == 2 else (y[:, None] == np.arange(len(likelihood.response.levels))).astype(float)
    likelihoods: list[WorkingLikelihood] = []
    if likelihood.predictors[0].link == "softmax":
        # Neighbors too: their contrast may be determined where both are separated from the first category.
        for index in range(1, counts.shape[1]):
            for other in {0, index - 1}:
                trials = counts[:, index] + counts[:, other]
                proportions = counts[:, index] / np.maximum(trials, 1)
                observations = _select_observations(data, proportions, offset, trials > 0)
                precision = trials[observations["indices"]]
                likelihoods.append(
                    ProportionLikelihood(**observations, precision=precision, link="logit", output=index - 1)
                )
        return likelihoods
    trials = counts.sum(axis=1)
    expected = np.outer(trials, counts.sum(axis=0) / trials.sum())
    overdispersion = np.nansum((counts - expected) ** 2 / expected) / (counts.size - len(counts))
    concentration = max(trials.mean() - overdispersion, 1.0) / max(overdispersion - 1, 0.1)
    for output, column in enumerate(counts.T):
        observations = _select_observations(data, column, np.log(trials / concentration), trials > 0)
        likelihoods.append(NegativeBinomialLikelihood(**observations, output=output, min_dispersion=1e-8))
    return likelihoods


def build_nonzero_likelihood(data: DesignData, parameter: str, link: str) -> WorkingLikelihood:
    """For `psi`: exact under a hurdle, and a lower bound under zero inflation."""
    is_nonzero = (data.response_data.y != 0).astype(float)
    return ProportionLikelihood(**_select_observations(data, is_nonzero, data.offsets[parameter]), link=link)


def get_dispersion_exponent(family: Family, auxiliary: Auxiliary) -> float:
    """The dispersion is about the auxiliary parameter to this power. It is 0 for a pure shape parameter."""
    if family.support == "real" or family.models_log:
        return 2.0 * auxiliary.units
    return 1.0 if auxiliary.name == "phi" else -2.0 if family.name == "weibull" else -1.0


def build_dispersion_likelihood(
    main: WorkingLikelihood, eta: np.ndarray, offset: np.ndarray, exponent: float
) -> WorkingLikelihood:
    """Least squares on the logarithm of the squared residuals of `main`, at its mode `eta`."""
    squares = main.compute_squared_residuals(eta)
    # A row with its own coefficient has no residual, and says nothing of the dispersion.
    weights = main.weights * (squares > MIN_DISPERSION * squares.max())
    y = (np.log(np.where(weights > 0, squares, 1.0)) - LOG_CHI_SQUARED_MEAN) / exponent
    working = GaussianLikelihood(indices=main.indices, y=y, weights=weights, offset=offset[main.indices])
    return replace(working, dispersion=LOG_CHI_SQUARED_VARIANCE / exponent**2)
