"""What a catalog module declares: a response family, or a distribution that priors can name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from bayesform.distributions.base import Distribution
from bayesform.distributions.bound import BoundDistribution
from bayesform.distributions.expressions import evaluate_expression, parse_template, simplify_expression
from bayesform.distributions.links import PROBABILITY_LINKS
from bayesform.distributions.support import Support
from bayesform.distributions.wrappers import add_zeros
from bayesform.formula.node import Node
from bayesform.formula.simplification import make_name


class ResponseLike(Protocol):
    """Where `censored`, `y` is only known to lie in the closed `interval`."""

    @property
    def y(self) -> np.ndarray: ...
    @property
    def trials(self) -> np.ndarray | None: ...
    @property
    def censored(self) -> np.ndarray | None: ...
    @property
    def interval(self) -> tuple[np.ndarray, np.ndarray] | None: ...
    @property
    def truncation(self) -> tuple[np.ndarray, np.ndarray] | None: ...


@dataclass(frozen=True)
class Auxiliary:
    """A parameter beside the parent. Its default prior is `prior` with `{}` as its typical size.

    That size is `size` times the response's scale to the power `units`, so it follows the response's units.
    """

    name: str
    prior: str
    size: float = 1.0
    units: int = 0
    bounds: tuple[float, float] = (0.0, np.inf)
    links: tuple[str, ...] = ("log",)
    simplex_size: int = 0
    """If not 0, it is a simplex, whose elements the expressions know by `element_names`."""
    component: Family | None = None
    """If set, it is the parent of that component of a mixture, and takes the main formula by default."""
    is_additive: bool = False
    """Whether it adds to the mean, as one with `units` of 1 is taken to.

    Only the sampler's speed depends on it.
    """

    @property
    def element_names(self) -> tuple[str, ...]:
        return tuple(f"{self.name}{index + 1}" for index in range(self.simplex_size)) or (self.name,)


REAL_LINKS = ("identity", "log", "inverse")
POSITIVE_LINKS = ("log", "identity", "inverse")
COUNT_LINKS = ("log", "identity")
SIGMA = Auxiliary("sigma", "HalfStudentT(4, {})", units=1)
SHAPE = Auxiliary("alpha", "HalfCauchy({})", size=2.0)
PRECISION = Auxiliary("kappa", "HalfCauchy({})", size=5.0)
PSI = Auxiliary("psi", "Beta(2, 2)", size=0.5, bounds=(0.0, 1.0), links=PROBABILITY_LINKS)


@dataclass(frozen=True)
class Family:
    """A distribution for the response. The main formula models `parent`, through one of `links`.

    models_log: `parent` is the location of log(y).
    parent_range: the values that `parent` may take, if the support does not imply them.
    includes_bounds: a proportion may be exactly 0 or 1.
    models_hazard: `parent` is a hazard of about 1, and does not scale the response.
    components: those of a mixture.
    adapt: for a family that needs constants from the training response, its name with them as arguments.
    aliases: other names that `family=` accepts.
    """

    name: str
    distribution: Distribution
    links: tuple[str, ...]
    auxiliaries: tuple[Auxiliary, ...] = ()
    parent: str = "mu"
    models_log: bool = False
    hurdle: bool = False
    aliases: tuple[str, ...] = ()
    # For an ordinal family: each category's probability, from the inverse link and threshold - eta.
    probabilities: Callable[..., np.ndarray] | None = None
    has_ordered_thresholds: bool = False
    parent_range: tuple[float, float] | None = None
    includes_bounds: bool = False
    models_hazard: bool = False
    is_bambi_expressible: bool = True
    components: tuple[Family, ...] = ()
    adapt: Callable[[ResponseLike], str] | None = None

    @property
    def support(self) -> Support:
        return self.distribution.support

    @property
    def has_categories(self) -> bool:
        return self.support.has_categories

    @property
    def can_censor(self) -> bool:
        return self.distribution.has_cdf

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The names in its expressions, with a simplex's elements one by one."""
        return (self.parent, *(name for auxiliary in self.auxiliaries for name in auxiliary.element_names))

    @property
    def location_names(self) -> tuple[str, ...]:
        """The parameters that the main formula models: the parent, or that of each component."""
        return (self.parent, *(auxiliary.name for auxiliary in self.auxiliaries if auxiliary.component))

    @property
    def unprefixed_name(self) -> str:
        """The parameter whose terms have no prefix such as `sigma_`. A mixture has none."""
        return "" if self.components else self.parent

    @property
    def scales_response(self) -> bool:
        """Whether multiplying `parent` (its exponential, if `models_log`) multiplies the mean."""
        is_shifted = any(auxiliary.name == "ndt" for auxiliary in self.auxiliaries)
        return not (self.components or self.models_hazard or is_shifted)

    def build_margin(self, index: int) -> Node:
        """An ordinal family's argument of the inverse link, in `margin`, which is threshold[index] - eta."""
        names, shift = self.parameter_names, f"cs{index + 1}"
        return parse_template(
            "disc * " * ("disc" in names) + (f"(margin - {shift})" if shift in names else "margin")
        )

    def adjust_margins(self, margins: np.ndarray, parameters: Mapping[str, np.ndarray]) -> np.ndarray:
        """`build_margin` along the last axis."""
        if not self.auxiliaries:
            return margins
        columns = (
            evaluate_expression(self.build_margin(index), {**parameters, "margin": margins[..., index]})
            for index in range(margins.shape[-1])
        )
        return np.stack(list(columns), axis=-1)

    def get_bounds(self, name: str) -> tuple[float, float]:
        if name == self.parent:
            return self.parent_bounds
        return next(auxiliary.bounds for auxiliary in self.auxiliaries if name in auxiliary.element_names)

    def select_shared_values(
        self, samples: Mapping[str, np.ndarray], prefix: str = ""
    ) -> dict[str, np.ndarray]:
        """By `parameter_names`, the draws of the auxiliaries that have no formula."""
        return {
            name: values[..., index] if auxiliary.simplex_size else values
            for auxiliary in self.auxiliaries
            if (values := samples.get(prefix + auxiliary.name)) is not None
            for index, name in enumerate(auxiliary.element_names)
        }

    @property
    def parent_bounds(self) -> tuple[float, float]:
        """The values that `parent` may take."""
        if self.parent_range is not None:
            return self.parent_range
        if self.models_log or self.support in (Support.REAL, Support.ANGLE):
            return -np.inf, np.inf
        return 0.0, 1.0 if self.support in (Support.UNIT, Support.BINARY, Support.TRIALS) else np.inf

    @property
    def mean_parameter_names(self) -> tuple[str, ...]:
        """The parameters that E[y] depends on."""
        if self.distribution.mean is None:
            return self.parameter_names
        names = simplify_expression(self.distribution.get_expression("mean")).names()
        return tuple(name for name in self.parameter_names if name in names or name == self.parent)

    @property
    def is_mean_parent(self) -> bool:
        """Whether E[y] is the parent parameter itself."""
        if self.distribution.mean is None:
            return False
        return simplify_expression(self.distribution.get_expression("mean")) == make_name(self.parent)

    def bind_parameters(self, /, **parameters: np.ndarray) -> BoundDistribution:
        """The distribution at these parameters, which include `trials` if the support has them."""
        return BoundDistribution(self.distribution, parameters)

    def mean(self, /, **parameters: np.ndarray) -> np.ndarray:
        """E[y]. `parameters` may lack those that it does not depend on."""
        return BoundDistribution(self.distribution, parameters).compute_mean()


@dataclass(frozen=True, kw_only=True)
class CategoryFamily(Family):
    """A family whose parent has one value for each category, on the last axis.

    `distribution` holds only the support, the sampler and the PyMC counterpart, since the expression depends
    on the number of categories. An ordinal family has `build_log_probability(link, margins, category)`, where
    margins[k] is threshold[k] - eta. Any other has `build_log_density(etas, counts, trials)`.
    """

    build_log_probability: Callable[[str, Sequence[Node], int], Node] | None = None
    build_log_density: Callable[[Sequence[Node], Sequence[Node], Node], Node] | None = None

    def mean(self, /, **parameters: np.ndarray) -> np.ndarray:
        weights = parameters[self.parent]
        if not self.support.has_trials:
            return weights
        return weights / weights.sum(axis=-1, keepdims=True) * parameters["trials"][..., None]


def add_zeros_to_family(base: Family, *, hurdle: bool, pymc: str | None = None) -> Family:
    """`psi` is the probability of the base family's part, as in PyMC, not of the extra zeros."""
    return replace(
        base,
        name=("hurdle_" if hurdle else "zero_inflated_") + base.name,
        distribution=add_zeros(base.distribution, hurdle=hurdle, pymc=pymc),
        auxiliaries=(*base.auxiliaries, PSI),
        hurdle=hurdle,
        aliases=(),
    )


@dataclass(frozen=True)
class PriorDistribution:
    """A distribution under PyMC's name and argument order. `distribution` is None if it is not scalar.

    arguments: each argument's default, or None if it is required. `lower` and `upper` bound the support.
    location, signed: the arguments that may be any real number. The others must be positive.
    scale: with `location`, the argument that makes this a location-scale family on the real line.
        They must be the last two inputs of PyMC's random variable.
    alternatives: PyMC's other parameterizations, each as some arguments in terms of other, positive keywords.
    """

    name: str
    distribution: Distribution | None
    arguments: Mapping[str, float | None]
    location: str | None = None
    scale: str | None = None
    bounds: tuple[float, float] | None = None
    is_truncated: bool = False
    is_proper: bool = True
    signed: tuple[str, ...] = ()
    alternatives: tuple[Mapping[str, str], ...] = ()

    @property
    def support(self) -> tuple[float, float]:
        return self.bounds or (self.distribution.support if self.distribution else Support.REAL).bounds
