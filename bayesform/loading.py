"""Loading a saved fit."""

import warnings
from dataclasses import replace
from pathlib import Path

from bayesform.errors import BayesformWarning, SpecError, StorageError, format_list, is_command_line
from bayesform.formula.evaluate import Functions
from bayesform.models.definition import ResolvedModel
from bayesform.results.fit import Fit, Model
from bayesform.spec.request import Layer, Request
from bayesform.storage import BATCH_FITS, RUN_FIT
from bayesform.storage.fits import StoredFit, read_fit
from bayesform.storage.functions import FingerprintedFunctions, find_function_calls
from bayesform.utils.arguments import convert_to_path, validate_functions
from bayesform.utils.writing import PathArgument


def load(path: PathArgument, *, functions: Functions | None = None) -> Fit:
    """Load a file that `save` wrote, or a run's directory. No code in it is run.

    A fit whose formula calls your own Python functions needs the same `functions` again.
    """
    validate_functions(functions)
    file = _find_fit_file(convert_to_path(path, "A saved fit"))
    stored = read_fit(file)
    model = _attach_functions(stored, functions or {}, file)
    # The formula comes last, so that the priors which the fit skipped are skipped again.
    layers = (Layer(stored.record["spec"], is_validated=True), Layer({"formula": model.spec.formula}))
    fit = Fit(Model(model, Request(model.spec, layers, None, model.functions)), stored.trace, stored.sampling)
    fit.versions = stored.record["versions"]
    return fit


def _find_fit_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    if not (path / RUN_FIT).exists() and (fits := sorted((path / BATCH_FITS).glob("[!.]*.nc"))):
        raise StorageError(f"{path} holds several fits. Choose one: {format_list(fits, 5)}.")
    return path / RUN_FIT


def _attach_functions(stored: StoredFit, functions: Functions, file: Path) -> ResolvedModel:
    """The stored model with `functions`, which must give the values that they gave when it was saved."""
    if not (names := stored.record["functions"]):
        return stored.model
    if missing := [name for name in names if name not in functions]:
        raise SpecError(
            f"The formula in {file} calls {format_list(missing)}, and a saved fit holds no code. "
            + ("Only Python can load it: " if is_command_line.get() else "Pass it again: ")
            + f"bf.load(path, functions={{'{missing[0]}': ...}})."
        )
    called = {name: functions[name] for name in names}
    model = replace(stored.model, functions=FingerprintedFunctions(called, stored.record["function_calls"]))
    comparisons = list(stored.compare_calls(model))
    if changed := dict.fromkeys(call for call, is_same in comparisons if not is_same):
        raise SpecError(
            f"With these `functions`, {format_list(changed)} no longer gives the values that {file} was "
            "fitted with. Pass the original function, or fit the model again."
        )
    if unverified := sorted(find_function_calls(model).keys() - dict(comparisons).keys()):
        message = (
            f"{file} holds no values to check {format_list(unverified)} against. Make sure it is unchanged."
        )
        warnings.warn(message, BayesformWarning, stacklevel=3)
    return model
