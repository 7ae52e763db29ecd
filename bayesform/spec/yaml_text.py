"""YAML to plain values, with the line of each key. Only text, numbers and containers are made."""

import io
import re
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError, nodes
from ruamel.yaml.composer import Composer

from bayesform.errors import BayesformError, SpecError, build_located_error
from bayesform.utils import limits

type Key = tuple[str, ...]

TAG = "tag:yaml.org,2002:"
NON_BREAKING_SPACE = re.compile(r"^ *(?:-|[\w|]+:)?\xa0", re.MULTILINE)


def read_yaml(path: Path) -> tuple[dict[str, Any], dict[Key, int]]:
    try:
        limits.check_limit(
            path.stat().st_size, limits.YAML_BYTES, f"bytes in a YAML file ({path})", "Is it a data file?"
        )
        content = path.read_bytes()
    except OSError as error:
        raise SpecError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    values, lines = _parse_cached(content, str(path))
    if not isinstance(values, dict):
        raise SpecError(f"{path} must hold keys and values, such as 'formula: y ~ x'.")
    return deepcopy(values), dict(lines)


@lru_cache(maxsize=32)
def _parse_cached(content: bytes, origin: str) -> tuple[Any, dict[Key, int]]:
    """Parsing takes milliseconds, which a loop of small fits would notice. Callers must copy the result."""
    return parse_yaml(content, origin)


def parse_yaml(content: bytes | str, origin: str) -> tuple[Any, dict[Key, int]]:
    reader, yaml = _Reader(origin), YAML(typ="safe", pure=True)
    yaml.Composer = _BoundedComposer
    _reject_non_breaking_spaces(content, origin)
    try:
        root = yaml.compose(content)
    except BayesformError as error:
        raise build_located_error(origin, error) from None
    except AssertionError, OverflowError, ValueError:
        raise build_located_error(
            origin, "Invalid YAML: a \\U escape or the %YAML version is out of range."
        ) from None
    except YAMLError as error:
        raise _build_syntax_error(error, origin) from None
    return (None if root is None else reader.read_value(root, ())), reader.lines


class _BoundedComposer(Composer):
    """Stops at a limit while parsing, since a few megabytes of tiny values would take minutes to read."""

    count = nesting = 0

    def compose_node(self, parent: nodes.Node | None, index: object) -> nodes.Node:
        self.count += not (isinstance(parent, nodes.MappingNode) and index is None)
        _check_size(self.count, self.nesting)
        self.nesting += 1
        node = super().compose_node(parent, index)
        self.nesting -= 1
        return node


def _check_size(count: int, depth: int) -> None:
    limits.check_limit(count, limits.YAML_VALUES, "values in YAML", "Use fewer values or aliases.")
    limits.check_limit(depth, limits.YAML_DEPTH, "levels of nesting in YAML", "Flatten it.")


def format_yaml(values: dict[str, Any]) -> str:
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.default_flow_style, writer.width = False, 10_000
    writer.representer.sort_base_mapping_type_on_output = False
    writer.dump(values, text)
    return text.getvalue()


def _reject_non_breaking_spaces(content: bytes | str, origin: str) -> None:
    """Text pasted from a web page has them where YAML needs plain spaces, and they look the same."""
    text = content if isinstance(content, str) else content.decode(errors="replace")
    if match := NON_BREAKING_SPACE.search(text):
        line = text.count("\n", 0, match.start()) + 1
        raise build_located_error(
            f"{origin}:{line}", "This line has a non-breaking space. Retype its spaces."
        )


def _build_syntax_error(error: YAMLError, origin: str) -> BayesformError:
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        return build_located_error(origin, "This is not UTF-8 text. Save the file as UTF-8.")
    problem = " ".join(str(getattr(error, "problem", "")).split())
    hint = "Indent with spaces, not tabs, and put quotes around text that holds ': ' or starts with a symbol."
    return build_located_error(f"{origin}:{mark.line + 1}", f"Invalid YAML: {problem}. {hint}")


class _Reader:
    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.lines: dict[Key, int] = {}
        self.count = 0

    def build_error(self, node: nodes.Node, message: str) -> BayesformError:
        return build_located_error(f"{self.origin}:{node.start_mark.line + 1}", message)

    def read_value(self, node: nodes.Node, key: Key, depth: int = 0) -> Any:
        self.count += 1
        try:
            _check_size(self.count, depth)
        except BayesformError as error:
            raise self.build_error(node, str(error)) from None
        kind = str(node.tag).removeprefix(TAG)
        if kind == "map" and isinstance(node, nodes.MappingNode):
            return self.read_mapping(node, key, depth + 1)
        if kind == "seq" and isinstance(node, nodes.SequenceNode):
            return [
                self.read_value(item, (*key, str(i)), depth + 1) for i, item in enumerate(_list_items(node))
            ]
        if kind not in ("str", "int", "float", "bool", "null", "timestamp", "value") or not isinstance(
            node.value, str
        ):
            raise self.build_error(
                node, f"The tag {node.tag} is not allowed. Use plain text, numbers and lists."
            )
        return _convert_scalar(kind, node.value)

    def read_mapping(self, node: nodes.MappingNode, key: Key, depth: int) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        entries: dict[str, Any] = {}
        blank_keys: set[str] = set()
        for name_node, item in _list_entries(node):
            if not isinstance(name_node, nodes.ScalarNode):
                raise self.build_error(name_node, "A key must be plain text. Put it in quotes.")
            name = name_node.value
            if str(name_node.tag) == TAG + "merge":
                merged = self.read_value(item, key, depth)
                for other in merged if isinstance(merged, list) else [merged]:
                    if not isinstance(other, dict):
                        raise self.build_error(name_node, "<< merges mappings only.")
                    inherited = other | inherited
                continue
            if name in entries:
                first = self.lines[(*key, name)]
                raise self.build_error(
                    name_node, f"The key '{name}' is already set on line {first}. Keep one."
                )
            self.lines[(*key, name)] = name_node.start_mark.line + 1
            entries[name] = self.read_value(item, (*key, name), depth)
            if _is_blank(item):
                blank_keys.add(name)
        # A section whose lines are all commented out says nothing. Only a written null removes a key.
        return inherited | {name: value for name, value in entries.items() if name not in blank_keys}


def _is_plain(node: nodes.Node) -> bool:
    return isinstance(node, nodes.ScalarNode) and not node.style


def _is_blank(node: nodes.Node) -> bool:
    return _is_plain(node) and not node.value


def _is_unclosed(node: nodes.Node) -> bool:
    return _is_plain(node) and node.value.count("(") > node.value.count(")")


def _join_scalars(first: nodes.Node, rest: nodes.Node) -> nodes.Node:
    text = f"{first.value}, {rest.value}"
    limits.check_limit(
        len(text), limits.EXPRESSION_CHARACTERS, "characters in an expression", "Close its bracket."
    )
    return nodes.ScalarNode(TAG + "str", text, first.start_mark, rest.end_mark)


def _list_items(node: nodes.SequenceNode) -> list[nodes.Node]:
    """Inside [] and {}, YAML cuts `Normal(0, 1)` at its comma. The pieces are put back together."""
    items: list[nodes.Node] = []
    for item in node.value:
        is_continuation = node.flow_style and items and _is_unclosed(items[-1]) and _is_plain(item)
        items.append(_join_scalars(items.pop(), item) if is_continuation else item)
    return items


def _list_entries(node: nodes.MappingNode) -> list[tuple[nodes.Node, nodes.Node]]:
    """As `_list_items`, where each piece has been read as a key with no value."""
    entries: list[tuple[nodes.Node, nodes.Node]] = []
    for name, item in node.value:
        if node.flow_style and entries and _is_plain(name):
            last_name, last_item = entries[-1]
            if _is_unclosed(last_item) and _is_blank(item):
                entries[-1] = last_name, _join_scalars(last_item, name)
                continue
            if _is_unclosed(last_name) and _is_blank(last_item):
                entries[-1] = _join_scalars(last_name, name), item
                continue
        entries.append((name, item))
    return entries


def _convert_scalar(kind: str, text: str) -> Any:
    if kind == "null":
        return None
    if kind == "bool":
        return text.lower() == "true"
    try:
        # A leading zero marks a label, such as 007.
        if kind == "int" and str(int(text)) == text.lstrip("+").replace("_", ""):
            return int(text)
        return float(text) if kind == "float" else text
    except ValueError:
        return text
