"""Power-scaling: how far each estimate moves when the priors, or the data, count for a little more or less.

The method is that of Kallioinen, Paananen, Buerkner and Vehtari (arXiv 2107.14054), as ArviZ computes it.
"""

import numpy as np
import pandas as pd

from bayesform.outputs.context import OutputContext
from bayesform.outputs.general.loo import require_enough_draws
from bayesform.outputs.general.names import find_parameter
from bayesform.outputs.options import Names
from bayesform.outputs.registry import register_output
from bayesform.prediction.likelihood import compute_log_likelihood
from bayesform.prediction.linear import LinearPredictor
from bayesform.prediction.prior import compute_log_prior
from bayesform.prediction.prior_distributions import flatten_samples

POWERS = (0.99, 1.01)
SENSITIVITY_THRESHOLD = 0.05


def _check_names(context: OutputContext, parameters: Names = (), priors: Names = ()) -> None:
    for name in (*parameters, *priors):
        find_parameter(context.model, name)


@register_output(key="sensitivity", dry_run=_check_names)
def sensitivity(context: OutputContext, parameters: Names = (), *, priors: Names = ()) -> pd.DataFrame:
    """How far each estimate moves when the priors or the data have slightly more or less weight.

    Args:
        parameters: Those to report. By default, all but the levels of groups.
        priors: Those to scale. By default, all.
    """
    posterior = context.posterior
    require_enough_draws(posterior)
    model = posterior.model
    names = [find_parameter(model, name) for name in parameters]
    selected = [model.parameters[name] for name in names] or [
        p for p in model.reported if not p.hyperparameters
    ]
    selected = selected or model.reported
    labels = np.concatenate([np.array(p.labels, dtype=object)[p.is_free] for p in selected])
    draws = np.vstack([flatten_samples(posterior.samples[p.name]).T[p.is_free] for p in selected])
    scaled = [find_parameter(model, name) for name in priors] or list(model.parameters)
    # The prior of `1|g` is, in effect, that of its scale.
    scaled += [hyper for name in scaled for hyper in model.parameters[name].hyperparameters]
    sums = compute_log_likelihood(LinearPredictor(posterior, model.rows()), lambda values: values.sum(axis=0))
    prior = _compute_sensitivity(draws, compute_log_prior(posterior, dict.fromkeys(scaled)))
    likelihood = _compute_sensitivity(draws, np.sum([total for _, total in sums], axis=0))
    diagnosis = np.select(
        [prior < SENSITIVITY_THRESHOLD, likelihood >= SENSITIVITY_THRESHOLD],
        ["ok", "prior and data disagree"],
        "the prior decides",
    )
    table = {"prior": prior, "likelihood": likelihood, "diagnosis": diagnosis}
    return pd.DataFrame(table, pd.Index(labels, name="parameter"))


def _compute_sensitivity(draws: np.ndarray, log_density: np.ndarray) -> np.ndarray:
    from arviz_stats.base import array_stats

    if np.ptp(log_density) < 1e-9 or not len(draws):
        return np.zeros(len(draws))
    # So small a change of power leaves weights too even to need Pareto smoothing.
    lower, upper = (np.exp((power - 1) * (log_density - log_density.mean()))[None] for power in POWERS)
    return np.array(
        [
            array_stats.power_scale_sense(parameter_draws[None], lower, upper, *POWERS)
            for parameter_draws in draws
        ]
    )
