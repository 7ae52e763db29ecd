"""The stored schema: migration from format 1, and encoding that loses nothing."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import bayesform as bf
from bayesform.storage.container import FORMAT
from bayesform.storage.migrations import migrate_record, migrate_sample_stats
from bayesform.storage.model_codec import decode_model, encode_model
from bayesform.storage.record import decode_sampling, encode_sampling, format_json, parse_record

pytestmark = pytest.mark.filterwarnings("ignore::bayesform.BayesformWarning")
FIXTURES = Path(__file__).parents[1] / "fixtures" / "format_1"
FUNCTIONS = {"halved": lambda x: x / 2}
for_each_fixture = pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.nc")), ids=lambda path: path.stem)


def read_record_text(path):
    with h5py.File(path) as file:
        return file["bayesform"].attrs["record"]


def collect_floats(value):
    if isinstance(value, dict | list):
        children = value.values() if isinstance(value, dict) else value
        return {number for child in children for number in collect_floats(child)}
    return {value} if isinstance(value, float) else set()


@for_each_fixture
def test_migration_preserves_every_float(path):
    text = read_record_text(path)
    assert collect_floats(json.loads(text)) <= collect_floats(migrate_record(json.loads(text), 1))


@for_each_fixture
def test_encoding_inverts_decoding(path):
    record = parse_record(read_record_text(path), 1)
    assert encode_model(decode_model(record["model"])) == record["model"]
    assert encode_sampling(decode_sampling(record["sampling"])) == record["sampling"]
    assert parse_record(format_json(record), FORMAT) == record


@for_each_fixture
def test_format_1_fit_is_unchanged_by_saving_in_the_current_format(path, tmp_path):
    original = bf.load(shutil.copy(path, tmp_path), functions=FUNCTIONS)
    reloaded = bf.load(original.save(tmp_path / "current.fit"), functions=FUNCTIONS)
    assert encode_model(reloaded.model.resolved) == encode_model(original.model.resolved)
    assert reloaded.idata.identical(original.idata)
    assert {"tree_depth", "reached_max_treedepth"} <= set(original.idata.sample_stats)


def test_migration_tags_terms_by_kind():
    record = migrate_record(json.loads(read_record_text(FIXTURES / "curves.nc")), 1)
    (likelihood,) = record["model"]["likelihoods"]
    assert likelihood["family"]["name"] == "gaussian"
    assert [predictor["parameter"] for predictor in likelihood["predictors"]] == ["mu", "sigma"]
    kinds = [term["kind"] for term in likelihood["predictors"][0]["terms"]]
    assert (kinds[0], kinds[-2:]) == ("fixed", ["smooth", "gaussian_process"])


@pytest.mark.parametrize(("engine", "expected"), [("native", [0, 1, 0]), ("bambi", [1, 1, 0])])
def test_migration_clears_tree_depth_flags_of_the_native_cap(engine, expected):
    stats = {"depth": np.array([2, 10, 10]), "maxdepth_reached": np.array([True, True, False])}
    migrated = migrate_sample_stats(stats, 1, engine)
    assert migrated["reached_max_treedepth"].tolist() == expected
    assert migrated["tree_depth"].tolist() == [2, 10, 10]
