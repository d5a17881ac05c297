"""A `repr` that needs no recursion and ends, however deep or shared the value is."""

import dataclasses
import functools
import gc
import types
from collections.abc import Iterator
from itertools import chain, cycle
from typing import Any

_LIMIT = 100_000
_BRACKETS: dict[type, tuple[str, str]] = {
    tuple: ("(", ")"),
    list: ("[", "]"),
    dict: ("{", "}"),
    set: ("{", "}"),
    frozenset: ("frozenset({", "})"),
}

# How many objects one `repr` looks through, to learn whether the values in it are safe to show.
_MEASURED = 50_000
_TOO_LARGE = 200_000
_NEVER_UNFOLDED = type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType

type _Parts = tuple[Iterator[tuple[str, Any]], str]
"""The values to show, each with the text before it, and the text after the last."""


def node_repr(self: Any) -> str:
    return _join(_fields(self), _LIMIT)


def bounded_repr(value: object, limit: int = _LIMIT) -> str:
    return _join((iter([("", value)]), ""), limit)


def _join(parts: _Parts, limit: int) -> str:
    pieces: list[str] = []
    length, unfinished, sizes = 0, [parts], _UnfoldedSizes()
    while unfinished and length <= limit:
        entries, closing = unfinished[-1]
        for text, value in entries:
            cls: Any = type(value)
            if cls.__repr__ is node_repr:
                unfinished.append(_fields(value))
            elif type(cls) is type and cls in _BRACKETS and value:
                unfinished.append(_items(value))
            elif sizes.is_small(value):
                text += _leaf(value)
            elif _field_names(cls):
                unfinished.append(_fields(value))
            else:
                text += f"<{cls.__qualname__}>"
            break
        else:
            text = closing
            unfinished.pop()
        pieces.append(text)
        length += len(text)
    text = "".join(pieces)
    return text if length <= limit else text[:limit] + "..."


class _UnfoldedSizes:
    """Counts the objects in a value as its `repr` might: a shared one each time that it is met."""

    def __init__(self) -> None:
        # Each object is kept, so that its address stays its own.
        self._sizes: dict[int, tuple[int, object]] = {}

    def is_small(self, root: object) -> bool:
        """Return whether a value unfolds into few objects."""
        if not gc.is_tracked(root):
            return True
        sizes = self._sizes
        pending: list[tuple[object, list[object] | None]] = [(root, None)]
        while pending:
            if len(sizes) > _MEASURED:
                return False
            value, parts = pending.pop()
            if parts is not None:
                size = 1 + sum(sizes[id(part)][0] for part in parts)
                sizes[id(value)] = min(size, _TOO_LARGE), value
            elif id(value) not in sizes:
                # While it is open it counts as one, which cuts any cycle.
                sizes[id(value)] = 1, value
                parts = [] if isinstance(value, _NEVER_UNFOLDED) else gc.get_referents(value)
                pending += [(value, parts), *((part, None) for part in parts)]
        return sizes[id(root)][0] < _TOO_LARGE


def _leaf(value: object) -> str:
    try:
        return repr(value)
    except RecursionError, ValueError:  # A foreign object that is too deep, or a huge integer.
        return f"<{type(value).__qualname__}>"


def _fields(node: Any) -> _Parts:
    labels, names, closing = _layout(type(node))  # type: ignore[arg-type]
    return zip(labels, (getattr(node, name, ...) for name in names), strict=True), closing


@functools.cache
def _field_names(cls: Any) -> list[str]:
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls) if field.repr]
    if hasattr(cls, "__attrs_attrs__"):
        return [field.name for field in cls.__attrs_attrs__ if field.repr]
    return list(getattr(cls, "_fields", ()))


@functools.cache
def _layout(cls: Any) -> tuple[list[str], list[str], str]:
    names = _field_names(cls)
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
