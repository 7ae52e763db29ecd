"""Comparisons and arithmetic on parameters, draw by draw."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from bayesform.errors import BayesformError, SpecError
from bayesform.formula.evaluate import ORDER, Evaluator
from bayesform.formula.node import Node
from bayesform.formula.parser import parse_expression
from bayesform.outputs.context import OutputContext
from bayesform.outputs.general.names import ParameterLookup
from bayesform.outputs.options import (
    Names,
    Probability,
)
from bayesform.outputs.registry import register_output
from bayesform.outputs.summary import ESTIMATES, PROBABILITY, compute_estimates
from bayesform.prediction.posterior import DrawsError, Posterior
from bayesform.utils import limits

type Statements = Annotated[
    Names | None, BeforeValidator(lambda texts: list(texts) if isinstance(texts, Mapping) else texts)
]


@dataclass(frozen=True, repr=False)
class Hypothesis:
    """`probability` is the fraction of draws in which the statement holds; NaN for arithmetic alone.

    The estimate is of `quantity`: the left side less the right, or the arithmetic itself. A statement of
    several comparisons has none, so its estimate is NaN.
    """

    text: str
    probability: float
    quantity: str
    mean: float
    sd: float
    lower: float
    upper: float
    prob: float
    draws: np.ndarray = field(compare=False)

    @property
    def estimate(self) -> float:
        return self.mean

    def __repr__(self) -> str:
        lines = []
        if not np.isnan(self.probability):
            fraction = f"= {self.probability:.4g}"
            if self.probability in (0, 1):
                fraction += f" ({'all' if self.probability else 'none'} of {len(self.draws):,} draws)"
            lines.append(f"P({self.text}) {fraction}")
        if self.quantity:
            interval = f"{100 * self.prob:g}% interval {self.lower:.4g} to {self.upper:.4g}"
            lines.append(f"{self.quantity}: {self.mean:.4g} (sd {self.sd:.3g}, {interval})")
        return "\n".join(lines)


@register_output()
def hypothesis(
    context: OutputContext, text: Annotated[str, Field(strict=True)], prob: Probability = PROBABILITY
) -> Hypothesis:
    """The probability of a statement such as `area[F] > area[B]`, and the estimate behind it."""
    return _evaluate_hypothesis(context.posterior, text, prob)


def _evaluate_hypothesis(posterior: Posterior, text: str, prob: float = PROBABILITY) -> Hypothesis:
    limits.check_limit(len(text), limits.EXPRESSION_CHARACTERS, "characters in a hypothesis", "Shorten it.")
    names = ParameterLookup(posterior)
    # A lone = outside a name is read as ==, so that it gets the same advice.
    node = parse_expression(
        re.sub(r"(`[^`]*`)|(?<![<>=!])=(?!=)", lambda match: match[1] or "==", names.quote_names(text))
    )
    evaluate = Evaluator(names.get_draws)
    _validate_expression(node, names)

    def evaluate_finite(part: Node) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = np.broadcast_to(evaluate.number(part), posterior.sample_count)
        if invalid_count := int((~np.isfinite(values)).sum()):
            raise DrawsError(
                f"'{part}' is not finite in "
                f"{invalid_count:,} of {len(values):,} draws. Look for a division by "
                "zero, or the logarithm or root of a negative number."
            )
        return values

    # NaN compares as false, which would pass for a probability.
    for side in (side for part in node.walk() if _is_comparison(part) for side in part.args):
        evaluate_finite(side)
    values = evaluate_finite(node)
    is_statement = evaluate(node).dtype == bool
    quantity = _build_difference(node) if is_statement else node
    draws = evaluate_finite(quantity) if quantity else values
    with np.errstate(all="ignore"):
        mean, sd, lower, upper = (
            compute_estimates(draws[None], prob)[0] * (1 if quantity else np.nan)
        ).tolist()
    probability = float(values.mean()) if is_statement else np.nan
    return Hypothesis(text.strip(), probability, str(quantity or ""), mean, sd, lower, upper, prob, draws)


def _is_comparison(node: Node) -> bool:
    return node.kind == "binary" and node.value in ORDER


def _validate_expression(node: Node, names: ParameterLookup) -> None:
    for part in node.walk():
        if part.kind == "name":
            names.get_draws(part.value)
    if not node.names():
        raise SpecError(f"'{node}' names no parameter. Use the names that summary() prints.")
    for part in node.walk():
        if part.kind == "binary" and part.value in ("==", "!=", "in", "not in"):
            raise SpecError(
                f"'{part}' asks for exact equality, which has probability 0. Ask whether they are close "
                "enough, as in abs(a - b) < 0.1."
            )
        if part.kind in ("level", "list", "string"):
            raise SpecError(f"'{part}' is not a parameter or a number. Use the names that summary() prints.")
        is_logic = part.kind in ("binary", "unary") and part.value in ("and", "or", "|", "not")
        if is_logic and not all(_is_comparison(a) or a.value in ("and", "or", "|", "not") for a in part.args):
            raise SpecError(f"In '{part}', '{part.value}' needs comparisons, as in a > 0 and b > 0.")


def _build_difference(node: Node) -> Node | None:
    if not _is_comparison(node) or _is_comparison(node.args[0]):
        return None
    left, right = node.args
    return left if right.kind == "number" and float(right.value) == 0 else Node("sum", "+-", (left, right))


def _check_hypotheses(context: OutputContext) -> None:
    for text in select_hypotheses(context):
        with suppress(DrawsError):
            _evaluate_hypothesis(context.posterior, text)


@register_output(
    enabled_by="hypotheses", dry_run=_check_hypotheses, tabulate=lambda table: table if len(table) else {}
)
def hypotheses(
    context: OutputContext, texts: Statements = None, prob: Probability = PROBABILITY
) -> pd.DataFrame:
    """Several hypotheses as a table. By default, those under the `hypotheses` key."""
    texts = select_hypotheses(context) if texts is None else texts
    results = [_evaluate_hypothesis(context.posterior, text, prob) for text in texts]
    index, columns = (
        pd.Index([result.text for result in results], name="hypothesis"),
        ["probability", *ESTIMATES],
    )
    return pd.DataFrame([[getattr(result, name) for name in columns] for result in results], index, columns)


def select_hypotheses(context: OutputContext) -> list[str]:
    """Inherited hypotheses that name what other data or another formula lack are omitted."""
    texts = context.model.spec.hypotheses
    if not context.request.locate("hypotheses").is_adaptable:
        return texts

    def is_applicable(text: str) -> bool:
        try:
            _evaluate_hypothesis(context.posterior, text)
        except BayesformError as error:
            return isinstance(error, DrawsError)
        return True

    return list(filter(is_applicable, texts))
