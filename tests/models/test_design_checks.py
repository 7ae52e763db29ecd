"""Formulas that would fit, but answer another question than the one intended."""

import warnings

import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from tests.models.support import build_table, predict_at, sample_point

FRAME = build_table(240).assign(season=np.arange(240) % 8 + 1995)


@pytest.mark.parametrize(
    ("right", "correlate"),
    [("(season|h)", []), ("(season|h)", ["h"]), ("(season||h)", []), ("(1|h) + (0 + season|h)", [])],
)
def test_group_slope_far_from_its_origin_is_an_error(right, correlate):
    with pytest.raises(bf.BayesformError, match=r"center\(season\)"):
        bf.model(f"y ~ season + {right}", FRAME, correlate=correlate)


@pytest.mark.parametrize(
    ("right", "priors"),
    [("(center(season)|h)", {}), ("(0 + season|h)", {}), ("(season|h)", {"1|h_sigma": "HalfNormal(500)"})],
)
def test_group_slope_that_chooses_its_origin_is_accepted(right, priors):
    assert any("season" in name for name in bf.model(f"y ~ {right}", FRAME, priors=priors).priors.index)


def test_double_bar_is_left_out_of_a_correlation():
    model = bf.model("y ~ (x|h) + (0 + z||h)", FRAME, correlate=["h"]).resolved
    assert model.correlations == {"h_corr": ("1|h", "x|h")}
    with pytest.raises(bf.BayesformError, match=r"\|\|"):
        bf.model("y ~ (x||h)", FRAME, correlate=["h"])


@pytest.mark.parametrize(
    ("right", "correlate", "expected"),
    [("(x|h)", [], True), ("(x|h)", ["h"], False), ("(x||h)", [], False), ("(1|h)", [], False)],
)
def test_printout_says_when_a_single_bar_is_independent(right, correlate, expected):
    assert ("are independent" in str(bf.model(f"y ~ {right}", FRAME, correlate=correlate))) == expected


def simulate_exposure(lower, upper):
    rng = np.random.default_rng(0)
    exposure, x = rng.uniform(lower, upper, 1500), rng.normal(size=1500)
    y = rng.poisson(3 * exposure / upper * np.exp(x / 2))
    return {"y": y, "x": x, "t": exposure, "u": np.log(exposure)}


@pytest.mark.parametrize("family", ["poisson", "negativebinomial", "tweedie"])
@pytest.mark.parametrize("bounds", [(0.01, 1), (1, 12), (50, 9000)])
def test_exposure_without_a_logarithm_is_an_error(family, bounds):
    data = simulate_exposure(*bounds)
    with pytest.raises(bf.BayesformError, match=r"offset\(log\(t\)\)"):
        bf.model("y ~ x + offset(t)", data, family=family)
    assert bf.model("y ~ x + offset(u)", data, family=family).resolved.predictors[0].offsets


@pytest.mark.parametrize("name", ["customerId", "zip", "ID", "school", "product_code"])
def test_identifier_used_as_a_number_warns(name):
    with pytest.warns(bf.BayesformWarning, match=name):
        bf.model(f"y ~ {name}", FRAME.assign(**{name: 7000 + np.arange(240) % 40 * 3}))


@pytest.mark.parametrize("name", ["humid", "width", "school_size", "paid"])
def test_integer_measurement_does_not_warn(name):
    with warnings.catch_warnings(action="error"):
        assert not bf.model(f"y ~ {name}", FRAME.assign(**{name: np.arange(240) % 40 * 3})).resolved.notes


DATED = FRAME.assign(day=pd.date_range("2021-03-01", periods=240), label=[f"r{i}" for i in range(240)])


@pytest.mark.parametrize(("right", "message"), [("day", r"days\(day\)"), ("label", "240 levels in 240 rows")])
def test_factor_with_one_row_in_each_level_is_an_error(right, message):
    with pytest.raises(bf.BayesformError, match=message):
        bf.model(f"y ~ {right}", DATED)


def test_days_counts_from_the_first_training_date():
    model = bf.model("y ~ 0 + days(day)", DATED)
    new_rows = pd.DataFrame({"day": ["2022-03-01", "2021-02-27"]})
    assert list(predict_at(model, sample_point(model, **{"days(day)": 1}), new_rows)) == [365, -2]


@pytest.mark.parametrize("bounds", [(None, 1.0), (1.0, None), (0.8, 1.2)])
def test_b_spline_on_a_clipped_column_spans_a_cubic(bounds):
    x = FRAME.x.clip(*bounds)
    model = bf.model("y ~ bs(x, df=7)", FRAME.assign(x=x)).resolved
    columns = np.hstack([block.to_dense() for block in model.training_data.blocks.values()])
    assert np.linalg.matrix_rank(columns) == 8
    np.testing.assert_allclose(columns @ np.linalg.lstsq(columns, x**3)[0], x**3, atol=1e-8)


@pytest.mark.parametrize(
    ("left", "level", "expected"),
    [("r", "No", 0), ("r", "yes", 1), ("r['died']", "lived", 0), ("r['died']", "died", 1)],
)
def test_text_response_with_one_outcome(left, level, expected):
    model = bf.model(f"{left} ~ 1", {"r": [level] * 9}, family="bernoulli").resolved
    assert list(model.training_data.response_data.y) == [expected] * 9


def test_misspelled_event_is_an_error_even_with_one_outcome():
    with pytest.raises(bf.BayesformError, match="Did you mean 'Died'"):
        bf.model("r['died'] ~ 1", {"r": ["Died"] * 9}, family="bernoulli")
