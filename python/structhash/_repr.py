"""A `repr` that needs no recursion and ends, however deep or shared the value is."""

import dataclasses
from collections.abc import Iterator
from typing import Any

_LIMIT = 100_000


class _Text(str):
    """Output, as opposed to a value that is still to be shown."""


def node_repr(self: Any) -> str:
    return _join(_fields(self), _LIMIT)


def bounded_repr(value: object, limit: int = _LIMIT) -> str:
    return _join(iter([value]), limit)


def _join(parts: Iterator[object], limit: int) -> str:
    pieces: list[str] = []
    length, unfinished = 0, [parts]
    while unfinished and length <= limit:
        for part in unfinished[-1]:
            if inner := _parts(part):
                unfinished.append(inner)
            else:
                pieces.append(part if type(part) is _Text else _leaf(part))
                length += len(pieces[-1])
            break
        else:
            unfinished.pop()
    text = "".join(pieces)
    return text if length <= limit else text[:limit] + "..."


def _leaf(value: object) -> str:
    try:
        return repr(value)
    except (RecursionError, ValueError):  # A foreign object that is too deep, or a huge integer.
        return f"<{type(value).__qualname__}>"


def _parts(value: Any) -> Iterator[object] | None:
    cls: Any = type(value)
    if cls.__repr__ is node_repr:
        return _fields(value)
    if cls is tuple:
        return _listed("(", zip(value), ",)" if len(value) == 1 else ")")
    if cls is list:
        return _listed("[", zip(value), "]")
    if cls is dict:
        return _listed("{", ((key, _Text(": "), item) for key, item in value.items()), "}")
    if cls is set and value:
        return _listed("{", zip(value), "}")
    if cls is frozenset and value:
        return _listed("frozenset({", zip(value), "})")
    return None


def _fields(node: Any) -> Iterator[object]:
    shown = (field.name for field in dataclasses.fields(node) if field.repr)
    entries = ((_Text(f"{name}="), getattr(node, name)) for name in shown)
    return _listed(f"{type(node).__qualname__}(", entries, ")")


def _listed(opening: str, entries: Iterator[tuple[object, ...]], closing: str) -> Iterator[object]:
    yield _Text(opening)
    for index, entry in enumerate(entries):
        if index:
            yield _Text(", ")
        yield from entry
    yield _Text(closing)
