"""The registry of families. Names and meanings are Bambi's, where Bambi has the family."""

from collections.abc import Callable, Collection, Mapping
from functools import lru_cache

from bayesform.distributions.catalog import import_catalog_modules
from bayesform.distributions.custom import build_custom_family
from bayesform.distributions.family import Auxiliary, Family, ResponseLike
from bayesform.distributions.support import Support
from bayesform.errors import BayesformError, SpecError, build_located_error, build_unknown_error
from bayesform.formula.node import Node
from bayesform.formula.parser import parse_expression
from bayesform.spec.schema import CustomFamily

__all__ = ["FAMILIES", "Auxiliary", "Family", "adapt_family", "extend_family", "get_family"]

FAMILIES: dict[str, Family] = {
    family.name: family for module in import_catalog_modules() for family in getattr(module, "FAMILIES", ())
}
# Families that take arguments. Each builder gets the call, and `get_family` for any components.
FAMILY_BUILDERS: dict[str, Callable[[Node, Callable[[str], Family]], Family]] = {
    name: builder
    for module in import_catalog_modules()
    for name, builder in getattr(module, "FAMILY_BUILDERS", {}).items()
}
ALIASES = {alias: family.name for family in FAMILIES.values() for alias in family.aliases}
OVERDISPERSED = {"quasipoisson": "negativebinomial", "quasibinomial": "beta_binomial"}


def get_family(
    name: str, where: str = "", custom_families: Mapping[str, CustomFamily] | None = None
) -> Family:
    """A custom family comes first, so that a saved fit keeps its meaning if a built-in one takes its name."""
    if custom_families and name in custom_families:
        try:
            return build_custom_family(name, custom_families[name])
        except BayesformError as error:
            raise build_located_error(where, error) from None
    key = ALIASES.get(name.lower(), name.lower())
    if key in OVERDISPERSED:
        raise build_located_error(
            where, f"'{name}' has no likelihood. For overdispersion, use '{OVERDISPERSED[key]}'."
        )
    if key in FAMILIES:
        return FAMILIES[key]
    if key.partition("(")[0].strip() not in FAMILY_BUILDERS:
        raise build_unknown_error(
            "family", name, [*FAMILIES, *FAMILY_BUILDERS, *(custom_families or ())], where
        )
    try:
        return _build_family(key)
    except BayesformError as error:
        raise build_located_error(where, error) from None


@lru_cache(maxsize=64)
def _build_family(text: str) -> Family:
    call = parse_expression(text)
    if call.kind not in ("name", "call"):
        raise SpecError(
            f"'{text}' is not a family. Write one name or call, as in mixture(gaussian, gaussian)."
        )
    return FAMILY_BUILDERS[call.value](call, get_family)


def extend_family(family: Family, parameter_names: Collection[str]) -> Family:
    """The family with the optional parameters that have a formula among `parameter_names`."""
    if family.support is not Support.ORDINAL:
        return family
    if "disc" in family.parameter_names and "disc" not in parameter_names:
        raise SpecError(f"The family {family.name} needs a formula such as 'disc ~ g'.")
    return (
        get_family(f"disc({family.name})") if "disc" in parameter_names and not family.auxiliaries else family
    )


def adapt_family(family: Family, response: ResponseLike) -> Family:
    """The family with the constants that it takes from the training response. Its name holds them."""
    return get_family(family.adapt(response)) if family.adapt else family
