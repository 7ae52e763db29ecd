"""One table, and models on it that between them use every family, kind of term and kind of prior."""

import numpy as np
import pandas as pd

import bayesform as bf

ROWS = 90


def table():
    rng = np.random.default_rng(7)
    x = rng.normal(size=ROWS)
    cost, count = rng.gamma(3, np.exp(0.3 * x)), rng.poisson(np.exp(0.8 + 0.3 * x))
    home = rng.integers(5, size=ROWS)
    return pd.DataFrame(
        {
            "x": x,
            "z": rng.uniform(1, 3, ROWS),
            "y": 1 + x + rng.normal(size=ROWS),
            "a": rng.choice(["north", "south", "west"], ROWS),
            "b": rng.choice(["u", "v"], ROWS),
            "g": rng.choice([f"g{number}" for number in range(6)], ROWS),
            "id": np.arange(ROWS) % 40,
            "band": rng.choice([1, 2, 10], ROWS),
            "size": pd.Categorical(rng.choice(["low", "mid", "high"], ROWS), ["low", "mid", "high"], True),
            "home": [f"team {number}" for number in home],
            "away": [f"team {number}" for number in (home + rng.integers(1, 5, ROWS)) % 5],
            "cost": cost,
            "paid": cost * (rng.random(ROWS) < 0.6),
            "end": cost + 1,
            "count": count,
            "other": rng.poisson(2, ROWS),
            "trials": count + rng.integers(1, 5, ROWS),
            "share": rng.beta(3, 4, ROWS),
            "won": rng.choice(["yes", "no"], ROWS),
            "status": rng.choice(["none", "none", "left", "right"], ROWS),
            "known": rng.choice(["none", "right", "interval"], ROWS),
            "weight": rng.choice([0, 0.5, 2], ROWS),
        }
    )


RESPONSES = {
    "real": "y", "angle": "share", "positive": "cost", "nonnegative": "paid", "unit": "share",
    "count": "count", "binary": "won", "trials": "p(count, trials)", "ordinal": "size", "categorical": "a",
    "counts": "counts(count, other, band)",
}  # fmt: skip

MODELS = {
    "numbers": ("y ~ log(z) * scale(x) + I(-x**2 + 1 / z) + I(x > 0) + offset(z) + offset(x / 2)", {}),
    "factors": ("y ~ a * b + C(band):x + size", {"reference": {"a": "south"}}),
    "contrasts": ("y ~ S(a) + poly(x, 2):b + bs(z, df=4)", {}),
    "groups": ("y ~ (1 + x + a | g) + (1 | id) + (1 | a:b)", {}),
    "correlated": ("y ~ (1 + a | g)", {"correlate": ["g"], "priors": {"g_corr": "LKJ(3)"}}),
    "pairs": (
        "won ~ 0 + pair(home, away) + (x | mm(home, away, weights=[z, cost]))",
        {"family": "bernoulli", "link": "probit", "names": {"pair(home, away)": "rating"}},
    ),
    "zero_sum": ("count ~ a + (1|g)", {"family": "poisson", "zero_sum": ["a", "g"]}),
    "curves": ("y ~ mo(size) + s(x, k=6) + hsgp(z, m=5, c=1.5, by=b, share_cov=False, cov='Matern52')", {}),
    "surface": ("y ~ hsgp(x, z, m=3, c=1.5, iso=False)", {}),
    "distributional": (["y ~ x", "sigma ~ a + (1|g)"], {}),
    "priors": (
        "y ~ x + z + g + (1|a)",
        {
            "priors": {
                "x": "TruncatedNormal(0, 1, lower=0)",
                "z": 0.5,
                "g": {"g1": 0, "g2": "Laplace(1, 2)", "g3": "Normal(1, 3)"},
                "1|a": "StudentT(4, Normal(1, 1), HalfNormal(2))",
                "sigma": "Gamma(2, 1)",
            }
        },
    ),
    "categories": ("a ~ x * b + (1 + x | g) + mo(size)", {"family": "categorical"}),
    "ordinal": ("size ~ x + (1|g)", {"family": "cumulative", "link": "cloglog"}),
    "censored": ("weighted(censored(cost, status), weight) ~ x", {"family": "weibull"}),
    "interval": ("censored(cost, end, known) ~ 1", {"family": "lognormal"}),
    "truncated": ("truncated(trials, lb=1) ~ x", {"family": "poisson"}),
    "weighted_tweedie": ("weighted(paid, weight) ~ x", {"family": "tweedie"}),
    "known_errors": ("se(y, z) ~ 1 + (1|g)", {}),
}


def model_named(name, **settings):
    formula, own = MODELS[name]
    return bf.model(formula, table(), **own, **settings)
