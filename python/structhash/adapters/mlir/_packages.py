"""Recognises the classes of operations, without importing any compiler."""

import functools
from collections.abc import Callable
from importlib import import_module
from typing import Protocol

_IR = "_mlir.ir"


class Package(Protocol):
    """What both kinds of helper answer for a mismatch. The extension module asks them more."""

    family: str

    def text(self, operation: object) -> str: ...
    def is_alive(self, operation: object, root: object) -> bool: ...
    def source(self, value: object) -> str | None: ...
    def place(self, operation: object) -> str | None: ...


def package_of(cls: type) -> Package | None:
    """Return the helper that reads instances of `cls`, if they are operations."""
    for base in cls.__mro__:
        if (base.__module__, base.__name__) == ("xdsl.ir.core", "Operation"):
            return _helper("_xdsl", "Xdsl")
        if base.__name__ in ("_OperationBase", "Module") and f"{base.__module__}".endswith(_IR):
            return _helper("_bindings", "Bindings", base.__module__)
    return None


@functools.cache
def _helper(module: str, name: str, *arguments: str) -> Package:
    make: Callable[..., Package] = getattr(import_module(f"{__package__}.{module}"), name)
    return make(*arguments)
