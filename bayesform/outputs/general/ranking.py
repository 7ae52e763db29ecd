"""A term's levels in order, with the uncertainty of that order."""

from typing import Annotated

import numpy as np
import pandas as pd

from bayesform.errors import SpecError, build_unknown_error, format_list
from bayesform.outputs.context import OutputContext
from bayesform.outputs.general.names import find_parameter, get_level_draws
from bayesform.outputs.options import InYaml, Label, Names, Probability
from bayesform.outputs.registry import register_output
from bayesform.outputs.summary import ESTIMATES, PROBABILITY, compute_estimates
from bayesform.prediction.posterior import Posterior
from bayesform.terms.factors import Monotonic
from bayesform.utils import limits


def _sort_levels(
    posterior: Posterior, term: str, within: str | None, ascending: bool
) -> tuple[pd.Index, np.ndarray]:
    """Levels x samples, best first."""
    model, name = posterior.model, find_parameter(posterior.model, term)
    current, axes = next((t for t in model.terms if t.name == name), None), model.parameters[name].axes
    if current and current.factors and isinstance(steps := current.factors[0], Monotonic) and not axes:
        heights = np.insert(current.compute_coefficients(posterior.samples).cumsum(axis=1), 0, 0.0, axis=1)
        by_level = dict(zip(steps.levels, heights.T, strict=True))
    elif not axes:
        with_levels = (p.name for p in model.reported if p.axes)
        raise SpecError(f"{name} has no levels to rank. These do: {format_list(with_levels) or 'none'}.")
    else:
        by_level = get_level_draws(posterior, name)
    if len(axes) > 1:
        parts = [
            label.removesuffix(f", {axes[-1].labels[0]}") for label in list(by_level)[:: len(axes[-1].labels)]
        ]
        if within is None:
            raise SpecError(f"{name} has levels for each of {format_list(parts)}. Choose one with `within`.")
        if str(within) not in parts:
            raise build_unknown_error(f"part of {name}", within, parts)
        by_level = {level: by_level[f"{within}, {level}"] for level in axes[-1].labels}
    elif within is not None:
        raise SpecError(f"{name} has one set of levels. Leave out `within`.")
    values = np.array(list(by_level.values()))
    order = np.argsort(values.mean(axis=1) * (1 if ascending else -1), kind="stable")
    return pd.Index(list(by_level), name=name)[order], values[order]


def _compute_ranks(values: np.ndarray) -> np.ndarray:
    """1 for the smallest in each sample. Equal values share the better rank."""
    by_sample = np.ascontiguousarray(values.T)
    order = by_sample.argsort(axis=1)
    is_new = np.diff(np.take_along_axis(by_sample, order, axis=1), axis=1, prepend=-np.inf) > 0
    positions = np.maximum.accumulate(is_new * np.arange(1, len(values) + 1, dtype=np.int32), axis=1)
    ranks = np.empty(by_sample.shape, dtype=np.min_scalar_type(len(values)))
    np.put_along_axis(ranks, order, positions, axis=1)
    return np.ascontiguousarray(ranks.T)


@register_output()
def ranking(
    context: OutputContext,
    term: str,
    *,
    ascending: bool = False,
    within: Label | None = None,
    prob: Probability = PROBABILITY,
) -> pd.DataFrame:
    """A term's levels, largest first, with rank intervals and each one's probability of being first."""
    posterior = context.posterior
    index, values = _sort_levels(posterior, term, within, ascending)
    table = pd.DataFrame(compute_estimates(values, prob), index, list(ESTIMATES))
    ranks = _compute_ranks(values if ascending else -values)
    probabilities = [0.5, (1 - prob) / 2, (1 + prob) / 2]
    positions = np.quantile(ranks.astype(int), probabilities, axis=1, method="inverted_cdf")
    return table.assign(
        rank=positions[0], rank_lower=positions[1], rank_upper=positions[2], p_first=(ranks == 1).mean(axis=1)
    )


@register_output()
def pairwise(
    context: OutputContext, term: str, levels: Names | None = None, *, within: Label | None = None
) -> pd.DataFrame:
    """The probability that each row's level is above each column's."""
    posterior = context.posterior
    index, values = _sort_levels(posterior, term, within, ascending=False)
    if levels is not None:
        chosen = list(levels)
        for level in chosen:
            if level not in index:
                raise build_unknown_error(f"level of {index.name}", level, index)
        index, values = pd.Index(chosen, name=index.name), values[index.get_indexer(pd.Index(chosen))]
    limits.check_memory(len(index) ** 2, f"All pairs of {len(index):,} levels", "Choose some with `levels`.")
    ranks = _compute_ranks(values)
    above = (
        np.array([(current > ranks).sum(axis=1, dtype=np.int32) for current in ranks])
        / posterior.sample_count
    )
    above = above.reshape(len(index), len(index))
    np.fill_diagonal(above, np.nan)
    return pd.DataFrame(above, index, index.rename(None))


@register_output(key="rankings", owner=None, shorthand=("term",), repeatable=True)
def tabulate_rankings(
    context: OutputContext,
    term: str,
    *,
    ascending: bool = False,
    within: Label | None = None,
    prob: Probability = PROBABILITY,
    has_pairs: Annotated[bool, InYaml(name="pairwise")] = False,
) -> dict[str, pd.DataFrame]:
    """Terms whose levels to rank.

    Args:
        ascending: Put the smallest first.
        within: The category or slope, for a term with several sets of levels.
        has_pairs: Also give the probability that each level is above each other.
    """
    tables = {f"ranking of {term}": ranking(context, term, ascending=ascending, within=within, prob=prob)}
    if has_pairs:
        tables[f"pairs of {term}"] = pairwise(context, term, within=within)
    return tables
