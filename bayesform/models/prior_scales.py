"""The scales behind default priors. They follow the units and origin of the data, so results do too."""

from dataclasses import dataclass
from math import hypot

import numpy as np
from scipy import special

from bayesform.distributions.families import Family
from bayesform.distributions.links import LINKS, PROBABILITY_LINKS
from bayesform.terms.base import ColumnScales, Term
from bayesform.terms.block import Block
from bayesform.terms.moments import Moments
from bayesform.terms.response import ResponseData

MIN_UNCENSORED_FRACTION = 0.01
MIN_RESIDUAL_FRACTION = 1e-14
MAX_QUANTILE_ROWS = 2_000
NORMAL_INTERDECILE_RANGE = 2.563


@dataclass(frozen=True)
class Scale:
    """Where a linear predictor lies, and how much it may vary, on its link's scale."""

    center: float
    size: float


def _compute_mean_and_sd(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    mean = float(np.average(values, weights=weights))
    sd = float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))
    return mean, sd if sd > 1e-14 * abs(mean) else abs(mean) or 1.0


def _compute_uncensored_fraction(observed: ResponseData, weights: np.ndarray, *, left: bool) -> float:
    """The fraction of rows that are not censored on the right, nor on the left if `left`."""
    if observed.interval is None:
        return 1.0
    is_open = np.isinf(observed.interval[1]) | (left & np.isinf(observed.interval[0]))
    return max(float(np.average(~is_open, weights=weights)), MIN_UNCENSORED_FRACTION)


def compute_response_scales(
    family: Family, link: str, observed: ResponseData, offset: np.ndarray, weights: np.ndarray, error: float
) -> tuple[Scale, float]:
    """The scale of the main predictor, and the response's typical scale in its original units.

    `error` is the typical known standard error, or 0. Censored, truncated and noisy values can lie closer
    together than the uncertainty about them, so each widens the scale.
    """
    uncensored, not_right_censored = (
        _compute_uncensored_fraction(observed, weights, left=left) for left in (True, False)
    )
    y = observed.y
    if link in (*PROBABILITY_LINKS, "softmax") or family.has_categories or family.models_hazard:
        return Scale(-float(np.average(offset, weights=weights)), 1.0), 1.0
    if family.support in ("binary", "trials"):
        return Scale(0.5 - float(np.average(offset, weights=weights)), 0.2), 1.0
    if family.support == "angle":
        # A narrow prior keeps the intercept within one period.
        return Scale(float(np.angle(weights @ np.exp(1j * (y - offset)))), 0.5), 1.0
    if observed.interval is not None:
        y = np.where(y == 0, np.where(np.isfinite(observed.interval[1]), observed.interval[1], 0) / 2, y)
    if (family.hurdle or family.models_log) and (weights * y).any():
        y, offset, weights = y[y > 0], offset[y > 0], weights[y > 0]
        y = np.log(y) if family.models_log else y
    is_real = family.support == "real" or family.models_log
    size = float(np.average(np.abs(y), weights=weights)) or 0.5 / float(weights.sum())
    mean, sd = _compute_mean_and_sd(y - offset if link == "identity" else y, weights)
    size, sd = size / not_right_censored, hypot(sd, error) / uncensored * (2 if observed.truncation else 1)
    response_scale = sd if is_real else size
    if link == "identity":
        return Scale(mean, sd if is_real else max(sd, size)), response_scale
    if link == "log":
        exposure = special.logsumexp(offset, b=weights / weights.sum()) if offset.any() else 0.0
        return Scale(float(np.log(size) - exposure), 1.0), response_scale
    center = float(LINKS[link].forward(np.array(mean or size)))
    return Scale(center - float(np.average(offset, weights=weights)), abs(center)), response_scale


def compute_centering(terms: tuple[Term, ...], moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    """The map from coefficients to their values at average data, and each column's residual sd there.

    Each term is regressed on the constant, and a term with a number in it also on the simpler terms of the
    same columns (x:g on x and g; x**2 on x). With X = residuals @ T, priors on T @ coefficients do not
    depend on any origin. T is unit triangular, so they need no Jacobian. Row 0 of T is the constant's.
    """
    products, origin = moments.products, moments.origin
    mapping, sds = np.eye(len(products)), np.sqrt(np.diag(products))
    simpler: list[tuple[set[str], range]] = []
    for term in sorted((t for t in terms if t.name in moments.spans), key=_get_complexity):
        span, lower = moments.spans[term.name], [0] * moments.has_constant
        names = {name for node in term.nodes for name in node.names()}
        if term.numeric_factors:
            lower += [index for other_names, indices in simpler if other_names <= names for index in indices]
        simpler.append((names, range(span.start, span.stop)))
        if not lower or term is moments.anchor:
            continue
        norms = np.sqrt(np.diag(products)[lower])[:, None]
        norms[norms == 0] = 1
        cross = products[lower, span] / norms
        slopes = np.linalg.lstsq(products[np.ix_(lower, lower)] / norms / norms.T, cross, rcond=1e-13)[0]
        variances = np.diag(products)[span]
        residual_variances = variances - (slopes * cross).sum(axis=0)
        sds[span] = np.sqrt(np.maximum(residual_variances, MIN_RESIDUAL_FRACTION * variances))
        slopes /= norms
        slopes[0] += origin[span] - origin[lower] @ slopes
        mapping[:, span] += mapping[:, lower] @ slopes
    return mapping, np.where(sds > 0, sds, 1.0)


def _get_complexity(term: Term) -> tuple[int, int, int]:
    numeric = term.numeric_factors
    return len(term.factors), len(numeric), sum(len(list(factor.node.walk())) for factor in numeric)


def compute_column_scales(
    terms: tuple[Term, ...],
    moments: Moments,
    centering: tuple[np.ndarray, np.ndarray],
    blocks: dict[str, Block],
    weights: np.ndarray,
) -> dict[str, ColumnScales]:
    """By numeric term, each column's sd, but at most twice its robust sd or its sd given all the others."""
    numeric = [term for term in terms if term.name in moments.spans and term.numeric_factors]
    if not numeric:
        return {}
    mapping, sds = centering
    indices = np.r_[*(moments.spans[term.name] for term in numeric)]
    scales = sds.copy()
    scales[indices] = np.minimum(sds[indices], 2 * _compute_conditional_sds(moments, mapping[indices]))
    # Most values of a basis column, or of a slope within one level, are near zero by design.
    if scalars := [moments.spans[term.name].start for term in numeric if len(term.axes) == 0]:
        rows = slice(None, None, len(weights) // MAX_QUANTILE_ROWS + 1)
        columns = np.hstack([blocks[name][rows].to_dense() for name in moments.spans]) - moments.origin[1:]
        residuals = columns @ np.linalg.solve(mapping[1:, 1:], np.eye(len(mapping))[1:, scalars])
        for index, values in zip(scalars, residuals.T, strict=True):
            # Without a constant, a column acts through its distance from zero.
            robust_sd = _compute_robust_sd(values, weights[rows], about_zero=not moments.has_constant)
            if robust_sd > 1e-12 * sds[index]:
                scales[index] = min(scales[index], 2 * robust_sd)
    spans = {term.name: moments.spans[term.name] for term in numeric}
    return {name: ColumnScales(scales[span], sds[span]) for name, span in spans.items()}


def _compute_conditional_sds(moments: Moments, combinations: np.ndarray) -> np.ndarray:
    """1 / the standard error, per row and unit noise, of each combination. Infinite where it is aliased."""
    first = 0 if moments.has_constant else 1
    products = moments.products[first:, first:]
    norms = np.sqrt(np.diag(products))
    norms[norms == 0] = 1
    eigenvalues, eigenvectors = np.linalg.eigh(products / np.outer(norms, norms))
    scaled = combinations[:, first:] / norms
    variances = (scaled @ eigenvectors) ** 2 @ (1 / np.maximum(eigenvalues, MIN_RESIDUAL_FRACTION / 10))
    is_aliased = variances * MIN_RESIDUAL_FRACTION * 3 > (scaled**2).sum(axis=1)
    return np.where(is_aliased, np.inf, variances**-0.5)


def _compute_robust_sd(values: np.ndarray, weights: np.ndarray, *, about_zero: bool) -> float:
    order = np.argsort(values)
    cumulative = weights[order].cumsum()
    lower, upper = values[order[np.searchsorted(cumulative, cumulative[-1] * np.array([0.1, 0.9]))]]
    return float(2 * max(-lower, upper) if about_zero else upper - lower) / NORMAL_INTERDECILE_RANGE
