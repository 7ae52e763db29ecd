"""The observed responses, as dots under an effects panel."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesform.data.levels import format_level
from bayesform.outputs.drawing.chart import GRAY, Dots, Panel, get_color, shorten_text
from bayesform.outputs.general.scenarios import Scenarios
from bayesform.plots.selection import subsample_rows
from bayesform.prediction.api import compute_prediction_draws
from bayesform.prediction.posterior import Posterior

MAX_POINTS = 2000
EXPOSURE_DRAWS = 20
JITTER = 0.3


def add_observations(panel: Panel, posterior: Posterior, scenarios: Scenarios, is_curve: bool) -> Panel:
    """A dot takes the color of its series, or gray if its row is in none."""
    subsample = subsample_rows(posterior, MAX_POINTS)
    frame, y = subsample.model.rows().frame, _compute_unit_responses(subsample, scenarios)
    first, *second = scenarios.grid.columns
    if is_curve:
        x = frame[first].to_numpy(float)
    else:
        rows = {label: position for position, label in (panel.y.ticks or {}).items()}
        positions = np.array([rows.get(shorten_text(format_level(value)), np.nan) for value in frame[first]])
        x, y = y, positions + np.random.default_rng(posterior.seed).uniform(-JITTER, JITTER, len(y))
    series = np.full(len(y), -1)
    for name in second:
        series = pd.Index(scenarios.grid[name].unique()).get_indexer(pd.Index(frame[name].to_numpy()))
    is_drawn = np.isfinite(x) & np.isfinite(y)
    opacity = float(np.clip(8 / np.sqrt(len(y)), 0.2, 0.5))
    dots = [
        Dots(x[mask], y[mask], GRAY if index < 0 else get_color(index), 3, opacity)
        for index in np.unique(series[is_drawn]).tolist()
        for mask in [is_drawn & (series == index)]
    ]
    height = panel.height if is_curve else 1.5 * panel.height
    return replace(panel, marks=[*dots, *panel.marks], x=replace(panel.x, limits=None), height=height)


def _compute_unit_responses(posterior: Posterior, scenarios: Scenarios) -> np.ndarray:
    """For one unit of exposure or one trial, as the curve is. NaN for censored rows and zero weights."""
    training = posterior.model.training_data
    y = np.where(training.weights > 0, training.response_data.y, np.nan)
    if training.response_data.censored is not None:
        y[training.response_data.censored] = np.nan
    if not scenarios.unit_exposure:
        return y
    actual = posterior.thin_draws(EXPOSURE_DRAWS)
    unit = replace(actual, model=replace(scenarios.predictand.model, frame=posterior.model.frame, table=None))
    actual_mean, unit_mean = (compute_prediction_draws(each)[1].mean(axis=1) for each in (actual, unit))
    return y * unit_mean / np.where(actual_mean > 0, actual_mean, np.nan)
