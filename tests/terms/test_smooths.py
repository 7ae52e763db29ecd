"""Surfaces, cyclic curves, contrasts and monotonic interactions, against known functions."""

import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from tests.terms.support import fit_quietly

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": RNG.random(400), "z": RNG.random(400), "noise": RNG.normal(0, 0.1, 400)})
FRAME = FRAME.assign(g=np.tile(list("abcd"), 100), k=RNG.integers(4, size=400), h=RNG.integers(12, size=400))
CUMULATIVE_STEPS = np.array([0, 2.1, 2.7, 3])


@pytest.mark.parametrize(
    ("terms", "function"),
    [
        ("te(x, I(1000 * z))", lambda d: np.sin(5 * d.x) * (1 + d.z**2) + 3 * d.z),
        ("s(x, z)", lambda d: np.exp(-8 * ((d.x - 0.4) ** 2 + (d.z - 0.6) ** 2)) + d.x),
        ("g + s(x, cyclic=True, by=g)", lambda d: np.sin(2 * np.pi * d.x) * (d.g == "a")),
        ("g + s(x) + s(x, by=g)", lambda d: np.sin(6 * d.x) + d.x * (d.g == "b")),
        ("mo(k) * g + mo(k):x", lambda d: CUMULATIVE_STEPS[d.k] * (1 + (d.g == "c") + d.x) / 2),
        ("mo(k) + (mo(k) | h)", lambda d: CUMULATIVE_STEPS[d.k] * (1 + np.sin(d.h) / 2)),
    ],
)
def test_saved_fit_recovers_the_function_on_new_rows(terms, function, tmp_path):
    frame = FRAME.assign(y=function(FRAME) + FRAME.noise)
    fit = fit_quietly(f"y ~ {terms}", frame[:320])
    assert fit.converged
    fit.save(tmp_path / "fit.bf")
    predicted = bf.load(tmp_path / "fit.bf").predict(frame[320:])["mean"]
    assert np.sqrt(np.mean((predicted - function(frame[320:])) ** 2)) < 0.05


@pytest.mark.parametrize(("months", "period"), [(range(1, 13), 12), (range(25), 24), (np.arange(9) / 2, 4)])
def test_cyclic_curve_repeats_after_its_period(months, period):
    frame = FRAME.assign(month=np.resize(months, 400))
    resolved = bf.model("noise ~ s(month, cyclic=True)", frame).resolved
    rows = resolved.rows(pd.DataFrame({"month": [1.3, 1.3 + period, 0.3 + period]}))
    first, repeated, other = resolved.terms[1].build_block(rows).to_dense()
    np.testing.assert_allclose(first, repeated, atol=1e-9)
    assert np.abs(first - other).max() > 0.1


def test_monotonic_slope_of_a_new_level_follows_the_shared_steps():
    frame = FRAME.assign(y=CUMULATIVE_STEPS[FRAME.k] * (1 + np.sin(FRAME.h) / 2) + FRAME.noise)
    fit = fit_quietly("y ~ mo(k) + (mo(k) | h)", frame, correlate=["h"], chains=2, draws=500)
    rows = {"k": [0, 1, 2, 3], "h": [99] * 4}
    sampled, average = (fit.predict(rows, new_levels=choice) for choice in ("sample", "average"))
    np.testing.assert_allclose(sampled["sd"][1:] / sampled["sd"][3], CUMULATIVE_STEPS[1:] / 3, atol=0.03)
    np.testing.assert_allclose(average["mean"], CUMULATIVE_STEPS, atol=0.25)


@pytest.mark.parametrize(
    ("contrast", "expected"),
    [("Diff", [3.5, 1, 2, 3]), ("Helmert", [3.5, 1 / 2, 2.5 / 3, (7 - 7 / 3) / 4])],
)
def test_contrasts_compare_successive_levels(contrast, expected):
    means = FRAME.g.map({"a": 1.0, "b": 2.0, "c": 4.0, "d": 7.0})
    resolved = bf.model(f"y ~ C(g, {contrast})", FRAME.assign(y=means + FRAME.noise)).resolved
    columns = np.hstack([block.to_dense() for block in resolved.training_data.blocks.values()])
    np.testing.assert_allclose(np.linalg.lstsq(columns, means)[0], expected)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("te(x)", "number of columns"),
        ("te(x, z, k=[5, 5, 5])", "k must be"),
        ("s(x, I(1000 * z))", "different scales"),
        ("s(x, cyclic=True, period=0)", "positive"),
        ("(mo(k) | h)", "also a term"),
        ("mo(k):mo(h)", "several mo"),
    ],
)
def test_invalid_term_raises(terms, message):
    with pytest.raises(bf.BayesformError, match=message):
        bf.model(f"noise ~ {terms}", FRAME)
