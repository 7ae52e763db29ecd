"""Every parameter of a likelihood, with its default prior before the check against the data."""

from dataclasses import replace
from math import hypot, log

import numpy as np

from bayesform.distributions.links import LINKS
from bayesform.distributions.prior import Prior, read_prior
from bayesform.models.definition import DesignData, Likelihood
from bayesform.models.prior_scales import (
    Scale,
    compute_centering,
    compute_column_scales,
    compute_response_scales,
)
from bayesform.terms.base import PRIOR_WIDTH, Predictor, PriorContext
from bayesform.terms.context import EvaluationContext
from bayesform.terms.moments import Moments, compute_moments, get_constant_coefficients
from bayesform.terms.parameter_builder import Axis, ParameterBuilder, Role

ROUNDING_ERROR = 1e-13


class DefaultPriors:
    """`builders` lists the likelihood's parameters. `term_builders` has each term's first, by term name."""

    def __init__(self, likelihood: Likelihood, data: DesignData, rows: EvaluationContext) -> None:
        self.likelihood, self.data, self.rows = likelihood, data, rows
        family, main, error = likelihood.family, likelihood.predictors[0], likelihood.response.error
        self.weights = data.weights
        self.moments = {
            p.parameter: compute_moments(
                p.terms, data.blocks, self.weights, family.support == "ordinal" and p in likelihood.predictors
            )
            for p in likelihood.linear_predictors
        }
        typical_error = float(rows.evaluate_vector(error).mean()) if error else 0.0
        scale, self.response_scale = compute_response_scales(
            family, main.link, data.response_data, data.offsets[family.parent], self.weights, typical_error
        )
        self.builders: list[ParameterBuilder] = []
        self.term_builders: dict[str, ParameterBuilder] = {}
        self.thresholds = self._declare_thresholds(main, scale) if family.support == "ordinal" else None
        if main.nonlinear:
            self.builders += [self.thresholds] if self.thresholds else []
        else:
            self._declare_location(main, scale)
        for predictor in likelihood.nonlinear_parameters:
            self._declare_predictor(predictor, Scale(0.0, 1.0))
        self._declare_auxiliaries()
        if term := likelihood.autoregression:
            self.builders.append(term.declare_rho(Role.AUXILIARY))
            self.builders[-1].aliases.append(f"{term.text}_rho")

    def _declare_location(self, predictor: Predictor, scale: Scale) -> None:
        """A mixture's components share their priors, and start apart, in increasing order."""
        self._declare_predictor(predictor, scale)
        names = self.likelihood.family.location_names
        if len(names) > 1 and (anchor := self.moments[predictor.parameter].anchor):
            offset = scale.size * (2 * names.index(predictor.parameter) + 1 - len(names)) / len(names)
            builder = self.term_builders[anchor.name]
            builder.initial_value = builder.initial_value + offset * get_constant_coefficients(anchor)

    def _declare_auxiliaries(self) -> None:
        predictors = {predictor.parameter: predictor for predictor in self.likelihood.predictors}
        for auxiliary in self.likelihood.family.auxiliaries:
            size = auxiliary.size * self.response_scale**auxiliary.units
            if auxiliary.component:
                location, data = predictors[auxiliary.name], self.data
                scale, self.response_scale = compute_response_scales(
                    auxiliary.component, location.link, data.response_data, data.offsets[auxiliary.name],
                    self.weights, 0.0,
                )  # fmt: skip
                self._declare_location(location, scale)
            elif auxiliary.simplex_size:
                name = self.likelihood.prefix + auxiliary.name
                axis = Axis(f"{name}_dim", tuple(str(index + 1) for index in range(auxiliary.simplex_size)))
                prior = read_prior(auxiliary.prior)
                self.builders.append(ParameterBuilder.from_priors(name, Role.SIMPLEX, (axis,), [prior]))
            elif predictor := predictors.get(auxiliary.name):
                if predictor.nonlinear:
                    continue
                offset = np.average(self.data.offsets[auxiliary.name], weights=self.weights)
                center = float(LINKS[predictor.link].forward(np.array(size)) - offset)
                self._declare_predictor(predictor, Scale(center, 1.0))
            else:
                name, prior = (
                    self.likelihood.prefix + auxiliary.name,
                    read_prior(auxiliary.prior.format(size)),
                )
                builder = ParameterBuilder.from_positive_prior(name, Role.AUXILIARY, (), prior, size)
                builder.bounds = auxiliary.bounds
                self.builders.append(builder)
        if self.likelihood.family_name == "tweedie":
            self._center_tweedie_dispersion()

    def _center_tweedie_dispersion(self) -> None:
        """phi has the response's units to the power 2 - power, so its prior is on phi / mean**(2 - power)."""
        log_mean, prefix = log(self.response_scale), self.likelihood.prefix
        if phi := next((builder for builder in self.builders if builder.name == f"{prefix}phi"), None):
            phi.initial_value = phi.initial_value * self.response_scale**0.5
            phi.initial_scale = phi.initial_scale * self.response_scale**0.5
        elif "phi" in self.moments and (anchor := self.moments["phi"].anchor):
            phi = self.term_builders[anchor.name]
            phi.initial_value = phi.initial_value + log_mean / 2
        else:
            return
        phi.priors = [replace(p, args=(p.numbers[0] + 2 * log_mean, p.args[1])) for p in phi.priors]
        phi.prior_centering[f"{prefix}power"] = np.full((len(phi.priors), 1), log_mean)

    def _declare_predictor(self, predictor: Predictor, scale: Scale) -> None:
        moments, terms = self.moments[predictor.parameter], predictor.terms
        output_axis, anchor = self.likelihood.get_output_axis(predictor), moments.anchor
        mapping, sds = centering = compute_centering(terms, moments)
        context = PriorContext(
            # With no intercept, the other terms must reach the response's level.
            scale=scale.size if moments.has_constant else hypot(scale.center, scale.size),
            prior_means={anchor.name: scale.center * get_constant_coefficients(anchor)} if anchor else {},
            column_scales=compute_column_scales(terms, moments, centering, self.data.blocks, self.weights),
            output_axes=(output_axis,) if output_axis else (),
            terms=terms,
            rows=self.rows,
            weights=self.weights,
        )
        if self.thresholds and predictor is self.likelihood.predictors[0]:
            self.builders.append(self.thresholds)
            _center_prior(
                self.thresholds, np.tile(-mapping[0], (len(self.thresholds.priors), 1)), moments, sds
            )
        elif (
            self.thresholds
            and predictor in self.likelihood.predictors
            and predictor.parameter.startswith("cs")
        ):
            is_shifted = np.arange(len(self.thresholds.priors)) + 1 == int(
                predictor.parameter.removeprefix("cs")
            )
            _center_prior(self.thresholds, np.outer(is_shifted, -mapping[0]), moments, sds)
        for term in terms:
            builders = term.declare_parameters(context)
            self.builders += builders
            self.term_builders[term.name] = builders[0]
            for builder in builders:
                builder.aliases.append(term.text + builder.name.removeprefix(term.name))
                if not term.is_intercept:
                    builder.collective_prefix = self.likelihood.get_predictor_prefix(predictor)
            if (span := moments.spans.get(term.name)) or term is anchor:
                rows = mapping[span] if span else np.zeros((term.width, len(mapping)))
                if term is anchor:
                    rows = rows + np.outer(get_constant_coefficients(term), mapping[0])
                _center_prior(builders[0], rows, moments, sds)

    def _declare_thresholds(self, predictor: Predictor, scale: Scale) -> ParameterBuilder:
        level_count = len(self.likelihood.response.levels)
        counts = np.bincount(self.data.response_data.y.astype(int), self.weights, level_count) + 0.5
        is_cumulative = self.likelihood.family.has_ordered_thresholds
        fractions = counts.cumsum() / counts.sum() if is_cumulative else counts / counts[::-1].cumsum()[::-1]
        initial_value = LINKS[predictor.link].forward(fractions[:-1]) - scale.center
        name, prior = f"{self.likelihood.prefix}threshold", Prior("Normal", (0.0 - scale.center, PRIOR_WIDTH))
        axis = Axis(f"{name}_dim", tuple(map(str, range(level_count - 1))))
        return ParameterBuilder.from_priors(name, Role.THRESHOLD, (axis,), [prior], initial_value)


def _center_prior(builder: ParameterBuilder, rows: np.ndarray, moments: Moments, sds: np.ndarray) -> None:
    """Put the prior on `rows` @ all coefficients, for each category of the response."""
    # Relative to the scales of both columns, so that what counts as rounding does not depend on units.
    row_sds = sds[moments.spans[builder.name], None] if builder.name in moments.spans else 1.0
    is_significant = (np.abs(rows * row_sds / sds) > ROUNDING_ERROR).any(axis=0).tolist()
    output_count = len(builder.priors) // len(rows)
    for name, span in moments.spans.items():
        if name != builder.name and any(is_significant[span]):
            matrix = rows[:, span]
            builder.prior_centering[name] = (
                np.kron(np.eye(output_count), matrix) if output_count > 1 else matrix
            )
