"""A resolved model as a bambi.Model. Nothing is centered, so the graph's Intercept is the reported one.

Bambi computes the linear predictors. The priors, and any likelihood that it lacks, are our PyMC description.
"""

from collections.abc import Callable
from typing import Any

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesform.engines.bambi.bridge import DescriptionBridge
from bayesform.engines.bambi.features import require_bambi_features
from bayesform.engines.bambi.formula import FormulaTranslator, needs_zero_intercept, quote_column
from bayesform.engines.bambi.likelihood import build_bambi_family, is_builtin
from bayesform.engines.pymc.likelihood import get_observed_name
from bayesform.models.definition import Parameter, ResolvedModel
from bayesform.models.idata import escape_netcdf_name
from bayesform.terms.base import Predictor, Term
from bayesform.utils import limits

type Match = tuple[Predictor, Term, bmb.terms.base.BaseTerm]


def to_bambi(model: ResolvedModel) -> bmb.Model:
    require_bambi_features(model)
    largest_term = max(model.terms, key=lambda term: term.width, default=None)
    if largest_term is not None:
        hint = "Bambi keeps a rows x levels matrix. Use the native engine, or to_pymc()."
        limits.check_memory(
            model.row_count * largest_term.width, f"The Bambi engine's columns for {largest_term.name}", hint
        )
    bridge = DescriptionBridge(model)
    bambi_model, matches = _build_model(model, FormulaTranslator(model, as_matrices=False), bridge)
    if matches is None:
        # formulae picks other contrasts for a few orderings of numeric interactions.
        bambi_model, matches = _build_model(model, FormulaTranslator(model, as_matrices=True), bridge)
    assert matches is not None
    _set_aliases(model, bambi_model, matches)
    bridge.attach_model(bambi_model, _collect_bambi_dims(bambi_model, matches))
    for predictor, term, bambi_term in matches:
        factory = _define_coefficient_factory(bridge, term, predictor, bambi_term)
        is_group = hasattr(bambi_term, "group_index")
        bambi_term.prior = _build_prior(
            model, model.parameters[term.coefficient_name], factory, is_group=is_group
        )
    for name, component in bambi_model.marginal_parameters.items():
        parameter = model.parameters[name]
        prior = _build_prior(model, parameter, lambda label, name=name, **_: bridge.get_variables()[name])
        component.prior = parameter.priors[0].numbers[0] if parameter.is_fixed else prior
    return bambi_model


def _build_model(
    model: ResolvedModel, translator: FormulaTranslator, bridge: DescriptionBridge
) -> tuple[bmb.Model, list[Match] | None]:
    """The Bambi model and its term for each of ours, if their columns are the same."""
    response, data = _build_response_and_data(model)
    main, *others = model.predictors
    formula = bmb.Formula(
        f"{response} ~ {translator.format_predictor(main)}",
        *(f"{other.parameter} ~ {translator.format_predictor(other)}" for other in others),
    )
    bambi_model = bmb.Model(
        formula, data, family=build_bambi_family(model, bridge), auto_scale=False, center_predictors=False,
        extra_namespace=translator.namespace,
    )  # fmt: skip
    matches, rows = [], model.rows()
    for predictor in model.predictors:
        component = bambi_model.parameters[predictor.parameter]
        bambi_terms = [term for term in component.terms.values() if term.kind != "offset"]
        if needs_zero_intercept(model, predictor):
            bambi_terms.pop().prior = bmb.Prior("Fixed", auto_scale=False, dist=_create_zeros, value=0.0)
        if len(bambi_terms) != len(predictor.terms):
            return bambi_model, None
        for term, bambi_term in zip(translator.sort_terms(predictor), bambi_terms, strict=True):
            block = model.training_data.blocks[term.name]
            if term.name in translator.constant_terms:
                translator.constant_terms.remove(term.name)
                common = component.design.common
                common.design_matrix[:, common.slices[bambi_term.term.name]] = block.to_dense()
                bambi_term.data[...] = block.to_dense().squeeze()
            if translator.is_group(term, predictor):
                pairs = [
                    (bambi_term.predictor, term.build_effect_block(rows).to_dense()),
                    (bambi_term.group_index, block.codes[:, 0] % len(bambi_term.groups)),
                ]
            else:
                pairs = [(bambi_term.data, block.to_dense())]
            if not all(
                a.size == b.size and np.allclose(a.ravel(), b.ravel(), rtol=1e-9, atol=0) for a, b in pairs
            ):
                return bambi_model, None
            matches.append((predictor, term, bambi_term))
    return bambi_model, matches


def _build_response_and_data(model: ResolvedModel) -> tuple[str, pd.DataFrame]:
    """The response as plain columns. The likelihood takes care of weights, censoring and truncation."""
    data, response, observed = (
        model.rows().frame.reset_index(drop=True),
        model.response,
        model.training_data.response_data,
    )
    used = [name for predictor in model.predictors for name in predictor.columns()]
    data = data[list(dict.fromkeys(used))]
    for name in data.columns:
        if isinstance(data[name].dtype, pd.CategoricalDtype):
            data[name] = data[name].cat.as_ordered()
        elif data[name].dtype == bool:
            data[name] = data[name].astype(int)

    def add_column(name: str, values: Any) -> str:
        while name in data.columns and not np.array_equal(data[name], values):
            name += "_"
        data[name] = values
        return quote_column(name)

    is_integer = model.family.support.is_discrete
    y = observed.y.astype(np.int64) if is_integer else observed.y
    if model.family.support == "counts":
        column_names = (
            level if level.isidentifier() else f"count_{i}" for i, level in enumerate(response.levels)
        )
        return f"counts({', '.join(map(add_column, column_names, y.T, strict=False))})", data
    if model.family.has_categories:
        return add_column(
            response.name, pd.Categorical.from_codes(y.astype(int), pd.Index(response.levels), ordered=True)
        ), data
    if observed.trials is None or not is_builtin(model.family):
        return add_column(response.name, y), data
    trials = str(response.trials) if response.trials and response.trials.kind == "name" else "trials"
    return f"p({add_column(response.name, y)}, {add_column(trials, observed.trials.astype(np.int64))})", data


def _set_aliases(model: ResolvedModel, bambi_model: bmb.Model, matches: list[Match]) -> None:
    for _, term, bambi_term in matches:
        name = escape_netcdf_name(f"{term.name}_steps" if term.is_monotonic else term.coefficient_name)
        if name != bambi_term.name:
            bambi_term.alias = name
    response = escape_netcdf_name(get_observed_name(model, model.likelihood))
    if response != bambi_model.response_term.name:
        bambi_model.response_term.alias = response
    for name, component in bambi_model.conditional_parameters.items():
        if name in model.parameters or name == response:
            component.alias = f"{name}_by_row"


def _collect_bambi_dims(bambi_model: bmb.Model, matches: list[Match]) -> dict[str, Any]:
    dims = dict(bambi_model.response_term.coords)
    if "threshold" in bambi_model.parameters:
        dims["threshold_dim"] = np.arange(len(bambi_model.response_term.levels) - 1)
    for _, _, bambi_term in matches:
        for dim, labels in bambi_term.coords.items():
            suffix = "__" + dim.rsplit("__")[-1] if hasattr(bambi_term, "group_index") else "_dim"
            dims[bambi_term.alias + suffix if bambi_term.alias else dim] = labels
    return dims


def _define_coefficient_factory(
    bridge: DescriptionBridge, term: Term, predictor: Predictor, bambi_term: bmb.terms.base.BaseTerm
) -> Callable[..., pt.TensorVariable]:
    def create_coefficients(label: str, dims: tuple[str, ...] | None = (), **_: object) -> pt.TensorVariable:
        graph, outputs = pm.modelcontext(None), bridge.model.get_output_axis(predictor)
        values = term.compute_coefficients(bridge.get_variables(), pt)
        if label not in graph.named_vars:
            values = pm.Deterministic(
                label, values, dims=bridge.add_dims((outputs, *term.axes) if outputs else term.axes)
            )
        shape = [len(graph.coords[dim]) for dim in dims or ()]
        levels = [shape[0]] if hasattr(bambi_term, "group_index") else []
        # Our axes are (category, effect, level), and Bambi's the reverse.
        return values.reshape((len(outputs.labels) if outputs else 1, -1, *levels)).T.reshape(shape)

    return create_coefficients


def _build_prior(
    model: ResolvedModel, parameter: Parameter, factory: Callable[..., Any], *, is_group: bool = False
) -> Any:
    """`factory` builds the variable. The arguments are there for Bambi to print."""
    first = parameter.priors[0]
    printed_arguments: dict[str, Any] = {}
    if any(prior.name != first.name for prior in parameter.distinct_priors):
        name = "ByLevel"
    else:
        name = "ZeroSumNormal" if parameter.zero_sum else first.name
        for index, (key, value) in enumerate(first.arguments.items()):
            values = [prior.args[index] for prior in parameter.priors]
            if all(isinstance(item, float) for item in values):
                printed_arguments[key] = value if len(set(values)) == 1 else np.array(values)
            elif is_group and isinstance(value, str):
                printed_arguments[key] = _build_prior(model, model.parameters[value], _create_nothing)
    if is_group and not any(isinstance(value, bmb.Prior) for value in printed_arguments.values()):
        printed_arguments["sigma"] = bmb.Prior(
            "Fixed", dist=_create_nothing, value=printed_arguments.get("sigma", np.nan)
        )
    return bmb.Prior(
        name, auto_scale=False, dist=factory, noncentered=False if is_group else None, **printed_arguments
    )


def _create_zeros(label: str, dims: Any = (), **_: Any) -> Any:
    shape = [len(pm.modelcontext(None).coords[dim]) for dim in dims or ()]
    return pm.Deterministic(label, pm.math.zeros(shape), dims=dims or None)


def _create_nothing(label: str, **_: Any) -> None:
    """Bambi asks for a group's hyperprior first, but the group's factory builds it."""
