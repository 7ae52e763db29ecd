"""The normal population of group effects: its covariance, and a quadrature rule over it."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
from scipy import special

from bayesform.errors import SpecError
from bayesform.prediction.api import Predictand
from bayesform.prediction.population import Population
from bayesform.prediction.posterior import Posterior
from bayesform.prediction.prior_distributions import bind_prior, build_correlation_matrices, flatten_samples
from bayesform.terms.base import Term
from bayesform.terms.factors import Grouping
from bayesform.terms.structure import Correlated, Independent, KnownCovariance, ZeroSum

# Gauss-Hermite nodes on each axis, by the number of effects. More effects take quasi-random points.
AXIS_NODES = {1: 24, 2: 14, 3: 8, 4: 5}
SOBOL_POINTS = 1024


class GroupDistribution:
    """The effects of `terms` for one level. `covariance` is samples x effects x effects.

    Under a known covariance, it is for a level whose entry on that matrix's diagonal is 1.
    """

    def __init__(self, posterior: Posterior, terms: Sequence[Term]) -> None:
        model, scales = posterior.model, [_get_scales(posterior, term) for term in terms]
        ends = np.cumsum([each.shape[1] for each in scales])
        self.indices = {
            term.name: np.arange(end - each.shape[1], end)
            for term, each, end in zip(terms, scales, ends, strict=True)
        }
        correlation = np.tile(np.eye(ends[-1]), (posterior.sample_count, 1, 1))
        for name, members in model.correlations.items():
            if not self.indices.keys() & set(members):
                continue
            sizes = {key: model.parameters[key].size // model.parameters[key].levels for key in members}
            targets = np.concatenate(
                [self.indices.get(key, np.full(size, -1)) for key, size in sizes.items()]
            )
            sources = np.flatnonzero(targets >= 0)
            matrices = build_correlation_matrices(flatten_samples(posterior.samples[name]))
            correlation[:, targets[sources, None], targets[sources]] = matrices[:, sources[:, None], sources]
        scale = np.hstack(scales)
        self.covariance = correlation * scale[:, :, None] * scale[:, None, :]


def _get_scales(posterior: Posterior, term: Term) -> np.ndarray:
    """Samples x effects: the standard deviation of each of the term's effects."""
    parameter = posterior.model.parameters.get(term.name)
    if parameter is None or not isinstance(
        parameter.structure, Independent | Correlated | ZeroSum | KnownCovariance
    ):
        raise SpecError(f"The levels of {term.name} are not exchangeable, so it has no single population.")
    scales = []
    for start in range(0, parameter.size, parameter.levels):
        priors = parameter.priors[start : start + parameter.levels]
        free = {prior for prior in set(priors) if not prior.is_fixed}
        if len(free) != 1 or (prior := free.pop()).name != "Normal":
            raise SpecError(
                f"This needs normal group effects, but the levels of {term.name} do not share one Normal "
                "prior. Give them one, such as Normal(0, HalfNormal(1))."
            )
        element = np.array([start + priors.index(prior)])
        sigma = bind_prior(parameter, element, posterior.samples).arguments["sigma"]
        scales.append(np.broadcast_to(sigma, (posterior.sample_count, 1)))
    return np.hstack(scales)


class _NodePopulation(Population):
    """Holds each term at its population's mean plus `roots[term] @ node`."""

    def __init__(
        self,
        source: Population,
        means: Mapping[str, np.ndarray],
        roots: Mapping[str, np.ndarray],
        node: np.ndarray,
    ) -> None:
        vars(self).update(vars(source))
        self.term_means, self.term_roots, self.node = means, roots, node

    def mean(self, term: Term) -> np.ndarray:
        if term.name not in self.term_roots:
            return super().mean(term)
        return self.term_means[term.name] + self.term_roots[term.name] @ self.node


def build_quadrature(predictand: Predictand) -> list[tuple[float, Population]]:
    """Weights and populations whose predictions sum to the integral over the `averaged` terms' effects."""
    model = predictand.model
    unneeded = set(model.family.parameter_names) - set(predictand.needed)
    skipped = {term.name for p in model.predictors if p.parameter in unneeded for term in p.terms}
    terms = [term for term in model.terms if term.name in predictand.averaged and term.name not in skipped]
    if not terms:
        return []
    if predictand.is_linear:
        return [(1.0, predictand.population)]
    for term in terms:
        has_matrix = any(isinstance(each, KnownCovariance) for each in term.get_prior_structures().values())
        if has_matrix or not isinstance(term.grouping, Grouping):
            raise SpecError(
                f"Cannot integrate over {term.name}: it needs one independent level in each row. "
                'Use group_effects="fitted".'
            )
    distribution = GroupDistribution(predictand.posterior, terms)
    values, vectors = np.linalg.eigh(distribution.covariance)
    root = vectors * np.sqrt(np.maximum(values, 0))[:, None, :]
    roots = {name: root[:, indices] for name, indices in distribution.indices.items()}
    means = {term.name: predictand.population.mean(term) for term in terms}
    return [
        (float(weight), _NodePopulation(predictand.population, means, roots, node))
        for node, weight in zip(*_build_normal_rule(root.shape[1]), strict=True)
    ]


def _build_normal_rule(dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes x `dimension`, and their weights, for an expectation over independent standard normals."""
    if dimension in AXIS_NODES:
        points, weights = np.polynomial.hermite_e.hermegauss(AXIS_NODES[dimension])
        indices = np.array(list(product(range(len(points)), repeat=dimension)))
        return points[indices], (weights / weights.sum())[indices].prod(axis=1)
    from scipy.stats import qmc

    half = special.ndtri(qmc.Sobol(dimension, rng=0).random(SOBOL_POINTS // 2))
    nodes = np.vstack([half, -half]) / np.sqrt(np.mean(half**2, axis=0))
    return nodes, np.full(len(nodes), 1 / len(nodes))
