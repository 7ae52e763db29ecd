"""Each template, extended by a user's file, finds the truth in simulated data."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import bayesform as bf
from bayesform.spec.registry import entries
from tests.models.support import assert_recovers

ROWS = 600
SIMULATIONS = {}


def register_simulation(function):
    """Registers a function from a generator and x to the columns and the true values."""
    SIMULATIONS[function.__name__.replace("simulate_", "template_")] = function
    return function


@register_simulation
def simulate_varying_slopes(rng, x):
    group = np.arange(ROWS) % 40
    intercept, slope = rng.multivariate_normal([1, 2], [[1, -0.3], [-0.3, 0.25]], 40)[group].T
    return {"group": group, "y": rng.normal(intercept + slope * x)}, {"x": 2, "group_corr": -0.6}


@register_simulation
def simulate_multi_membership(rng, x):
    effects, (first, second), share = rng.normal(0, 2, 30), rng.integers(30, size=(2, ROWS)), rng.random(ROWS)
    y = rng.normal(x + share * effects[first] + (1 - share) * effects[second])
    columns = {"y": y, "group_1": first, "group_2": second, "share_1": share, "share_2": 1 - share}
    return columns, {"group": effects, "group_sigma": 2, "sigma": 1}


def simulate_league(rng):
    ratings, home = rng.normal(0, 0.8, 12), rng.integers(12, size=ROWS)
    away = (home + rng.integers(1, 12, ROWS)) % 12
    return {"home": home, "away": away}, ratings, ratings[home] - ratings[away] + rng.logistic(size=ROWS)


@register_simulation
def simulate_paired_comparison(rng, x):
    teams, ratings, margin = simulate_league(rng)
    return teams | {"home_wins": margin + 0.5 > 0}, {"Intercept": 0.5, "rating": ratings}


@register_simulation
def simulate_paired_draws(rng, x):
    teams, ratings, margin = simulate_league(rng)
    result = np.array(["loss", "draw", "win"])[np.digitize(margin, [-1, 0.2])]
    return teams | {"result": result}, {"threshold": [-1, 0.2], "rating": ratings}


@register_simulation
def simulate_monotonic(rng, x):
    grade = rng.integers(4, size=ROWS)
    y = rng.normal(np.array([0, 1.8, 2.1, 3])[grade])
    return {"grade": grade, "y": y}, {"mo(grade)": 1, "mo(grade)_simplex": [0.6, 0.1, 0.3]}


@register_simulation
def simulate_growth(rng, x):
    cohort, age = np.divmod(np.arange(100), 10)
    age = 6 + 12 * age
    amount = rng.normal(rng.normal(5000, 600, 10)[cohort] * -np.expm1(-((age / 45) ** 1.3)), 150)
    columns = {"x": x[:100], "amount": amount, "age": age, "cohort": cohort}
    return columns, {"ultimate_Intercept": 5000, "omega_Intercept": 1.3, "theta_Intercept": 45, "sigma": 150}


@register_simulation
def simulate_dose_response(rng, x):
    dose = rng.choice([0, 1, 3, 10, 30, 100], ROWS)
    response = rng.normal(2 + 8 * dose**1.5 / (12**1.5 + dose**1.5))
    return {"dose": dose, "response": response}, {
        "emax_Intercept": 8,
        "ed50_Intercept": 12,
        "hill_Intercept": 1.5,
    }


@register_simulation
def simulate_item_response(rng, x):
    person, item = np.divmod(np.arange(1800), 12)
    easiness, slope = rng.normal(size=12), rng.lognormal(0.2, 0.3, 12)
    correct = rng.logistic(slope[item] * rng.normal(size=150)[person] + easiness[item]) > 0
    columns = {"x": 0, "correct": correct.astype(int), "person": person, "item": item}
    return columns, {"log_discrimination_Intercept": 0.2, "easiness_Intercept": easiness.mean()}


@register_simulation
def simulate_smooth(rng, x):
    return {"y": rng.normal(np.sin(1.5 * x), 0.3)}, {"sigma": 0.3}


@register_simulation
def simulate_gaussian_process(rng, x):
    return {"x": x[:80], "y": rng.normal(np.sin(1.5 * x[:80]), 0.4)}, {"sigma": 0.4}


@register_simulation
def simulate_meta_analysis(rng, x):
    error = rng.uniform(0.1, 0.6, 40)
    estimate = rng.normal(rng.normal(0.5, 0.3, 40), error)
    columns = {"x": x[:40], "study": np.arange(40), "estimate": estimate, "standard_error": error}
    return columns, {"Intercept": 0.5, "1|study_sigma": 0.3}


@register_simulation
def simulate_ordinal(rng, x):
    return {"rating": 1 + np.digitize(rng.logistic(x), [-1, 0, 2])}, {"x": 1, "threshold": [-1, 0, 2]}


@register_simulation
def simulate_zero_inflated(rng, x):
    exposure = rng.uniform(1, 10, ROWS)
    count = rng.poisson(rng.gamma(3, exposure * np.exp(0.5 * x) / 3)) * (rng.random(ROWS) < 0.7)
    return {"count": count, "exposure": exposure}, {"Intercept": 0, "x": 0.5, "alpha": 3, "psi": 0.7}


@register_simulation
def simulate_hurdle(rng, x):
    cost = rng.gamma(2, np.exp(7 + 0.3 * x) / 2) * (rng.random(ROWS) < special.expit(-x))
    return {"cost": cost}, {"Intercept": 7, "x": 0.3, "psi_x": -1, "alpha": 2}


@register_simulation
def simulate_varying_spread(rng, x):
    return {"y": rng.normal(2 * x, np.exp(0.5 * x))}, {"x": 2, "sigma_x": 0.5, "sigma_Intercept": 0}


@register_simulation
def simulate_survival(rng, x):
    time = rng.weibull(1.5, ROWS) * np.exp(3 + 0.4 * x) / special.gamma(1 + 1 / 1.5)
    columns = {"time": np.minimum(time, 25), "status": np.where(time > 25, "right", "none")}
    return columns, {"Intercept": 3, "x": 0.4, "alpha": 1.5}


@register_simulation
def simulate_tweedie(rng, x):
    # With power 1.5 and phi 100, claims are exponential, and their rate and mean both go as sqrt(mu).
    exposure, root = rng.uniform(0.1, 1, ROWS), np.exp((6 + 0.4 * x) / 2)
    cost = rng.gamma(rng.poisson(exposure * root / 50), 50 * root)
    return {"cost": cost, "exposure": exposure}, {
        "Intercept": 6,
        "x": 0.4,
        "power": 1.5,
        "phi_Intercept": np.log(100),
    }


@register_simulation
def simulate_mrp(rng, x):
    sex, state, effects = rng.choice(["f", "m"], ROWS), rng.integers(20, size=ROWS), rng.normal(0, 1, 20)
    columns = {
        "sex": sex,
        "state": state,
        "age": rng.integers(5, size=ROWS),
        "education": np.arange(ROWS) % 4,
    }
    support = rng.random(ROWS) < special.expit(0.8 * (sex == "m") + effects[state])
    return columns | {"support": support}, {"sex": 0.8, "1|state_sigma": 1}


def test_every_template_is_simulated():
    assert {name for name in entries() if name.startswith("template_")} == set(SIMULATIONS)


@pytest.mark.parametrize("name", SIMULATIONS)
def test_a_template_recovers_the_truth_from_a_users_file(name, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROWS)
    columns, truth = SIMULATIONS[name](rng, x)
    pd.DataFrame({"x": x} | columns).to_csv(tmp_path / "mine.csv", index=False)
    (tmp_path / "mine.yaml").write_text(f"extends: {name}\ndata: mine.csv\nseed: 1\nchains: 2\n")
    fit = bf.fit(tmp_path / "mine.yaml")
    assert_recovers(fit, truth)
    assert np.isfinite(fit.predict().select_dtypes("number")).all(axis=None)


def test_a_template_takes_a_user_formula():
    frame = pd.DataFrame({"outcome": [0, 1, 2, 1], "a": list("ABCA"), "b": list("BCAC")})
    model = bf.model("outcome ~ (1|pair(a, b))", frame, extends="template_paired_draws")
    assert model.resolved.family_name == "cumulative" and "1|pair(a, b)" in model.resolved.parameters
