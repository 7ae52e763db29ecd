import bambi as bmb
import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from bayesform.diagnostics.inference import Sampling
from bayesform.engines.protocol import Settings, Trace
from bayesform.prediction.linear import LinearPredictor
from tests.cli.catalog import MODELS, model_named

pytestmark = pytest.mark.filterwarnings("ignore")


def test_level_order_survives_in_bambi_interpret():
    rng, means = np.random.default_rng(0), {"small": 1.0, "medium": 5.0, "large": 20.0, "huge": 10.0}
    shifts = {"2": -3.0, "10": 0.0, "1": 3.0}
    rows = pd.DataFrame({"size": list(means) * 60, "g": np.repeat(list(shifts), 80)})
    rows["y"] = rows["size"].map(means) + rows["g"].map(shifts) + rng.normal(0, 0.3, len(rows))
    fit = bf.fit(
        "y ~ size + (1|g)", rows, levels={"size": list(means)}, reference={"size": "medium"},
        priors={"1|g": "Normal(0, 3)"}, seed=1,
    )  # fmt: skip
    model, draws = fit.to_bambi()
    found = bmb.interpret.predictions(model, draws, conditional=["size", "g"]).summary
    assert list(found["size"].unique()) == list(means)
    expected = found["size"].astype(str).map(means) + found["g"].astype(str).map(shifts)
    np.testing.assert_allclose(found["estimate"], expected, atol=0.15)
    contrast = bmb.interpret.comparisons(model, draws, {"size": ["small", "large"]}, conditional="g").summary
    np.testing.assert_allclose(contrast["estimate"], 19, atol=0.2)
    assert "mu" not in fit.idata.posterior


def with_made_up_draws(model):
    """Any values serve to check a layout, and no two elements are alike."""
    rng = np.random.default_rng(0)
    draws = {
        name: np.sort(rng.uniform(0.1, 0.9, (2, 10, *parameter.shape)), axis=-1)
        for name, parameter in model.resolved.parameters.items()
    }
    sampling = Sampling("native", "", 0, Settings(10, 10, 2, 1, 0, 0.8), (), 0.0)
    return bf.Fit(model, Trace(draws, {"diverging": np.zeros((2, 10), dtype=bool)}), sampling)


@pytest.mark.parametrize("name", MODELS)
def test_bambi_predicts_what_we_do(name):
    fit = with_made_up_draws(model_named(name))
    model, draws = fit.to_bambi()
    resolved = fit.model.resolved
    ours = LinearPredictor(fit.posterior, resolved.rows()).parameters(slice(None))
    for data, rows in ((None, slice(None)), (model.data[5:12], slice(5, 12))):
        theirs = model.predict(draws, data=data, inplace=False).posterior
        for predictor in resolved.predictors:
            expected = ours[predictor.parameter][rows]
            found = np.moveaxis(theirs[predictor.parameter].values, 2, 0).reshape(expected.shape)
            np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-12)
