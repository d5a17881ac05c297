"""The part of a fingerprint that only Python can see to: what its names stand for."""

from typing import Any

from structhash._enums import MemberDefinition
from structhash._names import require_stable_names


def finish_fingerprint(digest: bytes, classes: list[tuple[type, str]], symbols: list[Any]) -> bytes:
    """Return the fingerprint, given a digest that takes classes and symbols by their names."""
    if not symbols:
        require_stable_names(classes, ())
        return digest
    from structhash._definitions import cover_definitions

    require_stable_names(classes, [each for each in symbols if type(each) is not MemberDefinition])
    return cover_definitions(digest, symbols)
