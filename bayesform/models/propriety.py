"""Rejecting a posterior that a flat prior makes improper.

A flat prior is improper along any direction in which the likelihood does not decay to zero. Each row limits
how its linear predictor may move along such a direction, so finding one is a linear program.
"""

from collections.abc import Mapping
from enum import IntEnum

import numpy as np

from bayesform.distributions.families import Auxiliary, Family
from bayesform.distributions.links import PROBABILITY_LINKS
from bayesform.errors import SpecError, format_list
from bayesform.models.definition import DesignData, Likelihood, Parameter
from bayesform.terms.base import Predictor

MAX_MATRIX_VALUES = 50_000_000
CONSTRAINTS_PER_ROUND = 1_000
MAX_ROUNDS = 50
TOLERANCE = 1e-7
HINT = "Give it a proper prior, or remove the flat one from `priors` to use the default."


class Direction(IntEnum):
    """Where a row's linear predictor can diverge while its likelihood stays above zero."""

    DOWN = -1
    NEITHER = 0
    UP = 1
    BOTH = 2


def check_posterior_is_proper(
    likelihood: Likelihood, data: DesignData, parameters: Mapping[str, Parameter]
) -> None:
    flat = {
        name: mask
        for name, parameter in parameters.items()
        if any(prior.is_improper for prior in parameter.distinct_priors)
        for mask in [parameter.build_mask(lambda prior: prior.is_improper)]
    }
    if not flat:
        return
    if likelihood.family.components:
        raise _build_improper_error(
            next(iter(flat)), "a mixture's other components can account for every row"
        )
    _check_auxiliaries(likelihood, data, flat)
    for predictor in likelihood.predictors:
        directions = _get_row_directions(likelihood, predictor, data)
        _check_group_scales(predictor, data, directions, flat)
        _check_coefficients(likelihood, predictor, data, directions, parameters, flat)


def _has_limit_at_infinity(family: Family, auxiliary: Auxiliary) -> bool:
    """Student's t tends to a normal, and an overdispersed count to a Poisson or a binomial."""
    if family.support in ("count", "trials"):
        return auxiliary.bounds[1] == np.inf
    return (family.name, auxiliary.name) == ("t", "nu")


def _check_auxiliaries(likelihood: Likelihood, data: DesignData, flat: Mapping[str, np.ndarray]) -> None:
    family = likelihood.family
    flat_count = sum(int(flat[t.name].sum()) for t in likelihood.predictors[0].terms if t.name in flat)
    for auxiliary in family.auxiliaries:
        if (name := likelihood.find_auxiliary_name(auxiliary.name, flat)) not in flat:
            continue
        if _has_limit_at_infinity(family, auxiliary):
            raise _build_improper_error(name, "the likelihood levels off as it grows")
        if auxiliary.units == 1 and family.support == "real" and data.weights.sum() - flat_count <= 1:
            raise _build_improper_error(name, f"it needs more than {flat_count + 1} rows")


def _get_row_directions(likelihood: Likelihood, predictor: Predictor, data: DesignData) -> np.ndarray:
    family, observed = likelihood.family, data.response_data
    y, directions = observed.y, np.full(len(observed.y), Direction.NEITHER.value)
    auxiliary = next((a for a in family.auxiliaries if a.name == predictor.parameter), None)
    has_extra_zeros = any(a.name == "psi" for a in family.auxiliaries)
    if auxiliary and auxiliary.name == "psi":
        at_zero = Direction.DOWN if family.hurdle else Direction.BOTH
        directions = np.where(y > 0, Direction.UP, at_zero)
    elif auxiliary:
        directions[:] = Direction.UP if _has_limit_at_infinity(family, auxiliary) else Direction.NEITHER
    elif predictor.link in PROBABILITY_LINKS and family.support in ("binary", "trials"):
        is_full = y == (1 if observed.trials is None else observed.trials)
        directions = np.select(
            [is_full & (y == 0), is_full, y == 0], [Direction.BOTH, Direction.UP, Direction.DOWN]
        )
    elif predictor.link == "log" and y.ndim == 1:
        is_real = family.support == "real" or family.models_log
        min_value = 1 if family.hurdle and family.support == "count" else 0
        directions[is_real | (y == min_value)] = Direction.DOWN
    if not auxiliary and observed.interval is not None and predictor.link != "inverse":
        directions[np.isinf(observed.interval[0])] = Direction.DOWN
        directions[np.isinf(observed.interval[1])] = Direction.UP
    if has_extra_zeros and predictor.parameter != "psi":
        directions[y == 0] = Direction.BOTH
    directions[data.weights == 0] = Direction.BOTH
    return directions


def _check_group_scales(
    predictor: Predictor, data: DesignData, directions: np.ndarray, flat: Mapping[str, np.ndarray]
) -> None:
    """As a scale grows, the likelihood falls as 1 / scale for each level whose effect the data bound.

    Each flat coefficient that the effects can absorb cancels one level, and the integral needs two to remain.
    """
    for term in predictor.terms:
        if term.index is None or f"{term.name}_sigma" not in flat:
            continue
        block = data.blocks[term.name]
        if block.codes.shape[1] > 1:
            continue
        codes, values = block.codes[:, 0], block.weights[:, 0]
        signs, is_bounded = directions * np.sign(values), (directions != Direction.BOTH) & (values != 0)
        level_count = block.width
        if directions.any() and not term.zero_sum:
            level_count = len(
                np.intersect1d(codes[is_bounded & (signs <= 0)], codes[is_bounded & (signs >= 0)])
            )
        absorbed = np.zeros((block.width, 0))
        for other in predictor.terms:
            if other.name in flat and other.width <= block.width and not term.zero_sum:
                columns = data.blocks[other.name].to_dense()[:, flat[other.name][: other.width]]
                slopes = (
                    block.to_sparse().T
                    @ columns
                    / np.maximum(np.bincount(codes, values**2, block.width), 1e-300)[:, None]
                )
                errors = np.abs(slopes[codes] * values[:, None] - columns).max(axis=0, initial=0)
                absorbed = np.hstack([absorbed, slopes[:, errors <= TOLERANCE * np.abs(columns).max(axis=0)]])
        min_count = absorbed.shape[1] + term.zero_sum + 2
        if level_count < min_count:
            reason = f"it needs {min_count} groups whose effects the data bound, and there are {level_count}"
            raise _build_improper_error(f"{term.name}_sigma", reason)


def _check_coefficients(
    likelihood: Likelihood,
    predictor: Predictor,
    data: DesignData,
    directions: np.ndarray,
    parameters: Mapping[str, Parameter],
    flat: Mapping[str, np.ndarray],
) -> None:
    names = [term.name for term in predictor.terms if term.name in flat]
    is_ordinal = likelihood.family.support == "ordinal"
    threshold = f"{likelihood.prefix}threshold"
    has_categories = likelihood.family.has_categories
    column_count = sum(parameters[name].size for name in names) + is_ordinal * len(likelihood.response.levels)
    row_count = len(directions) * (len(likelihood.response.levels) if has_categories else 1)
    if not names or not (has_categories or directions.any()) or row_count * column_count > MAX_MATRIX_VALUES:
        return
    blocks = {
        t.name: t.build_working_block(data.blocks[t.name]).to_dense()
        for t in predictor.terms
        if t.name in flat
    }
    if has_categories:
        rows, loadings, directions = _compare_categories(likelihood, data)
    else:
        rows, loadings = np.arange(len(directions)), np.ones((len(directions), 1))
    term_loadings = -np.ones((len(rows), 1)) if is_ordinal else loadings
    columns = {
        name: (term_loadings[:, :, None] * block[rows, None, :]).reshape(len(rows), -1)
        for name, block in blocks.items()
    }
    if is_ordinal and threshold in flat:
        columns[threshold] = loadings
    matrix = np.hstack([values[:, flat[name]] for name, values in columns.items()])
    elements = [(parameters[name], index) for name in columns for index in np.flatnonzero(flat[name])]
    is_positive = np.array([parameter.priors[index].support[0] == 0 for parameter, index in elements])
    direction = _find_recession_direction(matrix, directions, is_positive)
    if direction is not None:
        labels = (
            p.labels[i] for (p, i), value in zip(elements, direction, strict=True) if abs(value) > TOLERANCE
        )
        raise _build_improper_error(
            format_list(labels),
            "the likelihood does not decay as it diverges (separation, a level with no events, or a limiting "
            "case of the family)",
        )


def _compare_categories(
    likelihood: Likelihood, data: DesignData
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each comparison's row index, loadings on the categories' predictors or thresholds, and direction."""
    y, count, is_weighted = data.response_data.y, len(likelihood.response.levels), (data.weights > 0)[:, None]
    if likelihood.family.support == "ordinal":
        distance = y[:, None] - np.arange(count - 1)
        max_distance = 1 if likelihood.family.has_ordered_thresholds else count
        rows, thresholds = np.nonzero((distance >= 0) & (distance <= max_distance) & is_weighted)
        return (
            rows,
            np.eye(count - 1)[thresholds],
            np.where(y[rows] == thresholds, Direction.UP, Direction.DOWN),
        )
    is_observed = (y > 0 if y.ndim == 2 else y[:, None] == np.arange(count)) & is_weighted
    rows, others = np.nonzero(np.broadcast_to(is_observed.any(axis=1)[:, None], is_observed.shape))
    loadings = np.eye(count)[is_observed.argmax(axis=1)[rows]] - np.eye(count)[others]
    directions = np.where(is_observed[rows, others], Direction.NEITHER, Direction.UP)
    if likelihood.predictors[0].link == "softmax":
        return rows, loadings[:, 1:], directions
    # A Dirichlet-multinomial tends to a multinomial as its concentrations grow, but not as they shrink.
    is_first = others == is_observed.argmax(axis=1)[rows]
    loadings[is_first], directions[is_first] = np.eye(count)[others[is_first]], Direction.UP
    return rows, loadings, directions


def _find_recession_direction(
    matrix: np.ndarray, directions: np.ndarray, is_positive: np.ndarray
) -> np.ndarray | None:
    """A nonzero d, in standardized units, such that `matrix` @ d moves rows only as `directions` allow."""
    from scipy.optimize import linprog

    norms = np.linalg.norm(matrix, axis=0)
    left, singular_values, right = np.linalg.svd(matrix / np.where(norms > 0, norms, 1), full_matrices=False)
    # Orthonormal coordinates, which remove a distant origin and the aliasing of a zero-sum or paired term.
    rank = int((singular_values > 1e-10 * singular_values[0]).sum())
    basis, to_original = left[:, :rank], right[:rank].T / singular_values[:rank]
    free = _compute_null_space(basis[directions == Direction.NEITHER])
    if not free.shape[1]:
        return None
    is_one_sided = np.abs(directions) == 1
    constraints = (
        np.vstack([directions[is_one_sided, None] * basis[is_one_sided], to_original[is_positive]]) @ free
    )
    lengths = np.linalg.norm(constraints, axis=1)
    constraints = constraints[lengths > 1e-10] / lengths[lengths > 1e-10, None]
    unconstrained = _compute_null_space(constraints)
    solution = unconstrained[:, 0] if unconstrained.shape[1] else None
    active = np.arange(0, len(constraints), len(constraints) // CONSTRAINTS_PER_ROUND + 1)
    for _ in range(MAX_ROUNDS if solution is None else 0):
        # Constraint generation: the program stays small on any number of rows.
        result = linprog(
            -constraints.mean(axis=0), -constraints[active], np.zeros(len(active)), bounds=(-1, 1)
        )
        if result.x is None or np.abs(result.x).max() < 0.5:
            return None
        margins = constraints @ result.x
        if margins.min() >= -TOLERANCE:
            solution = result.x
            break
        active = np.union1d(active, np.argsort(margins)[:CONSTRAINTS_PER_ROUND])
    if solution is None:
        return None
    direction = to_original @ free @ solution
    return direction / np.abs(direction).max()


def _compute_null_space(matrix: np.ndarray) -> np.ndarray:
    eigenvalues, eigenvectors = np.linalg.eigh(matrix.T @ matrix)
    return eigenvectors[:, eigenvalues < 1e-13 * max(eigenvalues.max(initial=0), 1)]


def _build_improper_error(name: str, reason: str) -> SpecError:
    return SpecError(f"The posterior is improper under the flat prior on {name}: {reason}. {HINT}")
