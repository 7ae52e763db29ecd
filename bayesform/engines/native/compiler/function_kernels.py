"""Kernels for the functions that few models need, and the adapter that lets the interpreter call one.

Each takes `arguments` (count x n) and fills `results` ((1 + count) x n): the value, then each derivative.
"""

import math

import numba

from bayesform.engines.native.compiler.instructions import Word
from bayesform.engines.native.compiler.memory import as_floats, as_words
from bayesform.utils.elementary import log_gammas
from bayesform.utils.jit import Array, compiled

SIZE, M = int(Word.SIZE), int(Word.M)


@compiled
def lgamma(arguments: Array, results: Array) -> None:
    log_gammas(arguments[0], results[0], results[1])


@compiled
def sin(arguments: Array, results: Array) -> None:
    for i in range(arguments.shape[1]):
        results[0, i], results[1, i] = math.sin(arguments[0, i]), math.cos(arguments[0, i])


@compiled
def cos(arguments: Array, results: Array) -> None:
    for i in range(arguments.shape[1]):
        results[0, i], results[1, i] = math.cos(arguments[0, i]), -math.sin(arguments[0, i])


@compiled
def arctan(arguments: Array, results: Array) -> None:
    for i in range(arguments.shape[1]):
        results[0, i], results[1, i] = math.atan(arguments[0, i]), 1 / (1 + arguments[0, i] ** 2)


FUNCTION_KERNELS = {"lgamma": lgamma, "sin": sin, "cos": cos, "arctan": arctan}
# Each copy of `call_function` is compiled with its own value of this global.
function = lgamma


def call_function(instruction_at: int, results_at: int, arguments_at: int, _b_at: int, _c_at: int) -> int:
    word = as_words(instruction_at)
    arguments = numba.carray(as_floats(arguments_at), (word[M], word[SIZE]))
    function(arguments, numba.carray(as_floats(results_at), (word[M] + 1, word[SIZE])))
    return 0
