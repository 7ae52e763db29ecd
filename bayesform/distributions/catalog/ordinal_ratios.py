"""The continuation-ratio and adjacent-category ordinal families, as brms defines them."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from bayesform.distributions.catalog.categories import ORDINAL, build_log_cdf, build_log_survival
from bayesform.distributions.expressions import fill_template
from bayesform.distributions.family import CategoryFamily
from bayesform.distributions.links import PROBABILITY_LINKS
from bayesform.distributions.quadrature import build_logsumexp
from bayesform.formula.node import Node
from bayesform.formula.simplification import make_sum


def _build_continuation_ratio(link: str, margins: Sequence[Node], category: int) -> Node:
    excesses = [fill_template("-margin", margin=margin) for margin in margins[: category + 1]]
    continued = [build_log_cdf(link, excess) for excess in excesses[:category]]
    return make_sum([*continued, *(build_log_survival(link, excess) for excess in excesses[category:])])


def _compute_continuation_ratio(cdf: Callable[[np.ndarray], np.ndarray], margins: np.ndarray) -> np.ndarray:
    return -np.diff(np.cumprod(cdf(-margins), axis=-1), prepend=1.0, append=0.0, axis=-1)


def _build_adjacent_category(_link: str, margins: Sequence[Node], category: int) -> Node:
    logits = [fill_template("-total", total=make_sum(margins[:count])) for count in range(len(margins) + 1)]
    return fill_template("a - b", a=logits[category], b=build_logsumexp(logits))


def _compute_adjacent_category(_cdf: Callable[[np.ndarray], np.ndarray], margins: np.ndarray) -> np.ndarray:
    return special.softmax(np.insert(-margins.cumsum(axis=-1), 0, 0.0, axis=-1), axis=-1)


FAMILIES = (
    CategoryFamily(
        "cratio", ORDINAL, PROBABILITY_LINKS, parent="p",
        build_log_probability=_build_continuation_ratio, probabilities=_compute_continuation_ratio,
    ),
    CategoryFamily(
        "acat", ORDINAL, ("logit",), parent="p",
        build_log_probability=_build_adjacent_category, probabilities=_compute_adjacent_category,
    ),
)  # fmt: skip
