"""Compiling each kernel on its first use, so that a model pays only for those that it needs."""

import inspect
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from types import FunctionType

from numba import cfunc
from numba.core.ccallback import CFunc

from bayesform.distributions.special import SPECIAL_FUNCTIONS
from bayesform.engines.native.compiler import (
    algebra_kernels,
    function_kernels,
    interpreter,
    supernode_kernels,
    trajectory_kernel,
)
from bayesform.engines.native.compiler.memory import SIGNATURE
from bayesform.utils.compilation import compile_cached
from bayesform.utils.jit import FAST_MATH

SHARED_SOURCES = [Path(__file__).with_name(name) for name in ("instructions.py", "memory.py", "kernels.py")]
KERNEL_GROUPS: dict[str, tuple[Callable[..., int], ...]] = {
    "the native engine": (interpreter.run_program, interpreter.run_batch, interpreter.copy_position),
    "dense linear algebra": (algebra_kernels.run_dense_algebra,),
    "sparse linear algebra": (algebra_kernels.run_sparse_algebra,),
    "supernodal linear algebra": (supernode_kernels.run_supernode_algebra,),
    "Hamiltonian Monte Carlo": (trajectory_kernel.run_transitions,),
}


def _compile(
    description: str, functions: tuple[Callable[..., int], ...], sources: Iterable[Path] = ()
) -> dict[str, CFunc]:
    def build(use_cache: bool) -> dict[str, CFunc]:
        decorate = cfunc(SIGNATURE, cache=use_cache, error_model="numpy", fastmath=FAST_MATH)
        return {function.__name__: decorate(function) for function in functions}

    return compile_cached(
        description, [*SHARED_SOURCES, Path(inspect.getfile(functions[0])), *sources], build
    )


@cache
def _load_group(description: str) -> dict[str, CFunc]:
    return _compile(description, KERNEL_GROUPS[description])


@cache
def load_kernel(name: str) -> CFunc:
    [description] = (key for key, group in KERNEL_GROUPS.items() if name in [f.__name__ for f in group])
    return _load_group(description)[name]


@cache
def load_special_kernel(name: str) -> CFunc:
    kernel = function_kernels.FUNCTION_KERNELS.get(name) or SPECIAL_FUNCTIONS[name].load_kernel()
    # A copy with other globals, since Numba cannot cache a closure over a compiled function.
    template = function_kernels.call_function
    adapter = FunctionType(template.__code__, template.__globals__ | {"function": kernel})
    adapter.__name__ = adapter.__qualname__ = f"call_{name}"
    source = Path(inspect.getfile(inspect.unwrap(kernel)))
    sources = source.parent.glob("*.py") if name in SPECIAL_FUNCTIONS else ()
    return _compile(f"the function {name}", (adapter,), sources)[adapter.__name__]
