"""A model's formulas: the response, its terms, and the terms of any other parameter."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter

from bayesform.errors import FormulaError, build_unknown_error
from bayesform.formula.algebra import Product, expand_terms
from bayesform.formula.evaluate import MATH
from bayesform.formula.node import Node
from bayesform.formula.parser import build_syntax_error, parse_expression
from bayesform.formula.response_forms import normalize_response

CODINGS = ("C", "T", "S")
MEMBERSHIPS = ("pair", "mm")
STANDARDIZERS = ("center", "scale", "standardize")
TRANSFORMS = (*STANDARDIZERS, "binary", "B", "bs", "poly", "days")
PROPORTIONS = ("p", "prop", "proportion")
COUNTS = ("counts", "c")
TRUNCATIONS = ("truncated", "constrained")
RESPONSE_WRAPPERS = ("weighted", "censored", "se", "mi", *TRUNCATIONS, *PROPORTIONS, *COUNTS)
CONTRASTS = ("Treatment", "Sum", "Helmert", "Diff")
FUNCTIONS = (
    *CODINGS,
    *MEMBERSHIPS,
    *TRANSFORMS,
    "offset",
    "cs",
    "me",
    *RESPONSE_WRAPPERS,
    *CONTRASTS,
    "I",
    *MATH,
)
MAIN_KEY = "main formula"
R_EQUIVALENTS = {
    "factor": "C(x)",
    "as.factor": "C(x)",
    "relevel": "T(x, 'base level')",
    "ns": "bs(x, df=4), or s(x) for a penalized smooth",
}


type LabelArguments = Mapping[str, tuple[int | str, ...]]
"""By the name of a term's function, the positions and keywords of the arguments that are labels."""


@dataclass(frozen=True)
class Formula:
    """In a non-linear formula, `expression` replaces `terms`, and `nonlinear` has each parameter's terms.

    `auxiliary_expressions` has the non-linear formulas of the family's other parameters.
    `others` are the further responses. The methods cover them too.
    """

    response: Node
    terms: list[Product]
    auxiliary: dict[str, list[Product]]
    term_functions: LabelArguments = field(default_factory=dict)
    expression: Node | None = None
    nonlinear: dict[str, list[Product]] = field(default_factory=dict)
    others: tuple[Formula, ...] = ()
    auxiliary_expressions: dict[str, Node] = field(default_factory=dict)

    def _iterate_products(self) -> Iterator[Product]:
        for part in (self, *self.others):
            for terms in (part.terms, *part.nonlinear.values(), *part.auxiliary.values()):
                yield from terms

    def nodes(self) -> Iterator[Node]:
        for part in (self, *self.others):
            yield part.response
            constants = dict.fromkeys([*part.nonlinear, "pi"], Node("number", "1"))
            for expression in filter(None, (part.expression, *part.auxiliary_expressions.values())):
                yield replace_names(expression, constants)
        for term in self._iterate_products():
            yield from term.factors + term.group

    def columns(self) -> list[str]:
        """Every column that the formulas read."""
        return list(dict.fromkeys(name for node in self.nodes() for name in node.names()))

    def factor_columns(self) -> set[str]:
        """Columns that are only ever used as labels, where `007` is not the number 7."""
        labels: list[Node] = [node for term in self._iterate_products() for node in term.group]
        for node in (inner for outer in self.nodes() for inner in outer.walk()):
            if node.calls(*MEMBERSHIPS):
                labels += node.positional
            elif node.calls(*CODINGS):
                labels += node.positional[:1]
            elif node.calls(*self.term_functions):
                arguments = [*enumerate(node.positional), *node.keywords.items()]
                labels += [item for key, item in arguments if key in self.term_functions[node.value]]
        as_label = {id(node) for node in labels}
        names = [inner for outer in self.nodes() for inner in outer.walk() if inner.kind == "name"]
        as_value = {node.value for node in names if id(node) not in as_label}
        return {node.value for node in names} - as_value


def read_formula(
    formula: str | Sequence[str],
    functions: Collection[str] = (),
    term_functions: LabelArguments | None = None,
    extra_data: Mapping[str, object] | None = None,
    describe_response: Callable[[Node], tuple[str, Collection[str]]] = lambda node: (str(node), ()),
    *,
    nonlinear: bool = False,
) -> Formula:
    """Parse a formula, or a list whose later entries model a parameter (`sigma ~ x`) or a further response.

    `describe_response` gives a response's name and its family's parameters. A parameter belongs to the
    response before it, unless it has another as its prefix (`y1_sigma`).
    """
    texts = [formula] if isinstance(formula, str) else formula
    functions = [*functions, *(term_functions or {})]
    sides = [(text, *_parse_sides(text, extra_data or {})) for text in texts]
    defined = {item.value for _, left, _ in sides[1:] for item in _split_names(left)}
    parts: dict[str, _ResponseBuilder] = {}
    # By the name on a formula's left side: the responses that it is a parameter of, and its name there.
    targets: dict[str, tuple[list[_ResponseBuilder], str]] = {}

    def read_right_side(text: str, right: Node, owners: list[_ResponseBuilder], key: str) -> None:
        unknowns = [item for item in right.names() if item in defined - {*parts, key} and nonlinear]
        definition = right if unknowns else _expand_side(text, right, functions)
        for owner in owners:
            owner.definitions[key] = definition
            owner.unknowns.update(unknowns)
        register_targets(owners, unknowns)

    def register_targets(owners: list[_ResponseBuilder], keys: Collection[str]) -> None:
        targets.update({key: (owners, key) for key in keys})
        targets.update({f"{owner.name}_{key}": ([owner], key) for owner in owners for key in keys})

    for text, left, right in sides:
        if (items := _split_names(left)) and all(item.value in targets for item in items):
            for item in items:
                owners, key = targets[item.value]
                if any(key in owner.definitions for owner in owners):
                    raise build_syntax_error(text, item.position, f"'{item}' has two formulas. Keep one.")
                read_right_side(text, right, owners, key)
            continue
        owners, parameters = [], set[str]()
        for response in _split_responses(left):
            _check_response(text, response, functions)
            is_alone = len(sides) == 1 and response == left
            name, keys = ("", ()) if is_alone else describe_response(response)
            if name in parts:
                message = (
                    f"The response '{name}' has two formulas. Keep one; a parameter's is written sigma ~ x."
                )
                raise build_syntax_error(text, response.position, message)
            parts[name] = _ResponseBuilder(name, response)
            owners.append(parts[name])
            parameters.update(keys)
        register_targets(owners, parameters)
        read_right_side(text, right, owners, MAIN_KEY)
    first, *others = formulas = [part.build_formula(term_functions or {}) for part in parts.values()]
    if nonlinear and not any(part.nonlinear for part in formulas):
        raise FormulaError(
            "With nonlinear=True, each parameter of the expression needs a formula after it, as in "
            "['y ~ a * exp(b * x)', 'a ~ 1', 'b ~ 1']."
        )
    return replace(first, others=tuple(others))


@dataclass
class _ResponseBuilder:
    """`definitions` has each parameter's terms or expression. `unknowns` are those that expressions read."""

    name: str
    response: Node
    definitions: dict[str, list[Product] | Node] = field(default_factory=dict)
    unknowns: set[str] = field(default_factory=set)

    def build_formula(self, term_functions: LabelArguments) -> Formula:
        linear = {key: value for key, value in self.definitions.items() if isinstance(value, list)}
        expressions = self._expand_expressions()
        terms, expression = linear.pop(MAIN_KEY, []), expressions.pop(MAIN_KEY, None)
        return Formula(
            self.response,
            terms,
            {key: value for key, value in linear.items() if key not in self.unknowns},
            term_functions,
            expression,
            {key: value for key, value in linear.items() if key in self.unknowns},
            auxiliary_expressions={k: value for k, value in expressions.items() if k not in self.unknowns},
        )

    def _expand_expressions(self) -> dict[str, Node]:
        """Each expression, with those that it reads written in place."""
        nodes = {key: value for key, value in self.definitions.items() if isinstance(value, Node)}
        try:
            order = list(
                TopologicalSorter({k: nodes.keys() & v.names() for k, v in nodes.items()}).static_order()
            )
        except CycleError as error:
            raise FormulaError(
                f"The formulas of {' -> '.join(error.args[1])} form a cycle. Make one linear."
            ) from None
        for key in order:
            nodes[key] = replace_names(nodes[key], nodes)
            # The parser enforces the limits on length and nesting.
            parse_expression(nodes[key].format(backticks=True))
        return nodes


def _split_responses(left: Node) -> tuple[Node, ...]:
    """Those of brms's mvbind(y1, y2), or else `left`."""
    if left.calls(*RESPONSE_WRAPPERS) and left.args:
        return tuple(replace(left, args=(inner, *left.args[1:])) for inner in _split_responses(left.args[0]))
    return tuple(map(normalize_response, left.args)) if left.calls("mvbind") and left.args else (left,)


def _split_names(left: Node) -> tuple[Node, ...]:
    """The names in `a` or `a + b`, or none for any other left side."""
    items = left.args if left.kind == "sum" and "-" not in left.value else (left,)
    return items if all(item.kind == "name" for item in items) else ()


def _parse_sides(text: str, extra_data: Mapping[str, object]) -> tuple[Node, Node]:
    node = parse_expression(text)
    if not node.is_binary("~"):
        raise FormulaError(f"The formula '{text}' has no response. Write it as y ~ x.")
    if extra_data:
        node = replace_names(
            node, {name: _build_extra_node(name, value) for name, value in extra_data.items()}
        )
    return normalize_response(node.args[0]), node.args[1]


def _check_functions(text: str, side: Node, functions: Collection[str]) -> None:
    for inner in side.walk():
        if inner.kind == "call" and inner.value not in FUNCTIONS and inner.value not in functions:
            listed = [name for name in (*functions, *FUNCTIONS) if "." not in name]
            message = str(build_unknown_error("function", inner.value, listed))
            if inner.value in R_EQUIVALENTS:
                message = f"{inner.value}() is R's. Here, write {R_EQUIVALENTS[inner.value]}."
            raise build_syntax_error(text, inner.position, message)


def _check_response(text: str, left: Node, functions: Collection[str]) -> None:
    _check_functions(text, left, functions)
    if left.kind not in ("name", "call", "level"):
        message = f"The response must be one column or call. To compute it, write I({left})."
        raise build_syntax_error(
            text, left.position, "A formula has one ~." if left.is_binary("~") else message
        )


def _expand_side(text: str, right: Node, functions: Collection[str]) -> list[Product]:
    _check_functions(text, right, functions)
    if right.is_binary("|") and text.count("(", 0, right.position) == text.count(")", 0, right.position):
        raise build_syntax_error(text, right.position, _format_bracket_hint(right))
    return expand_terms(text, _mark_contrasts(right))


def replace_names(node: Node, replacements: Mapping[str, Node]) -> Node:
    if node.kind == "name":
        return replace(replacements.get(node.value, node), position=node.position)
    return replace(node, args=tuple(replace_names(item, replacements) for item in node.args))


def _build_extra_node(name: str, value: object) -> Node:
    def build_literal(item: object) -> Node:
        if isinstance(item, str):
            return Node("string", f"'{item}'")
        return parse_expression(repr(item))

    if isinstance(value, list):
        return Node("list", name, tuple(map(build_literal, value)))
    return build_literal(value) if isinstance(value, int | float) else Node("table", name)


def _format_bracket_hint(node: Node) -> str:
    effect, group = node.args
    effect = effect.args[-1] if effect.kind == "sum" else effect
    group = group.args[0] if group.kind == "sum" else group
    return f"A group term needs its own brackets: ({effect}|{group})."


def _mark_contrasts(node: Node) -> Node:
    """In C(x, Sum), `Sum` is a contrast, not a column."""
    if not node.args:
        return node
    args = [_mark_contrasts(item) for item in node.args]
    if node.calls("C") or (node.kind == "keyword" and node.value == "contrast"):
        start = int(node.kind == "call")
        args[start:] = [
            Node("contrast", item.value) if item.kind == "name" and item.value in CONTRASTS else item
            for item in args[start:]
        ]
    return Node(node.kind, node.value, tuple(args), node.position)
