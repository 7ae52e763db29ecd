"""Ordinal families with brms's extensions: each margin is disc * (threshold[k] - eta - cs[k])."""

from collections.abc import Callable
from dataclasses import replace
from math import inf

from bayesform.distributions.family import Auxiliary, Family
from bayesform.distributions.support import Support
from bayesform.errors import SpecError
from bayesform.formula.node import Node

MAX_THRESHOLDS = 30
DISCRIMINATION = Auxiliary("disc", "")


def build_discriminated(call: Node, get_family: Callable[[str], Family]) -> Family:
    base = get_family(call.args[0].value) if [node.kind for node in call.args] == ["name"] else None
    if base is None or base.support is not Support.ORDINAL:
        raise SpecError(
            "disc belongs to the ordinal families. Name one, and add a formula such as 'disc ~ g'."
        )
    return replace(base, name=f"disc({base.name})", auxiliaries=(DISCRIMINATION,))


def build_category_specific(call: Node, get_family: Callable[[str], Family]) -> Family:
    """`cs(sratio, 3)` has the parameters cs1 to cs3, one for each threshold."""
    is_valid = len(call.args) == 2 and call.args[1].kind == "number" and call.args[1].value.isdecimal()
    base = get_family(str(call.args[0])) if is_valid else None
    if base is None or base.support is not Support.ORDINAL or base.has_ordered_thresholds:
        raise SpecError(
            "cs() needs the sratio, cratio or acat family. Under cumulative it could make a probability"
            " negative."
        )
    count = int(call.args[1].value)
    if count > MAX_THRESHOLDS:
        raise SpecError(f"cs() takes a response with at most {MAX_THRESHOLDS + 1} levels. Merge some.")
    shifts = (Auxiliary(f"cs{k + 1}", "", 0.0, bounds=(-inf, inf), links=("identity",)) for k in range(count))
    return replace(base, name=f"cs({base.name}, {count})", auxiliaries=(*base.auxiliaries, *shifts))


FAMILY_BUILDERS = {"disc": build_discriminated, "cs": build_category_specific}
