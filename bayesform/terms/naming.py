"""Short names for terms whose calls have options."""

from bayesform.formula.node import Node
from bayesform.terms.base import TermSource


def choose_short_name(source: TermSource) -> str:
    """`rw(t)` for `rw(t, by=g)`, unless another term of the predictor would have that name too."""

    def shorten_call(call: Node) -> str:
        return str(Node("call", call.value, call.positional[:1] or call.args[:1]))

    (call,) = source.product.factors
    others = (node for product in source.siblings for node in product.factors if node != call)
    is_ambiguous = any(node.kind == "call" and shorten_call(node) == shorten_call(call) for node in others)
    return str(call) if is_ambiguous else shorten_call(call)
