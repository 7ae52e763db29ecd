"""Responses with correlated residuals, as one multivariate normal or t."""

from collections.abc import Mapping, Sequence

from bayesform.engines.pymc.builder import DescriptionBuilder
from bayesform.engines.pymc.code import format_call, format_items, format_literal
from bayesform.engines.pymc.expressions import format_expression
from bayesform.engines.pymc.likelihood import LikelihoodWriter
from bayesform.engines.pymc.priors import PriorWriter
from bayesform.engines.pymc.tracing import TracedArray
from bayesform.models.definition import RESIDUAL_CORRELATION
from bayesform.terms.base import ROW_DIMENSION, Axis


def write_correlated_responses(
    builder: DescriptionBuilder, variables: PriorWriter, predictors: Sequence[Mapping[str, str]]
) -> None:
    """`predictors` has, for each likelihood, the identifier of each linear predictor."""
    model, columns = builder.model, dict[str, list[str]](mu=[], sigma=[], nu=[], y=[])
    for likelihood, data, identifiers in zip(model.likelihoods, model.design_data, predictors, strict=True):
        nodes, inputs = LikelihoodWriter(builder, variables, likelihood, data, identifiers).bind_parameters(
            on_natural_scale=True
        )
        for name, node in nodes.items():
            columns[name].append(format_expression(node, inputs))
        columns["y"].append(builder.store_column(likelihood.response.name, data.response_data.y))
    means, scales = (
        builder.assign(name, format_items("pt.stack(pt.broadcast_arrays(", columns[name], "), axis=-1)"))
        for name in ("mu", "sigma")
    )
    axis = Axis("response_dim", tuple(likelihood.response.name for likelihood in model.likelihoods))
    size, correlation = len(axis.labels), variables[RESIDUAL_CORRELATION].code
    rows = f"[pt.stack([*_row, *np.zeros({size} - len(_row))]) for _row in {correlation}.cholesky]"
    factor = builder.assign("residual_cholesky", f"pt.stack({rows})")
    call = format_call(
        "pm.MvStudentT" if columns["nu"] else "pm.MvNormal",
        builder.create_variable_name("responses"),
        **({"nu": columns["nu"][0]} if columns["nu"] else {}),
        mu=means,
        chol=f"{scales}[..., None] * {factor}",
        observed=format_items("np.column_stack([", columns["y"], "])"),
        dims=format_literal([ROW_DIMENSION, builder.get_dim(axis)]),
    )
    builder.statements.append(call)


def write_residual_correlation(builder: DescriptionBuilder, variables: PriorWriter) -> None:
    parameter = builder.model.parameters[RESIDUAL_CORRELATION]
    arguments = (parameter.name, parameter.priors[0].numbers[0], len(builder.model.likelihoods))
    call = format_call(
        "CorrelatedEffects", *map(format_literal, arguments), dims=builder.format_dims(parameter.axes)
    )
    variables[parameter.name] = TracedArray(builder.assign(parameter.name, call), parameter.shape)
