"""The one description of a model in PyMC: statements, and the data and helpers that they read."""

import ast
from collections.abc import Mapping, Sequence
from functools import cache

from bayesform.engines.pymc.builder import DescriptionBuilder, read_helper_sources
from bayesform.engines.pymc.latent_columns import write_latent_densities
from bayesform.engines.pymc.likelihood import LikelihoodWriter
from bayesform.engines.pymc.priors import PriorWriter
from bayesform.engines.pymc.residuals import write_correlated_responses, write_residual_correlation
from bayesform.engines.pymc.terms import write_predictor
from bayesform.errors import SpecError
from bayesform.models.definition import ResolvedModel


class ModelDescription:
    """Three blocks of statements, to run in order inside a PyMC model.

    A caller that computes the linear predictors itself binds `predictor_identifiers` (for each likelihood,
    by family parameter), and passes `has_predictors=False`. The other keywords are `DescriptionBuilder`'s.
    """

    def __init__(
        self,
        model: ResolvedModel,
        *,
        is_standalone: bool = False,
        has_predictors: bool = True,
        foreign_dims: Mapping[str, Sequence[object]] | None = None,
    ) -> None:
        if model.imputation_count > 1:
            raise SpecError(
                "A PyMC model holds one data set, not a list of imputed ones. Choose one, as in "
                "to_pymc(imputation=1) or export(imputation=1)."
            )
        self.builder = builder = DescriptionBuilder(
            model, is_standalone=is_standalone, foreign_dims=foreign_dims or {}
        )
        variables = PriorWriter(builder)
        if model.has_residual_correlation:
            write_residual_correlation(builder, variables)
        self.parameter_identifiers = {name: variables[name].code for name in model.parameters}
        self.priors = builder.take_statements()
        self.predictor_identifiers = [
            {
                predictor.parameter: write_predictor(builder, variables, likelihood, predictor)
                if has_predictors
                else builder.identifiers.create_identifier("eta")
                for predictor in likelihood.predictors
            }
            for likelihood in model.likelihoods
        ]
        self.predictors = builder.take_statements()
        if model.has_residual_correlation:
            write_correlated_responses(builder, variables, self.predictor_identifiers)
        else:
            for likelihood, data, identifiers in zip(
                model.likelihoods, model.design_data, self.predictor_identifiers, strict=True
            ):
                if not likelihood.response.measurement_error:
                    LikelihoodWriter(builder, variables, likelihood, data, identifiers).write()
        write_latent_densities(builder, variables, self.predictor_identifiers)
        self.likelihoods = builder.take_statements()

    @property
    def statements(self) -> str:
        return "\n".join([self.priors, self.predictors, self.likelihoods])

    def select_helpers(self) -> list[str]:
        """The source of each helper that the statements need, directly or not."""
        used, helpers = find_names(self.statements), list[str]()
        for name, source in reversed(read_helper_sources().items()):
            if name in used:
                helpers.insert(0, source)
                used |= _find_helper_names(name)
        return helpers


def find_names(code: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}


@cache
def _find_helper_names(name: str) -> set[str]:
    return find_names(read_helper_sources()[name])
