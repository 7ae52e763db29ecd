"""The parameters behind `Horseshoe()` and `R2D2()`, which the coefficients of one predictor share."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import inf, sqrt

import numpy as np

from bayesform.distributions.prior import UNIT, Prior
from bayesform.errors import SpecError
from bayesform.models.default_priors import DefaultPriors
from bayesform.terms.base import Predictor, Term
from bayesform.terms.parameter_builder import Axis, ParameterBuilder, Role, index_priors
from bayesform.terms.shrinkage import HORSESHOE_ELEMENT, R2D2_ELEMENT

SHRINKAGE_PRIORS = ("Horseshoe", "R2D2")


def _find_shrinkage_prior(builder: ParameterBuilder) -> Prior | None:
    priors = index_priors(builder.priors).values()
    candidates = (each for prior in priors for each in (prior, *prior.args) if isinstance(each, Prior))
    return next((prior for prior in candidates if prior.name in SHRINKAGE_PRIORS), None)


def declare_shrinkage(all_defaults: Sequence[DefaultPriors]) -> list[ParameterBuilder]:
    """The hyperparameters. Each coefficient under such a prior gets a prior that names them."""
    if not any(_find_shrinkage_prior(builder) for defaults in all_defaults for builder in defaults.builders):
        return []
    declared = []
    for defaults in all_defaults:
        for predictor in defaults.likelihood.predictors:
            candidates = (term for term in predictor.terms if term.is_ordinary and not term.is_intercept)
            if terms := [
                term for term in candidates if _find_shrinkage_prior(defaults.term_builders[term.name])
            ]:
                declared += _declare_for_predictor(defaults, predictor, terms)
        for builder in defaults.builders:
            if prior := _find_shrinkage_prior(builder):
                raise SpecError(
                    f"{prior.name} is a prior for ordinary coefficients, not for {builder.name}. "
                    f"Write priors={{'common': '{prior.name}()'}}, or name the terms that it covers."
                )
    return declared


def _declare_for_predictor(
    defaults: DefaultPriors, predictor: Predictor, terms: list[Term]
) -> list[ParameterBuilder]:
    likelihood, builders = defaults.likelihood, [defaults.term_builders[term.name] for term in terms]
    prior = _find_shrinkage_prior(builders[0])
    assert prior is not None
    for builder in builders:
        if any(other != prior for other in builder.priors):
            raise SpecError(
                f"The coefficients under {prior.name} share its parameters, but {builder.name} has another"
                " prior "
                "or other arguments. Give every level of these terms the same one."
            )
    # As in brms, the scales are relative to the residual sd where there is one.
    is_main, noise_name = predictor.parameter == likelihood.family.parent, f"{likelihood.prefix}sigma"
    is_linear = is_main and predictor.link == "identity"
    response_scale = defaults.response_scale if is_linear else 1.0
    has_noise = is_linear and any(builder.name == noise_name for builder in defaults.builders)
    prefix = likelihood.get_predictor_prefix(predictor) + prior.name.lower()
    axis = Axis(f"{prefix}_dim", tuple(label for builder in builders for label in _iterate_labels(builder)))
    arguments = dict(zip(prior.arguments, prior.numbers, strict=True))
    slab_unit: tuple[float, ...] = ()
    if prior.name == "Horseshoe":
        declared = _declare_horseshoe(prefix, axis, arguments, float(defaults.weights.sum()))
        name, slab_unit = HORSESHOE_ELEMENT, (response_scale * arguments["scale_slab"],)
    else:
        name, declared = R2D2_ELEMENT, _declare_r2d2(prefix, axis, arguments)
    shared = (
        noise_name if has_noise else response_scale,
        *(builder.name for builder in declared),
        *slab_unit,
    )
    start = 0
    for hyperparameter in declared:
        hyperparameter.sources = [builders[0].sources[0]] * len(hyperparameter.priors)
    for term, builder in zip(terms, builders, strict=True):
        sds = np.resize(_compute_column_sds(defaults, term), len(builder.priors)).tolist()
        builder.priors = [
            Prior(name, (float(start + index), 1 / sd, *shared)) for index, sd in enumerate(sds)
        ]
        builder.initial_value, start = np.zeros(len(sds)), start + len(sds)
    return declared


def _iterate_labels(builder: ParameterBuilder) -> Iterator[str]:
    for cell in product(*(axis.labels for axis in builder.axes)):
        yield ":".join([builder.name, *cell])


def _compute_column_sds(defaults: DefaultPriors, term: Term) -> np.ndarray:
    columns, fractions = defaults.data.blocks[term.name].to_dense(), defaults.weights / defaults.weights.sum()
    sds = np.sqrt(fractions @ (columns - fractions @ columns) ** 2)
    return np.where(sds > 0, sds, 1.0)


def _declare_positive(name: str, prior: Prior, typical_value: float, *axes: Axis) -> ParameterBuilder:
    return ParameterBuilder.from_positive_prior(name, Role.HYPERPARAMETER, axes, prior, typical_value)


def _declare_horseshoe(
    prefix: str, axis: Axis, arguments: dict[str, float], row_count: float
) -> list[ParameterBuilder]:
    scale = (
        arguments["scale_global"]
        if arguments["par_ratio"] == inf
        else arguments["par_ratio"] / sqrt(row_count)
    )
    half_df = arguments["df_slab"] / 2
    return [
        _declare_positive(f"{prefix}_lambda", Prior("HalfStudentT", (arguments["df"], 1.0)), 1.0, axis),
        _declare_positive(
            f"{prefix}_tau", Prior("HalfStudentT", (arguments["df_global"], scale)), min(scale, 0.1)
        ),
        _declare_positive(f"{prefix}_slab", Prior("InverseGamma", (half_df, half_df)), 1.0),
    ]


def _declare_r2d2(prefix: str, axis: Axis, arguments: dict[str, float]) -> list[ParameterBuilder]:
    """Independent gamma weights, once normalized, are the Dirichlet fractions of the explained variance."""
    mean, precision, concentration = arguments.values()
    if mean >= 1:
        raise SpecError(f"In R2D2(), mean_R2 must be below 1, not {mean:g}.")
    r2 = _declare_positive(f"{prefix}_R2", Prior("Beta", (mean * precision, (1 - mean) * precision)), mean)
    r2.bounds = UNIT
    return [
        _declare_positive(f"{prefix}_weight", Prior("Gamma", (concentration, 1.0)), concentration, axis),
        r2,
    ]
