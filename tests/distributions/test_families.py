import numpy as np
import pytest
from scipy import special, stats

import bayesform as bf
from bayesform.distributions.families import FAMILIES
from bayesform.prediction.api import compute_prediction_draws
from tests.models.families import CASES, draw, linear_predictor, log_density, simulate, true_values
from tests.models.support import (
    assert_log_likelihood,
    assert_recovers,
    build_posterior_at,
    predict_at,
    sample_point,
)

EXTRA_PARAMETERS = [
    (family, name)
    for family, case in CASES.items()
    for name in case.auxiliaries
    if name not in ("threshold", "power")
]


def test_the_families_include_all_of_bambis():
    from bambi.defaults.families import BUILTIN_FAMILIES

    assert set(FAMILIES) >= set(CASES) >= {*BUILTIN_FAMILIES, "tweedie"}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("family", CASES)
def test_log_likelihood_matches_hand_written_pymc(family, weighted):
    frame, y = simulate(family, 40)
    response = CASES[family].response
    model = bf.model(f"weighted({response}, w) ~ x" if weighted else f"{response} ~ x", frame, family=family)
    expected = log_density(family, y, linear_predictor(family, frame.x.to_numpy()))
    assert_log_likelihood(model, true_values(family), expected * (frame.w if weighted else 1))


@pytest.mark.parametrize(("family", "name"), EXTRA_PARAMETERS)
def test_a_formula_for_each_extra_parameter(family, name):
    frame, y = simulate(family, 30)
    model = bf.model([f"{CASES[family].response} ~ x", f"{name} ~ w"], frame, family=family)
    values = sample_point(model, **true_values(family))
    eta = (values[f"{name}_Intercept"] + values[f"{name}_w"] * frame.w).to_numpy()
    by_row = {name: INVERSES[model.resolved.predictors[1].link](eta)}
    expected = log_density(family, y, linear_predictor(family, frame.x.to_numpy()), **by_row)
    assert_log_likelihood(model, values, expected)


@pytest.mark.parametrize("family", CASES)
def test_mean_and_new_responses_match_simulation(family):
    frame, count = simulate(family, 40)[0], 5000
    model, values = bf.model(f"{CASES[family].response} ~ x", frame, family=family), true_values(family)
    reference = draw(family, linear_predictor(family, np.full(count, frame.x[0])), seed=1)
    actual = compute_prediction_draws(build_posterior_at(model, values, count), frame[:1], kind="response")[
        1
    ][0]
    mean = predict_at(model, values, frame[:1])[0]
    assert stats.ks_2samp(actual.reshape(count, -1)[:, -1], reference.reshape(count, -1)[:, -1]).pvalue > 1e-3
    if family == "vonmises":
        reference = mean + np.angle(np.exp(1j * (reference - mean)))
    elif np.ndim(mean) and reference.ndim == 1:
        reference = np.eye(len(mean))[reference]
    assert (np.abs(mean - reference.mean(axis=0)) < 4 * stats.sem(reference)).all()


INVERSES = {
    "identity": lambda eta: eta, "log": np.exp, "inverse": lambda eta: 1 / eta,
    "inverse_squared": lambda eta: eta**-0.5, "logit": special.expit, "probit": stats.norm.cdf,
    "cloglog": stats.gumbel_l.cdf,
}  # fmt: skip


@pytest.mark.parametrize(
    ("family", "link"),
    [(name, link) for name in ("gaussian", "wald", "bernoulli", "beta") for link in FAMILIES[name].links[1:]],
)
def test_other_links(family, link):
    frame, y = simulate(family, 30)
    model = bf.model("y ~ x", frame, family=family, link=link)
    mean = INVERSES[link](0.5 + 0.1 * frame.x.to_numpy())
    eta = {"gaussian": np.asarray, "wald": np.log}.get(family, special.logit)(mean)
    values = sample_point(model, **true_values(family) | {"Intercept": 0.5, "x": 0.1})
    assert_log_likelihood(model, values, log_density(family, y, eta))


@pytest.mark.parametrize("link", ["probit", "cloglog"])
@pytest.mark.parametrize("family", ["cumulative", "sratio"])
def test_ordinal_links(family, link):
    frame, y = simulate(family, 40)
    model, values = bf.model("y ~ x", frame, family=family, link=link), true_values(family)
    margins = INVERSES[link](values["threshold"] - 0.5 * frame.x.to_numpy()[:, None])
    beyond = 1 - margins if family == "cumulative" else np.cumprod(1 - margins, axis=1)
    probabilities = -np.diff(beyond, prepend=1, append=0)
    assert_log_likelihood(model, values, np.log(probabilities[np.arange(40), y]))


@pytest.mark.parametrize(
    ("mu", "phi", "power"), [(3, 0.01, 1.2), (200, 300, 1.6), (1, 0.05, 1.9), (5, 2, 1.02)]
)
def test_the_tweedie_series_holds_from_rare_to_frequent_claims(mu, phi, power):
    y, eta = mu * np.array([0, 0.3, 0.9, 1.0, 1.2, 3]), np.full(6, np.log(mu))
    expected = log_density("tweedie", y, eta, phi=phi, power=power)
    np.testing.assert_allclose(
        FAMILIES["tweedie"].bind_parameters(mu=mu, phi=phi, power=power).log_density(y), expected, rtol=1e-7
    )


NATIVE = [
    "gaussian", "t", "lognormal", "gamma", "exponential", "wald", "beta", "bernoulli", "binomial", "poisson",
    "negativebinomial", "cumulative", *(name for name in CASES if name.startswith(("hurdle", "zero"))),
]  # fmt: skip


@pytest.mark.parametrize("family", NATIVE)
def test_default_fits_recover_the_truth(family):
    fit = bf.fit(f"{CASES[family].response} ~ x", simulate(family, 400)[0], family=family, seed=1)
    assert_recovers(fit, true_values(family))


def test_adjacent_category_and_continuation_ratio_follow_their_definitions():
    frame, _ = simulate("cumulative", 40)
    values = true_values("cumulative")
    excess = 0.5 * frame.x.to_numpy()[:, None] - values["threshold"]
    p = predict_at(bf.model("y ~ x", frame, family="acat"), values)
    np.testing.assert_allclose(p[:, 1:] / p[:, :-1], np.exp(excess))
    p = predict_at(bf.model("y ~ x", frame, family="cratio", link="cloglog"), values)
    at_least = p[:, ::-1].cumsum(axis=1)[:, ::-1]
    np.testing.assert_allclose(at_least[:, 1:] / at_least[:, :-1], stats.gumbel_l.cdf(excess))


def test_the_skew_normal_is_parameterized_by_its_mean_and_sd():
    counterpart, shapes, keywords = (
        FAMILIES["skew_normal"].bind_parameters(mu=3.0, sigma=2.0, alpha=-4.0).get_scipy_arguments()
    )
    np.testing.assert_allclose(counterpart.stats(*shapes, **keywords), [3, 4])


def test_an_intercept_only_censored_weibull_matches_scipy():
    frame, y = simulate("weibull", 20)
    frame["status"] = ["none", "right"] * 10
    model, reference = (
        bf.model("censored(y, status) ~ 1", frame, family="weibull"),
        stats.weibull_min(2, scale=3),
    )
    expected = np.where(frame.status == "none", reference.logpdf(y), reference.logsf(y))
    assert_log_likelihood(model, sample_point(model, Intercept=np.log(reference.mean()), alpha=2), expected)


def test_an_exgaussian_with_a_short_tail_is_not_a_normal():
    frame, y = simulate("exgaussian", 20)
    model = bf.model("y ~ 1", frame, family="exgaussian")
    values = sample_point(model, Intercept=1, sigma=1, nu=0.04)
    assert_log_likelihood(model, values, stats.exponnorm.logpdf(y, 0.04, 1, 1))
