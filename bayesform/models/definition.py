"""The one description of a model that the engines, prediction and storage share."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import product
from math import prod

import numpy as np
import pandas as pd

from bayesform.distributions.families import Family, get_family
from bayesform.distributions.prior import Prior
from bayesform.errors import BayesformError
from bayesform.formula.evaluate import Functions
from bayesform.spec.schema import CustomFamily, Spec
from bayesform.terms.autoregression import AutoregressionTerm
from bayesform.terms.base import NonlinearForm, Predictor, Term
from bayesform.terms.block import Block
from bayesform.terms.context import EvaluationContext
from bayesform.terms.latent import LatentColumn
from bayesform.terms.parameter_builder import Axis, Role
from bayesform.terms.response import Response, ResponseData, read_response
from bayesform.terms.structure import (
    Array,
    Correlated,
    Independent,
    KnownCovariance,
    PriorStructure,
    Values,
    ZeroSum,
)
from bayesform.terms.transforms import State

RESIDUAL_CORRELATION = "residual_corr"

type Draws = dict[str, np.ndarray]
"""By parameter name: an array of chain x draw x the parameter's shape."""


class SeveralResponsesError(BayesformError):
    """Something that is defined for one response was asked of a model with several."""


@dataclass(frozen=True)
class Parameter:
    """A named array of unknowns. The tuples hold one entry for each element, in C order.

    A prior argument that is text names a hyperparameter, which has this shape less the last axis.
    The prior is on this parameter plus `prior_centering[other] @ other` for each other: its value at average
    data. Under a LogNormal prior (the Tweedie's phi), that sum is added to the logarithm.
    `initial_value` and `initial_scale` are a plausible value and step, for a sampler's first guess.
    """

    name: str
    role: Role
    axes: tuple[Axis, ...]
    priors: tuple[Prior, ...]
    sources: tuple[str, ...]
    initial_value: tuple[float, ...]
    initial_scale: tuple[float, ...]
    prior_centering: dict[str, tuple[tuple[float, ...], ...]] = field(default_factory=dict)
    structure: PriorStructure = field(default_factory=Independent)

    @property
    def zero_sum(self) -> bool:
        return isinstance(self.structure, ZeroSum)

    @property
    def known_covariance(self) -> KnownCovariance | None:
        """The covariance between its levels, whether or not it is correlated with other effects too."""
        structure = self.structure.covariance if isinstance(self.structure, Correlated) else self.structure
        return structure if isinstance(structure, KnownCovariance) else None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.labels) for axis in self.axes)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @cached_property
    def distinct_priors(self) -> dict[Prior, np.ndarray]:
        """The flat positions that each prior covers."""
        if self.priors.count(self.priors[0]) == len(self.priors):
            return {self.priors[0]: np.arange(self.size)}
        positions: dict[Prior, list[int]] = {}
        for index, prior in enumerate(self.priors):
            positions.setdefault(prior, []).append(index)
        return {prior: np.array(indices) for prior, indices in positions.items()}

    @property
    def is_fixed(self) -> bool:
        return all(prior.is_fixed for prior in self.distinct_priors)

    def build_mask(self, predicate: Callable[[Prior], bool]) -> np.ndarray:
        """A flat mask of the elements whose prior satisfies `predicate`."""
        mask = np.zeros(self.size, dtype=bool)
        for prior, elements in self.distinct_priors.items():
            mask[elements] = predicate(prior)
        return mask

    @property
    def is_free(self) -> np.ndarray:
        return self.build_mask(lambda prior: not prior.is_fixed)

    @property
    def levels(self) -> int:
        """The length of the last axis, along which a hyperparameter is shared."""
        return self.shape[-1] if self.axes else 1

    @property
    def shares_prior_by_row(self) -> bool:
        """Whether the prior is the same all along the last axis."""
        rows = (self.priors[start : start + self.levels] for start in range(0, self.size, self.levels))
        return all(row.count(row[0]) == self.levels for row in rows)

    @property
    def hyperparameters(self) -> list[str]:
        return list(
            dict.fromkeys(arg for p in self.distinct_priors for arg in p.args if isinstance(arg, str))
        )

    @cached_property
    def labels(self) -> list[str]:
        """Each element's printed name, such as `area[B]`."""
        if not self.axes:
            return [self.name]
        return [f"{self.name}[{', '.join(cell)}]" for cell in product(*(axis.labels for axis in self.axes))]


@dataclass(frozen=True)
class Likelihood:
    """One response with its family.

    `predictors[0]` is for the family's parent parameter. An auxiliary without a predictor is a parameter,
    named `prefix` + its name. The names of the terms include `prefix`, which is empty for a single response.
    """

    family_name: str
    response: Response
    predictors: tuple[Predictor, ...]
    prefix: str = ""
    custom_family: CustomFamily | None = None
    autoregression: AutoregressionTerm | None = None
    """The process of the residuals. It is not among `terms`, since it has no coefficients."""

    @property
    def family(self) -> Family:
        custom_families = {self.family_name: self.custom_family} if self.custom_family else None
        return get_family(self.family_name, custom_families=custom_families)

    @property
    def terms(self) -> list[Term]:
        return [term for predictor in self.linear_predictors for term in predictor.terms]

    @property
    def forms(self) -> list[NonlinearForm]:
        return [predictor.nonlinear for predictor in self.predictors if predictor.nonlinear]

    @property
    def nonlinear_parameters(self) -> list[Predictor]:
        """The linear predictors that `forms` read, each once."""
        return list({each.parameter: each for form in self.forms for each in form.predictors}.values())

    @property
    def linear_predictors(self) -> list[Predictor]:
        """`predictors`, with a non-linear one replaced by those of its parameters."""
        return list({each.parameter: each for p in self.predictors for each in p.linear_predictors}.values())

    @property
    def latent_predictors(self) -> tuple[LatentColumn, ...]:
        return tuple(dict.fromkeys(column for form in self.forms for column in form.latent_columns))

    @property
    def latent_columns(self) -> tuple[LatentColumn, ...]:
        """`latent_predictors`, then the response if it is imputed."""
        return self.latent_predictors + (self.response.latent_column,) * self.response.is_imputed

    def list_series_columns(self) -> list[str]:
        """The data columns that `autoregression` reads."""
        return (
            [name for node in self.autoregression.nodes for name in node.names()]
            if self.autoregression
            else []
        )

    def get_predictor_prefix(self, predictor: Predictor) -> str:
        """What the names of the predictor's terms start with, such as `sigma_`."""
        is_parent = predictor.parameter == self.family.unprefixed_name
        return self.prefix if is_parent else f"{self.prefix}{predictor.parameter}_"

    def find_auxiliary_name(self, name: str, parameters: Container[str]) -> str:
        """The parameter for an auxiliary without a formula. One that responses share has no prefix."""
        return self.prefix + name if self.prefix + name in parameters else name

    def get_output_axis(self, predictor: Predictor) -> Axis | None:
        """The categories that each have a linear predictor. It is the first axis of every coefficient."""
        name, levels = self.response.name, self.response.levels
        if predictor.link == "softmax":
            return Axis(f"{name}_reduced_dim", levels[1:])
        return Axis(f"{name}_dim", levels) if self.family.support == "counts" else None

    def build_design_data(self, rows: EvaluationContext) -> DesignData:
        blocks = {term.name: term.build_block(rows) for term in (*self.terms, self.autoregression) if term}
        predictors = {each.parameter: each for each in (*self.predictors, *self.linear_predictors)}
        offsets = {name: predictor.compute_offset(rows) for name, predictor in predictors.items()}
        for column in self.latent_columns:
            if column.is_marked(rows):
                blocks[column.name], offsets[column.name] = (
                    column.build_block(rows),
                    column.split_values(rows)[1],
                )
        return DesignData(
            read_response(self.response, self.family, rows),
            blocks,
            offsets,
            {name: x for form in self.forms for name, x in form.compute_covariates(rows).items()},
        )


@dataclass(frozen=True)
class DesignData:
    """One likelihood's training rows as numbers. `blocks` is by term name, `offsets` by family parameter."""

    response_data: ResponseData
    blocks: dict[str, Block]
    offsets: dict[str, np.ndarray]
    covariates: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def weights(self) -> np.ndarray:
        return (
            np.ones(len(self.response_data.y))
            if self.response_data.weights is None
            else self.response_data.weights
        )


@dataclass(frozen=True)
class ModelDefinition:
    """All the state that the training rows determined, without the rows.

    `correlations` maps each correlation parameter to the effects that it correlates.
    `unobserved_rows` holds the columns of the rows whose response is still to be observed.
    """

    likelihoods: tuple[Likelihood, ...]
    parameters: dict[str, Parameter]
    correlations: dict[str, tuple[str, ...]]
    transform_state: dict[str, State]
    text_columns: tuple[str, ...]
    row_count: int
    source: str
    simulated: bool
    notes: tuple[str, ...]
    unobserved_rows: dict[str, list[str]] = field(default_factory=dict, kw_only=True)
    imputation_count: int = field(default=1, kw_only=True)

    @property
    def likelihood(self) -> Likelihood:
        """The likelihood of a model with a single response."""
        if len(self.likelihoods) > 1:
            names = ", ".join(likelihood.response.name for likelihood in self.likelihoods)
            raise SeveralResponsesError(f"This needs one response, but the model has several: {names}.")
        return self.likelihoods[0]

    @property
    def is_linear(self) -> bool:
        """Whether every predictor is the sum of its terms."""
        return not any(likelihood.forms for likelihood in self.likelihoods)

    def require_linear(self, purpose: str) -> None:
        if not self.is_linear:
            raise BayesformError(
                f"{purpose} needs a predictor that is a sum of terms, but the formula is non-linear "
                "or has mi() or me(). "
                "Use predict() or effects()."
            )

    @property
    def latent_columns(self) -> list[LatentColumn]:
        """The columns of mi() and me() that have parameters."""
        columns = dict.fromkeys(column for each in self.likelihoods for column in each.latent_columns)
        return [column for column in columns if column.name in self.parameters]

    def list_imputations(self) -> list[tuple[Likelihood, LatentColumn]]:
        """The responses whose missing values are parameters, each after those that its formula reads."""
        owners = {each.response.latent_column: each for each in self.likelihoods}
        graph = {
            column: owners[column].latent_predictors for column in self.latent_columns if column in owners
        }
        try:
            order = list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            names = " -> ".join(f"mi({column.value})" for column in error.args[1])
            raise BayesformError(
                f"The formulas of {names} form a cycle. Remove one from another's formula."
            ) from None
        return [(owners[column], column) for column in order if column in graph]

    def list_optional_columns(self) -> set[str]:
        return {name for each in self.likelihoods for name in each.response.list_optional_columns()}

    @property
    def has_residual_correlation(self) -> bool:
        is_declared = (
            RESIDUAL_CORRELATION in self.parameters and RESIDUAL_CORRELATION not in self.correlations
        )
        return is_declared and len(self.likelihoods) > 1

    def has_ordered_values(self, parameter: Parameter) -> bool:
        """Whether it is a family's increasing thresholds."""
        return any(
            parameter.name == f"{each.prefix}threshold" and each.family.has_ordered_thresholds
            for each in self.likelihoods
        )

    @property
    def family(self) -> Family:
        return self.likelihood.family

    @property
    def family_name(self) -> str:
        return self.likelihood.family_name

    @property
    def response(self) -> Response:
        return self.likelihood.response

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        return self.likelihood.predictors

    @property
    def terms(self) -> list[Term]:
        return [term for likelihood in self.likelihoods for term in likelihood.terms]

    @property
    def reported(self) -> list[Parameter]:
        """The parameters that a summary lists: all but the entirely fixed."""
        return [parameter for parameter in self.parameters.values() if not parameter.is_fixed]

    def get_output_axis(self, predictor: Predictor) -> Axis | None:
        return self.likelihood.get_output_axis(predictor)

    def coefficients(self, term: Term, values: Values) -> Array:
        return term.compute_coefficients(values)


@dataclass(frozen=True, eq=False)
class ResolvedModel(ModelDefinition):
    """`frame` holds the coerced columns that the model uses, and `table` every column of the same rows.

    `skipped_priors` maps the key path of each inherited prior that was left out to the reason.
    `joint_likelihoods` are those of the model that this one was selected from, if any.
    """

    spec: Spec
    frame: pd.DataFrame | None = None
    table: pd.DataFrame | None = None
    functions: Functions = field(default_factory=dict)
    extra_tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    joint_likelihoods: tuple[Likelihood, ...] = ()
    skipped_priors: Mapping[tuple[str, ...], str] = field(default_factory=dict)

    def rows(self, frame: pd.DataFrame | None = None) -> EvaluationContext:
        """A coerced frame, or else the training rows, under the training transforms."""
        frame = self.frame if frame is None else frame
        if frame is None:
            raise BayesformError(
                "This fit was saved without its data. Fit it again, or load a copy saved with its data."
            )
        rows = EvaluationContext(frame, self.transform_state, self.functions)
        rows.date_format = self.spec.date_format
        return rows

    @cached_property
    def design_data(self) -> tuple[DesignData, ...]:
        """For each of `likelihoods`."""
        rows = self.rows()
        return tuple(likelihood.build_design_data(rows) for likelihood in self.likelihoods)

    @cached_property
    def training_data(self) -> DesignData:
        """The design data of a model with a single response."""
        return self.design_data[self.likelihoods.index(self.likelihood)]
