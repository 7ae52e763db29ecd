"""The fits of a run that asked for many."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from bayesform.errors import BayesformError, SpecError, build_unknown_error
from bayesform.outputs.summary import PROBABILITY, build_summary_table
from bayesform.results.display import Printable, Section
from bayesform.results.fit import Fit
from bayesform.runs.printing import build_table_sections
from bayesform.utils.writing import PathArgument, write_atomically

if TYPE_CHECKING:
    from bayesform.report.page import FitPage

PRINTED_FITS = 30


class NoSuchFitError(SpecError, KeyError):
    __str__ = BayesformError.__str__


def stack_tables(tables: Mapping[str, pd.DataFrame], level: str = "fit") -> pd.DataFrame:
    """The tables one under another, with their names first in the index."""
    return pd.concat(tables, names=[level])


class Batch(Printable, Mapping[str, Fit]):
    """Each fit by name. `failures` says why any other is missing.

    Only fits of one of `segments` are compared.
    """

    def __init__(self, fits: dict[str, Fit], failures: dict[str, str], segments: dict[str, str]) -> None:
        self._fits, self.segments = fits, segments
        self.failures = failures

    def __getitem__(self, name: str) -> Fit:
        if name in self.failures:
            raise NoSuchFitError(f"The fit '{name}' failed. {self.failures[name]}")
        if name not in self._fits:
            raise NoSuchFitError(str(build_unknown_error("fit", name, self._fits)))
        return self._fits[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    @property
    def converged(self) -> bool:
        return all(fit.converged for fit in self.values())

    def summary(self, prob: float = PROBABILITY) -> pd.DataFrame:
        """Every fit's summary, indexed by fit and parameter. `converged` refers to the whole fit."""
        if not self:
            raise BayesformError("Every fit failed, so there is no summary. `failures` says why.")
        return stack_tables(
            {
                name: build_summary_table(fit.posterior, fit.verdict, prob).assign(converged=fit.converged)
                for name, fit in self.items()
            }
        )

    @property
    def comparison(self) -> pd.DataFrame | None:
        """The table of `bayesform.compare`, within each segment, if the fits are of the same rows."""
        return self._comparison_result[0]

    @cached_property
    def _comparison_result(self) -> tuple[pd.DataFrame | None, str]:
        fits_by_segment: dict[str, dict[str, Fit]] = {}
        for name, fit in self.items():
            fits_by_segment.setdefault(self.segments[name], {})[name] = fit
        if all(len(fits) < 2 for fits in fits_by_segment.values()):
            return None, ""
        from bayesform.results.comparison import compare

        method = "holdout" if all(fit.model.resolved.spec.holdout for fit in self.values()) else "loo"
        try:
            tables = {
                segment: compare(fits, method) for segment, fits in fits_by_segment.items() if len(fits) > 1
            }
        except BayesformError as error:
            return None, f"The fits are not compared. {error}"
        return tables[""] if "" in tables else stack_tables(tables, "segment"), ""

    def report(self, path: PathArgument, *, overwrite: bool = False) -> Path:
        """Write one self-contained HTML page with the comparison and each fit, and return its path."""
        from bayesform.report.page import build_fit_page

        def build_page(name: str) -> FitPage:
            return build_fit_page(self[name]._context, self[name].sampling, versions=self[name].versions)

        with write_atomically(path, overwrite=overwrite) as temporary:
            temporary.write_text(self._render_report(build_page), encoding="utf-8")
        return Path(path).expanduser()

    def _render_report(self, build_page: Callable[[str], FitPage]) -> str:
        from bayesform.report.batch import render_batch_report

        if not self:
            raise BayesformError("Every fit failed, so there is no report. `failures` says why.")
        contexts = {name: fit._context for name, fit in self.items()}
        return render_batch_report(contexts, build_page, self.failures, *self._comparison_result)

    def _build_sections(self) -> list[Section]:
        unconverged = [name for name, fit in self.items() if not fit.converged]
        heading = f"{len(self):,} fits: {len(self) - len(unconverged):,} converged"
        heading += f", {len(unconverged):,} NOT CONVERGED" * bool(unconverged)
        heading += f"; {len(self.failures):,} more FAILED" * bool(self.failures) + "."
        heading += " The data are simulated." * any(fit.model.resolved.simulated for fit in self.values())
        printed = list(self.items())[:PRINTED_FITS]
        grid = [("Fit", "Rows", "Engine", "Seed", "Converged")] + [
            (
                name,
                f"{fit.model.resolved.row_count:,}",
                fit.engine,
                str(fit.seed),
                "yes" if fit.converged else "NO",
            )
            for name, fit in printed
        ]
        comparison, reason = self._comparison_result
        lines = [f"And {len(self) - len(printed):,} more."] * (len(self) > len(printed))
        lines += [f"{name}: {self[name].verdict}" for name in unconverged]
        lines += [f"{name}: FAILED. {failure}" for name, failure in self.failures.items()]
        sections: list[Section] = [heading, grid if printed else "", "\n".join(lines), reason]
        return sections + ([] if comparison is None else build_table_sections("comparison", comparison))
