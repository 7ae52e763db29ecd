"""A family's linear predictors: one for its parent parameter, and one for each further formula."""

from collections import Counter
from dataclasses import replace

from bayesform.distributions.families import Family
from bayesform.errors import FormulaError, build_unknown_error
from bayesform.formula.algebra import INTERCEPT
from bayesform.formula.formula import Formula
from bayesform.formula.node import Node
from bayesform.terms.base import ROW_DIMENSION, NonlinearForm, Predictor, Term
from bayesform.terms.builder import DesignBuilder
from bayesform.terms.nonlinear import build_form, split_expression
from bayesform.terms.response import Response


def choose_links(family: Family, requested: str | dict[str, str] | None) -> dict[str, str]:
    allowed = {family.parent: family.links} | {aux.name: aux.links for aux in family.auxiliaries if aux.links}
    links = {name: choices[0] for name, choices in allowed.items()}
    by_name = dict.fromkeys(family.location_names, requested) if isinstance(requested, str) else requested
    for name, link in (by_name or {}).items():
        if name not in allowed:
            raise build_unknown_error(f"parameter of the {family.name} family", name, allowed)
        if link not in allowed[name]:
            raise build_unknown_error(f"link for {name} in the {family.name} family", link, allowed[name])
        links[name] = link
    return links


def build_predictors(
    builder: DesignBuilder,
    formula: Formula,
    family: Family,
    links: dict[str, str],
    response: Response,
    prefix: str,
) -> tuple[Predictor, ...]:
    parent = family.parent
    if any(response.value in product.factors for product in formula.terms):
        raise FormulaError(f"'{response.value}' is both the response and a predictor. Remove the predictor.")
    forms = _build_nonlinear_forms(builder, formula, family, prefix)
    if form := forms.pop(parent, None):
        main = form.build_predictor(parent, links[parent])
    elif family.support == "ordinal":
        # The thresholds replace the intercept, so the contrasts are those of a formula that has one.
        products = [INTERCEPT, *(product for product in formula.terms if product != INTERCEPT)]
        main = builder.build_predictor(parent, links[parent], products, prefix)
        main = replace(main, terms=main.terms[1:])
    elif family.components:
        products = formula.auxiliary.get(parent, formula.terms)
        main = builder.build_predictor(parent, links[parent], products, f"{prefix}{parent}_")
    else:
        main = builder.build_predictor(parent, links[parent], formula.terms, prefix)
    if main.offsets and family.support in ("categorical", "counts"):
        raise FormulaError(
            f"The {family.name} family has a predictor for each category, so an offset is ambiguous. "
            "Use the column as an ordinary term."
        )
    predictors = [main]
    # A mixture's components take the main formula, unless they have their own.
    linear = dict.fromkeys(family.location_names[1:], formula.terms) | formula.auxiliary
    for name in (*linear, *formula.auxiliary_expressions):
        if name == parent and family.components:
            continue
        if name not in links or name == parent:
            raise build_unknown_error(f"extra parameter of the {family.name} family", name, list(links)[1:])
        if name in forms:
            predictors.append(forms[name].build_predictor(name, links[name]))
            continue
        # The thresholds set the latent scale, so an ordinal family's disc has no intercept either.
        skipped, products = int(family.support == "ordinal"), linear[name]
        products = [INTERCEPT, *(item for item in products if item != INTERCEPT)] if skipped else products
        predictor = builder.build_predictor(name, links[name], products, f"{prefix}{name}_")
        predictors.append(replace(predictor, terms=predictor.terms[skipped:]))
    if response.error is not None:
        if "sigma" in linear | forms:
            raise FormulaError("se() fixes sigma, so sigma cannot have a formula too. Keep one.")
        errors = builder.rows.evaluate_vector(response.error)
        builder.rows.check_rows(
            errors <= 0, f"The standard error '{response.error}' is not positive", "Correct it."
        )
        predictors.append(Predictor("sigma", "log", (), (Node("call", "log", (response.error,)),)))
    return _quote_conflicting_names(predictors, family)


def _build_nonlinear_forms(
    builder: DesignBuilder, formula: Formula, family: Family, prefix: str
) -> dict[str, NonlinearForm]:
    """By family parameter. They share the non-linear parameters."""
    expressions = {family.parent: formula.expression} if formula.expression else {}
    if not (expressions := expressions | formula.auxiliary_expressions):
        return {}
    if family.support in ("categorical", "counts"):
        raise FormulaError(
            f"The {family.name} family has a predictor for each category, so it cannot be non-linear."
        )
    if len(family.location_names) > 1:
        raise FormulaError(f"The family {family.name} has several components, so it cannot be non-linear.")
    for name in formula.nonlinear:
        if name in (*family.parameter_names, "threshold"):
            raise FormulaError(
                f"'{name}' is a parameter of the {family.name} family. Give yours another name."
            )
    predictors = tuple(
        builder.build_predictor(name, "identity", products, f"{prefix}{name}_")
        for name, products in formula.nonlinear.items()
    )
    names: dict[Node, str] = {}
    return {
        parameter: build_form(split_expression(expression, formula.nonlinear, names), predictors, names)
        for parameter, expression in expressions.items()
    }


def _quote_conflicting_names(predictors: list[Predictor], family: Family) -> tuple[Predictor, ...]:
    """A column that shares its name with a dimension or a parameter, such as `sigma`, keeps backticks."""
    counts = Counter(term.name for predictor in predictors for term in predictor.terms)
    counts.update(auxiliary.name for auxiliary in family.auxiliaries)
    counts.update(axis.dim for predictor in predictors for term in predictor.terms for axis in term.axes)
    counts[ROW_DIMENSION] += 1
    counts["threshold"] += family.support == "ordinal"

    def quote_if_conflicting(term: Term) -> Term:
        is_column = [factor.node for factor in term.factors] == [Node("name", term.name)] and not term.index
        if is_column and counts[term.name] > 1:
            return replace(term, name=f"`{term.name}`", text=f"`{term.name}`")
        return term

    return tuple(
        replace(predictor, terms=tuple(map(quote_if_conflicting, predictor.terms)))
        for predictor in predictors
    )
