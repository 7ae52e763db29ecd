"""Processes in time and space as PyMC distributions that can be sampled."""

from collections.abc import Mapping

import numpy as np

from bayesform.engines.pymc.builder import DescriptionBuilder
from bayesform.engines.pymc.code import format_call, format_items, format_literal
from bayesform.engines.pymc.tracing import TracedArray, TracingNamespace
from bayesform.models.autocorrelation import find_lagged_rows
from bayesform.models.definition import Parameter
from bayesform.models.idata import escape_netcdf_name
from bayesform.terms.autoregression import AutoregressionTerm
from bayesform.terms.spatial import ArealPrecision
from bayesform.terms.temporal import MarkovPrecision

type Variables = Mapping[str, TracedArray]


def _format_numbers(values: np.ndarray) -> str:
    return f"np.array({format_literal(values)})"


def _format_options(builder: DescriptionBuilder, parameter: Parameter) -> dict[str, str | None]:
    step = format_literal(parameter.initial_scale[0])
    return {
        "dims": builder.format_dims(parameter.axes),
        "default_transform": format_call("NonCentered", step, is_located="False"),
    }


def _write_regressions(
    builder: DescriptionBuilder, variables: Variables, term: AutoregressionTerm, codes: str
) -> tuple[str, str]:
    """The code of each element's coefficients, by lag, and of its scale over sigma."""
    if term.order == 1:
        table = ", ".join(part.code for part in term.compute_regressions(variables, TracingNamespace()))
    else:
        # Traced, the recursion's text would grow exponentially.
        table = format_call("compute_start_regressions", variables[term.rho_name].code, str(term.order))
    table = builder.assign(f"{term.name}_regressions", table)
    return f"[{table}[0][{codes}, _lag] for _lag in range({term.order})]", f"{table}[1][{codes}]"


def format_markov_process(
    builder: DescriptionBuilder, variables: Variables, structure: MarkovPrecision
) -> str:
    term = structure.term
    if isinstance(term, AutoregressionTerm):
        codes = builder.assign(f"{term.name}_regression", _format_numbers(term.regression_codes))
        coefficients, scale = _write_regressions(builder, variables, term, codes)
        scale += f" * {variables[f'{term.name}_sigma'].code}"
    else:
        root = builder.assign(f"{term.name}_root", term.compute_root(variables, TracingNamespace())[0].code)
        coefficients = f"[-{root}[:, _lag + 1] / {root}[:, 0] for _lag in range({term.order})]"
        scale = f"1 / {root}[:, 0]"
    return format_call(
        "declare_recursion",
        format_literal(escape_netcdf_name(term.name)),
        mu="0.0",
        scale=scale,
        coefficients=coefficients,
        previous=format_literal(structure.indices[:, 1:].T),
        **_format_options(builder, builder.model.parameters[term.name]),
    )


def format_residual_process(
    builder: DescriptionBuilder,
    variables: Variables,
    term: AutoregressionTerm,
    name: str,
    parameters: Mapping[str, str],
    **options: str,
) -> str:
    """The observed variable `name`. `parameters` has the code of the family's."""
    states = term.build_block(builder.rows).codes[:, 0]
    codes = builder.store_column(f"regression of {term.name}", term.regression_codes[states]) + ".astype(int)"
    coefficients, scale = _write_regressions(builder, variables, term, codes)
    lagged_rows = (
        builder.store_column(f"row at lag {lag} of {term.name}", rows)
        for lag, rows in enumerate(find_lagged_rows(term, states), 1)
    )
    return format_call(
        "declare_recursion",
        name,
        mu=parameters["mu"],
        scale=f"{parameters['sigma']} * {scale}",
        coefficients=coefficients,
        previous=format_items("[", lagged_rows, "]"),
        nu=parameters.get("nu"),
        order=builder.store_column(f"state of {term.name}", states),
        **options,
    )


def format_areal_member(
    builder: DescriptionBuilder, variables: Variables, structure: ArealPrecision, parameter: Parameter
) -> str:
    """The spatial part's partial sums, or the effects given those."""
    graph, name = structure.graph, format_literal(escape_netcdf_name(parameter.name))
    options = _format_options(builder, parameter)
    if parameter.name != structure.name:
        indices = graph.difference_indices[graph.edge_array].reshape(-1, 4)
        arguments = (*map(_format_numbers, (indices, graph.edge_weights)), str(graph.rank))
        return format_call("declare_partial_sums", name, *arguments, dims=options["dims"])
    sigma, rho = (variables[f"{structure.name}_{label}"].code for label in ("sigma", "rho"))
    sums = variables[structure.members[1]][
        ..., np.where(graph.is_island[:, None], 0, graph.difference_indices)
    ]
    field = builder.assign(f"{structure.name}_spatial", (sums * graph.difference_signs).sum(-1).code)
    noise = f"{sigma} * pt.sqrt(1 - {rho} * {_format_numbers(1.0 - graph.is_island)})"
    return format_call("pm.Normal", name, f"{sigma} * pt.sqrt({rho}) * {field}", noise, **options)
