"""Stateful transforms: each computes a tuple of floats from the training rows, and applies it to any rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesform.errors import FormulaError
from bayesform.formula.arguments import read_numbers, read_option
from bayesform.formula.node import Node
from bayesform.utils import limits

type Arguments = dict[str, Node]
type State = tuple[float, ...]


class Transform(NamedTuple):
    parameters: tuple[str, ...]
    compute_state: Callable[[Node, Arguments, np.ndarray], State]
    apply: Callable[[State, np.ndarray], np.ndarray]


def require_distinct(call: Node, x: np.ndarray, min_count: int) -> np.ndarray:
    """The sorted distinct values of `x`."""
    if len(values := np.unique(x)) < min_count:
        raise FormulaError(
            f"{call} needs at least {min_count} distinct values, but the data have {len(values)}. "
            "Use a simpler term."
        )
    return values


def evaluate_spline_basis(knots: np.ndarray, degree: int, x: np.ndarray, derivative: int = 0) -> np.ndarray:
    from scipy.interpolate import BSpline

    count = len(knots) - degree - 1
    limits.check_memory(len(x) * count, "A spline basis", "Use fewer basis functions.")
    return BSpline(knots, np.eye(count), degree)(x, derivative)


def _compute_scale_state(call: Node, arguments: Arguments, x: np.ndarray) -> State:
    require_distinct(call, x, 2)
    return float(x.mean()), 1.0 if call.value == "center" else float(x.std())


def _compute_spline_state(call: Node, arguments: Arguments, x: np.ndarray) -> State:
    from formulae.transforms import BSpline

    distinct_values = require_distinct(call, x, 2)
    degree, intercept = (
        read_option(call, arguments, "degree", 3),
        read_option(call, arguments, "intercept", False),
    )
    df = read_option(call, arguments, "df", None, int)
    limits.check_limit(degree, limits.POLYNOMIAL_DEGREE, "for a degree", "Use a lower degree.")
    limits.check_limit(df or 0, limits.BASIS_COLUMNS, "columns in a basis", "Use a smaller df.")
    knots = read_numbers(call, arguments["knots"]) if "knots" in arguments else None
    bounds = [read_option(call, arguments, name, None, float) for name in ("lower_bound", "upper_bound")]
    spline = BSpline()
    try:
        columns = spline(x, df, knots, degree, intercept, *bounds)
        if knots is None and len(np.unique(spline._knots)) < len(spline._knots) - 2 * degree:
            # Tied values, as in a capped column, put several quantiles on one point or on a arguments.
            spline = BSpline()
            columns = spline(distinct_values, df, knots, degree, intercept, *bounds)
    except ValueError as error:
        raise FormulaError(f"In {call}: {error}.") from None
    if not columns.shape[1] or df == 0:
        raise FormulaError(f"{call} has no columns. Raise its df or degree.")
    return degree, float(intercept), *map(float, spline._knots)


def _apply_spline(state: State, x: np.ndarray) -> np.ndarray:
    degree, intercept, *knots = state
    return evaluate_spline_basis(np.array(knots), int(degree), x)[:, 0 if intercept else 1 :]


def _compute_polynomial_state(call: Node, arguments: Arguments, x: np.ndarray) -> State:
    from formulae.transforms import Polynomial

    degree = read_option(call, arguments, "degree", 1)
    limits.check_limit(degree, limits.POLYNOMIAL_DEGREE, "for a degree", "Use a lower degree, or s(x).")
    if degree < 1:
        raise FormulaError(f"In {call}, the degree must be 1 or more.")
    require_distinct(call, x, degree + 1)
    if read_option(call, arguments, "raw", False):
        return (degree,)
    basis = Polynomial()
    basis(x, degree)
    centers, norms = [basis.alpha[k] for k in range(degree)], [basis.norms2[k] for k in range(degree + 1)]
    return degree, *map(float, centers + norms)


def _apply_polynomial(state: State, x: np.ndarray) -> np.ndarray:
    from formulae.transforms import Polynomial

    degree, basis = int(state[0]), Polynomial()
    basis.alpha, basis.norms2 = dict(enumerate(state[1 : degree + 1])), dict(enumerate(state[degree + 1 :]))
    return basis(x, degree, raw=len(state) == 1)


_STANDARDIZE = Transform(("x",), _compute_scale_state, lambda state, x: (x - state[0]) / state[1])
STATEFUL = {
    "center": _STANDARDIZE,
    "scale": _STANDARDIZE,
    "standardize": _STANDARDIZE,
    "bs": Transform(
        ("x", "df", "knots", "degree", "intercept", "lower_bound", "upper_bound"),
        _compute_spline_state,
        _apply_spline,
    ),
    "poly": Transform(("x", "degree", "raw"), _compute_polynomial_state, _apply_polynomial),
}
