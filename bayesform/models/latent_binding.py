"""A model with mi() or me() is first resolved with plug-in values, and then rewritten to read parameters."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from bayesform.distributions.expressions import fill_template
from bayesform.distributions.paired import PairedFamily
from bayesform.errors import FormulaError
from bayesform.formula.formula import STANDARDIZERS
from bayesform.formula.node import Node
from bayesform.formula.simplification import make_name, make_number, make_sum, substitute
from bayesform.models.definition import Likelihood
from bayesform.terms.base import Predictor, Term
from bayesform.terms.context import EvaluationContext
from bayesform.terms.latent import LATENT_FUNCTIONS, LatentColumn, has_latent_call
from bayesform.terms.nonlinear import build_form, split_expression


def bind_latent_columns(
    likelihood: Likelihood, columns: Sequence[LatentColumn], rows: EvaluationContext
) -> Likelihood:
    binder = _Binder(likelihood, columns, rows)
    predictors = tuple(map(binder.bind_predictor, likelihood.predictors))
    if predictors == likelihood.predictors:
        return likelihood
    if likelihood.get_output_axis(predictors[0]) or len(likelihood.family.location_names) > 1:
        raise FormulaError(
            "mi() and me() cannot be predictors in a mixture, or in a family with a predictor for each "
            "category. Pass a list of imputed data frames."
        )
    if isinstance(likelihood.family, PairedFamily):
        raise FormulaError(f"The {likelihood.family_name} family cannot take mi() or me(). Use poisson.")
    return replace(likelihood, predictors=predictors)


class _Binder:
    """`columns` are those with parameters. `slopes` collects the linear predictors that expressions read."""

    def __init__(
        self, likelihood: Likelihood, columns: Sequence[LatentColumn], rows: EvaluationContext
    ) -> None:
        self.columns, self.rows = columns, rows
        covariates = (pair for form in likelihood.forms for pair in form.covariates)
        self.covariate_names = {node: name for name, node in covariates}
        self.slopes: dict[str, Predictor] = {}

    def bind_predictor(self, predictor: Predictor) -> Predictor:
        if form := predictor.nonlinear:
            inputs = {each.parameter: self._expand_sum(each) for each in form.predictors}
            inputs |= {
                name: self._translate_node(node) for name, node in form.covariates if self._is_latent(node)
            }
            expression = substitute(form.expression, inputs)
        elif (expression := self._expand_sum(predictor)).kind == "name":
            return predictor
        bound = build_form(expression, self.slopes.values(), self.covariate_names, self.columns)
        return bound.build_predictor(predictor.parameter, predictor.link)

    def _is_latent(self, node: Node) -> bool:
        return any(
            each.calls(*LATENT_FUNCTIONS) and each.value not in self.rows.functions for each in node.walk()
        )

    def _expand_sum(self, predictor: Predictor) -> Node:
        """A sum of slopes times latent factors, where each slope is a sum of terms."""
        groups: dict[tuple[Node, ...], list[Term]] = {(): []}
        for term in predictor.terms:
            nodes = tuple(f.node for f in term.numeric_factors if f.width == 1 and self._is_latent(f.node))
            factors = tuple(factor for factor in term.factors if factor.node not in nodes)
            groups.setdefault(nodes, []).append(replace(term, factors=factors) if nodes else term)
        offsets = tuple(node for node in predictor.offsets if not self._is_latent(node))
        if len(groups) == 1 and offsets == predictor.offsets:
            self.slopes[predictor.parameter] = predictor
            return make_name(predictor.parameter)
        products = [self._translate_node(node) for node in predictor.offsets if node not in offsets]
        for index, (nodes, terms) in enumerate(groups.items()):
            name = f"{predictor.parameter} slope {index}" if nodes else f"{predictor.parameter} linear part"
            self.slopes[name] = Predictor(name, "identity", tuple(terms), () if nodes else offsets)
            latent_factors = map(self._translate_node, nodes)
            products.append(reduce(lambda a, b: Node("binary", "*", (a, b)), latent_factors, make_name(name)))
        return make_sum(products)

    def _translate_node(self, node: Node) -> Node:
        """A function of latent columns as an expression that can be differentiated."""
        names = [column.name for column in self.columns]
        context = f"{node}, which has unknown values"
        return split_expression(self._replace_calls(node), names, self.covariate_names, context)

    def _replace_calls(self, node: Node) -> Node:
        if not has_latent_call(node):
            return node
        if node.calls(*LATENT_FUNCTIONS):
            value = LatentColumn.from_call(node).value
            return next((make_name(column.name) for column in self.columns if column.value == value), value)
        arguments = tuple(map(self._replace_calls, node.args))
        if node.calls(*STANDARDIZERS):
            center, scale = map(make_number, self.rows.transform_state[str(node)])
            return fill_template("(x - center) / scale", x=arguments[0], center=center, scale=scale)
        return arguments[0] if node.calls("I") else replace(node, args=arguments)
