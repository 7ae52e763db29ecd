"""Small random tables with a response for every native family."""

import numpy as np
import pandas as pd


def simulate_table(seed, rows=60):
    rng = np.random.default_rng(seed)
    teams = np.array(list("pqrs"))
    first = np.resize(np.arange(4), rows)
    frame = pd.DataFrame(
        {
            "x": rng.normal(3, 1, rows),
            "z": rng.uniform(-1, 1, rows),
            "flag": rng.permutation(np.resize([0, 1], rows)),
            "f": rng.permutation(np.resize(list("abc"), rows)),
            "g": rng.permutation(np.resize(list("jklm"), rows)),
            "h": rng.permutation(np.resize(list("uvw"), rows)),
            "a": teams[first],
            "b": teams[(first + rng.integers(1, 4, rows)) % 4],
            "w": rng.uniform(0.5, 2, rows),
            "n": rng.integers(2, 6, rows),
            "real": rng.normal(4, 1, rows),
            "positive": rng.gamma(6, 0.5, rows),
            "unit": rng.beta(3, 4, rows),
            "binary": rng.integers(0, 2, rows),
            "count": rng.negative_binomial(3, 0.55, rows),
            "grade": rng.permutation(np.resize([1, 2, 3, 4], rows)),
        }
    )
    return frame.assign(
        hits=rng.binomial(frame.n, 0.35),
        cost=frame.positive * frame.binary,
        status=np.resize(["none", "right", "none", "left"], rows),
    )
