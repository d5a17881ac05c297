"""Finds all the state of a class's instances, and where each part is kept."""

import enum
import functools
import inspect
import operator
import struct
import types
from collections.abc import Sequence
from typing import Any, TypeAlias

from structhash._errors import UnreadableError
from structhash._names import qualified_name, stable_name
from structhash._registry import Roles
from structhash._roles import FieldSpec, SchemaSpec

_Place: TypeAlias = tuple[str, object]
_POINTER = struct.calcsize("P")
_MANAGED_DICT = 1 << 4


class Absent(enum.Enum):
    """Stands for an attribute that an instance does not have."""

    ABSENT = enum.auto()


ABSENT = Absent.ABSENT


def _own_slots(cls: type) -> dict[str, object]:
    if "__slots__" not in vars(cls):
        return {}
    members = vars(cls).items()
    return {
        name: member
        for name, member in members
        if isinstance(member, types.MemberDescriptorType) and member.__objclass__ is cls
    }


def native_base(cls: type) -> type:
    """Return the class's nearest base that has state outside `__dict__` and `__slots__`."""
    while (base := cls.__base__) is not None:
        gains_weakref = cls.__weakrefoffset__ > 0 and not base.__weakrefoffset__
        gains_dict = (
            cls.__dictoffset__ and not base.__dictoffset__ and not cls.__flags__ & _MANAGED_DICT
        )
        visible = len(_own_slots(cls)) + gains_weakref + bool(gains_dict)
        if (
            cls.__basicsize__ > base.__basicsize__ + visible * _POINTER
            or cls.__itemsize__ != base.__itemsize__
        ):
            return cls
        cls = base
    return object


class InstancePlan:
    """The fields of a class's instances.

    Args:
        cls: The class whose name the instances go by.
        roles: What the class and its fields mean.
        declared: The fields that every instance has, in order. Every other slot and attribute is
            a field too.
    """

    def __init__(self, cls: type, roles: Roles, declared: Sequence[str] = ()) -> None:
        self.cls, self.roles, self.declared = cls, roles, declared
        self.has_identity = roles.kind != "tree"
        self.reads_state = roles.key is None and roles.kind != "singleton"
        self.reads_dict = self.reads_state and cls.__dictoffset__ != 0

    def layout(self, attributes: list[str]) -> tuple[type, SchemaSpec, list[_Place]]:
        """Return the class, schema and places of the instances that have these attributes."""
        places: dict[str, _Place] = {}
        if self.reads_state:
            places = self._places(attributes)
        elif self.roles.kind != "singleton":
            places = {"<key>": ("getter", self._checked_key)}
        fields = []
        for name in places:
            spec = (
                self.roles.fields.get(name, FieldSpec(name))
                if self.reads_state
                else FieldSpec(name)
            )
            if spec.binds is not None:
                spec = spec._replace(
                    binds=tuple(target for target in spec.binds if target in places)
                )
            if spec.commutative_if not in places:
                spec = spec._replace(commutative_if=None)
            fields.append(spec)
        schema = SchemaSpec(stable_name(self.cls), self.roles.kind, self.roles.scope, fields)
        return self.cls, schema, list(places.values())

    def _checked_key(self, instance: object) -> object:
        assert self.roles.key is not None
        key = self.roles.key(instance)
        if type(key) is type(instance):
            raise UnreadableError(
                f"the key of a {qualified_name(self.cls)} is another one; return its parts instead"
            )
        return key

    def _places(self, attributes: list[str]) -> dict[str, _Place]:
        cls: Any = self.cls
        stored: dict[str, _Place] = {}
        if issubclass(cls, tuple):
            stored |= {name: ("item", index) for index, name in enumerate(cls._fields)}
        for base in cls.__mro__:
            for name, slot in _own_slots(base).items():
                # A slot that a subclass declares again still has storage of its own.
                stored[f"{base.__name__}.{name}" if name in stored else name] = ("slot", slot)
        for position, name in sorted(enumerate(attributes), key=operator.itemgetter(1)):
            stored[f"__dict__.{name}" if name in stored else name] = ("attribute", position)

        # The ignored fields are always the same ones, so having one or not changes no schema.
        ignored = sorted(name for name, spec in self.roles.fields.items() if spec.ignore)
        order = [*self.declared, *(name for name in stored if name not in ignored), *ignored]
        return {
            name: stored.get(name)
            or (self._missing(name) if name not in ignored else ("constant", None))
            for name in order
            if name in self.declared or name in ignored or not self._is_bookkeeping(name)
        }

    def _is_bookkeeping(self, name: str) -> bool:
        """Return whether an attribute only caches what the fields say."""
        # On a class that is not frozen, a cached property can be assigned anything.
        is_frozen = getattr(getattr(self.cls, "__dataclass_params__", None), "frozen", False)
        member = inspect.getattr_static(self.cls, name, None)
        is_cached = is_frozen and isinstance(member, functools.cached_property)
        return is_cached or name == "_attrs_cached_hash"

    def _missing(self, name: str) -> _Place:
        """Return where a declared field comes from when the instance does not store it."""
        # Asked each time, since a default that the class holds can change.
        return "getter", lambda instance: getattr(instance, name, ABSENT)
