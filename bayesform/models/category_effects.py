"""`cs(x)` in an ordinal formula: a predictor for each threshold, named cs1, cs2, ..., with those terms."""

from dataclasses import replace

from bayesform.distributions.families import Family, get_family
from bayesform.errors import FormulaError
from bayesform.formula.algebra import INTERCEPT, Product, expand_terms
from bayesform.formula.formula import Formula


def expand_category_effects(formula: Formula, family: Family, level_count: int) -> tuple[Formula, Family]:
    """The formula with its cs() terms moved to further formulas, and the family that has their parameters."""
    calls = [node for node in formula.nodes() for node in node.walk() if node.calls("cs")]
    if not calls:
        if any(auxiliary.name == "cs1" for auxiliary in family.auxiliaries):
            raise FormulaError("Name the plain ordinal family, and write cs(x) in the formula.")
        return formula, family
    standalone = [Product((call,)) for call in calls if len(call.positional) == len(call.args) == 1]
    if len([term for term in formula.terms if term in standalone]) < len(calls):
        raise FormulaError(
            "cs() must be a term of the main formula by itself, as in y ~ z + cs(x) or cs(x + w)."
        )
    family = (
        get_family(f"cs({family.name}, {max(level_count - 1, 0)})")
        if family.has_categories
        else get_family("cs")
    )
    specific = list(dict.fromkeys(term for call in calls for term in expand_terms(str(call), call.args[0])))
    shared = [term for term in formula.terms if term not in standalone]
    if repeated := [
        term.name for term in specific if term != INTERCEPT and term.key in {each.key for each in shared}
    ]:
        raise FormulaError(
            f"'{repeated[0]}' is both inside and outside cs(), so it is not identified. Keep one."
        )
    auxiliary = formula.auxiliary | {f"cs{number}": specific for number in range(1, level_count)}
    return replace(formula, terms=shared, auxiliary=auxiliary), family
