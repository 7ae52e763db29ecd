"""Several fits' estimates side by side, as a table for a paper."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np

from bayesform.errors import BayesformError, SpecError, StorageError, build_unknown_error, format_list
from bayesform.models.definition import ResolvedModel
from bayesform.outputs.context import OutputContext
from bayesform.outputs.drawing.chart import remove_control_characters
from bayesform.outputs.general.estimates import (
    IntervalKind,
    ParameterKind,
    classify_parameter,
    select_elements,
    summary,
)
from bayesform.outputs.summary import PROBABILITY
from bayesform.prediction.posterior import validate_integer
from bayesform.results.fit import Fit
from bayesform.results.table_formats import ENCODERS, Cells
from bayesform.spec.output_keys import EstimatesTable
from bayesform.utils.arguments import convert_to_path
from bayesform.utils.writing import PathArgument, write_atomically

DEFAULT_KINDS: tuple[ParameterKind, ...] = ("fixed", "scale", "correlation")
MAX_DIGITS = 12


def write_estimates(
    fits: Fit | Mapping[str, Fit] | Iterable[Fit],
    path: PathArgument,
    *,
    parameters: str | Sequence[str] = (),
    kind: ParameterKind | Sequence[ParameterKind] = (),
    interval: IntervalKind = "eti",
    prob: float = PROBABILITY,
    exponentiate: bool = False,
    labels: Mapping[str, str] | None = None,
    digits: int | None = None,
    overwrite: bool = False,
) -> Path:
    """Write each fit's means and intervals as a column of a .md, .tex, .html or .xlsx table.

    `parameters`, `kind`, `interval`, `prob` and `exponentiate` are as for `Fit.summary`. By default it has
    the fixed effects, scales and correlations. `labels` renames rows. `digits` is the number of decimals: by
    default 2, or more in a row whose interval is too narrow for that.
    """
    target, named = convert_to_path(path, "The file to write"), _name_fits(fits)
    if (encode := ENCODERS.get(target.suffix.lower())) is None:
        raise StorageError(f"Cannot write '{target.name}'. End the name in one of {format_list(ENCODERS)}.")
    contexts = {title: fit._context for title, fit in named.items()}
    table = build_estimates_table(
        contexts, parameters=parameters, kind=kind, interval=interval, prob=prob, exponentiate=exponentiate,
        labels=labels, digits=digits,
    )  # fmt: skip
    for title, context in contexts.items():
        context.warn_unless_converged(f"'{title}': ")
    with write_atomically(path, overwrite=overwrite) as temporary:
        temporary.write_bytes(encode(*table))
    return target


def encode_requested_tables(contexts: Mapping[str, OutputContext], key: EstimatesTable) -> dict[str, bytes]:
    """By file name, the tables that a run's `estimates_table` requests. A run's only fit has no name."""
    titled = {name or "Estimate": context for name, context in contexts.items()}
    table = build_estimates_table(titled, **key.model_dump(exclude={"formats"}))
    return {f"estimates_table.{suffix}": ENCODERS[f".{suffix}"](*table) for suffix in key.formats}


def build_estimates_table(
    contexts: Mapping[str, OutputContext],
    *,
    labels: Mapping[str, str] | None,
    digits: int | None,
    **summary_options: object,
) -> tuple[Cells, str]:
    """The cells, and the note under them."""
    if digits is not None and validate_integer(digits, "digits", 0) > MAX_DIGITS:
        raise SpecError(f"digits must be {MAX_DIGITS} or fewer, not {digits}.")
    if not isinstance(labels, Mapping | None):
        raise SpecError(f"labels must map parameters' names to their labels, not {labels!r:.60}.")
    options = summary.signature.bind((), summary_options)
    models = [context.model for context in contexts.values()]
    names, kinds = options.pop("parameters"), options.pop("kind")
    for name in names:
        if not any(_has_parameter(model, name) for model in models):
            known_names = dict.fromkeys(p.name for model in models for p in model.reported)
            raise build_unknown_error("parameter", name, known_names)
    tables, ranks = {}, dict[str, int]()
    for title, context in contexts.items():
        tables[title], fit_ranks = _summarize_fit(
            context, names, kinds or DEFAULT_KINDS * (not names), options
        )
        ranks |= fit_ranks
    if not ranks:
        raise SpecError("No fit has a parameter that `parameters` and `kind` select. Select others.")
    for name in (labels := labels or {}):
        if name not in ranks:
            raise build_unknown_error("row in `labels`", name, ranks)
    cells = [["Parameter", *contexts]]
    for name in sorted(ranks, key=ranks.__getitem__):
        estimates = [table.get(name) for table in tables.values()]
        cells.append([str(labels.get(name, name)), *_format_estimates(estimates, digits)])
    cells.append(["Observations", *(f"{model.row_count:,}" for model in models)])
    interval_name = "highest-density" if options["interval"] == "hdi" else "equal-tailed"
    note = f"Posterior means, with {100 * options['prob']:g}% {interval_name} intervals."
    note += " Fixed effects and levels are exponentiated." * options["exponentiate"]
    if unconverged := [
        title for title, c in contexts.items() if c.diagnostics and not c.diagnostics.converged
    ]:
        note += f" NOT CONVERGED: {', '.join(unconverged)}."
    note += " The data are simulated." * any(model.simulated for model in models)
    return [list(map(remove_control_characters, row)) for row in cells], remove_control_characters(note)


def _name_fits(fits: object) -> dict[str, Fit]:
    if isinstance(fits, Mapping):
        named = {str(name): fit for name, fit in fits.items()}
    else:
        listed = list(fits) if isinstance(fits, Iterable) else [fits]
        named = {f"Model {number}": fit for number, fit in enumerate(listed, 1)}
    if not named or not all(isinstance(fit, Fit) for fit in named.values()):
        raise SpecError("`fits` must be a fit from bf.fit() or bf.load(), a list of them, or a dict by name.")
    return named


def _has_parameter(model: ResolvedModel, name: str) -> bool:
    try:
        select_elements(model, [name])
    except BayesformError:
        return False
    return True


def _summarize_fit(
    context: OutputContext, names: Sequence[str], kinds: Sequence[ParameterKind], options: Mapping[str, Any]
) -> tuple[dict[str, np.ndarray], dict[str, int]]:
    """By label: the mean with its interval, and the position of its kind. A fit may lack any of `names`."""
    model, present = context.model, [name for name in names if _has_parameter(context.model, name)]
    masks, order = select_elements(model, present), get_args(ParameterKind.__value__)
    ranks = {
        parameter.labels[index]: order.index(kind)
        for parameter in model.reported
        if (kind := classify_parameter(model, parameter)) in (kinds or order) and (present or not names)
        for index in np.flatnonzero(masks[parameter.name])
    }
    if not ranks:
        return {}, {}
    table = summary(context, parameters=present, kind=kinds, **options)
    return dict(zip(table.index, table[["mean", "lower", "upper"]].to_numpy(), strict=True)), ranks


def _format_estimates(estimates: list[np.ndarray | None], digits: int | None) -> list[str]:
    if digits is None:
        widths = [each[2] - each[1] for each in estimates if each is not None and each[2] > each[1]]
        digits = int(np.clip(np.ceil(-np.log10(min(widths, default=1.0))) + 1, 2, MAX_DIGITS))
    template = "{0:z.{digits}f} [{1:z.{digits}f}, {2:z.{digits}f}]"
    return ["" if each is None else template.format(*each, digits=digits) for each in estimates]
