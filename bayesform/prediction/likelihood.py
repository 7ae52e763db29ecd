"""Each row's log-likelihood under each draw, with its weight, censoring and truncation."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from bayesform.distributions.expressions import FUNCTIONS, evaluate_expression
from bayesform.distributions.likelihood import LikelihoodPiece, split_log_likelihood
from bayesform.distributions.links import apply_inverse_link
from bayesform.distributions.paired import PairedFamily, split_paired_likelihood
from bayesform.formula.node import Node
from bayesform.formula.numeric import NumericExpression
from bayesform.formula.simplification import make_name
from bayesform.models.definition import RESIDUAL_CORRELATION, ResolvedModel
from bayesform.models.imputations import reject_pooled_rows
from bayesform.models.paired_rows import check_paired_rows
from bayesform.models.residual_correlation import build_copula_expression, compute_inverse_factor
from bayesform.prediction.imputation import compute_measurement_densities, sample_new_latent_values
from bayesform.prediction.linear import LeftOutPredictor, LinearPredictor
from bayesform.prediction.new_rows import read_new_rows
from bayesform.prediction.population import Population
from bayesform.prediction.posterior import Posterior
from bayesform.prediction.threads import map_in_threads
from bayesform.terms.context import EvaluationContext
from bayesform.terms.response import ResponseData, read_response


def read_observed_rows(
    model: ResolvedModel, data: Any, read: Mapping[str, Any] | None = None
) -> EvaluationContext:
    """Rows with their response. Incomplete ones are dropped if the fit dropped its own."""
    # A gap in one response's predictor is drawn from another's formula.
    likelihoods = (model.latent_columns and model.joint_likelihoods) or model.likelihoods
    columns = [name for each in likelihoods for name in each.response.columns()]
    columns += [name for each in likelihoods for p in each.predictors for name in p.columns()]
    columns += [
        name for each in likelihoods for c in each.latent_predictors if c.error for name in c.error.names()
    ]
    columns += [name for each in likelihoods for name in each.list_series_columns()]
    return read_new_rows(
        model, data, list(dict.fromkeys(columns)), read, may_drop=model.spec.missing == "drop"
    )


class PointwiseLikelihood:
    """Unweighted log-likelihoods from the linear predictors, which keeps far tails accurate."""

    def __init__(self, linear: LinearPredictor, observed: ResponseData) -> None:
        reject_pooled_rows(linear.rows.frame)
        self.linear = linear
        model, samples = linear.model, linear.posterior.samples
        family, main = model.family, model.predictors[0]
        self.shared_values = family.select_shared_values(samples)
        nodes: dict[str, Node | Sequence[Node]] = {name: make_name(name) for name in self.shared_values}
        if axis := model.get_output_axis(main):
            nodes["eta"] = [make_name(f"eta {index}") for index in range(len(axis.labels))]
        elif family.has_categories:
            thresholds = {f"threshold {k}": values for k, values in enumerate(samples["threshold"].T)}
            self.shared_values |= thresholds
            nodes |= {
                "eta": make_name(f"eta {main.parameter}"),
                "threshold": list(map(make_name, thresholds)),
            }
        for predictor in model.predictors[family.has_categories :]:
            nodes[predictor.parameter] = apply_inverse_link(
                predictor.link, make_name(f"eta {predictor.parameter}")
            )
        if model.likelihood.autoregression:
            nodes = {name: make_name(name) for name in family.parameter_names}
        if isinstance(family, PairedFamily):
            check_paired_rows(linear.rows.frame)
            pieces = split_paired_likelihood(family, nodes, make_name("eta partner"), observed.y)
        else:
            pieces = split_log_likelihood(family, nodes, observed, link=main.link)
        self.pieces = [(piece, NumericExpression(piece.expression, FUNCTIONS)) for piece in pieces]

    def compute_chunk(self, chunk: slice) -> np.ndarray:
        """Rows x samples."""
        if self.linear.model.response.measurement_error:
            return compute_measurement_densities(self.linear, chunk)
        if self.linear.model.likelihood.autoregression:
            [(piece, expression)] = self.pieces
            values = self.shared_values | self.linear.parameters(chunk) | {"y": piece.data["y"][chunk, None]}
            return expression.evaluate(values)
        etas: dict[str, np.ndarray] = {}
        for predictor in self.linear.model.predictors:
            eta = self.linear.eta(predictor, chunk)
            if eta.ndim == 3:
                etas |= {f"eta {index}": eta[..., index] for index in range(eta.shape[2])}
            else:
                etas[f"eta {predictor.parameter}"] = eta
        if isinstance(self.linear.model.family, PairedFamily):
            pairs = slice(chunk.start - chunk.start % 2, chunk.stop + chunk.stop % 2)
            partners = (np.arange(chunk.start, chunk.stop) ^ 1) - pairs.start
            etas["eta partner"] = self.linear.eta(self.linear.model.predictors[0], pairs)[partners]
        return _evaluate_pieces(self.pieces, chunk, etas, self.shared_values)


def _evaluate_pieces(
    pieces: Sequence[tuple[LikelihoodPiece, NumericExpression]],
    chunk: slice,
    row_values: Mapping[str, np.ndarray],
    shared_values: Mapping[str, np.ndarray],
) -> np.ndarray:
    """`row_values` are the chunk's rows x samples, and `shared_values` have one value for each sample."""
    result = np.empty(np.broadcast_shapes(*(values.shape for values in row_values.values())))
    for piece, expression in pieces:
        rows: slice | np.ndarray = slice(None)
        data_rows = chunk
        if piece.rows is not None:
            data_rows = slice(*np.searchsorted(piece.rows, [chunk.start, chunk.stop]))
            if data_rows.start == data_rows.stop:
                continue
            rows = piece.rows[data_rows] - chunk.start
        values = {name: column[data_rows, None] for name, column in piece.data.items()}
        values |= {name: array[rows] for name, array in row_values.items()}
        piece_result = expression.evaluate({**shared_values, **values})
        if piece.rows is None and piece_result.shape == result.shape:
            return piece_result
        result[rows] = piece_result
    return result


class RowLikelihood:
    """Each row's log-likelihood, jointly over its responses, before it is multiplied by `weights`.

    With several responses, each has its own weights applied already. With autocorrelated residuals, a row is
    conditional on the earlier rows or, if `is_left_out`, on all the others.
    """

    def __init__(
        self,
        posterior: Posterior,
        rows: EvaluationContext,
        population: Population | None = None,
        *,
        is_left_out: bool = False,
    ) -> None:
        population = population or Population(posterior)
        posterior, rows = sample_new_latent_values(posterior, rows, population)
        self.posterior, model = posterior, posterior.model
        selected = [posterior]
        if len(model.likelihoods) > 1:
            selected = [posterior.select_response(each.response.name) for each in model.likelihoods]
        self.observed = [read_response(each.model.response, each.model.family, rows) for each in selected]
        self.parts = []
        for each, observed in zip(selected, self.observed, strict=True):
            kind = (
                LeftOutPredictor if is_left_out and each.model.likelihood.autoregression else LinearPredictor
            )
            self.parts.append(PointwiseLikelihood(kind(each, rows, population), observed))
        self.weights = self.observed[0].weights if len(selected) == 1 else None

    def compute_chunk(self, chunk: slice) -> np.ndarray:
        """Rows x samples."""
        if len(self.parts) == 1:
            return self.parts[0].compute_chunk(chunk)
        total = self._compute_copula(chunk) if self.posterior.model.has_residual_correlation else np.zeros(())
        for part, observed in zip(self.parts, self.observed, strict=True):
            total = total + _apply_weights(part.compute_chunk(chunk), observed.weights, chunk)
        return total

    def _compute_copula(self, chunk: slice) -> np.ndarray:
        correlations = list(self.posterior.samples[RESIDUAL_CORRELATION].T)
        inverse = compute_inverse_factor(correlations, len(self.parts), np.sqrt)
        values = {f"inverse {key}": entry for key, entry in inverse.items()}
        for k, (part, observed) in enumerate(zip(self.parts, self.observed, strict=True)):
            values |= {f"{name}_{k}": value for name, value in part.linear.parameters(chunk).items()}
            values[f"y_{k}"] = observed.y[chunk, None]
        names = self.posterior.model.likelihoods[0].family.parameter_names
        nodes = [{name: make_name(f"{name}_{k}") for name in names} for k in range(len(self.parts))]
        expression = build_copula_expression(nodes, {key: make_name(f"inverse {key}") for key in inverse})
        return evaluate_expression(expression, values)

    def iterate_weighted(self, then: Callable[[np.ndarray], Any] = np.asarray) -> Iterator[tuple[slice, Any]]:
        """Chunks of rows x samples, or `then` of each."""
        return map_in_threads(
            lambda chunk: then(_apply_weights(self.compute_chunk(chunk), self.weights, chunk)), self.chunks()
        )

    def chunks(self) -> Iterator[slice]:
        return self.parts[0].linear.chunks()


def _apply_weights(values: np.ndarray, weights: np.ndarray | None, chunk: slice) -> np.ndarray:
    return (
        values if weights is None else weights[chunk, None] * np.where(weights[chunk, None] > 0, values, 0.0)
    )


def compute_log_likelihood(
    linear: LinearPredictor, then: Callable[[np.ndarray], Any] = np.asarray
) -> Iterator[tuple[slice, Any]]:
    """Chunks of rows x samples, or `then` of each."""
    observed = read_response(linear.model.response, linear.model.family, linear.rows)
    likelihood = PointwiseLikelihood(linear, observed)
    return map_in_threads(
        lambda chunk: then(_apply_weights(likelihood.compute_chunk(chunk), observed.weights, chunk)),
        linear.chunks(),
    )


def compute_log_mean_exp(values: np.ndarray) -> np.ndarray:
    """Over the last axis."""
    largest = np.nan_to_num(values.max(axis=-1), neginf=0.0)
    shifted = values - largest[..., None]
    with np.errstate(divide="ignore"):
        return largest + np.log(np.exp(shifted, out=shifted).mean(axis=-1))
