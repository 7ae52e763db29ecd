"""The log prior density, and the prior precision of pooled runs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from math import isinf

import numpy as np

from bayesform.distributions.prior import DISTRIBUTIONS, POSITIVE, Prior, build_prior_log_density
from bayesform.engines.native.compiler import functions
from bayesform.engines.native.compiler.expressions import Translator
from bayesform.engines.native.compiler.graph import (
    Vector,
    add_all,
    as_vector,
    broadcast,
    concatenate,
    gather,
    scatter,
    sum_all,
)
from bayesform.engines.native.compiler.matrices import combine_rows, dot_rows
from bayesform.engines.native.compiler.tracer import TENSORS, Tensor
from bayesform.engines.native.density.layout import Run
from bayesform.engines.native.density.parameters import ParameterValues
from bayesform.formula.node import Node
from bayesform.models.definition import Parameter
from bayesform.terms.parameter_builder import Role
from bayesform.terms.shrinkage import Shrinkage
from bayesform.terms.structure import (
    Correlated,
    Independent,
    KnownCovariance,
    SparsePrecision,
    Spectral,
    ZeroSum,
)

# A spectral density underflows at high frequencies. This floor, relative to the weight's typical scale, keeps
# precisions finite and changes no prediction.
MIN_RELATIVE_SCALE = 1e-40


@dataclass(frozen=True)
class PriorPrecision:
    """The lower triangle of the precision of `runs`, with `rows` and `columns` as positions among the
    latents.

    `entries` may be one value for all, and those at the same position add up. It is exact if `is_normal`,
    and else 1 / scale**2. `log_determinant` and `mean` are over the same latents.
    """

    runs: list[Run]
    rows: np.ndarray
    columns: np.ndarray
    entries: Vector
    mean: Vector
    is_normal: bool


def _get_argument(values: ParameterValues, prior: Prior, name: str | None, row: int) -> Vector:
    argument = prior.arguments[name] if name else 0.0
    return values[argument].vector[row : row + 1] if isinstance(argument, str) else as_vector(argument)  # type: ignore[arg-type]


def _build_spectral_scales(values: ParameterValues, runs: list[Run], structure: Spectral) -> Vector:
    """The coefficients of a shrinkage prior, however many parameters they are, take one computation."""
    if isinstance(structure, Shrinkage):
        priors = [run.parameter.priors[element] for run in runs for element in run.elements]
        return Shrinkage(priors, (len(priors),)).compute_scales(values, TENSORS).vector + MIN_RELATIVE_SCALE
    [run], scales = runs, structure.compute_scales(values, TENSORS) + MIN_RELATIVE_SCALE
    return _select_row(scales if scales.ndim else scales[None], run.parameter, run.row)


def _get_location_and_scale(values: ParameterValues, run: Run) -> tuple[Vector, Vector]:
    parameter = run.parameter
    locations, scales = [], []
    for prior, elements in _iterate_row_priors(parameter, run.row):
        distribution, positions = DISTRIBUTIONS[prior.name], np.searchsorted(run.elements, elements)
        locations.append((positions, _get_argument(values, prior, distribution.location, run.row)))
        scales.append((positions, _get_argument(values, prior, distribution.scale, run.row)))
    if len(scales) == 1:
        return locations[0][1], scales[0][1]
    return scatter(locations, len(run.elements)), scatter(scales, len(run.elements))


def _select_row(tensor: Tensor, parameter: Parameter, row: int) -> Vector:
    """The last axis of a tensor whose leading axes broadcast to those of `parameter`."""
    positions = np.arange(tensor.vector.size).reshape(tensor.shape)
    rows = np.broadcast_to(positions, (*parameter.shape[:-1], tensor.shape[-1])).reshape(-1, tensor.shape[-1])
    return gather(tensor.vector, rows[row])


def _iterate_row_priors(parameter: Parameter, row: int) -> Iterator[tuple[Prior, np.ndarray]]:
    for prior, elements in parameter.distinct_priors.items():
        if not prior.is_fixed and len(in_row := elements[elements // parameter.levels == row]):
            yield prior, in_row


def _group_pooled_runs(values: ParameterValues) -> list[list[Run]]:
    """The runs of a joint structure go together, in the order of its members."""
    groups: dict[object, list[Run]] = defaultdict(list)
    for run in values.layout.runs:
        match run.parameter.structure:
            case Correlated() as structure:
                groups[structure].append(run)
            case SparsePrecision() as precision:
                groups[precision.members, run.row].append(run)
            case Shrinkage() as shrinkage:
                groups[shrinkage.priors[0].args[2:]].append(run)
            case _ if run.is_pooled:
                groups[run].append(run)
    for runs in groups.values():
        if isinstance(joint := runs[0].parameter.structure, Correlated | SparsePrecision):
            runs.sort(key=lambda run, members=joint.members: members.index(run.parameter.name))  # type: ignore[misc]
    return list(groups.values())


def _build_sparse_entries(
    values: ParameterValues, runs: list[Run], structure: SparsePrecision
) -> tuple[np.ndarray, np.ndarray, Vector]:
    """The rows, columns and values of the products that sum to the lower triangle of R'R."""
    positions = np.concatenate([run.positions for run in runs])[structure.indices]
    weights = structure.compute_root(values, TENSORS)[0]
    innovations, left, right = np.nonzero(positions[:, :, None] >= positions[:, None, :])
    entries = weights[innovations, left] * weights[innovations, right]
    return positions[innovations, left], positions[innovations, right], entries.vector


def _build_inverse_root(
    values: ParameterValues, runs: list[Run], correlation: str
) -> tuple[Vector, Vector, Vector]:
    """For correlated effects: R' with R'R as their precision, the log-determinant of R, and their means."""
    locations, scales = map(
        concatenate, zip(*(_get_location_and_scale(values, run) for run in runs), strict=True)
    )
    factor, count = values.get_correlation_factor(correlation), len(runs)
    root = factor.solve(scatter([(np.arange(count) * (count + 1), 1.0 / scales)], count**2))
    log_determinant = -(sum_all(functions.log(scales)) + factor.compute_log_determinant())
    return root, log_determinant, gather(locations, np.repeat(np.arange(count), len(runs[0].elements)))


def _build_kronecker_entries(
    values: ParameterValues, runs: list[Run]
) -> tuple[np.ndarray, np.ndarray, Vector]:
    """The lower triangle of the precision between the effects times that between the levels."""
    parameter, positions = runs[0].parameter, np.concatenate([run.positions for run in runs])
    if isinstance(parameter.structure, Correlated):
        root = _build_inverse_root(values, runs, parameter.structure.correlation)[0]
    else:
        root = 1.0 / _get_location_and_scale(values, runs[0])[1]
    assert parameter.known_covariance is not None
    level_root, pairs = parameter.known_covariance.inverse_root, np.array(np.tril_indices(len(positions)))
    effects, levels = np.divmod(pairs, parameter.levels)
    between_effects = gather(dot_rows(root, root, len(runs)), effects[0] * len(runs) + effects[1])
    return positions[pairs[0]], positions[pairs[1]], between_effects * (level_root.T @ level_root)[*levels]


def build_prior_precisions(values: ParameterValues) -> list[PriorPrecision]:
    precisions = []
    for runs in _group_pooled_runs(values):
        run = runs[0]
        match structure := run.parameter.structure:
            case Correlated() | KnownCovariance() if run.parameter.name in values.layout.centered_names:
                rows, columns, entries = _build_kronecker_entries(values, runs)
                mean = as_vector(0.0)
            case Correlated():
                positions = np.stack([run.positions for run in runs])
                root, _, mean = _build_inverse_root(values, runs, structure.correlation)
                later, earlier = np.tril_indices(len(runs))
                pairs = np.repeat(later * len(runs) + earlier, positions.shape[1])
                entries = gather(dot_rows(root, root, len(runs)), pairs)
                rows, columns = positions[later].ravel(), positions[earlier].ravel()
            case SparsePrecision():
                rows, columns, entries = _build_sparse_entries(values, runs, structure)
                mean = as_vector(0.0)
            case Spectral():
                mean, scale = as_vector(0.0), _build_spectral_scales(values, runs, structure)
                rows = columns = np.concatenate([run.positions for run in runs])
                entries = functions.raise_to_power(scale, as_vector(-2.0))
            case Independent() | ZeroSum() | KnownCovariance():
                mean, scale = _get_location_and_scale(values, run)
                rows = columns = run.positions
                entries = functions.raise_to_power(scale, as_vector(-2.0))
            case _:
                raise TypeError(f"The native engine does not know the prior structure {structure!r}.")
        precisions.append(PriorPrecision(runs, rows, columns, entries, mean, is_gaussian(run.parameter)))
    return precisions


def is_gaussian(parameter: Parameter) -> bool:
    """Whether the log prior is quadratic in the unconstrained elements, given the hyperparameters."""
    if isinstance(parameter.structure, Spectral | SparsePrecision):
        return True
    is_unconstrained = parameter.role not in (Role.THRESHOLD, Role.SIMPLEX)
    return is_unconstrained and all(
        p.is_fixed or p.name in ("Normal", "Flat") for p in parameter.distinct_priors
    )


def build_log_prior(values: ParameterValues, smoothing: Vector) -> Vector:
    """Up to a constant, with the Jacobians of the constraints."""
    terms = [_build_joint_normal(values, runs) for runs in _group_pooled_runs(values)]
    # Priors of one kind without hyperparameters are evaluated together, whichever parameters they are on.
    batches: dict[tuple[str, tuple[bool, ...]], list[tuple[Vector, np.ndarray]]] = defaultdict(list)
    for name, parameter in values.parameters.items():
        if name == values.layout.integrated_name:
            continue
        value = values[name].vector
        if parameter.role in (Role.CORRELATION, Role.SIMPLEX) or parameter.is_fixed:
            continue
        if isinstance(parameter.structure, ZeroSum | KnownCovariance):
            for row, (prior, _) in (
                (r, p)
                for r in range(value.size // parameter.levels)
                for p in _iterate_row_priors(parameter, r)
            ):
                raw = values.get_uncorrelated(
                    name, slice(row * parameter.levels, (row + 1) * parameter.levels)
                )
                terms.append(_build_row_prior(values, prior, row, raw, smoothing))
        elif isinstance(parameter.structure, Independent):
            value, log_jacobian = _apply_prior_centering(values, parameter, value)
            terms.append(log_jacobian)
            fixed_arguments: dict[tuple[str, tuple[bool, ...]], list[tuple[Prior, np.ndarray]]] = defaultdict(
                list
            )
            for prior, elements in parameter.distinct_priors.items():
                if len(prior.numbers) < len(prior.args):
                    rows = elements // parameter.levels
                    for row in np.unique(rows).tolist():
                        terms.append(
                            _build_row_prior(
                                values, prior, row, gather(value, elements[rows == row]), smoothing
                            )
                        )
                elif not (prior.is_fixed or prior.is_improper):
                    fixed_arguments[prior.name, tuple(map(isinf, prior.numbers))].append((prior, elements))
            for key, priors in fixed_arguments.items():
                arguments = np.repeat(
                    [prior.numbers for prior, _ in priors], [len(e) for _, e in priors], axis=0
                )
                batches[key].append((gather(value, np.concatenate([e for _, e in priors])), arguments))
    for (name, is_infinite), members in batches.items():
        columns = np.concatenate([arguments for _, arguments in members]).T
        vectors = [as_vector(column[:1] if (column == column[0]).all() else column) for column in columns]
        terms.append(
            _sum_log_density(name, is_infinite, vectors, concatenate(v for v, _ in members), smoothing)
        )
    return add_all([*terms, *values.log_jacobians])


def _build_joint_normal(values: ParameterValues, runs: list[Run]) -> Vector:
    """The log prior of runs whose structure is more than a prior on each element."""
    run = runs[0]
    x = concatenate(values.get_uncorrelated(each.parameter.name, each.elements) for each in runs)
    match structure := run.parameter.structure:
        case Correlated():
            root, log_determinant, mean = _build_inverse_root(values, runs, structure.correlation)
            is_centered = mean.is_constant and not mean.value.any()
            standardized = combine_rows(root, x if is_centered else x - mean, len(runs), transpose=True)
            return log_determinant * float(len(run.elements)) - sum_all(standardized * standardized) * 0.5
        case SparsePrecision():
            weights, determinant_term = structure.compute_root(values, TENSORS)
            innovations = (weights * Tensor(x, (x.size,))[structure.indices]).sum(-1).vector
            return (determinant_term.vector - sum_all(innovations * innovations)) * 0.5
        case Spectral():
            scale = _build_spectral_scales(values, runs, structure)
            standardized = x / scale
            return -(sum_all(functions.log(scale)) + sum_all(standardized * standardized) * 0.5)
    return as_vector(0.0)


def _apply_prior_centering(
    values: ParameterValues, parameter: Parameter, value: Vector
) -> tuple[Vector, Vector]:
    """What the prior is on, and the log Jacobian of that map. A positive parameter's logarithm is shifted."""
    if not parameter.prior_centering:
        return value, as_vector(0.0)
    others = concatenate(values[name].vector for name in parameter.prior_centering)
    matrix = np.hstack([np.asarray(block) for block in parameter.prior_centering.values()])
    shift = dot_rows(others, as_vector(matrix), others.size)
    if all(prior.support == POSITIVE for prior in parameter.distinct_priors):
        return value * functions.exp(shift), sum_all(shift)
    return value + shift, as_vector(0.0)


def _build_row_prior(values: ParameterValues, prior: Prior, row: int, x: Vector, smoothing: Vector) -> Vector:
    arguments = [_get_argument(values, prior, name, row) for name in prior.arguments]
    is_infinite = tuple(isinf(argument.number or 0.0) for argument in arguments)
    return _sum_log_density(prior.name, is_infinite, arguments, x, smoothing)


@cache
def _get_log_density(name: str, is_infinite: tuple[bool, ...]) -> Node:
    names = zip(DISTRIBUTIONS[name].arguments, is_infinite, strict=True)
    arguments = {argument: Node("name", argument) for argument, is_omitted in names if not is_omitted}
    return build_prior_log_density(name, arguments, Node("name", "y"))


def _sum_log_density(
    name: str, is_infinite: tuple[bool, ...], arguments: list[Vector], x: Vector, smoothing: Vector
) -> Vector:
    variables = dict(zip(DISTRIBUTIONS[name].arguments, arguments, strict=True))
    if scale := DISTRIBUTIONS[name].scale:
        smoothing = smoothing * variables[scale] * variables[scale]
    translator = Translator(variables | {"y": x}, smoothing)
    return sum_all(broadcast(translator.translate(_get_log_density(name, is_infinite)), x.size))
