"""The parameters of a row with autocorrelated residuals, given the rows before it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesform.distributions.expressions import fill_template
from bayesform.engines.native.compiler import functions
from bayesform.engines.native.compiler.graph import Vector, as_vector, gather, sum_all
from bayesform.engines.native.compiler.tracer import TENSORS
from bayesform.engines.native.density.parameters import ParameterValues
from bayesform.engines.native.density.predictors import DenseTerm, IndexedTerm, LinearPredictor
from bayesform.engines.native.density.row_statistics import Symbols
from bayesform.formula.node import Node
from bayesform.formula.simplification import make_sum, substitute
from bayesform.models.autocorrelation import find_lagged_rows
from bayesform.models.definition import DesignData
from bayesform.terms.autoregression import AutoregressionTerm

# With fewer rows, a separate sum of squares costs more than it saves.
MIN_SHARED_ROWS = 256


def iterate_conditional_parameters(
    term: AutoregressionTerm,
    values: ParameterValues,
    data: DesignData,
    mu: Node,
    sigma: Node,
    symbols: Symbols,
) -> Iterator[tuple[np.ndarray, dict[str, Node]]]:
    """Sets of rows with their `mu` and `sigma`.

    Where `mu` is a linear predictor, so is the conditional mean of the rows that share the commonest
    regression. Their sum of squares then compresses as that of independent rows does.
    """
    states, y = data.blocks[term.name].codes[:, 0], data.response_data.y
    codes, lagged_rows = term.regression_codes[states], find_lagged_rows(term, states)
    coefficients, scales = term.compute_regressions(values, TENSORS)
    log_scales, commonest = functions.log(scales.vector), int(np.bincount(codes).argmax())
    is_shared = (codes == commonest) & (mu.kind == "name" and (codes == commonest).sum() >= MIN_SHARED_ROWS)

    def add_by_row(table: Vector) -> Node:
        return symbols.add_predictor(LinearPredictor(as_vector(0.0), [IndexedTerm(table, codes)]), None, True)

    def bind_parameters(mean: Node, log_scale: Node) -> dict[str, Node]:
        return {"mu": mean, "sigma": fill_template("sigma * exp(factor)", sigma=sigma, factor=log_scale)}

    if is_shared.any():
        linear = symbols.predictors.get(mu.value) or LinearPredictor(symbols.scalars[mu.value], [])
        conditional = _add_lagged_residuals(linear, coefficients[commonest].vector, y, lagged_rows)
        log_scale = symbols.add_scalar(gather(log_scales, np.array([commonest])))
        yield (
            np.flatnonzero(is_shared),
            bind_parameters(symbols.add_predictor(conditional, None, True), log_scale),
        )
    parts = [
        fill_template(
            "weight * (observed - mean)",
            weight=add_by_row(coefficients[:, lag].vector),
            observed=symbols.add_column(y[rows]),
            mean=_take_rows(mu, rows, symbols),
        )
        for lag, rows in enumerate(lagged_rows)
    ]
    yield np.flatnonzero(~is_shared), bind_parameters(make_sum([mu, *parts]), add_by_row(log_scales))


def _add_lagged_residuals(
    linear: LinearPredictor, coefficients: Vector, y: np.ndarray, lagged_rows: np.ndarray
) -> LinearPredictor:
    terms = [*linear.terms, DenseTerm(coefficients, y[lagged_rows.T])]
    for lag, rows in enumerate(lagged_rows):
        weight = -coefficients[lag : lag + 1]
        terms += [replace(each, coefficients=each.coefficients * weight) for each in linear.take(rows).terms]
    return LinearPredictor(linear.constant * (1.0 - sum_all(coefficients)), terms)


def _take_rows(expression: Node, rows: np.ndarray, symbols: Symbols) -> Node:
    """The expression whose value in row i is that of `expression` in row `rows[i]`."""
    nodes = {}
    for name in expression.names():
        if name in symbols.predictors:
            nodes[name] = symbols.add_predictor(symbols.predictors[name].take(rows), None, True)
        elif name in symbols.offsets:
            nodes[name] = symbols.add_column(symbols.offsets[name][rows])
    return substitute(expression, nodes)
