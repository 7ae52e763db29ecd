"""A request and its data to a resolved model. Every check that needs no sampling happens here."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import pandas as pd

from bayesform.distributions.families import adapt_family, get_family
from bayesform.errors import BayesformError, BayesformWarning, build_located_error
from bayesform.formula.formula import Formula
from bayesform.models.autocorrelation import extract_autoregression, split_nonlinear_formula
from bayesform.models.bambi_conventions import center_intercept_priors, set_unscaled_priors
from bayesform.models.calibration.offsets import check_offsets
from bayesform.models.calibration.subsample import select_rows
from bayesform.models.calibration.widening import widen_default_priors
from bayesform.models.category_effects import expand_category_effects
from bayesform.models.correlations import (
    check_correlated_priors,
    describe_independent_effects,
    find_effect_sets,
    select_correlated,
)
from bayesform.models.default_priors import DefaultPriors
from bayesform.models.definition import Likelihood, Parameter, ResolvedModel
from bayesform.models.design_checks import check_factor_levels, check_group_origins, check_structured_terms
from bayesform.models.dispersion import fix_sandwich_dispersion
from bayesform.models.extra_data import load_extra_data
from bayesform.models.finalize import finalize_parameters
from bayesform.models.formulas import (
    ResponseFormula,
    check_response_columns,
    list_responses,
    read_spec_formula,
    select_links,
)
from bayesform.models.identification import check_identified, check_response_varies
from bayesform.models.imputations import attach_imputations
from bayesform.models.latent_binding import bind_latent_columns
from bayesform.models.latent_columns import (
    declare_latent_values,
    find_latent_columns,
    list_imputed_columns,
)
from bayesform.models.mixtures import check_mixture_origin
from bayesform.models.nonlinear_priors import add_parameter_aliases, scale_nonlinear_priors
from bayesform.models.notes import Note, collect_notes
from bayesform.models.paired_rows import check_paired_likelihoods
from bayesform.models.predictors import build_predictors, choose_links
from bayesform.models.propriety import check_posterior_is_proper
from bayesform.models.residual_correlation import declare_residual_correlation, share_degrees_of_freedom
from bayesform.models.shrinkage import declare_shrinkage
from bayesform.models.table import Table, build_model_frame, find_unobserved_rows, load_table, require_columns
from bayesform.models.user_priors import apply_user_priors
from bayesform.spec.extra_data import select_tables
from bayesform.spec.request import Request
from bayesform.spec.schema import Spec
from bayesform.terms.builder import DesignBuilder
from bayesform.terms.latent import LatentColumn, PlugInContext, has_latent_call
from bayesform.terms.response import build_response, read_response


@contextmanager
def _locate_errors(request: Request, key: str) -> Iterator[None]:
    """Add the file and line of `key` to any validation error."""
    try:
        yield
    except BayesformError as error:
        raise build_located_error(request.locate(key).where, error) from None


def parse_request_formula(request: Request) -> Formula:
    names = request.spec.family
    for name in names.values() if isinstance(names, dict) else [names]:
        get_family(name, request.locate("family").where, request.spec.custom_families)
    with _locate_errors(request, "formula"):
        return read_spec_formula(request.spec, request.functions)


def resolve_model(request: Request, table: Table | None = None) -> ResolvedModel:
    """`table` replaces the request's data, for fits on part of them."""
    spec, formula = request.spec, parse_request_formula(request)
    responses = list_responses(spec, formula, request.locate("family").where)
    with _locate_errors(request, "link"):
        requested_links = zip(responses, select_links(spec, responses), strict=True)
        links = [choose_links(each.family, requested) for each, requested in requested_links]
    table = table or load_table(request, formula)
    spec = table.apply_inferred_options(spec)
    if spec.extra_data:
        spec = spec.model_copy(update={"extra_data": load_extra_data(request)})
    with _locate_errors(request, "formula"):
        if not spec.matches:
            check_response_columns(responses, table.rows.columns)
        optional = {name for each in responses for name in each.response.list_optional_columns()}
        frame, all_columns, dropped = build_model_frame(
            table, spec, formula, optional | list_imputed_columns(formula)
        )
        rows = PlugInContext(frame, functions=request.functions)
        rows.date_format = spec.date_format
        design = DesignBuilder(
            rows, spec.reference, spec.zero_sum, spec.names, select_tables(spec.extra_data)
        )
        likelihoods = [_build_likelihood(design, spec, *pair) for pair in zip(responses, links, strict=True)]
    _check_unused_options(request, design, all_columns)
    check_paired_likelihoods(likelihoods, frame)
    defaults = [DefaultPriors(each, each.build_design_data(rows), rows) for each in likelihoods]

    with _locate_errors(request, "correlate"):
        effect_sets = find_effect_sets(likelihoods, design.products)
        correlated = select_correlated(effect_sets, spec.correlate)
    correlations = {s.correlation_name: tuple(term.name for term in s.terms) for s in correlated}
    if spec.residual_correlation:
        share_degrees_of_freedom(defaults)
    builders = [builder for each in defaults for builder in each.builders]
    builders += [effects.declare_correlation() for effects in correlated]
    with _locate_errors(request, "formula"):
        latent_columns = find_latent_columns(formula, likelihoods, rows)
        builders += [declare_latent_values(column, likelihoods, rows) for column in latent_columns]
    if spec.residual_correlation:
        with _locate_errors(request, "residual_correlation"):
            builders.append(declare_residual_correlation(likelihoods))
    for each in defaults:
        add_parameter_aliases(each, spec.priors)
        if not spec.auto_scale:
            set_unscaled_priors(each)
    skipped = apply_user_priors(builders, responses[0].family.unprefixed_name, request)
    for each in defaults:
        if spec.center_predictors:
            with _locate_errors(request, "priors"):
                center_intercept_priors(each)
        _scale_default_priors(request, each)
    builders += declare_shrinkage(defaults)
    parameters = finalize_parameters(builders, likelihoods, correlations)
    check_correlated_priors(parameters, correlations)

    notes = [Note(text) for text in (*table.notes, *dropped)]
    for each in defaults:
        check_structured_terms(each.likelihood, parameters)
        notes += _check_likelihood(request, each, parameters, all_columns if spec.matches else None)
    notes += [
        Note(text, is_warning=False) for text in describe_independent_effects(effect_sets, correlations)
    ]
    if skipped:
        keys = ", ".join(prior.key for prior in skipped)
        text = f"Inherited priors that this formula and these data have no use for: {keys}."
        notes.append(Note(text, is_warning=False))
    notes = list(dict.fromkeys(notes))
    for note in notes:
        if note.is_warning:
            warnings.warn(note.text, BayesformWarning, stacklevel=4)

    labeled = {name for name, dtype in frame.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)}
    model = ResolvedModel(
        likelihoods=tuple(likelihoods),
        parameters=parameters,
        correlations=correlations,
        transform_state=rows.transform_state,
        text_columns=tuple(sorted({*map(str, labeled), *formula.factor_columns()})),
        row_count=len(frame),
        source=table.source,
        simulated=table.simulated,
        notes=tuple(note.text for note in notes),
        spec=spec,
        frame=frame,
        table=all_columns,
        functions=request.functions,
        extra_tables=design.tables,
        skipped_priors={prior.path: prior.reason for prior in skipped},
        unobserved_rows=find_unobserved_rows(table, spec, formula.columns()),
    )
    vars(model)["design_data"] = tuple(each.data for each in defaults)
    with _locate_errors(request, "formula"):
        check_mixture_origin(model)
    if any(map(has_latent_call, formula.nodes())):
        with _locate_errors(request, "formula"):
            model = _bind_latent_columns(model, latent_columns)
    return attach_imputations(model, request, formula) if isinstance(request.frame, list | tuple) else model


def _bind_latent_columns(model: ResolvedModel, columns: list[LatentColumn]) -> ResolvedModel:
    rows = model.rows()
    markers = {name: values for each in columns for name, values in each.build_marker_columns(rows).items()}
    likelihoods = tuple(bind_latent_columns(each, columns, rows) for each in model.likelihoods)
    model = replace(model, likelihoods=likelihoods, frame=rows.frame.assign(**markers))
    # These raise for a cycle, and for mi() or me() in a term that cannot take them.
    _ = model.list_imputations(), model.design_data
    return model


def _build_likelihood(
    design: DesignBuilder, spec: Spec, part: ResponseFormula, links: dict[str, str]
) -> Likelihood:
    family = part.family
    response = build_response(part.response, family, design.rows)
    if family.adapt:
        family = adapt_family(family, read_response(response, family, design.rows))
    formula, family = expand_category_effects(part.formula, family, len(response.levels))
    links = choose_links(family, None) | links
    formula, products = split_nonlinear_formula(formula, family.name)
    added = design.build_predictor(family.parent, "identity", products, part.prefix).terms
    predictors = build_predictors(design, formula, family, links, response, part.prefix)
    custom_family = spec.custom_families.get(family.name)
    likelihood = Likelihood(family.name, response, predictors, part.prefix, custom_family)
    return extract_autoregression(likelihood, added, design.rows)


def _scale_default_priors(request: Request, defaults: DefaultPriors) -> None:
    with _locate_errors(request, "priors"):
        scale_nonlinear_priors(defaults)
    if not defaults.likelihood.predictors[0].nonlinear:
        sample = select_rows(defaults.likelihood, defaults.data)
        with _locate_errors(request, "formula"):
            check_offsets(defaults, sample)
        widen_default_priors(defaults, sample)
    fix_sandwich_dispersion(defaults)


def _check_likelihood(
    request: Request, defaults: DefaultPriors, parameters: dict[str, Parameter], matches: pd.DataFrame | None
) -> Iterator[Note]:
    likelihood, data, rows = defaults.likelihood, defaults.data, defaults.rows
    check_response_varies(likelihood, data, parameters)
    yield from map(Note, check_factor_levels(likelihood, parameters, len(rows)))
    for predictor in likelihood.linear_predictors:
        check_group_origins(predictor, data, parameters, rows)
        yield from map(
            Note, check_identified(predictor, defaults.moments[predictor.parameter], parameters, rows)
        )
    with _locate_errors(request, "priors"):
        check_posterior_is_proper(likelihood, data, parameters)
    yield from collect_notes(likelihood, data, parameters, rows, matches)


def _check_unused_options(request: Request, design: DesignBuilder, table: pd.DataFrame) -> None:
    """An option must name something, unless it was inherited and the formula has changed since."""

    def is_binding(*key: str) -> bool:
        return not any("formula" in layer.values for layer in request.layers[request.locate(*key).rank + 1 :])

    for key, error in design.find_unused_options():
        if is_binding(*key):
            raise build_located_error(request.locate(*key).where, error)
    for name in request.spec.levels:
        if is_binding("levels", name):
            with _locate_errors(request, "levels"):
                require_columns(table, [name])
