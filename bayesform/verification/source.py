"""Finding and building the hand-written model. A file runs only if the caller names it, never a YAML key."""

import ast
import inspect
import os
import runpy
import sys
import textwrap
import traceback
from annotationlib import Format
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pymc as pm

from bayesform.errors import SpecError
from bayesform.utils.arguments import convert_to_path
from bayesform.utils.resources import list_examples

type Against = pm.Model | Callable[..., pm.Model] | str | os.PathLike[str]


class ReferenceModel(NamedTuple):
    """`lines` counts its code, where the source is known."""

    model: pm.Model
    name: str
    lines: int | None


def load_reference_model(against: Against, rows: Callable[[], pd.DataFrame]) -> ReferenceModel:
    """`against` is a PyMC model, a function that builds one, a Python file or a built-in example's name."""
    if isinstance(against, pm.Model):
        return ReferenceModel(against, "a PyMC model", None)
    if callable(against):
        name = f"{getattr(against, '__name__', 'build')}()"
        return ReferenceModel(_call_builder(against, rows, name), name, _count_function_lines(against))
    if not isinstance(against, str | os.PathLike):
        raise SpecError(
            f"`against` takes a PyMC model, a function that builds one, or a .py file, not {against!r:.60}."
        )
    is_example = isinstance(against, str) and against in list_examples()
    file = list_examples()[str(against)] if is_example else convert_to_path(against, "`against`")
    name = f"examples/{file.name}" if is_example else str(against)
    if not file.is_file() or file.suffix != ".py":
        raise SpecError(f"There is no Python file {file}. Name a .py file that defines build(data).")
    with _prepend_import_path(file.absolute().parent):
        with _convert_user_errors(name, str(file)):
            defined = runpy.run_path(str(file))
        model = (
            _call_builder(defined["build"], rows, name)
            if callable(defined.get("build"))
            else defined.get("model")
        )
    if not isinstance(model, pm.Model):
        raise SpecError(f"{name} has no model. Define build(data), which returns a pm.Model.")
    return ReferenceModel(model, name, count_code_lines(file.read_bytes()))


def _call_builder(build: Callable[..., object], rows: Callable[[], pd.DataFrame], name: str) -> pm.Model:
    try:
        takes_data = bool(inspect.signature(build, annotation_format=Format.STRING).parameters)
    except ValueError:  # Some built-ins have no signature.
        takes_data = True
    arguments = [rows()] if takes_data else []
    with _convert_user_errors(name, getattr(getattr(build, "__code__", None), "co_filename", "")):
        model = build(*arguments)
    if not isinstance(model, pm.Model):
        raise SpecError(f"{name} returned {type(model).__name__}, not a pm.Model. Return the model.")
    return model


@contextmanager
def _prepend_import_path(directory: Path) -> Iterator[None]:
    """A script may import the modules beside it, as when Python runs it."""
    sys.path.insert(0, str(directory))
    try:
        yield
    finally:
        sys.path.remove(str(directory))


@contextmanager
def _convert_user_errors(name: str, file: str) -> Iterator[None]:
    # SystemExit too: a script's sys.exit(0) must not pass for a verification that succeeded.
    try:
        yield
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file
        ]
        location = f" on line {lines[-1]}" if lines else ""
        raise SpecError(f"{name} failed{location}: {type(error).__name__}: {error}") from error


def _count_function_lines(function: Callable[..., object]) -> int | None:
    try:
        return count_code_lines(textwrap.dedent(inspect.getsource(function)).encode())
    except OSError, TypeError, SyntaxError:
        return None


def count_code_lines(source: bytes) -> int:
    """Lines that are not blank, comments or docstrings."""
    lines = dict(enumerate(source.splitlines(), 1))
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            lines |= dict.fromkeys(range(node.lineno, (node.end_lineno or node.lineno) + 1), b"")
    return sum(line.strip()[:1] not in (b"", b"#") for line in lines.values())
