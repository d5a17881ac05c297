"""The functions of `fields=` and `key=`, and what can be told about one without calling it."""

import operator
import types
from collections.abc import Callable, Mapping
from typing import Any

type Getter[T] = str | Callable[[T], object]
"""A function of an instance, or the name of the attribute to return."""

_RETURNS_AN_ATTRIBUTE = (lambda instance: instance.attribute).__code__.co_code


def checked_getters(fields: Mapping[str, Getter[Any]]) -> dict[str, Getter[Any]]:
    if not isinstance(fields, Mapping):
        raise TypeError(f"fields= maps each field's name to its getter, but is {fields!r}")
    for name, getter in fields.items():
        if not isinstance(name, str) or not name:
            raise TypeError(f"a field's name must be a string that is not empty, not {name!r}")
        if not isinstance(getter, str) and not callable(getter):
            raise TypeError(
                f"the getter of {name!r} must be a function or an attribute's name, not {getter!r}"
            )
    return dict(fields)


def as_function(getter: Getter[Any]) -> Callable[[Any], object]:
    """Return a function that does what the getter does, with no Python frame if that can be."""
    path = getter if isinstance(getter, str) else returned_attribute(getter)
    return getter if path is None else operator.attrgetter(path)  # type: ignore[return-value]


def _paths(getter: object) -> tuple[str, ...]:
    if isinstance(getter, operator.attrgetter):
        return getter.__reduce__()[1]  # type: ignore[return-value]
    return (getter,) if isinstance(getter, str) else ()


def returned_attribute(getter: Getter[Any]) -> str | None:
    """Return the name of the attribute, if all that a getter does is to return one."""
    if isinstance(getter, types.FunctionType):
        code = getter.__code__
        takes_one = code.co_argcount == len(code.co_varnames) == 1
        return code.co_names[0] if takes_one and code.co_code == _RETURNS_AN_ATTRIBUTE else None
    paths = _paths(getter)
    return paths[0] if len(paths) == 1 and "." not in paths[0] else None


def mentioned_attributes(getter: object) -> set[str]:
    """Return the names that a getter's own code mentions."""
    names = getattr(getattr(getter, "__code__", None), "co_names", ())
    return {*names, *(path.partition(".")[0] for path in _paths(getter))}
