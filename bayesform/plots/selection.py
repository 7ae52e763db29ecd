"""Which parameters and draws a plot shows."""

from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from bayesform.errors import SpecError, build_unknown_error
from bayesform.models.definition import ModelDefinition, Parameter
from bayesform.outputs.options import (
    Integer,
    Names,
)
from bayesform.prediction.posterior import Posterior

type Selection = Annotated[Names, Field(min_length=1)] | None
type Count = Annotated[Integer, Field(ge=1)]


class Element(NamedTuple):
    """One number of a parameter, by its flat position."""

    parameter: Parameter
    position: int

    @property
    def label(self) -> str:
        return self.parameter.labels[self.position]

    def get_draws(self, posterior: Posterior) -> np.ndarray:
        """Chains x draws."""
        return posterior.draws[self.parameter.name].reshape(*posterior.shape, -1)[..., self.position]


def select_elements(model: ModelDefinition, names: Selection = None) -> list[Element]:
    """Those named, whole or singly. By default all that are free but a curve's weights, which say little."""
    free = {p.name: [Element(p, int(i)) for i in np.flatnonzero(p.is_free)] for p in model.reported}
    everything = [element for group in free.values() for element in group]
    if names is None:
        curves = {term.name for term in model.terms if term.is_curve}
        informative = [
            e for e in everything if e.parameter.role != "weights" and e.parameter.name not in curves
        ]
        return informative or everything
    known = free | {element.label: [element] for element in everything}
    for name in names:
        if name not in known:
            raise build_unknown_error("parameter", name, known)
    return list({element.label: element for name in names for element in known[name]}.values())


def limit_elements(candidates: list[Element], max_count: int) -> list[Element]:
    """Up to `max_count`: each parameter's first element before any second, and group levels last."""
    counts: dict[str, int] = {}
    keys = []
    for element in candidates:
        counts[element.parameter.name] = occurrence = counts.get(element.parameter.name, 0) + 1
        keys.append((element.parameter.role == "effect", occurrence))
    selected = sorted(range(len(candidates)), key=keys.__getitem__)[:max_count]
    return [candidates[index] for index in sorted(selected)]


def format_omission(plotted_count: int, total: int) -> str:
    return f" Showing {plotted_count} of {total:,} parameters." if plotted_count < total else ""


def require_data(posterior: Posterior) -> None:
    if posterior.model.frame is None:
        raise SpecError("The fit was saved without its data, which this plot needs. Save it with them.")


def subsample_rows(posterior: Posterior, max_count: int) -> Posterior:
    """The same fit with at most `max_count` of its rows, chosen at random."""
    frame = posterior.model.frame
    if frame is None or len(frame) <= max_count:
        return posterior
    rows = np.sort(np.random.default_rng(posterior.seed).choice(len(frame), max_count, replace=False))
    return replace(posterior, model=replace(posterior.model, frame=frame.iloc[rows], table=None))
