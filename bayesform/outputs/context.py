"""What an output computes from."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from bayesform.diagnostics.convergence import ConvergenceDiagnostics
from bayesform.errors import BayesformWarning
from bayesform.models.definition import ResolvedModel
from bayesform.models.holdout import select_holdout_rows
from bayesform.prediction.posterior import Posterior
from bayesform.spec.request import Request

PACKAGE_DIRECTORY = str(Path(__file__).parents[1])


@dataclass(eq=False)
class OutputContext:
    """A posterior with its origin. In a dry run the draws are two placeholders, and nothing is sampled.

    `cache` holds results that are costly and take no options.
    """

    posterior: Posterior
    source_request: Request | None = None
    diagnostics: ConvergenceDiagnostics | None = None
    known_holdout_rows: pd.DataFrame | None = None
    is_dry_run: bool = False
    cache: dict[str, object] = field(default_factory=dict)

    @property
    def model(self) -> ResolvedModel:
        return self.posterior.model

    @property
    def request(self) -> Request:
        return self.source_request or Request(self.model.spec, functions=self.model.functions)

    @property
    def holdout_rows(self) -> pd.DataFrame:
        """A fit does not retain them, so unless they are known they are read again."""
        if self.known_holdout_rows is not None:
            return self.known_holdout_rows
        if not isinstance(rows := self.cache.get("holdout"), pd.DataFrame):
            rows = self.cache["holdout"] = select_holdout_rows(self.model, self.request)
        return rows

    def describe_rows(self, data: object) -> str:
        """The origin of an output's `data`: fitted, holdout or given."""
        if data is None:
            return "fitted"
        return "holdout" if data is self.known_holdout_rows or data is self.cache.get("holdout") else "given"

    def warn_unless_converged(self, prefix: str = "") -> None:
        if self.diagnostics is not None and not self.diagnostics.converged:
            warn_caller(f"{prefix}{self.diagnostics}")


def warn_caller(message: str) -> None:
    """Attribute the warning to the first frame outside this package."""
    warnings.warn(message, BayesformWarning, skip_file_prefixes=(PACKAGE_DIRECTORY,))
