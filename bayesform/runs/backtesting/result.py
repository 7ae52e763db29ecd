"""A back-test's forecasts, their scores and their calibration."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesform.errors import build_unknown_error
from bayesform.outputs.bands import assign_bands
from bayesform.outputs.drawing.chart import (
    BLUE,
    GRAY,
    Chart,
    Dots,
    Lines,
    Panel,
    Scale,
    build_vertical_lines,
    compute_limits,
)
from bayesform.outputs.sports.outcomes import OUTCOMES, compute_ranked_scores
from bayesform.outputs.tables import annotate_table
from bayesform.results.display import Printable, Section
from bayesform.runs.backtesting.forecasts import BASE_RATES
from bayesform.runs.printing import build_table_sections

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BOOKMAKER, BASE_RATE_FORECAST = "bookmaker", "base rates"
MATCH_SCORES = ("rps", "log_score")
ROW_SCORES = ("log_score", "squared_error", "absolute_error", "brier", "coverage")
CALIBRATION_BINS = 10
PRINTED_FAILURES = 10


def _encode_results(table: pd.DataFrame) -> np.ndarray:
    return (table["result"].to_numpy(dtype=object)[:, None] == np.array(OUTCOMES, dtype=object)).astype(float)


def _score_matches(table: pd.DataFrame) -> pd.DataFrame:
    probabilities, results = table[OUTCOMES].to_numpy(dtype=float), _encode_results(table)
    with np.errstate(divide="ignore"):
        log_scores = np.log((probabilities * results).sum(axis=1))
    return table.assign(rps=compute_ranked_scores(probabilities, results), log_score=log_scores)


def _estimate_mean(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The weighted mean and its standard error, over the rows that have a value."""
    is_valid = ~np.isnan(values) & (weights > 0)
    values, count = values[is_valid], np.float64(is_valid.sum())
    with np.errstate(all="ignore"):
        fractions = weights[is_valid] / weights[is_valid].sum()
        mean = fractions @ values if count else np.nan
        return mean, np.sqrt(np.sum((fractions * (values - mean)) ** 2) * count / (count - 1))


def _get_weights(table: pd.DataFrame) -> np.ndarray:
    return table["weight"].to_numpy(dtype=float) if "weight" in table else np.ones(len(table))


class BacktestResult(Printable):
    """`failures` says why each missing window failed. `implied` holds the probabilities from the odds."""

    def __init__(
        self,
        forecasts: Mapping[str, pd.DataFrame],
        implied: pd.DataFrame | None,
        failures: dict[str, str],
        is_simulated: bool,
    ) -> None:
        self.failures, self.is_simulated, self._model_names = failures, is_simulated, list(forecasts)
        first = next(iter(forecasts.values()))
        self._has_matches = "result" in first
        self._forecasts = dict(forecasts)
        if self._has_matches:
            tables = {name: table.drop(columns=BASE_RATES) for name, table in forecasts.items()}
            results = pd.concat(table["result"] for table in forecasts.values())
            if implied is not None:
                tables[BOOKMAKER] = implied.dropna().join(results[~results.index.duplicated()], how="inner")
            tables[BASE_RATE_FORECAST] = first[[*BASE_RATES, "result"]].set_axis(
                [*OUTCOMES, "result"], axis=1
            )
            self._forecasts = {name: _score_matches(table) for name, table in tables.items()}

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row for each model and forecast row, under the data's index."""
        table = pd.concat(self._forecasts[name].assign(model=name) for name in self._model_names)
        if BOOKMAKER in self._forecasts:
            implied = self._forecasts[BOOKMAKER].reindex(table.index)
            table = table.assign(**{f"{BOOKMAKER}_{name}": implied[name].to_numpy() for name in OUTCOMES})
        return table[["model", *table.columns.drop("model")]]

    @property
    def converged(self) -> bool:
        return bool(self.predictions["converged"].all())

    @cached_property
    def _common_forecasts(self) -> dict[str, pd.DataFrame]:
        """Only the rows that every forecast covers, so that scores are comparable."""
        index, *others = (table.index for table in self._forecasts.values())
        for other in others:
            index = index[index.isin(other)]
        return {name: table.loc[index] for name, table in self._forecasts.items()}

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Mean scores, and their differences from the bookmaker's or else the first model's."""
        return self.compare_scores(BOOKMAKER if BOOKMAKER in self._forecasts else self._model_names[0])

    def compare_scores(self, reference: str) -> pd.DataFrame:
        """Mean scores, with the mean and standard error of each row's difference from `reference`."""
        tables = self._common_forecasts
        if reference not in tables:
            raise build_unknown_error("forecast", reference, tables)
        candidates = MATCH_SCORES if self._has_matches else ROW_SCORES
        names = [name for name in candidates if all(name in table for table in tables.values())]
        summaries = {}
        for forecast, table in tables.items():
            summary: dict[str, float] = {"rows": len(table)}
            for name in names:
                values, weights = table[name].to_numpy(dtype=float), _get_weights(table)
                summary[name], summary[f"{name}_se"] = _estimate_mean(values, weights)
                if len(tables) > 1 and name in candidates[:2]:
                    with np.errstate(invalid="ignore"):
                        differences = values - tables[reference][name].to_numpy(dtype=float)
                    summary[f"{name}_diff"], summary[f"{name}_diff_se"] = _estimate_mean(differences, weights)
            summaries[forecast] = summary
        note = "A higher log score is better" + ", and a lower rps" * self._has_matches + "."
        note += f" Differences are from '{reference}', row by row." * (len(tables) > 1)
        if omitted := self.predictions.index.nunique() - len(tables[reference]):
            note += f" {omitted:,} rows that lack odds or a forecast are left out."
        return annotate_table(pd.DataFrame.from_dict(summaries, orient="index").rename_axis("forecast"), note)

    @cached_property
    def calibration(self) -> pd.DataFrame:
        """Observed against predicted means, in bins of the prediction. Outcomes or categories are pooled."""
        bins = {}
        for name, table in self._common_forecasts.items():
            if name == BASE_RATE_FORECAST:
                continue
            if self._has_matches:
                predicted, observed = table[OUTCOMES].to_numpy(), _encode_results(table)
            else:
                predicted, observed = (
                    table.filter(regex=f"^{kind}").to_numpy() for kind in ("mean", "observed")
                )
            weights = np.broadcast_to(_get_weights(table)[:, None], predicted.shape)
            is_valid = ~np.isnan(observed) & (weights > 0) & predicted.any(axis=0)
            predicted, observed, weights = predicted[is_valid], observed[is_valid], weights[is_valid]
            codes = assign_bands(predicted, weights, CALIBRATION_BINS) if len(weights) else np.zeros(0)
            for number, code in enumerate(np.unique(codes), 1):
                mask = codes == code
                mean = np.average(predicted[mask], weights=weights[mask])
                bins[name, number] = (mask.sum(), mean, *_estimate_mean(observed[mask], weights[mask]))
        index = pd.MultiIndex.from_tuples(list(bins), names=["forecast", "bin"])
        return pd.DataFrame(list(bins.values()), index, ["count", "predicted", "observed", "se"])

    def plot(self) -> Figure:
        """The calibration plot."""
        from bayesform.outputs.drawing.canvas import draw_chart

        table = self.calibration.assign(margin=2 * self.calibration["se"].fillna(0))
        ends = [table["predicted"], table["observed"] - table["margin"], table["observed"] + table["margin"]]
        limits, panels = compute_limits([end.to_numpy() for end in ends]), []
        for name, bins in table.groupby("forecast", sort=False):
            x, y, margin = bins[["predicted", "observed", "margin"]].to_numpy().T
            marks = (
                Lines(np.array(limits), np.array(limits), GRAY, 0.8),
                build_vertical_lines(x, y - margin, y + margin, BLUE, 1.0),
                Dots(x, y),
            )
            panels.append(
                Panel(
                    str(name), marks, Scale("Predicted", None, limits), Scale("Observed", None, limits), 2.4
                )
            )
        suffix = " (NOT CONVERGED)" * (not self.converged) + " (simulated data)" * self.is_simulated
        caption = (
            "Forecasts in bins of equal size, with two standard errors. The diagonal is perfect calibration."
        )
        return draw_chart(Chart(f"Back-test calibration{suffix}", caption, panels, min(len(panels), 3)))

    def _build_sections(self) -> list[Section]:
        fits = self.predictions.drop_duplicates(["model", "window"])
        counts = {
            "row": self.predictions.index.nunique(),
            "window": fits["window"].nunique(),
            "fit": len(fits),
        }
        heading = "Back-test of {} in {}. {}".format(
            *(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
        )
        heading += f", {(~fits['converged']).sum():,} NOT CONVERGED" * (not self.converged)
        heading += f"; {len(self.failures):,} more FAILED" * bool(self.failures) + "."
        heading += " The data are simulated." * self.is_simulated
        failures = [f"{name}: FAILED. {reason}" for name, reason in self.failures.items()]
        printed = self.scores.copy()
        for name in printed.columns.drop("rows"):  # Forecasts differ in the fourth decimal.
            printed[name] = printed[name].map("{:.4f}".format)
        return [heading, "\n".join(failures[:PRINTED_FAILURES]), *build_table_sections("scores", printed)]
