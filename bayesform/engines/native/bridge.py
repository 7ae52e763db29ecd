"""A program as a nutpie model. nutpie does not document this route; the contract tests pin it."""

from collections.abc import Callable

import numpy as np

from bayesform.engines.native.compiler.kernels import load_kernel
from bayesform.engines.native.compiler.program import Program
from bayesform.engines.nutpie_import import nutpie


def build_nutpie_model(program: Program, get_initial_position: Callable[[int], np.ndarray]) -> object:
    """Its one variable is `position`. `get_initial_position` takes a chain's seed."""
    shape = (program.input_size,)
    return nutpie.compile_pymc.CompiledPyMCModel(
        dims={}, compiled_logp_func=load_kernel("run_program"),
        compiled_expand_func=load_kernel("copy_position"),
        initial_point_func=get_initial_position, shared_data={"program": program.code}, shared_var_keys={},
        user_data=program.header, n_expanded=shape[0], shape_info=(["position"], None, [shape]),
        logp_func=None,
        expand_func=None, _n_dim=shape[0], _shapes={"position": shape}, _coords={},
    )  # fmt: skip
