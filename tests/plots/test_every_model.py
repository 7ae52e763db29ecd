"""Every family and kind of term gets every chart, with nothing to draw outside the numbers."""

import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from bayesform.distributions.families import FAMILIES
from bayesform.distributions.paired import PairedFamily
from bayesform.outputs.context import OutputContext
from bayesform.plots.catalog import build_plot
from bayesform.prediction.posterior import Posterior
from bayesform.report.drawing import build_drawing

RESPONSES = {
    "real": "real", "angle": "real", "positive": "cost", "nonnegative": "claim", "unit": "share",
    "count": "small", "binary": "event", "trials": "p(small, large)", "ordinal": "small",
    "categorical": "small", "counts": "c(small, large, event)",
}  # fmt: skip
MODELS = [
    *(
        (f"{RESPONSES[family.support]} ~ x + g", {"family": name})
        for name, family in FAMILIES.items()
        if not isinstance(family, PairedFamily)
    ),
    ("large ~ x + offset(log(cost))", {"family": "poisson"}),
    ("real ~ s(x) + mo(small)", {}),
    ("real ~ hsgp(x, m=5, c=2)", {}),
    ("real ~ x + (1 + x | g)", {"correlate": ["g"]}),
    ("real ~ x * g", {"priors": {"sigma": 1, "g": {"b": 0}}}),
    ("real ~ 0 + id", {}),
    ("real ~ (1 | id)", {}),
    (["real ~ x", "sigma ~ g"], {}),
    ("weighted(real, event) ~ x", {}),
    ("truncated(cost, lb=0) ~ x", {}),
    ("censored(real, side) ~ x", {}),
]


@pytest.fixture(scope="module")
def table():
    rng, count = np.random.default_rng(1), 120
    cost, event = rng.gamma(1, 100, count), rng.integers(0, 2, count)
    return pd.DataFrame(
        {
            "x": rng.normal(size=count), "g": rng.choice(["a", "b", "c"], count), "cost": cost,
            "event": event,
            "real": rng.uniform(-3, 3, count), "claim": cost * event, "share": rng.beta(2, 2, count),
            "small": rng.integers(0, 4, count), "large": rng.integers(50, 90, count),
            "side": rng.choice(["none", "left", "right"], count), "id": [f"n{i % 40}" for i in range(count)],
        }
    )  # fmt: skip


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("formula", "settings"), MODELS, ids=str)
def test_every_chart_can_be_drawn(table, formula, settings):
    model, rng = bf.model(formula, table, **settings).resolved, np.random.default_rng(2)
    draws = {
        name: np.reshape(p.initial_value, p.shape) + rng.uniform(0, 0.01, (1, 30, *p.shape))
        for name, p in model.parameters.items()
    }
    for name in (
        "forest",
        "trace",
        "rank",
        "prior_posterior",
        "predictive_check",
        "effects",
        "prior_predictive",
    ):
        panels = build_plot(OutputContext(Posterior(model, draws, 1)), name).panels
        assert panels
        for panel in panels:
            assert all(np.isfinite(mark.x).all() and np.isfinite(mark.y).all() for mark in panel.marks), name
            assert (
                all(path.outline for path in build_drawing(panel).paths) and build_drawing(panel).x_ticks
            ), name
