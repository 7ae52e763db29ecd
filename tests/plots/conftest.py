import warnings

import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from bayesform.prediction.posterior import Posterior


@pytest.fixture(scope="session")
def rows():
    rng = np.random.default_rng(1)
    levels = ["base", "<script>alert(1)</script>", "$x$", r"$\frac$ {{ 7 * 7 }}"]
    frame = pd.DataFrame({"x": rng.uniform(-2, 2, 400), "g": rng.choice(levels, 400)})
    frame["y"] = 1 + 2 * frame.x + 3 * (frame.g == "$x$") + rng.normal(0, 0.5, 400)
    return frame.assign(secret=[f"policy-{row}" for row in range(400)])


@pytest.fixture(scope="session")
def line(rows):
    return bf.fit("y ~ x + g", rows, reference={"g": "base"}, seed=1)


@pytest.fixture(scope="session")
def unconverged(rows):
    with warnings.catch_warnings(action="ignore"):
        return bf.fit("y ~ x", rows, draws=10, tune=10, seed=1)


@pytest.fixture(scope="session")
def build_posterior_at():
    """A posterior near stated values, for any family, with no sampling."""

    def build(formula, data, values, **settings):
        model, rng = bf.model(formula, data, **settings).resolved, np.random.default_rng(0)
        draws = {
            name: np.asarray(values[name], float) * rng.normal(1, 0.002, (2, 200, *parameter.shape))
            for name, parameter in model.parameters.items()
        }
        return Posterior(model, draws, 1)

    return build
