"""Choosing whether to integrate a group out, and on how many nodes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesform.distributions.support import Support
from bayesform.engines.native.density.posterior import PosteriorDensity
from bayesform.engines.native.density.quadrature import Quadrature
from bayesform.engines.native.geometry.laplace import Mode, approximate_posterior
from bayesform.models.definition import ResolvedModel
from bayesform.terms.structure import Independent
from bayesform.utils.progress import Progress

# With fewer levels, more trials a level or a smaller variance for each trial, sampling the effects is
# quicker.
# The variance is the Laplace approximation's, which is about a quarter of the true one in such designs.
MIN_LEVELS, MAX_MEAN_TRIALS, MAX_TRIALS, MIN_VARIANCE_PER_TRIAL = 100, 12, 100, 0.2
NODE_COUNTS, TRIAL_NODE_COUNT, HALF_WIDTH = (16, 24, 32, 48, 64, 96, 128), 48, 6.5
REFERENCE_NODE_COUNT, REFERENCE_HALF_WIDTH = 256, 9.0
# The largest error in the log-density, out to CHECKED_DISTANCE sds of each hyperparameter.
MAX_ERROR, CHECKED_DISTANCE = 0.003, 4.0


def _iterate_candidates(model: ResolvedModel) -> Iterator[tuple[Quadrature, float]]:
    """Group intercepts with a normal prior in a binomial model, finest first, and their trials a level."""
    likelihood, data = model.likelihoods[0], model.design_data[0]
    family, response = likelihood.family, data.response_data
    is_binomial = family.support in (Support.BINARY, Support.TRIALS) and not family.auxiliaries
    if len(model.likelihoods) > 1 or not is_binomial or response.censored is not None or response.truncation:
        return
    if likelihood.predictors[0].link == "identity" or not model.is_linear:
        return
    trials = data.weights * (1.0 if response.trials is None else response.trials)
    for term in sorted(likelihood.terms, key=lambda term: -term.width):
        parameter, block = model.parameters[term.coefficient_name], data.blocks[term.name]
        is_intercept = term.is_group and not term.factors and block.codes.shape[1] == 1
        if not (is_intercept and isinstance(parameter.structure, Independent) and term.width >= MIN_LEVELS):
            continue
        [prior, *others] = parameter.distinct_priors
        totals = np.bincount(codes := block.codes[:, 0].astype(np.int64), trials, term.width)
        is_sparse = totals.mean() <= MAX_MEAN_TRIALS and totals.max() <= MAX_TRIALS
        is_normal = not others and prior.name == "Normal" and prior.args[0] == 0
        if is_sparse and is_normal and isinstance(scale_name := prior.args[1], str):
            yield Quadrature(parameter.name, scale_name, codes, TRIAL_NODE_COUNT, HALF_WIDTH), totals.mean()


def marginalize_levels(mode: Mode, progress: Progress, *, is_retry: bool = False) -> Mode:
    """The mode of the model with a weakly informed group integrated out, or `mode` if there is none."""
    density = mode.whitening.density
    model = density.layout.model
    quadrature, mean_trials = next(_iterate_candidates(model), (None, 0.0))
    if quadrature is None or mode.curvature is None or density.quadrature:
        return mode
    values = density.split_parameters(density.parameter_program.run(mode.curvature.point)[1])
    if (
        values[quadrature.scale_name].item() ** 2 < MIN_VARIANCE_PER_TRIAL * max(mean_trials, 1.5)
        and not is_retry
    ):
        return mode
    trial = approximate_posterior(PosteriorDensity(model, quadrature), progress)
    if trial.curvature is None:
        return mode
    layout = trial.whitening.layout
    extremes = CHECKED_DISTANCE * np.eye(layout.hyperparameter_count, layout.size)
    positions = np.vstack([extremes, -extremes, np.zeros((2, layout.size))])
    positions += np.random.default_rng(0).standard_normal(positions.shape) * (
        np.arange(layout.size) >= len(extremes)
    )
    points = trial.whitening.forward.run_batch(positions)[1]
    finest = replace(quadrature, node_count=REFERENCE_NODE_COUNT, half_width=REFERENCE_HALF_WIDTH)
    reference = PosteriorDensity(model, finest).value_program.run_batch(points)[0]
    for node_count in NODE_COUNTS:
        candidate = PosteriorDensity(model, replace(quadrature, node_count=node_count))
        if np.ptp(candidate.value_program.run_batch(points)[0] - reference) < MAX_ERROR:
            return (
                trial
                if node_count == TRIAL_NODE_COUNT
                else approximate_posterior(candidate, progress, trial.curvature.point)
            )
    return mode
