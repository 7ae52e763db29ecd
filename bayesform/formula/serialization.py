"""A syntax tree to and from the JSON of a saved fit."""

from collections.abc import Iterable
from typing import TypedDict, cast

from bayesform.formula.node import Kind, Node


class NodeJson(TypedDict):
    """A syntax tree node. `position` is its offset in the formula."""

    kind: str
    value: str
    children: list[NodeJson]
    position: int


def encode_node(node: Node) -> NodeJson:
    children = encode_nodes(node.args)
    return {"kind": node.kind, "value": node.value, "children": children, "position": node.position}


def decode_node(stored: NodeJson) -> Node:
    children = decode_nodes(stored["children"])
    return Node(cast("Kind", stored["kind"]), stored["value"], children, stored["position"])


def encode_nodes(nodes: Iterable[Node]) -> list[NodeJson]:
    return [encode_node(node) for node in nodes]


def decode_nodes(stored: Iterable[NodeJson]) -> tuple[Node, ...]:
    return tuple(map(decode_node, stored))
