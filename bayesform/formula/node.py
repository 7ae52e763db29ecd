"""The syntax tree, and its conversion back to text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

type Kind = Literal[
    "name", "number", "string", "constant", "contrast", "level",
    "table", "list", "call", "keyword", "unary", "binary", "sum",
]  # fmt: skip

BINDING = {
    "~": 1, "|": 2, "or": 2, "and": 3,
    "==": 5, "!=": 5, "<": 5, "<=": 5, ">": 5, ">=": 5, "in": 5, "not in": 5,
    "+": 6, "-": 6, "*": 7, "/": 7, ":": 8, "**": 10,
}  # fmt: skip
PREFIX_BINDING = {"not": 4, "-": 9, "+": 9}
PLAIN_NAME = r"[^\W\d][\w.]*"
CONSTANTS = {"True": True, "False": False, "None": None}


@dataclass(frozen=True)
class Node:
    """`value` is the name, literal as typed, function or operator; for a sum, the sign of each argument.

    A table, and a list that has a `value`, are the entry of `extra_data` under that name.
    """

    kind: Kind
    value: str
    args: tuple[Node, ...] = ()
    position: int = field(default=0, compare=False)

    def __str__(self) -> str:
        """The text that Bambi uses in parameter names."""
        return self.format(backticks=False)

    def format(self, *, backticks: bool) -> str:
        def format_child(node: Node, min_binding: int = 0) -> str:
            text = node.format(backticks=backticks)
            return f"({text})" if node._get_binding() < min_binding else text

        binding = self._get_binding()
        match self.kind:
            case "name":
                return quote_name(self.value) if backticks else self.value
            case "level":
                return f"{format_child(self.args[0])}[{self.value}]"
            case "list":
                return self.value or f"[{', '.join(map(format_child, self.args))}]"
            case "call":
                return f"{self.value}({', '.join(map(format_child, self.args))})"
            case "keyword":
                return f"{self.value}={format_child(self.args[0])}"
            case "unary":
                return ("not " if self.value == "not" else self.value) + format_child(self.args[0], binding)
            case "binary":
                right_first = self.value == "**"
                left, right = self.args
                operator = ":" if self.value == ":" else f" {self.value} "
                return (
                    format_child(left, binding + right_first)
                    + operator
                    + format_child(right, binding + 1 - right_first)
                )
            case "sum":
                signed = zip(self.value[1:], self.args[1:], strict=True)
                rest = "".join(f" {sign} {format_child(node, binding + 1)}" for sign, node in signed)
                return format_child(self.args[0], binding) + rest
        return self.value

    def _get_binding(self) -> int:
        if self.kind == "unary":
            return PREFIX_BINDING[self.value]
        if self.kind in ("binary", "sum"):
            return BINDING["+" if self.kind == "sum" else self.value]
        return 99

    def walk(self) -> Iterator[Node]:
        yield self
        for node in self.args:
            yield from node.walk()

    def names(self) -> tuple[str, ...]:
        """The columns that this expression reads, in order of appearance."""
        return tuple(dict.fromkeys(node.value for node in self.walk() if node.kind == "name"))

    def calls(self, *functions: str) -> bool:
        return self.kind == "call" and self.value in functions

    def is_binary(self, operator: str) -> bool:
        return self.kind == "binary" and self.value == operator

    @property
    def positional(self) -> tuple[Node, ...]:
        return tuple(node for node in self.args if node.kind != "keyword")

    @property
    def keywords(self) -> dict[str, Node]:
        return {node.value: node.args[0] for node in self.args if node.kind == "keyword"}


def quote_name(name: str) -> str:
    """A column name as a formula must write it."""
    is_plain = re.fullmatch(PLAIN_NAME, name) and name not in (*CONSTANTS, "and", "or", "not", "in")
    return name if is_plain else f"`{name}`"


def normalize_name(name: str) -> str:
    """A term's name without spaces or backticks, for matching user input."""
    return "".join(name.replace("`", "").split())
