"""A model's description, evaluated into a PyMC model.

Only statements that this package wrote are run. A user's text is in them as code.py's literals alone.
"""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesform.engines.pymc.description import ModelDescription
from bayesform.models.definition import ResolvedModel
from bayesform.terms.base import ROW_DIMENSION


class GraphEvaluator:
    """Runs a description's statements in `graph`. `namespace` holds what they assign."""

    def __init__(self, description: ModelDescription, graph: pm.Model) -> None:
        builder, self.graph = description.builder, graph
        coords = {dim: list(axis.labels) for axis, dim in builder.dims.items()}
        for dim, labels in coords.items():
            graph.add_coord(dim, builder.foreign_dims.get(dim, labels))
        self.namespace = {
            "__name__": "bayesform_model", "np": np, "pd": pd, "pm": pm, "pt": pt, "coords": coords,
            "data": builder.columns, "row_count": builder.model.row_count, **builder.samplers,
        }  # fmt: skip
        self.run_statements("\n".join(description.select_helpers()))

    def run_statements(self, statements: str) -> None:
        with self.graph:
            exec(compile(statements, "<PyMC model>", "exec"), self.namespace)


def build_pymc_model(model: ResolvedModel) -> pm.Model:
    description, graph = ModelDescription(model), pm.Model(coords={ROW_DIMENSION: range(model.row_count)})
    GraphEvaluator(description, graph).run_statements(description.statements)
    return graph
