import subprocess
import sys

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def rows():
    rng, count = np.random.default_rng(3), 150
    table = pd.DataFrame(
        {
            "x": rng.normal(size=count).round(3),
            "area": rng.choice(["A", "B", "C"], count),
            "region": np.resize(["East", "North", "West"], count),
            "owner": [f"Owner {number:03}" for number in range(count)],
        }
    )
    slope = table.region.map({"East": 1, "North": 2, "West": 3})
    return table.assign(y=(slope * table.x + rng.normal(0, 0.5, count)).round(3))


@pytest.fixture
def working_directory(tmp_path, monkeypatch, rows):
    """An empty working directory but for rows.csv and run.yaml."""
    monkeypatch.chdir(tmp_path)
    rows.to_csv("rows.csv", index=False)
    (tmp_path / "run.yaml").write_text("formula: y ~ x + area\ndata: rows.csv\nseed: 1\n")
    return tmp_path


@pytest.fixture
def start_python():
    """Starts Python code in a new process, which does not outlive the test."""
    started = []

    def start(code):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen([sys.executable, "-u", "-c", code], text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
