"""Joint distributions of the two scores of a match."""

from dataclasses import replace

import numpy as np
from scipy import special

from bayesform.distributions.catalog.counts import POISSON
from bayesform.distributions.family import Auxiliary
from bayesform.distributions.paired import Dependence, PairedFamily


def _build_low_score_dependence(smaller: int, y: np.ndarray, partner_y: np.ndarray) -> Dependence:
    """Dixon and Coles's factor: 1 - rho mu partner_mu at 0-0, 1 + rho mu at 0-1, and 1 - rho at 1-1."""
    if smaller > 1:
        return "0", {}
    if smaller == 1:
        return "is_draw * log1p(-rho)", {"is_draw": (y == partner_y).astype(float)}
    columns = {
        "is_goalless": y + partner_y == 0,
        "is_narrow_loss": partner_y == 1,
        "is_narrow_win": y == 1,
    }
    return (
        "log1p(rho * (is_narrow_loss * mu + is_narrow_win * partner_mu - is_goalless * mu * partner_mu))",
        {name: mask.astype(float) for name, mask in columns.items()},
    )


def _build_shared_count_dependence(smaller: int, y: np.ndarray, partner_y: np.ndarray) -> Dependence:
    """A sum over the value k of the shared count, whose terms are data times a power of one ratio."""
    columns = {
        f"ways_{k}": special.comb(y, k) * special.comb(partner_y, k) * special.factorial(k)
        for k in range(1, smaller + 1)
    }
    terms = [
        f"ways_{k} * exp({k} * (log(lambda3) - log(mu) - log(partner_mu)))" for k in range(1, smaller + 1)
    ]
    return f"log1p({' + '.join(terms)}) - lambda3" if terms else "-lambda3", columns


_MARGINAL = replace(POISSON, is_pymc_exact=False)

FAMILIES = (
    PairedFamily(
        "dixon_coles",
        _MARGINAL,
        ("log",),
        (Auxiliary("rho", "TruncatedNormal(0, {}, lower=-1, upper=1)", 0.1, bounds=(-1.0, 1.0)),),
        build_dependence=_build_low_score_dependence,
        max_case=2,
        low_score_correlation="rho",
    ),
    PairedFamily(
        "bivariate_poisson",
        _MARGINAL.reparameterize(mu="mu + lambda3"),
        ("log",),
        (Auxiliary("lambda3", "HalfNormal({})", 0.25, is_additive=True),),
        build_dependence=_build_shared_count_dependence,
        shared_rate="lambda3",
    ),
)
