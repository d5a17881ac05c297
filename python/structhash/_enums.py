"""Enum members, which equal only themselves."""

import enum
import functools
import types
from collections.abc import Callable
from typing import Any

from structhash._names import is_installed, stable_name
from structhash._state import attributes_beyond

BOOKKEEPING = frozenset({"_name_", "_value_", "__objclass__", "_sort_order_", "_inverted_"})


class MemberDefinition:
    """Stands for a member's value and attributes, which only a fingerprint reads.

    They may be unreadable or lead back to the member, and equality has no need of them.
    """

    def __init__(self, member: enum.Enum) -> None:
        self.member = member
        # These give it a name as a symbol.
        self.__module__, self.__qualname__ = stable_name(type(member)), member._name_

    def state(self) -> dict[str, object]:
        return {"_value_": self.member._value_, **_other_state(self.member)}


_definitions: dict[int, MemberDefinition] = {}


def _other_state(member: Any) -> dict[str, object]:
    state = attributes_beyond(member, enum.Enum, BOOKKEEPING)
    # A `__new__` may make a member of a built-in type differ from its value.
    base = member._member_type_
    if base in (int, float, complex, str, bytes, tuple):
        (native,) = base.__getnewargs__(member) if base is not complex else (complex(member),)
        if repr(native) != repr(member._value_):
            state[f"<{base.__name__}>"] = native
    return state


def key_for(cls: Any) -> Callable[[Any], object]:
    """Return the function that gives what a member of an enum class is read as."""
    by_name = is_installed(cls)
    # Most members have just the four attributes that `enum` gives them, which is quick to see.
    has_own_new = isinstance(cls._new_member_, types.FunctionType) and not is_installed(
        cls._new_member_
    )
    has_slots = any(vars(base).get("__slots__") for base in cls.__mro__)
    usual = -1 if has_own_new or has_slots else 4
    return functools.partial(_key, cls.__members__, by_name, usual)


def _key(members: Any, by_name: bool, usual: int, member: enum.Enum) -> object:
    name, value = member._name_, member._value_
    other = None if by_name or len(member.__dict__) == usual else _other_state(member)
    # One that `_missing_` made may have only its value.
    if members.get(name) is not member:
        other = None if by_name else _other_state(member)
        return (None, value, other) if other else (None, value)
    if type(value) in (int, str) and not other:
        return name, value
    if by_name:
        return name, None
    return name, _definitions.get(id(member)) or _definitions.setdefault(
        id(member), MemberDefinition(member)
    )
