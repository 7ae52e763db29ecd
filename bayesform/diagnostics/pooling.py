"""Fits of several imputed data sets as one, whose chains are those of each data set in turn."""

from collections.abc import Sequence

import numpy as np

from bayesform.engines.protocol import Trace


def pool_traces(traces: Sequence[Trace]) -> Trace:
    """A trace that a retry lengthened is thinned, so that every data set has the same weight."""
    count = min(trace.stats["diverging"].shape[1] for trace in traces)

    def concatenate(groups: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
        return {
            name: np.concatenate([group[name][:, :: group[name].shape[1] // count] for group in groups])
            for name in groups[0]
        }

    return Trace(
        concatenate([trace.draws for trace in traces]), concatenate([trace.stats for trace in traces])
    )
