"""Each model in examples/ has its specified names, and its specified log-density as SciPy computes it."""

import runpy
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from bayesform import datasets
from bayesform.utils.resources import get_builtin_directory


def get_effects(values, term, labels):
    return np.array([values[f"{term}[{label}]"] for label in labels])


def compute_standardized_prior(values, term, zero_sum=False):
    """The density of a non-centered term's standard normals, and of its scale."""
    scale = values[f"{term}_sigma"]
    z = values.filter(like=f"{term}[") / scale
    return stats.norm.logpdf(z).sum() + stats.halfnorm.logpdf(scale, scale=1 if zero_sum else 5)


def compute_claims_density(policies, values):
    claims = policies[policies["claimcst0"] > 0]
    sds = [5, 0.32, 6.94, 1.13, 5.44, 9.01, 5, 0.86, 0.25, 1.3, 0.76, 5.33]
    coefficients = values[list(datasets.truth("car_insurance"))].drop("lam")
    lam, padded = values["lam"], {**values, "C(agecat)[1]": 0, "gender[F]": 0, "area[A]": 0}
    mean = np.exp(
        values["Intercept"]
        + get_effects(padded, "C(agecat)", claims["agecat"])
        + get_effects(padded, "gender", claims["gender"])
        + get_effects(padded, "area", claims["area"])
    )
    prior = stats.norm.logpdf(coefficients, 0, sds).sum() + stats.halfcauchy.logpdf(lam)
    return prior + stats.invgauss.logpdf(claims["claimcst0"], mean / lam, scale=lam).sum()


def compute_fouls_density(plays, values, situation=0):
    log_odds = get_effects(values, "season", plays["season"]) + situation
    prior = stats.norm.logpdf(values.filter(like="season["), 0, 2.5).sum()
    for role in ("disadvantaged_player", "committing_player"):
        log_odds += get_effects(values, f"1|{role}", plays[role])
        prior += compute_standardized_prior(values, f"1|{role}")
    return prior + stats.bernoulli.logpmf(plays["foul_called"], special.expit(log_odds)).sum()


def compute_late_game_density(plays, values):
    slopes = values[["trailing_committing", "log1p(seconds_left)", "trailing_committing:log1p(seconds_left)"]]
    trailing, clock = plays["trailing_committing"], np.log(1 + plays["seconds_left"])
    situation = np.column_stack([trailing, clock, trailing * clock]) @ slopes.to_numpy()
    return stats.norm.logpdf(slopes).sum() + compute_fouls_density(plays, values, situation)


def compute_ratings_density(games, values):
    lead = get_effects(values, "rating", games["team_a"]) - get_effects(values, "rating", games["team_b"])
    return (
        stats.norm.logpdf(values).sum() + stats.bernoulli.logpmf(games["a_wins"], special.expit(lead)).sum()
    )


def compute_goals_density(matches, values):
    density = stats.norm.logpdf(values["home"], 0, 10)
    for side, opponent, advantage in [("home", "away", values["home"]), ("away", "home", 0)]:
        attack = get_effects(values, "1|attack", matches[f"{side}_team"])
        defence = get_effects(values, "1|defence", matches[f"{opponent}_team"])
        density += stats.poisson.logpmf(matches[f"{side}_goals"], np.exp(advantage + attack + defence)).sum()
    return density


def compute_pooled_density(matches, values):
    priors = (compute_standardized_prior(values, term, zero_sum=True) for term in ("1|attack", "1|defence"))
    return compute_goals_density(matches, values) + sum(priors)


def compute_independent_density(matches, values):
    return compute_goals_density(matches, values) + stats.norm.logpdf(values.drop("home"), 0, 2).sum()


def label_arrays(model, variables, arrays):
    values = {}
    for variable, array in zip(variables, arrays, strict=True):
        dims = model.named_vars_to_dims.get(variable.name, ())
        for labels, value in zip(product(*(model.coords[dim] for dim in dims)), np.ravel(array), strict=True):
            assert all(isinstance(label, str) for label in labels)
            values[variable.name + "".join(f"[{label}]" for label in labels)] = value
    return pd.Series(values)


@pytest.mark.parametrize(
    ("example", "dataset", "part", "density"),
    [
        ("insurance_claims", "car_insurance", None, compute_claims_density),
        ("foul_calls", "nba_fouls", None, compute_fouls_density),
        ("foul_calls_late_game", "nba_fouls", "late_game", compute_late_game_density),
        ("team_ratings", "team_games_20", None, compute_ratings_density),
        ("premier_league", "premier_league", None, compute_pooled_density),
        ("premier_league_independent", "premier_league", None, compute_independent_density),
    ],
)
def test_names_and_log_density(example, dataset, part, density):
    path, data = get_builtin_directory("examples") / f"{example}.py", datasets.load(dataset, simulated=True)
    assert "bayesform" not in path.read_text()
    model = runpy.run_path(str(path))["build"](data)
    names = list(datasets.truth(dataset, part))
    if example == "premier_league_independent":
        names = [name for name in names if not name.endswith("_sigma")]
    variables = [variable for variable in model.unobserved_RVs if not variable.name.endswith("_z")]
    outputs = [model.logp(jacobian=False), *model.replace_rvs_by_values(variables)]
    evaluate = model.compile_fn(outputs, inputs=model.value_vars, mode="FAST_COMPILE")

    rng, start, gaps = np.random.default_rng(1), model.initial_point(), []
    for _ in range(3):
        point = {name: rng.normal(0, 0.5, value.shape) for name, value in start.items()}
        log_density, *arrays = evaluate(point)
        values = label_arrays(model, variables, arrays)
        assert sorted(values.index) == sorted(names)
        gaps.append(log_density - density(data, values))
    # Up to a constant: a zero-sum normal has one dimension fewer than the normals used here.
    assert np.ptp(gaps) < 1e-4
