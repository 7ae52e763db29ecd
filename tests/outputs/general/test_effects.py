import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesform as bf
from bayesform.outputs.general.effects import contrasts, effects, slopes
from tests.outputs.support import build_posterior


def build_model(terms, x):
    return bf.model(f"y ~ {terms}", {"x": x, "y": np.cos(np.arange(len(x)))})


@pytest.mark.parametrize(
    "jump", ["I(x >= 5)", "I(x > 5)", "I(x == 5)", "I(x > 0)", "I(x >= 9)", "floor(x / 3)"]
)
def test_a_jump_adds_nothing_to_a_slope(jump):
    model = build_model(f"x + {jump}", np.resize(np.arange(10), 60))
    name = next(name for name in model.resolved.parameters if "(" in name)
    table = slopes(build_posterior(model, {"x": 0.25, name: 40}), "x", by="x")
    np.testing.assert_allclose(table["mean"], np.full(10, 0.25), rtol=1e-6)


@pytest.mark.parametrize(("operator", "expected"), [(">=", 3), (">", 1)])
def test_a_row_at_a_threshold_takes_the_slope_of_its_regime(operator, expected):
    model = build_model(f"x + I(x * (x {operator} 5))", np.resize(np.arange(10), 60))
    posterior = build_posterior(model, {"x": 1, f"I(x * (x {operator} 5))": 2})
    assert slopes(posterior, "x", at={"x": 5})["mean"].item() == pytest.approx(expected)


@settings(max_examples=15)
@given(st.integers(0, 1000), st.floats(0.1, 4), st.integers(-9, 9))
def test_slopes_match_the_derivative_at_any_skew_and_unit(seed, skew, power):
    x = np.random.default_rng(seed).lognormal(0, skew, 40) * 10.0**power
    for term, derivative in {"log(x)": 1 / x, "sqrt(x)": 0.5 / np.sqrt(x)}.items():
        table = slopes(build_posterior(build_model(f"0 + {term}", x), {term: 1}), "x", average=True)
        assert table["mean"].item() == pytest.approx(derivative.mean(), rel=1e-4, abs=0)


def test_slopes_survive_a_distant_origin_and_values_near_zero():
    for x in (1.7e9 + np.arange(30.0), np.r_[1e-14, 0, np.linspace(-1, 1, 28)]):
        posterior = build_posterior(build_model("x", x), {"x": 2, "Intercept": 7 - 2 * x.mean()})
        assert slopes(posterior, "x", average=True)["mean"].item() == pytest.approx(2, rel=1e-4)


@pytest.mark.parametrize("sites", [("east", "west"), ("west", "east"), (0, 1), (1, 0)])
@pytest.mark.parametrize("counts", [(20, 20), (30, 10)])
def test_a_contrast_averages_interacting_levels_equally_however_spelled(sites, counts):
    is_second = np.repeat([False, True], counts)
    data = pd.DataFrame({"site": np.where(is_second, *sites[::-1]), "dose": np.resize(["low", "high"], 40)})
    data["y"] = 1.0 * is_second + (data["dose"] == "low") * np.where(is_second, 6, 2)
    model = bf.model("y ~ dose * site", data.assign(y=data["y"] + np.cos(np.arange(40))))
    blocks = {name: block.to_dense() for name, block in model.resolved.training_data.blocks.items()}
    solution = np.linalg.lstsq(np.hstack(list(blocks.values())), data["y"])[0]
    posterior = build_posterior(model, dict(zip(blocks, solution, strict=True)))
    table = contrasts(posterior, "dose")
    assert table["mean"].item() == pytest.approx(4)
    assert "equal weights over site" in repr(table)
    np.testing.assert_allclose(effects(posterior, "dose")["mean"], [0.5, 4.5])


def test_tied_modes_are_averaged_and_other_columns_are_reported():
    data = pd.DataFrame({"g": list("aabbc") * 8, "h": list("uuuv") * 10, "x": np.arange(40.0)})
    model = bf.model("y ~ g + h + x", data.assign(y=np.sin(data["x"])))
    table = effects(build_posterior(model, {"g": [2, 50], "h": 9}), at={"x": 0})
    assert table["mean"].item() == pytest.approx(1)
    assert "most frequent g (a, b)" in table.attrs["note"]
    assert "h = u (most frequent)" in table._repr_html_()


@pytest.mark.parametrize("offset", ["log(days)", "log(days / 365)", "log_days"])
@pytest.mark.parametrize("average", [False, True])
def test_effects_are_rates(offset, average):
    days = np.linspace(20, 300, 30)
    data = {"days": days, "log_days": np.log(days), "g": list("ab") * 15, "n": np.arange(30) % 4}
    model = bf.model(f"n ~ g + offset({offset})", data, family="poisson")
    posterior = build_posterior(model, {"Intercept": np.log(3), "g": np.log(2)})
    np.testing.assert_allclose(effects(posterior, "g", average=average)["mean"], [3, 6])
    assert contrasts(posterior, "g", average=average)["mean"].item() == pytest.approx(3)
    if offset == "log(days)":
        np.testing.assert_allclose(effects(posterior, "g", at={"days": 10})["mean"], [30, 60])


def test_binomial_effects_are_per_trial():
    model = bf.model(
        "p(s, n) ~ g", {"s": [1, 4, 2, 7], "n": [9, 9, 12, 30], "g": list("abab")}, family="binomial"
    )
    np.testing.assert_allclose(effects(build_posterior(model, {"g": np.log(3)}), "g")["mean"], [0.5, 0.75])


def test_several_columns_are_contrasted_in_turn(poisson):
    table = poisson.contrasts(["area", "x"])
    assert table["term"].tolist() == ["area", "area", "x"]
    np.testing.assert_allclose(
        table["mean"], [*poisson.contrasts("area")["mean"], *poisson.contrasts("x")["mean"]]
    )
