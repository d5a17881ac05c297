"""`register`: roles for classes that someone else wrote."""

import contextvars
import dataclasses
import gc
import inspect
import traceback
import types
from collections.abc import Callable, Collection, Mapping
from typing import Any

from structhash import _core
from structhash._errors import UnreadableError
from structhash._getters import Getter, checked_getters
from structhash._names import give_name, given_name
from structhash._roles import (
    Defines,
    FieldSpec,
    IdentifiedBy,
    Kind,
    Names,
    VariableIdentity,
    checked_identity,
    checked_kind,
    field_spec,
    names,
    require_field,
    unclear_identity,
)


@dataclasses.dataclass(frozen=True)
class Roles:
    """What was registered for a class and its bases."""

    kind: Kind = "tree"
    scope: bool = False
    fields: Mapping[str, FieldSpec] = dataclasses.field(default_factory=dict)
    key: Callable[[Any], object] | None = None
    getters: Mapping[str, Getter[Any]] | None = None
    """What `fields=` gave. Together they stand for all of an instance, as a key does."""
    keyed_class: type | None = None
    """The class whose state the key covers, or `None` if it covers its subclasses' too."""
    accounted: frozenset[str] | None = None
    """The attributes that the key covers besides that class's slots, or `None` if it covers all."""
    identity: VariableIdentity | None = None
    is_opaque_if_ignored: bool = False
    """Whether an ignored field of a node keeps an instance unread, so that it may change there."""


_registered: dict[type, dict[str, Any]] = {}

adapters: dict[type, Any] = {}
"""The adapter of each class whose instances have been read by one."""

is_loading_plug_in = contextvars.ContextVar("is_loading_plug_in", default=False)


def register[T](
    cls: type[T],
    kind: Kind | None = None,
    ignore: Names = (),
    binds: Mapping[str, Names] | None = None,
    defines: Names | Mapping[str, Defines] = (),
    scope: bool | None = None,
    key: Callable[[T], object] | None = None,
    *,
    fields: Mapping[str, Getter[T]] | None = None,
    commutative: Names | Mapping[str, bool | str] = (),
    identity: IdentifiedBy | None = None,
    name: str | None = None,
    key_covers_subclasses: bool = False,
) -> type[T]:
    """Say how to read the instances of a class and of its subclasses. Returns the class.

    All of an instance's state, in `__dict__` and `__slots__`, is compared unless it is ignored, or
    `key` or `fields` stands for it. A subclass inherits its bases' roles and may be registered to
    add more. Register before use: roles cannot change while a node, key or map holds an instance.

    Args:
        cls: The class.
        kind: `"tree"`, `"var"`, `"dag"` or `"singleton"`. By default the base class's, or `"tree"`.
        ignore: The attributes that are no part of the program.
        binds: For each attribute that binds variables, the attributes in which they are bound.
        defines: The attributes whose variables are local to the nearest scope, throughout it. A
            mapping gives each a value that `sh.field` takes, such as `"outer"`.
        scope: Whether definitions inside an instance are local to it. By default the base class's.
        key: Turns an instance into a value that can be read, which then stands for all its state.
        fields: For each field, a function of an instance that returns it, or an attribute's name.
            They stand for all of its state, and the roles name them in place of attributes.
        commutative: The attributes whose items match in any order when a call passes
            `commutative=True`. A mapping gives, for each, the attribute that must be `True`.
        identity: For variables, the attribute or the function by whose value two instances are one.
            Such an attribute is left out of the variable's type. `id` says that each object is its
            own variable, which is the default unless the class has an `__eq__` of its own.
        name: The name that fingerprints use for this class, in place of its qualified name.
        key_covers_subclasses: Whether `key` or `fields` also returns whatever a subclass adds. If
            not, a subclass with state of its own is refused until it is registered too.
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
    if isinstance(identity, str) and key is None:
        listed.append(FieldSpec(identity, ignore=True))
    specs = {spec.name: spec for spec in listed}
    for spec in listed:
        if specs[spec.name] != spec:
            raise ValueError(f"{spec.name} can have only one of ignore, binds and defines")
    for field in names(commutative):
        specs[field] = specs.get(field, FieldSpec(field)).commuting(_each(commutative, field))
    if key is not None and fields is not None:
        raise ValueError("key= and fields= each stand for all of an instance; give one of them")
    if key is not None and (specs or scope):
        raise ValueError(
            "key= stands for all of an instance, so its fields can have no roles; use fields="
        )
    getters = None if fields is None else checked_getters(fields)
    if getters is None:
        _require_fields(cls, [spec for spec in listed if not spec.ignore])
    else:
        _require_getters(getters, specs.values())
    inherited = roles_of(cls, with_own=False) or Roles()
    given: dict[str, Any] = {
        "fields": dict(sorted(specs.items())),
        "key": key,
        "getters": getters,
        "keyed_class": None,
    }
    if kind is not None:
        given["kind"] = checked_kind(kind)
    if scope is not None:
        given["scope"] = scope
    if (key is not None or getters is not None) and not key_covers_subclasses:
        given["keyed_class"] = cls
    if identity is not None:
        given["identity"] = checked_identity(cls, kind or inherited.kind, identity, getters or ())
    require_clear_identity(cls, dataclasses.replace(inherited, **given))
    if _is_same(given, _registered.get(cls)) and name == given_name(cls):
        return cls
    require_changeable(cls)
    give_name(cls, name)
    _registered[cls] = given
    _core.forget_plans(cls)
    return cls


def require_clear_identity(cls: type, roles: Roles) -> None:
    has_own_eq = any("__eq__" in vars(base) for base in cls.__mro__[:-1])
    if roles.kind == "var" and roles.identity is None and has_own_eq:
        raise UnreadableError(unclear_identity(cls, f"sh.register({cls.__name__}, "))


def require_changeable(cls: type) -> None:
    """Refuse to change how a class is read if an answer would then depend on earlier calls."""
    if is_loading_plug_in.get() and not _is_being_defined(cls):
        raise ValueError(
            f"loading a plug-in may not change how {cls.__qualname__} is read, since it is loaded "
            "only when needed. List the class in the adapter's `classes` instead"
        )
    read_as = {cls, *(type(adapters[each]) for each in [*adapters] if cls in each.__mro__)}
    if any(_core.has_snapshots(cls, each) for each in read_as):
        gc.collect()
        if any(_core.has_snapshots(cls, each) for each in read_as):
            raise ValueError(
                f"a node, key or map holds a {cls.__qualname__} as it has been read so far, and "
                "would no longer match it. Register the class before use, or drop those first"
            )


def _is_being_defined(cls: type) -> bool:
    """Return whether the module that is being imported is the class's, or a package above it."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    tops = (frame for frame in frames if frame.f_code.co_name == "<module>")
    importing = next((frame.f_globals.get("__name__") for frame in tops), None)
    return f"{cls.__module__}.".startswith(f"{importing}.")


def _is_same(a: Any, b: Any) -> bool:
    """Return whether two registrations mean the same, as when one line of code runs twice."""
    match a, b:
        case dict(), dict():
            return list(a) == list(b) and all(_is_same(a[name], b[name]) for name in a)
        case VariableIdentity(), VariableIdentity():
            return _is_same(a.by, b.by)
        case types.FunctionType(), types.FunctionType():
            return _ingredients(a) == _ingredients(b)
    # The getters of `operator` show all of their state, but do not compare it.
    return bool(repr(a) == repr(b) if type(a).__module__ == "operator" else a == b)


def _ingredients(function: types.FunctionType) -> tuple[object, ...]:
    defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
    captured = (gc.get_referents(cell) for cell in function.__closure__ or ())
    held = function.__globals__, *defaults, *(each for cell in captured for each in cell)
    return function.__code__, *map(id, held)


BUILT_IN = frozenset(
    {object, type(None), bool, int, float, str, bytes, tuple, list, dict, set, frozenset}
)


def _each(given: Names | Mapping[str, Any], field: str) -> Any:
    return given[field] if isinstance(given, Mapping) else True


def _require_fields(cls: type, specs: list[FieldSpec]) -> None:
    """Refuse a role for a field that a dataclass does not have."""
    for name in (name for spec in specs for name in (spec.name, *(spec.binds or ()))):
        require_field(cls, name)


def _require_getters(getters: Collection[str], specs: Collection[FieldSpec]) -> None:
    for spec in specs:
        for name in (spec.name, *(spec.binds or ()), spec.commutative_if or spec.name):
            if name not in getters:
                raise ValueError(f"fields= has no field {name!r}; it has {list(getters)}")


def is_registered(cls: type) -> bool:
    return cls in _registered


def roles_of(cls: type, with_own: bool = True) -> Roles | None:
    """Return the roles that a class has or inherits, or `None` if it was never registered."""
    roles = None
    for base in reversed(cls.__mro__[not with_own :]):
        if (given := _registered.get(base)) is not None:
            roles = roles or Roles()
            # A subclass that is registered without `key` or `fields` goes back to its own state.
            changes: dict[str, Any] = {**given, "fields": {**roles.fields, **given["fields"]}}
            roles = dataclasses.replace(roles, **changes)
    return roles
