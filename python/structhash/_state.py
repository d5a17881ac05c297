"""Where an instance keeps its state, and the rule that a reader must account for all of it."""

import contextvars
import functools
import struct
import types
from collections.abc import Callable, Container, Mapping
from typing import Any

from structhash import _core
from structhash._errors import UnreadableError
from structhash._names import qualified_name

_POINTER = struct.calcsize("P")
_MANAGED_DICT = 1 << 4

_is_recomputing = contextvars.ContextVar("is_recomputing", default=False)


def own_slots(cls: type) -> dict[str, Any]:
    """Return the descriptors of the `__slots__` that a class declares itself."""
    if "__slots__" not in vars(cls):
        return {}
    return {
        name: member
        for name, member in vars(cls).items()
        if isinstance(member, types.MemberDescriptorType) and member.__objclass__ is cls
    }


def native_base(cls: type) -> type:
    """Return the class's nearest base that has state outside `__dict__` and `__slots__`."""
    while (base := cls.__base__) is not None:
        gains_weakref = cls.__weakrefoffset__ > 0 and not base.__weakrefoffset__
        gains_dict = (
            cls.__dictoffset__ and not base.__dictoffset__ and not cls.__flags__ & _MANAGED_DICT
        )
        visible = len(own_slots(cls)) + gains_weakref + bool(gains_dict)
        if (
            cls.__basicsize__ > base.__basicsize__ + visible * _POINTER
            or cls.__itemsize__ != base.__itemsize__
        ):
            return cls
        cls = base
    return object


@functools.cache
def cached_properties(cls: type) -> Mapping[str, Callable[[Any], object]]:
    """Return the function behind each cached property of a class."""
    found = {}
    for base in reversed(cls.__mro__):
        for name, member in vars(base).items():
            if isinstance(member, functools.cached_property):
                found[name] = member.func
            else:
                found.pop(name, None)
        # attrs turns those of a class with slots into slots that its `__getattr__` fills.
        if "__attrs_attrs__" in vars(base) and (filler := vars(base).get("__getattr__")):
            found |= getattr(filler, "__globals__", {}).get("cached_properties", {})
    return found


def is_frozen(cls: Any) -> bool:
    """Return whether a record class refuses to have its attributes assigned."""
    return bool(
        getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
        or getattr(cls.__setattr__, "__name__", None) == "_frozen_setattrs"
    )


@functools.cache
def slots_beyond(cls: type, read_as: type) -> list[tuple[str, Any]]:
    added = (base for base in cls.__mro__ if base not in read_as.__mro__)
    return [slot for base in added for slot in own_slots(base).items()]


def _stored(instance: object, read_as: type) -> dict[str, object]:
    cls: type = type(instance)
    stored = dict(_core.instance_dict(instance)) if cls.__dictoffset__ else {}
    for name, slot in slots_beyond(cls, read_as):
        try:
            stored[f"{slot.__objclass__.__name__}.{name}" if name in stored else name] = (
                slot.__get__(instance)
            )
        except AttributeError:
            continue
    return stored


def assigned_caches(instance: object, ignored: Container[str] = ()) -> frozenset[str]:
    """Return the cached properties that hold something other than what they compute."""
    # A property may itself hash its instance.
    if _is_recomputing.get():
        return frozenset()
    cls: type = type(instance)
    functions, stored = cached_properties(cls), _stored(instance, object)
    with _is_recomputing.set(True):
        return frozenset(
            name
            for name, function in functions.items()
            if name in stored
            and name not in ignored
            and not _computes(function, instance, stored[name])
        )


def _computes(function: Callable[[Any], object], instance: object, stored: object) -> bool:
    try:
        computed = function(instance)
    except Exception:
        return False
    try:
        return computed is stored or _core.structural_equal(computed, stored)
    except TypeError, ValueError:  # It cannot be read, as a compiled kernel or a lock cannot.
        return type(computed) is type(stored)


def attributes_beyond(
    instance: object, read_as: type, accounted: Container[str] = ()
) -> dict[str, object]:
    """Return the state that a reader of the base class `read_as` would miss.

    That is every attribute but the base's own slots, those in `accounted`, and derived ones.
    """
    stored = _stored(instance, read_as)
    missed = {name: value for name, value in stored.items() if name not in accounted}
    cls: type = type(instance)
    if missed and (cached := cached_properties(cls).keys() & missed.keys()):
        for name in cached if is_frozen(cls) else cached - assigned_caches(instance):
            del missed[name]
    return missed


def require_accounted(
    instance: object, read_as: type, accounted: Container[str] = (), remedy: str = ""
) -> None:
    """Refuse an instance that has state which a reader of the base class `read_as` would miss."""
    if missed := attributes_beyond(instance, read_as, accounted):
        raise unaccounted(type(instance), ", ".join(map(repr, missed)), remedy)


def unaccounted(cls: type, state: str, remedy: str = "") -> UnreadableError:
    return UnreadableError(
        f"a {qualified_name(cls)} has state that would not be read: {state}. "
        f"{f'{remedy}, or call' if remedy else 'Call'} sh.register({cls.__name__}, key=...) with a "
        "function that returns all of it"
    )
