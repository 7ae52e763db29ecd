"""The shifted lognormal of reaction times: y - ndt is lognormal, and ndt lies below every observed value."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesform.distributions.base import Distribution
from bayesform.distributions.catalog.positive import LOGNORMAL
from bayesform.distributions.family import REAL_LINKS, SIGMA, Auxiliary, Family, ResponseLike
from bayesform.distributions.support import Support
from bayesform.errors import DataError, SpecError
from bayesform.formula.node import Node
from bayesform.formula.simplification import get_constant

SHIFTED_LOGNORMAL = Distribution(
    Support.POSITIVE,
    log_density="base.log_density(excess) + log(where(y > ndt, 1, 0))",
    log_cdf="base.log_cdf(excess)",
    log_survival="base.log_survival(excess)",
    mean="ndt + base.mean()",
    tail_moment="base.tail_moment(excess)",
    scipy="lognorm(sigma, loc=ndt, scale=exp(mu))",
    sampler=lambda rng, size, mu, sigma, ndt: ndt + rng.lognormal(mu, sigma, size),
    definitions={"excess": "maximum(y - ndt, 1e-100)"},
    components={"base": LOGNORMAL},
)


def _choose_bound(response: ResponseLike) -> str:
    max_ndt = float((response.y if response.interval is None else response.interval[1]).min())
    if not np.isfinite(max_ndt):
        raise DataError("Every row is right-censored, so nothing bounds ndt. Use family='lognormal'.")
    return f"shifted_lognormal(max_ndt={max_ndt!r})"


def build_shifted_lognormal(call: Node, _: Callable[[str], Family]) -> Family:
    family = Family("shifted_lognormal", SHIFTED_LOGNORMAL, REAL_LINKS[:1], (SIGMA,), models_log=True)
    if not call.args:
        return replace(family, adapt=_choose_bound)
    max_ndt = get_constant(call.keywords["max_ndt"]) if list(call.keywords) == ["max_ndt"] else None
    if max_ndt is None or max_ndt <= 0 or call.positional:
        raise SpecError(
            f"{call} takes one positive number, as in shifted_lognormal(max_ndt=0.2), or nothing."
        )
    ndt = Auxiliary(
        "ndt", f"Uniform(0, {max_ndt!r})", max_ndt / 2, bounds=(0.0, max_ndt), links=(), is_additive=True
    )
    return replace(family, name=f"shifted_lognormal(max_ndt={max_ndt!r})", auxiliaries=(SIGMA, ndt))


FAMILY_BUILDERS = {"shifted_lognormal": build_shifted_lognormal}
