"""Distributions over categories, ordered or not, and the priors of simplexes and correlation matrices."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from bayesform.distributions.base import Distribution
from bayesform.distributions.expressions import fill_template
from bayesform.distributions.family import CategoryFamily, PriorDistribution
from bayesform.distributions.links import LINKS, PROBABILITY_LINKS, apply_inverse_link
from bayesform.distributions.quadrature import build_logsumexp
from bayesform.distributions.support import Support
from bayesform.formula.node import Node
from bayesform.formula.simplification import ZERO, make_call, make_sum


def build_log_cdf(link: str, margin: Node) -> Node:
    return fill_template("log(p)", p=apply_inverse_link(link, margin))


def build_log_survival(link: str, margin: Node) -> Node:
    return fill_template("log1p(-p)", p=apply_inverse_link(link, margin))


def _build_cumulative(link: str, margins: Sequence[Node], category: int) -> Node:
    if category == 0:
        return build_log_cdf(link, margins[0])
    if category == len(margins):
        return build_log_survival(link, margins[-1])
    lower, upper = margins[category - 1], margins[category]
    if closed_form := LINKS[link].log_interval_text:
        return fill_template(closed_form, lower=lower, upper=upper)
    # A CDF that is symmetric about zero: reflect the interval into the left tail.
    return fill_template(
        "near + log1mexp(far - near)",
        near=build_log_cdf(link, fill_template("where(a + b < 0, b, -a)", a=lower, b=upper)),
        far=build_log_cdf(link, fill_template("where(a + b < 0, a, -b)", a=lower, b=upper)),
    )


def _build_stopping_ratio(link: str, margins: Sequence[Node], category: int) -> Node:
    passed = [build_log_survival(link, margin) for margin in margins[:category]]
    return make_sum([*passed, *(build_log_cdf(link, margin) for margin in margins[category : category + 1])])


def _compute_cumulative(cdf: Callable[[np.ndarray], np.ndarray], margins: np.ndarray) -> np.ndarray:
    return np.diff(cdf(margins), prepend=0.0, append=1.0, axis=-1)


def _compute_stopping_ratio(cdf: Callable[[np.ndarray], np.ndarray], margins: np.ndarray) -> np.ndarray:
    return -np.diff(np.cumprod(1 - cdf(margins), axis=-1), prepend=1.0, append=0.0, axis=-1)


def _build_categorical(etas: Sequence[Node], counts: Sequence[Node], trials: Node) -> Node:
    terms = [fill_template("y * eta", y=y, eta=eta) for y, eta in zip(counts[1:], etas, strict=True)]
    return make_sum([*terms, fill_template("-n * total", n=trials, total=build_logsumexp([ZERO, *etas]))])


def _build_coefficient(counts: Sequence[Node], trials: Node) -> Node:
    factorials = (fill_template("-lgamma(y + 1)", y=y) for y in counts)
    return make_sum([fill_template("lgamma(n + 1)", n=trials), *factorials])


def _build_multinomial(etas: Sequence[Node], counts: Sequence[Node], trials: Node) -> Node:
    return make_sum([_build_coefficient(counts, trials), _build_categorical(etas, counts, trials)])


def _build_dirichlet_multinomial(etas: Sequence[Node], counts: Sequence[Node], trials: Node) -> Node:
    weights = [make_call("exp", eta) for eta in etas]
    terms = [make_call("log_rising_factorial", a, y) for a, y in zip(weights, counts, strict=True)]
    total = fill_template("-log_rising_factorial(a, n)", a=make_sum(weights), n=trials)
    return make_sum([_build_coefficient(counts, trials), *terms, total])


def _sample_category(
    rng: np.random.Generator, size: tuple[int, ...], p: np.ndarray, **_: np.ndarray
) -> np.ndarray:
    return (rng.random(size)[..., None] > p.cumsum(axis=-1)[..., :-1]).sum(axis=-1)


def _sample_multinomial(
    rng: np.random.Generator, size: tuple[int, ...], p: np.ndarray, trials: np.ndarray
) -> np.ndarray:
    return rng.multinomial(np.broadcast_to(trials, size).astype(np.int64), p)


def _sample_dirichlet_multinomial(
    rng: np.random.Generator, size: tuple[int, ...], a: np.ndarray, trials: np.ndarray
) -> np.ndarray:
    # log Gamma(a) = log Gamma(a + 1) + log(U) / a does not underflow for a small a.
    p = special.softmax(np.log(rng.gamma(a + 1)) - rng.exponential(size=a.shape) / a, axis=-1)
    return _sample_multinomial(rng, size, p, trials)


CATEGORICAL = Distribution(Support.CATEGORICAL, "", pymc="Categorical(p=p)", sampler=_sample_category)
ORDINAL = replace(CATEGORICAL, support=Support.ORDINAL)
MULTINOMIAL = Distribution(Support.COUNTS, "", pymc="Multinomial(n=trials, p=p)", sampler=_sample_multinomial)
DIRICHLET_MULTINOMIAL = Distribution(
    Support.COUNTS, "", pymc="DirichletMultinomial(n=trials, a=a)", sampler=_sample_dirichlet_multinomial
)

FAMILIES = (
    CategoryFamily(
        "categorical", CATEGORICAL, ("softmax",), parent="p", build_log_density=_build_categorical
    ),
    CategoryFamily(
        "cumulative",
        ORDINAL,
        PROBABILITY_LINKS,
        parent="p",
        build_log_probability=_build_cumulative,
        probabilities=_compute_cumulative,
        has_ordered_thresholds=True,
    ),
    CategoryFamily(
        "sratio",
        ORDINAL,
        PROBABILITY_LINKS,
        parent="p",
        build_log_probability=_build_stopping_ratio,
        probabilities=_compute_stopping_ratio,
    ),
    CategoryFamily(
        "multinomial", MULTINOMIAL, ("softmax",), parent="p", build_log_density=_build_multinomial
    ),
    CategoryFamily(
        "dirichlet_multinomial",
        DIRICHLET_MULTINOMIAL,
        ("log",),
        parent="a",
        build_log_density=_build_dirichlet_multinomial,
    ),
)
PRIORS = (
    PriorDistribution("LKJ", None, {"eta": None}, bounds=(-1.0, 1.0)),
    PriorDistribution("Dirichlet", None, {"a": None}, bounds=(0.0, 1.0)),
)
