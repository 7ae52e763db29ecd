import pickle

import numpy as np
import pandas as pd
import pytest

import bayesform as bf

pytestmark = pytest.mark.filterwarnings("ignore::bayesform.BayesformWarning")


@pytest.mark.parametrize("is_sampled", [False, True])
def test_pickle_holds_only_the_saved_rows_and_columns(is_sampled):
    rng = np.random.default_rng(8)
    rows = pd.DataFrame(
        {
            "dose": rng.normal(size=50),
            "y": rng.normal(size=50),
            "site": pd.Categorical(["north", "south"] * 24 + ["SECRET-SITE"] * 2),
            "patient": [f"SECRET-{index}" for index in range(50)],
            "visit": np.arange(50),
        }
    )
    rows.attrs["origin"] = "SECRET-ORIGIN"
    original = bf.model(
        "y ~ dose + site", rows, filter="visit < 48", holdout="visit < 5", functions={"unused": lambda x: x}
    )
    original = original.fit(seed=1, draws=20, tune=50, chains=1) if is_sampled else original
    content = pickle.dumps(original)
    assert b"SECRET" not in content
    assert [index for index in range(50) if rows.y.to_numpy()[index].tobytes() in content] == [*range(5, 48)]
    restored = pickle.loads(content)
    assert repr(restored) == repr(original)
    if is_sampled:
        pd.testing.assert_frame_equal(restored.predict(), original.predict())
