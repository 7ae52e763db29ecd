"""A response's log-likelihood as expressions. Censoring and truncation are written here, for every engine."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bayesform.distributions.base import Interval
from bayesform.distributions.expressions import fill_template, simplify_expression
from bayesform.distributions.family import CategoryFamily, Family, ResponseLike
from bayesform.formula.node import Node
from bayesform.formula.simplification import ONE, is_positive, make_name, make_sum, substitute

type ParameterNodes = Mapping[str, Node | Sequence[Node]]

# The code of a row whose value is observed. A censored row has its `Interval` code.
EXACT = len(Interval)
DATA_NAMES = ("y", "trials", "lower", "upper", "truncation_lower", "truncation_upper")


@dataclass(frozen=True)
class LikelihoodPiece:
    """The rows that share one expression.

    rows: ascending indices, or None for all rows.
    expression: one row's normalized, unweighted log-likelihood, simplified.
    data: the finite float columns that it reads, over `rows`. Their names are y, trials, lower, upper,
        truncation_lower, truncation_upper, and y_0, y_1, ... for categories.
    """

    rows: np.ndarray | None
    expression: Node
    data: dict[str, np.ndarray]


def split_log_likelihood(
    family: Family,
    parameters: ParameterNodes,
    response: ResponseLike,
    *,
    link: str | None = None,
    unroll: bool = True,
) -> list[LikelihoodPiece]:
    """Partition the rows by case, so that no expression branches on data or meets an infinite bound.

    `parameters` has an expression for each parameter on its natural scale. A family with categories takes
    `eta` instead: one node beside `threshold` and `link` if it is ordinal, else one for each predictor.
    `unroll` is that of `simplify_expression`.
    """
    if isinstance(family, CategoryFamily):
        return list(_split_categories(family, parameters, response, link or family.links[0]))
    distribution, y = family.distribution, response.y
    nodes = tuple(_get_node(parameters, name) for name in family.parameter_names)
    columns = {"y": y} if response.trials is None else {"y": y, "trials": response.trials}
    observation_codes = np.where(y == 0, Interval.ZERO, EXACT) if distribution.separates_zero else EXACT
    truncation_codes: np.ndarray | int = Interval.UNBOUNDED
    if response.truncation is not None:
        truncation_codes, columns["truncation_lower"], columns["truncation_upper"] = (
            distribution.classify_intervals(*response.truncation, response.trials)
        )
    if response.censored is not None and response.interval is not None:
        lower, upper = response.truncation or (-np.inf, np.inf)
        codes, columns["lower"], columns["upper"] = distribution.classify_intervals(
            np.maximum(response.interval[0], lower), np.minimum(response.interval[1], upper), response.trials
        )
        observation_codes = np.where(response.censored, codes, observation_codes)
    cases = np.broadcast_to(observation_codes * len(Interval) + truncation_codes, len(y))
    return [
        _build_piece(
            rows, _build_row_expression(family, nodes, *divmod(case, len(Interval)), unroll), columns
        )
        for case, rows in _group_rows(cases)
    ]


def _get_node(parameters: ParameterNodes, name: str) -> Node:
    if not isinstance(node := parameters[name], Node):
        raise TypeError(f"parameters['{name}'] must be one Node.")
    return node


def _get_nodes(parameters: ParameterNodes, name: str) -> Sequence[Node]:
    if isinstance(nodes := parameters[name], Node):
        raise TypeError(f"parameters['{name}'] must be a sequence of Nodes.")
    return nodes


def _group_rows(cases: np.ndarray) -> list[tuple[int, np.ndarray | None]]:
    distinct = np.flatnonzero(np.bincount(cases))
    return [(int(case), np.flatnonzero(cases == case) if len(distinct) > 1 else None) for case in distinct]


def _build_piece(
    rows: np.ndarray | None, expression: Node, columns: Mapping[str, np.ndarray]
) -> LikelihoodPiece:
    names = set(expression.names())
    data = {
        name: np.asarray(column if rows is None else column[rows], dtype=float)
        for name, column in columns.items()
        if name in names
    }
    return LikelihoodPiece(rows, expression, data)


@lru_cache(maxsize=512)
def _build_row_expression(
    family: Family, nodes: tuple[Node, ...], observation: int, truncation: int, unroll: bool
) -> Node:
    distribution = family.distribution
    if observation == EXACT:
        numerator = distribution.get_expression("log_density")
    else:
        numerator = distribution.build_log_mass(Interval(observation), make_name("lower"), make_name("upper"))
    ends = make_name("truncation_lower"), make_name("truncation_upper")
    ratio = fill_template("a - b", a=numerator, b=distribution.build_log_mass(Interval(truncation), *ends))
    expression = substitute(ratio, dict(zip(family.parameter_names, nodes, strict=True)))
    return simplify_expression(make_sum([expression, *_build_domain_checks(family, nodes)]), unroll=unroll)


def _build_domain_checks(family: Family, nodes: tuple[Node, ...]) -> Iterator[Node]:
    """Terms that are -inf where a link such as the identity lets a location out of its range, and else 0."""
    for name, node in zip(family.parameter_names, nodes, strict=True):
        lower, upper = family.get_bounds(name) if name in family.location_names else (-np.inf, np.inf)
        for margin in [node] * (lower == 0) + [fill_template("1 - p", p=node)] * (upper == 1):
            if not is_positive(simplify_expression(margin)):
                yield fill_template("log(where(margin >= 0, 1, 0))", margin=margin)


def _split_categories(
    family: CategoryFamily, parameters: ParameterNodes, response: ResponseLike, link: str
) -> Iterator[LikelihoodPiece]:
    y = response.y
    if family.build_log_probability is not None:
        eta = _get_node(parameters, "eta")
        margins = [fill_template("t - eta", t=node, eta=eta) for node in _get_nodes(parameters, "threshold")]
        replacements = {name: _get_node(parameters, name) for name in family.parameter_names[1:]}
        margins = [
            substitute(family.build_margin(index), replacements | {"margin": margin})
            for index, margin in enumerate(margins)
        ]
        for category, rows in _group_rows(y.astype(np.int64)):
            expression = simplify_expression(family.build_log_probability(link, margins, category))
            yield LikelihoodPiece(rows, expression, {})
    elif family.build_log_density is not None and len(y):
        etas = _get_nodes(parameters, "eta")
        if response.trials is None:
            columns, trials = {f"y_{k}": y == k for k in range(len(etas) + 1)}, ONE
        else:
            columns, trials = {f"y_{k}": column for k, column in enumerate(y.T)}, make_name("trials")
        expression = family.build_log_density(etas, list(map(make_name, columns)), trials)
        columns |= {} if response.trials is None else {"trials": response.trials}
        yield _build_piece(None, simplify_expression(expression), columns)
