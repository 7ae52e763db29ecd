"""Distributions made from other distributions. Censoring and truncation are in likelihood.py."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayesform.distributions.base import Distribution
from bayesform.distributions.bound import BoundDistribution
from bayesform.distributions.quadrature import (
    NUMERICAL_LOG_CDF,
    NUMERICAL_LOG_SURVIVAL,
    NUMERICAL_TAILS,
    cap_exponentials,
)
from bayesform.distributions.support import Support


def add_numerical_tails(base: Distribution) -> Distribution:
    """The same unimodal distribution, with its CDF and survival function by quadrature."""
    density = cap_exponentials(base.get_expression("log_density")).format(backticks=True)
    return replace(
        base, log_cdf=NUMERICAL_LOG_CDF, log_survival=NUMERICAL_LOG_SURVIVAL,
        definitions={**base.definitions, **NUMERICAL_TAILS[base.support]},
        components={"base": Distribution(base.support, density)},
    )  # fmt: skip


def add_zeros(base: Distribution, *, hurdle: bool, pymc: str | None = None) -> Distribution:
    """With probability `psi` the base distribution, else zero. Under a hurdle the base gives no zeros."""
    has_zeros = base.support.has_mass_at_zero
    truncates_base = hurdle and has_zeros

    def sample(rng: np.random.Generator, size: tuple[int, ...], **parameters: np.ndarray) -> np.ndarray:
        bound = BoundDistribution(base, parameters)
        if truncates_base:
            values = bound.sample_within(np.array(1.0), np.array(np.inf), size, rng)
        else:
            values = bound.sample(size, rng)
        return values * (rng.random(size) < parameters["psi"])

    # P(y) = exp(log_weight) * base(y) for y > 0.
    definitions: Mapping[str, str] = {
        "log_weight": "log(psi) - log1mexp(base.log_zero())" if truncates_base else "log(psi)",
        "log_tail": "log_weight + base.log_survival(y)",
    }
    if truncates_base:
        log_cdf = "logaddexp(log1p(-psi), log(psi) + log_remainder(log_tail - log(psi)))"
    else:
        log_cdf = "logaddexp(log1p(-psi), log(psi) + base.log_cdf(y))"
    return Distribution(
        base.support if has_zeros else Support.NONNEGATIVE,
        log_density="log_weight + base.log_density(y)",
        log_zero="log1p(-psi)"
        if hurdle or not has_zeros
        else "logaddexp(log1p(-psi), log(psi) + base.log_zero())",
        separates_zero=True,
        log_cdf=log_cdf if base.has_cdf else None,
        log_survival="log_tail" if base.has_cdf else None,
        mean=base.mean and ("exp(log_weight)" if truncates_base else "psi") + " * base.mean()",
        center=base.mean and "base.center()",
        tail_moment=base.tail_moment and "exp(log_weight) * base.tail_moment(y)",
        pymc=pymc,
        sampler=sample,
        definitions=definitions,
        components={"base": base},
    )
