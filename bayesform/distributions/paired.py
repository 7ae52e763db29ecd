"""Families for two dependent counts in adjacent rows, such as the two scores of a match."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayesform.distributions.expressions import parse_template, simplify_expression
from bayesform.distributions.family import Family
from bayesform.distributions.likelihood import LikelihoodPiece
from bayesform.distributions.links import apply_inverse_link
from bayesform.formula.node import Node
from bayesform.formula.simplification import substitute

type Dependence = tuple[str, dict[str, np.ndarray]]
"""An expression, and the data columns that it reads."""


@dataclass(frozen=True, kw_only=True)
class PairedFamily(Family):
    """Rows 2i and 2i + 1 are one observation. `distribution` is the marginal distribution of one row.

    The joint density is the product of two Poisson(mu) densities and a symmetric dependence factor.

    build_dependence: `build_dependence(smaller, y, partner_y)` gives the factor's logarithm, in the
        parameters and `partner_mu`, for the rows whose pair has the smaller count `smaller`.
    max_case: pairs whose smaller count is at least this share one expression.
    shared_rate: the auxiliary that is the rate of a Poisson count added to both rows.
    low_score_correlation: the auxiliary that moves mass among the pairs of counts up to 1.
    """

    build_dependence: Callable[[int, np.ndarray, np.ndarray], Dependence]
    max_case: int | None = None
    shared_rate: str | None = None
    low_score_correlation: str | None = None


def get_partner_rows(row_count: int) -> np.ndarray:
    return np.arange(row_count) ^ 1


def split_paired_likelihood(
    family: PairedFamily, parameters: Mapping[str, Node | Sequence[Node]], partner_eta: Node, y: np.ndarray
) -> list[LikelihoodPiece]:
    """Each row takes half of the dependence term, so that a pair's rows sum to its joint log-density."""
    nodes = {name: node for name, node in parameters.items() if isinstance(node, Node)}
    nodes["partner_mu"] = apply_inverse_link(family.links[0], partner_eta)
    y = np.asarray(y, dtype=float)
    partner_y = y[get_partner_rows(len(y))]
    cases, pieces = np.minimum(y, partner_y).clip(max=family.max_case).astype(int), []
    for case in np.unique(cases).tolist():
        rows = np.flatnonzero(cases == case)
        dependence, columns = family.build_dependence(case, y[rows], partner_y[rows])
        template = parse_template(f"y * log(mu) - mu - lgamma(y + 1) + 0.5 * ({dependence})")
        expression = simplify_expression(substitute(template, nodes))
        pieces.append(LikelihoodPiece(rows, expression, {"y": y[rows], **columns}))
    return pieces
