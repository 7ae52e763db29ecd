"""Comparing each implementation of a model's log-likelihood with a hand-written one."""

import runpy

import numpy as np

from bayesform.engines.native.density.posterior import PosteriorDensity
from bayesform.outputs.general.predictions import log_likelihood
from bayesform.prediction.posterior import Posterior


def assert_log_likelihood(model, compute_expected, *, compute_latent=lambda _: 0.0, with_pymc=True):
    """`compute_expected` maps the parameters by name to each row's log-likelihood.

    `compute_latent` gives the log-density of latent values, which belongs to no row.
    """
    density = PosteriorDensity(model.resolved)
    rng, layout = np.random.default_rng(0), density.layout
    points = layout.initial_value + 0.2 * layout.initial_scale * rng.uniform(-1, 1, (3, layout.size))
    draws = density.split_parameters(density.parameter_program.run_batch(points)[1])
    samples = [{name: values[index] for name, values in draws.items()} for index in range(len(points))]
    expected = np.array([compute_expected(sample) for sample in samples])
    totals = expected.sum(axis=1) + [compute_latent(sample) for sample in samples]
    posterior = Posterior(model.resolved, {name: values[None] for name, values in draws.items()}, 0)
    np.testing.assert_allclose(log_likelihood(posterior).values[0], expected, rtol=1e-8, atol=1e-10)
    with density.reweight(1.0, 0.0) as program:
        native, gradients = program.run_batch(points)
    np.testing.assert_allclose(np.diff(native), np.diff(totals), rtol=1e-7)
    assert np.isfinite(gradients).all()
    if with_pymc:
        actual = _compute_log_likelihood(model.to_pymc(), samples[0])
        np.testing.assert_allclose(actual, totals[0], rtol=1e-7)


def assert_export_matches(model, directory):
    """The script, which reads its data from a file, has the log-likelihood of `to_pymc()`."""
    exported = runpy.run_path(str(model.export(directory / "model.py")))["model"]
    point = {name: np.full(parameter.shape, 0.4) for name, parameter in model.resolved.parameters.items()}
    actual, expected = (_compute_log_likelihood(graph, point) for graph in (exported, model.to_pymc()))
    assert np.isfinite(actual)
    np.testing.assert_allclose(actual, expected, rtol=1e-10)


def _compute_log_likelihood(graph, point):
    from pymc.model.transform.conditioning import remove_value_transforms

    graph = remove_value_transforms(graph)
    compute = graph.compile_fn(
        graph.logp(graph.observed_RVs + graph.potentials),
        inputs=graph.value_vars,
        mode="FAST_COMPILE",
        on_unused_input="ignore",
    )
    return compute({variable.name: point[variable.name] for variable in graph.value_vars})
