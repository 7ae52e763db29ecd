"""Joint priors for many coefficients, with brms's arguments. models/shrinkage.py builds their parameters."""

from math import inf

from bayesform.distributions.family import PriorDistribution

PRIORS = (
    PriorDistribution(
        "Horseshoe",
        None,
        # A par_ratio of inf stands for none.
        {
            "df": 1.0,
            "scale_global": 1.0,
            "df_global": 1.0,
            "scale_slab": 2.0,
            "df_slab": 4.0,
            "par_ratio": inf,
        },
    ),
    PriorDistribution("R2D2", None, {"mean_R2": 0.5, "prec_R2": 2.0, "cons_D2": 0.5}),
)
