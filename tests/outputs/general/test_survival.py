import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, special, stats

import bayesform as bf
from bayesform.outputs.general.survival import predict_survival
from bayesform.plots.kaplan_meier import compute_kaplan_meier
from bayesform.plots.survival import plot_survival
from tests.outputs.support import build_posterior, compute_tables

TIMES = np.array([0.5, 2.0, 9.0])
FAMILIES = {
    "weibull": lambda eta: stats.weibull_min(1.5, scale=np.exp(eta) / special.gamma(1 + 1 / 1.5)),
    "lognormal": lambda eta: stats.lognorm(0.7, scale=np.exp(eta)),
    "gamma": lambda eta: stats.gamma(1.5, scale=np.exp(eta) / 1.5),
    "loglogistic": lambda eta: stats.fisk(1.5, scale=np.exp(eta)),
    "gaussian": lambda eta: stats.norm(eta, 0.7),
}


def build_lifetimes(family="weibull", row_count=12, **keys):
    index = np.arange(row_count)
    frame = pd.DataFrame({"time": 1.0 + index % 9, "died": index % 3 > 0, "x": np.sin(index)})
    frame["arm"] = np.where(index % 2, "b", "a")
    model = bf.model("censored(time, event=died) ~ x", frame, family=family, **keys)
    return frame, build_posterior(model, {"Intercept": 1, "x": 0.5, "alpha": 1.5, "sigma": 0.7})


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("row_count", [1, 5])
def test_each_kind_matches_scipy_for_a_row_and_for_an_average(family, row_count):
    frame, posterior = build_lifetimes(family)
    new = frame[["x"]].tail(row_count)
    reference = FAMILIES[family](1 + 0.5 * new.to_numpy())

    def compute_survival(time):
        return reference.sf(time).mean(axis=0)

    expected = {
        "survival": compute_survival(TIMES),
        "hazard": reference.pdf(TIMES).mean(axis=0) / compute_survival(TIMES),
        "cumulative_hazard": -np.log(compute_survival(TIMES)),
        "restricted_mean": [integrate.quad(lambda t: compute_survival(t)[0], 0, end)[0] for end in TIMES],
        "median": optimize.brentq(lambda time: compute_survival(time)[0] - 0.5, 0, 99),
    }
    for kind, values in expected.items():
        times = () if kind == "median" else TIMES
        table = predict_survival(posterior, new, times, kind=kind, average=row_count > 1)
        np.testing.assert_allclose(table["mean"], values, rtol=1e-5, err_msg=kind)


@pytest.mark.parametrize("family", ["weibull", "loglogistic"])
def test_a_distant_restriction_gives_nearly_the_mean(family):
    frame, posterior = build_lifetimes(family)
    table = predict_survival(posterior, frame.head(1), 1e12, kind="restricted_mean")
    assert table["mean"][0] == pytest.approx(FAMILIES[family](1).mean(), rel=1e-4)


def test_discrete_times_have_a_probability_as_their_hazard():
    frame, posterior = build_lifetimes("poisson")
    reference, new = stats.poisson(np.e), frame.head(1)
    np.testing.assert_allclose(predict_survival(posterior, new, [0, 2.5])["mean"], reference.sf([0, 2]))
    hazard = predict_survival(posterior, new, [0, 2], kind="hazard")["mean"]
    np.testing.assert_allclose(hazard, reference.pmf([0, 2]) / reference.sf([-1, 1]))
    area = predict_survival(posterior, new, 3, kind="restricted_mean")["mean"]
    np.testing.assert_allclose(area, reference.sf([0, 1, 2]).sum())
    for average in (True, False):
        assert (
            predict_survival(posterior, new, kind="median", average=average)["mean"][0] == reference.median()
        )


@pytest.mark.parametrize(("row_count", "tolerance"), [(12, 1e-9), (3000, 2e-4)])
def test_the_key_averages_within_groups(row_count, tolerance):
    frame, posterior = build_lifetimes(row_count=row_count, survival={"by": "arm", "times": [0, 3]})
    table = compute_tables(posterior)["survival by arm"].set_index(["time", "arm"])["mean"]
    expected = frame.assign(s=FAMILIES["weibull"](1 + 0.5 * frame["x"]).sf(3)).groupby("arm")["s"].mean()
    np.testing.assert_allclose(table[3.0], expected, atol=tolerance)
    np.testing.assert_allclose(table[0.0], 1)


def test_rows_keep_their_labels_and_draws():
    frame, posterior = build_lifetimes()
    draws = predict_survival(posterior, frame.iloc[[4, 0, 4]], [1, 2], return_draws=True)
    assert list(draws.index) == [(4, 1), (4, 2), (0, 1), (0, 2), (4, 1), (4, 2)]
    assert draws.iloc[3, 0] == pytest.approx(FAMILIES["weibull"](1).sf(2))


def test_kaplan_meier_handles_ties_weights_and_late_entry():
    times, is_event = np.array([1.0, 2, 2, 3, 4]), np.array([True, True, False, True, False])
    _, survival = compute_kaplan_meier(times, is_event, np.ones(5), np.zeros(5))
    np.testing.assert_allclose(survival, [0.8, 0.6, 0.3, 0.3])
    _, survival = compute_kaplan_meier(
        times, is_event, np.array([1.0, 1, 1, 2, 1]), np.array([0, 0, 0, 0, 2.0])
    )
    np.testing.assert_allclose(survival, np.cumprod([4 / 5, 3 / 4, 1 / 3, 1]))


def test_the_plot_draws_each_group_s_steps():
    frame, posterior = build_lifetimes()
    chart, arm = plot_survival(posterior, by="arm"), frame[frame["arm"] == "b"]
    censored = stats.CensoredData.right_censored(arm["time"], ~arm["died"])
    np.testing.assert_allclose(chart.panels[0].marks[-1].y[2::2], stats.ecdf(censored).sf.probabilities)
    assert list(chart.legend) == ["arm = a", "arm = b"]


def test_a_family_without_times_is_an_error_before_sampling(rows):
    with pytest.raises(bf.BayesformError, match="In `survival`.*categorical"):
        bf.model("area ~ x", rows, family="categorical", survival=True).check_outputs()
