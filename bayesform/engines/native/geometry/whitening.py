"""The change of variables from the sampler's position to a point, with its Jacobian.

The position is x, which `Warps` takes to the hyperparameters, then z. Near a reference point the
log-likelihood is phi (b'u - u'H u / 2) in the latents u, where phi follows the dispersion. With the prior
precision P at the present hyperparameters and L L' = phi H + P,

    u = L'^-1 (L^-1 phi b + z)

is their conditional posterior if z is standard normal. That removes funnels for weak and strong data alike.
The border is eliminated after the first component. Each further component is drawn from its margin, the
component's own factor less a term of low rank, and moves the border's conditional mean.

Any numbers in the buffers give an invertible map and so the exact posterior. Good ones give it quickly.
"""

from copy import copy
from dataclasses import dataclass

import numpy as np

from bayesform.engines.native.compiler import functions
from bayesform.engines.native.compiler.graph import (
    Vector,
    add_all,
    as_vector,
    concatenate,
    create_buffer,
    create_input,
    gather,
    scatter,
    sum_all,
)
from bayesform.engines.native.compiler.matrices import Factor, combine_rows, dot_rows, factorize
from bayesform.engines.native.compiler.program import Program
from bayesform.engines.native.compiler.sparsity import SparsePattern, build_diagonal_pattern
from bayesform.engines.native.density.parameters import ParameterValues
from bayesform.engines.native.density.posterior import PosteriorDensity
from bayesform.engines.native.density.priors import PriorPrecision, build_prior_precisions
from bayesform.engines.native.geometry.conditionals import ExactConditional, InterpolatedConditional
from bayesform.engines.native.geometry.interpolant import Interpolant, Monomial
from bayesform.engines.native.geometry.partition import Component, LatentPartition
from bayesform.engines.native.geometry.warps import Warps

MIN_INTERPOLATED_ENTRIES = 500
# Rough nanoseconds for each entry of a factor in a solve, and for each operation of a factorization.
SOLVE_COST, OPERATION_COST, GRADIENT_COST_RATIO = 1.0, 0.4, 3.0


@dataclass(frozen=True)
class Buffers:
    """The numbers of one block of m latents, in its own basis, beside a border of p.

    information, precision: the entries of H, and the part of P that does not follow the hyperparameters.
    linear: (1 + auxiliaries) x m, b and its derivative in each auxiliary. prior_linear: m, the prior's.
    coupling: p x m, the entries of H with the border. border_linear: p, this block's part of the border's b.
    """

    information: np.ndarray
    precision: np.ndarray
    linear: np.ndarray
    prior_linear: np.ndarray
    coupling: np.ndarray
    border_linear: np.ndarray
    center: np.ndarray
    rotation: np.ndarray


@dataclass(frozen=True)
class SlowDirections:
    """Along the orthonormal rows of `basis`, z scales by 1 + `stretches` and moves by [1, x] @ `shifts`."""

    basis: np.ndarray
    stretches: np.ndarray
    shifts: np.ndarray


class Whitening:
    """`forward` maps a position to its log Jacobian and point; `program` gives its log-density and gradient.

    Of the dense block's directions, the first `coupled_count` are in the border and the others stand alone.
    """

    def __init__(self, density: PosteriorDensity) -> None:
        self.density, self.layout = density, density.layout
        self._position = create_input(self.layout.size)
        self._hyperparameters = self._position[:0]
        self.warps: Warps | None = None
        if count := self.layout.hyperparameter_count:
            self.warps = Warps(self._position[:count])
            self._hyperparameters = self.warps.value
        self.precisions = build_prior_precisions(ParameterValues(self.layout, self._hyperparameters))
        # If its factors are interpolated: the map that they follow, and the chance of a draw beyond their
        # reach.
        self.exact: Whitening | None = None
        self.jump_probability = 0.0
        self._slow_directions: SlowDirections | None = None
        self.partition = LatentPartition(density, self.precisions)
        self.origin, self.prior_weights = np.zeros((2, self.layout.latent_count))
        self.basis = np.zeros((self.layout.dense_count,) * 2)
        self.auxiliary_center = np.zeros(len(self.layout.auxiliary_slots))
        self.dispersion_power, self.log_dispersion, self.guard = np.zeros(1), np.zeros(1), np.ones(1)

    def build(self, coupled_count: int) -> None:
        partition, dense_count = self.partition, self.layout.dense_count
        self.coupled_count, self.border_size = coupled_count, coupled_count + len(partition.border_positions)
        self._build_dispersion()
        self.uncoupled = self._create_buffers(dense_count - coupled_count, dense_count - coupled_count)
        self.border = self._create_buffers(self.border_size, self.border_size**2)
        self.components = [
            self._create_buffers(
                size, len(each.pattern.rows) if each.pattern else size, is_rotated=each.is_rotated
            )
            for each in partition.components
            for size in [len(each.positions)]
        ]
        self._build_programs(None)

    def interpolate(self, monomials: list[Monomial]) -> tuple[Whitening, Interpolant]:
        """A copy whose large factors are polynomials in the hyperparameters, which are still to be fitted."""
        assert self.warps is not None
        whitening, interpolant = copy(self), Interpolant(self._position, self.warps.scores, monomials)
        whitening.exact = self
        whitening._build_programs(interpolant)
        return whitening, interpolant

    def apply_slow_directions(self, directions: SlowDirections) -> Whitening:
        whitening = copy(self)
        whitening._slow_directions = directions
        whitening._build_programs(None)
        return whitening

    def _build_programs(self, interpolant: Interpolant | None) -> None:
        partition, dense_count, coupled_count = self.partition, self.layout.dense_count, self.coupled_count
        self._normals, self._next_input = self._build_normals(), 0
        self._log_jacobians = [self.warps.log_jacobian if self.warps else as_vector(0.0)]
        border, parts = self._build_coupled_latents(interpolant)
        if dense_count:
            dense = concatenate([border[:coupled_count], self._build_uncoupled_latents()])
            parts.append(
                (np.arange(dense_count), combine_rows(dense, create_buffer(self.basis), dense_count))
            )
        parts.append((partition.border_positions, border[coupled_count:]))
        latents = scatter([part for part in parts if len(part[0])], len(self.origin)) + create_buffer(
            self.origin
        )
        self._point = concatenate([self._hyperparameters, latents])
        self._log_jacobian = add_all(self._log_jacobians)
        self.forward = Program(self._position, self._log_jacobian, self._point)
        log_density = self.density.program.call_as_log_density(self._point) + self._log_jacobian
        self.program = Program.from_log_density(self._position, log_density)
        fill_cost = sum(
            self._estimate_fill_cost(each.pattern) for each in partition.components if each.pattern
        )
        self.forward.cost += fill_cost
        self.program.cost += self.density.program.cost + GRADIENT_COST_RATIO * fill_cost

    def _estimate_fill_cost(self, pattern: SparsePattern) -> float:
        """What `Program.cost` leaves out, since it takes a sparse factor to have two entries a column."""
        solve_cost = SOLVE_COST * max(len(pattern.rows) - 2 * len(pattern.order), 0)
        if self.exact:
            return solve_cost
        return solve_cost * (2 + self.border_size) + OPERATION_COST * max(
            pattern.operation_count - 3 * len(pattern.rows), 0
        )

    def build_prior_program(self, precisions: list[PriorPrecision]) -> Program:
        """From a position to the diagonal precisions of `precisions`, among the latents."""
        return Program(
            self._position,
            as_vector(0.0),
            scatter([(p.rows, p.entries) for p in precisions], len(self.origin)),
        )

    def _create_buffers(self, size: int, entry_count: int, *, is_rotated: bool = False) -> Buffers:
        shapes: tuple[int | tuple[int, int], ...] = (
            entry_count, entry_count, (1 + len(self.auxiliary_center), size), size, (self.border_size, size),
            self.border_size, size, (size * is_rotated,) * 2,
        )  # fmt: skip
        return Buffers(*map(np.zeros, shapes))

    def _build_dispersion(self) -> None:
        self._phi = self._auxiliary_terms = as_vector(1.0)
        log_phi = create_buffer(self.log_dispersion)
        if slots := self.layout.auxiliary_slots:
            changes = gather(self._hyperparameters, np.array(slots)) - create_buffer(self.auxiliary_center)
            log_phi += changes[:1] * create_buffer(self.dispersion_power)
            if not self.density.is_quadratic:
                # A location moves in proportion to what adds to it, not to its logarithm or its logit.
                is_additive, is_bounded = (
                    np.isin(slots, self.layout.find_additive_slots(is_bounded=each)) for each in (False, True)
                )
                growth = functions.expm1(changes)
                changes = functions.select(as_vector(is_additive), growth, changes)
                if is_bounded.any():
                    fraction = functions.compute_softplus_and_expit(create_buffer(self.auxiliary_center))[1]
                    changes = functions.select(
                        as_vector(is_bounded), growth / (1.0 + fraction * growth), changes
                    )
                self._auxiliary_terms = concatenate([as_vector(1.0), changes])
        self._phi = functions.exp(log_phi)

    def _build_normals(self) -> Vector:
        """z, by a map whose Jacobian is constant."""
        count = self.layout.hyperparameter_count
        normals = self._position[count:]
        if (slow := self._slow_directions) is None:
            return normals
        basis, features = create_buffer(slow.basis), concatenate([as_vector(1.0), self._position[:count]])
        amounts = dot_rows(normals, basis, normals.size) * create_buffer(slow.stretches)
        amounts += combine_rows(features, create_buffer(slow.shifts), features.size)
        return normals + combine_rows(amounts, basis, len(slow.basis))

    def _take_normals(self, count: int) -> Vector:
        self._next_input += count
        return self._normals[self._next_input - count : self._next_input]

    def _build_linear_term(
        self, buffers: Buffers, positions: np.ndarray, precisions: list[PriorPrecision]
    ) -> Vector:
        count = self._auxiliary_terms.size
        linear = self._phi * combine_rows(self._auxiliary_terms, create_buffer(buffers.linear[:count]), count)
        local = self._index_positions(positions)
        # A constant mean is in `origin` already.
        means = [
            (local[p.rows], p.entries * p.mean)
            for p in precisions
            if not p.mean.is_constant and len(p.runs) == 1
        ]
        linear += create_buffer(buffers.prior_linear)
        return linear + scatter(means, len(positions)) if means else linear

    def _index_positions(self, positions: np.ndarray) -> np.ndarray:
        local = np.zeros(len(self.origin), dtype=int)
        local[positions] = np.arange(len(positions))
        return local

    def _build_matrix(self, buffers: Buffers) -> Vector:
        """phi H, and the part of P that does not follow the hyperparameters."""
        return self._phi * create_buffer(buffers.information) + create_buffer(buffers.precision)

    def _build_prior_matrix(self, priors: list[tuple[np.ndarray, PriorPrecision]], size: int) -> Vector:
        """The rest of P. `priors` has the entry that each of a precision's values is added to, or -1."""
        parts = []
        for entries, precision in priors:
            values, is_present = precision.entries, entries >= 0
            if not precision.is_normal:
                values *= create_buffer(self.prior_weights[precision.rows[0] : precision.rows[-1] + 1])
            if not is_present.all():
                entries, values = entries[is_present], gather(values, np.flatnonzero(is_present))
            parts.append((entries, values))
        return scatter(parts, size) if parts else as_vector(0.0)

    def _build_uncoupled_latents(self) -> Vector:
        if not (size := len(self.uncoupled.center)):
            return self._position[:0]
        scales = 1.0 / functions.sqrt(self._build_matrix(self.uncoupled))
        self._log_jacobians.append(sum_all(functions.log(scales)))
        return (
            self._build_linear_term(self.uncoupled, np.arange(size), []) * scales + self._take_normals(size)
        ) * scales

    def _factorize(self, matrix: Vector, size: int, component: Component | None = None) -> Factor:
        pattern = None if component is None else component.pattern or build_diagonal_pattern(size)
        return factorize(matrix, size, create_buffer(self.guard), pattern)

    def _factorize_component(self, component: Component, buffers: Buffers) -> Factor:
        order = (
            component.positions
            if not component.pattern
            else component.positions[np.argsort(component.pattern.order)]
        )
        local, priors = self._index_positions(order), []
        for precision in component.precisions:
            rows, columns = local[precision.rows], local[precision.columns]
            pattern = component.pattern
            priors.append(
                (
                    pattern.find_entries(rows, columns) if pattern else np.where(rows == columns, rows, -1),
                    precision,
                )
            )
        matrix = self._build_matrix(buffers) + self._build_prior_matrix(priors, len(buffers.information))
        return self._factorize(matrix, len(order), component)

    def _build_coupled_latents(
        self, interpolant: Interpolant | None
    ) -> tuple[Vector, list[tuple[np.ndarray, Vector]]]:
        """The border, and each component with its positions."""
        partition, size, phi = self.partition, self.border_size, self._phi
        border, parts = self._position[:0], []
        if size:
            positions = np.concatenate([np.arange(self.coupled_count), partition.border_positions])
            local = self._index_positions(positions)
            priors = [
                (
                    np.minimum(local[p.rows], local[p.columns]) * size
                    + np.maximum(local[p.rows], local[p.columns]),
                    p,
                )
                for p in partition.border_precisions
            ]
            data_matrix, prior_matrix = (
                self._build_matrix(self.border),
                self._build_prior_matrix(priors, size**2),
            )
            linear = self._build_linear_term(self.border, positions, partition.border_precisions)
            outer = self._factorize(data_matrix + prior_matrix, size)
            if not self.components:
                border = outer.solve(outer.solve(linear) + self._take_normals(size), transpose=True)
                self._log_jacobians.append(-outer.compute_log_determinant())
        reactions = []
        for number, (component, buffers) in enumerate(
            zip(partition.components, self.components, strict=True)
        ):
            count, coupling = len(component.positions), create_buffer(buffers.coupling)
            normals = self._take_normals(count)
            exact = ExactConditional(
                self._factorize_component(component, buffers),
                self._build_linear_term(buffers, component.positions, component.precisions),
                coupling,
                phi,
                normals,
            )
            # A small component may have a scale that is poorly determined, and costs little as it is.
            is_interpolated = interpolant and len(buffers.information) >= MIN_INTERPOLATED_ENTRIES
            conditional = (
                InterpolatedConditional(exact, interpolant) if interpolant and is_interpolated else exact
            )
            self._log_jacobians.append(conditional.log_jacobian)
            shift = border
            if size:
                reduced, remainder = conditional.reduce_border(
                    data_matrix, phi * create_buffer(buffers.border_linear) + linear
                )
                schur = self._factorize(reduced + prior_matrix, size)
                if number == 0:
                    self._log_jacobians.append(-schur.compute_log_determinant())
                    shift = border = schur.solve(
                        schur.solve(remainder) + self._take_normals(size), transpose=True
                    )
                else:
                    # Andrews's square root of an identity less a matrix of low rank.
                    both = Factor(schur.entries + outer.entries, size)
                    noise = both.solve(conditional.project_normals())
                    shift = schur.solve(schur.solve(remainder) - noise, transpose=True)
                    self._log_jacobians.append(conditional.compute_log_expansion(outer, schur, both))
            latents = conditional.draw_latents(shift)
            if size and number:
                reactions.append(dot_rows(latents - create_buffer(buffers.center), coupling, count))
            if component.is_rotated:
                latents = combine_rows(latents, create_buffer(buffers.rotation), count)
            parts.append((component.positions, latents))
        if reactions:
            border -= outer.solve(outer.solve(phi * add_all(reactions)), transpose=True)
        return border, parts


def measure_roughness(program: Program, count: int, distance: float = 1.0) -> np.ndarray:
    """The distance between the gradient and a standard normal's, at `count` random positions."""
    positions = distance * np.random.default_rng(0).standard_normal((count, program.input_size))
    return np.linalg.norm(program.run_batch(positions)[1] + positions, axis=1)


def draw_initial_position(program: Program, rng: np.random.Generator) -> np.ndarray:
    """As dispersed as the posterior, so that R-hat can see chains disagree, but not far out."""
    floor = program.run(np.zeros(program.input_size))[0] - 2 * program.input_size - 20
    position = rng.standard_normal(program.input_size)
    while program.run(position)[0] < floor:
        position /= 2
    return position
