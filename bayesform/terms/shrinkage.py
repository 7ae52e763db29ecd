"""The prior structures of the regularized horseshoe and R2D2: normals whose scales share hyperparameters.

Each element's `Prior` holds all that its structure needs, so that a saved fit can rebuild it. Its arguments
are its index among the local scales, 1 / its column's sd, the noise scale (a parameter's name, or 1), the
names of the local and global parameters, and for the horseshoe that of the slab and the slab's unit.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesform.distributions.prior import Prior
from bayesform.terms.structure import Array, ArrayNamespace, Spectral, Values

HORSESHOE_ELEMENT, R2D2_ELEMENT = "HorseshoeNormal", "R2D2Normal"


@dataclass(frozen=True, eq=False)
class Shrinkage(Spectral):
    priors: Sequence[Prior]
    shape: tuple[int, ...]

    def _get_numbers(self, position: int) -> np.ndarray:
        return np.reshape([prior.args[position] for prior in self.priors], self.shape or (1,))

    def compute_scales(self, values: Values, xp: ArrayNamespace = np) -> Array:
        def read_scalar(argument: float | Prior | str) -> Array:
            return (
                values[argument][(..., *[None] * max(len(self.shape), 1))]
                if isinstance(argument, str)
                else argument
            )

        _, _, noise, local_name, global_name, *slab = self.priors[0].args
        all_locals = values[str(local_name)]
        local, shared = all_locals[..., self._get_numbers(0).astype(np.int64)], read_scalar(global_name)
        if slab:
            unregularized, max_scale = (
                local * shared * read_scalar(noise),
                xp.sqrt(read_scalar(slab[0])) * slab[1],
            )
            scales = unregularized / xp.sqrt((unregularized / max_scale) ** 2.0 + 1.0)
        else:
            total = all_locals.sum(-1)[(..., *[None] * max(len(self.shape), 1))]
            scales = xp.sqrt(local / total * shared / (1.0 - shared)) * read_scalar(noise)
        scales = scales * self._get_numbers(1)
        return scales if self.shape else scales[..., 0]

    def __str__(self) -> str:
        kind = "horseshoe" if self.priors[0].name == HORSESHOE_ELEMENT else "R2D2"
        names = ", ".join(argument for argument in self.priors[0].args if isinstance(argument, str))
        return f"Normal(0, {kind} scale from {names}), per sd of its column"
