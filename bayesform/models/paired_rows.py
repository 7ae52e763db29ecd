"""What a family of two dependent scores requires of a model."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesform.distributions.paired import PairedFamily
from bayesform.errors import DataError, SpecError
from bayesform.models.definition import Likelihood


def check_paired_likelihoods(likelihoods: Sequence[Likelihood], rows: pd.DataFrame) -> None:
    for likelihood in likelihoods:
        if not isinstance(family := likelihood.family, PairedFamily):
            continue
        response = likelihood.response
        if len(likelihoods) > 1 or len(likelihood.predictors) > 1 or likelihood.predictors[0].nonlinear:
            raise SpecError(f"The {family.name} family takes one linear formula. Remove the others.")
        if response.name != "goals" or response.is_truncated:
            raise SpecError(
                f"The {family.name} family models `goals` in a match table, with no censoring or truncation. "
                "Start from the premier_league_dixon_coles entry, and name your columns in `matches`."
            )
    if any(isinstance(likelihood.family, PairedFamily) for likelihood in likelihoods):
        check_paired_rows(rows)


def check_paired_rows(rows: pd.DataFrame) -> None:
    """A match's rows are adjacent, as `matches` makes them, unless one was dropped or they were reordered."""
    is_paired = len(rows) % 2 == 0
    if is_paired and {"attack", "defence"} <= set(rows.columns):
        attack, defence = (rows[name].to_numpy(dtype=object).reshape(-1, 2) for name in ("attack", "defence"))
        is_paired = np.array_equal(attack, defence[:, ::-1])
    elif is_paired:
        is_paired = "side" in rows.index.names and bool(
            (rows.index.get_level_values("side") == np.resize(["home", "away"], len(rows))).all()
        )
    if not is_paired:
        raise DataError(
            "Dependent scores need both sides of every match, in adjacent rows. Give one row for each match, "
            "name its columns in `matches`, and remove the matches that lack a value for one side."
        )
