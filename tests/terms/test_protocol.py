"""What every kind of term provides, and the prior structure of its parameters."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from bayesform.storage.model_codec import decode_model, encode_model
from bayesform.terms.fixed import FixedTerm
from bayesform.terms.registry import TERM_CLASSES, decode_term, encode_term
from bayesform.terms.structure import Correlated, Independent, Spectral, ZeroSum
from tests.models.support import build_quiet_model, build_table, sample_point

FRAME = build_table()


@pytest.fixture(scope="module")
def model():
    formula = "y ~ g + mo(k) + s(x, by=f) + hsgp(z, m=4, c=2) + te(z, w, k=4) + (w|h) + (0 + mo(k)|f)"
    return build_quiet_model(formula, FRAME, zero_sum=["g"], correlate=["h"])


def test_every_kind_of_term_survives_its_saved_form(model):
    labels = FRAME.h.unique()
    tables = {"A": pd.DataFrame(np.eye(len(labels)) + 1, labels, labels)}
    structured = ["y ~ rw(k, by=f) + car(h, adjacency=A) + (1|gr(h, cov=A))", "sigma ~ ar(k)"]
    terms = model.resolved.terms + build_quiet_model(structured, FRAME, extra_data=tables).resolved.terms
    assert {type(term) for term in terms} == set(TERM_CLASSES)
    assert [decode_term(encode_term(term)) for term in terms] == terms


def test_unknown_kind_of_term_raises():
    @dataclass(frozen=True)
    class Unregistered(FixedTerm):
        pass

    with pytest.raises(TypeError, match="Unregistered"):
        encode_term(Unregistered("x", "x"))
    with pytest.raises(bf.BayesformError, match="kind of term 'wavelet'"):
        decode_term({"kind": "wavelet"})


def test_coefficients_match_the_columns_under_any_leading_axes(model):
    values = sample_point(model)
    stacked = {name: np.broadcast_to(value, (2, 3, *value.shape)) for name, value in values.items()}
    for term in model.resolved.terms:
        single = term.compute_coefficients(values, np)
        assert single.size == term.build_block(model.resolved.rows()).width
        np.testing.assert_array_equal(term.compute_coefficients(stacked, np)[1, 2], single)


def test_each_parameter_has_its_prior_structure(model):
    structures = {name: parameter.structure for name, parameter in model.resolved.parameters.items()}
    assert structures.pop("g") == ZeroSum()
    assert structures.pop("1|h") == structures.pop("w|h") == Correlated("h_corr", ("1|h", "w|h"))
    assert isinstance(structures.pop("hsgp(z, m=4, c=2)_weights"), Spectral)
    assert isinstance(structures.pop("te(z, w, k=4)_weights"), Spectral)
    assert set(structures.values()) == {Independent()}


def test_spectral_scales_reproduce_the_kernel():
    name = "hsgp(x, m=60, c=4)"
    resolved = bf.model(f"y ~ 0 + {name}", FRAME).resolved
    values = {f"{name}_sigma": np.array(1.5), f"{name}_ell": np.array(0.8)}
    scales = resolved.parameters[f"{name}_weights"].structure.compute_scales(values, np)
    loadings = resolved.training_data.blocks[name].to_dense() * scales
    distances = np.subtract.outer(FRAME.x.to_numpy(), FRAME.x.to_numpy())
    np.testing.assert_allclose(
        loadings @ loadings.T, 1.5**2 * np.exp(-((distances / 0.8) ** 2) / 2), atol=1e-4
    )


def test_several_likelihoods_are_saved_and_have_separate_design_data():
    first, second = (bf.model(formula, FRAME).resolved for formula in ("y ~ x", "z ~ 0 + w"))
    likelihoods = (first.likelihood, replace(second.likelihood, prefix="z_"))
    joint = replace(first, likelihoods=likelihoods, frame=FRAME)
    assert [list(data.blocks) for data in joint.design_data] == [["Intercept", "x"], ["w"]]
    assert decode_model(encode_model(joint)).likelihoods == likelihoods
    with pytest.raises(bf.BayesformError, match="several: y, z"):
        _ = joint.family


def test_custom_family_is_saved_with_the_definition():
    density = "-abs(y - mu) / b - log(2 * b)"
    custom = {"support": "real", "parameters": {"mu": "identity", "b": "log"}, "log_density": density}
    resolved = bf.model(["y ~ x", "b ~ g"], FRAME, family="tent", custom_families={"tent": custom}).resolved
    loaded = decode_model(encode_model(resolved))
    assert loaded.likelihoods == resolved.likelihoods
    assert [auxiliary.name for auxiliary in loaded.family.auxiliaries] == ["b"]


@pytest.mark.parametrize(
    ("sample_x", "curve"),
    [
        (lambda rng: rng.uniform(0, 1, 400), lambda x: np.exp(-(((x - 0.4) / 0.05) ** 2))),
        (lambda rng: rng.lognormal(0, 1.2, 400), lambda x: np.log(x) / 3),
    ],
)
def test_default_smooth_follows_a_peak_and_a_skewed_column(sample_x, curve):
    rng = np.random.default_rng(0)
    x = sample_x(rng)
    fit = bf.fit("y ~ s(x)", {"x": x, "y": rng.normal(curve(x), 0.05)}, seed=1, progress=False)
    assert np.sqrt(np.mean((fit.predict()["mean"] - curve(x)) ** 2)) < 0.03
