"""From a formula's terms and the training rows to a linear predictor."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from bayesform.data.levels import format_level
from bayesform.errors import BayesformError, FormulaError, build_unknown_error
from bayesform.formula.algebra import Product
from bayesform.formula.arguments import bind_arguments
from bayesform.formula.formula import CODINGS, MEMBERSHIPS
from bayesform.formula.node import Node, normalize_name
from bayesform.terms.base import Predictor, Term, TermSource
from bayesform.terms.context import EvaluationContext
from bayesform.terms.factors import Categorical, Factor, Membership, Numeric
from bayesform.terms.registry import LABEL_ARGUMENTS, TERM_FUNCTIONS, get_term_class
from bayesform.utils import limits

type Coding = dict[Node, bool]
"""By categorical factor, whether it gets a column for every level."""
type UnusedOption = tuple[tuple[str, str], BayesformError]

STANDALONE_FUNCTIONS = ("offset", *TERM_FUNCTIONS)


class DesignBuilder:
    """Builds the predictors of one model, and checks that each option names something in them.

    `products` gives, by term name, the formula's term that it came from.
    """

    def __init__(
        self,
        rows: EvaluationContext,
        reference: Mapping[str, str],
        zero_sum: Sequence[str],
        names: Mapping[str, str],
        tables: Mapping[str, pd.DataFrame] | None = None,
    ) -> None:
        self.rows, self.tables = rows, tables or {}
        self.reference = reference
        self.zero_sum = [normalize_name(name) for name in zero_sum]
        self.names = {normalize_name(text): name for text, name in names.items()}
        self.products: dict[str, Product] = {}
        self._requested = {"reference": list(reference), "zero_sum": list(zero_sum), "names": list(names)}
        self._available: dict[str, list[str]] = {option: [] for option in self._requested}
        self._factors: dict[Node, Factor] = {}
        self._unknown_references: list[UnusedOption] = []

    def build_predictor(
        self, parameter: str, link: str, products: list[Product], prefix: str = ""
    ) -> Predictor:
        for product in products:
            self._check_standalone_functions(product)
        offsets = [p.factors[0] for p in products if p.factors and p.factors[0].calls("offset")]
        products = [p for p in products if not (p.factors and p.factors[0] in offsets)]
        zero_sum = [p for p in products if self._is_zero_sum(p, prefix)]
        codings = self._choose_codings([p for p in products if not p.group and p not in zero_sum], zero_sum)
        terms: list[Term] = []
        for product in products:
            is_full_rank = not product.group or Product((), product.group) not in products
            for coding in codings.get(product, [dict.fromkeys(product.factors, is_full_rank)]):
                source = self._build_source(product, coding)._replace(siblings=products)
                for term in get_term_class(product).from_data(source):
                    terms.append(self._finalize_term(term, product, prefix, product in zero_sum))
        arguments = tuple(bind_arguments(node, ("x",), 1)["x"] for node in offsets)
        return Predictor(parameter, link, tuple(terms), arguments)

    def find_unused_options(self) -> Iterator[UnusedOption]:
        """The key of each option that names nothing in the formulas, with its error."""
        yield from self._unknown_references
        for option, requested in self._requested.items():
            available = list(dict.fromkeys(self._available[option]))
            description = f"{'term' if option == 'names' else 'factor'} in `{option}`"
            for name in requested:
                if normalize_name(name) not in map(normalize_name, available):
                    yield (option, name), build_unknown_error(description, name, available)

    def _check_standalone_functions(self, product: Product) -> None:
        for outer in product.factors + product.group:
            for node in outer.walk():
                if node is outer and node.calls("mo") and node not in product.group:
                    continue
                is_user_function = node is not outer and node.value in self.rows.functions
                if node.calls(*STANDALONE_FUNCTIONS) and product != Product((node,)) and not is_user_function:
                    takes_by = "by" in LABEL_ARGUMENTS.get(node.value, ())
                    hint = " For a curve in each level, pass by=." if takes_by else ""
                    raise FormulaError(f"{node} must be a term by itself, not part of {product.name}.{hint}")

    def _get_factor(self, node: Node) -> Factor:
        if node not in self._factors:
            if node.calls(*MEMBERSHIPS):
                self._factors[node] = Membership.from_data(node, self.rows)
            elif self.rows.is_text(node):
                self._factors[node] = Categorical.from_data(node, self.rows, self._find_reference(node))
            else:
                self._factors[node] = Numeric.from_data(node, self.rows)
        return self._factors[node]

    def _find_reference(self, node: Node) -> str | None:
        aliases = _get_aliases(node)
        self._available["reference"] += aliases
        for name, level in self.reference.items():
            if normalize_name(name) in map(normalize_name, aliases):
                levels = self.rows.evaluate_factor(node).categories
                if format_level(level) in levels:
                    return format_level(level)
                error = build_unknown_error(f"base level of {node}", level, levels)
                self._unknown_references.append((("reference", name), error))
        return None

    def _is_categorical(self, node: Node) -> bool:
        return not node.calls(*TERM_FUNCTIONS) and isinstance(self._get_factor(node), Categorical)

    def _is_zero_sum(self, product: Product, prefix: str) -> bool:
        aliases = [prefix + product.name]
        if product.group:
            aliases.append(":".join(map(str, product.group)))
        elif len(product.factors) == 1 and (
            product.factors[0].calls(*MEMBERSHIPS) or self._is_categorical(product.factors[0])
        ):
            aliases += [prefix + name for name in _get_aliases(product.factors[0])]
        else:
            return False
        aliases.append(self.names.get(normalize_name(aliases[0]), aliases[0]))
        self._available["zero_sum"] += aliases
        return any(normalize_name(name) in self.zero_sum for name in aliases)

    def _choose_codings(
        self, products: list[Product], zero_sum: list[Product]
    ) -> dict[Product, list[Coding]]:
        """For each term, which factors get a column for every level, so that no column is redundant."""
        by_numeric_part: dict[frozenset[Node], dict[Product, list[Node]]] = {}
        for product in sorted(products, key=lambda product: len(product.factors)):
            categorical = [node for node in product.factors if self._is_categorical(node)]
            for other in zero_sum:
                if not other.group and other.factors[0] in categorical:
                    raise FormulaError(
                        f"'{other.name}' is in zero_sum and in the interaction {product.name}. "
                        f"Write S({other.name}) in both terms instead."
                    )
            numeric_part = frozenset(product.factors) - set(categorical)
            by_numeric_part.setdefault(numeric_part, {})[product] = categorical
        return {
            product: codings
            for related in by_numeric_part.values()
            for product, codings in _choose_contrasts(related).items()
        }

    def _build_source(self, product: Product, coding: Coding) -> TermSource:
        """A categorical factor that `coding` omits is not part of this term."""
        nodes = tuple(node for node in product.factors if node in coding or not self._is_categorical(node))
        factors = (self._get_factor(node) for node in nodes if not node.calls(*TERM_FUNCTIONS))
        coded = tuple(replace(f, full=coding[f.node]) if isinstance(f, Categorical) else f for f in factors)
        return TermSource(replace(product, factors=nodes), coded, self.rows, self.tables)

    def _finalize_term(self, term: Term, product: Product, prefix: str, zero_sum: bool) -> Term:
        text, call_text = prefix + term.text, prefix + product.name
        hint = f"Is a column of '{text}' an ID, or is its interaction too large?"
        limits.check_limit(term.width, limits.TERM_COEFFICIENTS, "coefficients in one term", hint)
        self._available["names"].append(text)
        name = text
        if text.startswith(f"{call_text}_"):
            # Renaming s(x) renames s(x)_linear too.
            name = self.names.get(normalize_name(call_text), call_text) + text.removeprefix(call_text)
        elif term.index is not None and text != call_text and not product.group:
            # rw(t, by=g) has the short name rw(t), and `names` may use either.
            self._available["names"].append(call_text)
            name = self.names.get(normalize_name(call_text), text)
        name = self.names.get(normalize_name(text), name)
        self.products[name] = product
        return replace(term, name=name, text=text, zero_sum=zero_sum)


def _choose_contrasts(related: dict[Product, list[Node]]) -> dict[Product, list[Coding]]:
    """Codings for terms that share their numeric part. Only interactions need formulae's full algorithm."""
    if any(len(categorical) > 1 for categorical in related.values()):
        from formulae.contrasts import pick_contrasts

        return pick_contrasts(related)
    return {
        product: [dict.fromkeys(categorical, position == 0)]
        for position, (product, categorical) in enumerate(related.items())
    }


def _get_aliases(node: Node) -> list[str]:
    """An option may name C(age) as age."""
    return [str(node), str(node.args[0])] if node.calls(*CODINGS) and node.positional else [str(node)]
