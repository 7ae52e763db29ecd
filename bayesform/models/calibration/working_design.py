"""A predictor's columns in the coordinates where each fixed effect's prior is a standard normal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesform.models.calibration.subsample import Subsample
from bayesform.models.calibration.working_likelihood import WorkingLikelihood
from bayesform.models.default_priors import DefaultPriors
from bayesform.terms.base import Predictor
from bayesform.terms.block import Block
from bayesform.terms.parameter_builder import DEFAULT, ParameterBuilder, Role

MAX_FIXED_COLUMNS = 500
MAX_CURVE_COLUMNS = 200
MAX_GROUP_COLUMNS = 60
WELL_SAMPLED_ROWS = 20


class _FixedColumns(NamedTuple):
    builder: ParameterBuilder
    elements: np.ndarray
    values: np.ndarray


@dataclass
class PooledColumns:
    """Coefficients with a shared, estimated `variance`, in units of the square of their default scale.

    `span` locates them in the dense matrix. `prior_weight` matches their prior to a subsample's weights.
    """

    name: str
    span: slice
    prior_weight: float
    variance: float = 1.0
    degrees_of_freedom: float = 0.0


@dataclass
class WorkingDesign:
    """The linear predictor is `offset` + `matrix` @ coefficients + `sparse_block` @ its effects.

    `precisions` is 1 where the user gave a normal prior or a value, and else 0. `default_names` names the
    parameter of each column that has a default prior. `pooled[-1]` is for `sparse_block`, if any.
    """

    matrix: np.ndarray
    offset: np.ndarray
    precisions: np.ndarray
    default_names: dict[int, str]
    pooled: list[PooledColumns]
    sparse_block: Block | None
    expansion: float


def build_working_design(
    defaults: DefaultPriors,
    predictor: Predictor,
    sample: Subsample,
    working: WorkingLikelihood,
) -> WorkingDesign:
    """Terms past the limits on columns are omitted."""
    fixed: list[_FixedColumns] = []
    if working.thresholds is not None and defaults.thresholds:
        elements = np.unique(working.thresholds)
        fixed.append(
            _FixedColumns(defaults.thresholds, elements, 1.0 * (working.thresholds[:, None] == elements))
        )
    dense: list[tuple[str, Block]] = []
    wide: list[tuple[str, Block]] = []
    is_curve: dict[str, bool] = {}
    for term in sorted(predictor.terms, key=lambda term: (not term.is_curve, term.width)):
        builder, block = (
            defaults.term_builders[term.name],
            term.build_working_block(sample.data.blocks[term.name]),
        )
        block = block[working.indices]
        if (
            term.index is None
            and sum(len(part.elements) for part in fixed) + block.width <= MAX_FIXED_COLUMNS
        ):
            values = working.sign * block.to_dense()
            values = values - values.mean(axis=1, keepdims=True) if term.zero_sum else values
            fixed.append(
                _FixedColumns(builder, working.output * block.width + np.arange(block.width), values)
            )
            continue
        scaled = Block(block.codes, block.weights * builder.initial_scale[0], block.width)
        column_count = block.width + sum(
            other.width for name, other in dense if is_curve[name] == term.is_curve
        )
        is_curve[builder.name] = term.is_curve
        if column_count <= (MAX_CURVE_COLUMNS if term.is_curve else MAX_GROUP_COLUMNS):
            dense.append((builder.name, scaled))
        elif block.codes.shape[1] == 1:
            # One block with a diagonal information matrix costs little. A fixed effect needs the check most.
            wide.insert(0 if term.index is None else len(wide), (builder.name, scaled))
    matrix, offset, precisions, default_names = _standardize_fixed(fixed, len(working.y))
    pooled, start = [], matrix.shape[1]
    for name, block in dense + wide[:1]:
        prior_weight = 1.0 if len(block) >= WELL_SAMPLED_ROWS * block.width else sample.expansion
        pooled.append(PooledColumns(name, slice(start, start + block.width), prior_weight))
        start += block.width
    matrix = np.hstack([matrix, *(block.to_dense() for _, block in dense)])
    precisions = np.append(precisions, np.zeros(matrix.shape[1] - len(precisions)))
    sparse_block = wide[0][1] if wide else None
    return WorkingDesign(
        matrix, offset + working.offset, precisions, default_names, pooled, sparse_block, sample.expansion
    )


def _standardize_fixed(
    parts: Sequence[_FixedColumns], row_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, dict[int, str]]:
    """The columns, the linear predictor at the prior means, the precisions and the default names."""
    spans, count = {}, 0
    for part in parts:
        spans[part.builder.name] = slice(count, count + len(part.elements)), part.elements
        count += len(part.elements)
    rows: list[tuple[float, float, float]] = []
    centering, default_names = np.eye(count), {}
    for builder, elements, _ in parts:
        is_centered = builder.centered_mask[elements]
        for other in builder.prior_centering.keys() & spans.keys():
            matrix = builder.prior_centering[other][elements][:, spans[other][1]]
            centering[spans[builder.name][0], spans[other][0]] = matrix * is_centered[:, None]
        for element in elements.tolist():
            if builder.sources[element] == DEFAULT:
                default_names[len(rows)] = builder.name
            rows.append(_read_normal_prior(builder, element))
    means, sds, precisions = np.reshape(rows, (count, 3)).T
    values = np.hstack([np.zeros((row_count, 0)), *(part.values for part in parts)]) @ np.linalg.inv(
        centering
    )
    return values * sds, values @ means, precisions, default_names


def _read_normal_prior(builder: ParameterBuilder, element: int) -> tuple[float, float, float]:
    """The mean, sd and standardized precision. A prior of any other form counts as flat."""
    prior, is_default = builder.priors[element], builder.sources[element] == DEFAULT
    if prior.is_fixed:
        return prior.numbers[0], 0.0, 1.0
    if is_default and builder.role == Role.COEFFICIENT and not prior.nested:
        # The initial value is the mean, also where the prior is centered on the Tweedie's `power`.
        return builder.initial_value[element], prior.numbers[1], 0.0
    if prior.name == "Normal" and not prior.nested:
        return prior.numbers[0], prior.numbers[1], float(not is_default)
    return builder.initial_value[element], builder.initial_scale[element], 0.0
