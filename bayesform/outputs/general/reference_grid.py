"""The grid that marginal means average over: every level of each factor, with numbers at their means."""

from collections.abc import Mapping
from math import prod
from typing import Literal

import numpy as np
import pandas as pd

from bayesform.data.levels import format_level
from bayesform.errors import SpecError, build_unknown_error, format_list
from bayesform.models.columns import find_distinct_rows
from bayesform.outputs.general.scenarios import BATCH_ROWS, Scenarios
from bayesform.prediction.posterior import Posterior
from bayesform.terms.factors import Numeric
from bayesform.utils import limits

type Weighting = Literal["equal", "proportional", "outer", "cells"]
type LevelWeights = Mapping[str, Mapping[str, float]]
type GroupEffects = Literal["mean", "fitted", "population"]

DESCRIPTIONS = {
    "equal": "equal weights",
    "proportional": "the frequencies of their combinations",
    "outer": "the frequencies of their levels",
    "cells": "the frequencies of their combinations within each row of the table",
}


class ReferenceGrid(Scenarios):
    def __init__(
        self,
        posterior: Posterior,
        by: list[str],
        at: Mapping[str, object] | None,
        kind: str,
        weighting: Weighting | LevelWeights,
        group_effects: GroupEffects,
    ) -> None:
        self.weighting = weighting
        groups = True if group_effects == "fitted" else None
        super().__init__(
            posterior, by, at=at, points=5, kind=kind, groups=groups, integrate=group_effects == "population"
        )
        self.weights = self._base_weights

    def is_factor(self, name: str) -> bool:
        """Also a number that a term reads as levels, as `C(dose)` and `mo(dose)` do."""
        nodes = (f.node for term in self.model.terms for f in term.factors if not isinstance(f, Numeric))
        return super().is_factor(name) or any(
            node.names()[:1] == (name,) and (node.kind == "name" or node.calls("C", "S", "T", "factor"))
            for node in nodes
        )

    def _build_reference_grid(
        self, frame: pd.DataFrame, weights: np.ndarray, focal: set[str], varied: str | None
    ) -> pd.DataFrame:
        trials = self.model.training_data.response_data.trials
        self._counts = weights if trials is None else weights * trials
        self._factors = [
            name
            for name in map(str, frame.columns)
            if name not in self._count_columns and (self.is_factor(name) or frame[name].nunique() == 2)
        ]
        blocks = [self._weight_levels(frame[names]) for names in self._partition_factors()]
        sizes = [len(levels) for levels, _ in blocks]
        hint = 'Fix some factors with `at`, or use weights="proportional".'
        limits.check_limit(prod(sizes), BATCH_ROWS, "combinations of levels to average over", hint)
        base, self._base_weights = pd.DataFrame(index=range(prod(sizes))), np.ones(prod(sizes))
        for (levels, level_weights), indices in zip(blocks, np.indices(sizes), strict=True):
            base[list(levels.columns)] = levels.iloc[indices.ravel()].reset_index(drop=True)
            self._base_weights *= level_weights[indices.ravel()]
        for name in map(str, frame.columns):
            if name not in self._factors:
                mean = np.average(frame[name], weights=weights)
                base[name] = value = round(mean) if name in self._count_columns else mean
                self.held[name] = f"{name} = {value:.4g} (mean)"
        if self._factors:
            text = DESCRIPTIONS[self.weighting] if isinstance(self.weighting, str) else "the given weights"
            self.conditions.append(f"Averaged over {format_list(self._factors, 30)}, with {text}")
        return base

    def _partition_factors(self) -> list[list[str]]:
        """Sets of factors to cross. Within a set, only the combinations in the data are used."""
        if self.weighting in ("proportional", "cells"):
            return [self._factors] if self._factors else []
        custom = {} if isinstance(self.weighting, str) else self.weighting
        for name in custom:
            if name not in self._factors:
                raise build_unknown_error("factor to average over in `weights`", name, self._factors)
        effect_nodes = (
            node
            for term in self.model.terms
            for node in ([factor.node for factor in term.factors] if term.is_group else term.nodes)
        )
        crossed = {*custom, *(name for node in effect_nodes for name in node.names())}
        # Groups may be nested, so they are not crossed with each other.
        groups = [name for name in self._factors if name not in crossed]
        return [[name] for name in self._factors if name in crossed] + [groups] * bool(groups)

    def _weight_levels(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
        """The distinct rows of `frame`, and the weight of each."""
        first, inverse = find_distinct_rows(frame)
        levels, name = frame.iloc[first], str(frame.columns[0])
        if self.weighting in ("proportional", "outer"):
            return levels, np.bincount(inverse, self._counts)
        if isinstance(self.weighting, str) or name not in self.weighting:
            return levels, np.ones(len(first))
        specified, labels = self.weighting[name], [format_level(level) for level in levels[name]]
        for label in specified:
            if label not in labels:
                raise build_unknown_error(f"level of {name} in `weights`", label, labels)
        if missing := [label for label in labels if label not in specified]:
            raise SpecError(f"`weights` lacks these levels of {name}: {format_list(missing)}. Give each one.")
        if not any(specified.values()):
            raise SpecError(f"Every weight of {name} in `weights` is zero. Give some level weight.")
        return levels, np.array([specified[label] for label in labels], dtype=float)

    def compute_means(self) -> np.ndarray:
        """Combinations x samples [x categories]. NaN for a combination that has nothing to average."""
        if self.weighting != "cells":
            return self.compute_draws()
        keys = [name for name in map(str, self.grid.columns) if self.is_factor(name) or self.is_binary(name)]
        return self.compute_draws(
            lambda frame: [(frame, len(self.base) * self._compute_cell_fractions(frame, keys))]
        )

    def _compute_cell_fractions(self, frame: pd.DataFrame, keys: list[str]) -> np.ndarray:
        """For each row of `frame`: its combination's fraction of the training rows that match its `keys`."""
        counts = []
        for names in ([*keys, *self._factors], keys):
            inverse = find_distinct_rows(pd.concat([self.frame[names], frame[names]], ignore_index=True))[1]
            totals = np.bincount(inverse[: len(self.frame)], self._counts, inverse.max() + 1)
            counts.append(totals[inverse[len(self.frame) :]])
        return counts[0] / np.where(counts[1] > 0, counts[1], np.nan)
