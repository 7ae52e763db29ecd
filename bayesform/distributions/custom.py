"""A family from the `custom_families` key. Its expressions are parsed and checked, and never run as code."""

import re
from dataclasses import replace
from functools import lru_cache
from itertools import product

import numpy as np

from bayesform.distributions.base import Distribution
from bayesform.distributions.bound import BoundDistribution
from bayesform.distributions.expressions import MACROS
from bayesform.distributions.family import PSI, Auxiliary, Family
from bayesform.distributions.likelihood import DATA_NAMES
from bayesform.distributions.links import SCALAR_LINKS
from bayesform.distributions.quadrature import (
    NUMERICAL_TAILS,
)
from bayesform.distributions.special import SPECIAL_FUNCTIONS
from bayesform.distributions.support import Support
from bayesform.distributions.wrappers import add_numerical_tails
from bayesform.errors import SpecError, build_unknown_error, format_list
from bayesform.formula.node import Node
from bayesform.formula.numeric import COMPARISONS, ELEMENTARY_FUNCTIONS
from bayesform.formula.parser import parse_expression
from bayesform.spec.schema import CustomFamily

SUPPORTS = ("real", "positive", "unit", "angle", "count", "binary", "trials")
RESERVED_NAMES = (*DATA_NAMES, "pi", "step", "log_mass", "mean", "link", "response", "threshold")
ARGUMENT_COUNTS = (
    dict.fromkeys([*ELEMENTARY_FUNCTIONS, "ndtr"], 1)
    | {"logaddexp": 2, "minimum": 2, "maximum": 2, "where": 3}
    | {name: function.argument_count for name, function in SPECIAL_FUNCTIONS.items()}
    | {name: len(MACROS[name][0].split()) for name in ("logit", "log_beta", "log_choose")}
)
TOLERANCE = 2e-3
TEST_POINT_COUNT = 6
TEST_TRIALS = 9.0
MAX_PARAMETERS = 12


def build_custom_family(name: str, definition: CustomFamily) -> Family:
    parameters = tuple(definition.parameters.items())
    texts = definition.log_density, definition.mean, definition.log_cdf
    return _build_family(name, definition.support, parameters, *texts)


@lru_cache(maxsize=64)
def _build_family(
    name: str,
    support: str,
    parameters: tuple[tuple[str, str], ...],
    log_density: str,
    mean: str | None,
    log_cdf: str | None,
) -> Family:
    links = dict(parameters)
    if support not in SUPPORTS:
        raise build_unknown_error(f"support for the custom family '{name}'", support, SUPPORTS)
    _validate_parameters(name, links)
    names = [*links, "pi", *(["trials"] if support == "trials" else [])]
    for key, text in (("log_density", log_density), ("log_cdf", log_cdf), ("mean", mean)):
        if text is not None:
            variables = names if key == "mean" else [*names, "y"]
            validate_expression(parse_expression(text), variables, f"the {key} of the custom family '{name}'")
    if unused := [key for key in links if key not in parse_expression(log_density).names()]:
        raise SpecError(
            f"The log_density of the custom family '{name}' does not use {format_list(unused)}. "
            "Use each parameter, or remove it from `parameters`."
        )
    distribution = Distribution(Support(support), log_density, log_cdf=log_cdf, mean=mean)
    test_values = _choose_test_values(links, Support(support))
    _validate_normalization(name, BoundDistribution(distribution, test_values))
    models_log, units = _infer_units(distribution, links, test_values)
    if log_cdf is None and support in NUMERICAL_TAILS:
        distribution = add_numerical_tails(distribution)
    (parent, link), *others = parameters
    auxiliaries = tuple(_build_auxiliary(key, other_link, units[key]) for key, other_link in others)
    return Family(
        name, distribution, (link,), auxiliaries, parent, models_log, parent_range=SCALAR_LINKS[link].bounds
    )


def _validate_parameters(family_name: str, links: dict[str, str]) -> None:
    if len(links) > MAX_PARAMETERS:
        raise SpecError(
            f"The custom family '{family_name}' has {len(links)} parameters. The limit is {MAX_PARAMETERS}."
        )
    internal_names = {name for definitions in NUMERICAL_TAILS.values() for name in definitions}
    for name, link in links.items():
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) or name in (*RESERVED_NAMES, *internal_names):
            raise SpecError(
                f"The custom family '{family_name}' cannot have a parameter named '{name}'. Use letters,"
                " digits "
                f"and underscores, and none of these names: {', '.join(RESERVED_NAMES)}."
            )
        if link not in SCALAR_LINKS:
            raise build_unknown_error(
                f"link for {name} in the custom family '{family_name}'", link, SCALAR_LINKS
            )


def validate_expression(node: Node, names: list[str], context: str, *, is_condition: bool = False) -> None:
    is_comparison = node.kind == "binary" and node.value in COMPARISONS
    is_arithmetic = node.kind in ("number", "name", "call", "sum") or (
        node.kind in ("unary", "binary") and node.value in ("+", "-", "*", "/", "**")
    )
    if not (is_comparison if is_condition else is_arithmetic):
        raise SpecError(
            f"'{node}' cannot stand there in {context}. Use numbers, names, + - * / **, functions and "
            "where(a < b, value, other_value)."
        )
    if node.kind == "name" and node.value not in names:
        raise build_unknown_error(f"name in {context}", node.value, names)
    if node.kind == "call":
        if node.value not in ARGUMENT_COUNTS:
            raise build_unknown_error(f"function in {context}", node.value, ARGUMENT_COUNTS)
        if len(node.args) != ARGUMENT_COUNTS[node.value]:
            raise SpecError(f"In {context}, {node.value}() takes {ARGUMENT_COUNTS[node.value]} argument(s).")
        # Each macro repeats its arguments, so nesting them would grow the expression exponentially.
        if node.calls(*MACROS) and sum(inner.calls(*MACROS) for inner in node.walk()) > 2:
            raise SpecError(f"In {context}, '{node}' nests too many calls. Write it with log() and lgamma().")
    for index, argument in enumerate(node.args):
        validate_expression(argument, names, context, is_condition=node.calls("where") and index == 0)


def _choose_test_values(links: dict[str, str], support: Support) -> dict[str, np.ndarray]:
    """Moderate values, all positive, since an identity link does not say that negative ones are valid."""
    rng, values = np.random.default_rng(0), {}
    for name, link in links.items():
        is_fraction = SCALAR_LINKS[link].bounds[1] == 1 or link == "identity"
        values[name] = rng.permutation(
            np.linspace(*((0.15, 0.85) if is_fraction else (0.7, 4.0)), TEST_POINT_COUNT)
        )
    return values | ({"trials": np.full(TEST_POINT_COUNT, TEST_TRIALS)} if support.has_trials else {})


def _validate_normalization(name: str, bound: BoundDistribution) -> None:
    """Also that `mean` and `log_cdf`, where given, belong to the density."""
    distribution, shape = bound.distribution, (TEST_POINT_COUNT,)

    def validate(actual: np.ndarray, expected: np.ndarray, is_checked: np.ndarray, message: str) -> None:
        is_wrong = is_checked & ~np.isclose(actual, expected, rtol=TOLERANCE, atol=TOLERANCE / 10)
        if is_wrong.any():
            index = is_wrong.argmax()
            point = ", ".join(f"{key} = {values[index]:.3g}" for key, values in bound.parameters.items())
            details = message.format(actual=actual[index], expected=expected[index])
            raise SpecError(f"In the custom family '{name}', at {point}, {details}")

    masses, means = bound.build_grid(shape).compute_mass_and_mean(is_precise=True)
    # A density may be undefined for some parameter values, but not for all.
    is_defined = masses > 0
    validate(
        np.nan_to_num(masses), np.ones(shape), is_defined | ~is_defined.any(),
        f"the density integrates to {{actual:.4g}} over the {distribution.support} support, not to 1. "
        "Include every normalizing term in log_density, constants too, and check `support`.",
    )  # fmt: skip
    if distribution.mean is not None:
        # Where a tail is too heavy for the grid, the mean is not checked.
        near_means = bound.build_grid(shape, np.array(-1e4), np.array(1e4)).compute_mass_and_mean()[1]
        is_checked = is_defined & np.isclose(means, near_means, rtol=TOLERANCE, atol=TOLERANCE / 10)
        message = "`mean` gives {actual:.4g}, but the density's mean is {expected:.4g}. Correct or remove it."
        if distribution.support is not Support.ANGLE:
            validate(np.broadcast_to(bound.compute_mean(), shape), means, is_checked, message)
    if distribution.log_cdf is not None:
        for y in (0.0, 2.0) if bound.is_discrete else (0.3, 0.8):
            if y >= distribution.support.bounds[1]:
                continue
            expected = bound.build_grid(shape, np.array(-np.inf), np.array(y)).compute_mass_and_mean(
                is_precise=True
            )[0]
            actual = np.broadcast_to(np.exp(bound.compute_property("log_cdf", y=y)), shape)
            message = (
                f"`log_cdf` gives P(y <= {y:g}) = {{actual:.4g}}, but the density gives {{expected:.4g}}. "
                "Correct or remove it."
            )
            validate(actual, expected, is_defined & (expected > 0), message)


def _infer_units(
    distribution: Distribution, links: dict[str, str], values: dict[str, np.ndarray]
) -> tuple[bool, dict[str, int]]:
    """Whether the first parameter locates log(y), and the power of y's unit that each parameter has.

    They are those under which doubling the unit leaves the distribution the same. Default priors follow them.
    """
    (parent, *others), y = links, np.array([[0.4], [1.7]])
    if distribution.support in (Support.REAL, Support.POSITIVE) and len(links) <= 5:
        expected = BoundDistribution(distribution, values).log_density(y) - np.log(2)
        powers = np.array(list(product((0, 1, -1, 2), repeat=len(links))))
        for models_log in (False, True):
            scaled = {name: values[name] * 2.0 ** powers[:, k, None, None] for k, name in enumerate(links)}
            if models_log:
                scaled[parent] = values[parent] + np.log(2)
            actual = BoundDistribution(distribution, scaled).log_density(2 * y)
            matches = np.flatnonzero(np.isclose(actual, expected, equal_nan=True).all(axis=(-2, -1)))
            if len(matches):
                return models_log, dict(zip(links, powers[matches[0]].tolist(), strict=True))
    return False, dict.fromkeys(others, 0)


def _build_auxiliary(name: str, link: str, units: int) -> Auxiliary:
    bounds = SCALAR_LINKS[link].bounds
    if bounds == PSI.bounds:
        return replace(PSI, name=name, links=(link,))
    if bounds[0] == 0:
        return Auxiliary(name, "HalfCauchy({})", 1.0 if units else 2.0, units, links=(link,))
    return Auxiliary(name, "Cauchy(0, {})", 1.0, units, bounds, (link,))
