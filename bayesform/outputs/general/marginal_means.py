"""Estimated marginal means, and contrasts between them."""

from math import prod
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field, FiniteFloat
from scipy import special

from bayesform.data.levels import format_level
from bayesform.distributions.links import LINKS
from bayesform.errors import SpecError
from bayesform.models.definition import ResolvedModel
from bayesform.outputs.context import OutputContext
from bayesform.outputs.general.contrast_matrices import ContrastName, CustomContrasts, build_contrasts
from bayesform.outputs.general.draw_tables import (
    expand_categories,
    mark_probabilities,
    returns_draws,
    tabulate_draws,
)
from bayesform.outputs.general.effects import At
from bayesform.outputs.general.reference_grid import GroupEffects, ReferenceGrid, Weighting
from bayesform.outputs.options import AS_BUILTIN, Label, Names, Probability
from bayesform.outputs.registry import register_output
from bayesform.outputs.summary import PROBABILITY
from bayesform.outputs.tables import annotate_table
from bayesform.prediction.api import Predictand
from bayesform.prediction.posterior import DrawsError
from bayesform.spec.output_index import Options
from bayesform.utils import limits

type Weights = Annotated[Weighting | dict[str, dict[Label, Annotated[FiniteFloat, Field(ge=0)]]], AS_BUILTIN]
type Contrast = Annotated[
    ContrastName | dict[str, dict[Label, FiniteFloat] | list[FiniteFloat]] | None, AS_BUILTIN
]
type ContrastScale = Literal["difference", "ratio", "odds_ratio"]


def _format_table_name(options: Options) -> str:
    noun = "marginal contrasts" if options.get("contrast") else "marginal means"
    return f"{noun} of {', '.join(options['by'])}" if options.get("by") else noun


@register_output(
    key="marginal_means",
    shorthand=("by",),
    repeatable=True,
    table_name=_format_table_name,
    per_row=returns_draws,
)
def compute_marginal_means(
    context: OutputContext,
    by: Names = (),
    *,
    within: Names = (),
    at: At = None,
    weights: Weights = "equal",
    contrast: Contrast = None,
    scale: ContrastScale = "difference",
    kind: str = "mean",
    average_on: Literal["link", "response"] | None = None,
    group_effects: GroupEffects = "mean",
    prob: Probability = PROBABILITY,
    return_draws: bool = False,
) -> pd.DataFrame:
    """The mean at each value of these columns, averaged over a grid of the other factors' levels.

    Args:
        by: Columns that take each of their values in turn.
        within: Further such columns, at each of whose values the contrasts are taken.
        at: Chosen values, by column. Other numeric columns are held at their means.
        weights: equal, proportional, outer, cells, or each level's weight by factor.
        contrast: pairwise, reference, consecutive, interaction, or named sets of coefficients.
        scale: Whether a contrast is a difference, a ratio or an odds ratio.
        kind: mean, link, score (of an ordinal response), or a parameter of the family.
        average_on: The scale on which the grid is averaged. By default the link's, if the mean is its
            inverse and groups are at their mean.
        group_effects: Hold groups at their population's mean, average over the fitted levels, or integrate
            over their population.
    """
    if shared := set(by) & set(within):
        raise SpecError(f"'{shared.pop()}' is in both `by` and `within`. Keep it in one.")
    if contrast is None and scale != "difference":
        raise SpecError(f'scale="{scale}" is for contrasts. Add one, such as contrast="pairwise".')
    is_invertible = kind == "mean" and _is_mean_inverse_link(context.model)
    if average_on == "link" and not (is_invertible or kind == "link"):
        raise SpecError(
            f'average_on="link" needs a mean that is the inverse of one link. For kind="{kind}" in the '
            f'{context.model.family.name} family, use average_on="response" or kind="link".'
        )
    if average_on == "response" and kind == "link":
        raise SpecError('kind="link" is averaged on the link scale. Omit `average_on`, or use kind="mean".')
    inverts_link = is_invertible and (average_on == "link" if average_on else group_effects == "mean")
    by = list(dict.fromkeys(by))
    outer = list(dict.fromkeys([*within, *(name for name in at or () if name not in by)]))
    grid = ReferenceGrid(
        context.posterior, [*by, *outer], at, "link" if inverts_link else kind, weights, group_effects
    )
    labels, draws, note = grid.grid, grid.compute_means(), grid.describe(kind=kind)
    if inverts_link and (link := context.model.predictors[0].link) != "identity":
        draws = LINKS[link].inverse(draws)
        note += f" Averaged on the {link} scale, then back-transformed."
    null_value = None
    if contrast is not None:
        labels, draws = _apply_contrasts(labels, draws, by, contrast, scale)
        null_value = float(scale != "difference")
    labels, draws = expand_categories(labels, draws, grid.predictand)
    is_defined = ~np.isnan(draws).all(axis=1)
    table = tabulate_draws(labels[is_defined], draws[is_defined], prob, return_draws, null_value=null_value)
    is_probability = contrast is None and Predictand(context.posterior, kind=kind).is_probability
    return mark_probabilities(annotate_table(table, note), is_probability)


def _is_mean_inverse_link(model: ResolvedModel) -> bool:
    family = model.family
    if family.has_categories or model.response.constrained:
        return False
    return family.is_mean_parent or (
        family.support == "trials" and family.mean_parameter_names == (family.parent,)
    )


def _apply_contrasts(
    grid: pd.DataFrame,
    draws: np.ndarray,
    by: list[str],
    contrast: ContrastName | CustomContrasts,
    scale: ContrastScale,
) -> tuple[pd.DataFrame, np.ndarray]:
    """`grid` is a product whose first columns are `by`. Each contrast is taken at each value of the rest."""
    if grid.duplicated().any():
        raise SpecError("`at` repeats a value. List each one once.")
    levels = [[format_level(level) for level in grid[name].unique()] for name in by]
    names, matrix = build_contrasts(contrast, levels, " - " if scale == "difference" else " / ")
    cell_count = prod(map(len, levels))
    values = draws.reshape(cell_count, -1)
    limits.check_memory(2 * len(names) * values.shape[1], "These contrasts", "Choose fewer with `at`.")
    if scale != "difference":
        if (values <= 0).any() or (scale == "odds_ratio" and (values >= 1).any()):
            expected = "positive means" if scale == "ratio" else "means between 0 and 1"
            raise DrawsError(f'scale="{scale}" needs {expected}, but some draws are not. Use a difference.')
        values = np.log(values) if scale == "ratio" else special.logit(values)
    is_missing = np.isnan(values)
    combined = matrix @ np.where(is_missing, 0.0, values)
    if is_missing.any():
        combined[np.abs(matrix) @ is_missing > 0] = np.nan
    outer = grid.drop(columns=by).iloc[: len(grid) // cell_count].rename(columns={"contrast": "`contrast`"})
    labels = outer.iloc[np.tile(np.arange(len(outer)), len(names))].reset_index(drop=True)
    labels.insert(0, "contrast", np.repeat(names, len(outer)))
    combined = combined.reshape(len(labels), *draws.shape[1:])
    return labels, combined if scale == "difference" else np.exp(combined)
