"""nutpie, without ArviZ and xarray until something needs them.

nutpie imports ArviZ, and with it Matplotlib and scipy.stats, for a conversion that we do not use. That takes
longer than a native fit, so while nutpie loads it is given proxies that import each on first use.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


class _DeferredModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


def _import_nutpie() -> Any:
    proxies = [_DeferredModule(name) for name in ("arviz", "xarray")]
    for proxy in proxies:
        sys.modules.setdefault(proxy.__name__, proxy)
    try:
        return import_module("nutpie")
    finally:
        for proxy in proxies:
            if sys.modules.get(proxy.__name__) is proxy:
                del sys.modules[proxy.__name__]


nutpie = _import_nutpie()
