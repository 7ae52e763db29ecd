"""A frequency model with a severity model: their checks, and predictions that line up draw by draw."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesform.data.levels import convert_to_levels
from bayesform.errors import SpecError
from bayesform.models.definition import ResolvedModel
from bayesform.outputs.insurance.portfolio import (
    list_exposure_columns,
    list_factor_columns,
    list_input_columns,
    list_mean_columns,
    read_policies,
    select_samples,
)
from bayesform.outputs.insurance.severity import require_per_claim
from bayesform.outputs.options import Data, Names, NewLevels, ReadSettings
from bayesform.prediction.api import Predictand
from bayesform.prediction.population import Population
from bayesform.prediction.posterior import Posterior
from bayesform.terms.context import EvaluationContext


def is_claim_count(model: ResolvedModel) -> bool:
    return model.family.support in ("count", "binary", "trials")


def require_frequency_and_severity(frequency: ResolvedModel, severity: ResolvedModel) -> None:
    if not is_claim_count(frequency) or severity.family.support not in ("positive", "nonnegative", "real"):
        raise SpecError(
            f"Pure premium is a claim count times a cost, but these are {frequency.family.name} and "
            f"{severity.family.name} models. Call it on the frequency fit, with the severity fit."
        )
    require_per_claim(frequency, severity)


class LevelOptions(NamedTuple):
    """How to treat a group's levels that a fit lacks."""

    new_levels: NewLevels = "error"
    confirm_new: bool | Names = False


class SeverityPopulation(Population):
    """A level of the frequency model's policies that had no claim is no error: it is drawn as a new one."""

    def __init__(self, severity: Posterior, frequency: ResolvedModel, options: LevelOptions) -> None:
        super().__init__(severity, "average" if options.new_levels == "average" else "sample")
        self.frequency, self.validator = frequency, Population(severity, *options)
        self._insured_levels: dict[str, set[str]] = {}

    def check_unseen_levels(self, name: str, known: Sequence[str], unseen: Sequence[str]) -> None:
        if name not in self._insured_levels:
            self._insured_levels[name] = self._list_insured_levels(name)
        if unknown := [level for level in unseen if level not in self._insured_levels[name]]:
            self.validator.check_unseen_levels(name, known, unknown)

    def _list_insured_levels(self, name: str) -> set[str]:
        for term in self.frequency.terms:
            if term.grouping and term.grouping.name == name:
                return set(term.grouping.labels)
        table, columns = self.frequency.table, name.split(":")
        if table is None or not set(columns) <= set(table.columns):
            return set()
        levels = (np.asarray(convert_to_levels(table[column]), dtype=str) for column in columns)
        return set(map(":".join, zip(*levels, strict=True)))


def build_severity_predictand(
    severity: Posterior, frequency: ResolvedModel, options: LevelOptions, kind: str = "mean"
) -> Predictand:
    # The claims counted are those that were reported, so their cost is taken within the same bounds.
    predictand = Predictand(severity, kind=kind, as_sampled=True)
    predictand.population = SeverityPopulation(severity, frequency, options)
    return predictand


def align_samples(severity: Posterior, frequency: Posterior) -> Posterior:
    """As many samples as `frequency` has. A shared seed can correlate two fits, so they are shuffled."""
    order = np.random.default_rng(frequency.seed).permutation(severity.sample_count)
    return select_samples(severity, np.resize(order, frequency.sample_count))


def read_book(
    frequency: ResolvedModel, severity: ResolvedModel, data: Data, columns: Sequence[str], read: ReadSettings
) -> EvaluationContext:
    """The policies, with what both models read and `columns`. An exposure that is absent is 1."""
    costs = list_mean_columns(severity)
    optional = set(list_exposure_columns(frequency)) - {*list_factor_columns(frequency), *costs}
    return read_policies(
        frequency,
        data,
        [*list_input_columns(frequency, as_sampled=False), *costs, *columns],
        optional=list(optional),
        text=severity.text_columns,
        read=read,
    )
