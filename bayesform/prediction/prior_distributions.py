"""The distribution of each prior, for prior draws, unseen levels and power-scaling."""

from collections.abc import Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from bayesform.distributions.bound import BoundDistribution
from bayesform.distributions.prior import DISTRIBUTIONS
from bayesform.models.definition import ModelDefinition, Parameter

type Samples = Mapping[str, np.ndarray]


class BoundPrior:
    """A scalar prior with values for its arguments."""

    def __init__(self, name: str, arguments: Sequence[np.ndarray | float]) -> None:
        self.definition = definition = DISTRIBUTIONS[name]
        assert definition.distribution is not None
        self.arguments = dict(zip(definition.arguments, map(np.asarray, arguments), strict=True))
        self.bound = BoundDistribution(definition.distribution, self.arguments)

    @property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = map(np.asarray, self.definition.support)
        return self.arguments.get("lower", lower), self.arguments.get("upper", upper)

    def log_density(self, values: np.ndarray) -> np.ndarray:
        (lower, upper), log_density = self._bounds, self.bound.log_density(values)
        if self.definition.is_truncated:
            log_density = log_density - self.bound.compute_log_mass(lower, upper)
        return np.where((values < lower) | (values > upper), -np.inf, log_density)

    def sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        if self.definition.is_truncated:
            return self.bound.sample_within(*self._bounds, shape, rng)
        return self.bound.sample(shape, rng)

    def compute_center(self) -> np.ndarray:
        """The mean, or the median of a distribution that has none."""
        if self.definition.is_truncated:
            return self.bound.compute_mean_within(*self._bounds)
        mean = self.bound.compute_mean() if self.bound.distribution.mean else np.array(np.nan)
        if np.isfinite(mean).all():
            return mean
        halves = np.full(self.bound.broadcast_shape(), 0.5)
        return np.where(np.isfinite(mean), mean, self.bound.invert_cdf(halves, *self._bounds))


# The scalar priors that can be sampled.
PROPER_PRIORS = tuple(name for name, prior in DISTRIBUTIONS.items() if prior.distribution and prior.is_proper)


def flatten_samples(values: np.ndarray) -> np.ndarray:
    """Samples x elements."""
    return values.reshape(len(values), -1)


def bind_prior(parameter: Parameter, elements: np.ndarray, samples: Samples) -> BoundPrior:
    """The prior that flat `elements` share. Its arguments broadcast to samples x elements."""
    prior, rows = parameter.priors[elements[0]], elements // parameter.levels
    args: list[np.ndarray | float] = [
        flatten_samples(samples[arg])[:, rows] if isinstance(arg, str) else cast("float", arg)
        for arg in prior.args
    ]
    for other, matrix in parameter.prior_centering.items():
        if (shift := np.array(matrix)[elements]).any():
            index = list(prior.arguments).index(str(DISTRIBUTIONS[prior.name].location))
            args[index] = args[index] - flatten_samples(samples[other]) @ shift.T
    return BoundPrior(prior.name, args)


def iterate_proper_priors(parameter: Parameter, samples: Samples) -> Iterator[tuple[np.ndarray, BoundPrior]]:
    """Each set of elements that is neither fixed nor flat, with its distribution."""
    for prior, elements in parameter.distinct_priors.items():
        if prior.name in PROPER_PRIORS:
            yield elements, bind_prior(parameter, elements, samples)


def find_correlation(model: ModelDefinition, name: str) -> str | None:
    """The correlation parameter that ties this effect to others, if any."""
    return next((key for key, members in model.correlations.items() if name in members), None)


def count_correlated_effects(pair_count: int) -> int:
    return int(np.sqrt(2 * pair_count)) + 1


def build_correlation_matrices(pairs: np.ndarray) -> np.ndarray:
    """Samples x pairs, the upper triangle by rows, as samples x size x size."""
    size = count_correlated_effects(pairs.shape[1])
    matrices, (upper, lower) = np.tile(np.eye(size), (len(pairs), 1, 1)), np.triu_indices(size, 1)
    matrices[:, upper, lower] = matrices[:, lower, upper] = pairs
    return matrices


def compute_correlation_roots(pairs: np.ndarray) -> np.ndarray:
    """Square roots of the matrices. Unlike Cholesky factors, they exist for a correlation of 1."""
    values, vectors = np.linalg.eigh(build_correlation_matrices(pairs))
    return vectors * np.sqrt(np.maximum(values, 0))[:, None, :]


def compute_correlated_effects(
    model: ModelDefinition, correlation: str, samples: Samples, standard: np.ndarray
) -> dict[str, np.ndarray]:
    """Correlated standard normals, samples x effects x levels, as each member's effects in that form."""
    effects, start = {}, 0
    for name in model.correlations[correlation]:
        member = model.parameters[name]
        columns = [
            normal.arguments["mu"] + normal.arguments["sigma"] * standard[:, start + row]
            for row, first in enumerate(range(0, member.size, member.shape[-1]))
            for normal in [bind_prior(member, np.array([first]), samples)]
        ]
        effects[name], start = np.stack(columns, axis=1), start + len(columns)
    return effects
