import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from bayesform.outputs.general.icc import compute_icc
from tests.outputs.support import build_posterior


@pytest.mark.parametrize(
    ("response", "family", "residual"),
    [
        ("y", "gaussian", 0.25),
        ("y", "t", 0.25 * 5 / 3),
        ("z", "lognormal", 0.25),
        ("hit", "bernoulli", np.pi**2 / 3),
        ("count", "cumulative", np.pi**2 / 3),
        ("count", "poisson", np.log1p(1 / 4)),
        ("count", "negativebinomial", np.log1p(1 / 4 + 1 / 2)),
        ("z", "gamma", np.log1p(1 / 2)),
    ],
)
def test_each_grouping_has_its_fraction_of_the_variance(rows, response, family, residual):
    model = bf.model(f"{response} ~ (1|team) + (1|area)", rows.assign(hit=rows["y"] > 1), family=family)
    values = {"Intercept": np.log(4), "1|team_sigma": 2, "sigma": 0.5, "nu": 5, "alpha": 2}
    actual = compute_icc(build_posterior(model, values))["mean"].to_dict()
    assert actual == pytest.approx({"team": 4 / (5 + residual), "area": 1 / (5 + residual)})


def test_slopes_and_a_varying_sigma_are_averaged_over_rows(rows):
    model = bf.model(["y ~ (1 + x|team)", "sigma ~ z"], rows, correlate=["team"])
    posterior = build_posterior(model, {"x|team_sigma": 0.5, "team_corr": -0.4, "sigma_z": 0.3})
    variance, residual = (1 - 0.4 * rows["x"] + 0.25 * rows["x"] ** 2).mean(), np.exp(0.6 * rows["z"]).mean()
    assert compute_icc(posterior)["mean"]["team"] == pytest.approx(variance / (variance + residual))


def test_a_known_covariance_scales_its_group_s_variance(rows):
    matrix = pd.DataFrame(np.diag([1.0, 2, 3]) + 0.5, list("ABC"), list("ABC"))
    model = bf.model("y ~ (1|gr(area, cov=A)) + (1|area)", rows, extra_data={"A": matrix})
    variance = rows["area"].map({"A": 1.5, "B": 2.5, "C": 3.5}).mean()
    actual = compute_icc(build_posterior(model))["mean"].to_dict()
    assert actual == pytest.approx({"gr(area)": variance / (variance + 2), "area": 1 / (variance + 2)})


def test_draws_are_the_ratio_in_each_draw(gaussian):
    group, residual = (gaussian.posterior.samples[name] ** 2 for name in ("1|team_sigma", "sigma"))
    np.testing.assert_allclose(
        gaussian.compute_icc(return_draws=True).loc["team"], group / (group + residual)
    )


def test_a_model_without_groups_is_an_error_before_sampling(rows):
    with pytest.raises(bf.BayesformError, match="In `icc`.*group term"):
        bf.model("y ~ x", rows, icc=True).check_outputs()
