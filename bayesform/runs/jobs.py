"""Every model of a run, resolved and validated before anything is sampled."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import pandas as pd

from bayesform.data.columns import coerce_columns
from bayesform.data.levels import convert_to_levels
from bayesform.errors import BayesformError, build_located_error, format_list
from bayesform.formula.algebra import Product
from bayesform.formula.node import Node, quote_name
from bayesform.formula.parser import parse_expression
from bayesform.models.holdout import split_holdout
from bayesform.models.inherited_priors import validate_skipped_priors
from bayesform.models.resolve import parse_request_formula, resolve_model
from bayesform.models.table import Table, find_complete_rows, load_table, require_columns
from bayesform.outputs.context import OutputContext
from bayesform.prediction.posterior import build_dry_run_posterior
from bayesform.results.fit import Model
from bayesform.runs.variants import check_fit_count, expand_variants
from bayesform.spec.output_keys import EstimatesTable
from bayesform.spec.request import Layer, Request
from bayesform.utils.progress import log_message


@dataclass(frozen=True)
class Job:
    """One fit to make. A run of one model leaves `name` empty. Fits of one `segment` may be compared.

    `omitted_outputs` says, by key, why an inherited output does not apply to the model.
    """

    name: str
    model: Model
    holdout_rows: pd.DataFrame | None
    segment: str = ""
    omitted_outputs: dict[str, str] = field(default_factory=dict)


def build_jobs(request: Request, seed: int | None = None) -> tuple[list[Job], dict[str, str]]:
    """The fits to make, and why each segment that cannot be fitted fails. `seed` serves where none is set.

    Any other error is in the request, and is raised.
    """
    jobs: list[Job] = []
    failures: dict[str, str] = {}
    for parts, variant in expand_variants(request):
        if variant.spec.sampler.seed is None:
            variant = variant.with_layer(Layer({"seed": seed}))
        try:
            results = (
                _build_segment_jobs(parts, variant, request)
                if request.spec.by
                else _build_unsegmented_job(parts, variant)
            )
        except BayesformError as error:
            raise build_located_error(f"In '{', '.join(parts)}'" * bool(parts), error) from None
        for name, job in results:
            if isinstance(job, Job):
                jobs.append(job)
            else:
                failures[name] = str(job)
        check_fit_count(len(jobs))
    validate_skipped_priors([(job.model.resolved, job.model.request) for job in jobs])
    names = pd.Index([*(job.name for job in jobs), *failures])
    if names.has_duplicates:
        raise BayesformError(f"Two fits would both be named '{names[names.duplicated()][0]}'. Keep one.")
    if request.spec.estimates_table:
        _check_estimates_table(request, request.spec.estimates_table, jobs)
    _log_omitted_outputs(jobs)
    return jobs, failures


def _log_omitted_outputs(jobs: list[Job]) -> None:
    for key, reason in dict.fromkeys(item for job in jobs for item in job.omitted_outputs.items()):
        names = [job.name for job in jobs if job.name and job.omitted_outputs.get(key) == reason]
        subject = f"`{key}` for {format_list(names)}" if names else f"`{key}`"
        log_message(f"Left out {subject}, which was inherited. {reason}")


def _check_estimates_table(request: Request, key: EstimatesTable, jobs: list[Job]) -> None:
    from bayesform.results.publication import encode_requested_tables

    contexts = {
        job.name: OutputContext(build_dry_run_posterior(job.model.resolved), is_dry_run=True) for job in jobs
    }
    try:
        encode_requested_tables(contexts, key)
    except BayesformError as error:
        raise build_located_error(request.locate("estimates_table").where, error) from None


type JobResults = list[tuple[str, Job | BayesformError]]


def _build_unsegmented_job(parts: tuple[str, ...], request: Request) -> JobResults:
    name = ", ".join(parts)
    table, holdout_rows = split_holdout(request)
    model, omitted = _build_model(request, table, holdout_rows)
    return [(name, Job(name, model, holdout_rows, omitted_outputs=omitted))]


def _build_segment_jobs(parts: tuple[str, ...], request: Request, batch: Request) -> JobResults:
    by = batch.spec.by

    def build_job(levels: tuple[str, ...], table: Table, shared: Request) -> Job | BayesformError:
        segment_request, holdout_rows, segment = replace(shared, frame=table.rows), None, ", ".join(levels)
        try:
            if segment_request.spec.holdout:
                training, holdout_rows = split_holdout(
                    replace(segment_request, spec=segment_request.spec.model_copy(update={"by": by}))
                )
                source = training.source.replace("a data frame", table.source)
                table = replace(table, rows=training.rows, source=source)
            # The filter says which rows these are, in the printout and to whatever reads the data again.
            spec = segment_request.spec.model_copy(
                update={"filter": _build_segment_filter(segment_request.spec.filter, table.rows[by], levels)}
            )
            model, omitted = _build_model(replace(segment_request, spec=spec), table, holdout_rows)
        except BayesformError as error:
            return error
        return Job(", ".join((*parts, segment)), model, holdout_rows, segment, omitted)

    tables = dict(_split_table(request, by, batch.locate("by").where))
    results = {levels: build_job(levels, table, request) for levels, table in tables.items()}
    failed = [levels for levels, job in results.items() if not isinstance(job, Job)]
    if len(failed) == len(results):
        raise build_located_error(
            f"No segment can be fitted. In '{', '.join(failed[0])}'", results[failed[0]]
        )
    # One segment took every prior, so none is misspelled: the others may leave out levels that they lack.
    narrowed = request.with_layer(Layer({"filter": request.spec.filter}))
    results |= {levels: build_job(levels, tables[levels], narrowed) for levels in failed}
    return [(", ".join((*parts, *levels)), job) for levels, job in results.items()]


def _build_segment_filter(user_filter: str | None, by: pd.DataFrame, levels: tuple[str, ...]) -> str:
    conditions = [f"({user_filter})"] if user_filter else []
    for name, dtype, level in zip(by.columns, by.dtypes, levels, strict=True):
        quote = '"' if "'" in level else "'"
        # C() reads a number as a label here alone, leaving the column a number for the stated filter.
        column = f"C({quote_name(name)})" if dtype.kind in "biuf" else quote_name(name)
        conditions.append(f"{column} == {quote}{level}{quote}")
    return " and ".join(conditions)


def _split_table(
    request: Request, by: list[str], source_location: str
) -> Iterator[tuple[tuple[str, ...], Table]]:
    formula, spec = parse_request_formula(request), request.spec
    column_names = list(by)
    if holdout := spec.holdout:
        split_columns = (*parse_expression(holdout.where or "1").names(), holdout.by, holdout.order)
        column_names += [name for name in split_columns if name and name not in formula.columns()]
    # As grouping factors, the columns are validated and read as labels.
    groups = Product(group=tuple(Node("name", name) for name in column_names))
    table = load_table(request, replace(formula, terms=[*formula.terms, groups]))
    try:
        require_columns(table.rows, by)
        columns = coerce_columns(table.rows, by, text=by, options=spec)
        _, notes = find_complete_rows(columns, spec.missing)
    except BayesformError as error:
        raise build_located_error(source_location, f"In `by`: {error}") from None
    factors = [pd.Series(convert_to_levels(columns[name])) for name in by]
    segments = pd.Series(range(len(columns))).groupby(factors, observed=True)
    check_fit_count(segments.ngroups)
    for levels, positions in segments:
        rows = table.rows.iloc[positions.to_numpy()]
        yield tuple(map(str, levels)), replace(table, rows=rows, notes=table.notes + notes)


def _build_model(
    request: Request, table: Table, holdout_rows: pd.DataFrame | None
) -> tuple[Model, dict[str, str]]:
    """The model, without the inherited outputs that do not apply to it, and the reason for each by key."""
    model = Model(resolve_model(request, table), request)
    try:
        model.check_outputs(holdout_rows)
    except BayesformError:
        if not (omitted := _find_inapplicable_outputs(model, holdout_rows)):
            raise
    else:
        return model, {}
    # Removed from the spec, so that a saved fit and the report's YAML request only what can be computed.
    reduced = request.with_layer(Layer(dict.fromkeys(omitted)))
    # A segment's filter is in no layer.
    reduced = replace(reduced, spec=reduced.spec.model_copy(update={"filter": request.spec.filter}))
    with warnings.catch_warnings(action="ignore"):
        model = Model(resolve_model(reduced, table), reduced)
    model.check_outputs(holdout_rows)
    return model, omitted


def _find_inapplicable_outputs(model: Model, holdout_rows: pd.DataFrame | None) -> dict[str, str]:
    """The dry run's error for each inherited output that has one, by key."""
    request, errors = model.request, {}
    for key in dict(request.spec.list_output_requests()):
        if not _is_inherited(request, key):
            continue
        try:
            model.check_outputs(holdout_rows, (key,))
        except BayesformError as error:
            if key in request.spec.plots and not _is_inherited(request, "plots"):
                raise
            errors[key] = str(error).partition(f"In `{key}`: ")[2] or str(error)
    return errors


def _is_inherited(request: Request, key: str) -> bool:
    """Whether `key` comes from a built-in entry whose formula or data a later layer replaced."""
    location = request.locate(key)
    return location.is_adaptable and request.layers[location.rank].is_validated
