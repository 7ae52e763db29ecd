"""A spec's formulas, each assigned to a response, with that response's family and links."""

from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

from bayesform.distributions.families import Family, extend_family, get_family
from bayesform.errors import FormulaError, SpecError, build_unknown_error
from bayesform.formula.formula import Formula, read_formula
from bayesform.formula.node import Node, normalize_name
from bayesform.spec.schema import Spec
from bayesform.terms.registry import LABEL_ARGUMENTS
from bayesform.terms.response import Response, parse_response

DEFAULT_FAMILY = "gaussian"
# On the left of a later formula these are never a response, unless `family` lists them as one.
COMMON_PARAMETERS = ("mu", "sigma", "nu", "alpha", "kappa", "phi", "psi", "disc")


class ResponseFormula(NamedTuple):
    """`prefix` starts the name of each of its parameters, and is empty for a single response."""

    formula: Formula
    response: Response
    family: Family
    prefix: str


def _select_family(spec: Spec, name: str, source_location: str = "") -> Family:
    names = spec.family if isinstance(spec.family, dict) else {name: spec.family}
    by_response = {normalize_name(key): value for key, value in names.items()}
    return get_family(
        by_response.get(normalize_name(name), DEFAULT_FAMILY), source_location, spec.custom_families
    )


def read_spec_formula(spec: Spec, functions: Collection[str]) -> Formula:
    def describe_response(node: Node) -> tuple[str, Collection[str]]:
        name = parse_response(node).name
        parameters = {*COMMON_PARAMETERS, *_select_family(spec, name).parameter_names}
        return name, parameters.difference(spec.family if isinstance(spec.family, dict) else ())

    return read_formula(
        spec.formula, functions, LABEL_ARGUMENTS, spec.extra_data, describe_response, nonlinear=spec.nonlinear
    )


def list_responses(spec: Spec, formula: Formula, family_location: str = "") -> list[ResponseFormula]:
    result = []
    for part in (formula, *formula.others):
        response = parse_response(part.response)
        parameters = [*part.auxiliary, *part.auxiliary_expressions]
        family = extend_family(_select_family(spec, response.name, family_location), parameters)
        result.append(ResponseFormula(part, response, family, f"{response.name}_" if formula.others else ""))
    names = [each.response.name for each in result]
    for key in spec.family if isinstance(spec.family, dict) else ():
        if normalize_name(key) not in map(normalize_name, names):
            raise build_unknown_error("response in `family`", key, names, family_location)
    if len(result) > 1 and spec.matches:
        raise SpecError("`matches` takes one response. Remove the other responses' formulas.")
    return result


def check_response_columns(responses: list[ResponseFormula], columns: Collection[str]) -> None:
    """A later formula whose left side is no column is most likely for a misspelled parameter."""
    for previous, current in pairwise(responses):
        if (node := current.formula.response).kind == "name" and node.value not in columns:
            family = previous.family
            error = build_unknown_error(
                f"extra parameter of the {family.name} family", node.value, family.parameter_names[1:]
            )
            hint = " For a non-linear parameter, set nonlinear=True." * (previous.formula.expression is None)
            raise FormulaError(f"{error} The data have no such column either, for a further response.{hint}")


def select_links(spec: Spec, responses: list[ResponseFormula]) -> list[str | dict[str, str] | None]:
    """For each response. With several, a key of `link` is a response or a name such as y1_sigma."""
    if len(responses) == 1 or not isinstance(spec.link, dict):
        return [spec.link] * len(responses)
    links: list[dict[str, str]] = [{} for _ in responses]
    targets = {
        key: (selected, name)
        for each, selected in zip(responses, links, strict=True)
        for key, name in [
            (each.response.name, each.family.parent),
            *((each.prefix + name, name) for name in each.family.parameter_names),
        ]
    }
    for key, link in spec.link.items():
        if key not in targets:
            raise build_unknown_error("response or parameter in `link`", key, targets)
        targets[key][0][targets[key][1]] = link
    return list(links)
