import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from bayesform.prediction.posterior import Posterior

TEAMS = ["Arsenal", "Brighton & Hove", "Leeds", "Liverpool", "Man [U]", "Spurs, N17", "Wolves", "Everton"]


@pytest.fixture(scope="session")
def rows():
    rng = np.random.default_rng(1)
    team = np.resize(np.arange(len(TEAMS)), 240)
    frame = pd.DataFrame({"x": rng.normal(2, 1, 240), "z": rng.uniform(1, 3, 240)})
    frame["area"], frame["team"] = rng.choice(list("ABC"), 240), np.array(TEAMS)[team]
    eta = 0.5 * frame["x"] + 0.6 * (frame["area"] == "B") + np.linspace(-1, 1, len(TEAMS))[team]
    return frame.assign(y=eta + rng.normal(0, 0.5, 240), count=rng.poisson(np.exp(eta - 0.5)))


@pytest.fixture(scope="session")
def gaussian(rows):
    return bf.fit("y ~ x + area + (1|team)", rows, seed=1)


@pytest.fixture(scope="session")
def poisson(rows):
    return bf.fit("count ~ x + area + (1|team)", rows, family="poisson", seed=1)


@pytest.fixture(scope="session")
def build_fixed_posterior():
    """A model's posterior without sampling: every draw is the stated value, or else the starting one."""

    def build(model, values=None, count=4000):
        draws = {}
        for name, parameter in model.resolved.parameters.items():
            value = (values or {}).get(name, np.reshape(parameter.initial_value, parameter.shape))
            draws[name] = np.broadcast_to(np.asarray(value, dtype=float), (1, count, *parameter.shape))
        return Posterior(model.resolved, draws, 1)

    return build
