"""The JSON schema of a saved model definition. Its keys are the file format, independent of any class.

The schema of each kind of term is in that term's module.
"""

from typing import Literal, NotRequired, TypedDict

from bayesform.formula.serialization import NodeJson
from bayesform.terms.autoregression import AutoregressionTermJson
from bayesform.terms.registry import TermJson


class LinearPredictorJson(TypedDict):
    kind: Literal["linear"]
    parameter: str
    link: str
    terms: list[TermJson]
    offsets: list[NodeJson]


class LatentColumnJson(TypedDict):
    expression: NodeJson
    standard_error: NodeJson | None


class NonlinearPredictorJson(TypedDict):
    """`expression` is in the parameters of `predictors` and the keys of `covariates`."""

    kind: Literal["nonlinear"]
    parameter: str
    link: str
    expression: NodeJson
    predictors: list[LinearPredictorJson]
    covariates: dict[str, NodeJson]
    latent_columns: list[LatentColumnJson]


type PredictorJson = LinearPredictorJson | NonlinearPredictorJson


class ResponseJson(TypedDict):
    name: str
    expression: NodeJson
    levels: list[str]
    event: str | None
    trials: NodeJson | None
    weights: NodeJson | None
    standard_error: NodeJson | None
    censoring_status: NodeJson | None
    interval_end: NodeJson | None
    lower_bound: NodeJson | None
    upper_bound: NodeJson | None
    constrained: bool
    is_imputed: bool
    measurement_error: NotRequired[NodeJson]


class CustomFamilyJson(TypedDict):
    """`links` has each parameter with its link, the parent first."""

    support: str
    links: list[tuple[str, str]]
    log_density: str
    mean: str | None
    log_cdf: str | None


class FamilyJson(TypedDict):
    name: str
    custom: NotRequired[CustomFamilyJson]


class LikelihoodJson(TypedDict):
    family: FamilyJson
    response: ResponseJson
    predictors: list[PredictorJson]
    prefix: str
    autoregression: NotRequired[AutoregressionTermJson]


class PriorJson(TypedDict):
    """A string argument names a hyperparameter."""

    distribution: str
    arguments: list[float | str | PriorJson]


class PriorRunJson(TypedDict):
    """Run-length encoding: `count` consecutive elements share `prior` and `source`."""

    prior: PriorJson
    source: str
    count: int


class AxisJson(TypedDict):
    dimension: str
    labels: list[str]


class ParameterJson(TypedDict):
    name: str
    role: str
    axes: list[AxisJson]
    priors: list[PriorRunJson]
    initial_value: list[float]
    initial_scale: list[float]
    prior_centering: dict[str, list[list[float]]]


class ModelJson(TypedDict):
    likelihoods: list[LikelihoodJson]
    parameters: list[ParameterJson]
    correlations: dict[str, list[str]]
    transform_state: dict[str, list[float]]
    text_columns: list[str]
    row_count: int
    data_source: str
    simulated: bool
    notes: list[str]
    unobserved_rows: dict[str, list[str]]
    imputation_count: int
