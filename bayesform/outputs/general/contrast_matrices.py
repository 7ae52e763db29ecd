"""Named linear combinations of the cells of a grid."""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import combinations, pairwise, product
from math import comb, prod
from typing import Literal

import numpy as np

from bayesform.errors import SpecError, build_unknown_error
from bayesform.utils import limits

type ContrastName = Literal["pairwise", "reference", "consecutive", "interaction"]
type CustomContrasts = Mapping[str, Mapping[str, float] | Sequence[float]]

MAX_CONTRASTS = 20_000
LIMIT_HINT = 'Use contrast="reference", or choose levels with `at`.'


def build_contrasts(
    contrast: ContrastName | CustomContrasts, levels: list[list[str]], symbol: str
) -> tuple[list[str], np.ndarray]:
    """The labels and a contrasts x cells matrix. `levels` has each factor's, and the last varies fastest."""
    cells = [", ".join(cell) for cell in product(*levels)]
    if not isinstance(contrast, str):
        if not contrast:
            raise SpecError("`contrast` is empty. Give each contrast a name and its coefficients.")
        return list(contrast), np.array([_read_coefficients(*item, cells) for item in contrast.items()])
    if len(cells) < 2:
        raise SpecError("A contrast needs two or more values of `by`, apart from the columns in `within`.")
    if contrast != "interaction":
        return _compare_cells(contrast, cells, symbol)
    if len(levels) < 2 or min(map(len, levels)) < 2:
        raise SpecError('contrast="interaction" needs two or more columns in `by`, each with two values.')
    limits.check_limit(prod(comb(len(each), 2) for each in levels), MAX_CONTRASTS, "contrasts", LIMIT_HINT)
    labels, matrices = zip(*(_compare_cells("pairwise", each, symbol) for each in levels), strict=True)
    return [" x ".join(f"({part})" for part in parts) for parts in product(*labels)], reduce(
        np.kron, matrices
    )


def _compare_cells(contrast: ContrastName, cells: list[str], symbol: str) -> tuple[list[str], np.ndarray]:
    indices = range(len(cells))
    count = comb(len(cells), 2) if contrast == "pairwise" else len(cells) - 1
    limits.check_limit(count, MAX_CONTRASTS, "contrasts", LIMIT_HINT)
    if contrast == "pairwise":
        pairs = list(combinations(indices, 2))
    else:
        pairs = (
            list(pairwise(indices)) if contrast == "consecutive" else [(0, index) for index in indices[1:]]
        )
    matrix = np.zeros((len(pairs), len(cells)))
    matrix[np.arange(len(pairs))[:, None], pairs] = -1.0, 1.0
    return [cells[second] + symbol + cells[first] for first, second in pairs], matrix


def _read_coefficients(
    name: str, coefficients: Mapping[str, float] | Sequence[float], cells: list[str]
) -> list[float]:
    if not isinstance(coefficients, Mapping):
        if len(coefficients) != len(cells):
            raise SpecError(
                f"The contrast '{name}' has {len(coefficients)} coefficients for {len(cells)} means. "
                "Give one for each, or a mapping by level."
            )
        return list(coefficients)
    for cell in coefficients:
        if cell not in cells:
            raise build_unknown_error(f"level in the contrast '{name}'", cell, cells)
    return [coefficients.get(cell, 0.0) for cell in cells]
