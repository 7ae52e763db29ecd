"""Predictions for the cells of a population table, averaged with the cells' sizes as weights."""

from dataclasses import replace
from math import prod
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import SkipValidation

from bayesform.data.columns import coerce_columns
from bayesform.data.files import read_table
from bayesform.data.options import ReadOptions
from bayesform.errors import DataError, SpecError, format_list, format_rows
from bayesform.models.columns import find_distinct_rows
from bayesform.models.table import require_columns
from bayesform.outputs.context import OutputContext
from bayesform.outputs.exposure import remove_exposure
from bayesform.outputs.general.draw_tables import (
    expand_categories,
    mark_probabilities,
    returns_draws,
    tabulate_draws,
)
from bayesform.outputs.general.scenarios import describe_kind
from bayesform.outputs.general.subgroups import split_rows
from bayesform.outputs.options import InYaml, Names, NewLevels, Probability, ReadSettings, Role, Seed, Table
from bayesform.outputs.registry import register_output
from bayesform.outputs.summary import PROBABILITY
from bayesform.outputs.tables import annotate_table
from bayesform.prediction.api import Predictand
from bayesform.prediction.new_rows import get_read_options, match_training_levels
from bayesform.spec.output_index import Options
from bayesform.utils import limits

type PopulationTable = Annotated[Table, SkipValidation, InYaml(str), Role.FILE]


def _format_table_name(options: Options) -> str:
    return f"poststratification by {', '.join(options['by'])}" if options.get("by") else "poststratification"


@register_output(
    key="poststratification",
    shorthand=("table",),
    repeatable=True,
    table_name=_format_table_name,
    per_row=returns_draws,
)
def poststratify(
    context: OutputContext,
    table: PopulationTable,
    weights: str = "n",
    by: Names = (),
    *,
    kind: str = "mean",
    new_levels: NewLevels = "sample",
    confirm_new: bool | Names = False,
    seed: Seed | None = None,
    prob: Probability = PROBABILITY,
    return_draws: bool = False,
    read: ReadSettings = None,
) -> pd.DataFrame:
    """The population's mean, per unit of exposure: each cell's prediction, weighted by the cell's size.

    Args:
        table: A frame or file with a row for each cell of the population, and the model's predictors.
        weights: The column of `table` that has each cell's size.
        by: Columns of `table` for each of whose combinations there is a mean.
        kind: mean, link, score (of an ordinal response), or a parameter of the family.
    """
    if kind == "response":
        raise SpecError('Poststratification averages expected values, not new responses. Use kind="mean".')
    model, unit_exposure = remove_exposure(context.model, set())
    predictand = Predictand(
        replace(context.posterior, model=model, uses_residuals=False),
        kind=kind,
        new_levels=new_levels,
        confirm_new=confirm_new,
        seed=seed,
    )
    options, used = get_read_options(model, read), [*predictand.columns, *by, weights]
    text = {*model.text_columns, *by} - {weights} - (set(predictand.columns) - set(model.text_columns))
    cells = read_table(table, options, used=used, text=text)
    require_columns(cells, used)
    sizes = _read_sizes(cells, weights, options)
    cells = match_training_levels(model, cells[sizes > 0])
    sizes = sizes[sizes > 0]
    labels, groups = split_rows(cells, by, options)
    shape = (context.posterior.sample_count, *[len(predictand.categories)] * bool(predictand.categories))
    limits.check_memory(len(labels) * prod(shape), f"{len(labels):,} means", "Use fewer columns in `by`.")
    rows, inverse = predictand.merge_rows(predictand.rows(cells, read))
    # Each distinct cell of a group is predicted once, and a group's cells are adjacent.
    first, pairs = find_distinct_rows(pd.DataFrame({"group": groups, "cell": inverse}))
    fractions = np.bincount(pairs, sizes / np.bincount(groups, sizes)[groups])
    order = np.arange(len(first)) if model.functions else np.argsort(groups[first], kind="stable")
    sums = np.zeros((len(labels), prod(shape)))
    distinct = model.rows(rows.frame.iloc[inverse[first][order]])
    predictand.sum_rows(distinct, groups[first][order], fractions[order], sums)
    note = f"{describe_kind(model, kind)}, over {len(cells):,} cells weighted by {weights}."
    if unit_exposure:
        note += f" Per unit of exposure, in place of {', '.join(unit_exposure)}."
    for term in model.terms:
        if term.is_group and term.grouping:
            term.grouping.build_block(rows)  # Records the levels that the fit lacks.
    for name, levels in rows.unseen.items():
        source = "are drawn from their population" if new_levels == "sample" else "take its population's mean"
        note += f" New levels of {name} {source}: {format_list(levels, 5)}."
    labels, draws = expand_categories(labels, sums.reshape(-1, *shape), predictand)
    result = annotate_table(tabulate_draws(labels, draws, prob, return_draws), note)
    return mark_probabilities(result, predictand.is_probability)


def _read_sizes(cells: pd.DataFrame, name: str, options: ReadOptions) -> np.ndarray:
    column = coerce_columns(cells, [name], text=(), options=options)[name]
    sizes = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(dtype=float)
    if (is_invalid := ~(np.isfinite(sizes) & (sizes >= 0))).any():
        raise DataError(
            f"The cell size '{name}' is missing, negative or not a number in "
            f"{format_rows(cells.index[is_invalid])}. Correct those rows."
        )
    if not sizes.any():
        raise DataError(f"No cell has a positive size in '{name}'. Check `table` and `weights`.")
    return sizes
