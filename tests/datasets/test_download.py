"""Finding, checking and caching files. Every URL here is on loopback."""

import hashlib
import socket
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pandas as pd
import pytest

from bayesform import datasets
from bayesform.datasets import catalog, download
from bayesform.datasets.record import Origin
from bayesform.errors import BayesformError
from tests.conftest import real_data_loader

MATCHES = b"Reds,    4,1,Blues  \nBlues,   0,2,Reds"
EXPECTED = pd.DataFrame(
    {
        "home_team": ["Reds", "Blues"],
        "home_goals": [4, 0],
        "away_goals": [1, 2],
        "away_team": ["Blues", "Reds"],
    }
)
REPORTS = (
    "period,seconds_left,call_type,committing_player,disadvantaged_player,review_decision,"
    "away,home,date,score_away,score_home,disadvantaged_team,committing_team\n"
    "Q4,12,Foul: Personal,Player 1,Player 2,CC,BOS,NYK,20160101,99,101,NYK,BOS\n"
)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.delenv("BAYESFORM_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "get_cache_directory", lambda: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture
def set_origin(monkeypatch):
    """Point a dataset at a small file under `address`."""

    def point(address, name="premier_league"):
        rows, checksum = (2, hashlib.sha256(MATCHES).hexdigest()) if name == "premier_league" else (1, None)
        origin = Origin(f"{address}/table.csv", rows, checksum)
        record = replace(datasets.describe(name), rows=rows, origin=origin)
        monkeypatch.setattr(catalog, "describe", lambda _: record)
        return origin.url

    return point


@pytest.fixture
def served_path(tmp_path):
    """The file that the server sends; not yet written."""
    (tmp_path / "site").mkdir()
    return tmp_path / "site" / "table.csv"


@pytest.fixture
def server(served_path):
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served_path.parent)
    ) as http:
        thread = threading.Thread(target=http.serve_forever, args=(0.01,))
        thread.start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()
        thread.join()


@pytest.fixture
def closed_port():
    # Bound but not listening: connections are refused, and nothing else can take the port.
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def supplied_path(tmp_path, monkeypatch):
    (tmp_path / "mine").mkdir()
    monkeypatch.setenv("BAYESFORM_DATA", str(tmp_path / "mine"))
    return tmp_path / "mine" / "table.csv"


def test_a_download_is_cached_and_then_works_offline(set_origin, server, served_path, closed_port, cache):
    served_path.write_bytes(MATCHES)
    set_origin(server)
    pd.testing.assert_frame_equal(datasets.load("premier_league"), EXPECTED)
    assert [path.name for path in cache.iterdir()] == ["table.csv"]
    set_origin(closed_port)
    pd.testing.assert_frame_equal(datasets.load("premier_league"), EXPECTED)


def test_a_damaged_cache_is_replaced(set_origin, server, served_path, cache):
    served_path.write_bytes(MATCHES)
    cache.mkdir()
    (cache / "table.csv").write_bytes(MATCHES.replace(b"4", b"5"))
    set_origin(server)
    pd.testing.assert_frame_equal(datasets.load("premier_league"), EXPECTED)
    assert (cache / "table.csv").read_bytes() == MATCHES


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("premier_league", MATCHES.decode().replace("4", "5"), "SHA-256"),
        ("premier_league", None, "404"),
        ("nba_fouls", "<html>Sign in to this network</html>", "no column period"),
        ("nba_fouls", REPORTS.splitlines()[0], "0 rows, not 1"),
        ("nba_fouls", REPORTS.replace("20160101", "1/1/2016"), "0 of its rows are usable"),
    ],
)
def test_a_wrong_download_raises_and_is_not_cached(
    set_origin, server, served_path, cache, name, content, cause
):
    if content is not None:
        served_path.write_text(content)
    set_origin(server, name)
    with pytest.raises(BayesformError, match=cause):
        datasets.load(name)
    assert not list(cache.iterdir())


def test_a_file_with_no_checksum_is_accepted_on_its_content(set_origin, server, served_path):
    served_path.write_text(REPORTS)
    set_origin(server, "nba_fouls")
    assert datasets.load("nba_fouls")["committing_player"].tolist() == ["Player 1"]


def test_offline_the_error_names_the_url_and_both_fixes(set_origin, closed_port):
    url = set_origin(closed_port)
    with pytest.raises(BayesformError) as error:
        datasets.load("premier_league")
    for words in (url, "connection failed", "BAYESFORM_DATA", "--simulated"):
        assert words in str(error.value)


def test_an_unwritable_cache_is_named(set_origin, closed_port, cache):
    cache.write_text("a file in the directory's path")
    set_origin(closed_port)
    with pytest.raises(BayesformError, match="cache cannot be written"):
        datasets.load("premier_league")


def test_the_users_directory_needs_no_network(set_origin, closed_port, supplied_path, cache):
    supplied_path.write_bytes(MATCHES)
    set_origin(closed_port)
    pd.testing.assert_frame_equal(datasets.load("premier_league"), EXPECTED)
    assert not cache.exists()


def test_a_file_missing_from_the_users_directory_is_downloaded(
    set_origin, server, served_path, supplied_path
):
    served_path.write_bytes(MATCHES)
    set_origin(server)
    pd.testing.assert_frame_equal(datasets.load("premier_league"), EXPECTED)
    assert not supplied_path.exists()


def test_an_edited_file_in_the_users_directory_raises_and_is_not_changed(
    set_origin, closed_port, supplied_path, cache
):
    edited = MATCHES + b"\nReds,1,1,Greens"
    supplied_path.write_bytes(edited)
    cache.mkdir()
    (cache / "table.csv").write_bytes(MATCHES)
    set_origin(closed_port)
    with pytest.raises(BayesformError, match="table.csv, found through BAYESFORM_DATA.*SHA-256.*--data"):
        datasets.load("premier_league")
    assert supplied_path.read_bytes() == edited


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)])
def test_missing_real_data_skips_a_test_except_in_ci(set_origin, closed_port, monkeypatch, ci, outcome):
    url = set_origin(closed_port)
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match=url) as stopped:
        real_data_loader()("premier_league")
    assert stopped.type is outcome
