"""Predictions with some columns set to chosen values: for a typical row, or averaged over real rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from bayesform.data.levels import convert_to_levels, format_level
from bayesform.errors import SpecError, build_unknown_error, format_list
from bayesform.models.columns import find_distinct_rows
from bayesform.models.definition import ResolvedModel
from bayesform.outputs.exposure import remove_exposure
from bayesform.outputs.general.group_distribution import build_quadrature
from bayesform.outputs.options import Data, Names, NewLevels, ReadSettings, convert_to_list
from bayesform.outputs.responses import MissingPredictorError
from bayesform.prediction.api import Predictand
from bayesform.prediction.imputation import fill_imputed_values
from bayesform.prediction.posterior import Posterior
from bayesform.terms.factors import Grouping, Membership
from bayesform.utils import limits

MAX_DISCRETE_VALUES = 12
BATCH_ROWS = 200_000
MAX_TIED_CELLS = 1000

type Transform = Callable[[pd.DataFrame], Sequence[tuple[pd.DataFrame, np.ndarray | float]]]
"""From rows to the terms of a linear combination: modified rows, each with its coefficients."""


class Scenarios:
    """Every combination of the values of `by` and `at`. `varied` is a further column that the caller changes.

    With `average`, each combination is applied to every row of `data`. Without it, factors that interact
    with these columns are averaged with equal weights, and other columns are held at a typical value.
    `conditions` has a clause for each such choice. `integrate` averages the groups that are not kept over
    their population, in place of holding them at its mean.
    """

    def __init__(
        self,
        posterior: Posterior,
        by: Names = (),
        *,
        varied: str | None = None,
        at: Mapping[str, object] | None = None,
        average: bool = False,
        data: Data = None,
        points: int = 50,
        kind: str = "mean",
        groups: bool | Names | None = None,
        new_levels: NewLevels | None = None,
        confirm_new: bool | Names = False,
        seed: int | None = None,
        read: ReadSettings = None,
        integrate: bool = False,
    ) -> None:
        if kind == "response":
            raise SpecError("Effects are on the mean, the link or a parameter, not on new responses.")
        self.model, at = posterior.model, at or {}
        names = list(dict.fromkeys([*by, *at]))
        focal = {*names, *convert_to_list(varied)}
        self.is_strict = new_levels is None
        if self.is_strict and data is None:
            # Setting one factor of (1|a:b) can make a combination that never occurred.
            new_levels, confirm_new = "average", True
        if groups is None:
            groups = average or self._find_groupings(focal)
        unit_model, self.unit_exposure = remove_exposure(self.model, focal)
        options: dict[str, Any] = {"new_levels": new_levels or "error", "confirm_new": confirm_new}
        self.predictand = Predictand(
            replace(posterior, model=unit_model, uses_residuals=False),
            kind=kind,
            groups=groups,
            seed=seed,
            **options,
        )
        self.nodes = build_quadrature(self.predictand) if integrate else []
        if self.nodes:  # Away from the mean, the columns of group-specific slopes are read too.
            self.predictand = self.predictand.replace_population(self.nodes[0][1])
        columns = self.predictand.columns
        for name in [*names, *convert_to_list(varied)]:
            if name not in columns:
                raise build_unknown_error("predictor", name, columns, error_type=MissingPredictorError)
        rows = self.predictand.rows(data, read)
        if not len(rows):
            raise SpecError("`data` has no rows to take typical values from. Pass some.")
        weights = self.model.training_data.weights if data is None else np.ones(len(rows))
        self.frame, self.points = fill_imputed_values(self.predictand.posterior, rows.frame)[columns], points
        choices = {name: self.list_values(name, at.get(name), is_first=name == names[0]) for name in names}
        size = prod(map(len, choices.values())) * max(len(self.predictand.categories), 1)
        limits.check_memory(
            3 * size * posterior.sample_count, "These combinations", "Choose fewer with `at`."
        )
        self.grid = pd.DataFrame(list(product(*choices.values())), columns=names)
        self.conditions: list[str] = []
        self.held: dict[str, str] = {}
        others = self.frame.drop(columns=names)
        if average:
            first, inverse = find_distinct_rows(others)
            self.base, self.weights = others.iloc[first], np.bincount(inverse, weights)
            source = "fitted" if data is None else "given"
            self.conditions.append(f"Averaged over the {len(rows):,} {source} rows")
        else:
            self.base = self._build_reference_grid(others, weights, focal, varied)
            self.weights = np.ones(len(self.base))

    def describe(self, omit: str | None = None, kind: str | None = None) -> str:
        """What was held, averaged over or conditioned on. `omit` is a column that the caller overrides."""
        clauses, held = list(self.conditions), [text for name, text in self.held.items() if name != omit]
        if held:
            clauses.append(f"Held at {format_list(held, 30)}")
        if self.unit_exposure:
            clauses.append(f"Per unit of exposure, in place of {', '.join(self.unit_exposure)}")
        groupings = {t.name: t.grouping.name for t in self.model.terms if t.is_group and t.grouping}
        for text, is_averaged in (
            ("Integrated over the population of" if self.nodes else "At the population mean of", True),
            ("Conditional on the effects of", False),
        ):
            names = [
                name for term, name in groupings.items() if (term in self.predictand.averaged) == is_averaged
            ]
            if names:
                clauses.append(f"{text} {', '.join(dict.fromkeys(names))}")
        kind = kind or self.predictand.kind
        return ". ".join([describe_kind(self.model, kind), *clauses]) + "."

    def _find_groupings(self, names: set[str]) -> list[str]:
        groupings = []
        for index in (t.grouping for t in self.model.terms if t.is_group and t.grouping):
            nodes = index.nodes if isinstance(index, Grouping) else index.node.positional
            is_named = [bool(names.intersection(node.names())) for node in nodes]
            if all(is_named) if isinstance(index, Grouping) else any(is_named):
                groupings.append(index.name)
        return groupings

    def is_factor(self, name: str) -> bool:
        return name in self.model.text_columns or self.frame[name].dtype.kind not in "iuf"

    def is_binary(self, name: str) -> bool:
        return self.frame[name].dtype.kind in "biuf" and bool(self.frame[name].isin([0, 1]).all())

    def get_training_column(self, name: str) -> pd.Series:
        return (self.frame if self.model.frame is None else self.model.frame)[name].dropna()

    def list_values(self, name: str, requested: object, *, is_first: bool = False) -> list[Any]:
        """The `requested` values, validated; or else the levels, or a number's range or quartiles."""
        column = self.frame[name]
        if requested is None:
            distinct = column.drop_duplicates().sort_values().tolist()
            if self.is_factor(name) or len(distinct) <= (
                MAX_DISCRETE_VALUES if column.mod(1).eq(0).all() else 2
            ):
                return distinct
            if is_first and name not in self._count_columns:
                return np.linspace(distinct[0], distinct[-1], self.points).tolist()
            return column.quantile([0.25, 0.5, 0.75], interpolation="nearest").drop_duplicates().tolist()
        values = convert_to_list(requested)
        if not values or not all(pd.api.types.is_scalar(value) and pd.notna(value) for value in values):
            raise SpecError(f"'{name}' takes a value or a list of values, not {requested!r:.60}.")
        if not self.is_factor(name):
            return values
        levels = self.get_training_column(name).drop_duplicates().sort_values().tolist()
        known = {format_level(value): value for value in levels}
        for label in map(format_level, values):
            if label not in known and self.is_strict and self.model.frame is not None:
                raise build_unknown_error(f"level of {name}", label, known)
        return [known.get(format_level(value), value) for value in values]

    @property
    def _count_columns(self) -> tuple[str, ...]:
        response = self.model.response
        return (response.trials or response.value).names()

    @property
    def _pairs(self) -> list[list[str]]:
        sides = (
            [side.value for side in term.node.args] for term in _list_memberships(self.model) if term.is_pair
        )
        return [pair for pair in sides if set(pair) <= set(self.frame.columns)]

    def _build_reference_grid(
        self, frame: pd.DataFrame, weights: np.ndarray, focal: set[str], varied: str | None
    ) -> pd.DataFrame:
        """Rows to average with equal weights. No choice depends on the alphabetical order of levels."""
        interacting = set(self._iterate_interacting_columns(focal))
        sides = {name for term in _list_memberships(self.model) for name in term.node.names()}
        values: dict[str, list[Any]] = {}
        tied_count = 1
        for name in map(str, frame.columns):
            if not (self.is_factor(name) or self.is_binary(name) or name in self._count_columns):
                values[name] = [np.average(frame[name], weights=weights)]
                self.held[name] = f"{name} = {values[name][0]:.4g} (mean)"
                continue
            totals = pd.Series(weights).groupby(frame[name].to_numpy(), sort=False).sum()
            opponents = [
                values[other][0] for pair in self._pairs if name in pair for other in pair if other in values
            ]
            totals = totals.drop(opponents, errors="ignore") if len(totals) > len(opponents) else totals
            modes = totals.index[np.isclose(totals, totals.max())].tolist()
            is_single = name in sides or name == varied
            if name in interacting and not is_single:
                values[name] = totals.index.tolist()
            elif is_single or tied_count * len(modes) > MAX_TIED_CELLS:
                values[name] = modes[:1]
            else:
                values[name], tied_count = modes, tied_count * len(modes)
            if len(values[name]) == 1:
                self.held[name] = f"{name} = {format_level(values[name][0])} (most frequent)"
            elif len(values[name]) < len(totals):
                tied = format_list(map(format_level, modes), 4)
                self.conditions.append(f"Averaged with equal weights over the most frequent {name} ({tied})")
            else:
                self.conditions.append(f"Averaged with equal weights over {name}")
        cell_count = prod(map(len, values.values()))
        limits.check_limit(
            cell_count, BATCH_ROWS, "combinations of interacting levels", "Fix some with `at`."
        )
        return pd.DataFrame(list(product(*values.values())), columns=list(values))

    def _iterate_interacting_columns(self, focal: set[str]) -> Iterator[str]:
        for predictor in self.model.predictors:
            for term in predictor.terms:
                columns = replace(predictor, terms=(term,), offsets=()).columns()
                if term.name not in self.predictand.averaged and focal.intersection(columns):
                    yield from columns

    def compute_draws(self, transform: Transform = lambda frame: [(frame, 1.0)]) -> np.ndarray:
        """Combinations x samples [x categories]. NaN where a side of a pair could only meet itself."""
        predictand, base_count = self.predictand, len(self.base)
        category_count = len(predictand.categories)
        shape = (predictand.posterior.sample_count, *[category_count] * bool(category_count))
        sums, totals = np.zeros((len(self.grid), prod(shape))), np.zeros(len(self.grid))
        step, nodes = max(BATCH_ROWS // base_count, 1), self.nodes or [(1.0, predictand.population)]
        for start in range(0, len(self.grid), step):
            cells = np.repeat(np.arange(start, min(start + step, len(self.grid))), base_count)
            indices = np.arange(len(cells)) % base_count
            settings = {str(name): column.to_numpy()[cells] for name, column in self.grid.items()}
            terms = transform(self.base.iloc[indices].assign(**settings))
            is_valid = np.ones(len(cells), dtype=bool)
            for pair in self._pairs:
                left, right = (np.asarray(convert_to_levels(terms[0][0][side])) for side in pair)
                is_valid &= left != right
            cells = cells[is_valid]
            totals += np.bincount(cells, self.weights[indices[is_valid]], len(totals))
            for frame, coefficients in terms:
                weights = (self.weights[indices] * coefficients)[is_valid]
                rows = predictand.rows(frame[is_valid], {"na": None})
                for node_weight, population in nodes:
                    at_node = predictand.replace_population(population)
                    at_node.sum_rows(rows, cells, node_weight * weights, sums)
        return (sums / np.where(totals > 0, totals, np.nan)[:, None]).reshape(-1, *shape)


def describe_kind(model: ResolvedModel, kind: str) -> str:
    name = model.response.name
    texts = {
        "mean": f"The mean of {name}",
        "link": "On the link scale",
        "score": f"The expected score of {name}",
    }
    return texts.get(kind, f"The parameter {kind}")


def _list_memberships(model: ResolvedModel) -> list[Membership]:
    return [term.grouping for term in model.terms if isinstance(term.grouping, Membership)]
