"""Our PyMC description, run inside whichever graph Bambi is building."""

from collections.abc import Mapping, Sequence

import bambi as bmb
import pymc as pm
import pytensor.tensor as pt

from bayesform.engines.pymc.description import ModelDescription
from bayesform.engines.pymc.graph import GraphEvaluator
from bayesform.models.definition import ResolvedModel
from bayesform.terms.base import Axis


class DescriptionBridge:
    def __init__(self, model: ResolvedModel) -> None:
        self.model = model
        self._evaluator: GraphEvaluator | None = None

    def attach_model(self, bambi_model: bmb.Model, bambi_dims: Mapping[str, Sequence[object]]) -> None:
        """Bambi needs its family, and so this bridge, before it has a model or dims."""
        self.bambi_model = bambi_model
        self.description = ModelDescription(self.model, has_predictors=False, foreign_dims=bambi_dims)

    def _get_evaluator(self) -> GraphEvaluator:
        """The first call for a graph creates all the priors in it."""
        graph = pm.modelcontext(None)
        if self._evaluator is None or self._evaluator.graph is not graph:
            self._evaluator = GraphEvaluator(self.description, graph)
            self._evaluator.run_statements(self.description.priors)
        return self._evaluator

    def get_variables(self) -> dict[str, pt.TensorVariable]:
        namespace = self._get_evaluator().namespace
        return {
            name: namespace[identifier] for name, identifier in self.description.parameter_identifiers.items()
        }

    def add_dims(self, axes: Sequence[Axis]) -> tuple[str, ...]:
        builder = self.description.builder
        dims = tuple(map(builder.get_dim, axes))
        for dim, axis in zip(dims, axes, strict=True):
            pm.modelcontext(None).add_coord(dim, builder.foreign_dims.get(dim, axis.labels))
        return dims

    def create_observed_variable(self) -> pt.TensorVariable:
        """From Bambi's linear predictors, since its parameters on their natural scale have lost far tails."""
        evaluator, components = self._get_evaluator(), self.bambi_model.backend.distributional_components
        for predictor in self.model.predictors:
            outputs = self.model.get_output_axis(predictor)
            shape = (self.model.row_count, *([len(outputs.labels)] if outputs else []))
            identifier = self.description.predictor_identifiers[0][predictor.parameter]
            evaluator.namespace[identifier] = pt.zeros(shape) + components[predictor.parameter].output
        evaluator.run_statements(self.description.likelihoods)
        return evaluator.graph.observed_RVs[-1]
