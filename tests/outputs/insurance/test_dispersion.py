import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from tests.outputs.insurance.support import get_shared_file


def get_fixed_value(formula, data, name="alpha", family="gamma", **options):
    model = bf.model(formula, data, family=family, link="log", priors={name: "sandwich"}, **options)
    return model.resolved.parameters[name].priors[0].numbers[0]


@pytest.fixture(scope="module")
def claims():
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"g": rng.choice(list("abc"), 3000), "x": rng.normal(size=3000)})
    return table.assign(y=rng.lognormal(0.3 * table["x"], 0.8), area=rng.integers(300, size=3000))


def test_without_terms_it_is_the_method_of_moments(claims):
    y = claims["y"]
    assert get_fixed_value("y ~ 1", claims) == pytest.approx(y.mean() ** 2 / y.var(), rel=1e-3)
    assert get_fixed_value("y ~ 1", claims, "lam", "wald") == pytest.approx(y.mean() ** 3 / y.var(), rel=0.01)


def test_it_does_not_depend_on_units_or_coding(claims):
    expected = get_fixed_value("y ~ g + x", claims)
    assert get_fixed_value("I(1e6 * y) ~ 0 + g + I(100 + x)", claims) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("terms", ["x", "s(x)", "x + (1|area)"])
@pytest.mark.parametrize("shape", [0.5, 20])
def test_it_recovers_the_shape_of_one_claim_from_averages(claims, terms, shape):
    rng = np.random.default_rng(4)
    counts, mean = rng.integers(1, 4, 3000), np.exp(0.3 * claims["x"])
    mean *= np.exp(rng.normal(0, 0.5, 300)[claims["area"]] * ("area" in terms))
    data = claims.assign(n=counts, y=rng.gamma(shape * counts, mean / (shape * counts)))
    assert get_fixed_value(f"weighted(y, n) ~ {terms}", data) == pytest.approx(shape, rel=0.2)


def test_unsuitable_models_raise(claims):
    with pytest.raises(bf.BayesformError, match="is for alpha of the gamma"):
        get_fixed_value("y ~ x", claims, family="weibull")
    with pytest.raises(bf.BayesformError, match="is for alpha of the gamma"):
        get_fixed_value("y ~ x", claims, "x")
    with pytest.raises(bf.BayesformError, match="no residual variation"):
        get_fixed_value("y ~ x", claims.head(2))


def read_belgian_claims():
    import rdata

    policies = rdata.read_rda(get_shared_file("beMTPL97.rda"))["beMTPL97"]
    columns = {"sex": "gender", "coverage": "area", "nclaims": "numclaims", "amount": "claimcst0"}
    bands = pd.cut(policies["ageph"].to_numpy(float), [0, 25, 35, 45, 55, 65, 200], labels=False)
    return policies.rename(columns=columns).assign(agecat=bands + 1)


@pytest.mark.parametrize(
    ("dataset", "bootstrap_sds"),
    [
        (
            "car_insurance",
            [0.0818, 0.0901, 0.0803, 0.0844, 0.0915, 0.1098, 0.0513, 0.0751, 0.0714, 0.0909, 0.1015, 0.124],
        ),
        ("beMTPL97", [0.062, 0.0721, 0.0672, 0.0692, 0.0723, 0.0819, 0.0422, 0.0459, 0.0547]),
    ],
)
def test_the_severity_entry_agrees_with_the_bootstrap(real_data, dataset, bootstrap_sds):
    """The sds are of 20,000 refits of a gamma GLM. The posterior's are from its curvature at the mode."""
    policies = read_belgian_claims() if dataset == "beMTPL97" else real_data(dataset)
    claims = policies.query("numclaims > 0")
    shape = bf.model("insurance_severity", claims).resolved.parameters["alpha"].priors[0].numbers[0]
    factors = pd.get_dummies(claims[["agecat", "gender", "area"]].astype(str), drop_first=True)
    design = np.column_stack([np.ones(len(claims)), factors])
    counts, costs = claims[["numclaims", "claimcst0"]].to_numpy(float).T
    coefficients = np.r_[np.log(costs.mean()), np.zeros(factors.shape[1])]
    prior = np.diag([2.5**-2, *np.ones(factors.shape[1])])
    for _ in range(10):
        ratios = costs / np.exp(design @ coefficients)
        covariance = np.linalg.inv(shape * design.T * ratios @ design + prior)
        coefficients += covariance @ (shape * design.T @ (ratios - counts))
    # The curvature gives the sampled sds to about 0.001.
    np.testing.assert_allclose(np.sqrt(np.diag(covariance)), bootstrap_sds, rtol=0.15, atol=0.001)


def test_a_group_term_does_not_absorb_a_heavy_tail(claims):
    data = claims.assign(y=np.random.default_rng(6).lognormal(0, 1.3, len(claims)))
    assert get_fixed_value("y ~ (1|area)", data) == pytest.approx(get_fixed_value("y ~ 1", data), rel=0.2)
