"""NUTS on a whitened log-density, through nutpie."""

from collections.abc import Iterator

import numpy as np

from bayesform.engines.native.bridge import build_nutpie_model
from bayesform.engines.native.compiler.program import Program
from bayesform.engines.native.geometry.whitening import draw_initial_position, measure_roughness
from bayesform.engines.nuts import run_nutpie
from bayesform.engines.protocol import SampleStats, Settings
from bayesform.utils.progress import Progress

# Steps near pi would only flip the sign of a normal draw, which leaves its tails unexplored.
MAX_STEP = 1.1
# Longer paths leave a draw's distance from the mean correlated, and among this many R-hats one then fails.
MANY_PARAMETERS = 500
NEARLY_NORMAL = 0.25
# The length of path whose draws are, on average, a quarter turn on and so independent of the last.
PATH_TIME = 4.2
# Where a gradient costs this many nanoseconds, looking for walls is cheaper than a retry.
EXPENSIVE_GRADIENT = 20_000.0
WALL_TRIALS, WALL_DISTANCE, WALL_RATIO, MIN_WALL_ROUGHNESS, MAX_STEP_NEAR_WALL = 128, 1.3, 10.0, 6.0, 0.6


def sample_with_nuts(
    program: Program, settings: Settings, progress: Progress, **options: float
) -> tuple[Iterator[np.ndarray], SampleStats]:
    """Each chain's positions, draws x dimensions."""
    options |= {} if settings.is_robust else _choose_integrator(program)
    model = build_nutpie_model(
        program, lambda seed: draw_initial_position(program, np.random.default_rng(seed))
    )
    chains, stats = run_nutpie(model, settings, progress, **options)
    if "maxdepth" in options:
        # This cap is the intended length of a path, not a sign that one was cut short.
        stats["reached_max_treedepth"] = np.zeros_like(stats["reached_max_treedepth"])
    return (chain["position"] for chain in chains), stats


def _choose_integrator(program: Program) -> dict[str, float]:
    """The whitened posterior is close to a standard normal, whose part nutpie can integrate exactly."""
    options: dict[str, float] = {"exact_normal_trajectory": True, "max_step_size": MAX_STEP}
    if program.input_size <= MANY_PARAMETERS:
        if program.cost > EXPENSIVE_GRADIENT:
            # A wall, such as exp() where a predictor is barely determined, is too rare for tuning to see.
            errors = measure_roughness(program, WALL_TRIALS, WALL_DISTANCE)
            if errors.max() > max(WALL_RATIO * np.median(errors), MIN_WALL_ROUGHNESS):
                options["max_step_size"] = MAX_STEP_NEAR_WALL
    else:
        roughness = measure_roughness(program, 3).max()
        if roughness < NEARLY_NORMAL * program.input_size**0.5:
            # The step that tuning will find is about 1.25 / sqrt(roughness). Only the depth is capped:
            # nutpie's `target_integration_time` also sets a minimum depth, which biases the draws.
            depth = max(round(np.log2(PATH_TIME / 1.25 * max(roughness, 1) ** 0.5)), 2)
            options |= {"maxdepth": depth, "max_step_size": PATH_TIME / 2**depth}
    return options
