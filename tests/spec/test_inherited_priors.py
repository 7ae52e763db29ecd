"""A prior may be skipped because a later layer removed its term, but never because it is misspelled."""

import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from bayesform.runs.jobs import build_jobs
from bayesform.spec.registry import build_request

pytestmark = pytest.mark.filterwarnings("ignore::bayesform.BayesformWarning")
ROWS = pd.DataFrame(np.random.default_rng(2).normal(size=(48, 3)), columns=["dose", "mass", "y"]).assign(
    site=np.resize(["east", "north", "west"], 48), sex=np.repeat(["f", "m"], 24)
)
RIVALS = {"small": "y ~ mass", "large": "y ~ mass + dose + site"}


def list_jobs(target, data=ROWS, **settings):
    return {job.name: job.model for job in build_jobs(build_request(target, data, settings))[0]}


@pytest.fixture
def write_parent(tmp_path):
    def write(text):
        (tmp_path / "parent.yaml").write_text(text)
        return str(tmp_path / "parent.yaml")

    return write


@pytest.mark.parametrize("by", [None, "sex"])
@pytest.mark.parametrize(
    ("priors", "name"),
    [
        ({"doze": 1}, "doze"),
        ({"site": {"wets": 1}}, "wets"),
        ({"site[wets]": 1}, "wets"),
        ({"sex": 1}, "sex"),
    ],
)
def test_prior_that_no_model_of_a_batch_has_is_an_error(priors, name, by):
    with pytest.raises(bf.SpecError, match=name):
        list_jobs(None, models=RIVALS, priors=priors, by=by)


def test_prior_that_one_model_of_a_batch_has_applies_there():
    models = list_jobs(None, models=RIVALS, priors={"dose": "Normal(0, 7)", "site": {"west": 1}})
    assert "Normal(0, 7)" in str(models["large"]) and "Normal(0, 7)" not in str(models["small"])


@pytest.mark.parametrize(
    ("parent", "override"),
    [
        ("formula: y ~ dose\npriors: {doze: 1}", {"formula": "y ~ dose + mass"}),
        ("formula: y ~ dose\npriors: {doze: 1}", {"formula": "y ~ mass"}),
        ("formula: y ~ dose\npriors: {doze: 1}", {"family": "t"}),
        ("formula: y ~ dose + absent\npriors: {doze: 1}", {"formula": "y ~ dose"}),
        ("formula: y ~ site\npriors: {site: {wets: 1}}", {"filter": "site != 'west'"}),
        ("formula: y ~ site\npriors: {site: {wets: 1}}", {"reference": {"site": "north"}}),
        ("priors: {doze: 1}", {"formula": "y ~ dose"}),
        ("priors: {dose: 1}", {"formula": "y ~ scale(dose)"}),
        ("extends: {formula: y ~ dose, priors: {doze: 1}}", {"formula": "y ~ mass"}),
    ],
)
def test_misspelled_prior_in_a_parent_is_an_error(write_parent, parent, override):
    with pytest.raises(bf.SpecError, match=r"parent.yaml:\d: Unknown"):
        bf.model(write_parent(parent), ROWS, **override)


@pytest.mark.parametrize(
    ("parent", "override"),
    [
        ("formula: y ~ dose\npriors: {dose: 1}", {"formula": "y ~ mass"}),
        ("formula: y ~ dose\nfamily: t\npriors: {nu: 4}", {"family": "gaussian"}),
        ("formula: y ~ dose + (1|absent)\npriors: {1|absent_sigma: 1}", {"formula": "y ~ dose"}),
        ("formula: y ~ site\npriors: {site: {west: 1}}", {"filter": "site != 'west'"}),
        ("formula: y ~ site\npriors: {site: {north: 1}}", {"reference": {"site": "north"}}),
        ("priors: {mass: 1}", {"formula": "y ~ dose"}),
    ],
)
def test_prior_for_a_removed_term_or_level_is_skipped(write_parent, parent, override):
    model = bf.model(write_parent(parent), ROWS, **override)
    assert len(model.resolved.skipped_priors) == 1
