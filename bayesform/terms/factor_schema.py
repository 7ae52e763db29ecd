"""Factors to and from the JSON of a saved fit."""

from collections.abc import Iterable
from typing import Literal, TypedDict, assert_never

from bayesform.formula.serialization import NodeJson, decode_node, decode_nodes, encode_node, encode_nodes
from bayesform.terms.factors import Categorical, Contrast, Factor, Grouping, Membership, Monotonic, Numeric


class NumericJson(TypedDict):
    kind: Literal["numeric"]
    expression: NodeJson
    column_count: int


class CategoricalJson(TypedDict):
    kind: Literal["categorical"]
    expression: NodeJson
    levels: list[str]
    contrast: Contrast
    reference_index: int
    full_rank: bool


class MonotonicJson(TypedDict):
    kind: Literal["monotonic"]
    expression: NodeJson
    levels: list[str]


class MembershipJson(TypedDict):
    kind: Literal["membership"]
    expression: NodeJson
    levels: list[str]


class GroupingJson(TypedDict):
    kind: Literal["grouping"]
    expressions: list[NodeJson]
    levels: list[str]


type FactorJson = NumericJson | CategoricalJson | MonotonicJson | MembershipJson


def encode_membership(factor: Membership) -> MembershipJson:
    return {"kind": "membership", "expression": encode_node(factor.node), "levels": list(factor.labels)}


def decode_membership(stored: MembershipJson) -> Membership:
    return Membership(decode_node(stored["expression"]), tuple(stored["levels"]))


def encode_grouping(grouping: Grouping | Membership) -> GroupingJson | MembershipJson:
    if isinstance(grouping, Membership):
        return encode_membership(grouping)
    return GroupingJson(
        kind="grouping", expressions=encode_nodes(grouping.nodes), levels=list(grouping.labels)
    )


def decode_grouping(stored: GroupingJson | MembershipJson) -> Grouping | Membership:
    if stored["kind"] == "membership":
        return decode_membership(stored)
    return Grouping(decode_nodes(stored["expressions"]), tuple(stored["levels"]))


def encode_factor(factor: Factor) -> FactorJson:
    expression = encode_node(factor.node)
    match factor:
        case Numeric():
            return NumericJson(kind="numeric", expression=expression, column_count=factor.width)
        case Categorical():
            return CategoricalJson(
                kind="categorical",
                expression=expression,
                levels=list(factor.levels),
                contrast=factor.contrast,
                reference_index=factor.base,
                full_rank=factor.full,
            )
        case Monotonic():
            return MonotonicJson(kind="monotonic", expression=expression, levels=list(factor.levels))
        case Membership():
            return encode_membership(factor)
        case _:
            assert_never(factor)


def decode_factors(stored: Iterable[FactorJson]) -> tuple[Factor, ...]:
    return tuple(map(_decode_factor, stored))


def _decode_factor(stored: FactorJson) -> Factor:
    node = decode_node(stored["expression"])
    if stored["kind"] == "numeric":
        return Numeric(node, stored["column_count"])
    if stored["kind"] == "categorical":
        levels = tuple(stored["levels"])
        return Categorical(node, levels, stored["contrast"], stored["reference_index"], stored["full_rank"])
    if stored["kind"] == "monotonic":
        return Monotonic(node, tuple(stored["levels"]))
    if stored["kind"] == "membership":
        return decode_membership(stored)
    assert_never(stored)
