"""Functions of a time-to-event distribution, for single rows and for a weighted mixture of rows."""

from typing import Literal

import numpy as np

from bayesform.distributions.bound import INFINITY, BoundDistribution

type SurvivalKind = Literal["survival", "hazard", "cumulative_hazard", "median", "restricted_mean"]

ZERO = np.array(0.0)
# The hazard at a time of 0 is its limit from above.
MIN_TIME = 1e-300


def compute_log_survival(bound: BoundDistribution, time: np.ndarray) -> np.ndarray:
    """log P(T > time)."""
    if bound.is_discrete:
        start = np.floor(time) + 1
    else:
        start = np.maximum(time, MIN_TIME) if bound.distribution.separates_zero else time
    is_beyond = start > bound.parameters.get("trials", bound.distribution.support.bounds[1])
    return np.where(is_beyond, -np.inf, bound.compute_log_mass(start, INFINITY))


def _compute_hazard_parts(bound: BoundDistribution, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The logarithms of the density and of P(T >= time)."""
    time = time if bound.is_discrete else np.maximum(time, MIN_TIME)
    return bound.log_density(time), bound.compute_log_mass(time, INFINITY)


def _compute_restricted_mean(bound: BoundDistribution, time: np.ndarray) -> np.ndarray:
    """The area under the survival curve from 0 to `time`."""
    if time == 0:
        return np.zeros(bound.broadcast_shape())
    if bound.distribution.tail_moment is None and not bound.is_discrete:
        from scipy.integrate import quad_vec

        # Points crowd toward 0, where all of the area lies if `time` is far beyond the lifetimes.
        def compute_integrand(u: float) -> np.ndarray:
            return 3 * u**2 * np.exp(compute_log_survival(bound, time * u**3))

        return np.asarray(
            time * quad_vec(compute_integrand, 0, 1, epsrel=1e-5, norm="max", quadrature="gk15")[0]
        )
    mass = np.exp(bound.compute_log_mass(ZERO, time))
    events = np.where(mass > 1e-14, mass * bound.compute_mean_within(ZERO, time), 0.0)
    return events + time * np.exp(compute_log_survival(bound, time))


def evaluate_rows(bound: BoundDistribution, kind: SurvivalKind, time: np.ndarray) -> np.ndarray:
    """Rows x samples at one `time`, which the median ignores."""
    match kind:
        case "survival":
            return np.exp(compute_log_survival(bound, time))
        case "cumulative_hazard":
            return 0.0 - compute_log_survival(bound, time)
        case "hazard":
            return np.exp(np.subtract(*_compute_hazard_parts(bound, time)))
        case "restricted_mean":
            return _compute_restricted_mean(bound, time)
        case "median" if bound.distribution.scipy is not None:
            counterpart, positional, keywords = bound.get_scipy_arguments()
            return np.asarray(counterpart.median(*positional, **keywords))
        case "median":
            return bound.invert_cdf(np.full(bound.broadcast_shape(), 0.5), -INFINITY, INFINITY)


def evaluate_mixture(
    bound: BoundDistribution, weights: np.ndarray, kind: SurvivalKind, time: np.ndarray
) -> np.ndarray:
    """For each sample, `kind` of the rows' average survival curve. `weights` sum to 1."""

    def average_logs(values: np.ndarray) -> np.ndarray:
        # SciPy's logsumexp makes several more passes over the values.
        values = values[weights > 0]
        peak = np.nan_to_num(values.max(axis=0), posinf=0.0, neginf=0.0)
        return peak + np.log(weights[weights > 0] @ np.exp(values - peak))

    match kind:
        case "survival" | "restricted_mean":
            return weights @ evaluate_rows(bound, kind, time)
        case "cumulative_hazard":
            return 0.0 - average_logs(compute_log_survival(bound, time))
        case "hazard":
            return np.exp(np.subtract(*map(average_logs, _compute_hazard_parts(bound, time))))
        case "median":
            return _find_mixture_median(bound, weights)


def _find_mixture_median(bound: BoundDistribution, weights: np.ndarray) -> np.ndarray:
    from scipy.optimize import elementwise

    shape = bound.broadcast_shape()

    def compute_excess(times: np.ndarray, samples: np.ndarray) -> np.ndarray:
        parameters = {name: value[..., samples.astype(int)] for name, value in bound.parameters.items()}
        selected = BoundDistribution(bound.distribution, parameters)
        return 0.5 - weights @ np.exp(compute_log_survival(selected, times))

    # The mixture's median lies between the rows' medians, which one sample locates well enough to start.
    first = BoundDistribution(bound.distribution, {n: v[..., :1] for n, v in bound.parameters.items()})
    start, samples = float(np.median(evaluate_rows(first, "median", ZERO))), np.arange(shape[1])
    margin = 0.2 * abs(start) or 1.0
    bracket = elementwise.bracket_root(
        compute_excess, start - margin, start + margin, args=(samples,)
    ).bracket
    tolerances = {"xrtol": 1e-7, "xatol": 0.1 if bound.is_discrete else 1e-9 * margin}
    roots = elementwise.find_root(compute_excess, bracket, args=(samples,), tolerances=tolerances).x
    if bound.distribution.separates_zero:
        roots = np.where(compute_excess(np.zeros(shape[1]), samples) >= 0, 0.0, roots)
    return np.asarray(np.round(roots) if bound.is_discrete else roots)
