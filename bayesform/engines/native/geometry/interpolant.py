"""Polynomials in the hyperparameters, which replace costly functions of them in a change of variables."""

from itertools import combinations_with_replacement

import numpy as np

from bayesform.engines.native.compiler.graph import Vector, as_vector, concatenate, create_buffer, gather
from bayesform.engines.native.compiler.matrices import combine_rows
from bayesform.engines.native.compiler.program import Program

MAX_DEGREE = 4
# The fitted points are this much more dispersed than the posterior, and this many for each monomial.
DISPERSION, POINTS_PER_MONOMIAL = 1.3, 3

type Monomial = tuple[int, ...]
"""The index of the hyperparameter in each factor."""


def list_monomials(sds: np.ndarray, min_size: float) -> list[Monomial]:
    """The constant, the linear ones, and those whose factors' sds have a product of at least `min_size`."""
    return [
        monomial
        for degree in range(MAX_DEGREE + 1)
        for monomial in combinations_with_replacement(range(len(sds)), degree)
        if degree < 2 or np.minimum(sds[list(monomial)], 1.0).prod() >= min_size
    ]


class Interpolant:
    """`approximate` and `hold` return nodes whose numbers `fit` then writes."""

    def __init__(self, position: Vector, scores: Vector, monomials: list[Monomial]) -> None:
        """`scores` are the hyperparameters' normal scores, which follow from the start of `position`."""
        padded = concatenate([scores, as_vector(1.0)])
        factors = np.full((max(map(len, monomials)), len(monomials)), scores.size)
        for index, monomial in enumerate(monomials):
            factors[: len(monomial), index] = monomial
        self.features = as_vector(1.0)
        for indices in factors:
            self.features *= gather(padded, indices)
        self._position, self._hyperparameter_count = position, scores.size
        self._targets: list[tuple[Vector, np.ndarray]] = []

    def approximate(self, exact: Vector) -> Vector:
        self._targets.append((exact, coefficients := np.zeros((self.features.size, exact.size))))
        return combine_rows(self.features, create_buffer(coefficients), self.features.size)

    def hold(self, exact: Vector) -> Vector:
        """The constant term alone."""
        self._targets.append((exact, value := np.zeros((1, exact.size))))
        return create_buffer(value)

    def fit(self) -> None:
        """By least squares, over antithetic pairs of hyperparameters with an exactly spherical spread."""
        count, rng = self.features.size, np.random.default_rng(0)
        points = rng.standard_normal((POINTS_PER_MONOMIAL * count // 2 + 1, self._hyperparameter_count))
        points = np.linalg.qr(points)[0] * (DISPERSION * len(points) ** 0.5)
        points = np.vstack([points, -points])
        features, exact = (
            Program(self._position, as_vector(0.0), vector).select_inputs(self._hyperparameter_count)
            for vector in (self.features, concatenate(node for node, _ in self._targets))
        )
        weights = np.linalg.pinv(features.run_batch(points)[1])
        ends = np.cumsum([node.size for node, _ in self._targets])
        for point, column in zip(points, weights.T, strict=True):
            for (_, coefficients), values in zip(
                self._targets, np.split(exact.run(point)[1], ends), strict=False
            ):
                coefficients += column[: len(coefficients), None] * values
