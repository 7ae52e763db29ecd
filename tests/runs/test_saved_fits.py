import hashlib
import json
import signal
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesform as bf
from bayesform.storage.container import FORMAT
from bayesform.storage.model_codec import encode_model
from bayesform.storage.record import format_json

pytestmark = pytest.mark.filterwarnings("ignore::bayesform.BayesformWarning")
FIXTURES = Path(__file__).parents[1] / "fixtures" / "format_1"
QUICK = {"seed": 1, "chains": 2, "draws": 50}


@pytest.fixture
def saved_path(working_directory):
    return bf.fit("y ~ scale(x) + area + (1|region)", "rows.csv", **QUICK).save("a.fit")


def modify_file(path, change, number=FORMAT):
    """Change the file and write a matching checksum trailer."""
    content = path.read_bytes()
    path.write_bytes(content[: content.rindex(b"\nbayesform format")])
    with h5py.File(path, "r+") as file:
        change(file)
    content = path.read_bytes()
    path.write_bytes(
        content + f"\nbayesform format {number} sha256 {hashlib.sha256(content).hexdigest()}\n".encode()
    )


def test_a_new_process_predicts_the_same_without_the_data_file(working_directory, rows, start_python):
    fit = bf.fit(
        "y ~ scale(x) + bs(x, df=4):area + (1|region)", "rows.csv", priors={"common": "Normal(0, 3)"}, **QUICK
    )
    fit.save("a.fit", include_data=False)
    (working_directory / "rows.csv").unlink()
    rows.tail(2).to_csv("new.csv", index=False)
    code = (
        "import sys, bayesform as bf; print(bf.load('a.fit').predict('new.csv')['mean'].tolist());"
        "assert 'pymc' not in sys.modules"
    )
    output, errors = (process := start_python(code)).communicate()
    assert process.returncode == 0, errors
    assert json.loads(output) == fit.predict(rows.tail(2))["mean"].tolist()


def test_everything_comes_back(working_directory, rows):
    rows = rows.set_index([pd.date_range("2020-01-01", periods=len(rows), tz="UTC"), "owner"])
    fit = bf.fit(
        "y ~ scale(x) + area + (1|region)", rows, priors={"area": {"B": 0.5}, "scale(x)": 1}, **QUICK
    )
    loaded = bf.load(fit.save("a.fit"))
    assert encode_model(loaded.model.resolved) == encode_model(fit.model.resolved)
    assert loaded.model.resolved.spec == fit.model.resolved.spec
    assert (loaded.sampling, loaded.versions, repr(loaded)) == (fit.sampling, fit.versions, repr(fit))
    assert loaded.idata.identical(fit.idata)
    pd.testing.assert_frame_equal(loaded.predict(), fit.predict(), check_freq=False)
    np.testing.assert_array_equal(loaded.model.fit().trace.draws["sigma"], fit.trace.draws["sigma"])


def test_arviz_opens_it_whatever_the_names(working_directory, rows):
    import arviz as az

    rows = rows.rename(columns={"area": "a/b|é", "x": "draw"}).replace({"B": "b, 北/|"})
    fit = bf.fit("y ~ draw + `a/b|é` + (1|region)", rows, **QUICK)
    opened = az.from_netcdf(fit.save("a.fit"))
    for group in ("posterior", "sample_stats", "observed_data"):
        assert opened[group].to_dataset().identical(fit.idata[group].to_dataset())
    assert opened.sample_stats.diverging.dtype == bool
    pd.testing.assert_frame_equal(bf.load("a.fit").summary(), fit.summary())


def test_a_prior_shared_by_many_levels_is_written_once():
    count = 20_000
    rows = pd.DataFrame(
        {"g": np.arange(2 * count) // 2, "y": np.random.default_rng(0).normal(size=2 * count)}
    )
    text = format_json(encode_model(bf.model("y ~ (1|g)", rows, draws=10).resolved))
    assert text.count('"Normal"') <= 2


def test_only_the_columns_in_use_are_saved_unless_kept(working_directory):
    fit = bf.fit("y ~ x", "rows.csv", **QUICK)
    assert b"Owner 007" not in fit.save("a.fit").read_bytes()
    assert list(bf.load(fit.save("b.fit", keep="owner")).model.resolved.table) == ["x", "y", "owner"]
    with pytest.raises(bf.BayesformError, match="Did you mean 'owner'"):
        fit.save("c.fit", keep="ownr")


@pytest.mark.parametrize("from_file", [True, False])
def test_without_data_no_row_label_or_path_is_left(working_directory, rows, from_file):
    rows.loc[7, "x"] = np.nan
    rows.to_csv("private-rows.csv", index=False)
    (working_directory / "private-spec.yaml").write_text(
        "formula: y ~ x\ndata: private-rows.csv\nmissing: drop\npriors:\n  x: Normal(0, 2)\n"
        "filter: owner != 'Owner 008'\n"
    )
    data = None if from_file else rows.set_index("owner", drop=False)
    fit = bf.fit(working_directory / "private-spec.yaml", data, **QUICK)
    secrets = [
        b"private-",
        b"Owner 00",
        b"Dropped",
        str(working_directory).encode(),
        rows.y.to_numpy()[:1].tobytes(),
    ]
    assert all(secret in fit.save("whole.fit", overwrite=True).read_bytes() for secret in secrets)
    content = fit.save("shared.fit", include_data=False).read_bytes()
    assert [secret for secret in secrets if secret in content] == []
    shared = bf.load("shared.fit")
    pd.testing.assert_frame_equal(shared.predict(rows.head(3)), fit.predict(rows.head(3)))
    with pytest.raises(bf.BayesformError, match="without its data"):
        shared.predict()


def test_python_functions_must_be_passed_again(working_directory, rows):
    functions = {"twice": lambda x: 2 * x}
    fit = bf.fit("y ~ twice(x)", rows, functions=functions | {"unused": abs}, **QUICK)
    with pytest.raises(bf.BayesformError, match="calls twice"):
        bf.load(fit.save("a.fit"))
    pd.testing.assert_frame_equal(bf.load("a.fit", functions=functions).predict(rows), fit.predict(rows))


def test_save_replaces_nothing_without_overwrite(saved_path):
    with pytest.raises(bf.BayesformError, match="already exists"):
        bf.load(saved_path).save(saved_path)


@settings(max_examples=60)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_any_cut_or_changed_byte_is_rejected(tmp_path_factory, fraction, flip):
    content = bytearray((FIXTURES / "shared.nc").read_bytes())
    index = int(fraction * len(content))
    content[index] ^= flip
    (file := tmp_path_factory.getbasetemp() / "damaged.nc").write_bytes(content if flip else content[:index])
    with pytest.raises(bf.BayesformError, match="truncated|altered|not a saved fit|newer"):
        bf.load(file)


def test_other_files_are_named_for_what_they_are(saved_path):
    modify_file(saved_path, lambda file: None, number=FORMAT + 1)
    for path, cause in [
        (saved_path, f"format {FORMAT + 1}, which is newer"),
        ("rows.csv", "not a saved fit"),
        (".", "no saved"),
    ]:
        with pytest.raises(bf.BayesformError, match=cause):
            bf.load(path)


@pytest.mark.parametrize("mechanism", ["link", "storage", "virtual", "filter", "unwritten"])
def test_nothing_outside_the_file_is_read(saved_path, mechanism):
    shape = (2, 50)
    with h5py.File("other.h5", "w") as other:
        other["values"] = np.ones(shape)
    np.ones(shape).tofile("other.bin")

    def change(file):
        group = file["posterior"]
        del group["sigma"]
        if mechanism == "link":
            group["sigma"] = h5py.ExternalLink("other.h5", "values")
        elif mechanism == "virtual":
            layout = h5py.VirtualLayout(shape, "f8")
            layout[:] = h5py.VirtualSource("other.h5", "values", shape)
            group.create_virtual_dataset("sigma", layout)
        else:
            options = {
                "storage": {"external": "other.bin"},
                "filter": {"compression": "lzf"},
                "unwritten": {},
            }
            group.create_dataset("sigma", shape, "f8", **options[mechanism])

    modify_file(saved_path, change)
    with pytest.raises(bf.BayesformError, match="holds a link|not stored plainly"):
        bf.load(saved_path)


def replace_in_record(old, new):
    def change(file):
        attributes = file["bayesform"].attrs
        assert old in attributes["record"]
        attributes["record"] = attributes["record"].replace(old, new)

    return change


def test_a_call_in_the_file_is_not_run(saved_path, rows):
    modify_file(
        saved_path, replace_in_record('"kind":"call","value":"scale"', '"kind":"call","value":"np.savetxt"')
    )
    with pytest.raises(bf.BayesformError, match="np.savetxt"):
        bf.load(saved_path).predict(rows)


def test_a_renamed_field_is_never_replaced_by_its_default(saved_path):
    modify_file(saved_path, replace_in_record('"contrast":', '"coding":'))
    with pytest.raises(bf.BayesformError, match="not a fit as bayesform saves it"):
        bf.load(saved_path)


def test_kill_during_a_save_leaves_the_old_file(saved_path, start_python):
    before = saved_path.read_bytes()
    process = start_python(
        "import os, time, bayesform as bf\n"
        "os.fsync = lambda _: (print('writing'), time.sleep(60))\n"
        "bf.load('a.fit').save('a.fit', include_data=False, overwrite=True)"
    )
    assert process.stdout.readline() == "writing\n"
    process.send_signal(signal.SIGKILL)
    process.wait()
    assert saved_path.read_bytes() == before


def test_a_full_disk_leaves_the_old_file_and_no_other(saved_path, working_directory, start_python):
    before, names = saved_path.read_bytes(), set(working_directory.iterdir())
    _, errors = start_python(
        "import resource, bayesform as bf\n"
        "fit = bf.load('a.fit')\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))\n"
        "fit.save('a.fit', overwrite=True)"
    ).communicate()
    assert "StorageError: Cannot write a.fit: File too large" in errors
    assert (saved_path.read_bytes(), set(working_directory.iterdir())) == (before, names)
