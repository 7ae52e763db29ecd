"""The result of cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np
import pandas as pd

from bayesform.outputs.general.scores import summarize_scores


@dataclass(frozen=True, eq=False, repr=False)
class Elpd:
    """Expected log predictive density: higher is better. `pointwise` has a row for each row fitted.

    `warnings` say in plain words why the estimate may be off, and `scores` holds k-fold's other scores.
    """

    method: str
    pointwise: pd.DataFrame
    warnings: tuple[str, ...] = ()
    p_loo: float = np.nan
    scores: pd.DataFrame | None = None

    @classmethod
    def from_scores(
        cls, method: str, rows: pd.DataFrame, warnings: tuple[str, ...] = (), **columns: np.ndarray
    ) -> Self:
        """From the table of `scores.score_rows`."""
        elpd = rows["weight"].to_numpy() * np.where(rows["weight"] > 0, rows["log_score"], 0.0)
        return cls(
            method,
            pd.DataFrame({"elpd": elpd, **columns}, rows.index),
            warnings,
            scores=summarize_scores(rows),
        )

    @classmethod
    def from_imputations(cls, parts: Sequence[Elpd]) -> Self:
        """The mean over imputed data sets, with each row's largest Pareto k."""
        pointwise = parts[0].pointwise.assign(
            elpd=np.mean([part.pointwise["elpd"] for part in parts], axis=0)
        )
        if "pareto_k" in pointwise:
            pointwise["pareto_k"] = np.max([part.pointwise["pareto_k"] for part in parts], axis=0)
        tables = [part.scores for part in parts if part.scores is not None]
        texts = (
            f"Imputation {number}: {text}" for number, part in enumerate(parts, 1) for text in part.warnings
        )
        return cls(
            f"{parts[0].method}, averaged over {len(parts)} imputations,",
            pointwise,
            tuple(islice(texts, 1)),
            float(np.mean([part.p_loo for part in parts])),
            sum(tables[1:], tables[0]) / len(tables) if tables else None,
        )

    @property
    def elpd(self) -> float:
        return float(self.pointwise["elpd"].to_numpy().sum())

    @property
    def se(self) -> float:
        return compute_standard_error(self.pointwise["elpd"].to_numpy())

    def table(self) -> pd.DataFrame:
        estimates = {"elpd": (self.elpd, self.se)}
        if "pareto_k" in self.pointwise:
            estimates |= {
                "p_loo": (self.p_loo, np.nan),
                "largest_k": (self.pointwise["pareto_k"].max(), np.nan),
            }
        table = pd.DataFrame(estimates.values(), pd.Index(list(estimates), name="score"), ["value", "se"])
        table = table if self.scores is None else pd.concat([table, self.scores])
        return (
            table.assign(warning=[" ".join(self.warnings)] + [""] * (len(table) - 1))
            if self.warnings
            else table
        )

    def __repr__(self) -> str:
        line = f"{self.method} on {len(self.pointwise):,} rows: elpd {self.elpd:,.1f} (se {self.se:,.1f})"
        if "pareto_k" in self.pointwise:
            line += f", p_loo {self.p_loo:,.1f}, largest Pareto k {self.pointwise['pareto_k'].max():.2f}"
        return "\n".join([line + ".", *self.warnings])


def compute_standard_error(pointwise: np.ndarray) -> float:
    """Of the sum."""
    with np.errstate(invalid="ignore"):
        return float(np.sqrt(len(pointwise) * pointwise.var(ddof=min(len(pointwise) - 1, 1))))
