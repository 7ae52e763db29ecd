"""The right posterior for each case study on its real data.

From hand-written PyMC sampled by nutpie, 4 chains of 4,000 or 5,000 draws; team ratings by quadrature, on
team_games_head_to_head. A committing skill is minus the `1|committing_player` effect.
"""

# The football figures are for the published split, which lost the first match as a header.
FOOTBALL_TRAINING = slice(1, 79)
FOOTBALL_HOLDOUT = slice(79, None)

REFERENCE = {
    "insurance_claims": {
        "Intercept": {"mean": 7.7081, "sd": 0.093},
        "C(agecat)[2]": {"mean": -0.1429, "sd": 0.0971},
        "C(agecat)[3]": {"mean": -0.2412, "sd": 0.0955},
        "C(agecat)[4]": {"mean": -0.2458, "sd": 0.0946},
        "C(agecat)[5]": {"mean": -0.3599, "sd": 0.1033},
        "C(agecat)[6]": {"mean": -0.3006, "sd": 0.1172},
        "gender[M]": {"mean": 0.1537, "sd": 0.0507},
        "area[B]": {"mean": -0.0315, "sd": 0.0719},
        "area[C]": {"mean": 0.0671, "sd": 0.0641},
        "area[D]": {"mean": -0.0237, "sd": 0.0881},
        "area[E]": {"mean": 0.1473, "sd": 0.1015},
        "area[F]": {"mean": 0.3725, "sd": 0.13},
        "lam": {"mean": 723.0083, "sd": 14.9805},
    },
    "foul_calls": {
        "season[2015-2016]": {"mean": -0.3779, "sd": 0.0443},
        "season[2016-2017]": {"mean": -0.8119, "sd": 0.044},
        "sd of drawing skill": {"mean": 0.2453, "sd": 0.0415},
        "sd of committing skill": {"mean": 0.3824, "sd": 0.0379},
        "top three drawing skills": {
            "DeAndre Jordan": {"mean": 0.4064, "sd": 0.2207},
            "Marc Gasol": {"mean": 0.4064, "sd": 0.2105},
            "Mario Chalmers": {"mean": 0.3806, "sd": 0.2417},
        },
        "top three committing skills (higher: fewer fouls)": {
            "Danny Green": {"mean": 0.5809, "sd": 0.2615},
            "Tim Duncan": {"mean": 0.5334, "sd": 0.3065},
            "Ian Mahinmi": {"mean": 0.5136, "sd": 0.2646},
        },
    },
    "team_ratings": {
        "P(All Stars > Just Having Fun)": 0.99312,
        "rating difference": {"mean": 1.6584, "sd": 0.7453},
    },
    "premier_league": {
        "independent": {
            "home": {"mean": 0.2288, "sd": 0.1002},
            "holdout_mse": 1.6535,
            "holdout_rmse": 1.2859,
        },
        "hierarchical": {
            "home": {"mean": 0.3773, "sd": 0.0957},
            "holdout_mse": 1.3106,
            "holdout_rmse": 1.1448,
            "sd of attack": {"mean": 0.3966, "sd": 0.1125},
            "sd of defence": {"mean": 0.1747, "sd": 0.1066},
        },
    },
}
