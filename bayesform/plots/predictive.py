"""The data beside data sets simulated from the model, in the form that suits the response."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from bayesform.models.definition import ResolvedModel
from bayesform.outputs.context import OutputContext
from bayesform.outputs.drawing.chart import (
    BLUE,
    GRAY,
    INK,
    PALE,
    Chart,
    Dots,
    Lines,
    Mark,
    Panel,
    Scale,
    build_band,
    build_log_scale,
    build_row_scale,
    build_steps,
    build_vertical_lines,
)  # fmt: skip
from bayesform.outputs.general.counted_rows import expand_counted_rows
from bayesform.outputs.options import Seed
from bayesform.outputs.registry import register_plot
from bayesform.plots.kaplan_meier import evaluate_kaplan_meier
from bayesform.plots.selection import require_data, subsample_rows
from bayesform.prediction.api import compute_prediction_draws
from bayesform.prediction.posterior import DrawsError, Posterior
from bayesform.prediction.prior import sample_prior
from bayesform.terms.response import ResponseData

REPLICATES = 100
MAX_ROWS = 5000
RANGE = (0.05, 0.95)
MAX_BINS = 25
MAX_GROUPS = 10
MAX_LINEAR_RATIO = 30


@dataclass(frozen=True)
class Replicated:
    """`simulated` is replicates x rows, then categories if there are any."""

    name: str
    observed: ResponseData
    weights: np.ndarray
    simulated: np.ndarray

    @property
    def is_censored(self) -> bool:
        return self.observed.censored is not None and bool(self.observed.censored.any())

    def count_categories(self, level_count: int) -> tuple[np.ndarray, np.ndarray]:
        """The observed and simulated responses, with a last axis of counts by category."""
        if self.observed.y.ndim > 1:
            return self.observed.y, self.simulated
        codes = np.arange(level_count)
        return self.observed.y[:, None] == codes, self.simulated[..., None] == codes

    def compute_fractions(self, codes: np.ndarray, count: int) -> np.ndarray:
        """The weighted fraction of rows with each code, for each data set. Other codes are not shown."""
        codes = np.where((codes < 0) | (codes > count), count, codes).astype(int)
        tallies = [np.bincount(each, self.weights, count + 1)[:count] for each in np.atleast_2d(codes)]
        return np.array(tallies) / self.weights.sum()


@register_plot(name="predictive_check")
def plot_predictive_check(context: OutputContext) -> Chart:
    require_data(context.posterior)
    posterior = expand_counted_rows(context.posterior)
    model, subsample = posterior.model, subsample_rows(posterior, MAX_ROWS).thin_draws(REPLICATES)
    data = _replicate_data(subsample)
    panels = _build_response_panels(data, model)
    if not data.is_censored and model.family.support != "angle":
        panels += _build_mean_panels(data, _predict_replicates(subsample, "mean"), model)
    caption = (
        f"The data beside {len(data.simulated)} data sets replicated from the fitted model. "
        "If it fits, about nine in ten of the observed values lie within the replicated range."
    ) + _format_subsample(data, model)
    return Chart("Predictive check", caption, panels, 2, {"observed": INK, "replicated (90%)": PALE})


@register_plot(name="prior_predictive")
def plot_prior_predictive(context: OutputContext, *, seed: Seed | None = None) -> Chart:
    """The data beside data sets simulated from the priors alone."""
    require_data(context.posterior)
    model = context.model
    prior = sample_prior(model, REPLICATES, context.posterior.resolve_seed(seed))
    data = _replicate_finite_data(subsample_rows(prior, MAX_ROWS))
    panels = _build_response_panels(data, model)
    if not (model.family.has_categories or data.is_censored or model.family.support in ("binary", "angle")):
        panels.append(_build_average_panel(data))
    caption = (
        f"The data beside {len(data.simulated)} data sets simulated from the priors alone. "
        "The simulations should cover all plausible data, and need not match these."
    ) + _format_subsample(data, model)
    if overflow_count := REPLICATES - len(data.simulated):
        caption += f" The priors are so wide that {overflow_count} more could not be simulated."
    return Chart(
        "Prior predictive check", caption, panels, 2, {"observed": INK, "from the priors (90%)": PALE}
    )


def _predict_replicates(posterior: Posterior, kind: str) -> np.ndarray:
    return np.swapaxes(compute_prediction_draws(posterior, kind=kind, as_sampled=True)[1], 0, 1)


def _replicate_data(posterior: Posterior) -> Replicated:
    training, simulated = posterior.model.training_data, _predict_replicates(posterior, "response")
    return Replicated(posterior.model.response.name, training.response_data, training.weights, simulated)


def _replicate_finite_data(prior: Posterior) -> Replicated:
    """Without the draws whose data overflow, as they can under a heavy-tailed family's priors."""
    try:
        return _replicate_data(prior)
    except DrawsError:
        replicates = []
        for index in range(prior.sample_count):
            draws = {name: values[:, index : index + 1] for name, values in prior.draws.items()}
            with suppress(DrawsError):
                replicates.append(_replicate_data(Posterior(prior.model, draws, prior.seed + index)))
        if len(replicates) < 2:
            raise
    return replace(replicates[0], simulated=np.concatenate([each.simulated for each in replicates]))


def _format_subsample(data: Replicated, model: ResolvedModel) -> str:
    count = len(data.weights)
    return f" Drawn for a random {count:,} of the {model.row_count:,} rows." * (count < model.row_count)


def _build_response_panels(data: Replicated, model: ResolvedModel) -> list[Panel]:
    """The distribution of the response, in the form that suits its support."""
    support, levels = model.family.support, model.response.levels
    if data.is_censored:
        return [_build_survival_panel(data)]
    if model.family.has_categories:
        y, simulated = data.count_categories(len(levels))
        total = data.weights @ y.sum(axis=1)
        title = f"{data.name} by category"
        return [_build_row_panel(title, levels, data.weights @ y / total, data.weights @ simulated / total)]
    if support == "binary":
        event = f"{data.name} = {model.response.event or 1}"
        return [_build_event_panel(data, event, data.observed.y == 1, data.simulated == 1)]
    if support in ("count", "trials") and np.quantile(data.observed.y, 0.99) < MAX_BINS:
        return [_build_rootogram(data)]
    return _build_histograms(data, support)


def _build_average_panel(data: Replicated) -> Panel:
    """The distribution function of each data set's mean, which shows a wide prior's orders of magnitude."""
    observed, means = (each @ data.weights / data.weights.sum() for each in (data.observed.y, data.simulated))
    means, x_scale = np.sort(means), Scale(f"mean {data.name}")
    if observed > 0 and means[0] >= 0 and means[-1] > MAX_LINEAR_RATIO * observed:
        means = np.maximum(means, np.min(means, where=means > 0, initial=observed))
        observed, means = np.log10(observed), np.log10(means)
        x_scale = build_log_scale(f"{x_scale.label} (log axis)", min(means[0], observed), means[-1])
    return _build_distribution_panel("The mean of each data set", observed, means, x_scale)


def _build_mean_panels(data: Replicated, expected: np.ndarray, model: ResolvedModel) -> list[Panel]:
    if not model.family.has_categories:
        label = "probability" if model.family.support == "binary" else f"mean {data.name}"
        return _build_calibration_panels(data.observed.y, data.simulated, expected, data.weights, label)
    level_count = len(model.response.levels)
    y, simulated = data.count_categories(level_count)
    simulated, expected = (each.reshape(len(simulated), -1) for each in (simulated, expected))
    label = "probability" if data.observed.y.ndim == 1 else "count"
    return _build_calibration_panels(y.ravel(), simulated, expected, data.weights.repeat(level_count), label)


def _build_row_panel(
    title: str, names: tuple[str, ...], observed: np.ndarray, simulated: np.ndarray
) -> Panel:
    rows = -np.arange(len(names))
    marks: list[Mark] = [
        Lines(np.quantile(simulated, RANGE, axis=0).T, rows[:, None], PALE, 9),
        Dots(observed, rows, INK),
    ]
    return Panel(title, marks, Scale("share"), build_row_scale(names), max(0.2 * len(names), 1.9))


def _build_event_panel(data: Replicated, event: str, observed: np.ndarray, simulated: np.ndarray) -> Panel:
    fraction, fractions = (each @ data.weights / data.weights.sum() for each in (observed, simulated))
    return _build_distribution_panel(f"Share of rows with {event}", fraction, fractions, Scale("share"))


def _build_distribution_panel(title: str, observed: float, replicated: np.ndarray, x_scale: Scale) -> Panel:
    marks: list[Mark] = [
        build_band(np.quantile(replicated, RANGE), np.zeros(1), np.ones(1), PALE, 0.8),
        Lines(np.sort(replicated), np.linspace(0, 1, len(replicated)), BLUE, 1.0),
        Lines(np.array([observed]), np.array([0, 1]), INK),
    ]
    return Panel(title, marks, x_scale, Scale("replicates below", limits=(0, 1)))


def _build_rootogram(data: Replicated) -> Panel:
    """A rootogram: on a square-root axis, rare counts are seen as well as common ones."""
    y = data.observed.y
    first = int(min(y.min(), np.quantile(data.simulated, 0.001)))
    last = int(np.clip(max(y.max(), np.quantile(data.simulated, 0.999)), first + 1, first + MAX_BINS))
    counts = np.arange(first, last + 1)
    observed, simulated = (
        data.compute_fractions(np.minimum(each, last) - first, len(counts)) for each in (y, data.simulated)
    )
    lower, upper = np.sqrt(np.quantile(simulated, RANGE, axis=0))
    marks: list[Mark] = [
        build_vertical_lines(counts, lower, upper, PALE, 7),
        Dots(counts, np.sqrt(observed[0]), INK, 4.5),
    ]
    ticks = {
        float(count): f"{count}" + "+" * bool(count == last) for count in counts[:: -(len(counts) // 11 + 1)]
    }
    top = max(upper.max() ** 2, observed.max())
    fractions = {
        fraction**0.5: f"{fraction:.0%}"
        for fraction in (0, 0.01, 0.05, 0.1, 0.25, 0.5, 1)
        if fraction <= 1.05 * top
    }
    x_scale = Scale(data.name, ticks, (first - 0.5, last + 0.5))
    return Panel("How often each count occurs", marks, x_scale, Scale("share (square-root axis)", fractions))


def _build_histograms(data: Replicated, support: str) -> list[Panel]:
    y, simulated, panels = data.observed.y, data.simulated, []
    if support == "nonnegative":
        panels.append(_build_event_panel(data, f"{data.name} = 0", y == 0, simulated == 0))
        if not y.any():
            return panels
        y, simulated = np.where(y > 0, y, np.nan), np.where(simulated > 0, simulated, np.nan)
    name, is_count = data.name, support in ("count", "trials")
    is_log = support in ("positive", "nonnegative") and np.nanmax(y) > 10 * np.nanmedian(y)
    # Wide priors simulate values that would put all the data in the first bin.
    if (is_count or support in ("positive", "nonnegative")) and (simulated > 10 * np.nanmax(y)).mean() > 0.01:
        is_log = True
        if is_count:
            name, y, simulated = f"1 + {name}", y + 1, simulated + 1
    if is_log:
        y, simulated = np.log10(y), np.log10(np.maximum(simulated, np.finfo(float).tiny))
    known = [each[np.isfinite(each)] for each in (y, simulated[:: len(simulated) // 10 + 1])]
    ends = [
        np.quantile(each, [0.002, 0.998] if each is known[0] else [0.01, 0.99]) for each in known if len(each)
    ]
    low, high, bins = np.min(ends), np.max(ends), int(np.clip(np.sqrt(len(known[0])), 6, MAX_BINS))
    width = (high - low) * 1.000001 / bins or 1.0
    if is_count and not is_log:
        # Equal numbers of whole values in each bin, or the outline would be a comb.
        low, width = np.floor(low) - 0.5, np.ceil(width + 1 / bins)
    observed, replicated = (
        data.compute_fractions(np.nan_to_num(np.floor((each - low) / width), nan=-1), bins)
        for each in (y, simulated)
    )
    x, outline, lower, upper = build_steps(
        low + width * np.arange(bins + 1), observed[0], *np.quantile(replicated, RANGE, axis=0)
    )
    scale = build_log_scale(f"{name} (log axis)", x[0], x[-1]) if is_log else Scale(name)
    marks: list[Mark] = [build_band(x, lower, upper, PALE, 1.0), Lines(x, outline, INK, 1.2)]
    title = "Distribution" + " above zero" * (support == "nonnegative")
    return [*panels, Panel(title, marks, scale, Scale("share of rows"))]


def _build_survival_panel(data: Replicated) -> Panel:
    """Replicates are not censored, so they are set against what the data say of the uncensored response."""
    y, weights, censored = data.observed.y, data.weights, data.observed.censored
    assert censored is not None and data.observed.interval is not None
    start, end = (np.where(censored, bound, y) for bound in data.observed.interval)
    grid = np.linspace(y.min(), np.max(end, where=np.isfinite(end), initial=y.max()), 100)

    def compute_survival(values: np.ndarray) -> np.ndarray:
        return 1 - data.compute_fractions(np.searchsorted(grid, values), len(grid)).cumsum(axis=1)

    lower, upper = np.quantile(compute_survival(data.simulated), RANGE, axis=0)
    if np.isposinf(end[censored]).all():
        title, curves = "Kaplan-Meier curve", evaluate_kaplan_meier(y, ~censored, weights, grid)
    else:
        title, curves = (
            "Bounds set by the censored data",
            np.vstack([compute_survival(start), compute_survival(end)]),
        )
    marks: list[Mark] = [build_band(grid, lower, upper, PALE, 1.0), Lines(grid, curves, INK, 1.2)]
    return Panel(title, marks, Scale(data.name), Scale("share above", limits=(0, 1.02)), 2.4)


def _build_calibration_panels(
    y: np.ndarray, simulated: np.ndarray, expected: np.ndarray, weights: np.ndarray, label: str
) -> list[Panel]:
    """Rows are grouped anew under each draw. Groups by posterior mean would make pooling look like misfit."""
    if not np.isfinite(expected).all() or np.ptp(expected[0]) == 0:
        return []
    # Ties are broken at random, since the file may be sorted by the response.
    rows = np.random.default_rng(0).permutation(np.flatnonzero(weights))
    count = min(int(np.clip(len(rows) // 15, 2, MAX_GROUPS)), len(rows))
    order = rows[np.argsort(expected[:, rows], axis=1)]
    starts, ordered_weights = np.arange(count) * len(rows) // count, weights[order]
    predicted, replicated, observed = (
        np.add.reduceat(values * ordered_weights, starts, axis=1)
        / np.add.reduceat(ordered_weights, starts, axis=1)
        for values in (
            np.take_along_axis(expected, order, 1),
            np.take_along_axis(simulated, order, 1),
            y[order],
        )
    )
    x = predicted.mean(axis=0)
    lower, upper = x + np.quantile(replicated - predicted, RANGE, axis=0)
    marks: list[Mark] = [
        build_vertical_lines(x, lower, upper, PALE, 7),
        Lines(x, x, GRAY, 0.8),
        Dots(x, observed.mean(axis=0), INK),
    ]
    return [Panel(f"Calibration, in {count} groups", marks, Scale(f"predicted {label}"), Scale("observed"))]
