"""The part of a fingerprint that only Python can see to: what its names stand for."""

import functools
from typing import Any

from structhash._enums import MemberDefinition
from structhash._names import require_stable_names


@functools.cache
def _has_callable_instances(cls: type) -> bool:
    return any("__call__" in vars(base) for base in cls.__mro__)


def finish_fingerprint(digest: bytes, classes: list[tuple[type, str]], symbols: list[Any]) -> bytes:
    """Return the fingerprint, given a digest that takes classes and symbols by their names."""
    require_stable_names(classes, [each for each in symbols if type(each) is not MemberDefinition])
    # An instance that can be called is a function, whose code is in its class.
    symbols += [cls for cls, _ in classes if _has_callable_instances(cls)]
    if not symbols:
        return digest
    from structhash._definitions import cover_definitions

    return cover_definitions(digest, symbols)
