"""Effects for levels outside the training data."""

from collections import Counter
from collections.abc import Collection, Sequence
from hashlib import sha256

import numpy as np

from bayesform.errors import BayesformError, build_unknown_error, find_nearest, format_list
from bayesform.models.definition import Parameter
from bayesform.prediction import prior_distributions as prior_laws
from bayesform.prediction.fuzzy_matching import LevelMatcher
from bayesform.prediction.posterior import Posterior
from bayesform.terms.base import Term
from bayesform.terms.block import Block
from bayesform.terms.context import EvaluationContext
from bayesform.terms.structure import Correlated
from bayesform.terms.temporal import TemporalTerm
from bayesform.terms.timeline import NewStates
from bayesform.utils import limits

NEW_LEVELS = ("error", "sample", "average")
MAX_CACHED_VALUES = 10_000_000


class Population:
    """`confirm_new` lists levels that are new though they look like known ones, or is True for all."""

    def __init__(
        self,
        posterior: Posterior,
        new_levels: str = "error",
        confirm_new: bool | str | Collection[str] = False,
        seed: int | None = None,
    ) -> None:
        if new_levels not in NEW_LEVELS:
            raise build_unknown_error("choice for new_levels", new_levels, NEW_LEVELS)
        self.posterior, self.model, self.new_levels = posterior, posterior.model, new_levels
        self.seed = posterior.resolve_seed(seed)
        self.confirmed = {confirm_new} if isinstance(confirm_new, str) else confirm_new or ()
        self._checked: dict[str, set[str]] = {}
        self._matchers: dict[str, LevelMatcher] = {}
        self._cache: dict[tuple[str, str], np.ndarray] = {}
        self._roots: dict[str, np.ndarray] = {}
        self._elements: dict[str, list[int]] = {}

    def check_unseen_levels(self, name: str, known: Sequence[str], unseen: Sequence[str]) -> None:
        """Raise for a grouping's unseen levels, unless `new_levels` allows them and they are not typos."""
        if self.new_levels == "error":
            nearest = ((level, find_nearest(level, known)) for level in unseen[:5])
            formatted = [
                f"'{level}'" + (f" (nearest: '{match}')" if match else "") for level, match in nearest
            ]
            raise BayesformError(
                f"The fit has not seen these levels of {name}: "
                f"{format_list([*formatted, *unseen[5:]], 5)}. Correct the "
                'spelling, or for new levels pass new_levels="sample" or "average".'
            )
        if self.confirmed is True:
            return
        if name not in self._matchers:
            self._matchers[name], self._checked[name] = LevelMatcher(known), set(map(str, self.confirmed))
        unchecked = [level for level in unseen if level not in self._checked[name]]
        typos = {
            level: intended
            for level in unchecked
            if (intended := self._matchers[name].find_intended_level(level))
        }
        if typos:
            pairs = format_list(
                (f"'{level}' looks like '{intended}'" for level, intended in typos.items()), 5
            )
            raise BayesformError(
                f"In {name}, {pairs}. Correct the spelling, or if it is a new level pass "
                f"confirm_new={list(typos)[:5]!r} (True confirms all)."
            )
        self._checked[name].update(unchecked)

    def build_term_columns(self, term: Term, rows: EvaluationContext) -> tuple[Block, np.ndarray]:
        """The term's columns on `rows`, and the draws of their coefficients, with samples first."""
        if isinstance(term, TemporalTerm):
            return self._build_temporal_columns(term, rows)
        return term.build_block(rows), term.compute_coefficients(self.values)

    def _build_temporal_columns(
        self, term: TemporalTerm, rows: EvaluationContext
    ) -> tuple[Block, np.ndarray]:
        """Only the fitted states that `rows` read, followed by draws of the new states."""
        fitted, grouping = term.compute_coefficients(self.values), term.index.grouping
        block, states = term.index.locate_states(rows)
        if not len(states.times):
            return block, fitted
        levels = list(grouping.labels) if grouping else [""]
        sampled = states
        if grouping and states.level_codes[-1] >= len(levels):
            self.check_unseen_levels(grouping.name, grouping.labels, rows.unseen[grouping.name])
            if self.new_levels == "average":
                sampled = NewStates(*(array[states.level_codes < len(levels)] for array in states))
            levels += rows.unseen[grouping.name]
        used, codes = np.unique(block.codes, return_inverse=True)
        hint = "Predict fewer times at once."
        limits.check_memory(fitted[..., 0].size * len(used), f"The draws of {term.name}", hint)
        coefficients, known = np.zeros((*fitted.shape[:-1], len(used))), used[used < term.width]
        coefficients[..., : len(known)] = fitted[..., known]
        for index, draws in enumerate(term.sample_new_states(sampled, levels, self, self.values), len(known)):
            coefficients[..., index] = draws.reshape(fitted.shape[:-1])
        return Block(codes.reshape(block.codes.shape), block.weights, len(used)), coefficients

    def get_effect(self, term: Term, level: str) -> np.ndarray:
        """One unseen level's coefficients, samples x the term's other axes, flattened."""
        key = term.name, level if self.new_levels == "sample" else ""
        if (values := self._cache.get(key)) is None:
            is_sampled = self.new_levels == "sample"
            values = term.sample_new_levels([level], self)[0] if is_sampled else self.mean(term)
            if len(self._cache) * values.size < MAX_CACHED_VALUES:
                self._cache[key] = values
        return values

    def mean(self, term: Term) -> np.ndarray:
        shape = self.posterior.sample_count, 1
        means = [
            np.broadcast_to(distribution.compute_center(), shape) for distribution in self._bind_priors(term)
        ]
        return term.expand_effects(np.hstack(means), self.values)

    @property
    def values(self) -> dict[str, np.ndarray]:
        return self.posterior.samples

    def create_generator(self, name: str, level: str) -> np.random.Generator:
        """Seeded by the level's name, so that it is the same in every row, chunk and call."""
        digest = sha256(repr((name, level)).encode()).digest()
        return np.random.default_rng([self.seed, int.from_bytes(digest[:16])])

    def sample_exchangeable(self, term: Term, level: str) -> np.ndarray:
        samples, count = self.posterior.samples, self.posterior.sample_count
        structure = self.model.parameters[term.name].structure
        correlation = structure.correlation if isinstance(structure, Correlated) else None
        rng = self.create_generator(correlation or term.name, level)
        if correlation is None:
            return np.hstack(
                [distribution.sample((count, 1), rng) for distribution in self._bind_priors(term)]
            )
        if correlation not in self._roots:
            self._roots[correlation] = prior_laws.compute_correlation_roots(samples[correlation])
        roots = self._roots[correlation]
        standard = roots @ rng.standard_normal((*roots.shape[:2], 1))
        return prior_laws.compute_correlated_effects(self.model, correlation, samples, standard)[term.name][
            ..., 0
        ]

    def _bind_priors(self, term: Term) -> list[prior_laws.BoundPrior]:
        parameter = self.model.parameters[term.name]
        if term.name not in self._elements:
            self._elements[term.name] = _find_typical_elements(parameter)
        samples = self.posterior.samples
        return [prior_laws.bind_prior(parameter, np.array([at]), samples) for at in self._elements[term.name]]


def _find_typical_elements(parameter: Parameter) -> list[int]:
    """For each run of levels, one that has the prior that most of them share."""
    elements, levels = [], parameter.shape[-1]
    for start in range(0, parameter.size, levels):
        priors = parameter.priors[start : start + levels]
        counts = Counter(prior for prior in priors if not prior.is_fixed)
        prior, count = counts.most_common(1)[0] if counts else (priors[0], 0)
        if 2 * count <= counts.total() or prior.is_improper:
            raise BayesformError(
                f"The levels of {parameter.name} share no proper prior, so there is no population to stand "
                "for a new one. Give them one prior, such as Normal(0, HalfNormal(1))."
            )
        elements.append(start + priors.index(prior))
    return elements
