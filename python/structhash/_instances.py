"""Which fields the instances of a class have, and where each is kept."""

import dataclasses
import enum
import functools
import inspect
import operator
import types
from collections.abc import Sequence
from typing import Any

from structhash._core import REFERENCE
from structhash._errors import UnreadableError
from structhash._getters import Getter, as_function, returned_attribute
from structhash._names import qualified_name, stable_name
from structhash._registry import Roles, roles_of
from structhash._roles import FieldSpec, IdentifierSpec, SchemaSpec
from structhash._state import (
    assigned_caches,
    cached_properties,
    is_frozen,
    own_slots,
    require_accounted,
    slots_beyond,
    unaccounted,
)

type Plan = tuple[str, object]
"""How the extension module reads a type: the kind of plan, and its detail."""

type _Place = tuple[str, object]


class Absent(enum.Enum):
    """Stands for an attribute that an instance does not have."""

    ABSENT = enum.auto()


ABSENT = Absent.ABSENT


def fields_plan(cls: type, roles: Roles, declared: Sequence[str] = ()) -> Plan:
    """Return the plan that reads all the attributes of a class's instances."""

    @functools.cache
    def plan(assigned: frozenset[str]) -> Plan:
        return "instance", InstancePlan(cls, roles, declared, assigned)

    # Unless the class is frozen, a cached property can be assigned anything, and is then state.
    ignored = {name for name, spec in roles.fields.items() if spec.ignore}
    if not is_frozen(cls) and cached_properties(cls).keys() - ignored:
        return "chosen", lambda instance: plan(assigned_caches(instance, ignored))
    return plan(frozenset())


def getters_plan(cls: type, roles: Roles) -> Plan:
    """Return the plan that reads a class's instances through the getters of `fields=`."""
    inherited = roles.keyed_class if roles.accounted is not None else None
    # The names of its attributes are enough to judge an instance by, unless it has these.
    if inherited is None or not (slots_beyond(cls, inherited) or cached_properties(cls)):
        return "instance", InstancePlan(cls, roles)
    plan = "instance", InstancePlan(cls, dataclasses.replace(roles, accounted=None))

    def checked(instance: object) -> Plan:
        require_accounted(instance, inherited, roles.accounted or (), subclass_remedy(roles))
        return plan

    return "chosen", checked


def subclass_remedy(roles: Roles) -> str:
    if roles.keyed_class is None:
        return ""
    what = "key does" if roles.getters is None else "fields cover that"
    return f"Register {roles.keyed_class.__name__} with key_covers_subclasses=True if its {what}"


def _identifier(roles: Roles) -> IdentifierSpec | None:
    if roles.kind != "var" or (identity := roles.identity) is None:
        return None
    getters = {**((roles_of(identity.owner) or roles).getters or {}), **(roles.getters or {})}
    if isinstance(identity.by, str) and identity.by in getters:
        identity = identity._replace(by=as_function(getters[identity.by]))
    return identity.spec()


class InstancePlan:
    """The fields of a class's instances.

    Args:
        cls: The class whose name the instances go by.
        roles: What the class and its fields mean.
        declared: The fields that every instance has, in order. Every other slot and attribute is
            a field too.
        assigned: The cached properties that count. The others are derived from the fields.
        step: The name of the one field of an instance that is read through a key.
    """

    def __init__(
        self,
        cls: type,
        roles: Roles,
        declared: Sequence[str] = (),
        assigned: frozenset[str] = frozenset(),
        step: str = "<key>",
    ) -> None:
        self.cls, self.roles, self.declared, self.step = cls, roles, declared, step
        self.derived = {"_attrs_cached_hash", *cached_properties(cls)} - assigned
        self.has_identity = roles.kind != "tree"
        self.has_fields = roles.key is None and roles.kind != "singleton"
        self.reads_state = self.has_fields and roles.getters is None
        self.reads_dict = self.has_fields and cls.__dictoffset__ != 0
        self.is_light = (
            self.has_fields
            and not self.has_identity
            and all(map(returned_attribute, (roles.getters or {}).values()))
        )
        self.checks_state = roles.accounted is not None and (
            cls.__dictoffset__ != 0 or roles.keyed_class not in (None, cls)
        )
        self.remedy = subclass_remedy(roles)
        self.is_opaque_if_ignored = roles.is_opaque_if_ignored
        self.identifier = _identifier(roles)

    def layout(self, attributes: list[str]) -> tuple[type, SchemaSpec, list[_Place]]:
        """Return the class, schema and places of the instances that have these attributes."""
        places: dict[str, _Place] = {}
        if self.reads_state:
            places = self._places(attributes)
        elif self.has_fields:
            places = self._getter_places(attributes)
        elif self.roles.kind != "singleton":
            places = {self.step: ("getter", self._checked_key)}
        fields = []
        for name in places:
            spec = (self.has_fields and self.roles.fields.get(name)) or FieldSpec(name)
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
        if self.checks_state:
            read_as = self.roles.keyed_class or self.cls
            require_accounted(instance, read_as, self.roles.accounted or (), self.remedy)
        key = self.roles.key(instance)
        if type(key) is type(instance):
            raise UnreadableError(
                f"the key of a {qualified_name(self.cls)} is another one; return its parts instead"
            )
        return key

    def _getter_places(self, attributes: list[str]) -> dict[str, _Place]:
        accounted, getters = self.roles.accounted, self.roles.getters or {}
        if accounted is not None and (missed := [n for n in attributes if n not in accounted]):
            raise unaccounted(self.cls, ", ".join(map(repr, missed)), self.remedy)
        return {name: self._place_of(getter, attributes) for name, getter in getters.items()}

    def _place_of(self, getter: Getter[Any], attributes: list[str]) -> _Place:
        """A getter that only returns a stored attribute is not called: a call costs far more."""
        cls: Any = self.cls
        name = returned_attribute(getter)
        if name is not None and cls.__getattribute__ is object.__getattribute__:
            member = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
            if name in attributes and not inspect.isdatadescriptor(member):
                return self._missing(name) if REFERENCE else ("attribute", attributes.index(name))
            is_slot = isinstance(member, types.MemberDescriptorType) and (
                own_slots(member.__objclass__).get(name) is member
            )
            # `__getattr__` may stand in for a slot that is not set.
            if is_slot and not hasattr(cls, "__getattr__"):
                return self._missing(name) if REFERENCE else ("slot", member)
        return "getter", as_function(getter)

    def _places(self, attributes: list[str]) -> dict[str, _Place]:
        cls: Any = self.cls
        stored: dict[str, _Place] = {}
        if issubclass(cls, tuple):
            stored |= {name: ("item", index) for index, name in enumerate(cls._fields)}
        for base in cls.__mro__:
            for name, slot in own_slots(base).items():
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
            if name in self.declared or name in ignored or name not in self.derived
        }

    def _missing(self, name: str) -> _Place:
        """Return where a declared field comes from when the instance does not store it."""
        # Asked each time, since a default that the class holds can change.
        return "getter", lambda instance: getattr(instance, name, ABSENT)
