"""A model for one unit of exposure."""

from collections.abc import Set
from dataclasses import replace

from bayesform.formula.node import Node
from bayesform.models.definition import ResolvedModel

MULTIPLICATIVE_LINKS = ("log", "cloglog")


def remove_exposure(model: ResolvedModel, focal: Set[str]) -> tuple[ResolvedModel, list[str]]:
    """The model without its exposure offsets and with one trial, and the text of what was replaced.

    An exposure that reads a `focal` column stays, since the caller sets it.
    """
    main, *others = model.predictors
    is_multiplicative = main.link in MULTIPLICATIVE_LINKS or model.family.models_log
    offsets = [node for node in main.offsets if is_multiplicative or node.calls("log", "np.log")]
    offsets = [node for node in offsets if model.spec.exposure in node.names()] or offsets
    offsets = [node for node in offsets if focal.isdisjoint(node.names())]
    replaced = [f"offset({node})" for node in offsets]
    if offsets:
        main = replace(main, offsets=tuple(node for node in main.offsets if node not in offsets))
    response = model.response
    if response.trials and focal.isdisjoint(response.trials.names()) and not response.constrained:
        replaced.append(f"{response.trials} trials")
        response = replace(response, trials=Node("number", "1"))
    likelihood = replace(model.likelihood, response=response, predictors=(main, *others))
    return replace(model, likelihoods=(likelihood,)), replaced
