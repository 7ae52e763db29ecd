"""The statistics of a sampler that builds no tree, under the names of NUTS's."""

import numpy as np

from bayesform.engines.protocol import SampleStats


def build_sample_stats(
    energies: np.ndarray, acceptance_rates: np.ndarray, step_count: int, step_size: float
) -> SampleStats:
    shape = energies.shape
    return {
        "diverging": np.zeros(shape, dtype=bool),
        "energy": energies,
        "acceptance_rate": acceptance_rates,
        "tree_depth": np.zeros(shape, dtype=np.uint64),
        "n_steps": np.full(shape, step_count, dtype=np.uint64),
        "step_size": np.full(shape, step_size),
        "reached_max_treedepth": np.zeros(shape, dtype=bool),
    }
