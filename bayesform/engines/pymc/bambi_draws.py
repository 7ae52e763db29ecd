"""A fit's draws in the layout that a Bambi model of the same design predicts from."""

from typing import Any

import numpy as np
import xarray as xr

from bayesform.models.idata import build_dataset, escape_netcdf_name
from bayesform.prediction.posterior import Posterior


def build_bambi_posterior(posterior: Posterior, bambi_model: Any) -> xr.Dataset:
    """Bambi matches draws by position. to_bambi() has checked that its columns are in our order."""
    model, parameters = posterior.model, posterior.model.parameters.values()
    variables = {p.name: (tuple(axis.dim for axis in p.axes), posterior.draws[p.name]) for p in parameters}
    coords: dict[str, Any] = {axis.dim: list(axis.labels) for p in parameters for axis in p.axes}
    if "threshold_dim" in coords:
        coords["threshold_dim"] = np.arange(len(coords["threshold_dim"]))
    for predictor in model.predictors:
        bambi_terms = {
            term.alias or term.name: term
            for term in bambi_model.parameters[predictor.parameter].terms.values()
        }
        if not predictor.terms:
            # Bambi cannot predict without a term, so it was given an intercept of 0.
            zeros = (name for name, term in bambi_terms.items() if term.kind == "intercept")
            variables |= {name: ((), np.zeros(posterior.shape)) for name in zeros}
        for term in predictor.terms:
            name = (
                f"{term.name}_steps"
                if escape_netcdf_name(f"{term.name}_steps") in bambi_terms
                else term.coefficient_name
            )
            dims = _get_dims(bambi_terms[escape_netcdf_name(name)])
            # A curve by group is one flat term in Bambi, under a dim that we use for one group's weights.
            dims = {
                d + "_flat" * (len(coords.get(d, labels)) != len(labels)): labels
                for d, labels in dims.items()
            }
            if outputs := model.get_output_axis(predictor):
                response = bambi_model.response_term.alias or bambi_model.response_term.name
                dims = {response + outputs.dim.removeprefix(model.response.name): outputs.labels} | dims
            values = term.compute_coefficients(posterior.draws)
            variables[name] = tuple(dims), values.reshape(*posterior.shape, *map(len, dims.values()))
            coords = {dim: list(labels) for dim, labels in dims.items()} | coords
    return build_dataset(variables, coords)


def _get_dims(term: Any) -> dict[str, Any]:
    """A Bambi term's dims in our order, with the group's levels last."""
    if not hasattr(term, "group_index"):
        return {f"{term.alias}_dim" if term.alias else dim: labels for dim, labels in term.coords.items()}
    dims = sorted(term.coords, key=lambda dim: dim.endswith("__factor_dim"))
    return {
        f"{term.alias}__{dim.rpartition('__')[2]}" if term.alias else dim: term.coords[dim] for dim in dims
    }
