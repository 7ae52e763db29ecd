"""Options that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from bayesform.errors import SpecError, build_unknown_error

Target = Annotated[str, Parameter(help="A registry name, a YAML file or a formula.")]
Data = Annotated[Path | None, Parameter(help="A data file, in place of the entry's own.")]
Simulated = Annotated[bool, Parameter(negative=(), help="Use the dataset's simulated version.")]
Seed = Annotated[int | None, Parameter(help="Makes the fit repeatable.")]
Overwrite = Annotated[bool, Parameter(negative=(), help="Replace files that exist.")]
Flag = Annotated[bool, Parameter(negative=())]
Assignments = Annotated[
    list[str] | None,
    Parameter(name="--set", json_list=False, help="KEY=VALUE: override a YAML key. May be repeated."),
]

# Under these keys comes one name, so any further dot is part of it.
_KEYS_BY_COLUMN = ("levels", "names", "na", "reference", "types")
_TOKEN = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|.""", re.DOTALL)
_YAML_VALUE = re.compile(r"""[\[{].*|[\w.+-]+|"[^"]*"|'[^']*'""", re.DOTALL)


def parse_assignments(assignments: list[str] | None, simulated: bool) -> dict[str, Any]:
    """`--set KEY=VALUE` options as keywords. Dots in a key go down into mappings: `priors.area.F`."""
    from bayesform.spec.request import CLEARED
    from bayesform.spec.validation import list_keys

    keywords: dict[str, Any] = {}
    for assignment in assignments or ():
        key, *rest = _split_outside_brackets(assignment, "=")
        path = [part.strip().strip("\"'") for part in _split_outside_brackets(key, ".")]
        if not rest or not all(path):
            raise SpecError(f"--set takes KEY=VALUE, such as seed=1, not '{assignment}'.")
        if path[0] not in list_keys(()):
            raise build_unknown_error("key", path[0], list_keys(()), "--set")
        if path[0] in _KEYS_BY_COLUMN and len(path) > 2:
            path = [path[0], ".".join(path[1:])]
        value = _parse_value("=".join(rest).strip(), key)
        _assign_value(keywords, path, CLEARED if value is None and len(path) == 1 else value)
    return keywords | ({"simulated": True} if simulated else {})


def _split_outside_brackets(text: str, separator: str) -> list[str]:
    """Split at `separator` outside brackets and quotes, so that `bs(x, df=4)` stays whole."""
    parts, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if token == separator and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return parts


def _parse_value(text: str, key: str) -> Any:
    """Lists, mappings, numbers and quoted text are YAML. The rest is text as typed, ': ' and '#' included."""
    from bayesform.spec.yaml_text import parse_yaml

    if not text:
        raise SpecError(f"--set {key}= has no value. To remove the key, write {key}=null.")
    return parse_yaml(text, f"--set {key}")[0] if _YAML_VALUE.fullmatch(text) else text


def _assign_value(keywords: dict[str, Any], path: list[str], value: Any) -> None:
    from bayesform.spec.request import OTHER_LEVELS

    for part in path[:-1]:
        if not isinstance(keywords.setdefault(part, {}), dict):
            keywords[part] = {OTHER_LEVELS: keywords[part]} if path[0] == "priors" else {}
        keywords = keywords[part]
    if isinstance(previous := keywords.get(path[-1]), dict) and isinstance(value, dict):
        value = previous | value
    elif isinstance(previous, dict) and path[0] == "priors" and len(path) > 1:
        value = previous | {OTHER_LEVELS: value}
    keywords[path[-1]] = value
