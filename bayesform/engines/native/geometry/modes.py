"""Searching for further modes, where the posterior can have several."""

from collections.abc import Iterator

import numpy as np

from bayesform.distributions.expressions import simplify_expression
from bayesform.distributions.support import Support
from bayesform.engines.native.density.posterior import PosteriorDensity
from bayesform.engines.native.geometry.averaging import needs_averaging
from bayesform.engines.native.geometry.curvature import Curvature
from bayesform.engines.native.geometry.laplace import Mode, approximate_posterior
from bayesform.models.definition import Likelihood
from bayesform.terms.parameter_builder import Role
from bayesform.utils.progress import Progress

# Distances of the starts from the first mode, in sds of the posterior that one row would give.
START_RADII = (0.3, 0.6, 1.0, 2.0, 4.0, 10.0, 30.0, 100.0)
UNEQUAL_START_PAIRS = 4
OPTIMIZER_OPTIONS = {"maxfun": 150, "ftol": 1e-7}
# A log-density that applies one of these to both the response and its location may not be concave.
NONCONCAVE_FUNCTIONS = ("log", "log1p", "logaddexp", "sin", "cos")
HEAVY_TAILED_PRIORS = ("StudentT", "Cauchy", "HalfStudentT", "HalfCauchy", "LogNormal")
MAX_MODES = 6
# A mode matters if it has this fraction of the largest one's mass.
MIN_RELATIVE_MASS = 0.01
# Optima this far below the best are not worth an estimate of their mass.
MAX_DENSITY_DROP = 25.0
# Optima closer than this many posterior sds are one.
MIN_SEPARATION, AUXILIARY_SD = 2.0, 0.3


def find_modes(density: PosteriorDensity, progress: Progress) -> list[Mode]:
    """The modes that matter, the largest first."""
    modes = [approximate_posterior(density, progress)]
    if (curvature := modes[0].curvature) is None or not _may_be_multimodal(density):
        return modes
    with np.errstate(all="ignore"):
        optima = list(_iterate_optima(density, curvature))
    # An averaged search stops short of the joint optimum uphill of it, which is still the same mode.
    visited = [point for _, point in optima[:1] if needs_averaging(modes[0].whitening)]
    optima.sort(key=lambda optimum: -optimum[0])
    for value, point in optima:
        if value < optima[0][0] - MAX_DENSITY_DROP or len(modes) == MAX_MODES:
            break
        is_new = all(_are_separate(modes[0], point, other) for other in visited)
        if is_new and all(_are_separate(mode, point) for mode in modes):
            visited.append(point)
            candidate = approximate_posterior(density, progress, point)
            if candidate.curvature and all(_are_separate(mode, candidate.curvature.point) for mode in modes):
                modes.append(candidate)
    modes.sort(key=lambda mode: -mode.log_mass)
    return [mode for mode in modes if mode.log_mass >= modes[0].log_mass + np.log(MIN_RELATIVE_MASS)]


def _may_be_multimodal(density: PosteriorDensity) -> bool:
    model = density.layout.model
    coefficients = (parameter for parameter in model.reported if parameter.role == Role.COEFFICIENT)
    if not model.is_linear or any(
        prior.name in HEAVY_TAILED_PRIORS for parameter in coefficients for prior in parameter.distinct_priors
    ):
        return True
    return not density.is_quadratic and not all(map(_is_concave, model.likelihoods))


def _is_concave(likelihood: Likelihood) -> bool:
    """Whether its form shows the log-likelihood to be concave in the coefficients of the mean."""
    family = likelihood.family
    if family.has_categories:
        return True
    if family.support == Support.REAL and likelihood.predictors[0].link != "identity":
        return False
    nodes = simplify_expression(family.distribution.get_expression("log_density")).walk()
    return not any(
        node.calls(*NONCONCAVE_FUNCTIONS) and {"y", family.parent} <= set(node.names()) for node in nodes
    )


def _are_separate(mode: Mode, point: np.ndarray, other: np.ndarray | None = None) -> bool:
    """Whether `point` is far from `other`, by default the mode's own point, in the mode's sds."""
    assert mode.curvature is not None
    layout, basis = mode.whitening.layout, mode.curvature.basis
    difference = point - (mode.curvature.point if other is None else other)
    dense = difference[layout.hyperparameter_count :][: layout.dense_count]
    distances = np.append(np.linalg.solve(basis.T, dense), difference[layout.auxiliary_slots] / AUXILIARY_SD)
    return bool(np.abs(distances).max(initial=0) > MIN_SEPARATION)


def _iterate_optima(density: PosteriorDensity, curvature: Curvature) -> Iterator[tuple[float, np.ndarray]]:
    """Local maxima in the auxiliaries and the dense block, the first from `curvature.point` itself.

    Group effects and their scales are held.
    """
    from scipy.optimize import minimize

    layout, rng = density.layout, np.random.default_rng(0)
    auxiliaries, first, count = layout.auxiliary_slots, layout.hyperparameter_count, layout.dense_count
    # In these directions a unit is about what one row would leave uncertain.
    directions = np.zeros((len(auxiliaries) + count, layout.size))
    directions[range(len(auxiliaries)), auxiliaries] = 1.0
    directions[len(auxiliaries) :, first : first + count] = curvature.basis * np.sqrt(density.row_count)

    def maximize(start: np.ndarray, held: int = 0, weights: tuple[float, float] = (1.0, 1.0)) -> np.ndarray:
        """The first `held` coordinates stay. `weights` are the likelihood's and the prior's."""
        origin, free = curvature.point + start[:held] @ directions[:held], directions[held:]
        with density.reweight(*weights) as program:

            def compute_loss(x: np.ndarray) -> tuple[float, np.ndarray]:
                value, gradient = program.run(origin + x @ free)
                return (-value, -free @ gradient) if np.isfinite(value) else (1e100, np.zeros_like(x))

            result = minimize(
                compute_loss, start[held:], jac=True, method="L-BFGS-B", options=OPTIMIZER_OPTIONS
            )
        return np.append(start[:held], result.x)

    if not count:
        return
    # A conflict between heavy-tailed priors and the data gives a mode near each.
    zeros = np.zeros(len(directions))
    starts = [zeros]
    starts += [maximize(zeros, 0, weights) for weights in ((1.0, 1e-3), (1e-3 / density.row_count, 1.0))]
    for radius in START_RADII:
        # With a small scale, a robust likelihood follows the rows near the start and ignores the others.
        offset = radius * rng.standard_normal(count) / np.sqrt(count) if count > 1 else np.array([radius])
        for sign in (-1, 1):
            start = np.append(-rng.uniform(2, 4, len(auxiliaries)), sign * offset)
            starts.append(maximize(start, len(auxiliaries)) if auxiliaries else start)
    # A mixture's modes differ in which component is the wider, so these start from unequal auxiliaries.
    initial = np.linalg.lstsq(directions.T, layout.initial_value - curvature.point)[0]
    for _ in range(UNEQUAL_START_PAIRS * (len(auxiliaries) > 1)):
        offset = np.append(rng.standard_normal(len(auxiliaries)), np.zeros(count))
        starts += [maximize(initial + sign * offset, len(auxiliaries)) for sign in (-1, 1)]
    for start in starts:
        point = curvature.point + maximize(start) @ directions
        if np.isfinite(value := density.program.run(point)[0]):
            yield value, point
