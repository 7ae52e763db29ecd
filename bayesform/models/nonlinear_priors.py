"""Priors of non-linear parameters. The data give no scale for them, so the user's priors set it."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from bayesform.distributions.bound import BoundDistribution
from bayesform.distributions.prior import DISTRIBUTIONS, Prior
from bayesform.errors import SpecError, format_list
from bayesform.models.default_priors import DefaultPriors
from bayesform.terms.base import PRIOR_WIDTH, Predictor
from bayesform.terms.parameter_builder import ParameterBuilder, Role, index_priors

QUANTILE_DRAWS = 400


def add_parameter_aliases(defaults: DefaultPriors, priors: Mapping[str, object]) -> None:
    """The key `a` means a_Intercept, unless its value is a mapping by term."""
    for predictor in defaults.likelihood.nonlinear_parameters:
        name = defaults.likelihood.prefix + predictor.parameter
        if (anchor := defaults.moments[predictor.parameter].anchor) and not isinstance(
            priors.get(name), dict
        ):
            defaults.term_builders[anchor.name].aliases.append(name)


def scale_nonlinear_priors(defaults: DefaultPriors) -> None:
    """Call it after the user's priors are applied. Defaults follow the prior of each intercept."""
    predictors = defaults.likelihood.nonlinear_parameters
    if missing := [name for each in predictors for name in _list_required_priors(defaults, each)]:
        example = {
            name: "HalfNormal(sd)" if name.endswith("_sigma") else "Normal(mean, sd)" for name in missing
        }
        raise SpecError(
            f"No default prior is safe for the non-linear parameters {format_list(missing)}: their units and "
            f"range depend on the expression. State plausible values: priors={example}."
        )
    for predictor in predictors:
        size = _compute_size(defaults, predictor) or 1.0
        for term in predictor.terms:
            builder = defaults.term_builders[term.name]
            if any(map(_is_improper, index_priors(builder.priors).values())):
                raise SpecError(
                    f"A flat prior on {builder.name} can make a non-linear model's posterior improper. "
                    "Give it a proper one."
                )
            builder.widen_default_priors(size)
            builder.initial_scale = builder.initial_scale * size
            _set_initial_values(builder)


def _is_improper(prior: Prior) -> bool:
    return prior.is_improper or any(isinstance(value, Prior) and _is_improper(value) for value in prior.args)


def _list_required_priors(defaults: DefaultPriors, predictor: Predictor) -> list[str]:
    anchor = defaults.moments[predictor.parameter].anchor
    if anchor and defaults.term_builders[anchor.name].default_mask.any():
        return [anchor.name]
    if _compute_size(defaults, predictor):
        return []
    builders = (defaults.term_builders[term.name] for term in predictor.terms)
    return [
        builder.name + "_sigma" * (builder.role == Role.EFFECT)
        for builder in builders
        if any(map(builder.has_default_scale, range(len(builder.priors))))
    ]


def _compute_size(defaults: DefaultPriors, predictor: Predictor) -> float:
    """How much the parameter may vary, or 0 if no prior on an intercept says."""
    if (anchor := defaults.moments[predictor.parameter].anchor) is None:
        return 0.0
    moments = map(_locate_prior, set(defaults.term_builders[anchor.name].priors))
    return max(max(abs(center) / PRIOR_WIDTH, scale) for center, scale in moments)


def _set_initial_values(builder: ParameterBuilder) -> None:
    for index, is_default in enumerate(builder.default_mask):
        if builder.has_default_scale(index) or (is_default and builder.role != Role.EFFECT):
            continue
        center, scale = _locate_prior(builder.priors[index])
        if builder.role == Role.COEFFICIENT:
            # At exactly 0, a ratio is undefined and a product is at a saddle point.
            builder.initial_value[index] = center or scale / 10
        builder.initial_scale[index] = scale or 1.0


@lru_cache(maxsize=256)
def _locate_prior(prior: Prior) -> tuple[float, float]:
    """Roughly its median, and half the width of its central 68%."""
    if prior.is_fixed:
        return prior.numbers[0], 0.0
    arguments = {
        name: _locate_prior(value)[0] if isinstance(value, Prior) else float(value)
        for name, value in prior.arguments.items()
    }
    definition = DISTRIBUTIONS[prior.name]
    if definition.location and definition.scale:
        return arguments[definition.location], arguments[definition.scale]
    if prior.is_improper or definition.distribution is None:
        return 0.0, 1.0
    distribution, rng = BoundDistribution(definition.distribution, arguments), np.random.default_rng(0)
    lower, upper = map(np.array, prior.support)
    draws = distribution.sample_within(lower, upper, (QUANTILE_DRAWS,), rng)
    low, median, high = np.quantile(draws, [0.16, 0.5, 0.84]).tolist()
    return median, (high - low) / 2
