"""Our terms as a Bambi formula on the original columns.

What formulae would read as we do is passed as written. The rest becomes a call to a function that evaluates
our design, so Bambi can still predict on new rows.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from formulae.categorical import CategoricalBox, Sum, Treatment

from bayesform.data.columns import coerce_columns
from bayesform.errors import build_unknown_error
from bayesform.formula.node import Node, quote_name
from bayesform.models.definition import ResolvedModel
from bayesform.terms.base import Predictor, Term
from bayesform.terms.context import EvaluationContext
from bayesform.terms.factors import Categorical, Factor, Grouping, Numeric

SHARED_FUNCTIONS = ("log", "log2", "log10", "exp", "abs", "center", "scale")


def quote_column(name: str) -> str:
    return quote_name(name) if name[:1].isalpha() else f"`{name}`"


def needs_zero_intercept(model: ResolvedModel, predictor: Predictor) -> bool:
    """Bambi cannot predict from a formula with no terms. An ordinal family takes no intercept at all."""
    return not predictor.terms and model.family.support != "ordinal"


class FormulaTranslator:
    """With `as_matrices`, every term but the intercept is handed over as our own columns.

    Bambi rejects a term that is the same in every row, such as the pair in a two-team series. Those in
    `constant_terms` are NaN while it checks, and are filled in afterwards.
    """

    def __init__(self, model: ResolvedModel, *, as_matrices: bool) -> None:
        self.model, self.as_matrices = model, as_matrices
        self.namespace: dict[str, Callable[..., Any]] = {}
        self._calls: dict[object, str] = {}
        self.constant_terms: set[str] = set()

    def is_group(self, term: Term, predictor: Predictor) -> bool:
        """Whether Bambi takes it as a group-specific term. It misaligns labeled slopes across categories."""
        has_plain_factors = all(isinstance(factor, Numeric | Categorical) for factor in term.factors)
        misaligned = len(term.axes) > 1 and self.model.get_output_axis(predictor) is not None
        return (
            isinstance(term.index, Grouping) and has_plain_factors and not misaligned and not self.as_matrices
        )

    def sort_terms(self, predictor: Predictor) -> list[Term]:
        """The terms as Bambi will list them. Its contrasts need lower orders first."""
        return sorted(
            predictor.terms, key=lambda t: (self.is_group(t, predictor), not t.is_intercept, len(t.factors))
        )

    def format_predictor(self, predictor: Predictor) -> str:
        parts = [self._format_term(term, predictor) for term in self.sort_terms(predictor)]
        if needs_zero_intercept(self.model, predictor):
            parts.append("1")
        if predictor.offsets:
            parts.append(f"offset({self._format_offset(predictor)})")
        return " + ".join(parts if "1" in parts else ["0", *parts])

    def _format_term(self, term: Term, predictor: Predictor) -> str:
        if term.is_intercept:
            return "1"
        if self.is_group(term, predictor):
            assert isinstance(term.index, Grouping)
            effect = ":".join(map(self._format_factor, term.factors))
            return f"({'0 + ' + effect if effect else 1} | {self._format_grouping(term.index)})"
        columns = self.model.training_data.blocks[term.name].to_dense()
        if (columns == columns[0]).all():
            self.constant_terms.add(term.name)
        elif term.is_ordinary and not self.as_matrices:
            return ":".join(map(self._format_factor, term.factors))

        def compute_columns(rows: EvaluationContext) -> np.ndarray:
            return (
                np.full(columns.shape, np.nan)
                if term.name in self.constant_terms
                else _build_columns(term, rows)
            )

        return self._format_call(term.name, Predictor("", "", (term,)).columns(), compute_columns)

    def _format_factor(self, factor: Factor) -> str:
        node = factor.node
        if isinstance(factor, Numeric):
            return self._format_if_shared(node) or self._format_call(
                node, node.names(), lambda rows: rows.evaluate_numbers(node)
            )
        assert isinstance(factor, Categorical)
        if factor.contrast == "treatment" and factor.base == 0:
            if node.kind == "name":
                return quote_column(node.value)
            if (
                node.calls("C")
                and [item.kind for item in node.args] == ["name"]
                and not self.model.rows().is_text(node.args[0])
            ):
                return f"C({quote_column(node.args[0].value)})"
        if factor.contrast not in ("sum", "treatment"):
            return self._format_call(factor, node.names(), lambda rows: factor.build_block(rows).to_dense())
        contrast = (Sum if factor.contrast == "sum" else Treatment)(factor.levels[factor.base])
        return self._format_call(
            node, node.names(), lambda rows: _box_levels(factor.levels, factor.compute_codes(rows), contrast)
        )

    def _format_grouping(self, grouping: Grouping) -> str:
        (node, *others) = grouping.nodes
        if node.kind == "name" and not others:
            return quote_column(node.value)

        def box_levels(rows: EvaluationContext) -> Any:
            codes = grouping.build_block(rows).codes[:, 0]
            return _box_levels((*grouping.labels, *rows.unseen.get(grouping.name, ())), codes, Treatment())

        return self._format_call(
            grouping.nodes, [name for node in grouping.nodes for name in node.names()], box_levels
        )

    def _format_offset(self, predictor: Predictor) -> str:
        """Several offsets become one, since Bambi's predictions go wrong with two."""
        (first, *others), names = (
            predictor.offsets,
            [name for node in predictor.offsets for name in node.names()],
        )
        if not names:
            return np.format_float_positional(predictor.compute_offset(self.model.rows())[0], trim="0")
        shared = None if others else self._format_if_shared(first)
        return shared or self._format_call(
            predictor.offsets, names, lambda rows: pd.Series(predictor.compute_offset(rows))
        )

    def _format_if_shared(self, node: Node) -> str | None:
        if node.kind == "name":
            return quote_column(node.value)
        is_simple = node.calls(*SHARED_FUNCTIONS) and [item.kind for item in node.args] == ["name"]
        return (
            f"{node.value}({quote_column(node.args[0].value)})"
            if is_simple and node.value not in self.model.functions
            else None
        )

    def _format_call(
        self, key: object, names: Sequence[str], compute: Callable[[EvaluationContext], Any]
    ) -> str:
        names = list(dict.fromkeys(names))

        def evaluate_call(*columns: pd.Series) -> Any:
            frame = pd.DataFrame({name: values.array for name, values in zip(names, columns, strict=True)})
            return compute(self.model.rows(coerce_columns(frame, names, text=self.model.text_columns)))

        if key not in self._calls:
            function = f"term_{len(self.namespace) + 1}"
            self.namespace[function] = evaluate_call
            self._calls[key] = f"{function}({', '.join(map(quote_column, names))})"
        return self._calls[key]


def _build_columns(term: Term, rows: EvaluationContext) -> np.ndarray:
    block = term.build_block(rows)
    if term.grouping and term.grouping.name in rows.unseen:
        name = term.grouping.name
        raise build_unknown_error(f"level of {name}", rows.unseen[name][0], term.grouping.labels)
    return np.array(block.to_dense())


def _box_levels(levels: Sequence[str], codes: np.ndarray, contrast: Any) -> Any:
    """formulae takes levels only if all occur. That holds in training, and later it has its own copy."""
    has_all_levels = len(np.unique(codes)) == len(levels)
    return CategoricalBox(
        np.array(levels, dtype=object)[codes], contrast, list(levels) if has_all_levels else None
    )
