"""Plays from the NBA's Last Two Minute reports, and a simulation with known player effects."""

from pathlib import Path

import numpy as np
import pandas as pd

from bayesform.datasets.record import Parameters, Truths
from bayesform.datasets.simulation import (
    SimulatedDataset,
    convert_to_outcomes,
    generate_labels,
    get_row_effects,
    label_values,
)
from bayesform.errors import format_list

ROLES = ["disadvantaged_player", "committing_player"]
TEAM_COLUMNS = ["disadvantaged_team", "committing_team", "home", "away"]
SHARED_COLUMNS = ["seconds_left", "call_type", *ROLES, *TEAM_COLUMNS]
FILE_COLUMNS = ["period", "date", "review_decision", "score_home", "score_away", *SHARED_COLUMNS]
COLUMNS = ["season", "foul_called", "whistle", "trailing_committing", *SHARED_COLUMNS]

SEASONS = {"2015-2016": ("20151027", "20160530"), "2016-2017": ("20161025", "20170412")}
# The call types that are retained, with their fractions in the simulation.
CALL_TYPES = {
    "Personal": 0.36,
    "Shooting": 0.31,
    "Offensive": 0.22,
    "Loose Ball": 0.1,
    "Away from Play": 0.01,
}
MISTYPED_TEAMS = {
    "NKY": "NYK",
    "COS": "BOS",
    "SAT": "SAS",
    "CHi": "CHI",
    "LA)": "LAC",
    "AT)": "ATL",
    "ARL": "ATL",
}

TEAMS, SQUAD = 30, 15
WHISTLE_RATE = {"foul": 0.76, "no foul": 0.017}


def parse_file(path: Path) -> pd.DataFrame:
    reports = pd.read_csv(path, usecols=lambda column: column in FILE_COLUMNS, dtype={"date": "str"})
    if missing := [column for column in FILE_COLUMNS if column not in reports]:
        raise ValueError(f"it has no column {format_list(missing)}")
    return reports.astype(dict.fromkeys(["seconds_left", "score_home", "score_away"], "float64"))


def prepare_plays(reports: pd.DataFrame) -> pd.DataFrame:
    """Keep fourth-quarter plays of five foul types in two seasons."""
    day = reports["date"].str.replace("-", "")
    season = pd.Series(index=reports.index, dtype="str")
    for name, (first, last) in SEASONS.items():
        season[day.between(first, last)] = name
    call_type = reports["call_type"].map({f"Foul: {kind}": kind for kind in CALL_TYPES})
    decision = reports["review_decision"].fillna("INC")
    plays = reports.assign(season=season, call_type=call_type, review_decision=decision)
    plays = plays[plays["period"] == "Q4"].dropna().reset_index(drop=True)
    plays[TEAM_COLUMNS] = plays[TEAM_COLUMNS].replace(MISTYPED_TEAMS)
    plays["foul_called"] = plays["review_decision"].isin(["CC", "INC"]).astype("int64")
    plays["whistle"] = plays["review_decision"].isin(["CC", "IC"]).astype("int64")
    plays["trailing_committing"] = _is_trailing(plays).astype("int64")
    return plays[COLUMNS]


def _is_trailing(plays: pd.DataFrame) -> pd.Series:
    """Whether the committing team is behind on the report's score, which is the game's final one."""
    committing, home, away = plays["committing_team"], plays["home"], plays["away"]
    # A few rows give a committing team that is not in the game; the fouled player's team settles those.
    at_home = (committing == home) | ((committing != away) & (plays["disadvantaged_team"] == away))
    home_lead = plays["score_home"] - plays["score_away"]
    return home_lead.where(at_home, -home_lead) < 0


def simulate_dataset(rng: np.random.Generator, rows: int, truths: Truths) -> SimulatedDataset:
    plays = _draw_plays(rng, rows)
    skills = dict(truths["skills"])
    log_odds = get_row_effects("season", plays["season"], skills)
    for role in ROLES:
        term, players = f"1|{role}", sorted(plays[role].unique())
        skills |= label_values(term, players, rng.normal(0, skills[f"{term}_sigma"], len(players)))
        log_odds += get_row_effects(term, plays[role], skills)
    foul = convert_to_outcomes(rng.random(rows), log_odds)
    whistle = rng.random(rows) < np.where(foul, WHISTLE_RATE["foul"], WHISTLE_RATE["no foul"])
    trailing, seconds, shift = _draw_situations(rng, foul, truths["late_game"])
    plays = plays.assign(
        foul_called=foul, whistle=whistle.astype("int64"), trailing_committing=trailing, seconds_left=seconds
    )
    seasons = label_values("season", SEASONS, (skills[f"season[{name}]"] + shift for name in SEASONS))
    return SimulatedDataset(
        plays[COLUMNS], {"skills": skills, "late_game": skills | seasons | truths["late_game"]}
    )


def _draw_plays(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    teams, players = generate_labels("Team", TEAMS), generate_labels("Player", TEAMS * SQUAD)
    committing = rng.integers(TEAMS, size=rows)
    fouled = (committing + rng.integers(1, TEAMS, size=rows)) % TEAMS
    committing_at_home = rng.random(rows) < 0.5
    # As in a real squad, the starters are in many plays and the end of the bench in few.
    minutes = 0.8 ** np.arange(SQUAD)
    squad_indices = rng.choice(SQUAD, (2, rows), p=minutes / minutes.sum())
    return pd.DataFrame(
        {
            "season": np.sort(rng.choice(list(SEASONS), rows)),
            "call_type": rng.choice(list(CALL_TYPES), rows, p=list(CALL_TYPES.values())),
            "disadvantaged_player": players[fouled * SQUAD + squad_indices[0]],
            "committing_player": players[committing * SQUAD + squad_indices[1]],
            "disadvantaged_team": teams[fouled],
            "committing_team": teams[committing],
            "home": teams[np.where(committing_at_home, committing, fouled)],
            "away": teams[np.where(committing_at_home, fouled, committing)],
        }
    )


def _draw_situations(
    rng: np.random.Generator, foul: np.ndarray, slopes: Parameters
) -> tuple[np.ndarray, np.ndarray, float]:
    """Draw who trails and the clock given the call, so that the models with and without them both hold.

    Situations x are uniform over plays with no foul, and weighted by exp(b'x) over fouls. By Bayes' rule
    the log-odds of a foul given x then gain b'x - log mean exp(b'x). That constant is also returned.
    """
    trailing, seconds = (axis.ravel() for axis in np.meshgrid([0, 1], np.arange(1201) / 10))
    clock = np.log1p(seconds)
    weight = np.exp(
        slopes["trailing_committing"] * trailing
        + slopes["log1p(seconds_left)"] * clock
        + slopes["trailing_committing:log1p(seconds_left)"] * trailing * clock
    )
    given_foul = rng.choice(len(weight), len(foul), p=weight / weight.sum())
    chosen = np.where(foul, given_foul, rng.integers(len(weight), size=len(foul)))
    return trailing[chosen], seconds[chosen], -np.log(weight.mean())
