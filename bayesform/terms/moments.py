"""Means and cross-products of a predictor's ordinary columns, for default priors and aliasing."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from bayesform.terms.base import Term
from bayesform.terms.block import Block
from bayesform.terms.factors import Categorical

MAX_TERM_COLUMNS = 400
MAX_COLUMNS = 2_500
CHUNK_VALUES = 2_000_000


@dataclass(frozen=True)
class Moments:
    """`products` is the weighted mean of x x' for x = (1, the columns less `origin`).

    `anchor` is the term whose columns span a constant: the intercept, or a factor that replaces it.
    Terms too wide for a dense matrix are left out of `spans`.
    """

    spans: dict[str, slice]
    origin: np.ndarray
    products: np.ndarray
    anchor: Term | None
    has_constant: bool


def _spans_constant(term: Term) -> bool:
    return term.is_ordinary and all(
        isinstance(factor, Categorical) and factor.full for factor in term.factors
    )


def get_constant_coefficients(anchor: Term) -> np.ndarray:
    """The anchor's coefficients that give 1 in every row: each level's, or with contrasts the mean's."""
    coefficients = np.ones(1)
    for factor in anchor.factors:
        assert isinstance(factor, Categorical)
        count = len(factor.levels)
        factor_coefficients = np.ones(count) if factor.contrast == "treatment" else np.eye(1, count)[0]
        coefficients = np.outer(coefficients, factor_coefficients).ravel()
    return coefficients


def compute_moments(
    terms: tuple[Term, ...], blocks: dict[str, Block], weights: np.ndarray, ordinal: bool
) -> Moments:
    anchor = next((term for term in terms if _spans_constant(term)), None)
    has_constant = ordinal or anchor is not None
    narrow = [t for t in terms if t.is_ordinary and not t.is_intercept and t.width <= MAX_TERM_COLUMNS]
    bounds = [end for end in accumulate((term.width for term in narrow), initial=1) if end <= MAX_COLUMNS]
    spans = {term.name: slice(*span) for term, *span in zip(narrow, bounds, bounds[1:], strict=False)}
    fractions = weights / weights.sum()
    origin = np.zeros(bounds[-1])
    for name, span in spans.items():
        if has_constant and blocks[name].is_dense and not (anchor and name == anchor.name):
            origin[span] = fractions @ blocks[name].weights
    products = np.zeros((bounds[-1], bounds[-1]))
    step = max(CHUNK_VALUES // bounds[-1], 1)
    for start in range(0, len(weights), step):
        rows = slice(start, start + step)
        columns = np.hstack(
            [np.ones((len(fractions[rows]), 1)), *(blocks[name][rows].to_dense() for name in spans)]
        )
        columns -= origin
        columns *= np.sqrt(fractions[rows, None])
        products += columns.T @ columns
    return Moments(spans, origin, products, anchor, has_constant)
