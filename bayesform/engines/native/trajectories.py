"""A chain of Hamiltonian trajectories on a log-density that is close to a standard normal.

The normal's flow is an exact rotation. The rest of the gradient acts in kicks at the nodes of a Gauss-Lobatto
rule (Laskar and Robutel, 2001), so the energy error is of high order where that rest is small.
"""

from functools import cache

import numpy as np
from scipy import special

from bayesform.engines.native.compiler.kernels import load_kernel
from bayesform.engines.native.compiler.program import KERNEL_TYPE, Program

# A longer rule has a longer middle step, which is the first to become unstable.
MAX_RULE_STAGES = 5
# A quarter turn, 1.57, gives an independent draw, and a little more an antithetic one. The range breaks
# resonances.
TIMES = 1.6, 2.2
# Three quarters of a turn do the same, and go three times as far in a slow direction or a long tail.
LONG_TIMES, LONG_REPEATS = (4.2, 5.2), 3


@cache
def build_splitting(stage_count: int) -> tuple[np.ndarray, np.ndarray]:
    """The fractions of a path's time in each rotation and each kick. Both read the same backward."""
    degree = max(each for each in range(2, MAX_RULE_STAGES + 1) if stage_count % each == 0)
    rule_count, nodes = stage_count // degree, np.r_[-1.0, special.roots_jacobi(degree - 1, 1, 1)[0], 1.0]
    weights = 1 / (degree * (degree + 1) * special.eval_legendre(degree, nodes) ** 2)
    kicks = np.append(np.tile(weights[:-1], rule_count), weights[-1])
    kicks[degree:-1:degree] *= 2
    return np.tile(np.diff(nodes) / 2, rule_count) / rule_count, kicks / rule_count


class MarkovChain:
    """One chain's state and random stream. It rotates in the normal with mean `center` and sd `scale`."""

    def __init__(
        self,
        program: Program,
        position: np.ndarray,
        center: np.ndarray,
        scale: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.program, self.center, self.scale, self.rng = program, center, scale, rng
        self._states = np.zeros((3, 4 * len(position) + 1))
        self._standardized, self.position, gradient, _ = self._states[0, :-1].reshape(4, -1)
        self.position[:] = position
        self._states[0, -1], gradient[:] = program.run(position)

    def advance(
        self, out: np.ndarray, stage_count: int, long_fraction: float = 0.0, tolerance: float = 0.0
    ) -> np.ndarray:
        """Fill the rows of `out` with draws. Returns their energies, first energy errors and last ones.

        A `tolerance` of energy error frees a chain from a poor start, but its draws are then not exact.
        """
        count, size = out.shape
        inputs = self.rng.standard_exponential((count, 4)) + tolerance
        is_long, results = self.rng.random(count) < long_fraction, np.empty((count, 3))
        inputs[:, 0] = np.where(
            is_long, self.rng.uniform(*LONG_TIMES, count), self.rng.uniform(*TIMES, count)
        )
        inputs[:, 3] = np.where(is_long, LONG_REPEATS, 1)
        self.rng.standard_normal(out=out)
        self._standardized[:] = (self.position - self.center) / self.scale
        arrays = self.program.header, *build_splitting(stage_count), self.center, self.scale, *self._states
        words = np.array([size, stage_count, *(array.ctypes.data for array in arrays)])
        KERNEL_TYPE(load_kernel("run_transitions").address)(
            count, *(array.ctypes.data for array in (words, inputs, out, results))
        )
        return results.T
