"""Bayesian regression from one formula. Names load on first use, so the command line starts quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayesform.errors import (
    BayesformError,
    BayesformWarning,
    DataError,
    FormulaError,
    SamplingError,
    SpecError,
    StorageError,
)

if TYPE_CHECKING:
    from bayesform import datasets
    from bayesform.api import fit, model
    from bayesform.loading import load
    from bayesform.results.comparison import compare
    from bayesform.results.fit import Fit, Model
    from bayesform.results.publication import write_estimates
    from bayesform.runs.backtest import run_backtest
    from bayesform.runs.run import run
    from bayesform.spec.registry import add_folder, entries
    from bayesform.verification.check import verify

__version__ = "0.1.0"
__all__ = [
    "BayesformError", "BayesformWarning", "DataError", "Fit", "FormulaError", "Model", "SamplingError",
    "SpecError", "StorageError", "add_folder", "compare", "datasets", "entries", "fit",
    "load", "model", "run", "run_backtest", "verify", "write_estimates",
]  # fmt: skip

_MODULES = {
    "Fit": "results.fit", "Model": "results.fit", "add_folder": "spec.registry",
    "compare": "results.comparison",
    "entries": "spec.registry", "fit": "api", "load": "loading", "model": "api", "run": "runs.run",
    "run_backtest": "runs.backtest", "verify": "verification.check",
    "write_estimates": "results.publication",
}  # fmt: skip


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return import_module("bayesform.datasets")
    if name not in _MODULES:
        raise AttributeError(f"module 'bayesform' has no attribute '{name}'")
    return getattr(import_module(f"bayesform.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
