"""Generative models of the structured kinds, for `calibration.py`.

Each design draws its parameters from `truth`, which records them with their priors. It returns the formula,
the data and any further keywords of `bf.fit`, or None for data that it cannot fit.
"""

import numpy as np
import pandas as pd
from scipy import integrate, interpolate, special, stats

import bayesform as bf

X = np.linspace(-1, 1, 40)
GROUP = np.arange(40) % 5
TIMES = np.cumsum(np.tile([1, 2, 1, 4, 1], 4))
DESIGNS = {}


class Truth:
    """`values` has the true values by label in the summary, and `priors` their priors by name."""

    def __init__(self, rng):
        self.rng, self.values, self.priors = rng, {}, {}

    def record(self, label, value, prior=None):
        self.values[label] = value
        self.priors |= {label: prior} if prior else {}
        return value

    def draw_normal(self, name, mean=0.0, sd=0.5):
        return self.record(name, self.rng.normal(mean, sd), f"Normal({mean}, {sd})")

    def draw_scale(self, name, sd=0.5):
        return self.record(name, abs(self.rng.normal(0, sd)), f"HalfNormal({sd})")

    def draw_noise_scale(self, name="sigma"):
        return self.record(name, self.rng.gamma(6, 1 / 12), "Gamma(6, 12)")

    def draw_line(self, prefix="", mean=0.0):
        return self.draw_normal(f"{prefix}Intercept", mean) + self.draw_normal(f"{prefix}x") * X

    def draw_correlations(self, size):
        """LKJ(2) is the correlation matrix of a Wishart with 3 + `size` degrees of freedom."""
        vectors = self.rng.normal(size=(size, size + 3))
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors @ vectors.T


def register_design(function):
    DESIGNS[function.__name__.removeprefix("simulate_")] = function
    return function


def build_frame(**columns):
    return pd.DataFrame({"x": X, "g": GROUP} | columns)


def sample_autoregression(rng, rho, sigma):
    """At TIMES, from the dense covariance."""
    covariance = sigma**2 / (1 - rho**2) * rho ** np.abs(TIMES[:, None] - TIMES)
    return np.linalg.cholesky(covariance) @ rng.normal(size=len(TIMES))


@register_design
def simulate_random_walk(truth, rng):
    path = np.cumsum(rng.normal(0, truth.draw_scale("rw(t)_sigma", 0.3) * np.sqrt(np.diff(TIMES, prepend=0))))
    truth.record(f"rw(t)[{TIMES[7]}]", path[7])
    y = rng.normal(truth.draw_line() + np.tile(path, 2), truth.draw_noise_scale())
    return "y ~ x + rw(t)", build_frame(t=np.tile(TIMES, 2), y=y), {}


@register_design
def simulate_second_order_walk(truth, rng):
    sigma, gaps = truth.draw_scale("rw(t)_sigma", 0.01), np.diff(TIMES)
    truth.priors["rw(t)_slope_sigma"] = 0.03
    variances = np.append(0.03**2 + sigma**2 * gaps.sum(), sigma**2 * (gaps[1:] + gaps[:-1]) / 2)
    path = np.cumsum([rng.normal(0, sigma), *np.cumsum(rng.normal(0, np.sqrt(variances))) * gaps])
    truth.record(f"rw(t)[{TIMES[-1]}]", path[-1])
    y = rng.poisson(np.exp(truth.draw_line(mean=2) + np.tile(path, 2)))
    return "y ~ x + rw(t, order=2)", build_frame(t=np.tile(TIMES, 2), y=y), {"family": "poisson"}


@register_design
def simulate_latent_autoregression(truth, rng):
    rho = truth.record("ar(t)_rho", rng.uniform(-0.9, 0.9), "Uniform(-0.9, 0.9)")
    path = sample_autoregression(rng, rho, truth.draw_scale("ar(t)_sigma"))
    truth.record(f"ar(t)[{TIMES[3]}]", path[3])
    y = rng.poisson(np.exp(truth.draw_line(mean=1.5) + np.tile(path, 2)))
    return "y ~ x + ar(t)", build_frame(t=np.tile(TIMES, 2), y=y), {"family": "poisson"}


@register_design
def simulate_residual_autoregression(truth, rng):
    """Two series, with gaps."""
    rho = truth.record("ar(t)_rho", rng.uniform(-0.9, 0.9), "Uniform(-0.9, 0.9)")
    sigma = truth.draw_noise_scale()
    y = truth.draw_line() + np.ravel([sample_autoregression(rng, rho, sigma) for _ in range(2)])
    return "y ~ x + ar(t, by=g)", build_frame(t=np.tile(TIMES, 2), g=np.arange(40) // 20, y=y), {}


@register_design
def simulate_two_lags(truth, rng):
    """The partial autocorrelations are uniform."""
    first, second = rng.uniform(-1, 1, 2)
    lags = [truth.record("ar(t)_rho[1]", first * (1 - second)), truth.record("ar(t)_rho[2]", second)]
    sigma = truth.draw_noise_scale()
    series = [rng.normal(0, sigma / np.sqrt((1 - first**2) * (1 - second**2)))]
    series.append(rng.normal(first * series[0], sigma / np.sqrt(1 - second**2)))
    while len(series) < 40:
        series.append(rng.normal(lags[0] * series[-1] + lags[1] * series[-2], sigma))
    return "y ~ x + ar(t, p=2)", build_frame(t=np.arange(40), y=truth.draw_line() + series), {}


@register_design
def simulate_areal_effect(truth, rng):
    """A ring of 12 regions with one chord, a chain of 7, and an island."""
    edges = [*((k, (k + 1) % 12) for k in range(12)), (0, 5), *((k, k + 1) for k in range(12, 18))]
    adjacency = np.zeros((20, 20))
    adjacency[*zip(*edges, strict=True)] = 1
    adjacency += adjacency.T
    sigma, rho = truth.draw_scale("car(region)_sigma"), truth.record("car(region)_rho", rng.random())
    covariance = np.eye(20)
    for part in (slice(0, 12), slice(12, 19)):
        spatial = np.linalg.pinv(np.diag(adjacency[part].sum(axis=1)) - adjacency[part, part], hermitian=True)
        covariance[part, part] = (1 - rho) * covariance[part, part] + rho * spatial / stats.gmean(
            np.diag(spatial)
        )
    effects = sigma * np.linalg.cholesky(covariance) @ rng.normal(size=20)
    truth.values |= {f"car(region)[{k}]": effects[k] for k in (0, 18, 19)}
    y = rng.poisson(np.exp(truth.draw_line(mean=2) + np.tile(effects, 2)))
    options = {"family": "poisson", "extra_data": {"W": pd.DataFrame(adjacency)}}
    return "y ~ x + car(region, adjacency=W)", build_frame(region=np.arange(40) % 20, y=y), options


@register_design
def simulate_known_covariance(truth, rng):
    covariance = 0.8 ** np.abs(TIMES[:, None] - TIMES)
    effects = truth.draw_scale("1|g_sigma", 1) * np.linalg.cholesky(covariance) @ rng.normal(size=20)
    truth.record("1|g[4]", effects[4])
    y = rng.normal(truth.draw_line() + np.tile(effects, 2), truth.draw_noise_scale())
    options = {"extra_data": {"A": pd.DataFrame(covariance)}}
    return "y ~ x + (1 | gr(g, cov=A))", build_frame(g=np.arange(40) % 20, y=y), options


@register_design
def simulate_careers(truth, rng):
    """Each of 40 players appears in 4 consecutive seasons of 23."""
    player, age = np.divmod(np.arange(160), 4)
    season, mean = player // 2 + age, truth.draw_normal("Intercept", 3)
    for name, codes in (("player", player), ("season", season)):
        effects = rng.normal(0, truth.draw_noise_scale(f"1|{name}_sigma"), codes.max() + 1)
        truth.record(f"1|{name}[0]", effects[0])
        mean += effects[codes]
    data = pd.DataFrame({"player": player, "season": season, "y": rng.poisson(np.exp(mean))})
    return "y ~ (1|player) + (1|season)", data, {"family": "poisson"}


@register_design
def simulate_nonlinear_curve(truth, rng):
    level = truth.draw_normal("a_Intercept", 3) + rng.normal(0, truth.draw_scale("a_1|g_sigma"), 5)[GROUP]
    y = rng.normal(level * np.exp(truth.draw_normal("b_Intercept") * X), truth.draw_noise_scale())
    return ["y ~ a * exp(b * x)", "a ~ (1|g)", "b ~ 1"], build_frame(y=y), {"nonlinear": True}


@register_design
def simulate_item_response(truth, rng):
    person, item = np.divmod(np.arange(240), 6)
    ability = rng.normal(size=40)
    truth.record("ability_1|person[0]", ability[0])
    truth.priors["ability_1|person_sigma"] = 1
    slope, easiness = (
        truth.draw_normal(f"{name}_Intercept", 0, sd)
        + rng.normal(0, truth.draw_scale(f"{name}_1|item_sigma", sd), 6)
        for name, sd in (("slope", 0.3), ("easiness", 1))
    )
    y = rng.binomial(1, special.expit(np.exp(slope[item]) * ability[person] + easiness[item]))
    formula = [
        "y ~ exp(slope) * ability + easiness",
        "ability ~ 0 + (1|person)",
        "slope + easiness ~ (1|item)",
    ]
    data = pd.DataFrame({"person": person, "item": item, "y": y})
    return formula, data, {"nonlinear": True, "family": "bernoulli"}


@register_design
def simulate_residual_correlation(truth, rng):
    correlations = truth.draw_correlations(3)
    truth.values |= {"residual_corr[u, v]": correlations[0, 1], "residual_corr[v, w]": correlations[1, 2]}
    noise = np.linalg.cholesky(correlations) @ rng.normal(size=(3, 40))
    responses = {
        name: truth.draw_line(f"{name}_") + truth.draw_noise_scale(f"{name}_sigma") * row
        for name, row in zip("uvw", noise, strict=True)
    }
    return "mvbind(u, v, w) ~ x", build_frame(**responses).head(12), {"residual_correlation": True}


@register_design
def simulate_multivariate_t(truth, rng):
    correlations, nu = truth.draw_correlations(2), truth.record("nu", rng.gamma(4), "Gamma(4, 1)")
    truth.record("residual_corr[u, v]", correlations[0, 1])
    noise = stats.multivariate_t(shape=correlations, df=nu).rvs(40, random_state=rng).T
    u, v = (
        truth.draw_line(f"{name}_") + truth.draw_noise_scale(f"{name}_sigma") * row
        for name, row in zip("uv", noise, strict=True)
    )
    return "mvbind(u, v) ~ x", build_frame(u=u, v=v), {"residual_correlation": True, "family": "t"}


@register_design
def simulate_shared_id(truth, rng):
    correlations = truth.draw_correlations(2)
    truth.record("g_corr[u_Intercept, v_Intercept]", correlations[0, 1])
    first, second = (np.linalg.cholesky(correlations) @ rng.normal(size=(2, 10))).repeat(4, axis=1)
    u = rng.normal(
        truth.draw_line("u_") + truth.draw_scale("u_1|g_sigma") * first, truth.draw_noise_scale("u_sigma")
    )
    v = rng.poisson(np.exp(truth.draw_line("v_", 1.5) + truth.draw_scale("v_1|g_sigma") * second))
    data = build_frame(g=np.arange(40) // 4, u=u, v=v)
    return ["u ~ x + (1|p|g)", "v ~ x + (1|p|g)"], data, {"family": {"v": "poisson"}}


@register_design
def simulate_missing_values(truth, rng):
    """Values are missing at random, given y."""
    z = rng.normal(truth.draw_line("z_"), truth.draw_noise_scale("z_sigma"))
    mean = truth.draw_normal("y_Intercept") + truth.draw_normal("y_mi(z)", 0, 1) * z
    y = rng.normal(mean, truth.draw_noise_scale("y_sigma"))
    data = build_frame(y=y, z=z).sort_values("y", ascending=False, ignore_index=True)
    truth.record("z_missing[0]", data.loc[0, "z"])
    data.loc[:11, "z"] = np.nan
    return ["y ~ mi(z)", "mi(z) ~ x"], data, {}


@register_design
def simulate_measurement_error(truth, rng):
    z = rng.normal(truth.draw_normal("z_true_mu"), truth.draw_noise_scale("z_true_sigma"), 40)
    truth.record("z_true[0]", z[0])
    y = rng.normal(
        truth.draw_normal("Intercept") + truth.draw_normal("me(z, 0.3)", 0, 1) * z, truth.draw_noise_scale()
    )
    return "y ~ me(z, 0.3)", build_frame(y=y, z=rng.normal(z, 0.3)), {}


@register_design
def simulate_gaps_with_error(truth, rng):
    z = rng.normal(truth.draw_line("z_"), truth.draw_noise_scale("z_sigma"))
    truth.values |= {"z_true[0]": z[0], "z_true[1]": z[1]}
    y = rng.poisson(np.exp(truth.draw_normal("y_Intercept", 1) + truth.draw_normal("y_mi(z)") * z))
    data = build_frame(y=y, z=np.where(GROUP == 0, np.nan, rng.normal(z, 0.2)))
    return ["y ~ mi(z)", "mi(z, 0.2) ~ x"], data, {"family": {"y": "poisson"}}


@register_design
def simulate_mixture(truth, rng):
    means = np.sort(rng.normal(0, 2, 2))
    for number, mean in enumerate(means, 1):
        truth.record(f"mu{number}_Intercept", mean, "Normal(0, 2)")
    scales = np.array([truth.draw_noise_scale(name) for name in ("sigma1", "sigma2")])
    truth.priors["theta"] = "Dirichlet(4)"
    component = 1 * (rng.random(40) > truth.record("theta[1]", rng.beta(4, 4)))
    data = build_frame(y=rng.normal(means[component], scales[component]))
    return "y ~ 1", data, {"family": "mixture(gaussian, gaussian)"}


def draw_thresholds(truth, rng):
    truth.priors["threshold"] = "Normal(0, 0.7)"
    return np.array([truth.record(f"threshold[{k}]", rng.normal(0, 0.7)) for k in range(2)])


@register_design
def simulate_category_effects(truth, rng):
    slopes = np.array([truth.draw_normal(f"cs{number}_x") for number in (1, 2)])
    logits = np.insert(np.cumsum(np.outer(X, slopes) - draw_thresholds(truth, rng), axis=1), 0, 0, axis=1)
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return ("y ~ cs(x)", build_frame(y=y), {"family": "acat"}) if len(set(y)) == 3 else None


@register_design
def simulate_discrimination(truth, rng):
    z = GROUP / 2 - 1
    margins = (truth.draw_normal("x", 0, 1) * X)[:, None] - draw_thresholds(truth, rng)
    continues = rng.random((40, 2)) < special.expit(
        np.exp(truth.draw_normal("disc_z") * z)[:, None] * margins
    )
    y = continues.cumprod(axis=1).sum(axis=1)
    return (["y ~ x", "disc ~ z"], build_frame(y=y, z=z), {"family": "cratio"}) if len(set(y)) == 3 else None


@register_design
def simulate_cox(truth, rng):
    """Every row is censored by the last knot, 3."""
    knots, grid = np.array([0, 0, 0, 0, 1, 3, 3, 3, 3.0]), np.linspace(0, 3, 3001)
    weights = rng.dirichlet(np.ones(5))
    truth.values |= {"baseline[1]": weights[0], "baseline[5]": weights[4]}
    hazard = interpolate.BSpline(knots, weights * 4 / (knots[4:] - knots[:-4]), 3)(grid)
    targets = rng.exponential(np.exp(-truth.draw_line(mean=0.5)))
    times = np.interp(targets, integrate.cumulative_trapezoid(hazard, grid, initial=0), grid)
    data = build_frame(time=times, died=times < 3)
    return "censored(time, event=died) ~ x", data, {"family": "cox(knots=[1, 3])"}


@register_design
def simulate_shifted_lognormal(truth, rng):
    shift = truth.record("ndt", rng.uniform(0, 0.5))
    y = shift + rng.lognormal(truth.draw_line(mean=-1), truth.draw_noise_scale())
    return "y ~ x", build_frame(y=y), {"family": f"shifted_lognormal(max_ndt={min(y.min(), 0.5)})"}


def build_wide_design(truth, rng, scales):
    """The formula, the columns, and the linear predictor."""
    names = [f"x{k}" for k in range(len(scales))]
    columns, slopes = (
        pd.DataFrame(stats.zscore(rng.normal(size=(40, len(names)))), columns=names),
        rng.normal(0, scales),
    )
    truth.values |= {"x0": slopes[0], "x1": slopes[1]}
    return "y ~ " + " + ".join(names), columns, truth.draw_normal("Intercept") + columns @ slopes


@register_design
def simulate_horseshoe(truth, rng):
    truth.priors["common"] = "Horseshoe(scale_global=0.2)"
    scales = truth.record("horseshoe_tau", abs(0.2 * rng.standard_cauchy())) * np.abs(rng.standard_cauchy(6))
    slab = 4 * truth.record("horseshoe_slab", 2 / rng.gamma(2))
    formula, data, eta = build_wide_design(truth, rng, (1 / slab + scales**-2) ** -0.5)
    return formula, data.assign(y=rng.binomial(1, special.expit(eta))), {"family": "bernoulli"}


@register_design
def simulate_r2d2(truth, rng):
    truth.priors["common"] = "R2D2(prec_R2=4)"
    r2, sigma = truth.record("r2d2_R2", rng.beta(2, 2)), truth.draw_noise_scale()
    formula, data, eta = build_wide_design(
        truth, rng, sigma * np.sqrt(rng.dirichlet([0.5] * 6) * r2 / (1 - r2))
    )
    return formula, data.assign(y=rng.normal(eta, sigma)), {}


@register_design
def simulate_tensor_product(truth, rng):
    """The basis and its penalties depend on the predictors alone."""
    name, data = "te(x, z, k=4)", build_frame(z=rng.random(40), y=rng.normal(size=40))
    model = bf.model(f"y ~ {name}", data).resolved
    penalties = np.array(model.terms[-1].index.penalties)
    scales = np.array([truth.record(f"{name}_sigma[{column}]", rng.gamma(3, 0.2)) for column in "xz"])
    truth.priors |= {f"{name}_sigma": "Gamma(3, 5)", f"{name}_linear_sigma": 1}
    weights = rng.normal(0, (penalties @ scales**-2 + ~penalties.any(axis=1)) ** -0.5)
    truth.record(f"{name}_weights[9]", weights[9])
    mean = truth.draw_normal("Intercept") + model.design_data[0].blocks[name].to_dense() @ weights
    return f"y ~ {name}", data.assign(y=rng.normal(mean, truth.draw_noise_scale())), {}


@register_design
def simulate_monotonic_interaction(truth, rng):
    mean = truth.draw_line()
    for name, column in (("mo(g)", 1), ("mo(g):x", X)):
        fractions = rng.dirichlet(np.ones(4))
        truth.values |= {f"{name}_simplex[1]": fractions[0], f"{name}_simplex[4]": fractions[3]}
        mean += truth.draw_normal(name) * 4 * np.append(0, fractions.cumsum())[GROUP] * column
    return "y ~ mo(g) * x", build_frame(y=rng.normal(mean, truth.draw_noise_scale())), {}
