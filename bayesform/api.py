"""The entry points for one model: a formula, a registry name or a YAML file."""

from collections.abc import Sequence
from typing import Unpack

from bayesform.formula.evaluate import Functions
from bayesform.models.inherited_priors import validate_skipped_priors
from bayesform.results.fit import Fit, Model
from bayesform.spec.bambi_keywords import build_call_request
from bayesform.spec.keyword_types import ModelKeywords
from bayesform.spec.keywords import document_keywords
from bayesform.spec.registry import Data, Target


@document_keywords("ModelKeywords")
def fit(
    target: Target | None = None,
    data: Data | None = None,
    *,
    formula: str | Sequence[str] | None = None,
    functions: Functions | None = None,
    **settings: Unpack[ModelKeywords],
) -> Fit:
    """Validate and sample a model.

    Parameters
    ----------
    target
        A formula, a list of formulas, a registry name or a YAML file. Keywords override its keys.
    data
        A data frame, a mapping of columns, or the path of a data file.
    formula
        Replaces the formula of a registry entry or YAML file.
    functions
        Your own functions that the formula calls, by name.
    """
    return model(target, data, formula=formula, functions=functions, **settings).fit()


@document_keywords("ModelKeywords", parameters_from=fit)
def model(
    target: Target | None = None,
    data: Data | None = None,
    *,
    formula: str | Sequence[str] | None = None,
    functions: Functions | None = None,
    **settings: Unpack[ModelKeywords],
) -> Model:
    """Validate a model without sampling it. The arguments are those of `fit`."""
    request = build_call_request(target, data, {"formula": formula, **settings}, functions)
    request.spec.require_one_model()
    validated = Model.from_request(request)
    validate_skipped_priors([(validated.resolved, request)])
    return validated
