"""Pairing our parameters with a PyMC model's variables, by name and coordinate label, never by position."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import permutations, product
from typing import TYPE_CHECKING, NamedTuple

from bayesform.data.levels import format_level
from bayesform.errors import BayesformError, format_list
from bayesform.formula.node import normalize_name
from bayesform.models.definition import ModelDefinition, Parameter
from bayesform.models.idata import escape_netcdf_name

if TYPE_CHECKING:
    import pymc as pm


class Pair(NamedTuple):
    """One element under its printed name, with its flat position on each side."""

    label: str
    parameter: str
    position: int
    variable: str
    variable_position: int


@dataclass
class Matching:
    """`unmatched` says, in a sentence each, what only one side has."""

    pairs: list[Pair] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)


def match_parameters(model: ModelDefinition, reference: pm.Model) -> Matching:
    variables = [variable.name for variable in (*reference.free_RVs, *reference.deterministics)]
    by_name = {normalize_name(name): name for name in variables} | {name: name for name in variables}
    matching = Matching()
    for parameter in model.reported:
        variable = (
            by_name.get(escape_netcdf_name(parameter.name))
            or by_name.get(parameter.name)
            or by_name.get(normalize_name(parameter.name))
        )
        elements = _index_elements(parameter, variable, reference) if variable else {}
        missing = []
        for position, (label, is_free) in enumerate(zip(parameter.labels, parameter.is_free, strict=True)):
            element = elements.pop(label, None)
            if (
                element is None
                and (scalar := by_name.get(normalize_name(label)))
                and not reference[scalar].ndim
            ):
                element = scalar, 0
            if is_free and element:
                matching.pairs.append(Pair(label, parameter.name, position, *element))
            elif is_free:
                missing.append(label)
        matching.unmatched += _describe_mismatches(parameter, variable, missing, list(elements), reference)
    if not matching.pairs:
        raise BayesformError(
            f"Nothing in the hand-written model ({format_list(variables)}) can be "
            f"compared. Name its variables "
            f"as we do ({format_list(p.name for p in model.reported)}), with the levels as coords."
        )
    return matching


def _index_elements(parameter: Parameter, variable: str, reference: pm.Model) -> dict[str, tuple[str, int]]:
    """The variable's elements by label. Its dims may be in any order."""
    axes = _get_coordinates(variable, reference)
    if axes is None or not axes:
        is_single = parameter.size == 1 and reference[variable].type.shape in ((), (1,))
        return {parameter.labels[0]: (variable, 0)} if is_single else {}
    cells, expected = list(product(*axes)), set(parameter.labels)
    candidates = (
        [f"{parameter.name}[{', '.join(cell[axis] for axis in order)}]" for cell in cells]
        for order in permutations(range(len(axes)))
    )
    labels = max(candidates, key=lambda labels: len(expected.intersection(labels)))
    if len(set(labels)) < len(labels):
        raise BayesformError(f"The coords of '{variable}' repeat a label. Give each level its own.")
    return {label: (variable, position) for position, label in enumerate(labels)}


def _get_coordinates(variable: str, reference: pm.Model) -> list[list[str]] | None:
    """The labels along each axis, or None if an axis has none."""
    coords = [reference.coords.get(dim) for dim in reference.named_vars_to_dims.get(variable, ())]
    if len(coords) != reference[variable].ndim or any(labels is None for labels in coords):
        return None
    return [[format_level(label) for label in labels] for labels in coords]


def _describe_mismatches(
    parameter: Parameter, variable: str | None, missing: list[str], extra: list[str], reference: pm.Model
) -> Iterator[str]:
    if missing and variable and _get_coordinates(variable, reference) is None:
        yield f"'{variable}' has no labels in the hand-written model. Give it dims with coords."
    elif missing:
        is_absent = len(missing) == parameter.size and not variable
        yield f"The hand-written model lacks {parameter.name if is_absent else format_list(missing, 4)}."
    if extra:
        yield f"Only the hand-written model has {format_list(extra, 4)}."
