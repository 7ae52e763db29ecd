"""A prior as data, and its notation: PyMC's names and argument order."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import inf, isfinite

from bayesform.distributions.base import Interval
from bayesform.distributions.catalog import import_catalog_modules
from bayesform.distributions.expressions import (
    evaluate_expression,
    fill_template,
    parse_template,
    simplify_expression,
)
from bayesform.distributions.family import PriorDistribution
from bayesform.errors import SpecError, build_unknown_error
from bayesform.formula.arguments import bind_arguments
from bayesform.formula.evaluate import Evaluator
from bayesform.formula.node import Node
from bayesform.formula.parser import parse_expression
from bayesform.formula.simplification import get_constant, make_number, substitute

REAL, POSITIVE, UNIT = (-inf, inf), (0.0, inf), (0.0, 1.0)


DISTRIBUTIONS: dict[str, PriorDistribution] = {
    prior.name: prior for module in import_catalog_modules() for prior in getattr(module, "PRIORS", ())
}
FIXED = "Fixed"
SPECTRAL = "Spectral"


@dataclass(frozen=True)
class Prior:
    """An argument is a number, a hyperprior as written, or the name of the parameter that this became."""

    name: str
    args: tuple[float | Prior | str, ...] = ()

    def __str__(self) -> str:
        formatted = [f"{value:.6g}" if isinstance(value, float) else str(value) for value in self.args]
        return f"fixed at {formatted[0]}" if self.is_fixed else f"{self.name}({', '.join(formatted)})"

    @property
    def is_fixed(self) -> bool:
        return self.name == FIXED

    @property
    def is_improper(self) -> bool:
        return self.name in DISTRIBUTIONS and not DISTRIBUTIONS[self.name].is_proper

    @property
    def arguments(self) -> dict[str, float | Prior | str]:
        if self.name not in DISTRIBUTIONS:
            return {f"argument_{index}": value for index, value in enumerate(self.args)}
        return dict(zip(DISTRIBUTIONS[self.name].arguments, self.args, strict=False))

    @property
    def nested(self) -> list[str]:
        """The arguments that are priors themselves."""
        return [name for name, value in self.arguments.items() if isinstance(value, Prior)]

    @property
    def numbers(self) -> tuple[float, ...]:
        """The arguments of a prior that has no hyperparameters."""
        return tuple(value for value in self.args if isinstance(value, float))

    @property
    def support(self) -> tuple[float, float]:
        if self.is_fixed:
            return self.numbers[0], self.numbers[0]
        if "upper" in self.arguments:
            return self.numbers[-2], self.numbers[-1]
        return DISTRIBUTIONS[self.name].support if self.name in DISTRIBUTIONS else REAL


def build_prior_log_density(name: str, arguments: Mapping[str, Node], value: Node) -> Node:
    """The normalized log-density of a scalar prior at `value`, inside its support, with no Jacobian.

    An open end of a truncated prior is an infinite number, or is left out of `arguments`.
    """
    if name not in DISTRIBUTIONS or (distribution := DISTRIBUTIONS[name].distribution) is None:
        scalar_names = [key for key, prior in DISTRIBUTIONS.items() if prior.distribution]
        raise build_unknown_error("scalar prior", name, scalar_names)
    expression = distribution.get_expression("log_density")
    if DISTRIBUTIONS[name].is_truncated:
        has_lower, has_upper = (
            end in arguments and isfinite(get_constant(simplify_expression(arguments[end])) or 0.0)
            for end in ("lower", "upper")
        )
        mass = distribution.build_log_mass(
            Interval(has_lower + 2 * has_upper), Node("name", "lower"), Node("name", "upper")
        )
        expression = fill_template("density - mass", density=expression, mass=mass)
    return simplify_expression(substitute(expression, {**arguments, "y": value}))


def build_fixed_prior(value: float) -> Prior:
    return Prior(FIXED, (float(value),))


def read_prior(specification: str | float) -> Prior:
    """Text such as `Normal(0, HalfNormal(1))`, or a number, which fixes the parameter."""
    prior = _read_node(
        parse_expression(specification if isinstance(specification, str) else repr(specification))
    )
    return prior if isinstance(prior, Prior) else build_fixed_prior(prior)


def expand_list_arguments(text: str) -> list[str] | str:
    """`Dirichlet([2, 1])` as one prior for each element, or `text` unless its lists have one length."""
    node = parse_expression(text)
    lengths = {len(inner.args) for inner in node.walk() if inner.kind == "list"}

    def select_element(node: Node, index: int) -> Node:
        if node.kind == "list":
            return node.args[index]
        return replace(node, args=tuple(select_element(item, index) for item in node.args))

    return [str(select_element(node, index)) for index in range(lengths.pop())] if len(lengths) == 1 else text


def _read_constant(name: str) -> float:
    if name not in ("inf", "nan"):
        raise SpecError(f"'{name}' is not a number. A prior takes numbers or other priors.")
    return float(name)


def _read_node(node: Node, may_be_infinite: bool = False) -> float | Prior:
    is_named = node.kind in ("name", "call") and node.value not in ("inf", "nan", "log", "exp", "sqrt")
    if not is_named:
        value = float(Evaluator(_read_constant).number(node))
        if not (isfinite(value) or (may_be_infinite and value == value)):
            raise SpecError(f"'{node}' is not a finite number.")
        return value
    if node.value not in DISTRIBUTIONS:
        raise build_unknown_error("distribution", node.value, DISTRIBUTIONS)
    distribution = DISTRIBUTIONS[node.value]
    node = _convert_alternative(node, distribution)
    defaults = distribution.arguments
    bound = bind_arguments(node, tuple(defaults), sum(default is None for default in defaults.values()))
    args = {
        name: _read_node(bound[name], distribution.is_truncated) if name in bound else default or 0.0
        for name, default in defaults.items()
    }
    _validate_arguments(node, distribution, args)
    return Prior(node.value, tuple(args.values()))


def _convert_alternative(node: Node, distribution: PriorDistribution) -> Node:
    """The call in the distribution's main parameterization."""
    for conversions in distribution.alternatives:
        templates = {target: parse_template(text) for target, text in conversions.items()}
        names = list(dict.fromkeys(name for template in templates.values() for name in template.names()))
        if not node.keywords.keys() >= set(names):
            continue
        if given := conversions.keys() & {
            *node.keywords,
            *list(distribution.arguments)[: len(node.positional)],
        }:
            raise SpecError(f"In {node}, give {min(given)} or {' and '.join(names)}, not both.")
        values = {name: _read_node(node.keywords[name]) for name in names}
        numbers = {name: value for name, value in values.items() if isinstance(value, float) and value > 0}
        if len(numbers) < len(values):
            raise SpecError(f"In {node}, {' and '.join(sorted(names))} must be positive numbers.")
        converted = {
            target: float(evaluate_expression(template, numbers)) for target, template in templates.items()
        }
        if not all(0 < value < inf for value in converted.values()):
            raise SpecError(f"No {node.value} distribution has the {' and '.join(sorted(names))} in {node}.")
        others = (item for item in node.args if item.kind != "keyword" or item.value not in names)
        keywords = (Node("keyword", target, (make_number(value),)) for target, value in converted.items())
        return Node("call", node.value, (*others, *keywords))
    return node


def _validate_arguments(node: Node, distribution: PriorDistribution, args: dict[str, float | Prior]) -> None:
    for name, value in args.items():
        is_bound = name in ("lower", "upper")
        if isinstance(value, Prior) and (is_bound or distribution.distribution is None):
            raise SpecError(f"In {node}, {name} must be a number.")
        if isinstance(value, Prior) and DISTRIBUTIONS[value.name].distribution is None:
            raise SpecError(f"In {node}, {name} is one number, so it cannot take {value.name}.")
        if is_bound or name in (distribution.location, *distribution.signed):
            continue
        if isinstance(value, Prior) and value.support[0] < 0:
            raise SpecError(f"In {node}, {name} must be positive. Give it a prior such as HalfNormal(1).")
        if isinstance(value, float) and value <= 0:
            raise SpecError(f"In {node}, {name} must be positive, not {value:g}.")
    lower, upper = args.get("lower"), args.get("upper")
    if isinstance(lower, float) and isinstance(upper, float) and lower >= upper:
        raise SpecError(f"In {node}, lower must be below upper.")
