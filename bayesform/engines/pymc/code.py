"""Python source from values. A user's text enters only as a literal, a comment or a sanitized identifier."""

import builtins
import keyword
import math
import re
from collections.abc import Iterable

import numpy as np

LINE_WIDTH = 96
INDENT = "    "


def format_literal(value: object) -> str:
    """Text, a number, or nested lists of them."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, str):
        quoted = repr(str(value))
        return quoted if '"' in value or "'" in value else f'"{quoted[1:-1]}"'
    if isinstance(value, list | tuple):
        return format_items("[", map(format_literal, value), "]")
    if isinstance(value, float):
        return repr(value) if math.isfinite(value) else "-np.inf" if value < 0 else "np.inf"
    if value is None or isinstance(value, int):
        return repr(value)
    raise TypeError(f"A {type(value).__name__} has no literal.")


def format_array(values: np.ndarray) -> str:
    """One number if they are all the same, which broadcasts."""
    is_constant = (values == values.flat[0]).all()
    return format_literal(values.flat[0]) if is_constant else f"np.array({format_literal(values)})"


def format_comment(text: str) -> str:
    return "# " + "".join(letter if letter.isprintable() else " " for letter in text)


def format_call(function: str, /, *arguments: str, **keywords: str | None) -> str:
    """A keyword whose code is None is left out."""
    named = (f"{name}={value}" for name, value in keywords.items() if value is not None)
    return format_items(f"{function}(", [*arguments, *named], ")")


def format_items(opening: str, items: Iterable[str], closing: str) -> str:
    """On one line if that is short, and else filled over several."""
    parts = list(items)
    line = opening + ", ".join(parts) + closing
    if len(line) <= LINE_WIDTH - 16 and "\n" not in line:
        return line
    lines: list[str] = []
    for part in parts:
        if lines and "\n" not in part and len(lines[-1]) + len(part) < LINE_WIDTH:
            lines[-1] += f" {part},"
        else:
            lines.append(f"{part},")
    return "\n".join([opening, *map(indent_code, lines), closing])


def indent_code(code: str) -> str:
    return "\n".join(INDENT + line if line else "" for line in code.split("\n"))


class Identifiers:
    """Creates Python names that resemble the given text, start with a letter and clash with nothing."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.used_names = {*reserved, *keyword.kwlist, *vars(builtins)}

    def create_identifier(self, text: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", text.replace("|", "_by_")).strip("_")[:40]
        stem = re.sub(r"^1_by_", "by_", stem)
        stem = name = stem if stem[:1].isalpha() else f"term_{stem}".rstrip("_")
        count = 1
        while name in self.used_names:
            count += 1
            name = f"{stem}_{count}"
        self.used_names.add(name)
        return name
