"""A component's latents given the border, from its factor or from an interpolation of what that gives.

With the precision L L', the linear term b and the coupling phi C to a border at s, the latents are
L'^-1 (L^-1 (b - phi C's) + z).
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from bayesform.engines.native.compiler import functions
from bayesform.engines.native.compiler.graph import Vector, as_vector, concatenate, gather, sum_all
from bayesform.engines.native.compiler.matrices import Factor, combine_rows, dot_rows, factorize
from bayesform.engines.native.geometry.interpolant import Interpolant


class ExactConditional:
    def __init__(
        self, factor: Factor, linear: Vector, coupling: Vector, phi: Vector, normals: Vector
    ) -> None:
        self.factor, self.coupling, self.phi, self.normals = factor, coupling, phi, normals
        self.solved, self.log_jacobian = factor.solve(linear), -factor.compute_log_determinant()
        self.projected = factor.solve(coupling) if coupling.size else coupling

    def reduce_border(self, matrix: Vector, linear: Vector) -> tuple[Vector, Vector]:
        """The border's precision and linear term, with the component integrated out."""
        phi, projected, count = self.phi, self.projected, self.normals.size
        return (
            matrix - phi * phi * dot_rows(projected, projected, count),
            linear - phi * dot_rows(self.solved, projected, count),
        )

    def project_normals(self) -> Vector:
        """phi C L'^-1 z."""
        return self.phi * dot_rows(self.normals, self.projected, self.normals.size)

    def compute_log_expansion(self, outer: Factor, schur: Factor, both: Factor) -> Vector:
        """The log Jacobian of drawing the component from its margin, with `schur` reduced from `outer`."""
        return outer.compute_log_determinant() - schur.compute_log_determinant()

    def draw_latents(self, border: Vector) -> Vector:
        solved = self.solved
        if border.size:
            solved -= combine_rows(self.phi * border, self.projected, border.size)
        return self.factor.solve(solved + self.normals, transpose=True)


class InterpolatedConditional:
    """The same with one solve and no factorization. The map is still triangular, so its Jacobian is exact."""

    def __init__(self, exact: ExactConditional, interpolant: Interpolant) -> None:
        self.exact, self.interpolant = exact, interpolant
        entries, count, pattern = exact.factor.entries, exact.normals.size, exact.factor.pattern
        assert pattern is not None
        is_border_narrow = exact.coupling.size <= entries.size / 2
        self._follow_responses = interpolant.approximate if is_border_narrow else interpolant.hold
        # As log pivots and a unit triangle, which stay bounded where a scale vanishes.
        log_scales = interpolant.approximate(-functions.log(entries[:count]))
        self.log_jacobian, self.noise = sum_all(log_scales), exact.normals * functions.exp(log_scales)
        if entries.size > count:
            ratios = entries[count:] * gather(
                1.0 / entries[:count], np.argsort(pattern.order)[pattern.columns[count:]]
            )
            triangle = interpolant.approximate(concatenate([as_vector(np.ones(count)), ratios]))
            self.noise = replace(exact.factor, entries=triangle).solve(self.noise, transpose=True)

    def reduce_border(self, matrix: Vector, linear: Vector) -> tuple[Vector, Vector]:
        # The differences are interpolated, since their terms nearly cancel.
        reduced, remainder = self.exact.reduce_border(matrix, linear)
        return self.interpolant.approximate(reduced), self.interpolant.approximate(remainder)

    def project_normals(self) -> Vector:
        return self.exact.phi * dot_rows(self.noise, self.exact.coupling, self.noise.size)

    def compute_log_expansion(self, outer: Factor, schur: Factor, both: Factor) -> Vector:
        """By the determinant lemma, since the identity of the exact factors holds only roughly."""
        size = outer.dimension
        products = self._follow_responses(dot_rows(self._responses, self.exact.coupling, self.noise.size))
        rows = schur.solve(both.solve(self.exact.phi * products), transpose=True) + np.eye(size)
        return factorize(dot_rows(rows, rows, size), size, as_vector(1.0)).compute_log_determinant()

    @cached_property
    def _responses(self) -> Vector:
        """How the latents' mean falls with each element of the border."""
        return self.exact.phi * self.exact.factor.solve(self.exact.projected, transpose=True)

    def draw_latents(self, border: Vector) -> Vector:
        exact = self.exact
        latents = self.noise + self.interpolant.approximate(exact.factor.solve(exact.solved, transpose=True))
        if not border.size:
            return latents
        return latents - combine_rows(border, self._follow_responses(self._responses), border.size)
