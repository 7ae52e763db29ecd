"""The posterior's curvature in the latents at one point, from differences of its gradient.

So no family needs second derivatives, and no matrix has a row for each data row.
"""

from dataclasses import dataclass

import numpy as np

from bayesform.engines.native.compiler.program import Program
from bayesform.engines.native.density.posterior import PosteriorDensity
from bayesform.engines.native.geometry.partition import LatentPartition

# Steps in posterior sds for the dense block, and in prior scales for runs. A quadratic takes whole ones.
DENSE_STEP, RUN_STEP, AUXILIARY_STEP = 1e-4, 1e-6, 0.1
MAX_DISPERSION_POWER = 2.0


class CurvatureError(ArithmeticError):
    """The density or its curvature is not finite at a point."""


@dataclass(frozen=True)
class Curvature:
    """Negative Hessians and gradients in the n latents. The h rows of `basis` span the dense block.

    basis: h x h. Each row is about one posterior sd, and together they make both Hessians there diagonal.
    dense_information: h x n, the likelihood's Hessian times each row of `basis`.
    dense_precision: h, the diagonal of the prior's Hessian in that basis.
    run_information: probes x n, the likelihood's Hessian times each probe's indicator.
    run_precision: n, the diagonal of the prior's Hessian in the runs that are not pooled.
    dispersion_power: the likelihood's Hessian is proportional to the first auxiliary to about this power.
    cross_derivatives: auxiliaries x n, the change in the likelihood's gradient that the power leaves out.
    is_well_scaled: whether the basis of the differences was close enough to `basis` for them to be accurate.
    """

    point: np.ndarray
    likelihood_gradient: np.ndarray
    prior_gradient: np.ndarray
    basis: np.ndarray
    dense_information: np.ndarray
    dense_precision: np.ndarray
    run_information: np.ndarray
    run_precision: np.ndarray
    dispersion_power: float
    cross_derivatives: np.ndarray
    is_well_scaled: bool = False

    @classmethod
    def from_initial_scales(cls, density: PosteriorDensity, partition: LatentPartition) -> Curvature:
        """No information from the data, which gives the non-centered model."""
        layout = density.layout
        count, dense_count = layout.latent_count, layout.dense_count
        scales = layout.initial_scale[layout.hyperparameter_count :] / 10
        return cls(
            layout.initial_value, np.zeros(count), np.zeros(count), np.diag(scales[:dense_count]),
            np.zeros((dense_count, count)), np.ones(dense_count), np.zeros((partition.probe_count, count)),
            scales**-2, 0.0, np.zeros((len(layout.auxiliary_slots), count)),
        )  # fmt: skip


def mirror_eigenvalues(matrix: np.ndarray) -> np.ndarray:
    """The symmetric part, with negative eigenvalues made positive."""
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    return (vectors * np.abs(values)) @ vectors.T


def _compute_gradients(program: Program, point: np.ndarray, moves: np.ndarray, first: int) -> np.ndarray:
    values, gradients = program.run_batch(point + moves)
    if not np.isfinite(values).all():
        raise CurvatureError("The density is not finite near the point.")
    return gradients[:, first:]


def measure_curvature(
    density: PosteriorDensity,
    partition: LatentPartition,
    point: np.ndarray,
    basis: np.ndarray,
    draws: np.ndarray | None = None,
) -> Curvature:
    """`basis` is that of an earlier measurement. The likelihood is averaged over `draws`, if given."""
    layout = density.layout
    first, count, auxiliaries = layout.hyperparameter_count, layout.dense_count, layout.auxiliary_slots
    dense_step, run_step = (1.0, 1.0) if density.is_quadratic else (DENSE_STEP, RUN_STEP)
    run_steps = np.zeros(partition.probe_count)
    run_steps[partition.probes[count:]] = run_step * layout.initial_scale[first + count :]
    ends = np.cumsum([1, count, partition.probe_count, len(auxiliaries), bool(auxiliaries)])
    moves = np.zeros((ends[-1], layout.size))
    moves[1 : ends[1], first : first + count] = dense_step * basis
    moves[ends[1] + partition.probes[count:], np.arange(first + count, layout.size)] = run_steps[
        partition.probes[count:]
    ]
    moves[np.arange(ends[2], ends[3]), auxiliaries] = AUXILIARY_STEP
    reference = moves[min(1, ends[2] - 1)]
    moves[ends[3] :] = moves[ends[2] : ends[2] + 1] + reference
    with density.reweight(1.0, 0.0) as program:
        centers = point[None] if draws is None else draws
        gradients = sum(_compute_gradients(program, center, moves, first) for center in centers) / len(
            centers
        )
        gradient, dense, runs, crossed, both = np.split(gradients, ends[:-1])
    power = 0.0
    if auxiliaries and ends[2] > 1 and len(layout.model.likelihoods) == 1:
        before = reference[first:] @ (gradient[0] - (dense[0] if count else runs[0]))
        ratio = reference[first:] @ (crossed[0] - both[0]) / before
        power = (
            float(np.clip(np.log(ratio) / AUXILIARY_STEP, -MAX_DISPERSION_POWER, MAX_DISPERSION_POWER))
            if ratio > 0
            else 0.0
        )
        crossed[0] *= np.exp(-power * AUXILIARY_STEP)

    moves = moves[: ends[1] + 1] if len(moves) > ends[1] else np.vstack([moves, moves[0]])
    moves[:-1] *= DENSE_STEP / dense_step
    unpooled_steps = RUN_STEP * layout.initial_scale[first:]
    moves[-1, :first], moves[-1, first:] = (
        0.0,
        np.where(np.arange(len(unpooled_steps)) < count, 0.0, unpooled_steps),
    )
    with density.reweight(0.0, 1.0) as program:
        prior = _compute_gradients(program, point, moves, first)

    information = (gradient - dense) / dense_step
    data = mirror_eigenvalues(information[:, :count] @ basis.T)
    belief = mirror_eigenvalues((prior[0] - prior[1:-1])[:, :count] @ basis.T / DENSE_STEP)
    values, vectors = np.linalg.eigh(data + belief)
    whitener = vectors.T / np.sqrt(np.maximum(values, max(1e-9 * values.max(initial=0), 1e-4)))[:, None]
    fractions, vectors = np.linalg.eigh(whitener @ belief @ whitener.T)
    change = vectors.T @ whitener
    return Curvature(
        point, gradient[0], prior[0], change @ basis, change @ information, np.clip(fractions, 0, 1),
        (gradient - runs) / run_steps[:, None], np.abs(prior[0] - prior[-1]) / unpooled_steps, power,
        (crossed - gradient) / AUXILIARY_STEP, bool((np.abs(np.log(values + 1e-300)) < 3).all()),
    )  # fmt: skip
