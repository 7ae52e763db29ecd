"""The transitions of Hamiltonian Monte Carlo, with the standard normal's flow integrated exactly.

A trajectory with a large energy error is repeated with smaller steps, as a delayed rejection (Modi, Barnett
and Carpenter, 2024). So a wall or a narrow tail costs time only when a chain meets it.
"""

import math
from enum import IntEnum, auto

from bayesform.engines.native.compiler.instructions import Header
from bayesform.engines.native.compiler.memory import as_floats, as_words, call_kernel
from bayesform.utils.jit import compiled

LARGE_ERROR, REFINEMENT = 3.0, 4


class Chain(IntEnum):
    """The int64 words that describe a chain. All from PROGRAM on are addresses.

    The position is CENTER + SCALE * y. A state holds y, the position, the gradient, the momentum and the
    log-density. ROTATIONS and KICKS are fractions of a trajectory's time.
    """

    DIMENSION = 0
    STAGE_COUNT = auto()
    PROGRAM = auto()
    ROTATIONS = auto()
    KICKS = auto()
    CENTER = auto()
    SCALE = auto()
    CURRENT = auto()
    PROPOSED = auto()
    REVERSED = auto()


DIMENSION, STAGE_COUNT, PROGRAM, ROTATIONS, KICKS, CENTER, SCALE, CURRENT, PROPOSED, REVERSED = map(
    int, Chain
)
INTERPRETER = int(Header.INTERPRETER)


@compiled
def _copy(size: int, out_at: int, source_at: int) -> None:
    out, source = as_floats(out_at), as_floats(source_at)
    for i in range(size):
        out[i] = source[i]


@compiled
def _kick(chain_at: int, state_at: int, time: float) -> float:
    """Returns the energy after it."""
    chain = as_words(chain_at)
    size, scale, y = chain[DIMENSION], as_floats(chain[SCALE]), as_floats(state_at)
    gradient, momentum, squares = as_floats(state_at + 16 * size), as_floats(state_at + 24 * size), 0.0
    for i in range(size):
        momentum[i] += time * (scale[i] * gradient[i] + y[i])
        squares += momentum[i] * momentum[i]
    return float(squares / 2 - y[4 * size])


@compiled
def _integrate(chain_at: int, state_at: int, start_at: int, time: float, repeat_count: int) -> float:
    """Returns the energy at the end, or infinity where the density is not finite."""
    chain = as_words(chain_at)
    size, program_at = chain[DIMENSION], chain[PROGRAM]
    center, scale, kicks = as_floats(chain[CENTER]), as_floats(chain[SCALE]), as_floats(chain[KICKS])
    y, position, momentum = (
        as_floats(state_at),
        as_floats(state_at + 8 * size),
        as_floats(state_at + 24 * size),
    )
    _copy(4 * size + 1, state_at, start_at)
    step, energy = time / repeat_count, math.inf
    for _ in range(repeat_count):
        _kick(chain_at, state_at, step * kicks[0])
        for stage in range(chain[STAGE_COUNT]):
            angle = step * as_floats(chain[ROTATIONS])[stage]
            cosine, sine = math.cos(angle), math.sin(angle)
            for i in range(size):
                y[i], momentum[i] = cosine * y[i] + sine * momentum[i], cosine * momentum[i] - sine * y[i]
            for i in range(size):
                position[i] = center[i] + scale[i] * y[i]
            interpreter = as_words(program_at)[INTERPRETER]
            if call_kernel(
                interpreter, size, state_at + 8 * size, state_at + 16 * size, state_at + 32 * size, program_at
            ):
                return math.inf
            energy = _kick(chain_at, state_at, step * kicks[stage + 1])
    return energy


def run_transitions(count: int, chain_at: int, inputs_at: int, momenta_at: int, results_at: int) -> int:
    """Each row of momenta is replaced by the position after its transition.

    A row of inputs is the time, two acceptance thresholds and the repetitions of the splitting that cover the
    time. A row of results is the energy after the transition, then the energy errors of its first and its
    last trajectory.
    """
    chain = as_words(chain_at)
    size, current_at, proposed_at = chain[DIMENSION], chain[CURRENT], chain[PROPOSED]
    for row in range(count):
        inputs, results = as_floats(inputs_at + 32 * row), as_floats(results_at + 24 * row)
        _copy(size, current_at + 24 * size, momenta_at + 8 * row * size)
        start, repeat_count = _kick(chain_at, current_at, 0.0), int(inputs[3])
        end = _integrate(chain_at, proposed_at, current_at, inputs[0], repeat_count)
        results[1] = error = end - start
        is_accepted = error < inputs[1]
        if not is_accepted and error > LARGE_ERROR:
            end = _integrate(chain_at, proposed_at, current_at, inputs[0], REFINEMENT * repeat_count)
            if end < math.inf:
                # The reverse move happens only if its first trajectory is rejected with a large error too.
                reverse_error = (
                    _integrate(chain_at, chain[REVERSED], proposed_at, -inputs[0], repeat_count) - end
                )
                if reverse_error > LARGE_ERROR:
                    ratio = (1 - math.exp(-reverse_error)) / (1 - math.exp(-error))
                    is_accepted = end - start - math.log(ratio) < inputs[2]
        results[0], results[2] = end if is_accepted else start, end - start
        if is_accepted:
            _copy(4 * size + 1, current_at, proposed_at)
        _copy(size, momenta_at + 8 * row * size, current_at + 8 * size)
    return 0
