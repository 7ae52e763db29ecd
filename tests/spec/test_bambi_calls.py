import re
import subprocess
import sys

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesform as bf


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(4)
    frame = pd.DataFrame({"x": rng.normal(size=90), "dose": rng.choice([2, 10, 30], 90)})
    return frame.assign(g=rng.choice(list("abcdef"), 90), y=frame.x + rng.normal(size=90))


def get_priors(*args, **keywords):
    return {name: p.priors for name, p in bf.model(*args, **keywords).resolved.parameters.items()}


def test_a_bambi_call_gives_the_draws_of_the_native_spelling(data):
    data = data.assign(x=data.x.where(data.index != 3))
    priors = {
        "x": bmb.Prior("StudentT", nu=4, mu=1 / 3, sigma=2),
        "1|g": bmb.Prior("Normal", mu=0, sigma=bmb.Prior("Exponential", lam=2)),
        "sigma": {"x": bmb.Prior("Normal", mu=0, tau=4)},
    }
    actual = bf.fit(
        bmb.Formula("y ~ x + (1|g)", "sigma ~ x"), data, priors=priors, dropna=True, noncentered=False,
        random_seed=7, nuts={"target_accept": 0.95}, idata_kwargs={"log_likelihood": True},
        inference_method="nuts_numpyro", progressbar=False,
    )  # fmt: skip
    priors = {"x": f"StudentT(4, {1 / 3}, 2)", "1|g_sigma": "Exponential(2)", "sigma_x": "Normal(0, 0.5)"}
    expected = bf.fit(
        ["y ~ x + (1|g)", "sigma ~ x"], data, priors=priors, missing="drop", seed=7, target_accept=0.95
    )
    assert actual.summary().equals(expected.summary())


def test_categorical_matches_the_factor_in_fitting_prediction_and_a_saved_fit(data, tmp_path):
    actual = bf.fit("y ~ dose", data, categorical="dose", random_seed=1)
    expected = bf.fit("y ~ C(dose)", data, seed=1)
    assert list(actual.summary().index[1:3]) == ["dose[10]", "dose[30]"]
    new = pd.DataFrame({"dose": [30.0, 2.0]})
    assert bf.load(actual.save(tmp_path / "a.fit")).predict(new).equals(expected.predict(new))
    assert data.dose.dtype.kind == "i"


def test_array_arguments_apply_by_position(data):
    prior = bmb.Prior("Normal", mu=[1, 2], sigma=np.array([3.0]))
    assert get_priors("y ~ dose", data, categorical=["dose"], priors={"dose": prior}) == get_priors(
        "y ~ dose",
        data,
        levels={"dose": [2, 10, 30]},
        priors={"dose": {10: "Normal(1, 3)", 30: "Normal(2, 3)"}},
    )


def test_an_array_in_a_hyperprior_runs_over_the_columns_of_a_group_term(data):
    prior = bmb.Prior("Normal", mu=0, sigma=bmb.Prior("HalfNormal", sigma=[1, 2]))
    priors = get_priors("y ~ (dose|g)", data, categorical="dose", priors={"dose|g": prior})
    assert list(map(str, priors["dose|g_sigma"])) == ["HalfNormal(1)", "HalfNormal(2)"]


def test_a_link_object_gives_its_name(data):
    model = bf.model("dose ~ x", data, family="gamma", link={"mu": bmb.Link("identity")})
    assert model.resolved.predictors[0].link == "identity"


def test_model_fit_takes_the_keywords_of_bambi(data):
    fit = bf.model("y ~ x", data).fit(random_seed=3, init="adapt_diag", include_response_params=True)
    assert fit.summary().equals(bf.fit("y ~ x", data, seed=3).summary())


def test_ordered_thresholds_are_accepted(data):
    prior = bmb.Prior("Normal", mu=[-1, 1], sigma=1, transform=pm.distributions.transforms.ordered)
    priors = get_priors("dose ~ x", data, family="cumulative", priors={"threshold": prior})
    assert list(map(str, priors["threshold"])) == ["Normal(-1, 1)", "Normal(1, 1)"]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("HalfNormal", {"tau": 0.3}),
        ("HalfStudentT", {"nu": 3, "lam": 5}),
        ("Exponential", {"scale": 4}),
        ("Gamma", {"mu": 2, "sigma": 0.5}),
        ("Lognormal", {"mu": 1, "tau": 2}),
        ("TruncatedNormal", {"mu": 1, "sigma": 2, "lower": 0, "upper": np.inf}),
    ],
)
def test_other_parameterizations_have_the_density_of_pymc(data, name, arguments):
    from bayesform.prediction.posterior import Posterior
    from bayesform.prediction.prior import compute_log_prior

    model = bf.model("y ~ 1", data, priors={"sigma": bmb.Prior(name, **arguments)}).resolved
    values = np.array([0.4, 1.7])
    actual = compute_log_prior(Posterior(model, {"sigma": values[None]}, 0), ["sigma"])
    expected = pm.logp(getattr(pm, name).dist(**arguments), values).eval(mode="FAST_COMPILE")
    assert actual == pytest.approx(expected, rel=1e-6)


def assert_same_density(formula, data, **keywords):
    """Up to a constant, at random points. Bambi's `Intercept` variable is the centered one."""
    data = data.assign(x=data.x + 3, count=data.dose // 2)
    expected = bmb.Model(formula, data, noncentered=False, **keywords)
    expected.build()
    models = [
        pm.model.transform.conditioning.remove_value_transforms(each)
        for each in (bf.model(formula, data, **keywords).to_pymc(), expected.backend.model)
    ]
    densities = [each.compile_logp(mode="FAST_COMPILE") for each in models]
    rng, differences = np.random.default_rng(0), []
    shapes = {name: value.shape for name, value in expected.backend.model.initial_point().items()}
    for _ in range(3):
        point = {re.sub("_log(odds)?__$", "", k): rng.uniform(0.1, 0.5, shape) for k, shape in shapes.items()}
        reported = dict(point)
        for name, component in expected.backend.distributional_components.items():
            if (columns := component.design_matrix_without_intercept) is not None:
                terms = expected.parameters[name].common_terms.values()
                intercept = expected.parameters[name].intercept_term.name
                slopes = np.concatenate([point[term.name].reshape(-1, *shapes[intercept]) for term in terms])
                reported[intercept] = point[intercept] - columns.mean(axis=0) @ slopes
        differences.append(densities[0](reported) - densities[1](point))
    assert np.isfinite(differences).all()
    assert np.ptp(differences) < 1e-6


NORMAL = bmb.Prior("Normal", mu=0.3, sigma=0.7)


@pytest.mark.parametrize(
    ("formula", "keywords"),
    [
        ("y ~ x * g", {"priors": {"common": NORMAL, "Intercept": bmb.Prior("StudentT", nu=3, mu=1, sigma=2),
        "sigma": 2}}),
        ("y ~ x", {"priors": {"common": NORMAL, "sigma": 2}, "center_predictors": False}),
        (bmb.Formula("y ~ 0 + x", "sigma ~ x"), {"priors": {"common": NORMAL, "sigma": {"common": NORMAL}}}),
        ("g ~ x", {"priors": {"common": NORMAL}, "family": "categorical"}),
        ("y ~ x + (1|g)", {"auto_scale": False, "family": "t"}),
        ("count ~ x", {"auto_scale": False, "family": "negativebinomial", "priors": {"Intercept": NORMAL}}),
    ],
)  # fmt: skip
def test_priors_have_the_density_of_bambi(data, formula, keywords):
    assert_same_density(formula, data, **keywords)


def test_unscaled_auxiliary_priors_are_those_of_bambi():
    from bambi.defaults import get_builtin_family
    from bambi.defaults.families import BUILTIN_FAMILIES

    from bayesform.distributions.prior import read_prior
    from bayesform.models.bambi_conventions import UNSCALED_AUXILIARY_PRIORS as texts
    from bayesform.spec.bambi_priors import translate_priors

    for family in BUILTIN_FAMILIES:
        for name, prior in get_builtin_family(family).default_priors.items():
            assert read_prior(texts.get(f"{family} {name}", texts[name])) == read_prior(
                translate_priors(prior)
            )


def test_a_centered_intercept_prior_holds_in_sampling_in_prior_draws_and_in_a_run(data, tmp_path):
    data = data.assign(x=data.x + 50)
    priors = {"Intercept": bmb.Prior("StudentT", nu=30, mu=5, sigma=0.001), "x": NORMAL}
    fit = bf.run("y ~ x", data, priors=priors, seed=1, out=tmp_path / "run")
    for draws in (fit.trace.draws, fit.model.prior_draws()):
        assert np.asarray(draws["Intercept"] + draws["x"] * data.x.mean()) == pytest.approx(5, abs=0.01)
    assert "at the mean of x" in fit.model.priors.loc["Intercept", "prior"]
    assert "center_predictors: true" in (tmp_path / "run" / "spec.yaml").read_text()


def test_an_intercept_prior_in_text_is_on_the_reported_intercept(data):
    model = bf.model("y ~ dose", data, priors={"Intercept": "Normal(0, 1)", "common": NORMAL})
    assert not model.resolved.parameters["Intercept"].prior_centering


def test_intercept_priors_of_both_notations_need_a_choice(data):
    priors = {"Intercept": NORMAL, "sigma": {"Intercept": "Normal(0, 1)"}}
    with pytest.raises(bf.BayesformError, match="Set `center_predictors`"):
        bf.model(["y ~ x", "sigma ~ x"], data, priors=priors)


def test_knots_alone_are_read_from_the_variables_of_the_caller(data, tmp_path):
    inner, labels = np.array([-0.5, 0.25]), ["a", "b"]  # noqa: F841
    actual = bf.model("y ~ bs(x, knots=inner) + np.power(dose, 2)", data).resolved.training_data.blocks
    expected = bf.model("y ~ bs(x, knots=[-0.5, 0.25]) + I(dose**2)", data).resolved.training_data.blocks
    for blocks in zip(actual.values(), expected.values(), strict=True):
        np.testing.assert_array_equal(*(block.to_dense() for block in blocks))
    (path := tmp_path / "model.yaml").write_text("formula: y ~ bs(x, knots=inner)")
    for target in (path, "y ~ bs(x, knots=labels)", "y ~ x + inner"):
        with pytest.raises(bf.BayesformError, match="Unknown column"):
            bf.model(target, data)


def test_extra_namespace_supplies_functions(data):
    model = bf.model("y ~ double(x)", data, extra_namespace={"double": lambda x: 2 * x})
    assert "double(x)" in model.priors.index


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"random_seed": 1, "seed": 2}, "`random_seed` conflicts with seed=2"),
        ({"dropna": True, "missing": "error"}, "`dropna` conflicts"),
        ({"dropna": "no"}, "dropna"),
        ({"categorical": "dos"}, "Did you mean 'dose'"),
        ({"priors": {"Intercept": bmb.Prior("HalfNormal", sigma=1)}}, "must be unbounded"),
        ({"inference_method": "vi"}, "every fit uses MCMC"),
        ({"potentials": [("x", abs)]}, "not supported"),
        ({"priors": {"x": bmb.Prior("Mine", dist=print)}}, "prior for x: .* is Python code"),
        ({"priors": {"x": bmb.Prior("Normal", mu=[1, 2], sigma=[1, 2, 3])}}, "one non-zero length"),
        ({"priors": {"x": bmb.Prior("Normal", tau=1, sigma=1)}}, "not both"),
        ({"priors": {"x": bmb.Prior("Normal", transform=pm.distributions.transforms.ordered)}}, "only as"),
    ],
)
def test_unsupported_arguments_raise(data, keywords, message):
    with pytest.raises(bf.BayesformError, match=message):
        bf.model("y ~ x + dose", data, **keywords)


def test_translation_does_not_import_bambi():
    script = "import sys, bayesform.spec.bambi_keywords; assert not {'bambi', 'pymc'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
