"""`cut()`: a numeric column as a factor of bands."""

import numpy as np
import pandas as pd
import pytest

import bayesform as bf

AGES = np.tile([18.0, 29.9, 30.0, 49.9, 50.0, 80.0], 10)
FRAME = pd.DataFrame({"age": AGES, "y": np.random.default_rng(0).normal(np.digitize(AGES, [30, 50]), 0.05)})


def test_bands_include_their_lower_break_on_training_and_new_rows(tmp_path):
    fit = bf.fit("y ~ cut(age, [30, 50])", FRAME, seed=1, progress=False)
    assert fit.posterior.model.parameters["cut(age, [30, 50])"].axes[0].labels == ("30 to <50", ">=50")
    fit.save(tmp_path / "fit.bf")
    predicted = bf.load(tmp_path / "fit.bf").predict({"age": [50, 120, -1]})["mean"]
    np.testing.assert_allclose(predicted, [2, 2, 0], atol=0.05)


@pytest.mark.parametrize(
    ("breaks", "message"), [("[50, 30]", "increasing"), ("3", "increasing"), ("[30, 90]", "band '>=90'")]
)
def test_invalid_breaks_raise(breaks, message):
    with pytest.raises(bf.BayesformError, match=message):
        bf.model(f"y ~ cut(age, {breaks})", FRAME)
