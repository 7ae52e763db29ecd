"""The spellings of a response in brms, lme4 and survival, each rewritten as the wrappers that we use."""

from bayesform.errors import FormulaError, build_unknown_error
from bayesform.formula.arguments import bind_arguments
from bayesform.formula.node import Node

# By option in brms: its wrapper, its parameters, and how many are required.
OPTIONS = {
    "trials": ("p", ("n",), 1),
    "weights": ("weighted", ("w",), 1),
    "se": ("se", ("se",), 1),
    "trunc": ("truncated", ("lb", "ub"), 0),
    "mi": ("mi", ("sdy",), 0),
    "cens": ("censored", ("x", "y2"), 1),
}


def normalize_response(node: Node) -> Node:
    """`y | trials(n)` as p(y, n), and so on."""
    if node.is_binary("|"):
        response, options = node.args
        is_sum = options.kind == "sum" and "-" not in options.value
        result = normalize_response(response)
        for option in options.args if is_sum else (options,):
            result = _apply_option(result, option)
        return result
    if node.calls("cbind"):
        if len(node.args) < 2 or node.keywords:
            raise FormulaError(f"Write {node} as cbind(successes, failures).")
        if len(node.args) > 2:
            return Node("call", "counts", node.args, node.position)
        return Node("call", "p", (node.args[0], Node("sum", "++", node.args)), node.position)
    if node.calls("Surv"):
        bound = bind_arguments(node, ("time", "event"), 2)
        return Node("call", "censored", (bound["time"], _make_keyword("event", bound["event"])))
    if node.calls("weighted") and node.args:
        return Node("call", node.value, (normalize_response(node.args[0]), *node.args[1:]), node.position)
    return node


def _make_keyword(name: str, value: Node) -> Node:
    return Node("keyword", name, (value,))


def _apply_option(response: Node, option: Node) -> Node:
    if not option.calls(*OPTIONS):
        name = option.value if option.kind == "call" else str(option)
        raise build_unknown_error("option of the response", name, [f"{key}()" for key in OPTIONS])
    if option.calls("se") and "sigma" in option.keywords:
        raise FormulaError(f"{option} takes no sigma. For further variance, add a group term: (1|row_id).")
    wrapper, parameters, required = OPTIONS[option.value]
    bound = bind_arguments(option, parameters, required)
    arguments = list(bound.values())
    if option.calls("trunc"):
        arguments = [_make_keyword(name, value) for name, value in bound.items()]
    elif option.calls("cens"):
        arguments = [*([bound["y2"]] if "y2" in bound else []), _make_keyword("code", bound["x"])]
    return Node("call", wrapper, (response, *arguments), option.position)
