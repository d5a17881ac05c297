"""A `repr` that needs no recursion and ends, however deep or shared the value is."""

import dataclasses
import functools
from collections.abc import Iterator
from itertools import chain, cycle, repeat
from typing import Any

_LIMIT = 100_000
_BRACKETS: dict[type, tuple[str, str]] = {
    tuple: ("(", ")"),
    list: ("[", "]"),
    dict: ("{", "}"),
    set: ("{", "}"),
    frozenset: ("frozenset({", "})"),
}

_Parts = tuple[Iterator[tuple[str, Any]], str]
"""The values to show, each with the text before it, and the text after the last."""


def node_repr(self: Any) -> str:
    return _join(_fields(self), _LIMIT)


def bounded_repr(value: object, limit: int = _LIMIT) -> str:
    return _join((iter([("", value)]), ""), limit)


def _join(parts: _Parts, limit: int) -> str:
    pieces: list[str] = []
    length, unfinished = 0, [parts]
    while unfinished and length <= limit:
        entries, closing = unfinished[-1]
        for text, value in entries:
            cls: Any = type(value)
            if cls.__repr__ is node_repr:
                unfinished.append(_fields(value))
            elif type(cls) is type and cls in _BRACKETS and value:
                unfinished.append(_items(value))
            else:
                text += _leaf(value)
            break
        else:
            text = closing
            unfinished.pop()
        pieces.append(text)
        length += len(text)
    text = "".join(pieces)
    return text if length <= limit else text[:limit] + "..."


def _leaf(value: object) -> str:
    try:
        return repr(value)
    except (RecursionError, ValueError):  # A foreign object that is too deep, or a huge integer.
        return f"<{type(value).__qualname__}>"


def _fields(node: Any) -> _Parts:
    labels, names, closing = _layout(type(node))  # type: ignore[arg-type]
    return zip(labels, map(getattr, repeat(node), names)), closing  # noqa: B905


@functools.cache
def _layout(cls: Any) -> tuple[list[str], list[str], str]:
    names = [field.name for field in dataclasses.fields(cls) if field.repr]
    opening = f"{cls.__qualname__}("
    labels = [f"{', ' if index else opening}{name}=" for index, name in enumerate(names)]
    return labels, names, ")" if names else f"{opening})"


def _items(collection: Any) -> _Parts:
    cls = type(collection)
    opening, closing = _BRACKETS[cls]
    if cls is dict:
        labels, values = cycle([": ", ", "]), chain.from_iterable(collection.items())
    else:
        labels, values = cycle([", "]), collection
    is_single = cls is tuple and len(collection) == 1
    return zip(chain([opening], labels), values, strict=False), ",)" if is_single else closing
