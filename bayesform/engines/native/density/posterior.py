"""The posterior's log-density in the unconstrained point, and the parameters at a point."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from bayesform.engines.native.compiler.graph import (
    Vector,
    as_vector,
    concatenate,
    create_buffer,
    create_input,
)
from bayesform.engines.native.compiler.program import Program
from bayesform.engines.native.density.layout import HYPERPARAMETER_ROLES, Layout
from bayesform.engines.native.density.likelihood import LikelihoodBuilder
from bayesform.engines.native.density.parameters import ParameterValues
from bayesform.engines.native.density.priors import build_log_prior, is_gaussian
from bayesform.engines.native.density.quadrature import LevelIntegrator, Quadrature
from bayesform.models.definition import Draws, ResolvedModel


class PosteriorDensity:
    """`program` gives the log-density, up to a constant, and its gradient.

    `is_quadratic` says that the log-likelihood is quadratic in the linear predictors, and
    `has_gaussian_prior` that the log prior is quadratic in the latents.
    """

    def __init__(self, model: ResolvedModel, quadrature: Quadrature | None = None) -> None:
        self.layout, self.quadrature = (
            Layout(model, (quadrature.name, quadrature.scale_name) if quadrature else None),
            quadrature,
        )
        self.uniform_count = 2 * quadrature.level_count if quadrature else 0
        self.row_count = model.row_count
        self._weights, self._smoothing = np.ones(2), np.zeros(2)
        weights, smoothing = create_buffer(self._weights), create_buffer(self._smoothing)
        self._point = create_input(self.layout.size)
        self._values = ParameterValues(self.layout, self._point)
        likelihood = LikelihoodBuilder(self._values, smoothing[:1], self._create_integrator(self._values))
        log_likelihood = likelihood.build_model(model)
        log_prior = build_log_prior(self._values, smoothing[1:])
        self._log_density = log_likelihood * weights[:1] + log_prior * weights[1:]
        # The builder sees a predictor that is only an intercept as a scalar, whatever function of it follows.
        predictors = (predictor for each in model.likelihoods for predictor in each.predictors)
        has_scalar_predictor = any(
            [term.is_intercept for term in each.terms] == [True] for each in predictors
        )
        # Several sizes times one simplex: differences over whole steps would mismeasure the curvature.
        shares_simplex = any(
            term.kind == "monotonic_slope" or (term.is_monotonic and len(term.factors) > 1)
            for term in model.terms
        )
        self.is_quadratic = likelihood.is_quadratic and not (has_scalar_predictor or shares_simplex)
        latent_parameters = (p for p in model.reported if p.role not in HYPERPARAMETER_ROLES)
        self.has_gaussian_prior = all(map(is_gaussian, latent_parameters))

    def _create_integrator(
        self, values: ParameterValues, uniforms: Vector | None = None
    ) -> LevelIntegrator | None:
        if self.quadrature is None:
            return None
        return LevelIntegrator(self.quadrature, values[self.quadrature.scale_name].vector, uniforms)

    @cached_property
    def program(self) -> Program:
        return Program.from_log_density(self._point, self._log_density)

    @cached_property
    def value_program(self) -> Program:
        return Program(self._point, self._log_density)

    @cached_property
    def parameter_program(self) -> Program:
        """From a point, followed by `uniform_count` uniform draws, to every parameter."""
        layout, model = self.layout, self.layout.model
        inputs = create_input(layout.size + self.uniform_count)
        values = ParameterValues(layout, inputs[: layout.size])
        if integrator := self._create_integrator(values, inputs[layout.size :]):
            LikelihoodBuilder(values, as_vector(0.0), integrator).build(model.likelihood, model.training_data)
        vectors = (
            integrator.effects if integrator and name == layout.integrated_name else values[name].vector
            for name in values
        )
        return Program(inputs, as_vector(0.0), concatenate(vectors))

    def split_parameters(self, values: np.ndarray) -> Draws:
        """Views by name of `parameter_program`'s results, which lie on the last axis."""
        parameters = self.layout.model.parameters.values()
        parts = np.split(values, np.cumsum([parameter.size for parameter in parameters])[:-1], axis=-1)
        return {
            p.name: part.reshape(values.shape[:-1] + p.shape)
            for p, part in zip(parameters, parts, strict=True)
        }

    @contextmanager
    def reweight(self, likelihood: float, prior: float) -> Iterator[Program]:
        """The program with its two parts weighted. No other thread may run it meanwhile."""
        self._weights[:] = likelihood, prior
        try:
            yield self.program if likelihood else self.program.select_segment(-1, 1)
        finally:
            self._weights[:] = 1.0

    @contextmanager
    def smooth_kinks(self, likelihood: float, prior: float) -> Iterator[None]:
        """Round off abs(), so that Newton's method finds a curvature. The amounts are squared distances."""
        self._smoothing[:] = likelihood, prior
        try:
            yield
        finally:
            self._smoothing[:] = 0.0
