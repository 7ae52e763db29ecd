"""What a user should know about a valid model. The printout repeats every note."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesform.errors import format_list
from bayesform.formula.formula import STANDARDIZERS
from bayesform.formula.node import quote_name
from bayesform.models.definition import DesignData, Likelihood, Parameter
from bayesform.terms.context import EvaluationContext

WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
CATEGORY_NAME = re.compile(r"cat|code|class|group|type|region|zone|band", re.IGNORECASE)
IDENTIFIER_WORDS = {
    "id",
    "ids",
    "uid",
    "code",
    "key",
    "identifier",
    "zip",
    "zipcode",
    "postcode",
    "fips",
    "sku",
}
ENTITY_NAME = re.compile(
    r"(subj(ect)?|patient|participant|person|student|child|customer|client|user|household|school|store|shop"
    r"|site|clinic|hospital|firm|company|team|player|item|product|policy|batch|block|district|county|state"
    r"|country|region|branch|department|dept)[._ ]?(id|no|nr|num|number)?",
    re.IGNORECASE,
)


class Note(NamedTuple):
    text: str
    is_warning: bool = True


def collect_notes(
    likelihood: Likelihood,
    data: DesignData,
    parameters: Mapping[str, Parameter],
    rows: EvaluationContext,
    matches: pd.DataFrame | None,
) -> Iterator[Note]:
    """`matches` is the table with a row for each side of a match, if the model has one."""
    yield from _describe_disconnected_leagues(likelihood, data, matches)
    yield from _describe_single_row_groups(likelihood, data, parameters, len(rows))
    yield from _describe_integer_codes(likelihood, rows)
    if (event := likelihood.response.event) is not None:
        text = f"The model gives the probability that {quote_name(likelihood.response.name)} is '{event}'."
        yield Note(text, is_warning=False)


def _describe_integer_codes(likelihood: Likelihood, rows: EvaluationContext) -> Iterator[Note]:
    """Integers that may be labels but are used as numbers. It is a warning if the name suggests labels."""
    nodes = (factor.node for term in likelihood.terms for factor in term.numeric_factors)
    arguments = (node.args[0] if node.calls(*STANDARDIZERS) else node for node in nodes)
    for name in dict.fromkeys(node.value for node in arguments if node.kind == "name"):
        values, quoted = np.asarray(rows.column(name), dtype=float), quote_name(name)
        low, high = float(values.min()), float(values.max())
        is_identifier = ENTITY_NAME.fullmatch(name) or IDENTIFIER_WORDS & {
            *map(str.lower, WORD.findall(name))
        }
        is_category = bool(is_identifier or CATEGORY_NAME.search(name))
        is_short = low in (0, 1) and 2 <= high - low <= (30 if is_category else 7) and len(values) > 2 * high
        if not (is_short or is_identifier) or (values % 1).any():
            continue
        if is_short and np.bincount(values.astype(int))[1:].all():
            yield Note(
                f"'{name}' holds only the integers {low:g} to {high:g} and is fitted as a straight line. "
                f"If they are codes, write C({quoted}), or mo({quoted}) if they are ordered.",
                is_category,
            )
        elif is_identifier and ((values > low) & (values < high)).any():
            yield Note(
                f"'{name}' looks like an identifier, but is fitted as a straight line in its number. "
                f"For an effect of each value, write (1|{quoted}) or C({quoted}); for the line, I({quoted})."
            )


def _describe_single_row_groups(
    likelihood: Likelihood, data: DesignData, parameters: Mapping[str, Parameter], row_count: int
) -> Iterator[Note]:
    sigma = parameters.get(f"{likelihood.prefix}sigma")
    if likelihood.family_name != "gaussian" or sigma is None or sigma.is_fixed:
        return
    for term in likelihood.terms:
        if term.grouping and term.is_group and not term.factors and term.width == row_count:
            has_covariance = parameters[term.name].known_covariance is not None
            if has_covariance or data.blocks[term.name].codes.shape[1] > 1:
                continue
            yield Note(
                f"Every level of '{term.grouping.name}' has one row, so the data cannot tell "
                f"{term.name}_sigma from sigma. Remove the term, or give known standard errors with se()."
            )


def _describe_disconnected_leagues(
    likelihood: Likelihood, data: DesignData, matches: pd.DataFrame | None
) -> Iterator[Note]:
    for term in likelihood.terms:
        if term.grouping and term.grouping.is_pair:
            codes = data.blocks[term.name].codes[:, :2] % len(term.grouping.labels)
            yield from _describe_components(codes[:, 0], codes[:, 1], term.grouping.labels)
    if matches is not None:
        sides, teams = pd.factorize(np.append(matches["attack"], matches["defence"]), sort=True)
        first, second = sides.reshape(2, -1)
        yield from _describe_components(first, second, tuple(map(str, teams)))


def _describe_components(first: np.ndarray, second: np.ndarray, teams: tuple[str, ...]) -> Iterator[Note]:
    from scipy.sparse import coo_array, csgraph

    games = coo_array((np.ones(len(first)), (first, second)), shape=(len(teams),) * 2)
    count, part = csgraph.connected_components(games, directed=False)
    if count > 1:
        parts = (f"({format_list((teams[i] for i in np.flatnonzero(part == k)), 3)})" for k in range(count))
        yield Note(
            f"The league is in {count} disconnected parts that never meet: {format_list(parts, 4)}. "
            "Only the prior compares teams across them. Add games between them, or fit each part alone."
        )
