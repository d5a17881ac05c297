"""`register`: roles for classes that someone else wrote."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from structhash import _core
from structhash._names import give_name
from structhash._roles import (
    Defines,
    FieldSpec,
    Kind,
    Names,
    checked_kind,
    field_spec,
    names,
    require_field,
)

_T = TypeVar("_T")


@dataclasses.dataclass(frozen=True)
class Roles:
    """What was registered for a class and its bases."""

    kind: Kind = "tree"
    scope: bool = False
    fields: Mapping[str, FieldSpec] = dataclasses.field(default_factory=dict)
    key: Callable[[Any], object] | None = None
    keyed_class: type | None = None
    """The class whose state the key covers, or `None` if it covers its subclasses' too."""


_registered: dict[type, dict[str, Any]] = {}


def register(
    cls: type[_T],
    kind: Kind | None = None,
    ignore: Names = (),
    binds: Mapping[str, Names] | None = None,
    defines: Names | Mapping[str, Defines] = (),
    scope: bool | None = None,
    key: Callable[[_T], object] | None = None,
    *,
    commutative: Names | Mapping[str, bool | str] = (),
    name: str | None = None,
    key_covers_subclasses: bool = False,
) -> type[_T]:
    """Say how to read the instances of a class and of its subclasses. Returns the class.

    All of an instance's state, in `__dict__` and `__slots__`, is compared unless it is ignored.
    A subclass inherits its bases' roles and may be registered to add more. Register before use:
    snapshots taken under earlier roles do not equal later ones.

    Args:
        cls: The class.
        kind: `"tree"`, `"var"`, `"dag"` or `"singleton"`. By default the base class's, or `"tree"`.
        ignore: The attributes that are no part of the program.
        binds: For each attribute that binds variables, the attributes in which they are bound.
        defines: The attributes whose variables are local to the nearest scope, throughout it. A
            mapping gives each a value that `sh.field` takes, such as `"outer"`.
        scope: Whether definitions inside an instance are local to it. By default the base class's.
        key: Turns an instance into a value that can be read, which then stands for all its state.
        commutative: The attributes whose items match in any order when a call passes
            `commutative=True`. A mapping gives, for each, the attribute that must be `True`.
        name: The name that fingerprints use for this class, in place of its qualified name.
        key_covers_subclasses: Whether `key` also returns whatever a subclass adds. If not, a
            subclass that declares state of its own is refused until it is registered too.
    """
    if not isinstance(cls, type):
        raise TypeError(f"register() takes a class, not {cls!r}")
    if issubclass(cls, _core.Handle):
        raise TypeError(f"{cls.__qualname__} is already a node class; give it roles with sh.field")
    if cls in BUILT_IN:
        raise TypeError(f"the meaning of {cls.__qualname__} is built in and cannot be changed")
    if key is not None and not callable(key):
        raise TypeError(f"key= must be a function, not {key!r}")
    listed = [
        *(field_spec(field, True, None, False) for field in names(ignore)),
        *(field_spec(field, False, targets, False) for field, targets in (binds or {}).items()),
        *(field_spec(field, False, None, _each(defines, field)) for field in names(defines)),
    ]
    fields = {spec.name: spec for spec in listed}
    for spec in listed:
        if fields[spec.name] != spec:
            raise ValueError(f"{spec.name} can have only one of ignore, binds and defines")
    for field in names(commutative):
        fields[field] = fields.get(field, FieldSpec(field)).commuting(_each(commutative, field))
    if key is not None and (fields or scope):
        raise ValueError("key= stands for all of an instance, so its fields can have no roles")
    _require_fields(cls, [spec for spec in listed if not spec.ignore])
    given = {"kind": kind and checked_kind(kind), "scope": scope, "key": key}
    if key is not None and not key_covers_subclasses:
        given["keyed_class"] = cls
    give_name(cls, name)
    _registered[cls] = {role: value for role, value in given.items() if value is not None} | {
        "fields": fields
    }
    _core.forget_plans(cls)
    return cls


BUILT_IN = frozenset(
    {object, type(None), bool, int, float, str, bytes, tuple, list, dict, set, frozenset}
)


def _each(given: Names | Mapping[str, Any], field: str) -> Any:
    return given[field] if isinstance(given, Mapping) else True


def _require_fields(cls: type, specs: list[FieldSpec]) -> None:
    """Refuse a role for a field that a dataclass does not have."""
    for name in (name for spec in specs for name in (spec.name, *(spec.binds or ()))):
        require_field(cls, name)


def roles_of(cls: type) -> Roles | None:
    """Return the roles that a class has or inherits, or `None` if it was never registered."""
    roles = None
    for base in reversed(cls.__mro__):
        if (given := _registered.get(base)) is not None:
            roles = roles or Roles()
            # A subclass that is registered without a key goes back to comparing its state.
            changes: dict[str, Any] = {"key": None, "keyed_class": None, **given}
            changes["fields"] = {**roles.fields, **given["fields"]}
            roles = dataclasses.replace(roles, **changes)
    return roles
