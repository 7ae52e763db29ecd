"""A flat prior is an error exactly where it makes the posterior improper."""

import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from tests.models.support import build_quiet_model

INDEX = np.arange(24)
FRAME = pd.DataFrame(
    {
        "year": 2000.0 + INDEX,
        "g": np.array(list("abc"))[INDEX % 3],
        "two": np.array(list("uv"))[INDEX % 2],
        "late": INDEX >= 12,
        "mostly_late": (INDEX >= 12) ^ np.isin(INDEX, [11, 12]),
        "count": np.where(INDEX % 3 == 2, 0, INDEX % 5),
        "stage": INDEX // 8,
        "mixed_stage": INDEX // 2 % 3,
        "time": 1 + np.sqrt(INDEX),
        "status": np.where(INDEX % 3 == 2, "right", "none"),
    }
)
ALL_FLAT = {"Intercept": "Flat", "common": "Flat"}
ORDINAL_FLAT = {"threshold": "Flat", "year": "Flat"}


@pytest.mark.parametrize(
    ("formula", "family", "priors", "name"),
    [
        ("late ~ year", "bernoulli", ALL_FLAT, "year"),
        ("late ~ year", "bernoulli", {"Intercept": "Flat", "year": "HalfFlat"}, "year"),
        ("count ~ g", "poisson", ALL_FLAT, r"on g\[c\]:"),
        ("count ~ g", "tweedie", {"g": "Flat"}, r"on g\[c\]:"),
        ("stage ~ year", "cumulative", ORDINAL_FLAT, "year"),
        ("stage ~ year", "sratio", ORDINAL_FLAT, "year"),
        ("stage ~ year", "categorical", ALL_FLAT, "year"),
        ("censored(time, status) ~ g", "weibull", ALL_FLAT, r"on g\[c\]:"),
        (["count ~ 1", "psi ~ 1"], "zero_inflated_poisson", {"psi_Intercept": "Flat"}, "psi_Intercept"),
        (["count ~ 1", "alpha ~ 1"], "negativebinomial", {"alpha_Intercept": "Flat"}, "alpha_Intercept"),
        ("count ~ 1", "negativebinomial", {"alpha": "HalfFlat"}, "alpha"),
        ("time ~ 1", "t", {"nu": "HalfFlat"}, "nu"),
        ("time ~ (1|two)", "gaussian", {"Intercept": "Flat", "1|two_sigma": "HalfFlat"}, "two_sigma"),
        ("late ~ (1|stage)", "bernoulli", {"1|stage_sigma": "HalfFlat"}, "stage_sigma"),
    ],
)
def test_improper_posterior_is_an_error(formula, family, priors, name):
    with pytest.raises(bf.BayesformError, match=f"improper.*{name}"):
        build_quiet_model(formula, FRAME, family=family, priors=priors)


@pytest.mark.parametrize(
    ("formula", "family", "priors"),
    [
        ("mostly_late ~ year", "bernoulli", ALL_FLAT),
        ("late ~ year", "bernoulli", {"Intercept": "Flat"}),
        ("late ~ I(-year)", "bernoulli", {"Intercept": "Flat", "common": "HalfFlat"}),
        ("count ~ two", "poisson", ALL_FLAT),
        ("mixed_stage ~ year", "cumulative", ORDINAL_FLAT),
        ("mixed_stage ~ year", "categorical", ALL_FLAT),
        ("censored(time, status) ~ two", "weibull", ALL_FLAT),
        (["count ~ 1", "psi ~ 1"], "hurdle_poisson", {"psi_Intercept": "Flat"}),
        ("time ~ (1|g)", "gaussian", {"Intercept": "Flat", "1|g_sigma": "HalfFlat", "sigma": "HalfFlat"}),
    ],
)
def test_proper_posterior_is_accepted(formula, family, priors):
    assert (
        build_quiet_model(formula, FRAME, family=family, priors=priors)
        .priors.prior.str.contains("Flat")
        .any()
    )
