"""Applying the priors that the user specified over the defaults."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import IntEnum
from itertools import product
from typing import NamedTuple

from bayesform.distributions.prior import expand_list_arguments, read_prior
from bayesform.errors import BayesformError, SpecError, build_located_error, build_unknown_error, format_list
from bayesform.formula.node import normalize_name
from bayesform.models.dispersion import SANDWICH, request_sandwich_estimate
from bayesform.models.prior_target import Target
from bayesform.spec.request import COMMON_WITH_INTERCEPT, OTHER_LEVELS, Request, SourceLocation
from bayesform.terms.parameter_builder import ParameterBuilder, Role

type Path = tuple[str, ...]

COLLECTIVE_ROLES = {"common": Role.COEFFICIENT, "group_specific": Role.EFFECT}
HYPERPRIOR_ARGUMENTS = ("sigma", "mu", "b", "beta", "nu", "s")


class Specificity(IntEnum):
    """How much a key covers. Narrower keys are applied later, so they win."""

    COLLECTIVE = 0
    TERM = 1
    LEVEL = 2
    ARGUMENT = 3
    ARGUMENT_LEVEL = 4


class Change(NamedTuple):
    location: SourceLocation
    specificity: Specificity
    target: Target
    elements: Sequence[int]
    value: object

    def update_target(self) -> None:
        try:
            if not isinstance(self.value, str | float | int):
                raise SpecError("It must be text such as 'Normal(0, 1)', or a number.")
            if self.value == SANDWICH:
                request_sandwich_estimate(self.target)
            else:
                self.target.set_prior(self.elements, read_prior(self.value), self.location.where or "stated")
        except BayesformError as error:
            raise build_located_error(
                self.location.where, f"In the prior for {self.target.name}: {error}"
            ) from None


class SkippedPrior(NamedTuple):
    key: str
    path: Path
    reason: str


def apply_user_priors(builders: list[ParameterBuilder], parent: str, request: Request) -> list[SkippedPrior]:
    """Change the builders: later layers take precedence, and within a layer the narrower key."""
    if not request.spec.priors:
        return []
    reader = _KeyReader(builders, parent, request)
    for key, value in request.spec.priors.items():
        reader.read_key(key, value, ("priors", key))
    for change in sorted(reader.changes, key=lambda change: (change.location.rank, change.specificity)):
        change.update_target()
    return reader.skipped


def _index_targets(builders: list[ParameterBuilder]) -> dict[str, Target]:
    """By every accepted key. A parameter's name takes precedence over an alias, and that over an argument."""
    arguments = {
        normalize_name(f"{name}_{argument}"): Target(builder, argument)
        for builder in builders
        if builder.role in COLLECTIVE_ROLES.values()
        for name, argument in product([builder.name, *builder.aliases], HYPERPRIOR_ARGUMENTS)
    }
    aliases = {
        normalize_name(name): Target(builder)
        for builder in builders
        for name in [*builder.aliases, builder.name]
    }
    return arguments | aliases | {builder.name: Target(builder) for builder in builders}


class _KeyReader:
    """Turns the keys of `priors` into changes."""

    def __init__(self, builders: list[ParameterBuilder], parent: str, request: Request) -> None:
        self.builders = builders
        self.parent = parent
        self.request = request
        self.targets = _index_targets(builders)
        self.changes: list[Change] = []
        self.skipped: list[SkippedPrior] = []

    def read_key(self, key: str, value: object, path: Path) -> None:
        if target := self._find_target(key):
            self._assign_prior(target, value, path)
        elif covered := self._find_collective(key):
            for builder in covered:
                self._assign_prior(Target(builder), value, path, Specificity.COLLECTIVE)
        elif (match := re.fullmatch(r"(.+?)\[(.+)\]", key)) and (target := self._find_target(match[1])):
            self._assign_level(target, match[2], value, path)
        elif isinstance(value, dict) and (key == self.parent or self._is_prefix(key)):
            for inner, item in value.items():
                self.read_key(inner if key == self.parent else f"{key}_{inner}", item, (*path, inner))
        elif isinstance(value, dict) and any(
            name.startswith(f"{normalize_name(key)}.") for name in self.targets
        ):
            # --set priors.Sepal.Length=... splits the name at its dot.
            for inner, item in value.items():
                self.read_key(f"{key}.{inner}", item, (*path, inner))
        else:
            self._skip_or_raise(build_unknown_error("term in priors", key, self._list_names()), path, key)

    def _find_target(self, key: str) -> Target | None:
        unbracketed = re.sub(r"^\((.*\|.*)\)", r"\1", normalize_name(key))
        return self.targets.get(key) or self.targets.get(normalize_name(key)) or self.targets.get(unbracketed)

    def _find_collective(self, key: str) -> list[ParameterBuilder]:
        """The terms that `common` or `group_specific` covers, or `sigma_common` in the formula of sigma."""
        if key.endswith(COMMON_WITH_INTERCEPT):
            prefix = key.removesuffix(COMMON_WITH_INTERCEPT)
            intercept = self._find_target(f"{prefix}Intercept")
            return self._find_collective(f"{prefix}common") + ([intercept.builder] if intercept else [])
        return [
            builder
            for builder, (word, role) in product(self.builders, COLLECTIVE_ROLES.items())
            if builder.collective_prefix is not None
            and builder.role == role
            and key == builder.collective_prefix + word
        ]

    def _is_prefix(self, key: str) -> bool:
        prefix = f"{normalize_name(key)}_"
        return any(name.startswith(prefix) and not target.argument for name, target in self.targets.items())

    def _list_names(self) -> Iterator[str]:
        for builder in self.builders:
            yield builder.name
            if builder.role == Role.EFFECT:
                yield f"{builder.name}_sigma"

    def _skip_or_raise(self, error: BayesformError, path: Path, key: str) -> None:
        """A prior inherited for a term or level that the new formula or data lacks is left out."""
        location = self.request.locate(*path)
        if not location.is_adaptable:
            raise build_located_error(location.where, error)
        self.skipped.append(SkippedPrior(key, path, str(error)))

    def _assign_prior(
        self, target: Target, value: object, path: Path, specificity: Specificity = Specificity.TERM
    ) -> None:
        location, specificity = (
            self.request.locate(*path),
            Specificity.ARGUMENT if target.argument else specificity,
        )
        if isinstance(value, str) and "[" in value:
            with suppress(BayesformError):
                value = expand_list_arguments(value)
        if isinstance(value, dict):
            for level, item in value.items():
                if level == OTHER_LEVELS:
                    self._assign_prior(target, item, (*path, level), specificity)
                else:
                    self._assign_level(target, level, item, (*path, level))
        elif not isinstance(value, list):
            self.changes.append(Change(location, specificity, target, range(target.size), value))
        elif len(value) == target.size:
            self.changes += [
                Change(location, specificity, target, [index], item) for index, item in enumerate(value)
            ]
        else:
            cells = product(*(axis.labels for axis in target.axes))
            labels = f" ({format_list(', '.join(cell) for cell in cells)})" if target.axes else ""
            problem = f"{target.name} has {target.size} coefficient(s){labels}, but the list has {len(value)}"
            raise build_located_error(location.where, f"{problem}. Key the priors by level instead.")

    def _assign_level(self, target: Target, level: str, value: object, path: Path) -> None:
        if elements := target.find_elements(level.strip()):
            specificity = Specificity.ARGUMENT_LEVEL if target.argument else Specificity.LEVEL
            self.changes.append(Change(self.request.locate(*path), specificity, target, elements, value))
        elif inner := self._find_target(f"{target.name}_{level}"):
            self._assign_prior(inner, value, path)
        else:
            labels = [label for axis in target.axes for label in axis.labels]
            hint = "A base level has no coefficient." if labels else "It has no levels: write Normal(0, 1)."
            error = BayesformError(f"{build_unknown_error(f'level of {target.name}', level, labels)} {hint}")
            self._skip_or_raise(error, path, f"{target.name}[{level}]")
