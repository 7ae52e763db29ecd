import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesform as bf
from bayesform.outputs.context import OutputContext
from bayesform.outputs.insurance.one_way import actual_vs_expected
from bayesform.outputs.insurance.premium import pure_premium
from bayesform.outputs.insurance.validation import lift
from tests.outputs.support import build_posterior


@pytest.fixture(scope="module")
def book():
    rng = np.random.default_rng(2)
    counts = rng.poisson(0.8, 900)
    excess, cap = np.resize([0.5, 2.0, 2.0], 900), np.resize([np.inf, 30.0], 900)
    table = pd.DataFrame(
        {"n": counts, "total": rng.gamma(2 * counts + 1e-12, 100).round(2), "excess": excess}
    )
    table["loss"] = np.minimum(excess + rng.exponential(3, 900), 29)
    return table.assign(
        cap=cap, average=table["total"] / np.maximum(counts, 1), years=rng.uniform(0.5, 1, 900)
    )


def compute_premium(book, severity, frequency="n ~ 1 + offset(log(years))", family="poisson", **options):
    counts = build_posterior(bf.model(frequency, book, family=family), {"Intercept": np.log(0.8)})
    return pure_premium(counts, OutputContext(severity), **options)


@pytest.mark.parametrize("wrapper", ["truncated", "constrained"])
def test_expectations_respect_each_row_s_bounds(book, wrapper):
    model = bf.model(f"{wrapper}(loss, lb=excess, ub=cap) ~ 1", book, family="exponential")
    posterior = build_posterior(model, {"Intercept": np.log(3)}, 200)
    means = book["excess"] + stats.truncexpon.mean(np.minimum(book["cap"] - book["excess"], 300) / 3, scale=3)
    table = actual_vs_expected(posterior, "excess").loc["excess"]
    np.testing.assert_allclose(table["expected"], means.groupby(book["excess"]).sum())
    assert table["expected"].between(table["lower"], table["upper"]).all()
    np.testing.assert_allclose(lift(posterior, bins=50)["expected"], np.unique(means))
    np.testing.assert_allclose(compute_premium(book, posterior)["mean"], 0.8 * means)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("total ~ 1", {}, "policy's total"),
        ("weighted(total, n) ~ 1", {}, "policy's total"),
        ("total ~ 1 + offset(log(n))", {}, "depend on 'n'"),
        ("I(total / years) ~ 1", {}, "exposure 'years'"),
        ("total ~ 1", {"family": "hurdle_gamma", "filter": None}, "no claim"),
    ],
)
def test_a_severity_model_that_is_not_per_claim_is_an_error(book, formula, options, message):
    model = bf.model(formula, book, **{"family": "gamma", "link": "log", "filter": "n > 0"} | options)
    with pytest.raises(bf.BayesformError, match=f"one claim.*{message}"):
        compute_premium(book, build_posterior(model))


def test_per_claim_severity_models_are_accepted(book):
    policies = book[book["n"] > 0]
    claims = policies.loc[policies.index.repeat(policies["n"])].reset_index(drop=True)
    for formula, data in [
        ("weighted(total / n, n) ~ 1", policies),
        ("average ~ 1", policies),
        ("average ~ 1", claims),
    ]:
        severity = build_posterior(
            bf.model(formula, data, family="gamma", link="log"), {"Intercept": np.log(200)}
        )
        np.testing.assert_allclose(compute_premium(book, severity)["mean"], 160)
    totals = build_posterior(bf.model("total ~ 1", policies, family="gamma", link="log"))
    assert len(compute_premium(book, totals, "I(n > 0) ~ 1", "bernoulli")) == 900
