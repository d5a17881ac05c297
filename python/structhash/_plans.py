"""Decides, once for each type, how the extension module reads its instances."""

import ast
import collections
import dataclasses
import decimal
import enum
import fractions
import gc
import itertools
import operator
import pathlib
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar, get_args, get_origin

from structhash._core import OnnxTerm, OnnxWeight
from structhash._errors import UnreadableError
from structhash._instances import ABSENT, InstancePlan, native_base
from structhash._names import qualified_name, stable_name
from structhash._nodes import role_of
from structhash._registry import Roles, roles_of
from structhash._roles import FieldSpec
from structhash.adapters.mlir._packages import package_of

__all__ = ["ABSENT", "plan_for"]


def _ordered_entries(entries: collections.OrderedDict[object, object]) -> Iterable[object]:
    if vars(entries):
        raise UnreadableError(
            f"an OrderedDict has the attributes {list(vars(entries))} besides its entries; "
            "pass OrderedDict(value) to compare only those"
        )
    return itertools.chain.from_iterable(entries.items())


_BUILT_IN: dict[type, tuple[str, object]] = {
    **dict.fromkeys((int, float, str, bytes), ("scalar", None)),
    tuple: ("tuple", None),
    list: ("list", None),
    dict: ("dict", None),
    set: ("set", iter),
    frozenset: ("frozenset", iter),
    collections.OrderedDict: ("ordered mapping", _ordered_entries),
    **dict.fromkeys((OnnxTerm, OnnxWeight), ("onnx", None)),
}

# Each is read as what its function returns.
_LEAVES: dict[type, Callable[[Any], object]] = {
    complex: operator.attrgetter("real", "imag"),
    slice: operator.attrgetter("start", "stop", "step"),
    range: operator.attrgetter("start", "stop", "step"),
    bytearray: bytes,
    types.MappingProxyType: gc.get_referents,
    # An instance of `Box[int]` keeps that alias as an attribute.
    **dict.fromkeys(
        (types.GenericAlias, types.UnionType, type(Generic[TypeVar("T")])),  # type: ignore[index]
        lambda alias: (get_origin(alias), get_args(alias)),
    ),
    fractions.Fraction: operator.attrgetter("numerator", "denominator"),
    decimal.Decimal: lambda number: tuple(number.as_tuple()),
    **dict.fromkeys((types.EllipsisType, types.NotImplementedType), lambda _: None),
    **dict.fromkeys((pathlib.PurePosixPath, pathlib.PureWindowsPath), str),
    **dict.fromkeys((pathlib.PosixPath, pathlib.WindowsPath), str),
}

_ONNX_MODULES = ("onnx.", "onnx_ir.", "structhash.adapters.onnx.")


def plan_for(cls: type) -> tuple[str, object]:
    """Return the kind of plan and its detail, or raise `UnreadableError`."""
    if cls in _BUILT_IN:
        return _BUILT_IN[cls]
    if (roles := roles_of(cls)) is not None:
        return "instance", _registered_plan(cls, roles)
    if "tvm_ffi" in sys.modules and (plan := _tvm_plan(cls)):
        return plan
    if package := package_of(cls):
        return "mlir", package
    if plan := _onnx_plan(cls):
        return plan
    if cls in _LEAVES:
        return "instance", InstancePlan(cls, Roles(key=_LEAVES[cls]))
    if issubclass(cls, enum.Enum):
        return "instance", _enum_plan(cls, Roles())
    if issubclass(cls, type) or cls is types.FunctionType:
        return "symbol", stable_name
    if cls is types.BuiltinFunctionType:
        return "symbol", _builtin_name
    if "numpy" in sys.modules and (plan := _numpy_plan(cls)):
        return plan
    if issubclass(cls, ast.AST):
        return "instance", _ast_plan(cls, Roles())
    if (declared := _declared_fields(cls)) is not None:
        _require_plain_meaning(cls, declared)
        return "instance", _state_plan(cls, Roles())
    if hasattr(cls, "__dlpack__"):
        return "array", None
    _require_visible_state(cls)
    raise UnreadableError(
        f"cannot read a {qualified_name(cls)}. To compare all of its attributes, call "
        f"sh.register({cls.__name__}); to compare a value that stands for it, call "
        f"sh.register({cls.__name__}, key=...)"
    )


def _registered_plan(cls: type, roles: Roles) -> InstancePlan:
    if (keyed := roles.keyed_class) is not None:
        for subclass in (base for base in cls.__mro__ if base not in keyed.__mro__):
            if "__init__" in vars(subclass) or vars(subclass).get("__slots__"):
                raise UnreadableError(
                    f"{qualified_name(subclass)} may have state that the key of {keyed.__name__} "
                    f"leaves out. Call sh.register({cls.__name__}, key=...), or register "
                    f"{keyed.__name__} with key_covers_subclasses=True"
                )
    if roles.key is not None or roles.kind == "singleton":
        return InstancePlan(cls, roles)
    if issubclass(cls, enum.Enum):
        return _enum_plan(cls, roles)
    return _ast_plan(cls, roles) if issubclass(cls, ast.AST) else _state_plan(cls, roles)


def _enum_plan(cls: type, roles: Roles) -> InstancePlan:
    return InstancePlan(cls, dataclasses.replace(roles, key=_enum_key))


def _enum_key(member: enum.Enum) -> object:
    # A member's name tells it apart, but one that `_missing_` made may have only its value.
    is_declared = type(member).__members__.get(member._name_) is member
    is_plain = type(member._value_) in (int, str)
    return (
        member._name_ if is_declared else None,
        member._value_ if is_plain or not is_declared else None,
    )


def _ast_plan(cls: Any, roles: Roles) -> InstancePlan:
    positions = {name: FieldSpec(name, ignore=True) for name in cls._attributes}
    roles = dataclasses.replace(roles, fields=positions | dict(roles.fields))
    return InstancePlan(cls, roles, cls._fields)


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
            f"{base.__name__}. Call sh.register({cls.__name__}, key=...) with a function that "
            "returns all of it"
        )


def _state_plan(cls: type, roles: Roles) -> InstancePlan:
    _require_visible_state(cls)
    if dataclasses.is_dataclass(cls):
        declared = {role.name: role for role in map(role_of, dataclasses.fields(cls)) if role}
        roles = dataclasses.replace(roles, fields=declared | dict(roles.fields))
    return InstancePlan(cls, roles, list(_declared_fields(cls) or ()))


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
        raise UnreadableError(
            f"{name} has a hand-written __eq__, which may check anything. Call {register}) to "
            f"compare all of its attributes, or {register}, ignore=(...)) to leave some out"
        )
    if left_out := tuple(field for field, is_compared in declared.items() if not is_compared):
        raise UnreadableError(
            f"the == of {name} does not compare {', '.join(left_out)} as is (compare=False), "
            "which may be a source span or may be the weights. Call "
            f"{register}, ignore={left_out!r}) to leave it out, or {register}) to compare it"
        )


def _builtin_name(function: types.BuiltinFunctionType) -> str:
    if not isinstance(function.__self__, types.ModuleType | None):
        raise UnreadableError(
            f"cannot read the bound method {function!r}; pass its object and its name"
        )
    return stable_name(function)


def _tvm_plan(cls: type) -> tuple[str, object] | None:
    from structhash.adapters.tvm._types import plan_for_class

    return plan_for_class(cls)


def _onnx_plan(cls: type) -> tuple[str, object] | None:
    if not any(f"{base.__module__}.".startswith(_ONNX_MODULES) for base in cls.__mro__):
        return None
    from structhash.adapters.onnx._roots import plan_for_class

    return plan_for_class(cls)


def _numpy_plan(cls: type) -> tuple[str, object] | None:
    import numpy as np

    from structhash._dtypes import dtype_key, scalar_key

    if issubclass(cls, np.ndarray):
        return "array", None
    if cls is np.ufunc:
        return "symbol", stable_name
    # NumPy has several classes for one dtype, such as `long` and `longlong`.
    if issubclass(cls, np.dtype):
        return "instance", InstancePlan(np.dtype, Roles(key=dtype_key))
    if (issubclass(cls, np.generic) and not cls.__flags__ & 1 << 9) or str(
        cls.__module__
    ).partition(".")[0] == "ml_dtypes":
        return "instance", InstancePlan(np.generic, Roles(key=scalar_key))
    return None
