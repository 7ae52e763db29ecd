"""Text to syntax tree. The entire text is read, and an error points at its position.

formulae's parser is not used: it drops what follows the first thing that it does not expect, reads
`-x**2` as `(-x)**2`, and keeps no positions.
"""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from bayesform.errors import BayesformError, FormulaError
from bayesform.formula.node import BINDING, CONSTANTS, PLAIN_NAME, PREFIX_BINDING, Node
from bayesform.utils import limits

TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<symbol>(?:not\s+in|and|or|not|in)(?![\w.])|\*\*|\|\||[=!<>]=|[-+*/^:|&~<>=,()\[\]{{}}])
    |(?P<name>{PLAIN_NAME})
    |(?P<backticked>`[^`]+`)
    |(?P<string>'[^']*'|"[^"]*")
    |(?P<space>\s+)
    |(?P<invalid>.)""",
    re.VERBOSE | re.DOTALL,
)
SYNONYMS = {"^": "**", "||": "|", "&": "and"}
INVALID_CHARACTER_HINTS = {
    "`": "This backtick is never closed.",
    "'": "This quote is never closed.",
    '"': "This quote is never closed.",
    ".": "A dot does not stand for the other columns here. Name each one, in `backticks` if it needs them.",
}


class Token(NamedTuple):
    kind: str
    text: str
    position: int


def build_syntax_error(text: str, position: int, message: str) -> BayesformError:
    """An error that shows `text` with a caret under `position`."""
    start = max(0, position - 60)
    line = re.sub(r"\s", " ", text[start : position + 40])
    return FormulaError(f"{message}\n  {line}\n  {' ' * (position - start)}^")


@lru_cache(maxsize=256)
def parse_expression(text: str) -> Node:
    limits.check_limit(len(text), limits.EXPRESSION_CHARACTERS, "characters in an expression", "Shorten it.")
    parser = _Parser(text)
    node = parser.parse_binary(0, 0)
    if parser.next_token.kind != "end":
        raise parser.build_unexpected_error()
    return node


def _split_tokens(text: str) -> list[Token]:
    tokens = []
    for match in TOKEN.finditer(text):
        kind, lexeme = match.lastgroup or "", match.group()
        if kind == "invalid":
            hint = f"Unexpected character {lexeme!r}. If a column's name has it, put that in `backticks`."
            raise build_syntax_error(text, match.start(), INVALID_CHARACTER_HINTS.get(lexeme, hint))
        if kind == "symbol":
            lexeme = SYNONYMS.get(lexeme, " ".join(lexeme.split()))
        if kind != "space":
            tokens.append(Token(kind, lexeme, match.start()))
    return [*tokens, Token("end", "", len(text))]


class _Parser:
    """Precedence climbing. A run of + and - is one node, so a long formula makes a shallow tree."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = _split_tokens(text)
        self.index = 0

    @property
    def next_token(self) -> Token:
        return self.tokens[self.index]

    def is_at(self, *symbols: str) -> bool:
        return self.next_token.kind == "symbol" and self.next_token.text in symbols

    def consume_token(self) -> Token:
        self.index += 1
        return self.tokens[self.index - 1]

    def build_unexpected_error(self) -> BayesformError:
        token = self.next_token
        if token.kind == "end":
            message = "The expression ends too soon: a name, number or closing bracket is missing."
        elif token.text == "=":
            message = "Unexpected '='. To compare, write '=='."
        elif token.kind == "symbol":
            message = f"Unexpected '{token.text}'. Remove it, or add what is missing before it."
        else:
            message = (
                f"Unexpected '{token.text}'. Put an operator such as + before it, "
                "or put a column name that has spaces in `backticks`."
            )
        return build_syntax_error(self.text, token.position, message)

    def expect_symbol(self, bracket: str) -> None:
        if not self.is_at(bracket):
            raise self.build_unexpected_error()
        self.consume_token()

    def parse_binary(self, min_binding: int, depth: int) -> Node:
        limits.check_limit(
            depth, limits.EXPRESSION_DEPTH, "levels of nesting in an expression", "Simplify it."
        )
        left = self.parse_operand(depth + 1)
        while self.is_at(*BINDING) and BINDING[self.next_token.text] >= min_binding:
            depth += 1
            if self.is_at("+", "-"):
                left = self.parse_sum(left, depth)
                continue
            operator = self.consume_token()
            right = self.parse_binary(BINDING[operator.text] + (operator.text != "**"), depth)
            left = Node("binary", operator.text, (left, right), operator.position)
        return left

    def parse_sum(self, first: Node, depth: int) -> Node:
        signs, parts = ["+"], [first]
        while self.is_at("+", "-"):
            signs.append(self.consume_token().text)
            parts.append(self.parse_binary(BINDING["+"] + 1, depth))
        return Node("sum", "".join(signs), tuple(parts), first.position)

    def parse_operand(self, depth: int) -> Node:
        if self.next_token.kind == "end" or not (
            self.next_token.kind != "symbol" or self.is_at(*PREFIX_BINDING, *"([{")
        ):
            raise self.build_unexpected_error()
        kind, text, position = self.consume_token()
        if kind == "number":
            if not math.isfinite(float(text)):
                raise build_syntax_error(self.text, position, "This number is too large. Use a smaller one.")
            return Node("number", text, (), position)
        if kind == "string":
            return Node("string", text, (), position)
        if kind != "symbol":
            return self.parse_name(Token(kind, text, position), depth)
        if text in PREFIX_BINDING:
            return Node("unary", text, (self.parse_binary(PREFIX_BINDING[text], depth),), position)
        if text == "[":
            return Node("list", "", self.parse_arguments("]", depth), position)
        inside = self.parse_binary(0, depth)
        self.expect_symbol(")" if text == "(" else "}")
        return inside if text == "(" else Node("call", "I", (inside,), position)

    def parse_name(self, token: Token, depth: int) -> Node:
        if token.text in CONSTANTS:
            return Node("constant", token.text, (), token.position)
        if token.kind == "name" and self.is_at("("):
            self.consume_token()
            return Node("call", token.text, self.parse_arguments(")", depth), token.position)
        name = Node("name", token.text.strip("`"), (), token.position)
        if not self.is_at("["):
            return name
        self.consume_token()
        if self.next_token.kind not in ("string", "name", "number"):
            raise self.build_unexpected_error()
        level = self.consume_token()
        self.expect_symbol("]")
        return Node(
            "level", level.text[1:-1] if level.kind == "string" else level.text, (name,), name.position
        )

    def parse_arguments(self, bracket: str, depth: int) -> tuple[Node, ...]:
        arguments: list[Node] = []
        keywords: set[str] = set()
        while not self.is_at(bracket):
            if arguments:
                self.expect_symbol(",")
            if bracket == ")" and self.next_token.kind == "name" and self.tokens[self.index + 1].text == "=":
                keyword, _ = self.consume_token(), self.consume_token()
                if keyword.text in keywords:
                    raise build_syntax_error(
                        self.text, keyword.position, f"'{keyword.text}' is given twice. Keep one."
                    )
                keywords.add(keyword.text)
                arguments.append(
                    Node("keyword", keyword.text, (self.parse_binary(0, depth),), keyword.position)
                )
            else:
                arguments.append(self.parse_binary(0, depth))
        self.consume_token()
        return tuple(arguments)
