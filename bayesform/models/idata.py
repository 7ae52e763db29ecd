"""Draws under ArviZ's labels."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from bayesform.models.definition import Draws, ModelDefinition, ResolvedModel
from bayesform.terms.base import ROW_DIMENSION

if TYPE_CHECKING:
    import xarray as xr


def escape_netcdf_name(name: str) -> str:
    """xarray reads "/" as a path, and `chain` and `draw` are its dimensions."""
    return f"`{name}`" if name in ("chain", "draw") else name.replace("/", "\N{DIVISION SLASH}")


def build_dataset(
    variables: Mapping[str, tuple[tuple[str, ...], np.ndarray]], coords: Mapping[str, object]
) -> xr.Dataset:
    """Each variable is its dimensions after chain and draw, and its values."""
    import xarray as xr

    chains, draws = next(iter(variables.values()))[1].shape[:2]
    data = {
        escape_netcdf_name(name): (("chain", "draw", *map(escape_netcdf_name, dims)), values)
        for name, (dims, values) in variables.items()
    }
    named = {escape_netcdf_name(dim): labels for dim, labels in coords.items()}
    return xr.Dataset(data, {"chain": np.arange(chains), "draw": np.arange(draws), **named})


def build_parameter_dataset(model: ModelDefinition, draws: Draws) -> xr.Dataset:
    variables = {p.name: (tuple(axis.dim for axis in p.axes), draws[p.name]) for p in model.reported}
    return build_dataset(variables, {axis.dim: list(axis.labels) for p in model.reported for axis in p.axes})


def collect_observed_data(model: ResolvedModel) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
    """Each response's dimensions and values."""
    variables = {}
    for likelihood, data in zip(model.likelihoods, model.design_data, strict=True):
        y, name = data.response_data.y, escape_netcdf_name(likelihood.response.name)
        y = np.where(data.weights == 0, np.nan, y) if likelihood.response.is_imputed else y
        variables[name] = (ROW_DIMENSION, f"{name}_dim")[: y.ndim], y
    return variables


def build_data_tree(model: ResolvedModel, draws: Draws, stats: Mapping[str, np.ndarray]) -> xr.DataTree:
    import xarray as xr

    groups = {
        "posterior": build_parameter_dataset(model, draws),
        "sample_stats": build_dataset({name: ((), values) for name, values in stats.items()}, {}),
    }
    if model.frame is not None:
        groups["observed_data"] = xr.Dataset(
            collect_observed_data(model), {ROW_DIMENSION: np.arange(model.row_count)}
        )
    tree = xr.DataTree.from_dict(groups)
    tree.attrs.update(modeling_interface="bayesform", data_source=model.source)
    return tree
