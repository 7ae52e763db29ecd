"""The structured cases in hand-written PyMC. A variable that is compared has its bayesform name."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy.interpolate import BSpline

import bayesform as bf
from benchmarks.structured_cases import CASES, COX_KNOTS, IRIS_RESPONSES

type Tensor = Any


def add_linear_predictor(data: pd.DataFrame, *columns: str, prefix: str = "", mean: float = 0) -> Tensor:
    slopes = (pm.Normal(prefix + name, 0, 2) * data[name].to_numpy(float) for name in columns)
    return sum(slopes, pm.Normal(f"{prefix}Intercept", mean, 2))


def add_group_effects(name: str, labels: pd.Series, scale: float, *, centered: bool) -> Tensor:
    codes, levels = pd.factorize(labels, sort=True)
    sigma = pm.HalfNormal(f"{name}_sigma", scale)
    if centered:
        return pm.Normal(name, 0, sigma, shape=len(levels))[codes]
    return pm.Deterministic(name, sigma * pm.Normal(f"{name}_raw", shape=len(levels)))[codes]


def add_covariance_root(name: str, scale_names: list[str]) -> Tensor:
    size = len(scale_names)
    root, correlations, scales = pm.LKJCholeskyCov(
        f"{name}_raw", n=size, eta=2, sd_dist=pm.HalfNormal.dist(1, shape=size), store_in_trace=False
    )
    pm.Deterministic(name, correlations[np.triu_indices(size, 1)])
    for index, scale_name in enumerate(scale_names):
        pm.Deterministic(scale_name, scales[index])
    return root


def add_autoregression(name: str, series: Tensor, sigma: Tensor) -> None:
    rho = pm.Uniform(f"{name}_rho", -1, 1)
    start = pm.logp(pm.Normal.dist(0, sigma / pt.sqrt(1 - rho**2)), series[0])
    pm.Potential("steps", start + pm.logp(pm.Normal.dist(rho * series[:-1], sigma), series[1:]).sum())


def build_rw(data: pd.DataFrame) -> None:
    steps = pm.HalfNormal("rw(time)_sigma", 1) * pm.Normal("steps_raw", shape=len(data))
    path = pm.Deterministic("rw(time)", steps.cumsum())
    pm.Poisson("y", pt.exp(add_linear_predictor(data) + path), observed=data["value"])


def build_residual_ar(data: pd.DataFrame) -> None:
    residuals = data["value"].to_numpy() - add_linear_predictor(data, "x", mean=580)
    add_autoregression("ar(time)", residuals, pm.HalfNormal("sigma", 1))


def build_latent_ar(data: pd.DataFrame) -> None:
    """Centered on the log rates, which counts of about 120 determine well."""
    log_rate = pm.Flat("log_rate_raw", initval=np.log(data["DriversKilled"].to_numpy()), shape=len(data))
    path = pm.Deterministic("ar(month)", log_rate - add_linear_predictor(data, "law", mean=5))
    add_autoregression("ar(month)", path, pm.HalfNormal("ar(month)_sigma", 1))
    pm.Poisson("y", pt.exp(log_rate), observed=data["DriversKilled"])


def build_car(data: pd.DataFrame) -> None:
    """BYM2 with the spatial part in the Laplacian's eigenbasis, where the zero sum is exact."""
    first, second = CASES["car"].options["extra_data"]["W"].to_numpy().T
    incidence = np.eye(len(data))[first] - np.eye(len(data))[second]
    eigenvalues, vectors = np.linalg.eigh(incidence.T @ incidence)
    root = vectors[:, 1:] / np.sqrt(eigenvalues[1:])
    root /= np.exp(np.log((root**2).sum(axis=1)).mean() / 2)
    sigma, rho = pm.HalfNormal("car(region)_sigma", 1), pm.Uniform("car(region)_rho")
    spatial = pt.dot(root, pm.Normal("spatial_raw", shape=len(data) - 1))
    noise = pm.Normal("noise_raw", shape=len(data))
    effects = pm.Deterministic("car(region)", sigma * (pt.sqrt(rho) * spatial + pt.sqrt(1 - rho) * noise))
    rate = data["expected"].to_numpy() * pt.exp(add_linear_predictor(data, "x") + effects)
    pm.Poisson("y", rate, observed=data["y"])


def build_gr(data: pd.DataFrame) -> None:
    root = np.linalg.cholesky(CASES["gr"].options["extra_data"]["A"])
    effects = pm.HalfNormal("1|species_sigma", 1) * pt.dot(root, pm.Normal("effects_raw", shape=len(data)))
    mu = add_linear_predictor(data, "x") + pm.Deterministic("1|species", effects)
    pm.Normal("y", mu, pm.HalfNormal("sigma", 1), observed=data["y"])


def build_nonlinear(data: pd.DataFrame) -> None:
    top = pm.Normal("top_Intercept", 100, 30) + add_group_effects(
        "top_1|Seed", data["Seed"], 10, centered=True
    )
    start, rate = pm.Normal("start_Intercept", 0, 10), pm.Normal("rate_Intercept", -3, 1)
    mu = top + (start - top) * pt.exp(-pt.exp(rate) * data["age"].to_numpy())
    pm.Normal("y", mu, pm.HalfNormal("sigma", 1), observed=data["height"])


def build_item_response(data: pd.DataFrame) -> None:
    """As a matrix of persons by items, since every person answers every item."""
    answers = data.pivot_table("y", "id", "item").astype(int)
    items = answers.columns.to_series()
    easiness = pm.Normal("easiness_Intercept", 0, 2)
    easiness += add_group_effects("easiness_1|item", items, 1, centered=True)
    slope = pm.Normal("slope_Intercept", 0, 0.5) + add_group_effects(
        "slope_1|item", items, 0.5, centered=False
    )
    ability = pm.Normal("ability_1|id", shape=len(answers))
    pm.Bernoulli("y", logit_p=pt.exp(slope) * ability[:, None] + easiness, observed=answers.to_numpy())


def build_residual_correlation(data: pd.DataFrame) -> None:
    means = [add_linear_predictor(data, "x", prefix=f"{name}_", mean=4) for name in IRIS_RESPONSES]
    root = add_covariance_root("residual_corr", [f"{name}_sigma" for name in IRIS_RESPONSES])
    pm.MvNormal("y", pt.stack(means, axis=1), chol=root, observed=data[list(IRIS_RESPONSES)].to_numpy())


def build_shared_id(data: pd.DataFrame) -> None:
    codes, levels = pd.factorize(data["Subject"], sort=True)
    names = ["1|Subject", "x|Subject", "sigma_1|Subject"]
    root = add_covariance_root("Subject_corr", [f"{name}_sigma" for name in names])
    effects = pt.dot(root, pm.Normal("effects_raw", shape=(3, len(levels))))
    level, slope, spread = (pm.Deterministic(name, effects[index])[codes] for index, name in enumerate(names))
    mu = add_linear_predictor(data, "x") + level + slope * data["x"].to_numpy()
    pm.Normal("y", mu, pt.exp(add_linear_predictor(data, prefix="sigma_") + spread), observed=data["y"])


def build_mi(data: pd.DataFrame) -> None:
    missing = np.flatnonzero(data["ozone"].isna())
    ozone = pt.as_tensor(data["ozone"].fillna(0).to_numpy())[missing].set(
        pm.Flat("ozone_missing", shape=len(missing))
    )
    mean, sigma = add_linear_predictor(data, "wind", prefix="ozone_"), pm.HalfNormal("ozone_sigma", 1)
    pm.Potential("ozone", pm.logp(pm.Normal.dist(mean, sigma), ozone).sum())
    mu = add_linear_predictor(data, "wind", prefix="temperature_")
    mu += pm.Normal("temperature_mi(ozone)", 0, 2) * ozone
    pm.Normal("y", mu, pm.HalfNormal("temperature_sigma", 1), observed=data["temperature"])


def build_me(data: pd.DataFrame) -> None:
    true_x = pm.Normal("x_true", pm.Normal("x_true_mu", 0, 2), pm.HalfNormal("x_true_sigma"), shape=len(data))
    pm.Normal("x", true_x, data["error"].to_numpy(), observed=data["x"])
    mu = add_linear_predictor(data) + pm.Normal("me(x, error)", 0, 2) * true_x
    pm.Normal("y", mu, pm.HalfNormal("sigma", 1), observed=data["y"])


def build_mixture(data: pd.DataFrame) -> None:
    means = pm.Normal("mu_raw", 0, 2, shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
    for index in range(2):
        pm.Deterministic(f"mu{index + 1}_Intercept", means[index])
    scales = pt.stack([pm.Gamma(name, 3, 6) for name in ("sigma1", "sigma2")])
    pm.NormalMixture("y", pm.Dirichlet("theta", np.ones(2)), means, scales, observed=data["y"])


def build_ordinal(data: pd.DataFrame) -> None:
    slopes = pt.stack([pm.Normal(f"cs{index}_female", 0, 2) for index in range(1, 6)])
    steps = pm.Normal("years", 0, 2) * data[["years"]].to_numpy() + slopes * data[["female"]].to_numpy()
    logits = pt.dot(steps - pm.Normal("threshold", 0, 2, shape=5), np.triu(np.ones((5, 6)), 1))
    observed = np.eye(6)[data["A1"].to_numpy(int) - 1]
    pm.Potential("y", (logits * observed).sum() - pt.log(pt.exp(logits).sum(axis=1)).sum())


def build_cox(data: pd.DataFrame) -> None:
    knots, is_event = np.pad([0.0, *COX_KNOTS], 3, mode="edge"), data["died"].to_numpy(bool)
    splines = BSpline(knots, np.diag(4 / (knots[4:] - knots[:-4])), 3)
    weights = pm.Dirichlet("baseline", np.ones(len(COX_KNOTS) + 3))
    eta = add_linear_predictor(data, "female", "x")
    log_hazards = pt.dot(eta, is_event * 1.0) + pt.log(pt.dot(splines(data["time"][is_event]), weights)).sum()
    pm.Potential(
        "y", log_hazards - pt.dot(pt.exp(eta), pt.dot(splines.antiderivative()(data["time"]), weights))
    )


def observe_wide(data: pd.DataFrame, scales: Tensor, sigma: Tensor) -> None:
    columns = data.drop(columns="y")
    slopes = scales * pm.Normal("slopes_raw", shape=columns.shape[1])
    for index, name in enumerate(columns):
        pm.Deterministic(name, slopes[index])
    pm.Normal("y", add_linear_predictor(data) + pt.dot(columns.to_numpy(), slopes), sigma, observed=data["y"])


def build_horseshoe(data: pd.DataFrame) -> None:
    sigma, local = pm.HalfNormal("sigma", 1), pm.HalfCauchy("horseshoe_lambda", 1, shape=data.shape[1] - 1)
    variances = (sigma * pm.HalfCauchy("horseshoe_tau", 0.1) * local) ** 2
    slab = pm.InverseGamma("horseshoe_slab", 2, 2) * 4 * data["y"].var(ddof=0)
    observe_wide(data, pt.sqrt(slab * variances / (slab + variances)), sigma)


def build_r2d2(data: pd.DataFrame) -> None:
    sigma, r2 = pm.HalfNormal("sigma", 1), pm.Beta("r2d2_R2", 1, 1)
    fractions = pm.Dirichlet("fractions_raw", np.full(data.shape[1] - 1, 0.5))
    observe_wide(data, sigma * pt.sqrt(fractions * r2 / (1 - r2)), sigma)


def build_te(data: pd.DataFrame) -> None:
    """The basis and penalties are data, which a PyMC user would also take from a library."""
    name, model = "te(wind, temperature)", bf.model(CASES["te"].formula, data).resolved
    penalties = np.array(model.likelihoods[0].terms[-1].index.penalties)  # type: ignore[union-attr]
    # nutpie splits at commas the names of dimensions, which would otherwise follow from `name`.
    pm.modelcontext(None).add_coords({"margin": range(2), "column": range(len(penalties))})
    linear_precisions = (
        ~penalties.any(axis=1) / model.parameters[f"{name}_linear_sigma"].priors[0].numbers[0] ** 2
    )
    precisions = pt.dot(penalties, pm.HalfNormal(f"{name}_sigma", 1, dims="margin") ** -2) + linear_precisions
    weights = pm.Normal("weights_raw", shape=len(penalties)) / pt.sqrt(precisions)
    surface = pt.dot(
        model.design_data[0].blocks[name].to_dense(),
        pm.Deterministic(f"{name}_weights", weights, dims="column"),
    )
    pm.Normal("y", add_linear_predictor(data) + surface, pm.HalfNormal("sigma", 1), observed=data["ozone"])


def build_peer_model(name: str, data: pd.DataFrame) -> pm.Model:
    build: Callable[[pd.DataFrame], None] = globals()[f"build_{name}"]
    with pm.Model() as model:
        build(data)
    return model
