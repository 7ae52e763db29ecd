"""The family's parameters on given rows. Arrays are rows x samples, then categories if there are any."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesform.distributions.expressions import evaluate_expression
from bayesform.distributions.links import LINKS, PROBABILITY_LINKS
from bayesform.errors import BayesformError, format_rows
from bayesform.prediction.autocorrelation import SeriesRows
from bayesform.prediction.population import Population
from bayesform.prediction.posterior import DrawsError, Posterior
from bayesform.terms.base import Predictor, Term
from bayesform.terms.block import Block
from bayesform.terms.context import EvaluationContext

CHUNK_VALUES = 250_000
DENSE_WIDTH = 48
MAX_FLOAT = float(np.finfo(float).max)

type Rows = slice | np.ndarray


@dataclass(frozen=True)
class _UnseenColumns:
    """A term's columns for unseen levels: each effect's levels in turn."""

    term: Term
    levels: list[str]
    columns: sparse.csr_array


def _multiply_matrices(columns: np.ndarray | sparse.csr_array, values: np.ndarray) -> np.ndarray:
    # With one column, such as an intercept, matmul bypasses BLAS and is several times slower.
    return columns * values if isinstance(columns, np.ndarray) and len(values) == 1 else columns @ values


class _TermSum:
    """One linear predictor: narrow terms as one BLAS product, and wide ones as one sparse product."""

    def __init__(self, offset: np.ndarray, parts: list[tuple[Block | sparse.csr_array, np.ndarray]]) -> None:
        self.offset = offset if offset.any() else None
        narrow, wide, remaining_width = [], [], DENSE_WIDTH
        for columns, values in sorted(parts, key=lambda part: len(part[1])):
            if isinstance(columns, Block) and (columns.is_dense or len(values) <= remaining_width):
                narrow.append((columns.to_dense(), values))
                remaining_width -= len(values)
            else:
                wide.append((columns.to_sparse() if isinstance(columns, Block) else columns, values))
        if wide and sum(len(values) for _, values in narrow) <= 3:
            wide, narrow = wide + [(sparse.csr_array(columns), values) for columns, values in narrow], []
        self.products = [
            (join([columns for columns, _ in group]), np.ascontiguousarray(np.vstack([v for _, v in group])))
            for join, group in ((np.hstack, narrow), (lambda each: sparse.hstack(each, format="csr"), wide))
            if group
        ]

    def combine_rows(self, weights: sparse.csr_array) -> np.ndarray:
        """`weights` (combinations x rows) times the values, without the values of any single row."""
        total = np.zeros((weights.shape[0], 1)) if self.offset is None else weights @ self.offset[:, None]
        return sum(((weights @ columns) @ values for columns, values in self.products), total)

    def evaluate_chunk(self, chunk: Rows, shape: tuple[int, int]) -> np.ndarray:
        products = (_multiply_matrices(columns[chunk], values) for columns, values in self.products)
        total = next(products) if self.products else np.zeros(shape)
        for product in products:
            total += product
        if self.offset is not None:
            total += self.offset[chunk, None]
        return total


class LinearPredictor:
    """`only` names the family parameters to compute. The `averaged` terms take their population's mean."""

    def __init__(
        self,
        posterior: Posterior,
        rows: EvaluationContext,
        population: Population | None = None,
        only: Collection[str] | None = None,
        averaged: Collection[str] = (),
    ) -> None:
        self.posterior, self.model, self.rows = posterior, posterior.model, rows
        self.population = population or Population(posterior)
        self.predictors = [p for p in self.model.predictors if only is None or p.parameter in only]
        self._unseen: dict[str, list[_UnseenColumns]] = {}
        self._sums, self._covariates = {}, dict[str, np.ndarray]()
        self._latent_values: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        for form in (p.nonlinear for p in self.predictors if p.nonlinear):
            self._covariates |= form.compute_covariates(rows)
            self._latent_values |= {each.name: each.split_values(rows) for each in form.latent_columns}
        for predictor in (linear for p in self.predictors for linear in p.linear_predictors):
            self._unseen[predictor.parameter] = []
            parts = [
                self._build_term_part(predictor, term)
                for term in predictor.terms
                if term.name not in averaged
            ]
            for term in predictor.terms:
                if term.name in averaged and has_nonzero_population_mean(self.population, term):
                    parts.append(
                        (
                            term.build_effect_block(rows),
                            self._reshape_by_column(predictor, self.population.mean(term)),
                        )
                    )
            self._sums[predictor.parameter] = _TermSum(predictor.compute_offset(rows), parts)

    def _count_columns(self, predictor: Predictor) -> int:
        outputs = self.model.get_output_axis(predictor)
        return self.posterior.sample_count * (len(outputs.labels) if outputs else 1)

    def _reshape_by_column(self, predictor: Predictor, values: np.ndarray) -> np.ndarray:
        """Samples x outputs x columns as columns x (samples, outputs)."""
        return values.reshape(self._count_columns(predictor), -1).T

    def _build_term_part(
        self, predictor: Predictor, term: Term
    ) -> tuple[Block | sparse.csr_array, np.ndarray]:
        (block, coefficients), grouping = self.population.build_term_columns(term, self.rows), term.grouping
        values = self._reshape_by_column(predictor, coefficients)
        if block.width == len(values):
            if block.is_dense or block.width <= DENSE_WIDTH:
                return block, values
            used, codes = np.unique(block.codes, return_inverse=True)
            return Block(codes.reshape(block.codes.shape), block.weights, len(used)).to_sparse(), values[used]
        if grouping is None:
            name, levels = next(iter(self.rows.unseen.items()), (term.name, ["?"]))
            raise BayesformError(f"{term.name} has no coefficient for the level '{levels[0]}' of {name}.")
        known, levels = len(grouping.labels), self.rows.unseen[grouping.name]
        self.population.check_unseen_levels(grouping.name, grouping.labels, levels)
        is_known, columns = np.arange(block.width) % (known + len(levels)) < known, block.to_sparse()
        self._unseen[predictor.parameter].append(_UnseenColumns(term, levels, columns[:, ~is_known]))
        return columns[:, is_known], values

    def chunks(self) -> Iterator[slice]:
        step = max(CHUNK_VALUES // self._count_columns(self.model.predictors[0]), 1)
        return (slice(start, min(start + step, len(self.rows))) for start in range(0, len(self.rows), step))

    def eta(self, predictor: Predictor, chunk: Rows) -> np.ndarray:
        if form := predictor.nonlinear:
            inputs = {each.parameter: self.eta(each, chunk) for each in form.predictors}
            shape = next(iter(inputs.values())).shape
            inputs |= {name: column[chunk, None] for name, column in self._covariates.items()}
            for name, (indices, known) in self._latent_values.items():
                draws = self.posterior.samples[name].T[indices[chunk]]
                inputs[name] = np.where(indices[chunk, None] < 0, known[chunk, None], draws)
            result = evaluate_expression(form.expression, inputs)
            return result if result.shape == shape else np.broadcast_to(result, shape).copy()
        count = len(range(len(self.rows))[chunk] if isinstance(chunk, slice) else chunk)
        total = self._sums[predictor.parameter].evaluate_chunk(chunk, (count, self._count_columns(predictor)))
        for unseen in self._unseen[predictor.parameter]:
            total += self._sum_unseen_effects(predictor, unseen, unseen.columns[chunk])
        has_outputs = self.model.get_output_axis(predictor)
        return total.reshape(count, self.posterior.sample_count, -1) if has_outputs else total

    def combine_eta(self, predictor: Predictor, weights: sparse.csr_array) -> np.ndarray:
        """`weights` (combinations x rows) times a sum of terms. The cost is not rows times samples."""
        total = self._sums[predictor.parameter].combine_rows(weights)
        for unseen in self._unseen[predictor.parameter]:
            total = total + self._sum_unseen_effects(predictor, unseen, weights @ unseen.columns)
        return total

    def _sum_unseen_effects(
        self, predictor: Predictor, unseen: _UnseenColumns, columns: sparse.csr_array
    ) -> np.ndarray | float:
        if not len(used := np.unique(columns.indices)):
            return 0.0
        values = [
            self._reshape_by_column(predictor, self.population.get_effect(unseen.term, unseen.levels[level]))[
                effect
            ]
            for effect, level in zip(*np.divmod(used, len(unseen.levels)), strict=True)
        ]
        return columns[:, used] @ np.array(values)

    @cached_property
    def _series(self) -> SeriesRows:
        assert self.model.likelihood.autoregression is not None
        return SeriesRows.from_rows(self.model.likelihood.autoregression, self.rows, self.population)

    @cached_property
    def _training(self) -> tuple[LinearPredictor, np.ndarray]:
        """The predictor of the training rows, and the row at each state of the residuals' process."""
        states = self.model.training_data.blocks[self._series.term.name].codes[:, 0]
        return LinearPredictor(self.posterior, self.model.rows()), np.argsort(states)

    def _compute_residuals(self, states: np.ndarray) -> np.ndarray:
        (training, rows), main = self._training, self.model.predictors[0]
        means = LINKS[main.link].inverse(training.eta(main, rows[states]))
        return self.model.training_data.response_data.y[rows[states], None] - means

    def parameters(self, chunk: Rows, trials: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """What the family's `bind_parameters` and `mean` take. `trials` is for every row."""
        parameters, samples = self.compute_formula_parameters(chunk, trials), self.posterior.samples
        if (term := self.model.likelihood.autoregression) is None or "mu" not in parameters:
            return parameters
        if self.posterior.uses_residuals:
            shift, scale = self._series.compute_conditional(chunk, samples, self._compute_residuals)
        else:
            shift, scale = np.zeros(()), term.compute_stationary_scales(samples)
        parameters["mu"] = parameters["mu"] + shift
        return parameters | ({"sigma": parameters["sigma"] * scale} if "sigma" in parameters else {})

    def compute_formula_parameters(
        self, chunk: Rows, trials: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """`parameters` without the effect of autocorrelated residuals."""
        family, samples = self.model.family, self.posterior.samples
        parameters = family.select_shared_values(samples)
        if trials is not None:
            parameters["trials"] = trials[chunk, None]
        # The main predictor comes last, since an ordinal family's probabilities read the others.
        for predictor in reversed(self.predictors):
            eta, inverse = self.eta(predictor, chunk), LINKS[predictor.link].inverse
            with np.errstate(all="ignore"):
                if family.probabilities is not None and predictor.parameter == family.parent:
                    margins = family.adjust_margins(samples["threshold"] - eta[..., None], parameters)
                    values = family.probabilities(inverse, margins)
                else:
                    values = inverse(eta)
            parameters[predictor.parameter] = values
        return parameters

    def compute_checked_parameters(
        self, chunk: slice, trials: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """`parameters`, with an error where a link such as the identity leaves their range."""
        family, parameters = self.model.family, self.parameters(chunk, trials)
        for predictor in self.predictors:
            if predictor.link in (*PROBABILITY_LINKS, "softmax"):
                continue
            name, values = predictor.parameter, parameters[predictor.parameter]
            is_real, is_probability = family.get_bounds(name)[0] < 0, family.get_bounds(name)[1] == 1
            lower, upper = -MAX_FLOAT if is_real else 0.0, 1.0 if is_probability else MAX_FLOAT
            if not ((predictor.link == "log" or values.min() >= lower) and values.max() <= upper):
                bounds = (
                    "finite" if is_real else "between 0 and 1" if is_probability else "positive and finite"
                )
                problem = f"{name} must be {bounds}, but under the {predictor.link} link it is not"
                self.check_rows(~((values >= lower) & (values <= upper)), chunk, problem)
        return parameters

    def check_rows(self, invalid_mask: np.ndarray, chunk: slice, problem: str) -> None:
        if invalid_mask.any():
            labels = self.rows.frame.index[chunk][invalid_mask.reshape(len(invalid_mask), -1).any(axis=1)]
            raise DrawsError(
                f"{problem}, for some draws, in {format_rows(labels)}. Check those rows for values far "
                "outside the training data; otherwise use a link that keeps the range, or tighter priors."
            )


class LeftOutPredictor(LinearPredictor):
    """For training rows with Gaussian autocorrelated residuals: the parameters given all the other rows."""

    def parameters(self, chunk: Rows, trials: np.ndarray | None = None) -> dict[str, np.ndarray]:
        term, states, (training, rows) = self._series.term, self._series.states[chunk], self._training
        y, positions = self.model.training_data.response_data.y, np.append(term.index.positions, 0)
        # A row's value enters its own innovation and those of the rows after it.
        precision, gradient = np.zeros((2, len(states), self.posterior.sample_count))
        for lag in range(term.order + 1):
            has_later = positions[np.minimum(states + lag, term.width)] == positions[states] + lag
            if len(later := states[has_later] + lag):
                conditional = training.parameters(rows[later])
                weight = -term.compute_lag_coefficients(self.posterior.samples, later, lag) if lag else 1.0
                weight = weight / conditional["sigma"]
                precision[has_later] += weight**2
                gradient[has_later] += (
                    weight * (y[rows[later], None] - conditional["mu"]) / conditional["sigma"]
                )
        return {"mu": y[rows[states], None] - gradient / precision, "sigma": precision**-0.5}


def has_nonzero_population_mean(population: Population, term: Term) -> bool:
    """Whether a group term is not zero at its population's mean. A pair's two means cancel."""
    grouping = term.grouping
    if (grouping and grouping.is_pair) or not population.mean(term).any():
        return False
    if grouping and grouping.has_unscaled_weights:
        raise BayesformError(
            f"{term.name} has unscaled weights and a mean other than 0. Keep it in `groups`."
        )
    return True
