"""The densities that mi() and me() add: of missing values given their formula, and of measurements."""

from collections.abc import Mapping, Sequence

import numpy as np

from bayesform.engines.pymc.builder import DescriptionBuilder
from bayesform.engines.pymc.code import format_call
from bayesform.engines.pymc.expressions import format_expression
from bayesform.engines.pymc.likelihood import LikelihoodWriter
from bayesform.engines.pymc.priors import PriorWriter
from bayesform.formula.simplification import make_name
from bayesform.models.latent_columns import build_imputation_piece, iterate_measurements


def write_latent_densities(
    builder: DescriptionBuilder, variables: PriorWriter, predictors: Sequence[Mapping[str, str]]
) -> None:
    """`predictors` has, for each likelihood, the identifier of each linear predictor."""
    model = builder.model
    for likelihood, column in model.list_imputations():
        data, identifiers = model.design_data[index := model.likelihoods.index(likelihood)], predictors[index]
        writer = LikelihoodWriter(builder, variables, likelihood, data, identifiers)
        nodes, names = writer.bind_parameters(on_natural_scale=False)
        mask = builder.store_column(f"{column.name} index", column.split_values(builder.rows)[0])
        rows = builder.assign(f"{column.name}_rows", f"np.flatnonzero({mask} >= 0)")
        value = variables[column.name].code
        names |= {name: f"{name}[{rows}]" for name in identifiers.values()} | {value: value}
        expression = build_imputation_piece(likelihood, data, nodes, make_name(value)).expression
        name = builder.create_variable_name(f"{column.name}_density")
        builder.statements.append(format_call("pm.Potential", name, format_expression(expression, names)))
    for column, measured, errors in iterate_measurements(model.latent_columns, builder.rows):
        sigma, selection = builder.store_column(str(column.error), errors), ""
        if np.isinf(errors).any():
            selection = f"[{builder.assign(f'{column.value}_rows', f'np.flatnonzero(np.isfinite({sigma}))')}]"
        call = format_call(
            "pm.Normal",
            builder.create_variable_name(f"{column.value}_measured"),
            mu=variables[column.name].code + selection,
            sigma=sigma + selection,
            observed=builder.store_column(f"{column.value} as measured", measured) + selection,
        )
        builder.statements.append(call)
