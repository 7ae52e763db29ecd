"""Autocorrelated residuals: each row's location and scale are conditional on the rows before it in time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesform.errors import DataError, FormulaError, format_rows
from bayesform.formula.algebra import Product
from bayesform.formula.formula import Formula
from bayesform.models.definition import Likelihood
from bayesform.terms.autoregression import AutoregressionTerm
from bayesform.terms.base import Term
from bayesform.terms.context import EvaluationContext

RESIDUAL_FAMILIES = ("gaussian", "t")


def split_nonlinear_formula(formula: Formula, family_name: str) -> tuple[Formula, list[Product]]:
    """The formula without the ar() that is added to its non-linear expression, and that ar() as a term."""
    expression = formula.expression
    if expression is None or not any(node.calls("ar") for node in expression.walk()):
        return formula, []
    summands = list(zip(expression.value, expression.args, strict=True)) if expression.kind == "sum" else []
    calls = [node for sign, node in summands[1:] if sign == "+" and node.calls("ar")]
    retained = [(sign, node) for sign, node in summands if node not in calls]
    if family_name not in RESIDUAL_FAMILIES or not calls:
        raise FormulaError(
            "In a non-linear formula, write ar() last, as in y ~ a * exp(b * x) + ar(t), with the "
            "gaussian or t family. For a latent effect, put ar() in a parameter's formula."
        )
    signs, nodes = zip(*retained, strict=True)
    remainder = replace(expression, value="".join(signs), args=nodes) if nodes[1:] else nodes[0]
    return replace(formula, expression=remainder), [Product((call,)) for call in calls]


def extract_autoregression(
    likelihood: Likelihood, added: Sequence[Term], rows: EvaluationContext
) -> Likelihood:
    """`likelihood` with the ar() of its main formula as the residuals' process, if its family has one.

    `added` are the terms from `split_nonlinear_formula`.
    """
    main, *others = likelihood.predictors
    terms = [
        term for term in (added if main.nonlinear else main.terms) if isinstance(term, AutoregressionTerm)
    ]
    if likelihood.family_name not in RESIDUAL_FAMILIES or not terms:
        return likelihood
    term, response = terms[0], likelihood.response
    if terms[1:]:
        raise FormulaError(
            f"With the {likelihood.family_name} family, ar() is on the residuals, so a formula takes one. "
            f"Write {terms[1].text} with rw() instead."
        )
    if response.weights or response.error or response.status or response.is_truncated or response.is_imputed:
        raise FormulaError(
            f"{term.text} correlates the residuals, so the response '{response.name}' cannot have weights, "
            "se(), mi(), censoring or truncation. For a level that changes over time, use rw()."
        )
    _check_one_row_per_state(term, rows)
    main = replace(main, terms=tuple(each for each in main.terms if each is not term))
    return replace(likelihood, predictors=(main, *others), autoregression=term)


def _check_one_row_per_state(term: AutoregressionTerm, rows: EvaluationContext) -> None:
    timeline, codes = term.index, term.build_block(rows).codes
    if codes.shape[1] > 1:
        raise FormulaError(f"{term.text} correlates the residuals, so `by` must put each row in one series.")
    counts = np.bincount(codes[:, 0], minlength=term.width)
    if counts.max() > 1:
        repeated = rows.frame.index[codes[:, 0] == counts.argmax()]
        raise DataError(
            f"{term.text} correlates the residuals, so it needs one row for each time, but "
            f"'{timeline.labels[counts.argmax()]}' is repeated in {format_rows(repeated)}. Name the column "
            f"that separates the series, as in ar({timeline.node}, by=g), or use rw() for a shared level."
        )
    if not counts.all():
        raise DataError(
            f"With p={term.order}, {term.text} needs consecutive times, but no row has "
            f"'{timeline.labels[counts.argmin()]}'. Use p=1, which allows gaps, or start a new level of `by` "
            "after each gap."
        )


def find_lagged_rows(term: AutoregressionTerm, states: np.ndarray) -> np.ndarray:
    """Lags x rows: the row that many times earlier. `states` has each row's state.

    Where a series has no such row it is the first, and its coefficient is 0.
    """
    return np.argsort(states)[term.index.find_previous_states(term.order)[states, 1:].T]
