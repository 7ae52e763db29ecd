"""Averages over the group effects' uncertainty, which replace the joint density in a non-linear model's
search.

Where a coefficient multiplies group effects, as a discrimination does abilities, the joint mode has it grow
while they and their scale vanish. The average is the variational objective, whose maximum is near the mass.
"""

import numpy as np

from bayesform.engines.native.geometry.whitening import Whitening

PAIR_COUNT = 4


def needs_averaging(whitening: Whitening) -> bool:
    return bool(whitening.layout.runs) and not whitening.layout.model.is_linear


def _draw_positions(whitening: Whitening) -> np.ndarray:
    """The same antithetic pairs at every call, so that the search is deterministic."""
    positions = np.random.default_rng(0).standard_normal((PAIR_COUNT, whitening.layout.size))
    positions[:, : whitening.layout.hyperparameter_count] = 0.0
    return np.vstack([positions, -positions])


def draw_deviations(whitening: Whitening, point: np.ndarray) -> np.ndarray:
    """Draws of the runs less their mean, under `whitening`. One row of zeros if any is invalid at `point`."""
    layout = whitening.layout
    points = whitening.forward.run_batch(_draw_positions(whitening))[1]
    deviations = points - points.mean(axis=0)
    deviations[:, : layout.hyperparameter_count + layout.dense_count] = 0.0
    is_finite = np.isfinite(whitening.density.program.run_batch(point + deviations)[0]).all()
    return deviations if is_finite else np.zeros((1, layout.size))


class AveragedProfile:
    """The log-density in the hyperparameters and its gradient, averaged over draws of the latents."""

    def __init__(self, whitening: Whitening) -> None:
        self.program, self.input_size = whitening.program, whitening.layout.hyperparameter_count
        self.positions = _draw_positions(whitening)

    def run(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        self.positions[:, : self.input_size] = x
        values, gradients = self.program.run_batch(self.positions)
        return values.mean(), gradients[:, : self.input_size].mean(axis=0)

    def run_batch(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, gradients = zip(*map(self.run, inputs), strict=True)
        return np.array(values), np.array(gradients)
