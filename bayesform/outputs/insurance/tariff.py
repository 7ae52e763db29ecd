"""Frequency times severity, or one model, as a base rate and tables of multipliers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pandas as pd

from bayesform.data.levels import format_level
from bayesform.errors import build_unknown_error
from bayesform.outputs.context import OutputContext
from bayesform.outputs.insurance import adjustments
from bayesform.outputs.insurance.pairing import LevelOptions, align_samples, require_frequency_and_severity
from bayesform.outputs.insurance.portfolio import (
    compute_exposure,
    list_exposure_columns,
    read_policies,
)
from bayesform.outputs.insurance.rating import BATCH_LEVELS, TABULATED, RatingModel, list_components
from bayesform.outputs.insurance.rating_factors import Levels, RatingFactor, build_levels, gather_factors
from bayesform.outputs.insurance.relativities import BASE_RATE
from bayesform.outputs.options import (
    AS_BUILTIN,
    Columns,
    Data,
    Label,
    Names,
    NewLevels,
    OptionalFit,
    Probability,
    ReadSettings,
)
from bayesform.outputs.registry import register_output
from bayesform.outputs.summary import ESTIMATES, PROBABILITY, compute_estimates
from bayesform.outputs.tables import annotate_table
from bayesform.prediction.new_rows import read_new_rows
from bayesform.utils.writing import PathArgument, encode_spreadsheet, encode_workbook, write_atomically

PARTS = ("frequency", "severity")
MAX_PRINTED_ROWS = 60
MAX_RELATIVE_ERROR = 0.02


@dataclass(frozen=True, eq=False, repr=False)
class Tariff:
    """A policy's premium for one unit of exposure is `base_rate` times its `mean` in each of `factors`.

    `factors` maps a name to a table indexed by its rating variables. `prices` is for the option `book`.
    """

    base: pd.Series[float]
    factors: dict[str, pd.DataFrame]
    note: str
    warnings: tuple[str, ...]
    _models: Sequence[RatingModel]
    _rating_factors: Sequence[RatingFactor]
    _adjusted_pairs: Sequence[adjustments.FactorPair]
    prices: pd.Series[float] | None = None

    @property
    def base_rate(self) -> float:
        return float(self.base["mean"])

    def table(self) -> pd.DataFrame:
        """The base rate and every factor's levels, in one table."""
        tables = {BASE_RATE: pd.DataFrame([self.base], ["all"]).assign(base=False)}
        tables |= {name: table.set_axis(_format_labels(table.index)) for name, table in self.factors.items()}
        return annotate_table(pd.concat(tables, names=["factor", "level"]), self.note)

    def price_policies(
        self,
        rows: Data,
        *,
        new_levels: NewLevels = "error",
        confirm_new: bool | Names = False,
        **read: object,
    ) -> pd.Series[float]:
        """Each policy's premium for one unit of exposure. `rows` is a frame or file, `read` its read options.

        A number that a table lacks gets the relativity that the table would list for it.
        """
        models, options = (
            [rating.posterior.model for rating in self._models],
            LevelOptions(new_levels, confirm_new),
        )
        columns = [name for factor in self._rating_factors for name in factor.columns]
        frame = read_policies(models[0], rows, columns, text=models[-1].text_columns, read=read).frame
        prices = np.ones(len(frame))
        for rating in self._models:
            prices *= rating.rate_draws.mean()
            for factor in self._rating_factors:
                prices *= rating.reduce_draws(factor, frame, options, rating.average_draws)
        for pair in self._adjusted_pairs:
            prices *= adjustments.adjust_policies(self._models, pair, frame, options)
        return pd.Series(prices, frame.index, name="premium")

    def to_excel(self, path: PathArgument, *, overwrite: bool = False) -> None:
        """A workbook with the whole table, a sheet for each factor, and the notes. Level names stay text."""
        with write_atomically(path, overwrite=overwrite) as temporary:
            temporary.write_bytes(self._encode_workbook())

    def _encode_workbook(self) -> bytes:
        formulas = [text for rating in self._models for text in rating.posterior.model.spec.formula]
        notes = pd.DataFrame({"notes": [self.note, *self.warnings, *formulas]})
        return encode_workbook([("Tariff", self.table()), *self.factors.items(), ("Notes", notes)])

    def __repr__(self) -> str:
        return (
            f"{self.table().to_string(max_rows=MAX_PRINTED_ROWS, float_format='{:,.3f}'.format)}\n{self.note}"
        )


def _encode_files(tariff: Tariff) -> dict[str, bytes]:
    files = {"tariff.xlsx": tariff._encode_workbook()}
    if tariff.prices is not None:
        files["tariff_prices.csv"] = encode_spreadsheet(tariff.prices.to_frame())
    return files


@register_output(key="tariff", shorthand=("severity",), encode_files=_encode_files)
def build_tariff(
    context: OutputContext,
    severity: OptionalFit = None,
    *,
    base: Annotated[Mapping[str, Label], AS_BUILTIN] | None = None,
    labels: Columns = (),
    book: Data = None,
    new_levels: NewLevels = "error",
    confirm_new: bool | Names = False,
    prob: Probability = PROBABILITY,
    read: ReadSettings = None,
) -> Tariff:
    """This model, times a severity model if one is given, as a base rate and tables of multipliers.

    Args:
        severity: The model of the cost of one claim. In YAML, its registry name, file or keys.
        base: The base level of some factors. By default, the one with the largest exposure.
        labels: Columns, such as a postcode, that name the locations in a table of coordinates.
        book: Policies to price, as `prices`. A run writes them to tariff_prices.csv.
    """
    fits, posteriors = [context], [context.posterior]
    if severity:
        require_frequency_and_severity(context.model, severity.model)
        fits.append(severity)
        posteriors.append(align_samples(severity.posterior, context.posterior))
    policies, exposure, tables = _tabulate_levels(fits, labels)
    factors, base = [factor for factor, _ in tables], base or {}
    if unknown := base.keys() - (names := [factor.name for factor in factors]):
        raise build_unknown_error("rating factor", min(unknown), names)
    models = [
        RatingModel(posterior, context.model if index else None, tables)
        for index, posterior in enumerate(posteriors)
    ]
    base_means = np.array([rating.rate_draws.mean() for rating in models])
    base_draws, results = np.prod([rating.rate_draws for rating in models], axis=0), {}
    for factor, levels in tables:
        results[factor.name], means, draws = _summarize_factor(
            models, factor, levels, base.get(factor.name), prob
        )
        base_means, base_draws = base_means * means, base_draws * draws
    base_row = _summarize_draws(base_means[None], base_draws[None], prob).assign(exposure=exposure.sum())

    uncertainties = [
        (results[f.name]["sd"] / results[f.name]["mean"]).to_numpy()[levels.codes] for f, levels in tables
    ]
    indices, error, checked_count = (
        adjustments.Accuracy([], 0.0, 0)
        if context.is_dry_run
        else adjustments.choose_adjustments(models, tables, policies, uncertainties)
    )
    pairs = [(factors[i], factors[j]) for i, j in indices]
    for (i, j), pair in zip(indices, pairs, strict=True):
        table = _tabulate_adjustment(models, pair, tables[i][1], tables[j][1], exposure)
        results[f"adjustment {pair[0].name} x {pair[1].name}"] = table
    note = (
        "The premium for one unit of exposure is the base rate times each factor's mean. It is within "
        f"{error:.2%} of the posterior mean on {checked_count:,} fitted policies, the least certain included."
    )
    note += " An adjustment allows for the covariance of two factors' estimates." * bool(pairs)
    if interpolated := [factor.name for factor, levels in tables if levels.is_interpolated]:
        note += f" Interpolate between the listed values of {', '.join(interpolated)}."
    note += " The data are simulated." * any(fit.model.simulated for fit in fits)
    note += " A fit has NOT CONVERGED." * any(f.diagnostics and not f.diagnostics.converged for f in fits)
    warnings = (
        f"The tariff differs from the posterior mean by up to {error:.1%}, since the data do not separate "
        "some factors. Remove one of them, or add their interaction, which makes them one table.",
    ) * (error > MAX_RELATIVE_ERROR)
    tariff = Tariff(base_row.iloc[0], results, note, warnings, models, factors, pairs)
    if book is None:
        return tariff
    prices = tariff.price_policies(book, new_levels=new_levels, confirm_new=confirm_new, **(read or {}))
    return replace(tariff, prices=prices)


def _tabulate_levels(
    fits: Sequence[OutputContext], labels: Sequence[str]
) -> tuple[pd.DataFrame, np.ndarray, list[tuple[RatingFactor, Levels]]]:
    """The first fit's policies, their exposure, and each factor with its levels."""
    models = [fit.model for fit in fits]
    components = [list_components(model, index) for index, model in enumerate(models)]
    columns = [
        list(dict.fromkeys(name for component in each for node in component.nodes for name in node.names()))
        for each in components
    ]
    required = [*columns[0], *columns[-1], *list_exposure_columns(models[0]), *labels]
    policies = read_policies(models[0], None, required, text=[*models[-1].text_columns, *labels])
    exposure, frame = compute_exposure(models[0], policies), policies.frame
    rows = [
        read_new_rows(model, frame, names, {"na": None}) for model, names in zip(models, columns, strict=True)
    ]
    factors = gather_factors([component for each in components for component in each], rows)
    return frame, exposure, [(f, build_levels(f, frame, rows, exposure, labels)) for f in factors]


def _summarize_factor(
    models: Sequence[RatingModel], factor: RatingFactor, levels: Levels, base: str | None, prob: float
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The factor's table, and for its base level each model's relativity and the draws of their product."""

    def evaluate_levels(chunk: slice) -> tuple[np.ndarray, np.ndarray]:
        draws = [rating.reduce_draws(factor, levels.frame.iloc[chunk], TABULATED) for rating in models]
        means = [rating.average_draws(part) for rating, part in zip(models, draws, strict=True)]
        return np.column_stack(means), np.prod(draws, axis=0)

    index = _build_index(levels.labels)
    names = _format_labels(index)
    if base is not None and base not in names:
        raise build_unknown_error(f"level of {factor.name}", base, names)
    base_index = int(levels.exposure.argmax()) if base is None else names.index(base)
    base_means, base_draws = evaluate_levels(slice(base_index, base_index + 1))
    chunks = (
        evaluate_levels(slice(start, start + BATCH_LEVELS)) for start in range(0, len(index), BATCH_LEVELS)
    )
    table = pd.concat(
        _summarize_draws(means / base_means, draws / base_draws, prob) for means, draws in chunks
    )
    # Rounding error must not show in the base level.
    table.iloc[base_index] = 1.0 * (table.columns != "sd")
    table = table.set_axis(index).assign(exposure=levels.exposure, base=np.arange(len(index)) == base_index)
    return table, base_means[0], base_draws[0]


def _summarize_draws(means: np.ndarray, draws: np.ndarray, prob: float) -> pd.DataFrame:
    """`means` is levels x models, and `draws` levels x samples."""
    table = pd.DataFrame(compute_estimates(draws, prob), columns=list(ESTIMATES)).assign(
        mean=means.prod(axis=1)
    )
    return table.assign(**dict(zip(PARTS, means.T, strict=True))) if means.shape[1] > 1 else table


def _tabulate_adjustment(
    models: Sequence[RatingModel],
    pair: adjustments.FactorPair,
    first: Levels,
    second: Levels,
    exposure: np.ndarray,
) -> pd.DataFrame:
    """An adjustment is a constant, so it has no uncertainty, and it has no base level."""
    labels, frames, codes = adjustments.cross_levels(first, second)
    means = adjustments.compute_adjustments(models, pair, frames)
    table = _summarize_draws(means, means.prod(axis=1, keepdims=True).repeat(2, axis=1), PROBABILITY)
    exposure = np.bincount(codes, exposure, len(labels))
    return table.set_axis(_build_index(labels)).assign(exposure=exposure, base=False)


def _build_index(labels: pd.DataFrame) -> pd.Index:
    labels = labels.apply(lambda column: column if column.dtype.kind in "iuf" else column.astype(str))
    return labels.set_index(list(labels.columns)).index


def _format_labels(index: pd.Index) -> list[str]:
    cells = index if isinstance(index, pd.MultiIndex) else zip(index, strict=True)
    return [", ".join(map(format_level, cell)) for cell in cells]
