"""The left side of a formula: the response with its trials, weights, censoring and truncation."""

from dataclasses import dataclass, replace

import numpy as np

from bayesform.distributions.families import Family
from bayesform.errors import DataError, build_unknown_error, find_nearest, format_list
from bayesform.formula.arguments import bind_arguments
from bayesform.formula.formula import COUNTS, PROPORTIONS, RESPONSE_WRAPPERS, TRUNCATIONS
from bayesform.formula.node import Node
from bayesform.terms.context import EvaluationContext
from bayesform.terms.factors import encode_levels, get_ordered_levels, require_two_levels
from bayesform.terms.latent import LatentColumn, fill_missing_values
from bayesform.utils import limits

STATUSES = ("none", "left", "right", "interval")
EVENT_PAIRS = (
    ("yes", "no"), ("y", "n"), ("true", "false"), ("t", "f"), ("1", "0"), ("win", "loss"), ("win", "lose"),
    ("won", "lost"), ("w", "l"), ("success", "failure"), ("pass", "fail"), ("positive", "negative"),
)  # fmt: skip

# By the keyword of censored(): the status that each case-folded value denotes, and the values to suggest.
STATUS_CODINGS = {
    "event": (
        {"1": "none", "true": "none", "yes": "none", "0": "right", "false": "right", "no": "right"},
        "1 for an event and 0 for a censored row, or compare it, as in event=status == 2",
    ),
    "code": (
        {"-1": "left", "0": "none", "1": "right", "2": "interval", "false": "none", "true": "right"}
        | {status: status for status in STATUSES},
        "-1 (left), 0 (none), 1 (right) or 2 (interval)",
    ),
}


@dataclass(frozen=True)
class Response:
    """`levels` are the categories, if any; for a binary response, `event` is the one modelled."""

    name: str
    value: Node
    levels: tuple[str, ...] = ()
    event: str | None = None
    trials: Node | None = None
    weights: Node | None = None
    error: Node | None = None
    status: Node | None = None
    interval_end: Node | None = None
    lower: Node | None = None
    upper: Node | None = None
    constrained: bool = False
    is_imputed: bool = False
    measurement_error: Node | None = None

    @property
    def latent_column(self) -> LatentColumn:
        """Its parameters, if it `is_imputed`."""
        return LatentColumn(self.value, self.measurement_error)

    @property
    def is_truncated(self) -> bool:
        return self.lower is not None or self.upper is not None

    def columns(self) -> list[str]:
        parts = (
            self.value,
            self.trials,
            self.weights,
            self.status,
            self.interval_end,
            self.lower,
            self.upper,
            self.measurement_error,
        )
        return list(dict.fromkeys(name for node in parts if node for name in node.names()))

    def list_optional_columns(self) -> set[str]:
        """An interval's upper end is blank in the other rows, and so is the measurement error of a gap."""
        nodes = filter(None, (self.interval_end, self.measurement_error))
        return {name for node in nodes for name in node.names()} - set(self.value.names())

    def compute_trials(self, rows: EvaluationContext) -> np.ndarray | None:
        if self.value.calls(*COUNTS):
            return sum((rows.evaluate_vector(node) for node in self.value.args), np.zeros(len(rows)))
        if self.trials is None:
            return None
        trials = rows.evaluate_vector(self.trials)
        rows.check_rows(
            (trials < 0) | (trials % 1 != 0), f"'{self.trials}' is not a count", "Correct those rows."
        )
        return trials

    def compute_truncation(self, rows: EvaluationContext) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = (
            np.full(len(rows), open_end) if node is None else rows.evaluate_unchecked(node)
            for node, open_end in ((self.lower, -np.inf), (self.upper, np.inf))
        )
        return lower, upper


@dataclass(frozen=True)
class ResponseData:
    """The response on some rows. Where `censored`, it is only known to lie in `interval`."""

    y: np.ndarray
    trials: np.ndarray | None = None
    weights: np.ndarray | None = None
    censored: np.ndarray | None = None
    interval: tuple[np.ndarray, np.ndarray] | None = None
    truncation: tuple[np.ndarray, np.ndarray] | None = None


def parse_response(node: Node) -> Response:
    """Unwrap the wrappers, which may nest: weighted(censored(y, status), w)."""
    if not node.calls(*RESPONSE_WRAPPERS) or node.calls(*COUNTS):
        return Response(str(node.args[0] if node.kind == "level" else node), node)
    if node.calls("mi"):
        bound = bind_arguments(node, ("x", "sd"), 1)
        return Response(str(bound["x"]), bound["x"], is_imputed=True, measurement_error=bound.get("sd"))
    if node.calls(*PROPORTIONS):
        parameters = {"successes": "", "trials": "trials"}
    elif node.calls(*TRUNCATIONS):
        parameters = {"x": "", "lb": "lower", "ub": "upper"}
    elif node.calls("censored"):
        if len(node.keywords.keys() & {"status", *STATUS_CODINGS}) > 1 or (
            "event" in node.keywords and len(node.args) > 2
        ):
            raise DataError(f"{node} gives its status twice. Write censored(time, event=died).")
        node = replace(node, args=tuple(map(_mark_status_coding, node.args)))
        parameters = {
            "x": "",
            **({"upper": "interval_end"} if len(node.args) > 2 else {}),
            "status": "status",
        }
    else:
        parameters = {"x": "", "weights": "weights"} if node.calls("weighted") else {"x": "", "se": "error"}
    bound = bind_arguments(node, tuple(parameters), 1 if node.calls(*TRUNCATIONS) else len(parameters))
    inner = parse_response(bound.pop(next(iter(parameters))))
    if not bound or any(getattr(inner, parameters[name]) for name in bound):
        raise DataError(f"{node} repeats a wrapper or lacks a bound. Write it as truncated(y, lb=0).")
    inner = replace(inner, constrained=inner.constrained or node.calls("constrained"))
    return replace(inner, **{parameters[name]: value for name, value in bound.items()})  # type: ignore[arg-type]


def _mark_status_coding(argument: Node) -> Node:
    """`event=died` as `status=event(died)`, so that the one `status` says how its column is coded."""
    if argument.kind == "keyword" and argument.value in STATUS_CODINGS:
        return Node("keyword", "status", (Node("call", argument.value, argument.args),))
    return argument


def build_response(response: Response, family: Family, rows: EvaluationContext) -> Response:
    _check_form(response, family)
    value = response.value
    if family.support == "counts":
        return replace(response, levels=tuple(map(str, value.args)))
    if family.support == "binary":
        return _choose_event(response, rows)
    if not family.has_categories:
        if rows.is_text(value):
            raise DataError(
                f"The response '{value}' holds text "
                f"({format_list(rows.evaluate_factor(value).categories, 4)}), but the "
                f"{family.name} family needs numbers. Choose bernoulli, categorical or cumulative."
            )
        return response
    levels = tuple(rows.evaluate_factor(value).categories)
    require_two_levels(str(value), levels)
    limits.check_limit(len(levels), limits.RESPONSE_CATEGORIES, "response categories", "Is it continuous?")
    if family.support == "ordinal":
        levels = get_ordered_levels(value, rows, f"The {family.name} family")
    return replace(response, levels=levels)


def _check_form(response: Response, family: Family) -> None:
    name, value = family.name, response.value
    if (family.support == "trials") != (response.trials is not None):
        raise DataError(
            f"p(successes, trials) goes with a binomial family. Here the family is {name} and the response "
            f"{'has' if response.trials else 'lacks'} trials; for a 0/1 response use family='bernoulli'."
        )
    if (family.support == "counts") != value.calls(*COUNTS) or (value.calls(*COUNTS) and len(value.args) < 2):
        raise DataError("counts(a, b, c) goes with the multinomial or dirichlet_multinomial family.")
    if value.kind == "level" and family.support != "binary":
        raise DataError(f"The response {value} is yes or no. Use family='bernoulli'.")
    if response.is_imputed and (family.has_categories or family.support == "binary"):
        raise DataError(
            f'mi() cannot impute a {name} response. Set missing="drop", or pass imputed data frames.'
        )
    if response.error and name not in ("gaussian", "t"):
        raise DataError(f"se() needs the gaussian or t family, not {name}.")
    if (response.status or response.is_truncated) and not family.can_censor:
        raise DataError(f"The {name} family cannot be censored or truncated. See docs/families.md.")


def _choose_event(response: Response, rows: EvaluationContext) -> Response:
    value = response.value
    column = value.args[0] if value.kind == "level" else value
    if value.kind != "level" and not rows.is_text(value):
        return response
    levels = _complete_event_pair(tuple(rows.evaluate_factor(column).categories), value)
    if value.kind == "level":
        if value.value not in levels:
            raise build_unknown_error(f"level of the response {column}", value.value, levels)
        return replace(response, value=column, levels=levels, event=value.value)
    folded = {level.casefold(): level for level in levels}
    for event, other in EVENT_PAIRS:
        if set(folded) == {event, other}:
            return replace(response, levels=levels, event=folded[event])
    hint = "use family='categorical', or name the event" if len(levels) > 2 else "name the event to model"
    raise DataError(
        f"The response '{value}' has the levels {format_list(levels)}: {hint}, as in "
        f"{value.format(backticks=True)}[{levels[-1]!r}] ~ ..."
    )


def _complete_event_pair(levels: tuple[str, ...], value: Node) -> tuple[str, ...]:
    """Where every row has the same outcome, add the outcome that never occurs, if its label is known."""
    if len(levels) != 1:
        return levels
    (level,), event = levels, value.value if value.kind == "level" else None
    opposites = [pair[1 - pair.index(level.casefold())] for pair in EVENT_PAIRS if level.casefold() in pair]
    if event is not None and event != level:
        # A near match is a typo: every row would count as a failure where every row is a success.
        is_typo = event.casefold() not in opposites and find_nearest(event, levels)
        return levels if is_typo else tuple(sorted((level, event)))
    if not opposites:
        return levels
    match_case = str.upper if level.isupper() else str.title if level.istitle() else str.lower
    return tuple(sorted((level, match_case(opposites[0]))))


def read_response(response: Response, family: Family, rows: EvaluationContext) -> ResponseData:
    """Read the response from `rows`, rejecting values that the family cannot produce."""
    if family.support == "counts":
        y = np.column_stack([rows.evaluate_vector(node) for node in response.value.args])
    elif response.levels:
        y = encode_levels(rows.evaluate_factor(response.value), response.levels, response.name).astype(float)
        y = y if response.event is None else (y == response.levels.index(response.event)).astype(float)
    elif response.is_imputed:
        recorded = rows.evaluate_unchecked(response.value)
        rows.check_rows(np.isinf(recorded), f"'{response.name}' is infinite", "Correct those rows.")
        if rows.is_training or not np.isnan(recorded).all():
            y = fill_missing_values(recorded, response.name)
        else:
            y = np.full(len(rows), 0.0 if family.support.is_discrete else 0.5)
    else:
        y = rows.evaluate_vector(response.value)
    observed = ResponseData(y, response.compute_trials(rows))
    if response.is_imputed and (is_missing := np.isnan(recorded)).any():
        # Whatever reads the response skips the placeholders. Their density is in models/latent_columns.py.
        observed = replace(observed, weights=1.0 - is_missing)
    if response.weights:
        weights = rows.evaluate_vector(response.weights)
        rows.check_rows(weights < 0, f"The weight '{response.weights}' is negative", "Correct those rows.")
        if not weights.any():
            raise DataError(f"Every weight in '{response.weights}' is zero. Give some rows weight.")
        observed = replace(observed, weights=weights)
    if response.status:
        observed = _apply_censoring(observed, response, response.status, rows)
    if response.is_truncated:
        lower, upper = response.compute_truncation(rows)
        problem = f"The response '{response.name}' is outside its truncation bounds"
        rows.check_rows(
            ~((lower <= y) & (y <= upper) & (lower < upper)), problem, "Correct the rows or the bounds."
        )
        observed = replace(observed, truncation=(lower, upper))
    _check_support(observed, response.name, family, rows)
    return observed


def _read_status(node: Node, rows: EvaluationContext) -> np.ndarray:
    """Each row's index in STATUSES."""
    if node.calls(*STATUS_CODINGS):
        (coding, hint), status = STATUS_CODINGS[node.value], rows.evaluate_factor(node.args[0])
        if unknown := [level for level in status.categories if level.casefold() not in coding]:
            raise DataError(
                f"The censoring indicator '{node.args[0]}' holds {format_list(unknown)}. Use {hint}."
            )
        return np.array([STATUSES.index(coding[level.casefold()]) for level in status.categories], dtype=int)[
            status.codes
        ]
    status = rows.evaluate_factor(node)
    if unknown := [level for level in status.categories if level not in STATUSES]:
        raise DataError(
            f"The censoring status '{node}' holds {format_list(unknown)}. Recode it as "
            f"{format_list(STATUSES)}: "
            "a 0 or 1 could mean either an event or a censored row. "
            f"If 1 marks an event, write censored(time, event={node.format(backticks=True)})."
        )
    return np.array([STATUSES.index(level) for level in status.categories], dtype=int)[status.codes]


def _apply_censoring(
    observed: ResponseData, response: Response, node: Node, rows: EvaluationContext
) -> ResponseData:
    none, left, right, between = _read_status(node, rows) == np.arange(len(STATUSES))[:, None]
    end = (
        rows.evaluate_unchecked(response.interval_end)
        if response.interval_end
        else np.full(len(rows), np.nan)
    )
    hint = "Write censored(lower, upper, status), with upper above lower."
    rows.check_rows(between & ~(end > observed.y), "An interval has no upper end above its lower one", hint)
    interval = np.where(left, -np.inf, observed.y), np.select([right, between], [np.inf, end], observed.y)
    return replace(observed, censored=~none, interval=interval)


def _check_support(observed: ResponseData, name: str, family: Family, rows: EvaluationContext) -> None:
    y = observed.y

    def check_rows(invalid_mask: np.ndarray, problem: str, hint: str) -> None:
        rows.check_rows(
            invalid_mask, f"The {family.name} family cannot fit '{name}', which is {problem}", hint
        )

    if family.support in ("positive", "nonnegative", "count", "trials", "counts"):
        check_rows(y < 0, "negative", "Correct or filter out those rows, or use family='gaussian'.")
    if family.support in ("count", "trials", "counts"):
        hint = "Model the count itself (for a rate, with offset(log(exposure))), or use gamma or tweedie."
        check_rows(y % 1 != 0, "not a whole number", hint)
    if family.support == "positive":
        is_zero = (y == 0) if observed.interval is None else observed.interval[1] == 0
        hint = "To model zeros, use hurdle_gamma, hurdle_lognormal or tweedie; or filter out those rows."
        check_rows(is_zero, "zero", hint)
    elif family.includes_bounds:
        check_rows((y < 0) | (y > 1), "outside 0 to 1", "Divide a percentage by 100.")
    elif family.support == "unit":
        check_rows(
            (y <= 0) | (y >= 1),
            "not strictly between 0 and 1",
            "For exact 0s and 1s use zero_one_inflated_beta; for counts out of a total, binomial.",
        )
    elif family.support == "angle":
        check_rows(np.abs(y) > np.pi, "outside -pi to pi", "Convert it to radians in that range.")
    elif family.support == "binary":
        hint = f"Name the event, as in {name}['{y.max():g}'], or use binomial with p(successes, trials)."
        check_rows((y != 0) & (y != 1), "neither 0 nor 1", hint)
    elif family.support == "trials" and observed.trials is not None:
        check_rows(
            y > observed.trials, "above its number of trials", "Write p(successes, trials) in that order."
        )
