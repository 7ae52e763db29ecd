"""Bambi's family for a model, with our likelihood where Bambi has none or PyMC's is inexact."""

from collections.abc import Callable

import bambi as bmb
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from bambi.defaults import get_builtin_family
from bambi.defaults.families import BUILTIN_FAMILIES
from bambi.families.family import get_response_dist

from bayesform.distributions.families import FAMILIES, Family
from bayesform.engines.bambi.bridge import DescriptionBridge
from bayesform.engines.pymc.likelihood import has_exact_counterpart
from bayesform.errors import SpecError
from bayesform.models.definition import ResolvedModel


def is_builtin(family: Family) -> bool:
    return family.name in BUILTIN_FAMILIES and family is FAMILIES[family.name]


class _ResponseDistribution:
    """Bambi calls this for the observed variable, and its `dist` for new responses."""

    def __init__(self, bridge: DescriptionBridge, dist: Callable[..., pt.TensorVariable]) -> None:
        self.bridge, self.dist = bridge, dist

    def __call__(self, *_: object, **__: object) -> pt.TensorVariable:
        return self.bridge.create_observed_variable()


def build_bambi_family(model: ResolvedModel, bridge: DescriptionBridge) -> bmb.Family:
    family, observed = model.family, model.training_data.response_data
    links = {predictor.parameter: predictor.link for predictor in model.predictors}
    if is_builtin(family):
        bambi_family = get_builtin_family(family.name)
        bambi_family.link = bambi_family.link | links
        if observed.weights is not None or not has_exact_counterpart(model.likelihood, observed):
            bambi_family.likelihood.dist = _ResponseDistribution(bridge, get_response_dist(bambi_family).dist)
        return bambi_family
    if family.has_categories or not family.is_bambi_expressible:
        raise SpecError(
            f"Bambi cannot express the {family.name} family. Use to_pymc(), or the native engine."
        )

    def create_distribution(**parameters: np.ndarray) -> pt.TensorVariable:
        if family.support.has_trials:
            raise SpecError(
                f"Bambi cannot draw from the {family.name} family, which has trials. Use predict()."
            )

        def sample_response(
            *values: np.ndarray, rng: np.random.Generator, size: tuple[int, ...] | None
        ) -> np.ndarray:
            distribution = family.bind_parameters(**dict(zip(parameters, values, strict=True)))
            return distribution.sample(size or distribution.broadcast_shape(), rng)

        return pm.CustomDist.dist(*parameters.values(), random=sample_response)

    # Bambi checks a name that it knows against its own parameters, so the name is marked as ours.
    likelihood = bmb.Likelihood(
        f"{family.name}_likelihood", list(family.parameter_names), family.parent,
        dist=_ResponseDistribution(bridge, create_distribution),
    )  # fmt: skip
    bambi_family = bmb.Family(family.name, likelihood, links)
    # Bambi requires default priors before it takes ours.
    bambi_family.set_default_priors({auxiliary.name: bmb.Prior("Flat") for auxiliary in family.auxiliaries})
    return bambi_family
