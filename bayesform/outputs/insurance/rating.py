"""A multiplicative model's mean as a base rate times a relativity for each rating factor."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from bayesform.errors import SpecError
from bayesform.models.definition import ResolvedModel
from bayesform.outputs.insurance.pairing import LevelOptions, build_severity_predictand
from bayesform.outputs.insurance.portfolio import is_multiplicative
from bayesform.outputs.insurance.rating_factors import Component, Levels, RatingFactor
from bayesform.prediction.api import Predictand
from bayesform.prediction.posterior import Posterior

TABULATED = LevelOptions("sample", True)
BATCH_LEVELS = 500


def list_components(model: ResolvedModel, model_index: int) -> list[Component]:
    """The terms and offsets that vary by policy, without the exposure of the first model."""
    model.require_linear("A tariff")
    main = model.predictors[0]
    if not is_multiplicative(model):
        reason = f"has the {main.link} link"
        if model.response.is_truncated:
            reason = "is truncated"
        elif not model.family.scales_response or (model.family.hurdle and model.family.support == "count"):
            reason = "has a mean that is not proportional to its main parameter"
        elif len(model.predictors) > 1 and main.link == ("identity" if model.family.models_log else "log"):
            reason = f"has a formula for {model.predictors[1].parameter}, which moves its mean"
        raise SpecError(
            f"A tariff needs terms that multiply the mean, but the {model.family.name} model of "
            f"'{model.response.name}' {reason}. Use poisson, gamma or tweedie with link='log'."
        )
    components = [Component(model_index, term) for term in main.terms if not term.is_intercept]
    offsets, exposure = list(main.offsets), model.spec.exposure
    if model_index == 0 and exposure:
        offsets = [n for n in offsets if not (n.calls("log", "np.log") and n.args[0].value == exposure)]
    elif model_index == 0 and main.link == "log":
        offsets = []
    components += [Component(model_index, node) for node in offsets]
    for component in components if model_index == 0 else ():
        if any(exposure in node.names() for node in component.nodes):
            raise SpecError(
                f"Cannot tabulate {component.name}: a tariff is proportional to the exposure '{exposure}'. "
                f"Use offset(log({exposure}))."
            )
    return components


class RatingModel:
    """One fit's part of a tariff. `frequency` is given if this is a severity model.

    The mean of a product is the product of the means only for uncorrelated draws. Each factor is therefore
    centered, draw by draw, on the portfolio's average, which leaves factors nearly uncorrelated, and
    averaged jointly with the portfolio's rate.
    """

    def __init__(
        self,
        posterior: Posterior,
        frequency: ResolvedModel | None,
        tables: Sequence[tuple[RatingFactor, Levels]],
    ) -> None:
        self.posterior, self.frequency = posterior, frequency
        model, samples = posterior.model, posterior.samples
        self._models = {f.name: f.restrict_model(model, int(frequency is not None)) for f, _ in tables}
        family, zeros = model.family, np.zeros(posterior.sample_count)
        self.centers = {factor.name: zeros for factor, _ in tables}
        for factor, levels in tables:
            if predictand := self._build_predictand(factor, TABULATED):
                weights = levels.exposure / levels.exposure.sum()
                chunks = predictand.chunks(predictand.rows(levels.frame, {"na": None}), np.asarray)
                self.centers[factor.name] = sum((weights[chunk] @ part for chunk, part in chunks), zeros)
        intercepts = [samples[term.name] for term in model.predictors[0].terms if term.is_intercept]
        eta = sum([*intercepts, *self.centers.values()], zeros)
        auxiliaries = {aux.name: samples[aux.name] for aux in family.auxiliaries if aux.name in samples}
        self.rate_draws = family.mean(
            **{family.parent: eta if family.models_log else np.exp(eta)}, **auxiliaries
        )

    def has_factor(self, factor: RatingFactor) -> bool:
        return self._models[factor.name] is not None

    def _build_predictand(self, factor: RatingFactor, options: LevelOptions) -> Predictand | None:
        if (model := self._models[factor.name]) is None:
            return None
        posterior = Posterior(model, self.posterior.draws, self.posterior.seed)
        if self.frequency:
            return build_severity_predictand(posterior, self.frequency, options, "link")
        return Predictand(
            posterior, kind="link", new_levels=options.new_levels, confirm_new=options.confirm_new
        )

    def reduce_draws(
        self,
        factor: RatingFactor,
        frame: pd.DataFrame,
        options: LevelOptions,
        transform: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> np.ndarray:
        """`transform` of the factor's centered multipliers, rows x samples."""
        if (predictand := self._build_predictand(factor, options)) is None:
            ones = transform(np.ones((1, self.posterior.sample_count)))
            return np.broadcast_to(ones, (len(frame), *ones.shape[1:]))
        rows, center = predictand.rows(frame, {"na": None}), self.centers[factor.name]
        return predictand.reduce_rows(rows, lambda eta: transform(np.exp(eta - center)))

    def average_draws(self, draws: np.ndarray) -> np.ndarray:
        """The relativities: the mean rate with these multipliers, over the mean rate without them."""
        return draws @ (self.rate_draws / self.rate_draws.sum())
