"""Registered outputs as methods. Each output's module is imported on first access.

`python -m bayesform.results.stub` writes their signatures to signatures.pyi, for editors and type checkers.
"""

import inspect
from annotationlib import Format
from typing import Protocol

from bayesform.outputs.context import OutputContext
from bayesform.spec.output_index import Namespace, OutputLocation, locate_outputs


class _HasContext(Protocol):
    @property
    def _context(self) -> OutputContext: ...


class _LazyMethod:
    def __init__(self, owner: type, location: OutputLocation) -> None:
        self.owner, self.location = owner, location

    def __get__(self, instance: object, owner: type | None = None) -> object:
        from bayesform.outputs.executor import call_method

        output, name = self.location.load(), self.location.function

        def method(self: _HasContext, /, *args: object, **kwargs: object) -> object:
            return call_method(output, self._context, args, kwargs)

        signature = inspect.signature(output.function, annotation_format=Format.STRING)
        context, *options = signature.parameters.values()
        parameters = [context.replace(name="self", annotation=context.empty), *options]
        vars(method)["__signature__"] = signature.replace(parameters=parameters)
        method.__name__, method.__qualname__ = name, f"{self.owner.__name__}.{name}"
        method.__doc__ = output.function.__doc__
        setattr(self.owner, name, method)
        return method.__get__(instance, owner)


def add_output_methods(owner: type, namespace: Namespace) -> None:
    for name, location in locate_outputs(namespace).items():
        if name in vars(owner):
            raise RuntimeError(f"{location.module} registers '{name}', which {owner.__name__} already has.")
        setattr(owner, name, _LazyMethod(owner, location))
