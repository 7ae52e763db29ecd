"""Draws from the prior, and its log-density at given draws."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from bayesform.errors import SpecError, format_list
from bayesform.models.definition import Parameter, ResolvedModel
from bayesform.models.mixtures import find_ordered_intercepts
from bayesform.prediction import prior_distributions as prior_laws
from bayesform.prediction.imputation import sample_missing_values
from bayesform.prediction.posterior import Posterior, validate_integer
from bayesform.terms.structure import (
    Independent,
    KnownCovariance,
    SparsePrecision,
    Spectral,
    Stationary,
    ZeroSum,
)
from bayesform.utils import limits

ORDERING_ROUNDS = 2000


def sample_prior(resolved: ResolvedModel, count: int = 1000, seed: int = 0) -> Posterior:
    """Independent draws, as one chain. Everything that takes a posterior takes these."""
    if resolved.joint_likelihoods:
        joint = replace(resolved, likelihoods=resolved.joint_likelihoods, joint_likelihoods=())
        return replace(sample_prior(joint, count, seed), model=resolved)
    count, seed, parameters = (
        validate_integer(count, "draws", 2),
        validate_integer(seed, "seed", 0),
        resolved.parameters,
    )
    imputed = [column.name for _, column in resolved.list_imputations()]
    if flat := [
        p.name
        for p in parameters.values()
        if p.name not in imputed and any(prior.is_improper for prior in p.distinct_priors)
    ]:
        raise SpecError(
            f"Nothing can be drawn from the flat prior on {format_list(flat)}. Give it a proper one."
        )
    limits.check_memory(count * sum(p.size for p in parameters.values()), "The prior draws", "Take fewer.")
    rng = np.random.default_rng([seed, 2])
    is_ordered = bool(find_ordered_intercepts(resolved))
    draws = _sample_ordered_mixture(resolved, count, rng) if is_ordered else _LazyDraws(resolved, count, rng)
    prior = Posterior(resolved, {name: draws[name][None] for name in parameters}, seed, uses_residuals=False)
    return sample_missing_values(prior)


def _sample_ordered_mixture(
    model: ResolvedModel, count: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """By rejection of whole draws, since an intercept's prior may depend on the slopes."""
    batches, accepted_count = [], 0
    for _ in range(ORDERING_ROUNDS):
        draws = _LazyDraws(model, count, rng)
        gaps = np.vstack(
            [np.diff([draws[name] for name in names], axis=0) for names in find_ordered_intercepts(model)]
        )
        is_accepted = (gaps > 0).all(axis=0)
        batches.append({name: draws[name][is_accepted] for name in model.parameters})
        if (accepted_count := accepted_count + int(is_accepted.sum())) >= count:
            return {
                name: np.concatenate([batch[name] for batch in batches])[:count] for name in model.parameters
            }
    raise SpecError(
        "The priors on the mixture's intercepts are almost never in rising order. Give them rising means."
    )


class _LazyDraws(dict[str, np.ndarray]):
    """Draws each parameter when it is first read, so hyperparameters come before what depends on them."""

    def __init__(self, model: ResolvedModel, count: int, rng: np.random.Generator) -> None:
        self.model, self.count, self.rng = model, count, rng

    def __missing__(self, name: str) -> np.ndarray:
        parameter, shape = self.model.parameters[name], (self.count, *self.model.parameters[name].shape)
        if correlation := prior_laws.find_correlation(self.model, name):
            roots = prior_laws.compute_correlation_roots(self[correlation])
            standard = roots @ self.rng.standard_normal((*roots.shape[:2], shape[-1]))
            if covariance := self.model.parameters[self.model.correlations[correlation][0]].known_covariance:
                standard = standard @ covariance.root_array.T
            for key, values in prior_laws.compute_correlated_effects(
                self.model, correlation, self, standard
            ).items():
                self[key] = values.reshape(self.count, *self.model.parameters[key].shape)
        elif isinstance(structure := parameter.structure, SparsePrecision):
            self.update(zip(structure.members, structure.sample(self, shape[:-1], self.rng), strict=True))
        else:
            self[name] = self._sample_uncorrelated(parameter, shape).reshape(shape)
        return self[name]

    def _sample_uncorrelated(self, parameter: Parameter, shape: tuple[int, ...]) -> np.ndarray:
        kind = parameter.priors[0].name
        if kind == "LKJ":
            return self._sample_correlations(parameter)
        if kind == "Dirichlet":
            return self.rng.dirichlet([prior.numbers[0] for prior in parameter.priors], self.count)
        match parameter.structure:
            case Spectral() as structure:
                scales = structure.compute_scales(self)
                output_axes = tuple(range(1, 1 + len(shape) - scales.ndim))
                return np.expand_dims(scales, output_axes) * self.rng.standard_normal(shape)
            case KnownCovariance() as covariance:
                return self._sample_independent(parameter).reshape(shape) @ covariance.root_array.T
            case Stationary():
                return Stationary.compute_coefficients(self.rng.uniform(-1, 1, shape))
            case ZeroSum():
                values = self._sample_independent(parameter).reshape(shape)
                return values - values.mean(axis=-1, keepdims=True)
            case Independent():
                is_ordered = self.model.has_ordered_values(parameter)
                return self._sample_ordered(parameter) if is_ordered else self._sample_independent(parameter)
        raise NotImplementedError(f"prior draws for the structure {type(parameter.structure).__name__}")

    def _sample_independent(self, parameter: Parameter) -> np.ndarray:
        values = np.tile([p.numbers[0] if p.is_fixed else np.nan for p in parameter.priors], (self.count, 1))
        for elements, distribution in prior_laws.iterate_proper_priors(parameter, self):
            values[:, elements] = distribution.sample((self.count, len(elements)), self.rng)
        return values

    def _sample_ordered(self, parameter: Parameter) -> np.ndarray:
        """The prior restricted to increasing values. Equal priors are sorted; others are redrawn."""
        values, pending = np.empty((self.count, parameter.size)), np.ones(self.count, dtype=bool)
        for _ in range(ORDERING_ROUNDS):
            proposed = self._sample_independent(parameter)
            for elements in parameter.distinct_priors.values():
                proposed[:, elements] = np.sort(proposed[:, elements], axis=1)
            accepted = pending & (np.diff(proposed, axis=1) >= 0).all(axis=1)
            values[accepted], pending = proposed[accepted], pending & ~accepted
            if not pending.any():
                return values
        raise SpecError("The priors on threshold are almost never in rising order. Give them rising means.")

    def _sample_correlations(self, parameter: Parameter) -> np.ndarray:
        """The correlations of a Wishart matrix with 2 eta + size - 1 degrees of freedom are LKJ(eta)."""
        size = prior_laws.count_correlated_effects(parameter.size)
        freedom = 2 * parameter.priors[0].numbers[0] + size - 1 - np.arange(size)
        root = np.tril(self.rng.standard_normal((self.count, size, size)), -1)
        root += np.sqrt(self.rng.chisquare(freedom, (self.count, size)))[..., None] * np.eye(size)
        root /= np.linalg.norm(root, axis=-1, keepdims=True)
        return (root @ root.mT)[:, *np.triu_indices(size, 1)]


def compute_log_prior(posterior: Posterior, names: Collection[str] | None = None) -> np.ndarray:
    """Up to a constant, for each sample: the priors whose arguments are all numbers.

    A group's levels given their scale are left out: they are the model's structure, not a prior belief.
    """
    total, samples, model = np.zeros(posterior.sample_count), posterior.samples, posterior.model
    for name in model.parameters if names is None else names:
        parameter, values = model.parameters[name], prior_laws.flatten_samples(samples[name])
        first = parameter.priors[0]
        if first.name == "LKJ":
            total += (first.numbers[0] - 1) * np.linalg.slogdet(
                prior_laws.build_correlation_matrices(values)
            )[1]
        elif first.name == "Dirichlet":
            total += np.log(values) @ [prior.numbers[0] - 1 for prior in parameter.priors]
        elif not prior_laws.find_correlation(model, name):
            for elements, distribution in prior_laws.iterate_proper_priors(parameter, samples):
                if not any(isinstance(arg, str) for arg in parameter.priors[elements[0]].args):
                    total += distribution.log_density(values[:, elements]).sum(axis=1)
    return total
