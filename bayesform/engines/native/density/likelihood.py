"""The log-likelihood as a graph, over as few rows as exactness allows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from bayesform.distributions.likelihood import LikelihoodPiece, split_log_likelihood
from bayesform.distributions.links import apply_inverse_link
from bayesform.distributions.paired import PairedFamily, get_partner_rows, split_paired_likelihood
from bayesform.distributions.prior import POSITIVE
from bayesform.engines.native.compiler import functions
from bayesform.engines.native.compiler.expressions import Translator
from bayesform.engines.native.compiler.graph import Vector, add_all, as_vector, sum_all
from bayesform.engines.native.compiler.tracer import TENSORS
from bayesform.engines.native.density.autocorrelation import iterate_conditional_parameters
from bayesform.engines.native.density.chunks import iterate_chunks, join_into_cells
from bayesform.engines.native.density.least_squares import compress_least_squares
from bayesform.engines.native.density.merging import partition_rows
from bayesform.engines.native.density.parameters import ParameterValues
from bayesform.engines.native.density.predictors import LinearPredictor
from bayesform.engines.native.density.quadrature import LevelIntegrator
from bayesform.engines.native.density.row_statistics import RowStatistics, Symbols
from bayesform.engines.native.density.statistics import separate_expression
from bayesform.formula.node import Node
from bayesform.formula.simplification import ONE, make_call, make_name, negate, substitute
from bayesform.models.definition import RESIDUAL_CORRELATION, DesignData, Likelihood, ResolvedModel
from bayesform.models.latent_columns import build_imputation_piece, iterate_measurements
from bayesform.models.residual_correlation import build_copula_expression, compute_inverse_factor
from bayesform.terms.base import Predictor
from bayesform.terms.response import ResponseData

MAX_MERGED_FRACTION = 0.9


class LikelihoodBuilder:
    """`is_quadratic` says whether every piece so far is a sum of squares of linear predictors."""

    def __init__(
        self, values: ParameterValues, smoothing: Vector, integrator: LevelIntegrator | None = None
    ) -> None:
        self.values, self.smoothing, self.integrator = values, smoothing, integrator
        self.is_quadratic = True

    def build_model(self, model: ResolvedModel) -> Vector:
        pairs = zip(model.likelihoods, model.design_data, strict=True)
        total = add_all(self.build(each, data) for each, data in pairs if not each.response.measurement_error)
        for likelihood, column in model.list_imputations():
            data, symbols = model.design_data[model.likelihoods.index(likelihood)], Symbols(self.smoothing)
            parameters = self._bind_parameters(likelihood, data, symbols)
            piece = build_imputation_piece(
                likelihood, data, parameters, self._bind_latent(column.name, data, symbols)
            )
            total += self._build_piece(piece, symbols, np.ones(model.row_count))
        for column, measured, errors in iterate_measurements(model.latent_columns, model.rows()):
            scores = (self.values[column.name].vector - as_vector(measured)) * as_vector(1 / errors)
            total += sum_all(scores * scores) * -0.5
        return total + self._build_copula(model) if model.has_residual_correlation else total

    def _bind_latent(self, name: str, data: DesignData, symbols: Symbols) -> Node:
        self.is_quadratic = False
        linear = LinearPredictor.from_blocks([(self.values[name].vector, data.blocks[name])], 0.0)
        known = data.offsets[name]
        return symbols.add_predictor(linear, known if known.any() else None, bool(linear.terms))

    def _build_copula(self, model: ResolvedModel) -> Vector:
        symbols, correlations = Symbols(self.smoothing), self.values[RESIDUAL_CORRELATION].vector
        parameters = [
            {
                name: node
                for name, node in self._bind_parameters(*pair, symbols).items()
                if isinstance(node, Node)
            }
            for pair in zip(model.likelihoods, model.design_data, strict=True)
        ]
        scalars = [correlations[k : k + 1] for k in range(correlations.size)]
        inverse = compute_inverse_factor(scalars, len(parameters), functions.sqrt)
        expression = build_copula_expression(
            parameters, {key: symbols.add_scalar(value) for key, value in inverse.items()}
        )
        responses = {f"y_{k}": data.response_data.y for k, data in enumerate(model.design_data)}
        return self._build_piece(
            LikelihoodPiece(None, expression, responses), symbols, np.ones(model.row_count)
        )

    def build(self, likelihood: Likelihood, data: DesignData) -> Vector:
        symbols = Symbols(self.smoothing * self._build_residual_variance(likelihood, data))
        family, link = likelihood.family, likelihood.predictors[0].link
        parameters = self._bind_parameters(likelihood, data, symbols)
        if term := likelihood.autoregression:
            # The curvature in the coefficients follows rho, and couples rows.
            self.is_quadratic = False
            mu, sigma, y = parameters["mu"], parameters["sigma"], data.response_data.y
            assert isinstance(mu, Node) and isinstance(sigma, Node)
            pieces = [
                replace(piece, rows=rows)
                for rows, nodes in iterate_conditional_parameters(term, self.values, data, mu, sigma, symbols)
                for piece in split_log_likelihood(family, parameters | nodes, ResponseData(y[rows]))
            ]
        elif isinstance(family, PairedFamily):
            [(linear, offset)] = self._build_predictors(likelihood, data, likelihood.predictors[0])
            rows = get_partner_rows(len(data.weights))
            offset = None if offset is None else offset[rows]
            partner = symbols.add_predictor(linear.take(rows), offset, bool(linear.terms))
            pieces = split_paired_likelihood(family, parameters, partner, data.response_data.y)
        else:
            pieces = split_log_likelihood(family, parameters, data.response_data, link=link)
        return add_all(self._build_piece(piece, symbols, data.weights) for piece in pieces)

    def _bind_predictor(
        self, likelihood: Likelihood, data: DesignData, predictor: Predictor, symbols: Symbols
    ) -> list[Node]:
        """Its value on the link's scale, for each output."""
        if (form := predictor.nonlinear) is None:
            return [
                symbols.add_predictor(linear, offset, bool(linear.terms or self.integrator))
                for linear, offset in self._build_predictors(likelihood, data, predictor)
            ]
        self.is_quadratic = False
        nodes = {name: symbols.add_column(column) for name, column in data.covariates.items()}
        nodes |= {each.name: self._bind_latent(each.name, data, symbols) for each in form.latent_columns}
        for each in form.predictors:
            [nodes[each.parameter]] = self._bind_predictor(likelihood, data, each, symbols)
        return [substitute(form.expression, nodes)]

    def _bind_parameters(
        self, likelihood: Likelihood, data: DesignData, symbols: Symbols
    ) -> dict[str, Node | list[Node]]:
        family = likelihood.family
        parameters: dict[str, Node | list[Node]] = {}
        for predictor in likelihood.predictors:
            nodes = self._bind_predictor(likelihood, data, predictor, symbols)
            if family.has_categories and predictor is likelihood.predictors[0]:
                parameters["eta"] = nodes if likelihood.get_output_axis(predictor) else nodes[0]
            else:
                parameters[predictor.parameter] = apply_inverse_link(predictor.link, nodes[0])
        for auxiliary in family.auxiliaries:
            if auxiliary.simplex_size:
                logs = functions.log(self.values[likelihood.prefix + auxiliary.name].vector)
                for index, name in enumerate(auxiliary.element_names):
                    parameters[name] = make_call("exp", symbols.add_scalar(logs[index : index + 1]))
            elif auxiliary.name not in parameters:
                value = self.values[
                    likelihood.find_auxiliary_name(auxiliary.name, self.values.parameters)
                ].vector
                is_positive = auxiliary.bounds == POSITIVE
                node = symbols.add_scalar(functions.log(value) if is_positive else value)
                parameters[auxiliary.name] = make_call("exp", node) if is_positive else node
        if family.has_categories and not likelihood.get_output_axis(likelihood.predictors[0]):
            thresholds = self.values[f"{likelihood.prefix}threshold"].vector
            parameters["threshold"] = [
                symbols.add_scalar(thresholds[k : k + 1]) for k in range(thresholds.size)
            ]
        return parameters

    def _build_residual_variance(self, likelihood: Likelihood, data: DesignData) -> Vector:
        for auxiliary in likelihood.family.auxiliaries:
            if auxiliary.units and likelihood.prefix + auxiliary.name in self.values.parameters:
                return functions.raise_to_power(
                    self.values[likelihood.prefix + auxiliary.name].vector, as_vector(2.0 / auxiliary.units)
                )
        return as_vector(float(data.response_data.y.var()))

    def _build_predictors(
        self, likelihood: Likelihood, data: DesignData, predictor: Predictor
    ) -> Iterator[tuple[LinearPredictor, np.ndarray | None]]:
        """One for each output, with the offset about its mean, whose exponential then cannot overflow."""
        offset = data.offsets[predictor.parameter] if predictor.offsets else None
        shift = 0.0 if offset is None else float(offset.mean())
        axis = likelihood.get_output_axis(predictor)
        terms = [
            (term, term.compute_coefficients(self.values, TENSORS).vector)
            for term in predictor.terms
            if term.name != self.values.layout.integrated_name
        ]
        for output in range(len(axis.labels) if axis else 1):
            blocks = [
                (coefficients[output * term.width : (output + 1) * term.width], data.blocks[term.name])
                for term, coefficients in terms
            ]
            yield LinearPredictor.from_blocks(blocks, shift), None if offset is None else offset - shift

    def _build_piece(self, piece: LikelihoodPiece, symbols: Symbols, weights: np.ndarray) -> Vector:
        rows = slice(None) if piece.rows is None else piece.rows
        data = piece.data | {name: offset[rows] for name, offset in symbols.offsets.items()}
        monomials = separate_expression(piece.expression, frozenset(data))
        statistics = [RowStatistics.from_data(monomial, data, weights[rows]) for monomial in monomials]
        varying = [each for each in statistics if not each.names.isdisjoint(symbols.predictors)]
        # Without a predictor, a term needs one row for each distinct value of its data.
        total = self._sum_rows([each for each in statistics if each not in varying], {}, data, symbols)
        if self.integrator:
            self.is_quadratic = False
            return total + self.integrator.integrate(varying, data, symbols)
        names = {name for each in varying for name in each.names}
        predictors = {
            name: value.take(piece.rows) for name, value in symbols.predictors.items() if name in names
        }
        if (name := _find_least_squares(varying, symbols)) is None:
            self.is_quadratic &= not varying
        elif squares := compress_least_squares(
            predictors[name], varying[0].signed_target, varying[0].weights
        ):
            translator = Translator(symbols.scalars, symbols.smoothing)
            return total + squares * varying[0].build_factor(translator)
        return total + self._sum_rows(varying, predictors, data, symbols)

    def _sum_rows(
        self,
        statistics: list[RowStatistics],
        predictors: dict[str, LinearPredictor],
        data: Mapping[str, np.ndarray],
        symbols: Symbols,
    ) -> Vector:
        if not statistics:
            return as_vector(0.0)
        keys = {name: data[name] for each in statistics for name in sorted(each.names) if name in data}
        columns = [key for predictor in predictors.values() for term in predictor.terms for key in term.keys]
        row_count = len(statistics[0].weights)
        if partition := partition_rows(
            [*columns, *keys.values()], row_count, MAX_MERGED_FRACTION * row_count
        ):
            predictors = {name: predictor.take(partition.members) for name, predictor in predictors.items()}
            keys = {name: column[partition.members] for name, column in keys.items()}
            statistics, row_count = [each.merge(partition) for each in statistics], partition.count
        linear = {each: name for each in statistics if (name := each.get_linear_name()) in predictors}
        totals = [predictors[name].sum_weighted(each.weights) for each, name in linear.items()]
        predictors = {name: join_into_cells(each, row_count) for name, each in predictors.items()}
        for rows, chunks in iterate_chunks(predictors.values(), row_count):
            variables = symbols.scalars | {
                name: chunks.create_column(column[rows]) for name, column in keys.items()
            }
            variables |= {name: chunks.build_predictor(each.take(rows)) for name, each in predictors.items()}
            translator = Translator(variables, symbols.smoothing)
            totals += [
                each.take(rows).build_sum(translator, chunks) for each in statistics if each not in linear
            ]
        return add_all(totals)


def _find_least_squares(varying: list[RowStatistics], symbols: Symbols) -> str | None:
    """The predictor's name, if all that varies by row is one weighted (target - predictor)**2."""
    if len(varying) != 1 or (square := varying[0].monomial.square) is None or square.slope != ONE:
        return None
    if any(name not in symbols.scalars for node in varying[0].monomial.factors for name in node.names()):
        return None
    candidates = (
        name for name in symbols.predictors if square.intercept in (make_name(name), negate(make_name(name)))
    )
    return next(candidates, None)
