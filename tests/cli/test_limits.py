import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from bayesform.utils import limits

NAMED_LIMITS = {
    "length": "characters in an expression",
    **dict.fromkeys(
        ["brackets", "signs", "products", "filter", "prior"], "levels of nesting in an expression"
    ),
    **dict.fromkeys(["power", "crossing"], "terms in a formula"),
    "order": "factors in one interaction",
    "polynomial": "for a degree",
    **dict.fromkeys(["spline", "process"], "columns in a basis"),
    "smooth": "for k in s()",
    "categories": "response categories",
    "correlations": "correlated effects",
    **dict.fromkeys(["crossed_bases", "id_contrasts", "draws", "tuning"], "memory limit"),
    "id_factor": "200,000 levels in 200,000 rows",
    "id_group": "is it an ID column?",
    **dict.fromkeys(["id_interaction", "id_slopes"], "coefficients in one term"),
    "yaml_size": "bytes in a YAML file",
    **dict.fromkeys(["yaml_values", "yaml_aliases", "yaml_merges"], "values in YAML"),
    **dict.fromkeys(["yaml_self", "yaml_depth"], "levels of nesting in YAML"),
    "extends_cycle": "forms a cycle",
    "extends_chain": "files in a chain of `extends`",
}


@pytest.mark.skipif(sys.platform != "linux", reason="The cap on memory needs Linux.")
def test_each_limit_is_named_within_caps_on_memory_and_time(tmp_path):
    script = Path(__file__).with_name("past_limits.py")
    environment = os.environ | {"BAYESFORM_MEMORY_GB": "2", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, script, tmp_path], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    outcomes = json.loads(done.stdout)
    assert outcomes.keys() == NAMED_LIMITS.keys()
    wrong = {
        name: (kind, message)
        for name, (kind, message) in outcomes.items()
        if kind != "BayesformError" or NAMED_LIMITS[name] not in message
    }
    assert not wrong


def test_a_large_real_model_is_within_the_limits():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(2000, 501))).add_prefix("measurement_")
    model = bf.model(f"measurement_0 ~ {' + '.join(rows.columns[1:])}", rows)
    assert len(model.priors) == 502


def test_the_memory_limit_can_be_set(monkeypatch):
    monkeypatch.setenv("BAYESFORM_MEMORY_GB", "0.5")
    limits.check_memory(6e7, "This", "")
    with pytest.raises(bf.BayesformError, match="This would need 0.6 GB, past the memory limit of 0.5 GB"):
        limits.check_memory(7e7, "This", "")


@pytest.mark.parametrize("stated", ["lots", "nan", "0", "-1"])
def test_a_memory_limit_that_is_no_amount_is_rejected(stated, monkeypatch):
    monkeypatch.setenv("BAYESFORM_MEMORY_GB", stated)
    with pytest.raises(bf.BayesformError, match="must be a positive number"):
        limits.get_memory_limit()


def test_the_manual_gives_every_limit():
    manual = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()
    numbers = [value for name, value in vars(limits).items() if name.isupper() and isinstance(value, int)]
    assert numbers
    assert not [number for number in numbers if f"| {number:,} |" not in manual]
