"""Shows `help` and notebooks the keywords that editors read from `keyword_types`."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from functools import cache
from typing import Literal

from bayesform.spec.keyword_types import KEYWORDS

type KeywordGroup = Literal["SamplerKeywords", "VerifyKeywords", "ModelKeywords", "RunKeywords"]


@cache
def list_keywords(group: KeywordGroup) -> dict[str, tuple[str, str]]:
    """Each keyword's type and description. A group includes the groups before it."""
    names = list(KEYWORDS)
    included = reversed(names[: names.index(group) + 1])
    return {key: entry for name in included for key, entry in KEYWORDS[name].items()}


def document_keywords[Function: Callable[..., object]](
    group: KeywordGroup, parameters_from: Callable[..., object] | None = None
) -> Callable[[Function], Function]:
    """Append each keyword of `group` to a function's docstring and signature.

    `parameters_from` is a decorated function whose "Parameters" section applies too.
    """

    def decorate(function: Function) -> Function:
        keywords = list_keywords(group)
        entries = (f"{key} : {annotation}\n    {text}" for key, (annotation, text) in keywords.items())
        summary = f"{function.__doc__ or ''}".rstrip()
        if parameters_from:
            function.__doc__ = "\n\n".join([summary, f"{parameters_from.__doc__}".partition("\n\n")[2]])
        else:
            function.__doc__ = "\n".join([summary, "\nOther Parameters\n----------------", *entries])
        signature = inspect.signature(function, annotation_format=Format.STRING)
        parameters = [item for item in signature.parameters.values() if item.kind != item.VAR_KEYWORD]
        parameters += [
            inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None) for key in keywords
        ]
        vars(function)["__signature__"] = signature.replace(parameters=parameters)
        return function

    return decorate
