"""Link functions, as expressions."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesform.distributions.expressions import FUNCTIONS, fill_template, parse_template, simplify_expression
from bayesform.errors import build_unknown_error
from bayesform.formula.node import Node
from bayesform.formula.numeric import NumericExpression

_LINK_FUNCTIONS = FUNCTIONS | {"ndtr": special.ndtr, "ndtri": special.ndtri}


@dataclass(frozen=True)
class Link:
    """`forward_text` is in `mu` and `inverse_text` in `eta`.

    Where the inverse is a CDF F, `log_interval_text` may give log(F(upper) - F(lower)) in closed form.
    `is_pymc_exact` is False if PyTensor cannot recover a small 1 - F from F.
    """

    forward_text: str
    inverse_text: str
    bounds: tuple[float, float] = (-np.inf, np.inf)
    log_interval_text: str | None = None
    is_pymc_exact: bool = True

    def forward(self, mu: np.ndarray) -> np.ndarray:
        return NumericExpression(parse_template(self.forward_text), _LINK_FUNCTIONS).evaluate({"mu": mu})

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return NumericExpression(parse_template(self.inverse_text), _LINK_FUNCTIONS).evaluate({"eta": eta})


class _Softmax(Link):
    """Over the last axis. The first category is the reference, with a linear predictor of 0."""

    def forward(self, mu: np.ndarray) -> np.ndarray:
        return np.log(mu[..., 1:] / mu[..., :1])

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return special.softmax(np.insert(eta, 0, 0.0, axis=-1), axis=-1)


SCALAR_LINKS = {
    "identity": Link("mu", "eta"),
    "log": Link("log(mu)", "exp(eta)", (0.0, np.inf)),
    "inverse": Link("1 / mu", "1 / eta"),
    "inverse_squared": Link("mu ** -2", "eta ** -0.5", (0.0, np.inf)),
    "logit": Link(
        "logit(mu)", "expit(eta)", (0.0, 1.0), "log1mexp(lower - upper) - softplus(-upper) - softplus(lower)"
    ),
    "probit": Link("ndtri(mu)", "ndtr(eta)", (0.0, 1.0), is_pymc_exact=False),
    "cloglog": Link(
        "log(-log1p(-mu))", "-expm1(-exp(eta))", (0.0, 1.0),
        "log1mexp(exp(upper) * expm1(lower - upper)) - exp(lower)", is_pymc_exact=False,
    ),
}  # fmt: skip
LINKS = SCALAR_LINKS | {"softmax": _Softmax("", "", (0.0, 1.0))}
PROBABILITY_LINKS = ("logit", "probit", "cloglog")


def apply_inverse_link(link_name: str, node: Node) -> Node:
    """The parameter on its natural scale, from its linear predictor `node`."""
    if link_name not in SCALAR_LINKS:
        raise build_unknown_error("link of a scalar parameter", link_name, SCALAR_LINKS)
    return simplify_expression(fill_template(SCALAR_LINKS[link_name].inverse_text, eta=node))
