"""What a verification found."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from bayesform.errors import format_list
from bayesform.results.display import Printable, Section
from bayesform.verification.differences import compute_threshold

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PRINTED_ROWS = 45


class Cost(NamedTuple):
    """What one side took. `seconds` includes building and compiling; `lines` is None without a source."""

    name: str
    seconds: float
    lines: int | None
    draws: int


@dataclass(frozen=True, repr=False, eq=False)
class Verification(Printable):
    """`table` has a row for each matched parameter. The object is true if it `passed`."""

    table: pd.DataFrame
    unmatched: tuple[str, ...]
    unconverged: tuple[str, ...]
    ours: Cost
    theirs: Cost
    source: str
    simulated: bool
    seed: int

    @property
    def threshold(self) -> float:
        return compute_threshold(len(self.table))

    @property
    def disagreeing(self) -> list[str]:
        """The parameters that differ, the worst first."""
        return list(self._distances[~self.table["agrees"]].sort_values(ascending=False).index)

    @property
    def passed(self) -> bool:
        return not (self.disagreeing or self.unmatched or self.unconverged)

    def __bool__(self) -> bool:
        return self.passed

    @property
    def _distances(self) -> pd.Series[float]:
        return self.table[["z_mean", "z_sd"]].abs().max(axis=1)

    @property
    def _printed_rows(self) -> pd.DataFrame:
        """Every row, or of a long table those of the smallest terms and those that differ most."""
        terms = self.table.index.str.replace(r"\[.*", "", regex=True)
        in_small_terms = self.table.index[terms.map(terms.value_counts().to_dict()) <= MAX_PRINTED_ROWS // 3][
            : MAX_PRINTED_ROWS // 2
        ]
        worst = self._distances.drop(in_small_terms).nlargest(MAX_PRINTED_ROWS - len(in_small_terms)).index
        return self.table[self.table.index.isin([*in_small_terms, *worst])]

    def plot(self) -> Figure:
        """Both fits' means and intervals, side by side."""
        from bayesform.plots.forest import side_by_side

        columns = ["mean", "lower", "upper"]
        reference = self.table[[f"{name}_pymc" for name in columns]].set_axis(columns, axis=1)
        return side_by_side(
            {"bayesform": self.table[columns], "hand-written PyMC": reference}, simulated=self.simulated
        )

    def _get_outcome(self) -> str:
        if self.passed:
            return "PASSED"
        return "INCONCLUSIVE" if self.unconverged and not self.unmatched else "FAILED"

    def _format_conclusion(self) -> str:
        count, limit = len(self.table), f"{self.threshold:.1f} Monte Carlo standard errors"
        if self.passed:
            resolution = (self.threshold * self.table["mcse_mean"] / self.table["sd"]).max()
            sentences = [
                f"All {count:,} parameters agree. The largest difference in a mean or sd is "
                f"{self._distances.max():.1f}, against a threshold of {limit}. "
                f"Any mean that differed by more than {resolution:.2f} posterior sds would have failed."
            ]
        else:
            sentences = [*self.unconverged, *self.unmatched]
        if names := self.disagreeing:
            sentences.append(
                f"{len(names):,} of {count:,} parameters differ by over {limit}: {format_list(names, 6)}."
            )
        return f"{self._get_outcome()}: {' '.join(sentences)}"

    def _build_sections(self) -> list[Section]:
        header = [("Data", self.source), ("Seed", str(self.seed))]
        costs = [("", "seconds", "lines of code", "draws")]
        for cost in (self.ours, self.theirs):
            costs.append((cost.name, f"{cost.seconds:.2f}", str(cost.lines or ""), f"{cost.draws:,}"))
        grid = [["", "mean", "PyMC mean", "z", "sd", "PyMC sd", "z", ""]]
        for label, row in self._printed_rows.iterrows():
            cells = [
                text
                for name in ("mean", "sd")
                for text in (f"{row[name]:#.4g}", f"{row[name + '_pymc']:#.4g}", f"{row['z_' + name]:.1f}")
            ]
            grid.append([str(label), *cells, "" if row["agrees"] else "DIFFERS"])
        note = "z is the difference in Monte Carlo standard errors."
        if hidden := len(self.table) - len(self._printed_rows):
            note += f" {hidden:,} more parameters, which differ less, are in the table."
        return [header, grid, note, costs, self._format_conclusion()]
