"""The values that mi() imputes: their prior draws, and their estimates as data. Also pooled fits."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesform.errors import SpecError
from bayesform.models.imputations import split_imputations
from bayesform.prediction.linear import LinearPredictor
from bayesform.prediction.population import Population
from bayesform.prediction.posterior import Posterior
from bayesform.prediction.response import sample_joint_response
from bayesform.terms.context import EvaluationContext
from bayesform.terms.latent import LatentColumn
from bayesform.utils import limits


def sample_missing_values(prior: Posterior, population: Population | None = None) -> Posterior:
    """`prior` with the missing values drawn from their own formulas, each after those that it reads."""
    model = prior.model
    for index, (likelihood, column) in enumerate(model.list_imputations()):
        if not len(rows := model.rows(model.rows().frame[column.find_rows(model.rows())])):
            continue
        selected = prior.select_response(likelihood.response.name)
        if population is not None:
            population = Population(selected, population.new_levels, population.confirmed, population.seed)
        parameters = LinearPredictor(selected, rows, population).parameters(slice(0, len(rows)))
        values = sample_joint_response(selected, parameters, [prior.seed, 5, index])
        prior = replace(prior, draws=prior.draws | {column.name: values.T[None]})
    return prior


def sample_new_latent_values(
    posterior: Posterior, rows: EvaluationContext, population: Population
) -> tuple[Posterior, EvaluationContext]:
    """For rows outside the training data, one draw of each gap and true value in each sample.

    The mean of a row's likelihood over the samples then integrates those values out.
    """
    likelihoods = posterior.model.joint_likelihoods or posterior.model.likelihoods
    if not (own := posterior.model.latent_columns) or any(column.is_marked(rows) for column in own):
        return posterior, rows
    limits.check_memory(len(rows) * posterior.sample_count, "The rows' unknown values", "Score fewer rows.")
    model = replace(posterior.model, likelihoods=likelihoods, joint_likelihoods=())
    columns = model.latent_columns
    markers = {name: values for each in columns for name, values in each.build_marker_columns(rows).items()}
    model, rng = (
        replace(model, frame=rows.frame.assign(**markers)),
        np.random.default_rng([population.seed, 6]),
    )
    draws = {name: values[None] for name, values in Posterior(model, posterior.draws, 0).samples.items()}
    draws |= {
        each.name: _sample_true_values(posterior, each, rows, rng)[None] for each in columns if each.error
    }
    draws = sample_missing_values(Posterior(model, draws, population.seed), population).draws
    return replace(posterior, draws=draws), model.rows()


def _sample_true_values(
    posterior: Posterior, column: LatentColumn, rows: EvaluationContext, rng: np.random.Generator
) -> np.ndarray:
    """Samples x rows, given the measurements and the normal distribution of the true values."""
    prior, *others = posterior.model.parameters[column.name].distinct_priors
    if others or prior.name != "Normal":
        raise SpecError(
            f"New rows can be scored only if {column.name} has the normal prior of me(). Use loo()."
        )
    mean, sd = (posterior.samples[x][:, None] if isinstance(x, str) else np.asarray(x) for x in prior.args)
    measured, errors = column.read_measurements(rows)
    variance, shape = 1 / (sd**-2.0 + errors**-2), (posterior.sample_count, len(rows))
    return rng.normal(variance * (mean / sd**2 + measured / errors**2), np.sqrt(variance), shape)


def fill_imputed_values(posterior: Posterior, frame: pd.DataFrame) -> pd.DataFrame:
    """Training rows with the posterior mean in each gap of mi(), as a basis for scenarios."""
    for column in posterior.model.latent_columns:
        if not column.is_marked(rows := posterior.model.rows(frame)):
            continue
        if (is_missing := np.isnan(values := rows.evaluate_unchecked(column.value))).any():
            means = posterior.samples[column.name].mean(axis=0)[column.split_values(rows)[0]]
            frame = frame.assign(**{column.value.value: np.where(is_missing, means, values)})
    return frame


def compute_measurement_densities(linear: LinearPredictor, chunk: slice) -> np.ndarray:
    """Rows x samples: the log-density of each value of the response mi(x, sd), given its true value."""
    column = linear.model.response.latent_column
    measured, errors = (values[chunk, None] for values in column.read_measurements(linear.rows))
    true_values = linear.posterior.samples[column.name].T[column.split_values(linear.rows)[0][chunk]]
    return -0.5 * ((measured - true_values) / errors) ** 2 - np.log(errors * np.sqrt(2 * np.pi))


def split_pooled_posterior(posterior: Posterior) -> list[Posterior]:
    """Each imputed data set with its own chains."""
    if (count := posterior.model.imputation_count) == 1:
        return [posterior]
    size = max(posterior.shape[0] // count, 1)
    # A dry run has one chain, which stands for all.
    starts = (index * size % posterior.shape[0] for index in range(count))
    return [
        Posterior(
            model, {name: x[start : start + size] for name, x in posterior.draws.items()}, posterior.seed
        )
        for start, model in zip(starts, split_imputations(posterior.model), strict=True)
    ]
