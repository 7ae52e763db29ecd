"""A distribution as data: expressions in `y` and its parameters. It serves likelihoods and priors alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Literal, cast

import numpy as np

from bayesform.distributions.expressions import fill_template, parse_template
from bayesform.distributions.support import Support
from bayesform.formula.node import Node
from bayesform.formula.simplification import ZERO, substitute

type Property = Literal[
    "log_density", "log_zero", "log_cdf", "log_survival", "mean", "center", "tail_moment", "scipy", "pymc"
]  # fmt: skip
type Sampler = Callable[..., np.ndarray]

_DEFAULTS = {
    "log_zero": "log_density(0)",
    "log_cdf": "log1mexp(log_survival(y))",
    "log_survival": "log1mexp(log_cdf(y))",
    "center": "mean()",
}


class Interval(IntEnum):
    """Which ends of `lower < y <= upper` exclude any value. The first four are bit flags."""

    UNBOUNDED = 0
    LOWER = 1
    UPPER = 2
    BOTH = 3
    ZERO = 4  # Only a point mass at zero is inside.


@dataclass(frozen=True, eq=False)
class Distribution:
    """Each text is an expression in `y`, the parameters, `trials` and the names in `definitions`.

    It may call another property at a value, as in `log_density(y)`, or that of one of the `components`, as
    in `base.log_cdf(0)`.

    log_density: normalized, and valid inside the support.
    log_zero: log P(y = 0). If `separates_zero`, then `log_density` holds for y > 0 only.
    log_cdf, log_survival: log P(Y <= y) and log P(Y > y). One gives the other, but write both where the
        complement would lose a far tail.
    tail_moment: E[(Y - center) 1(Y > y)], where `center` defaults to the mean. It gives the mean under
        truncation in closed form.
    scipy, pymc: the counterpart as a call, such as `norm(loc=mu, scale=sigma)`.
    is_pymc_exact: False if PyMC's log-density is only an approximation.
    sampler: `sampler(rng, size, **parameters)`, where NumPy is quicker than SciPy or there is no counterpart.
    arguments: expressions that replace the parameters. See `reparameterize`.
    """

    support: Support
    log_density: str
    log_cdf: str | None = None
    log_survival: str | None = None
    log_zero: str | None = None
    separates_zero: bool = False
    mean: str | None = None
    center: str | None = None
    tail_moment: str | None = None
    scipy: str | None = None
    pymc: str | None = None
    is_pymc_exact: bool = True
    sampler: Sampler | None = None
    definitions: Mapping[str, str] = field(default_factory=dict)
    components: Mapping[str, Distribution] = field(default_factory=dict)
    arguments: Mapping[str, str] = field(default_factory=dict)

    def reparameterize(self, **arguments: str) -> Distribution:
        """The same distribution, with some parameters given as expressions in new ones."""
        if self.arguments:
            raise ValueError("Reparameterize the original distribution.")
        return replace(self, arguments=arguments)

    @property
    def has_cdf(self) -> bool:
        return self.log_cdf is not None or self.log_survival is not None

    @cached_property
    def _expressions(self) -> dict[str, Node]:
        return {}

    def get_expression(self, name: Property, y: Node | None = None) -> Node:
        """A property with everything expanded, unsimplified, and at `y` if that is given."""
        if name not in self._expressions:
            arguments = {key: parse_template(text) for key, text in self.arguments.items()}
            self._expressions[name] = substitute(self._expand_property(name), arguments)
        return self._expressions[name] if y is None else substitute(self._expressions[name], {"y": y})

    def _expand_property(self, name: str) -> Node:
        is_tail = name in ("log_cdf", "log_survival")
        text = getattr(self, name) or (None if is_tail and not self.has_cdf else _DEFAULTS.get(name))
        if text is None:
            raise LookupError(f"The distribution with log-density '{self.log_density}' has no {name}.")
        return self._expand(parse_template(text))

    def _expand(self, node: Node) -> Node:
        if node.kind == "name" and node.value in self.definitions:
            return self._expand(parse_template(self.definitions[node.value]))
        arguments = tuple(map(self._expand, node.args))
        owner, _, name = node.value.rpartition(".")
        if node.kind == "call" and owner in self.components:
            return self.components[owner].get_expression(cast("Property", name), *arguments)
        if node.calls("log_density", "log_cdf", "log_survival", "mean"):
            return substitute(self._expand_property(name), {"y": arguments[0]} if arguments else {})
        return Node(node.kind, node.value, arguments)

    def build_log_mass(self, interval: Interval, lower: Node, upper: Node) -> Node:
        """log P(lower < y <= upper). An end that `interval` does not have is not read."""
        match interval:
            case Interval.UNBOUNDED:
                return ZERO
            case Interval.ZERO:
                return self.get_expression("log_zero")
            case Interval.LOWER:
                return self.get_expression("log_survival", lower)
            case Interval.UPPER:
                return self.get_expression("log_cdf", upper)
        return fill_template(
            "log_interval(a, b, c, d)",
            a=self.get_expression("log_cdf", lower), b=self.get_expression("log_cdf", upper),
            c=self.get_expression("log_survival", lower), d=self.get_expression("log_survival", upper),
        )  # fmt: skip

    def classify_intervals(
        self, lower: np.ndarray, upper: np.ndarray, trials: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Closed intervals as their `Interval` codes and the ends of `lower < y <= upper`."""
        minimum, maximum = self.support.bounds
        has_lower = lower > minimum
        if self.support.is_discrete:
            lower, upper = np.ceil(lower) - 1, np.floor(upper)
        codes = has_lower + 2 * (upper < (maximum if trials is None else trials))
        if self.separates_zero:
            codes = np.where((codes == Interval.UPPER) & (upper == 0), Interval.ZERO, codes)
        return codes, lower, upper
