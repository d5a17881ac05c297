"""Decides, once for each type, how the extension module reads its instances."""

import ast
import collections
import dataclasses
import enum
import itertools
import sys
import types
from collections.abc import Iterable
from typing import Any

from structhash import _enums, _plugins
from structhash._adapter import Adapter
from structhash._arrays import QualifiedArray, qualified_parts, qualifier
from structhash._errors import UnreadableError
from structhash._getters import mentioned_attributes
from structhash._graph import Graph, Listing, listing_of
from structhash._instances import (
    ABSENT,
    InstancePlan,
    Plan,
    fields_plan,
    getters_plan,
    subclass_remedy,
)
from structhash._names import is_installed, name_in_advice, qualified_name, symbol_name
from structhash._nodes import role_of
from structhash._registry import Roles, adapters, is_registered, require_clear_identity, roles_of
from structhash._roles import FieldSpec
from structhash._state import attributes_beyond, native_base, unaccounted
from structhash._type_forms import TYPE_FORMS
from structhash._values import BOUND_BUILTIN, value_roles_of

__all__ = ["ABSENT", "adapter_of", "plan_for"]

# The flag of a class made at run time. A scalar's subclass has it, and may hold more state.
_HEAP_TYPE = 1 << 9


def _ordered_entries(entries: collections.OrderedDict[object, object]) -> Iterable[object]:
    if attributes := list(attributes_beyond(entries, type(entries))):
        raise UnreadableError(
            f"an OrderedDict has the attributes {attributes} besides its entries; "
            "pass OrderedDict(value) to compare only those"
        )
    return itertools.chain.from_iterable(entries.items())


_BUILT_IN: dict[type, Plan] = {
    **dict.fromkeys((int, float, str, bytes), ("scalar", None)),
    tuple: ("tuple", None),
    list: ("list", None),
    dict: ("dict", None),
    set: ("set", iter),
    frozenset: ("frozenset", iter),
    collections.OrderedDict: ("ordered mapping", _ordered_entries),
    Graph: ("graph", listing_of),
    Listing: ("listing", iter),
}

_SYMBOL: Plan = "symbol", symbol_name
_ARRAY: Plan = "array", None
_QUALIFIED_ARRAY: Plan = "instance", InstancePlan(QualifiedArray, Roles(key=qualified_parts))
_BOUND_BUILTIN: Plan = "instance", InstancePlan(types.BuiltinFunctionType, BOUND_BUILTIN)


def plan_for(cls: type) -> Plan:
    """Return how to read a class's instances, or raise `UnreadableError`."""
    reader = _reader_of(cls)
    if isinstance(reader, Adapter):
        adapters[cls] = reader
        return reader._plan(cls)
    adapters.pop(cls, None)
    return reader


def adapter_of(cls: type) -> Adapter | None:
    """Return the adapter that reads a class's instances, if one does."""
    try:
        reader = _reader_of(cls)
    except UnreadableError:
        return None
    return reader if isinstance(reader, Adapter) else None


def _reader_of(cls: type) -> Plan | Adapter:
    if cls in _BUILT_IN:
        return _BUILT_IN[cls]
    name, roles = qualified_name(cls), roles_of(cls)
    standard = value_roles_of(cls) or TYPE_FORMS.get(name)
    # A key for `date` does not cover `datetime`, which we can read ourselves.
    is_covered = roles is not None and (is_registered(cls) or roles.keyed_class is None)
    if standard and not is_covered and is_installed(cls):
        return "instance", InstancePlan(cls, standard)
    if roles is not None:
        return _registered_plan(cls, roles)
    if adapter := _plugins.standing_adapter(cls):
        return adapter
    try:
        return _default_plan(cls)
    except UnreadableError as error:
        refusal = error
    # Plug-ins come last, so whether one has been loaded yet changes no answer.
    if adapter := _plugins.plugged_adapter(cls, _is_read_by_default):
        return adapter
    raise refusal


def _is_read_by_default(cls: type) -> bool:
    try:
        _default_plan(cls)
    except UnreadableError:
        return False
    return True


def _default_plan(cls: type) -> Plan:
    if issubclass(cls, enum.Enum):
        return _enum_plan(cls, Roles())
    if issubclass(cls, type) or cls in (types.FunctionType, _enums.MemberDefinition):
        return _SYMBOL
    if cls is types.BuiltinFunctionType or cls.__base__ is types.BuiltinFunctionType:
        return "chosen", _builtin_plan
    if "numpy" in sys.modules and (plan := _numpy_plan(cls)):
        return plan
    if issubclass(cls, ast.AST):
        return _ast_plan(cls, Roles())
    if (declared := _declared_fields(cls)) is not None:
        _require_plain_meaning(cls, declared)
        return _state_plan(cls, Roles())
    if issubclass(cls, model := getattr(sys.modules.get("pydantic.main"), "BaseModel", ())):
        if cls.__eq__ is not model.__eq__:
            raise _has_own_eq(cls)
        return _state_plan(cls, Roles(is_opaque_if_ignored=True))
    if hasattr(cls, "__dlpack__"):
        return "chosen", _array_plan
    _require_visible_state(cls)
    raise UnreadableError(
        f"cannot read a {qualified_name(cls)}. To compare all of its attributes, call "
        f"sh.register({cls.__name__}); to compare a value that stands for it, call "
        f"sh.register({cls.__name__}, key=...)"
    )


def _array_plan(array: object) -> Plan:
    return _ARRAY if qualifier(array) is None else _QUALIFIED_ARRAY


def _builtin_plan(function: types.BuiltinFunctionType) -> Plan:
    return _SYMBOL if isinstance(function.__self__, types.ModuleType | None) else _BOUND_BUILTIN


def _registered_plan(cls: type, roles: Roles) -> Plan:
    require_clear_identity(cls, roles)
    if (keyed := roles.keyed_class) not in (None, cls):
        if (native := native_base(cls)) not in keyed.__mro__:
            state = f"that of the native type {native.__name__}"
            raise unaccounted(cls, state, subclass_remedy(roles))
        roles = dataclasses.replace(roles, accounted=_covered_by_key(keyed, roles))
    if roles.key is not None or roles.kind == "singleton":
        return "instance", InstancePlan(cls, roles)
    if roles.getters is not None:
        return getters_plan(cls, roles)
    if issubclass(cls, enum.Enum):
        return _enum_plan(cls, roles)
    return _ast_plan(cls, roles) if issubclass(cls, ast.AST) else _state_plan(cls, roles)


def _covered_by_key(keyed: type, roles: Roles) -> frozenset[str]:
    """Return the attributes that a key's author knew of: its class's own, and those it reads."""
    names = set(_declared_fields(keyed) or ())
    names.update(*map(mentioned_attributes, (roles.key, *(roles.getters or {}).values())))
    for base in keyed.__mro__:
        names.update(vars(base).get("__static_attributes__", ()))
    if issubclass(keyed, enum.Enum):
        names.update(_enums.BOOKKEEPING)
    return frozenset(names)


def _enum_plan(cls: type, roles: Roles) -> Plan:
    return "instance", InstancePlan(cls, dataclasses.replace(roles, key=_enums.key_for(cls)))


def _ast_plan(cls: Any, roles: Roles) -> Plan:
    positions = {name: FieldSpec(name, ignore=True) for name in cls._attributes}
    roles = dataclasses.replace(roles, fields=positions | dict(roles.fields))
    return fields_plan(cls, roles, cls._fields)


def _require_visible_state(cls: type) -> None:
    base = native_base(cls)
    if cls is object:
        raise UnreadableError(
            "cannot read a bare object. For a marker, use an enum member, or a class of your own "
            'with sh.register(cls, kind="singleton")'
        )
    if base is not object and not _is_named_tuple(cls):
        raise UnreadableError(
            f"cannot read a {qualified_name(cls)}, whose state is in the native type "
            f"{base.__name__}. Call sh.register({name_in_advice(cls)}, key=...) with a function "
            "that returns all of it, or fields={...} with one for each part"
        )


def _state_plan(cls: type, roles: Roles) -> Plan:
    _require_visible_state(cls)
    if dataclasses.is_dataclass(cls):
        declared = {role.name: role for role in map(role_of, dataclasses.fields(cls)) if role}
        roles = dataclasses.replace(roles, fields=declared | dict(roles.fields))
    return fields_plan(cls, roles, list(_declared_fields(cls) or ()))


def _is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and isinstance(getattr(cls, "_fields", None), tuple)


def _declared_fields(cls: Any) -> dict[str, bool] | None:
    """Return each field of a record class, and whether the class's own `==` compares it as is."""
    if dataclasses.is_dataclass(cls):
        return {field.name: field.compare for field in dataclasses.fields(cls)}
    if hasattr(cls, "__attrs_attrs__"):
        return {field.name: field.eq and field.eq_key is None for field in cls.__attrs_attrs__}
    return dict.fromkeys(cls._fields, True) if _is_named_tuple(cls) else None


def _require_plain_meaning(cls: Any, declared: dict[str, bool]) -> None:
    """Refuse a record class whose own `==` is not simply that of all its fields."""
    name, register = qualified_name(cls), f"sh.register({cls.__name__}"
    owner = next(base for base in cls.__mro__ if "__eq__" in vars(base))
    params = getattr(cls, "__dataclass_params__", None)
    if owner is object or (params is not None and not params.eq):
        raise UnreadableError(
            f"{name} has eq=False, so its instances may stand for themselves. Call "
            f'{register}, kind="var") if they are variables, or {register}) to compare their fields'
        )
    code = getattr(owner.__eq__, "__code__", None)
    is_generated = code is not None and code.co_filename.startswith(
        ("<string>", "<attrs generated")
    )
    # A method that was written in a class statement has that class in its code's own name.
    if owner is not tuple and not (is_generated and f"{owner.__name__}." not in code.co_qualname):  # type: ignore[union-attr]
        raise _has_own_eq(cls)
    if left_out := tuple(field for field, is_compared in declared.items() if not is_compared):
        raise UnreadableError(
            f"the == of {name} does not compare {', '.join(left_out)} as is (compare=False), "
            "which may be a source span or may be the weights. Call "
            f"{register}, ignore={left_out!r}) to leave it out, or {register}) to compare it"
        )


def _has_own_eq(cls: type) -> UnreadableError:
    register = f"sh.register({cls.__name__}"
    return UnreadableError(
        f"{qualified_name(cls)} has a hand-written __eq__, which may check anything. Call "
        f"{register}) to compare all of its attributes, or {register}, ignore=(...)) to leave "
        "some out"
    )


def _numpy_plan(cls: type) -> Plan | None:
    import numpy as np

    from structhash._dtypes import dtype_key, scalar_key

    if issubclass(cls, np.ndarray):
        return _QUALIFIED_ARRAY if issubclass(cls, np.matrix) else _ARRAY
    if cls is np.ufunc or cls is type(np.sum):
        return _SYMBOL
    # NumPy has several classes for one dtype, such as `long` and `longlong`.
    if issubclass(cls, np.dtype):
        return "instance", InstancePlan(np.dtype, Roles(key=dtype_key))
    is_numpy_scalar = issubclass(cls, np.generic) and not cls.__flags__ & _HEAP_TYPE
    if is_numpy_scalar or str(cls.__module__).partition(".")[0] == "ml_dtypes":
        return "instance", InstancePlan(np.generic, Roles(key=scalar_key))
    return None
