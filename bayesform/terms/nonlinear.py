"""The right side of a non-linear formula, split into an expression and the covariates that it reads."""

from collections.abc import Collection, Iterable, Mapping

from bayesform.distributions.custom import ARGUMENT_COUNTS, validate_expression
from bayesform.distributions.expressions import fill_template, parse_template
from bayesform.formula.evaluate import MATH
from bayesform.formula.node import Node
from bayesform.formula.simplification import ZERO, get_constant, make_name, simplify
from bayesform.terms.base import NonlinearForm, Predictor
from bayesform.terms.latent import LatentColumn, has_latent_call

SYNONYMS = {"inv_logit": "expit", "invlogit": "expit", "plogis": "expit", "Phi": "ndtr", "pnorm": "ndtr"}
# A power is exp(exponent * log(base)), whose gradient is undefined at a dose or time of exactly 0.
NONZERO = "x + 1e-150 * (x == 0)"
POWER = "exp(minimum(exponent * log(base), 300))"


def split_expression(
    expression: Node,
    parameters: Collection[str],
    names: dict[Node, str],
    context: str = "the non-linear formula",
) -> Node:
    """The expression with a name for each part that reads only data. It adds those parts to `names`."""

    def is_covariate(node: Node) -> bool:
        columns = set(node.names())
        needs_expression = any(
            inner.calls(*SYNONYMS, *ARGUMENT_COUNTS.keys() - MATH.keys()) for inner in node.walk()
        )
        return bool(columns) and columns.isdisjoint([*parameters, "pi"]) and not needs_expression

    def visit(node: Node, is_base: bool = False) -> Node:
        if is_covariate(node):
            node = fill_template(NONZERO, x=node) if is_base and not has_latent_call(node) else node
            return make_name(names.setdefault(node, f"covariate {len(names)}"))
        if node.is_binary("**") and node.args[1].names():
            return fill_template(POWER, base=visit(node.args[0], True), exponent=visit(node.args[1]))
        if node.is_binary("**"):
            is_base = not (get_constant(simplify(node.args[1])) or 0.0).is_integer()
        arguments = [visit(argument, is_base and node.kind == "binary") for argument in node.args]
        if node.calls("where") and node.args and is_covariate(node.args[0]):
            arguments[0] = Node("binary", ">", (arguments[0], ZERO))
        name = SYNONYMS.get(node.value, node.value.removeprefix("np.")) if node.kind == "call" else node.value
        return Node(node.kind, name, tuple(arguments))

    result = visit(expression)
    validate_expression(result, [*parameters, *names.values(), "pi"], context)
    return parse_template(result.format(backticks=True))


def build_form(
    expression: Node,
    predictors: Iterable[Predictor],
    covariate_names: Mapping[Node, str],
    latent_columns: Iterable[LatentColumn] = (),
) -> NonlinearForm:
    """With those of the arguments that `expression` reads."""
    used = set(expression.names())
    return NonlinearForm(
        expression,
        tuple(predictor for predictor in predictors if predictor.parameter in used),
        tuple((name, node) for node, name in covariate_names.items() if name in used),
        tuple(column for column in latent_columns if column.name in used),
    )
