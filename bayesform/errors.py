"""The exceptions that bayesform raises deliberately, and helpers that format their messages."""

import re
import traceback
from collections.abc import Iterable
from contextvars import ContextVar
from difflib import get_close_matches
from itertools import islice

is_command_line = ContextVar("is_command_line", default=False)


class BayesformError(Exception):
    """The base class. The message names the cause and the fix."""


class SpecError(BayesformError):
    """An invalid argument, keyword, YAML key or prior."""


class FormulaError(BayesformError):
    """A formula or expression that cannot be parsed or evaluated."""


class DataError(BayesformError):
    """Data that cannot be read, or that the model cannot use."""


class SamplingError(BayesformError):
    """The sampler, or the worker that ran it, produced no draws."""


class StorageError(BayesformError):
    """A saved fit that cannot be loaded, or a file or directory that cannot be written."""


class BayesformWarning(UserWarning):
    """A property of the data or the fit that the user should see. The printout repeats it."""


def format_list(items: Iterable[object], max_items: int = 8) -> str:
    """Join items with commas, counting those past `max_items`."""
    iterator = iter(items)
    formatted = ", ".join(str(item) for item in islice(iterator, max_items))
    omitted_count = sum(1 for _ in iterator)
    return f"{formatted} and {omitted_count:,} more" if omitted_count else formatted


def format_option(name: str, value: object = None) -> str:
    """An option in the caller's syntax: `--overwrite` on the command line, `overwrite=True` in Python."""
    if is_command_line.get():
        return f"--{name.replace('_', '-')}" + ("" if value is None or value is True else f" {value}")
    return f"`{name}`" if value is None else f"{name}={value!r}"


def format_rows(labels: Iterable[object]) -> str:
    """Name rows by their index labels: '3 rows (4, 9, 12)'."""
    rows = list(labels)
    return f"row {rows[0]}" if len(rows) == 1 else f"{len(rows):,} rows ({format_list(rows, 5)})"


def format_failure(error: Exception) -> str:
    """The message of an expected failure, or the whole traceback of a programming error."""
    if isinstance(error, BayesformError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The machine ran out of memory. Use fewer rows, terms or draws."
    return f"This is a bug in bayesform.\n{''.join(traceback.format_exception(error)).rstrip()}"


def find_nearest(name: str, valid: Iterable[str]) -> str | None:
    """The valid name of which `name` is a plausible typo or abbreviation, ignoring case."""
    folded_name, choices = name.casefold()[:200], {choice.casefold(): choice for choice in valid}
    candidates = get_close_matches(folded_name, choices, n=8)
    return next((choices[choice] for choice in candidates if _is_related(folded_name, choice)), None)


def _is_related(name: str, choice: str) -> bool:
    # Separators and doubled letters are the only differences that a very short name can be allowed.
    if _normalize_name(name) == _normalize_name(choice):
        return True
    shorter, longer = sorted((name, choice), key=len)
    if len(shorter) < 3:
        return False
    if shorter in re.findall(r"[^\W_]+", longer) or (len(name) > 3 and choice.startswith(name)):
        return True
    has_same_initial = name[0] == choice[0]
    max_distance = max(1, len(name) // 3) if has_same_initial else len(name) // 5
    return _compute_edit_distance(name, choice) <= min(max_distance, 3)


def _normalize_name(name: str) -> str:
    return re.sub(r"([^\W\d])\1+", r"\1", re.sub(r"[\s_.`-]", "", name))


def _compute_edit_distance(first: str, second: str) -> int:
    """Optimal string alignment distance: a transposition counts as one edit."""
    rows = [list(range(len(second) + 1))]
    for i, left in enumerate(first, 1):
        row = [i]
        for j, right in enumerate(second, 1):
            distance = min(rows[-1][j] + 1, row[-1] + 1, rows[-1][j - 1] + (left != right))
            if i > 1 and j > 1 and (first[i - 2], left) == (right, second[j - 2]):
                distance = min(distance, rows[-2][j - 2] + 1)
            row.append(distance)
        rows.append(row)
    return rows[-1][-1]


def build_unknown_error(
    category: str,
    name: object,
    valid: Iterable[str],
    source_location: str = "",
    error_type: type[BayesformError] = SpecError,
) -> BayesformError:
    """The error for a `name` that is not among `valid`. `source_location` is a file and line, if known."""
    choices = list(map(str, valid))
    message = f"Unknown {category} '{name}'."
    if (nearest := find_nearest(str(name), choices)) is not None:
        message += f" Did you mean '{nearest}'?"
    if choices:
        message += f" Choose from: {format_list(choices, 12)}."
    return build_located_error(source_location, message, error_type)


def build_located_error(
    source_location: str, message: object, error_type: type[BayesformError] = SpecError
) -> BayesformError:
    """An error prefixed with `source_location`. If `message` is an error, its public class is retained."""
    if isinstance(message, BayesformError):
        error_type = next(base for base in type(message).__mro__ if base.__module__ == __name__)
    return error_type(f"{source_location}: {message}" if source_location else str(message))


def build_missing_extra_error(feature: str, extra: str) -> BayesformError:
    """The error for an optional dependency that is not installed."""
    return BayesformError(
        f'{feature} needs the "{extra}" extra. In a clone of bayesform, run: pip install ".[{extra}]"'
    )
