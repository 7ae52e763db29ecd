"""Writing a measured curvature into the buffers of the change of variables."""

import numpy as np

from bayesform.engines.native.geometry.curvature import Curvature, CurvatureError, mirror_eigenvalues
from bayesform.engines.native.geometry.partition import (
    Component,
    estimate_border_cost,
    estimate_collapse_saving,
)
from bayesform.engines.native.geometry.whitening import Buffers, Whitening

# Couplings shrink by each in turn until the information is positive definite.
SHRINKAGES = (1 - 1e-7, 0.999, 0.97, 0.75, 0.4, 0.0)
# That must hold with a prior this much weaker too, as the scales vary.
LOG_PRIOR_MARGIN = 3.0
MIN_CANONICAL_CORRELATION = 0.25
MAX_COUPLED_DIRECTIONS = 60


def _get_run_diagonal(whitening: Whitening, curvature: Curvature) -> np.ndarray:
    """The information of each latent in a run, or a bound on it."""
    partition, products = whitening.partition, curvature.run_information
    diagonal = np.zeros(len(partition.probes))
    positions = np.flatnonzero(partition.probes >= 0)
    diagonal[positions] = np.abs(products[partition.probes[positions], positions])
    for component in partition.components:
        if component.is_lumped:
            probes = np.unique(partition.probes[component.positions])
            diagonal[component.positions] = np.abs(products[np.ix_(probes, component.positions)]).sum(axis=0)
    return diagonal


def _find_coupled_directions(whitening: Whitening, curvature: Curvature) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal combinations of the dense basis, by their squared canonical correlation with the runs."""
    count = whitening.layout.dense_count
    diagonal = _get_run_diagonal(whitening, curvature)[count:]
    scaled = curvature.dense_information[:, count:] / np.sqrt(diagonal + 1e-12 * diagonal.max() + 1e-300)
    correlations, directions = np.linalg.eigh(scaled @ scaled.T)
    return correlations[::-1], directions.T[::-1]


def count_coupled_directions(whitening: Whitening, curvature: Curvature) -> int:
    """All of the dense block if that is cheap, else the directions that are confounded with the runs."""
    partition, count = whitening.partition, whitening.layout.dense_count
    if not whitening.layout.runs:
        return 0
    level_count = sum(len(component.positions) for component in partition.components)
    cost = estimate_border_cost(
        count + len(partition.border_positions), level_count, len(partition.components)
    )
    can_collapse = whitening.density.is_quadratic and len(partition.components) <= 1
    if cost <= partition.budget + can_collapse * estimate_collapse_saving(level_count):
        return count
    correlations = _find_coupled_directions(whitening, curvature)[0]
    return min(int((correlations > MIN_CANONICAL_CORRELATION).sum()), MAX_COUPLED_DIRECTIONS)


def apply_curvature(whitening: Whitening, curvature: Curvature) -> None:
    """Center the change of variables on the curvature's point, with linear warps."""
    layout, density = whitening.layout, whitening.density
    hyperparameters, latents = np.split(curvature.point, [layout.hyperparameter_count])
    if whitening.warps:
        whitening.warps.set_linear(hyperparameters)
    whitening.auxiliary_center[:] = hyperparameters[layout.auxiliary_slots]
    whitening.dispersion_power[:] = curvature.dispersion_power
    whitening.origin[:] = latents
    for precision in whitening.precisions:
        positions = np.concatenate([run.positions for run in precision.runs])
        whitening.origin[positions] = precision.mean.value if precision.mean.is_constant else 0.0
    _set_prior_weights(whitening, curvature, latents - whitening.origin)
    if density.is_quadratic and not any(component.is_lumped for component in whitening.partition.components):
        _write_buffers(whitening, curvature, 1.0)
        return
    whitening.guard[:], whitening.log_dispersion[:] = np.nan, LOG_PRIOR_MARGIN
    try:
        for shrinkage in SHRINKAGES:
            _write_buffers(whitening, curvature, shrinkage)
            if np.isfinite(whitening.forward.run(np.zeros(layout.size))[0]):
                return
    finally:
        whitening.guard[:], whitening.log_dispersion[:] = 1.0, 0.0
    raise CurvatureError("The information is not positive definite.")


def _set_prior_weights(whitening: Whitening, curvature: Curvature, deviations: np.ndarray) -> None:
    """Where a pooled prior is not normal, the weights of the normal with the same gradient."""
    whitening.prior_weights[:] = 1.0
    if others := [p for p in whitening.precisions if not p.is_normal and p.mean.is_constant]:
        expected = deviations * whitening.build_prior_program(others).run(np.zeros(whitening.layout.size))[1]
        is_usable = expected * curvature.prior_gradient < 0
        whitening.prior_weights[is_usable] = -curvature.prior_gradient[is_usable] / expected[is_usable]


def _write_buffers(whitening: Whitening, curvature: Curvature, shrinkage: float) -> None:
    layout, partition = whitening.layout, whitening.partition
    count, coupled = layout.dense_count, whitening.coupled_count
    center = curvature.point[layout.hyperparameter_count :] - whitening.origin
    gradients = np.vstack([curvature.likelihood_gradient, curvature.cross_derivatives])

    change = np.eye(count)
    if 0 < coupled < count:
        change = _find_coupled_directions(whitening, curvature)[1]
        rest = change[coupled:]
        rest[:] = np.linalg.eigh(rest * curvature.dense_precision @ rest.T)[1].T @ rest
    basis = whitening.basis[:] = change @ curvature.basis
    dense_precision = change * curvature.dense_precision @ change.T
    dense_linear, dense_prior = gradients[:, :count] @ basis.T, basis @ curvature.prior_gradient[:count]

    uncoupled = whitening.uncoupled
    uncoupled.precision[:] = np.diag(dense_precision)[coupled:]
    uncoupled.information[:] = 1 - uncoupled.precision
    uncoupled.linear[:], uncoupled.prior_linear[:] = dense_linear[:, coupled:], dense_prior[coupled:]

    border, runs, size = whitening.border, partition.border_positions, whitening.border_size
    products = np.vstack(
        [change[:coupled] @ curvature.dense_information, curvature.run_information[partition.probes[runs]]]
    )
    precision, information = border.precision.reshape(size, size), border.information.reshape(size, size)
    precision[:coupled, :coupled] = dense_precision[:coupled, :coupled]
    information[:coupled, :coupled] = np.eye(coupled) - precision[:coupled, :coupled]
    information[:, coupled:] = shrinkage * products[:, runs]
    information[coupled:, :coupled] = information[:coupled, coupled:].T
    diagonal = _get_run_diagonal(whitening, curvature)
    information[range(coupled, size), range(coupled, size)] = diagonal[runs]
    border_center = np.append(np.zeros(coupled), center[runs])
    border.linear[:] = np.hstack([dense_linear[:, :coupled], gradients[:, runs]])
    border.linear[0] += information @ border_center
    border.prior_linear[:coupled] = dense_prior[:coupled]

    is_pooled = np.zeros(len(center), dtype=bool)
    for run in layout.runs:
        is_pooled[run.start : run.start + len(run.elements)] = run.is_pooled
    floor = 1e-8 / layout.initial_scale[layout.hyperparameter_count :] ** 2
    for component, buffers in zip(partition.components, whitening.components, strict=True):
        positions, size = component.positions, len(component.positions)
        buffers.center[:], buffers.linear[:] = center[positions], gradients[:, positions]
        buffers.coupling[:] = shrinkage * products[:, positions]
        buffers.precision[:size] = np.where(is_pooled, 0.0, curvature.run_precision + floor)[positions]
        buffers.prior_linear[:] = np.where(is_pooled, 0.0, curvature.prior_gradient)[positions]
        buffers.information[:size] = diagonal[positions]
        if component.is_rotated:
            _rotate(buffers, curvature.run_information[np.ix_(partition.probes[positions], positions)])
        buffers.linear[0] += buffers.information[:size] * buffers.center + border_center @ buffers.coupling
        buffers.border_linear[:] = buffers.coupling @ buffers.center
        if len(component.rows):
            values = curvature.run_information[
                partition.probes[positions[component.columns]], positions[component.rows]
            ]
            _write_off_diagonal(component, buffers, shrinkage * values)


def _rotate(buffers: Buffers, information: np.ndarray) -> None:
    buffers.information[:], vectors = np.linalg.eigh(mirror_eigenvalues(information))
    np.abs(buffers.information, out=buffers.information)
    buffers.rotation[:] = vectors.T
    for array in (buffers.center, buffers.linear, buffers.coupling):
        array[:] = array @ vectors


def _write_off_diagonal(component: Component, buffers: Buffers, values: np.ndarray) -> None:
    rows, columns, size = component.rows, component.columns, len(component.positions)
    buffers.information[component.entries] = values
    buffers.linear[0] += np.bincount(rows, values * buffers.center[columns], size)
    buffers.linear[0] += np.bincount(columns, values * buffers.center[rows], size)
