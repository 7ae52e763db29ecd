"""A model with its draws: all that any analysis needs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesform.errors import BayesformError, SpecError, build_unknown_error
from bayesform.formula.node import normalize_name
from bayesform.models.definition import Draws, ResolvedModel


class DrawsError(BayesformError):
    """An error that depends on the values drawn, so a dry run cannot detect it."""


@dataclass(frozen=True, eq=False)
class Posterior:
    """`draws` holds every parameter, the fixed ones too. `seed` makes later randomness repeatable."""

    model: ResolvedModel
    draws: Draws
    seed: int
    uses_residuals: bool = True
    """Whether autocorrelated residuals are predicted from the fitted ones, rather than as a new series."""

    @property
    def shape(self) -> tuple[int, int]:
        """Chains, and draws in each."""
        chains, draws = next(iter(self.draws.values())).shape[:2]
        return chains, draws

    @property
    def sample_count(self) -> int:
        return self.shape[0] * self.shape[1]

    def thin_draws(self, max_count: int) -> Posterior:
        """At most this many samples, evenly spaced, as one chain."""
        indices = np.linspace(0, self.sample_count - 1, min(max_count, self.sample_count)).astype(int)
        return replace(self, draws={name: v[None, indices] for name, v in self.samples.items()})

    def select_response(self, name: str) -> Posterior:
        """The same draws for one response.

        Its auxiliary parameters are in `samples` without the prefix too.
        """
        by_name = {normalize_name(each.response.name): each for each in self.model.likelihoods}
        if (likelihood := by_name.get(normalize_name(str(name)))) is None:
            raise build_unknown_error("response", name, [each.response.name for each in by_name.values()])
        if len(by_name) == 1:
            return self
        model = replace(self.model, likelihoods=(likelihood,), joint_likelihoods=self.model.likelihoods)
        if "design_data" in vars(self.model):
            vars(model)["design_data"] = (self.model.design_data[self.model.likelihoods.index(likelihood)],)
        return replace(self, model=model)

    def resolve_seed(self, seed: int | None) -> int:
        """The given seed, or else the fit's."""
        return self.seed if seed is None else validate_integer(seed, "seed", 0)

    @cached_property
    def samples(self) -> dict[str, np.ndarray]:
        """The draws with the chains end to end."""
        samples = {name: values.reshape(-1, *values.shape[2:]) for name, values in self.draws.items()}
        likelihood, *others = self.model.likelihoods
        if likelihood.prefix and not others:
            names = [*(auxiliary.name for auxiliary in likelihood.family.auxiliaries), "threshold"]
            samples |= {name: samples[key] for name in names if (key := likelihood.prefix + name) in samples}
        return samples


def build_dry_run_posterior(model: ResolvedModel) -> Posterior:
    """Two placeholder draws, to validate an output's options before any sampling."""
    starts = {name: np.reshape(p.initial_value, p.shape) for name, p in model.parameters.items()}
    return Posterior(model, {name: np.stack([start, start])[None] for name, start in starts.items()}, 0)


def validate_integer(value: object, name: str, min_value: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < min_value:
        raise SpecError(f"{name} must be a whole number, {min_value} or more, not {value!r}.")
    return int(value)
