"""The priors that Bambi's `auto_scale=False` and `center_predictors=True` describe."""

import numpy as np

from bayesform.distributions.prior import DISTRIBUTIONS, REAL, read_prior
from bayesform.errors import SpecError
from bayesform.models.default_priors import DefaultPriors
from bayesform.models.prior_target import Target
from bayesform.terms.parameter_builder import ParameterBuilder, Role

UNSCALED_SOURCE = "auto_scale"
# By parameter, or by family and parameter. A parameter that Bambi lacks keeps its default.
UNSCALED_AUXILIARY_PRIORS = {
    "sigma": "HalfNormal(1)",
    "b": "HalfNormal(1)",
    "alpha": "HalfCauchy(1)",
    "lam": "HalfCauchy(1)",
    "kappa": "HalfCauchy(1)",
    "psi": "Beta(2, 2)",
    "nu": "Gamma(2, 0.1)",
    "threshold": "Normal(0, 1)",
    "asymmetriclaplace kappa": "HalfNormal(1)",
    "vonmises kappa": "HalfNormal(1)",
    "exgaussian nu": "HalfNormal(1)",
}
UNSCALED_HSGP_PRIORS = {"sigma": "Exponential(1)", "ell": "InverseGamma(3, 2)"}


def set_unscaled_priors(defaults: DefaultPriors) -> None:
    """Flat priors on coefficients and on groups' scales, and priors of a fixed scale on the rest."""

    def set_prior(target: Target, text: str) -> None:
        target.set_prior(range(target.size), read_prior(text), UNSCALED_SOURCE)

    likelihood, builders = defaults.likelihood, {builder.name: builder for builder in defaults.builders}
    for term in likelihood.terms:
        if term.is_ordinary:
            set_prior(Target(defaults.term_builders[term.name]), "Flat")
        elif term.is_group:
            set_prior(Target(defaults.term_builders[term.name], "sigma"), "HalfFlat")
        elif term.function_name == "hsgp":
            for name, text in UNSCALED_HSGP_PRIORS.items():
                set_prior(Target(builders[f"{term.name}_{name}"]), text)
    for builder in defaults.builders:
        name = builder.name.removeprefix(likelihood.prefix)
        keys = [key for key in (f"{likelihood.family_name} {name}", name) if key in UNSCALED_AUXILIARY_PRIORS]
        is_positive = builder.bounds[0] >= 0
        if keys and (builder.role == Role.THRESHOLD or (builder.role == Role.AUXILIARY and is_positive)):
            set_prior(Target(builder), UNSCALED_AUXILIARY_PRIORS[keys[0]])


def center_intercept_priors(defaults: DefaultPriors) -> None:
    """Put each user's prior for an intercept on its value at the unweighted means of the ordinary columns."""
    for predictor in defaults.likelihood.linear_predictors:
        intercept = next((term for term in predictor.terms if term.is_intercept and term.is_ordinary), None)
        if intercept is None or (builder := defaults.term_builders[intercept.name]).default_mask.all():
            continue
        centering = {}
        for term in predictor.terms:
            if term.is_ordinary and term is not intercept:
                columns = defaults.data.blocks[term.name].to_sparse()
                means = columns.sum(axis=0) / columns.shape[0]
                if (np.abs(means) > 1e-13 * np.abs(columns.data).max(initial=0.0)).any():
                    centering[term.name] = np.kron(np.eye(len(builder.priors)), means)
        if centering:
            _require_location(builder)
        builder.prior_centering = centering
        builder.centers_user_priors = True


def _require_location(builder: ParameterBuilder) -> None:
    for prior in builder.priors:
        has_location = prior.name in DISTRIBUTIONS and DISTRIBUTIONS[prior.name].location is not None
        if prior.support != REAL or not (has_location or prior.is_improper):
            raise SpecError(
                f"The prior of {builder.name} is on its value at the predictors' means, so it must be "
                f"unbounded, but it is {prior}. Pass center_predictors=False, and write center(x) for each "
                "predictor to keep that meaning."
            )
