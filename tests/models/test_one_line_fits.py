"""What a person sees from bf.model and bf.fit."""

import numpy as np
import pytest

import bayesform as bf
from tests.models.support import build_table

FRAME = build_table(120)


@pytest.fixture(scope="module")
def fit():
    return bf.fit("y ~ x + g + (1|h)", FRAME, priors={"1|h_sigma": "HalfNormal(0.5)"}, seed=1)


def test_summary_predict_hypothesis_and_idata_tell_one_story(fit):
    import arviz

    draws, summary = fit.idata.posterior, fit.summary()
    assert list(summary.columns) == ["mean", "sd", "lower", "upper", "ess_bulk", "ess_tail", "r_hat"]
    theirs = arviz.summary(fit.idata, round_to="none")
    np.testing.assert_allclose(summary["mean"], theirs.loc[summary.index, "mean"])
    b, c = draws["g"].sel(g_dim="b"), draws["g"].sel(g_dim="c")
    assert fit.hypothesis("g[b] > g[c] + 1").probability == pytest.approx(float((b > c + 1).mean()))
    row = FRAME.query("g == 'b'")[:1]
    mu = draws["Intercept"] + draws["x"] * row.x.item() + b + draws["1|h"].sel(h__factor_dim=row.h.item())
    assert fit.predict(row).loc[row.index[0], "mean"] == pytest.approx(float(mu.mean()))
    assert fit.idata.attrs["verdict"] == str(fit.verdict)


def test_a_model_and_a_fit_print_their_metadata(fit):
    for shown in (repr(fit.model), fit.model._repr_html_()):
        for fact in ("y ~ x + g + (1|h)", "120 rows", "a, b, c (base a)", "HalfNormal(0.5)", "native"):
            assert fact in shown
    for shown in (repr(fit), fit._repr_html_()):
        assert all(fact in shown for fact in ("g[b]", "1|h_sigma", "seed 1", "1|h (4)"))
    assert max(map(len, repr(fit).splitlines())) <= 100


def test_levels_stay_text_in_a_terminal_and_a_notebook():
    model = bf.model("y ~ g", FRAME.replace({"g": {"b": "<b>bold</b>", "c": "red\x1b[31m\nline"}}))
    assert "<b>" not in model._repr_html_() and "&lt;b&gt;bold" in model._repr_html_()
    assert r"red\x1b[31m\nline" in repr(model)


@pytest.mark.parametrize("name", ["g_dim", "__obs__", "chain", "Intercept", "y_observed"])
def test_a_column_may_share_its_name_with_a_dimension_or_parameter(name):
    fit = bf.fit(f"y ~ g + {name}", FRAME.assign(**{name: FRAME.x}), seed=1)
    assert len(fit.idata.posterior.data_vars) == len(fit.model.to_pymc().free_RVs) == 4


def assert_same_posterior(native, bambi):
    assert native.idata.posterior.coords.equals(bambi.idata.posterior.coords)
    ours, theirs = native.summary(), bambi.summary()
    error = np.hypot(*(each["sd"] / np.sqrt(each["ess_bulk"]) for each in (ours, theirs)))
    assert ((ours["mean"] - theirs["mean"]).abs() < 4.5 * error).all()
    np.testing.assert_allclose(ours["sd"], theirs["sd"], rtol=0.15)


def test_one_model_has_one_posterior_on_both_engines():
    settings = {"correlate": "h", "zero_sum": "g", "seed": 1, "draws": 600}
    settings["priors"] = {"1|h_sigma": "Gamma(4, 20)", "x|h_sigma": "Gamma(4, 20)"}
    native, bambi = (
        bf.fit("y ~ x + g + (1 + x|h)", FRAME, engine=engine, **settings) for engine in ("native", "bambi")
    )
    assert_same_posterior(native, bambi)


@pytest.mark.parametrize("method", ["pymc", "numpyro"])
def test_the_other_samplers_find_the_same_posterior(method, tmp_path):
    other = bf.fit("y ~ x + g", FRAME, method=method, seed=1, cores=1)
    assert_same_posterior(bf.fit("y ~ x + g", FRAME, seed=1), other)
    other.save(tmp_path / "fit.nc")
    assert bf.load(tmp_path / "fit.nc").predict().equals(other.predict())
