"""Correlated residuals of Gaussian or Student t responses: their marginal densities times a copula's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from bayesform.distributions.expressions import fill_template, simplify_expression
from bayesform.distributions.prior import Prior
from bayesform.errors import SpecError
from bayesform.formula.node import Node
from bayesform.formula.simplification import make_call, make_name, make_number, make_sum, negate
from bayesform.models.default_priors import DefaultPriors
from bayesform.models.definition import RESIDUAL_CORRELATION, Likelihood
from bayesform.terms.parameter_builder import Axis, ParameterBuilder, Role
from bayesform.terms.structure import Array
from bayesform.utils import limits

MAX_RESPONSES = 20


def declare_residual_correlation(likelihoods: Sequence[Likelihood]) -> ParameterBuilder:
    if len(likelihoods) < 2:
        raise SpecError("`residual_correlation` needs several responses, as in ['y1 ~ x', 'y2 ~ x'].")
    limits.check_limit(len(likelihoods), MAX_RESPONSES, "responses with correlated residuals", "Use fewer.")
    for likelihood in likelihoods:
        response = likelihood.response
        if term := likelihood.autoregression:
            raise SpecError(
                f"`residual_correlation` cannot be combined with {term.text}. Remove one of them."
            )
        if (
            likelihood.family_name not in {"gaussian", "t"} & {likelihoods[0].family_name}
            or response.is_imputed
            or response.weights
            or response.status
            or response.is_truncated
        ):
            raise SpecError(
                "`residual_correlation` needs gaussian responses, or t ones alone, without mi(), weights, "
                "censoring or truncation, "
                f"which '{response.name}' ({likelihood.family_name}) is not. To relate other responses, give "
                "each a correlated effect for every row: (1 | p | row_id)."
            )
        if any(predictor.parameter == "nu" for predictor in likelihood.predictors):
            raise SpecError("Under `residual_correlation` the responses share one nu. Remove its formula.")
    names = [likelihood.response.name for likelihood in likelihoods]
    axis = Axis(f"{RESIDUAL_CORRELATION}_dim", tuple(map(", ".join, combinations(names, 2))))
    return ParameterBuilder.from_priors(
        RESIDUAL_CORRELATION, Role.CORRELATION, (axis,), [Prior("LKJ", (2.0,))]
    )


def share_degrees_of_freedom(defaults: Sequence[DefaultPriors]) -> None:
    """A multivariate t has one `nu`, without a response's prefix."""
    for index, each in enumerate(defaults):
        own = [builder for builder in each.builders if builder.name == f"{each.likelihood.prefix}nu"]
        for builder in own if each.likelihood.family_name == "t" else ():
            each.builders.remove(builder)
            if not index:
                each.builders.append(replace(builder, name="nu"))


def compute_inverse_factor(
    correlations: Sequence[Array], size: int, sqrt: Callable[[Array], Array]
) -> dict[tuple[int, int], Array]:
    """The lower triangle of the inverse Cholesky factor, less the first row's 1. It uses only arithmetic."""
    matrix = dict(zip(combinations(range(size), 2), correlations, strict=True))
    inverse: dict[tuple[int, int], Array] = {(0, 0): 1.0}
    for row in range(1, size):
        factor = [sum(inverse[j, k] * matrix[k, row] for k in range(j + 1)) for j in range(row)]
        diagonal = inverse[row, row] = 1.0 / sqrt(1.0 - sum(entry * entry for entry in factor))
        for k in range(row):
            inverse[row, k] = -diagonal * sum(factor[j] * inverse[j, k] for j in range(k, row))
    del inverse[0, 0]
    return inverse


def build_copula_expression(
    parameters: Sequence[Mapping[str, Node]], inverse: Mapping[tuple[int, int], Node]
) -> Node:
    """A row's joint log-density less its marginal ones. Response k is named y_k, and has `parameters[k]`."""
    scores = [
        fill_template("(y - mu) / sigma", y=make_name(f"y_{index}"), mu=nodes["mu"], sigma=nodes["sigma"])
        for index, nodes in enumerate(parameters)
    ]
    whitened, log_determinants = scores[:1], []
    for row in range(1, len(scores)):
        whitened.append(
            make_sum(fill_template("w * z", w=inverse[row, k], z=scores[k]) for k in range(row + 1))
        )
        log_determinants.append(make_call("log", inverse[row, row]))
    if (nu := parameters[0].get("nu")) is None:
        pairs = zip(scores[1:], whitened[1:], strict=True)
        terms = [fill_template("(z**2 - w**2) / 2", z=score, w=value) for score, value in pairs]
    else:
        terms = [
            _build_student_kernel(nu, whitened),
            *(negate(_build_student_kernel(nu, [z])) for z in scores),
        ]
    return simplify_expression(make_sum(log_determinants + terms))


def _build_student_kernel(nu: Node, scores: Sequence[Node]) -> Node:
    """A spherical t's log-density, without the power of nu * pi, which cancels in the copula."""
    return fill_template(
        "log_rising_factorial(nu / 2, size / 2) - (nu + size) / 2 * log1p(squares / nu)",
        nu=nu,
        size=make_number(len(scores)),
        squares=make_sum(fill_template("z**2", z=score) for score in scores),
    )
