"""Finite mixtures: `mixture(gaussian, gaussian)` has mu1, sigma1, mu2, sigma2 and the simplex theta."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesform.distributions.base import Distribution
from bayesform.distributions.family import Auxiliary, Family
from bayesform.distributions.support import Support
from bayesform.errors import SpecError, format_list
from bayesform.formula.node import Node

MAX_COMPONENTS = 6
SUPPORTS = (Support.REAL, Support.POSITIVE, Support.UNIT, Support.COUNT, Support.TRIALS)


def build_mixture(call: Node, get_family: Callable[[str], Family]) -> Family:
    if not 2 <= len(call.args) <= MAX_COMPONENTS or any(node.kind != "name" for node in call.args):
        raise SpecError(
            f"A mixture takes 2 to {MAX_COMPONENTS} family names, as in mixture(gaussian, gaussian)."
        )
    components = tuple(get_family(node.value) for node in call.args)
    for component in components:
        is_plain = type(component) is Family and not component.distribution.separates_zero
        if not is_plain or component.adapt or component.includes_bounds or component.support not in SUPPORTS:
            raise SpecError(
                f"The {component.name} family cannot be a component of a mixture. Use families of real,"
                " positive, "
                "proportion or count responses, without extra zeros."
            )
    if len(supports := list(dict.fromkeys(component.support for component in components))) > 1:
        raise SpecError(
            f"The components of {call} have different supports: {format_list(supports)}. Use one."
        )
    auxiliaries = [
        auxiliary
        for number, component in enumerate(components, 1)
        for auxiliary in _list_parameters(component, number)
    ]
    theta = Auxiliary("theta", "Dirichlet(1)", bounds=(0.0, 1.0), links=(), simplex_size=len(components))
    first = components[0]
    return Family(
        f"mixture({', '.join(component.name for component in components)})",
        _mix_distributions(components),
        first.links,
        (*auxiliaries[1:], theta),
        parent=auxiliaries[0].name,
        models_log=first.models_log,
        components=components,
        is_bambi_expressible=False,
    )


def _list_parameters(component: Family, number: int) -> list[Auxiliary]:
    location = Auxiliary(
        f"{component.parent}{number}",
        "",
        bounds=component.parent_bounds,
        links=component.links,
        component=component,
    )
    return [
        location,
        *(
            replace(_limit_collapse(component, aux), name=f"{aux.name}{number}")
            for aux in component.auxiliaries
        ),
    ]


def _limit_collapse(component: Family, auxiliary: Auxiliary) -> Auxiliary:
    """A continuous component can shrink onto tied values without bound, unless its prior has a light tail
    there.
    """
    if component.support.is_discrete or auxiliary is not component.auxiliaries[0]:
        return auxiliary
    if auxiliary.units == 1 and (component.support is Support.REAL or component.models_log):
        return replace(auxiliary, prior="InverseGamma(1, {} / 25)", size=auxiliary.size / 2)
    return replace(auxiliary, prior="Exponential(0.01 / {})")


def _rename_parameters(component: Family, number: int) -> Distribution:
    base = component.distribution
    return Distribution(
        base.support, "base.log_density(y)", "base.log_cdf(y)", "base.log_survival(y)", mean="base.mean()",
        tail_moment="base.tail_moment(y)", components={"base": base},
        arguments={name: f"{name}{number}" for name in component.parameter_names},
    )  # fmt: skip


def _mix_distributions(components: tuple[Family, ...]) -> Distribution:
    numbers, bases = range(1, len(components) + 1), [component.distribution for component in components]

    def format_log_sum(name: str) -> str:
        text, *terms = (f"log(theta{k}) + part{k}.{name}(y)" for k in numbers)
        for term in terms:
            text = f"logaddexp({text}, {term})"
        return text

    def sample(rng: np.random.Generator, size: tuple[int, ...], **parameters: np.ndarray) -> np.ndarray:
        values, remainder = np.empty(size), rng.random(size)
        for k, component in zip(numbers, components, strict=True):
            is_chosen = (remainder >= 0) & ((remainder < parameters[f"theta{k}"]) | (k == len(components)))
            remainder = remainder - parameters[f"theta{k}"]
            names = {name: f"{name}{k}" for name in component.parameter_names}
            names |= {"trials": "trials"} if "trials" in parameters else {}
            selected = {
                name: np.broadcast_to(parameters[key], size)[is_chosen] for name, key in names.items()
            }
            values[is_chosen] = component.bind_parameters(**selected).sample((int(is_chosen.sum()),), rng)
        return values

    has_cdf, has_mean = all(base.has_cdf for base in bases), all(base.mean for base in bases)
    moments = (
        f"theta{k} * (part{k}.tail_moment(y) + (part{k}.mean() - mean()) * exp(part{k}.log_survival(y)))"
        for k in numbers
    )
    return Distribution(
        components[0].support,
        log_density=format_log_sum("log_density"),
        log_cdf=format_log_sum("log_cdf") if has_cdf else None,
        log_survival=format_log_sum("log_survival") if has_cdf else None,
        mean=" + ".join(f"theta{k} * part{k}.mean()" for k in numbers) if has_mean else None,
        tail_moment=" + ".join(moments) if has_cdf and all(base.tail_moment for base in bases) else None,
        sampler=sample,
        components={f"part{k}": _rename_parameters(c, k) for k, c in zip(numbers, components, strict=True)},
    )


FAMILY_BUILDERS = {"mixture": build_mixture}
