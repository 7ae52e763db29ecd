"""The simplifier keeps an expression's value, and its accuracy where the plain form loses it."""

import numpy as np
import pytest
from scipy import special

from bayesform.distributions.expressions import FUNCTIONS, simplify_expression
from bayesform.formula.numeric import NumericExpression
from bayesform.formula.parser import parse_expression
from bayesform.formula.simplification import substitute

TEMPLATES = [
    "({} + {})", "({} - {})", "({} * {})", "({} / {})", "({})**2", "({})**-1", "({})**0.5", "({})**({})",
    "(-{})", "(1 - {})", "exp({})", "log({})", "log1p({})", "expm1({})", "expit({})", "ndtr({})", "sqrt({})",
    "abs({})", "softplus({})", "log1mexp(-{})", "logaddexp({}, {})", "where({} < 0.123, {}, {})",
]  # fmt: skip


def generate_expression(rng, depth):
    if depth == 0 or rng.random() < 0.1:
        return rng.choice(["a", "b", "a", "b", "2", "0.7"])
    template = rng.choice(TEMPLATES)
    return template.format(*(generate_expression(rng, depth - 1) for _ in range(template.count("{}"))))


def test_random_expressions_keep_their_values_and_print_as_they_parse():
    rng, compared_count = np.random.default_rng(0), 0
    values = {name: rng.uniform(-1.5, 1.5, 30) for name in "ab"}
    for _ in range(1500):
        node = parse_expression(generate_expression(rng, 4))
        reference = NumericExpression(node, FUNCTIONS | {"ndtr": special.ndtr})
        parts = [NumericExpression(part, FUNCTIONS | {"ndtr": special.ndtr}) for part in node.walk()]
        sizes = np.abs(np.broadcast_arrays(values["a"], *(part.evaluate(values) for part in parts)))
        is_moderate = (sizes < 1e3).all(axis=0) & ((sizes > 1e-3) | (sizes == 0)).all(axis=0)
        if not is_moderate.any():
            continue
        simplified = simplify_expression(node)
        expected = np.broadcast_to(reference.evaluate(values), 30)[is_moderate]
        for form in (simplified, parse_expression(str(simplified))):
            actual = np.broadcast_to(NumericExpression(form, FUNCTIONS).evaluate(values), 30)[is_moderate]
            np.testing.assert_allclose(
                actual, expected, rtol=1e-7, atol=1e-7, err_msg=f"{node} -> {simplified}"
            )
        compared_count += 1
    assert compared_count > 1000


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("log(exp(a))", "a"),
        ("exp(log(a))", "exp(log(a))"),
        ("log(b / exp(a)**2)", "log(b) - 2 * a"),
        ("log(expit(a))", "-softplus(-a)"),
        ("log1p(-expit(a))", "-softplus(a)"),
        ("log(1 - ndtr(a))", "log_ndtr(-a)"),
        ("log(-expm1(-exp(a)))", "log1mexp(-exp(a))"),
        ("log1p(expm1(-exp(a)))", "-exp(a)"),
        ("log(exp(a) + exp(b))", "logaddexp(a, b)"),
        ("lgamma(3) * 0 + 2 * 3", "6"),
    ],
)
def test_logarithms_stay_on_the_log_scale(text, expected):
    assert str(simplify_expression(parse_expression(text))) == expected


def test_substitution_is_simultaneous():
    swap = {"a": parse_expression("b"), "b": parse_expression("a + 1")}
    assert str(substitute(parse_expression("a * b"), swap)) == "b * (a + 1)"
