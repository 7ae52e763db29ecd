"""A stationary autoregression, `ar(t, by=g, p=1)`: a latent effect, or the process of the residuals."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import mul
from typing import Literal, NotRequired, Self

import numpy as np

from bayesform.distributions.prior import Prior
from bayesform.errors import DataError, FormulaError
from bayesform.formula.arguments import bind_arguments, read_option
from bayesform.terms.base import PRIOR_WIDTH, BaseTermJson, PriorContext, Term, TermSource
from bayesform.terms.naming import choose_short_name
from bayesform.terms.parameter_builder import Axis, ParameterBuilder, Role
from bayesform.terms.structure import Array, ArrayNamespace, PriorStructure, Stationary, Values
from bayesform.terms.temporal import PathSampler, TemporalTerm
from bayesform.terms.timeline import Timeline, TimelineJson
from bayesform.utils import limits

GRID_TOLERANCE = 1e-6
MAX_GRID_REFINEMENT = 50
MAX_ORDER = 24
MAX_FORECAST_STEPS = 100_000
# Keeps the covariance over a gap of zero steps invertible.
MIN_VARIANCE = 1e-14


class AutoregressionTermJson(BaseTermJson):
    kind: Literal["autoregression"]
    timeline: TimelineJson
    order: NotRequired[int]


@dataclass(frozen=True)
class AutoregressionTerm(TemporalTerm):
    """A state is rho times the `order` states before it, plus an innovation whose sd is sigma.

    Above order 1, `index` has a state at every step from a path's first time to its last.
    """

    kind = "autoregression"
    function_name = "ar"
    bambi_limitation = "an autoregression, ar()"

    @classmethod
    def from_data(cls, source: TermSource) -> list[Term]:
        (call,) = source.product.factors
        arguments = bind_arguments(call, ("t", "by", "p"), 1)
        if not 1 <= (order := read_option(call, arguments, "p", 1)) <= MAX_ORDER:
            raise FormulaError(f"In {call}, p must be an integer from 1 to {MAX_ORDER}.")
        timeline = Timeline.from_data(arguments["t"], arguments.get("by"), source.rows).convert_to_months()
        name = choose_short_name(source)
        term = cls(name, name, index=timeline, order=order)
        if order == 1:
            return [term]
        if term.grid_step is None:
            raise DataError(
                f"{call} needs times on a regular grid, but the gaps in '{timeline.node}' are not multiples "
                "of the smallest. Use p=1, which takes any spacing, or number the times 1, 2, 3 and so on."
            )
        term = replace(term, index=timeline.fill_grid(term.grid_step))
        if (length := int(term.index.positions.max()) + 1) <= order:
            raise DataError(
                f"{call} needs more than {order} times in a series, but the longest has {length}."
            )
        return [term]

    @cached_property
    def grid_step(self) -> float | None:
        """The smallest gap if every gap is a multiple of it. Only then can rho be negative."""
        gaps = self.index.gaps[~self.index.is_first]
        is_grid = _is_integer(gaps / gaps.min()) and self.index.median_gap <= MAX_GRID_REFINEMENT * gaps.min()
        return float(gaps.min()) if is_grid else None

    @property
    def rho_name(self) -> str:
        return f"{self.name}_rho"

    def declare_rho(self, role: Role) -> ParameterBuilder:
        if self.order > 1:
            axis = Axis(f"{self.rho_name}_dim", tuple(str(lag + 1) for lag in range(self.order)))
            return ParameterBuilder.from_priors(self.rho_name, role, (axis,), [Prior("Stationary")])
        bounds = -1.0 if self.grid_step else 0.0, 1.0
        rho = ParameterBuilder.from_priors(self.rho_name, role, (), [Prior("Uniform", bounds)], 0.5)
        rho.bounds = bounds
        return rho

    def declare_parameters(self, context: PriorContext) -> list[ParameterBuilder]:
        role, scale = Role.HYPERPARAMETER, context.scale
        prior = Prior("HalfNormal", (PRIOR_WIDTH * scale,))
        sigma = ParameterBuilder.from_positive_prior(f"{self.name}_sigma", role, (), prior, scale / 2)
        sigma.initial_scale = np.array([PRIOR_WIDTH * scale])
        states = self.declare_states(context, Prior("Autoregression", (self.rho_name, sigma.name)))
        return [sigma, self.declare_rho(role), states]

    def get_prior_structures(self) -> dict[str, PriorStructure]:
        return super().get_prior_structures() | ({self.rho_name: Stationary()} if self.order > 1 else {})

    def count_steps(self, gaps: np.ndarray) -> np.ndarray:
        return gaps / self.index.median_gap if self.grid_step is None else np.rint(gaps / self.grid_step)

    @cached_property
    def _distinct_steps(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct steps since the previous state (0 starts a path), and each state's index in them."""
        return np.unique(self.count_steps(np.nan_to_num(self.index.gaps)), return_inverse=True)

    @cached_property
    def regression_codes(self) -> np.ndarray:
        """For each state, its row of `compute_regressions`."""
        return self._distinct_steps[1] if self.order == 1 else np.minimum(self.index.positions, self.order)

    def compute_regressions(self, values: Values, xp: ArrayNamespace = np) -> tuple[Array, Array]:
        """The distinct regressions of a state on the `order` before it.

        They are the coefficients (regressions x lags, the nearest first) and the residual sds over sigma.
        """
        if self.order > 1:
            return Stationary.compute_regressions(values[self.rho_name], xp)
        rho, steps = values[self.rho_name][..., None], self._distinct_steps[0]
        correlations = self._compute_powers(rho, steps, xp) * (steps > 0).astype(float)
        return correlations[..., None], xp.sqrt((1 - correlations * correlations) / (1 - rho * rho))

    def _compute_powers(self, rho: Array, steps: np.ndarray, xp: ArrayNamespace) -> Array:
        if self.grid_step is None:
            return xp.exp(xp.log(rho) * steps)
        # Exponentiation by squaring, since rho may be negative.
        exponents, factors = steps.astype(int), []
        for bit in range(max(int(exponents.max()).bit_length(), 1)):
            is_set = (exponents >> bit & 1).astype(float)
            factors.append(rho * is_set + (1 - is_set))
            rho = rho**2
        return reduce(mul, factors)

    def compute_autocovariances(self, values: Values, steps: np.ndarray) -> np.ndarray:
        """Samples x `steps`, when sigma is 1."""
        rho = values[self.rho_name]
        if self.order == 1:
            return self._compute_powers(rho[:, None], steps, np) / (1 - rho[:, None] ** 2)
        coefficients, scales = Stationary.compute_regressions(rho, np)
        _check_horizon(step_count := int(steps.max()))
        # The Yule-Walker recursion. `recent` has the last autocovariances, the nearest first.
        result, recent, current = np.empty((len(rho), len(steps))), np.zeros_like(rho), scales[:, 0] ** 2
        for step in range(step_count + 1):
            result[:, steps == step] = current[:, None]
            recent = np.column_stack([current, recent[:, :-1]])
            current = np.vecdot(coefficients[:, min(step + 1, self.order)], recent)
        return result

    def compute_lag_coefficients(self, values: Values, states: np.ndarray, lag: int) -> np.ndarray:
        """States x samples: the coefficient of `lag` in the regression of each of `states`."""
        rho, codes = values[self.rho_name], self.regression_codes[states]
        if self.order == 1:
            return self._compute_powers(rho, self._distinct_steps[0][codes, None], np)
        is_full = (codes == self.order).all()
        return rho[:, lag - 1] if is_full else self.compute_regressions(values)[0][:, codes, lag - 1].T

    def compute_stationary_scales(self, values: Values) -> np.ndarray:
        """For each sample, a state's sd over sigma."""
        return np.sqrt(self.compute_autocovariances(values, np.zeros(1))[:, 0])

    def compute_start_scales(self, values: Values) -> np.ndarray:
        return (values[f"{self.name}_sigma"] * self.compute_stationary_scales(values))[:, None]

    def compute_root(self, values: Values, xp: ArrayNamespace) -> tuple[Array, Array]:
        coefficients, scales = self.compute_regressions(values, xp)
        scales, codes = scales * values[f"{self.name}_sigma"][..., None], self.regression_codes
        slots = xp.concatenate([1 / scales[..., None], -coefficients / scales[..., None]], axis=-1)
        return slots[..., codes, :], (xp.log(scales) * (-2.0 * np.bincount(codes))).sum(-1)

    def compute_transition(self, values: Values, gap: float) -> tuple[np.ndarray, np.ndarray]:
        rho = values[self.rho_name][:, None, None, None]
        correlation = self._compute_powers(rho, self.count_steps(np.array([gap])), np)
        return correlation, (1 - correlation**2) / (1 - rho**2) + MIN_VARIANCE

    def sample_interval(self, path: PathSampler, index: int, new_times: list[float]) -> list[np.ndarray]:
        if self.order == 1:
            return super().sample_interval(path, index, new_times)
        if 0 < index < len(path.times):
            return [path.fitted[..., index]] * len(new_times)
        # The process is reversible, so it extends backward as it does forward.
        is_backward = index < len(path.times)
        origin = path.times[0 if is_backward else -1] if len(path.times) else new_times[0]
        steps = np.abs(self.count_steps(np.array(new_times) - origin)).astype(int).tolist()
        _check_horizon(max(steps))
        states, requested = self._extend_path(path, index, is_backward=is_backward), set(steps)
        drawn = {step: x for step, x in zip(range(max(steps) + 1), states, strict=False) if step in requested}
        return [drawn[step] for step in steps]

    def _extend_path(self, path: PathSampler, index: int, *, is_backward: bool) -> Iterator[np.ndarray]:
        """The state at one end of `path`, or the first of an empty one, then those beyond it without end."""
        values, rng = path.values, path.create_generator(index)
        coefficients, scales = self.compute_regressions(values)
        recent = (path.fitted if is_backward else path.fitted[..., ::-1])[..., : self.order]
        if recent.size:
            yield recent[..., 0]
        while True:
            count = recent.shape[-1]
            noise = path.sample_noise((*recent.shape[:2], 1), rng)[..., 0]
            state = np.vecdot(recent, coefficients[:, None, count, :count])
            yield (state := state + (values[f"{self.name}_sigma"] * scales[:, count])[:, None] * noise)
            recent = np.concatenate([state[..., None], recent[..., : self.order - 1]], axis=-1)

    def round_times(self, times: np.ndarray, origin: float | np.ndarray) -> np.ndarray:
        if self.grid_step is None:
            return times
        return origin + self.count_steps(times - origin) * self.grid_step

    def to_json(self) -> AutoregressionTermJson:
        stored: AutoregressionTermJson = {
            "kind": "autoregression",
            "timeline": self.index.to_json(),
            **self.encode_base_fields(),
        }
        if self.order > 1:
            stored["order"] = self.order
        return stored

    @classmethod
    def from_json(cls, stored: AutoregressionTermJson) -> Self:
        timeline = Timeline.from_json(stored["timeline"])
        return cls(stored["name"], stored["text"], index=timeline, order=stored.get("order", 1))


def _check_horizon(step_count: int) -> None:
    limits.check_limit(step_count, MAX_FORECAST_STEPS, "steps in a forecast of ar()", "Check the new times.")


def _is_integer(values: np.ndarray) -> bool:
    return bool((np.abs(values - np.rint(values)) < GRID_TOLERANCE * np.maximum(values, 1)).all())
