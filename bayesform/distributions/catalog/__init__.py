"""The built-in families and priors. Each module here is discovered.

It lists its `FAMILIES` and `PRIORS`, and in `FAMILY_BUILDERS` the families that take arguments.
"""

from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType


def import_catalog_modules() -> list[ModuleType]:
    return [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
