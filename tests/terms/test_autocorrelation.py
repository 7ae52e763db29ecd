"""Autocorrelated residuals and higher orders, against multivariate normals."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.compile import Mode
from scipy import linalg, signal, stats

import bayesform as bf
from bayesform.engines.native.density.posterior import PosteriorDensity
from bayesform.outputs.general.kfold import assign_folds
from bayesform.prediction.api import compute_prediction_draws
from bayesform.prediction.likelihood import RowLikelihood, read_observed_rows
from bayesform.prediction.posterior import Posterior
from bayesform.prediction.prior import sample_prior
from bayesform.terms.structure import Stationary
from tests.terms.support import assert_posterior_matches, fit_quietly, integrate_posterior

GAPPED = np.array([0, 1, 2, 4, 5, 9, 10, 11, 14, 15, 16, 17], dtype=float)
CASES = {
    "gaps": (GAPPED, [-0.6]),
    "irregular": (np.cumsum([0, 1, 0.7, 1, 2.3, 1, 1, 0.45, 1, 3.1, 1, 1.2]), [0.7]),
    "third order": (np.arange(12.0), [1.1, -0.6, 0.25]),
}


def build_frame(times):
    """Two series in shuffled rows. The second is shorter than the highest order."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"t": [*times, *times[:2]], "g": ["a"] * len(times) + ["b"] * 2})
    frame = frame.assign(x=rng.normal(size=len(frame)), y=rng.normal(size=len(frame)))
    return frame.sample(frac=1, random_state=0, ignore_index=True)


def build_covariance(frame, rho, sigma):
    lags = np.abs(np.subtract.outer(*[frame.t.to_numpy()] * 2))
    if len(rho) == 1:
        covariance = rho[0] ** lags / (1 - rho[0] ** 2)
    else:
        response = signal.lfilter([1], [1, *-np.array(rho)], np.eye(1, 2000)[0])
        covariance = np.correlate(response, response, "full")[1999:][lags.astype(int)]
    return sigma**2 * covariance * np.equal.outer(*[frame.g.to_numpy()] * 2)


def build_posterior(model, rho, count=2, **values):
    """Every draw has the same parameters."""
    values = {"Intercept": 0.5, "x": 2.0, "sigma": 0.8, "ar(t)_rho": np.squeeze(rho)} | values
    draws = {name: np.broadcast_to(x, (1, count, *np.shape(x))) for name, x in values.items()}
    return Posterior(model.resolved, draws, 0)


def condition_rows(covariance, residuals, count):
    gain = linalg.solve(covariance[:count, :count], covariance[:count, count:]).T
    return gain @ residuals, covariance[count:, count:] - gain @ covariance[:count, count:]


@pytest.mark.parametrize(("times", "rho"), CASES.values(), ids=CASES)
def test_rows_multiply_to_the_joint_density_and_leave_out_exactly(times, rho):
    frame = build_frame(times)
    posterior = build_posterior(bf.model(f"y ~ x + ar(t, by=g, p={len(rho)})", frame), rho)
    residuals, covariance = (frame.y - 0.5 - 2 * frame.x).to_numpy(), build_covariance(frame, rho, 0.8)
    earlier, others = (
        RowLikelihood(posterior, posterior.model.rows(), is_left_out=flag).compute_chunk(slice(0, 14))[:, 0]
        for flag in (False, True)
    )
    assert earlier.sum() == pytest.approx(stats.multivariate_normal.logpdf(residuals, cov=covariance))
    precision = linalg.inv(covariance)
    diagonal = np.diag(precision)
    np.testing.assert_allclose(others, stats.norm.logpdf(precision @ residuals / diagonal, 0, diagonal**-0.5))


@pytest.mark.parametrize(("times", "rho"), CASES.values(), ids=CASES)
def test_new_times_have_the_conditional_normal_distribution(times, rho):
    frame = build_frame(times)
    inside = times[5] - [2, 3] if len(rho) == 1 else []
    new = pd.DataFrame({"t": [*times[-1] + [3, 1, 2, 30], -2, -1, *inside], "g": "a"})
    new = pd.concat([new, pd.DataFrame({"t": [2.0, 5, 3, 4], "g": list("bbcc")})]).assign(x=1.0, y=2.0)
    posterior = build_posterior(bf.model(f"y ~ x + ar(t, by=g, p={len(rho)})", frame), rho, 20_000)
    joint = build_covariance(pd.concat([frame, new]), rho, 0.8)
    mean, covariance = condition_rows(joint, frame.y - 0.5 - 2 * frame.x, len(frame))

    def predict(rows, **options):
        return compute_prediction_draws(posterior, rows, new_levels="sample", confirm_new=True, **options)[1]

    np.testing.assert_allclose(predict(new)[:, 0], mean + 2.5)
    draws = predict(new, kind="response")
    np.testing.assert_allclose(draws.mean(axis=1), mean + 2.5, atol=0.04)
    np.testing.assert_allclose(np.cov(draws), covariance, atol=0.07)
    known = read_observed_rows(posterior.model, new[:-2])
    densities = RowLikelihood(posterior, known).compute_chunk(slice(0, len(known)))[:, 0]
    np.testing.assert_allclose(densities, stats.norm.logpdf(-0.5, mean, np.diag(covariance) ** 0.5)[:-2])
    stationary = predict({"x": [1.0]}, kind="response", groups=False)
    assert (stationary.mean(), stationary.var()) == pytest.approx((2.5, joint[0, 0]), rel=0.04)


@pytest.mark.parametrize(
    ("formula", "family", "times"),
    [
        ("y ~ x + (1|g) + ar(t, by=g)", "gaussian", np.delete(np.arange(300.0), [7, 50, 51])),
        ("y ~ x + ar(t, by=g, p=3)", "gaussian", np.arange(300.0)),
        ("y ~ ar(t, by=g, p=2)", "t", np.arange(300.0)),
        (["y ~ offset(x) + ar(t, by=g)", "sigma ~ x"], "t", CASES["irregular"][0]),
        (["y ~ a * exp(b * x) - x + ar(t, by=g)", "a ~ 1", "b ~ 1"], "gaussian", GAPPED),
    ],
)
def test_native_pymc_and_pointwise_likelihoods_agree(formula, family, times):
    options = {"nonlinear": True, "priors": dict.fromkeys("ab", "Normal(0, 1)")} if "a ~ 1" in formula else {}
    model = bf.model(formula, build_frame(times), family=family, **options)
    assert model.resolved.likelihood.autoregression is not None
    density, graph = PosteriorDensity(model.resolved), remove_value_transforms(model.to_pymc())
    compute_log_density = graph.compile_logp(graph.observed_RVs, mode=Mode("py", None))
    differences = []
    for point in np.random.default_rng(0).normal(0, 0.6, (3, density.layout.size)):
        values = density.split_parameters(density.parameter_program.run(point)[1])
        posterior = Posterior(model.resolved, {name: x[None, None] for name, x in values.items()}, 0)
        total = RowLikelihood(posterior, model.resolved.rows()).compute_chunk(slice(0, len(times) + 2)).sum()
        with density.reweight(1.0, 0.0) as program:
            differences.append(program.run(point)[0] - total)
        values["ar(t)_rho_partial"] = np.tanh(point[density.layout.slots["ar(t)_rho"]] / 2)
        assert compute_log_density({rv.name: values[rv.name] for rv in graph.free_RVs}) == pytest.approx(
            total
        )
    np.testing.assert_allclose(differences, differences[0], atol=1e-6)


def test_posterior_is_that_of_generalized_least_squares(tmp_path):
    frame = build_frame(np.delete(np.arange(40.0), [5, 20, 21]))
    noise = np.random.default_rng(1).multivariate_normal(np.zeros(39), build_covariance(frame, [0.6], 1))
    frame = frame.assign(y=1 + frame.x + noise)
    priors = {"Intercept": "Normal(0, 2)", "x": "Normal(0, 2)", "sigma": "HalfNormal(2)"}
    fit = fit_quietly("y ~ x + ar(t, by=g)", frame, priors=priors)
    grid = np.stack(np.meshgrid(np.linspace(-0.3, 0.995, 40), np.linspace(0.5, 1.7, 25)), -1).reshape(-1, 2)
    moments = integrate_posterior(
        grid,
        lambda _, sigma: -(sigma**2) / 8,
        lambda rho, sigma: 4 + 4 * np.outer(frame.x, frame.x) + build_covariance(frame, [rho], sigma),
        frame.y.to_numpy(),
    )
    assert_posterior_matches(fit, ["ar(t)_rho", "sigma"], *moments)
    fit.save(tmp_path / "series.bf")
    future = {"t": [40, 41], "g": ["a", "a"], "x": [0, 0]}
    loaded = bf.load(tmp_path / "series.bf")
    pd.testing.assert_frame_equal(*(each.predict(future, kind="response") for each in (loaded, fit)))
    regression = fit.posterior.samples["Intercept"].mean()
    assert fit.effects("x", at={"x": [0]})["mean"].item() == pytest.approx(regression)
    with pytest.raises(bf.BayesformError, match=r"autocorrelated residuals.*to_pymc"):
        fit.model.to_bambi()


def test_prior_predictive_series_ignores_the_observed_response():
    frame = build_frame(GAPPED).assign(y=lambda rows: rows.y + 100)
    model = bf.model(
        "y ~ 0 + ar(t, by=g)", frame, priors={"ar(t)_rho": "Uniform(0.699, 0.701)", "sigma": 0.5}
    )
    draws = compute_prediction_draws(sample_prior(model.resolved, 20_000), kind="response")[1]
    np.testing.assert_allclose(draws @ draws.T / 20_000, build_covariance(frame, [0.7], 0.5), atol=0.025)


def test_partial_autocorrelations_give_stationary_coefficients():
    for partials in np.random.default_rng(0).uniform(-0.9, 0.9, (5, 4)):
        rho = Stationary.compute_coefficients(partials)
        assert np.abs(np.roots([1, *-rho])).max() < 1
        np.testing.assert_allclose(np.diag(Stationary.compute_regressions(rho, np)[0][1:]), partials)


def test_latent_second_order_process_spans_gaps_and_forecasts():
    frame, rho = pd.DataFrame({"t": GAPPED, "g": "a", "y": 1}), [0.9, -0.5]
    model = bf.model("y ~ 0 + ar(t, p=2)", frame, family="poisson")
    posterior = build_posterior(model, rho, 20_000, **{"ar(t)_sigma": 0.5})
    structure = model.resolved.parameters["ar(t)"].structure
    [states] = structure.sample(posterior.samples, (20_000,), np.random.default_rng(0))
    posterior = replace(posterior, draws=posterior.draws | {"ar(t)": states[None]})
    rows = pd.DataFrame({"t": [-3, -1, 0, 1, 3, 7, 16, 17, 18, 19, 22], "g": "a"})
    draws = compute_prediction_draws(posterior, rows, kind="link")[1]
    np.testing.assert_allclose(np.cov(draws), build_covariance(rows, rho, 0.5), atol=0.025)


def test_latent_second_order_prior_has_the_normal_density():
    frame = pd.DataFrame({"t": GAPPED, "y": 1})
    model = bf.model("y ~ 0 + ar(t, p=2)", frame, family="poisson", priors={"ar(t)_sigma": 0.5})
    density, differences = PosteriorDensity(model.resolved), []
    for point in np.random.default_rng(0).standard_normal((3, density.layout.size)):
        values = density.split_parameters(density.parameter_program.run(point)[1])
        first, second = values["ar(t)_rho"]
        covariance = build_covariance(pd.DataFrame({"t": np.arange(18), "g": "a"}), [first, second], 0.5)
        # The Jacobian from the real line to the partial autocorrelations.
        log_jacobian = np.log1p(-np.square([first / (1 - second), second])).sum()
        expected = stats.multivariate_normal.logpdf(values["ar(t)"], cov=covariance) + log_jacobian
        with density.reweight(0.0, 1.0) as program:
            differences.append(program.run(point)[0] - expected)
    np.testing.assert_allclose(differences, differences[0], atol=1e-8)


@pytest.mark.parametrize("frequency", ["MS", "ME", "QS"])
def test_calendar_months_are_equal_steps(frequency):
    dates, frame = pd.date_range("2023-01-01", periods=16, freq=frequency), build_frame(np.arange(12.0))
    forecasts = []
    for times in dates, np.arange(16):
        model = bf.model("y ~ x + ar(t, by=g, p=2)", frame.assign(t=times[frame.t.astype(int)]))
        future = {"t": times[12:], "g": ["a"] * 4, "x": [0.0] * 4}
        forecasts.append(compute_prediction_draws(build_posterior(model, [0.9, -0.5]), future)[1])
    np.testing.assert_allclose(*forecasts)


def test_kfold_forecasts_blocks_of_time_from_earlier_rows():
    frame = build_frame(np.arange(16.0))
    priors = {"Intercept": "Normal(0, 2)", "sigma": 1, "ar(t)_rho": 0.5}
    fit = fit_quietly("y ~ ar(t, by=g)", frame, priors=priors)
    pointwise = fit.kfold(2, cores=1).pointwise
    assert pointwise["fold"].to_dict() == (frame.t[frame.t >= 8] // 4 - 1).to_dict()
    earlier, later = frame[frame.t < 8], frame[frame.t.between(8, 11)]
    joint = 4 + build_covariance(pd.concat([earlier, later]), [0.5], 1)
    mean, covariance = condition_rows(joint, earlier.y, len(earlier))
    expected = stats.norm.logpdf(later.y, mean, np.diag(covariance) ** 0.5)
    np.testing.assert_allclose(pointwise["elpd"][later.index], expected, atol=0.04)
    folds = assign_folds([fit.posterior.model], 2, "g", 0)
    assert (folds == folds[0]).tolist() == (frame.g == frame.g[0]).tolist()
    independent = fit_quietly("y ~ 1", frame[::-1])
    table = bf.compare({"independent": independent, "series": fit}, k=2)
    assert table.loc["series", "elpd"] == pytest.approx(pointwise["elpd"].sum())


def test_loo_states_what_it_conditions_on():
    frame = build_frame(np.arange(12.0))
    with pytest.raises(bf.BayesformError, match=r"t family.*kfold"):
        fit_quietly("y ~ ar(t, by=g)", frame, family="t").loo()
    with pytest.warns(bf.BayesformWarning, match="scores interpolation"):
        fit_quietly("y ~ rw(t)", frame, priors={"rw(t)_sigma": 0.01, "sigma": 2}).loo()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ ar(t)", {}, "one row for each time.*by=g"),
        ("y ~ ar(t, by=g, p=2)", {}, "consecutive times, but no row has 'a, 3'"),
        ("y ~ ar(x, p=2)", {}, "regular grid"),
        ("y ~ ar(t, by=g, p=0)", {}, "from 1 to"),
        ("y ~ ar(t, by=g) + ar(x)", {}, "takes one"),
        ("weighted(y, t) ~ ar(x)", {}, "cannot have weights"),
        ("t ~ ar(t, p=2)", {"family": "poisson", "priors": {"ar(t)_rho": "Normal(0, 1)"}}, "stationary"),
    ],
)
def test_invalid_autoregression_raises(formula, options, message):
    with pytest.raises(bf.BayesformError, match=message):
        bf.model(formula, build_frame(GAPPED), **options)
