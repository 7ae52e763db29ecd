"""Rejecting what the data cannot identify: constant and aliased columns, empty cells, a constant response."""

from collections.abc import Iterator, Mapping
from itertools import product

import numpy as np

from bayesform.errors import DataError, format_list
from bayesform.models.definition import DesignData, Likelihood, Parameter
from bayesform.terms.base import Predictor, Term
from bayesform.terms.context import EvaluationContext
from bayesform.terms.moments import Moments
from bayesform.terms.parameter_builder import DEFAULT

ALIASED_BELOW = 1e-12
CONSTANT = "the intercept"


def check_identified(
    predictor: Predictor, moments: Moments, parameters: Mapping[str, Parameter], rows: EvaluationContext
) -> Iterator[str]:
    """Raise if the data cannot identify a column. Yields a warning where only a user's prior does."""
    ordinary = [term for term in predictor.terms if term.is_ordinary]
    data_reliant = {
        term.name: _find_data_reliant_columns(parameters[term.name], term.width) for term in ordinary
    }
    free = {term.name: _reduce_to_columns(parameters[term.name].is_free, term.width) for term in ordinary}
    for term in ordinary:
        if data_reliant[term.name].all():
            _check_cells(term, rows)
    if problem := _describe_aliasing(ordinary, moments, data_reliant):
        raise DataError(
            f"{problem}, so the data cannot identify its effect. Remove it from the formula, "
            "or state a prior for it. If a column is far from zero in a product or power, use center()."
        )
    has_user_prior = any((free[name] != data_reliant[name]).any() for name in free)
    if has_user_prior and (problem := _describe_aliasing(ordinary, moments, free)):
        yield f"{problem}: only the stated priors identify its effect."


def _reduce_to_columns(chosen: np.ndarray, width: int) -> np.ndarray:
    return chosen.reshape(-1, width).any(axis=0)


def _find_data_reliant_columns(parameter: Parameter, width: int) -> np.ndarray:
    """Columns whose prior is a default or flat. A user's prior may identify a column that the data cannot."""
    pairs = zip(parameter.priors, parameter.sources, strict=True)
    return _reduce_to_columns(
        np.array([source == DEFAULT or prior.is_improper for prior, source in pairs]), width
    )


def _describe_aliasing(terms: list[Term], moments: Moments, chosen: Mapping[str, np.ndarray]) -> str | None:
    """The first of the chosen columns that is a combination of those before it, in words."""
    anchor, products = moments.anchor, moments.products
    has_constant = moments.has_constant and (anchor is None or bool(chosen[anchor.name].all()))
    labels, included = [CONSTANT], np.zeros(len(products), dtype=bool)
    for term in terms:
        if term.name in moments.spans:
            labels += [f"{term.name}[{label}]" for label in term.axes[0].labels] if term.axes else [term.name]
            included[moments.spans[term.name]] = chosen[term.name]
    if has_constant:
        included[0] = True
        if anchor is not None and anchor.name in moments.spans:
            # Its columns span the constant, which replaces the first.
            labels[0], included[moments.spans[anchor.name].start] = f"the levels of {anchor.name}", False
    else:
        undo_centering = np.eye(len(products))
        undo_centering[0] += moments.origin
        products = undo_centering.T @ products @ undo_centering
    if (dependent := _find_first_dependent(products, np.flatnonzero(included))) is None:
        return None
    column, partners = dependent
    if not any(partners):
        return f"The column '{labels[column]}' is constant"
    others = format_list(labels[index] for index in partners)
    return f"The column '{labels[column]}' is aliased: it is a combination of {others}"


def _find_first_dependent(products: np.ndarray, columns: np.ndarray) -> tuple[int, list[int]] | None:
    """Cholesky, a column at a time: a pivot of zero marks a combination of earlier columns."""
    norms = np.sqrt(np.diag(products)[columns])
    scaled = products[np.ix_(columns, columns)] / np.maximum(np.outer(norms, norms), 1e-300)
    factor = np.zeros_like(scaled)
    for j, column in enumerate(columns):
        residual = scaled[j:, j] - factor[j:, :j] @ factor[j, :j]
        if residual[0] < ALIASED_BELOW:
            weights = np.linalg.solve(factor[:j, :j].T, factor[j, :j]) if j else np.zeros(0)
            return column, columns[:j][np.abs(weights) > 1e-5].tolist()
        factor[j:, j] = residual / np.sqrt(residual[0])
    return None


def _check_cells(term: Term, rows: EvaluationContext) -> None:
    factors = term.categorical_factors
    if len(factors) < 2:
        return
    shape = [len(factor.levels) for factor in factors]
    cells = np.ravel_multi_index([factor.compute_codes(rows) for factor in factors], shape)
    if not (counts := np.bincount(cells, minlength=np.prod(shape))).all():
        names = (":".join(cell) for cell in product(*(factor.levels for factor in factors)))
        empty = format_list(name for name, count in zip(names, counts, strict=True) if not count)
        raise DataError(
            f"The interaction {term.text} has empty cells, with no rows: {empty}. Merge levels, pool it as "
            f"(1|{':'.join(str(factor.node) for factor in factors)}), or state a prior for it."
        )


def check_response_varies(
    likelihood: Likelihood, data: DesignData, parameters: Mapping[str, Parameter]
) -> None:
    """With no variance in a continuous response, the posterior of its scale is improper at zero."""
    family, observed = likelihood.family, data.response_data
    is_continuous = family.support in ("real", "angle", "positive", "norms")
    if not is_continuous or observed.censored is not None or len(observed.y) < 2 or np.ptp(observed.y):
        return
    scale = parameters.get(likelihood.prefix + family.auxiliaries[0].name) if family.auxiliaries else None
    if scale is not None and not scale.is_fixed:
        raise DataError(
            f"The response '{likelihood.response.name}' is {observed.y[0]:g} in every row, so "
            f"{scale.name} cannot be estimated. Check the column and any filter, or fix {scale.name} at a "
            "number in `priors`."
        )
