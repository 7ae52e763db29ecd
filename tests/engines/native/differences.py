"""Central differences of a program."""

import numpy as np


def compute_differences(program, position, part):
    """In each element of `position`, of the program's scalar if `part` is 0, or of its vector if it is 1."""
    moves = 1e-5 * np.eye(len(position))
    return (program.run_batch(position + moves)[part] - program.run_batch(position - moves)[part]) / 2e-5
