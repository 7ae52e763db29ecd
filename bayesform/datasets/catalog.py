"""Join each dataset's record to the code that reads and simulates it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from bayesform.datasets import car_insurance, league_seasons, nba_fouls, premier_league, team_games
from bayesform.datasets.download import fetch_table
from bayesform.datasets.record import Origin, Parameters, Record, Truths, describe
from bayesform.datasets.simulation import SimulatedDataset
from bayesform.errors import build_unknown_error


@dataclass(frozen=True)
class Reader:
    """From a file to its rows, and from those to the table that the case study uses."""

    parse_file: Callable[[Path], pd.DataFrame]
    prepare: Callable[[pd.DataFrame], pd.DataFrame] = lambda table: table


READERS = {
    "car_insurance": Reader(car_insurance.parse_file),
    "nba_fouls": Reader(nba_fouls.parse_file, nba_fouls.prepare_plays),
    "premier_league": Reader(premier_league.parse_file),
}
SIMULATORS: dict[str, Callable[[np.random.Generator, int, Truths], SimulatedDataset]] = {
    "car_insurance": car_insurance.simulate_dataset,
    "league_seasons": league_seasons.simulate_dataset,
    "nba_fouls": nba_fouls.simulate_dataset,
    "premier_league": premier_league.simulate_dataset,
    "team_games": team_games.simulate_dataset,
    "head_to_head": team_games.simulate_head_to_head,
}


def load(name: str, *, simulated: bool = False) -> pd.DataFrame:
    """A dataset, or with `simulated` its simulation, which never replaces a missing file."""
    record = describe(name)
    if simulated or record.origin is None:
        return _simulate_dataset(record).table
    return fetch_table(record.origin, partial(_read_checked, record, record.origin))


def truth(name: str, part: str | None = None) -> Parameters:
    """The simulation's true parameters, by the names that a fit prints.

    `part` picks another model that the simulation follows, such as car_insurance's "frequency".
    """
    truths = _simulate_dataset(describe(name)).truths
    if part is None:
        part = next(iter(truths))
    if part not in truths:
        raise build_unknown_error(f"part of {name}", part, truths)
    return {parameter: float(value) for parameter, value in truths[part].items()}


def _simulate_dataset(record: Record) -> SimulatedDataset:
    return SIMULATORS[record.module](np.random.default_rng(record.seed), record.rows, record.specified_truths)


def _read_checked(record: Record, origin: Origin, path: Path) -> pd.DataFrame:
    if origin.sha256 and hashlib.sha256(path.read_bytes()).hexdigest() != origin.sha256:
        raise ValueError(f"its SHA-256 checksum is not {origin.sha256}")
    reader = READERS[record.module]
    parsed = reader.parse_file(path)
    if len(parsed) != origin.rows:
        raise ValueError(f"it has {len(parsed):,} rows, not {origin.rows:,}")
    table = reader.prepare(parsed)
    if len(table) != record.rows:
        raise ValueError(f"{len(table):,} of its rows are usable, not {record.rows:,}")
    return table
