"""Shortcuts to the executor, for tests that have no Fit."""

import numpy as np

from bayesform.outputs.context import OutputContext
from bayesform.outputs.executor import compute_requested_outputs
from bayesform.prediction.posterior import Posterior


def compute_tables(source):
    """The tables that the keys of a fit or a posterior request."""
    context = OutputContext(source) if isinstance(source, Posterior) else source._context
    return compute_requested_outputs(context).tables


def build_posterior(model, values=None, count=4):
    """Every draw is the given value, or else zero for a coefficient and one for anything else."""
    draws = {}
    for name, parameter in model.resolved.parameters.items():
        value = (values or {}).get(name, 0.0 if parameter.role in ("coefficient", "effect") else 1.0)
        draws[name] = np.broadcast_to(np.asarray(value, dtype=float), (1, count, *parameter.shape))
    return Posterior(model.resolved, draws, 1)
