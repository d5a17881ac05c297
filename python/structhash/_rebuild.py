"""Remakes a user's class on a native base, which cannot be added to a class that exists."""

import annotationlib
import dataclasses
import functools
import inspect
import types
from collections.abc import Iterator
from typing import Any

# An annotation may name a class that does not exist yet, such as the one that is being made.
_FORWARD = annotationlib.Format.FORWARDREF
_FROZEN = vars(dataclasses.make_dataclass("Frozen", [], frozen=True))["__dataclass_params__"]


def rebuild[Base](original: type, base: type[Base], kw_only: bool) -> type[Base]:
    """Return a class like `original` that derives from `base` and has a dataclass's fields."""
    if not isinstance(original, type):
        raise TypeError(f"@sh.node takes a class, not {original!r}; write options as keywords")
    if "__init__" in vars(original):
        raise TypeError(
            f"{original.__qualname__} defines __init__, but a node is whole before that would "
            "run; use a class method, or __post_init__ for checks"
        )
    storage = {"__dict__", "__weakref__", *vars(original).get("__slots__", ())}
    namespace = {name: member for name, member in vars(original).items() if name not in storage}
    model = _as_dataclass(original, namespace, kw_only)
    signature = inspect.signature(model, annotation_format=_FORWARD)
    if stray := set(signature.parameters) - {field.name for field in dataclasses.fields(model)}:
        raise TypeError(f"{original.__qualname__}: a node cannot have the InitVar {stray.pop()!r}")

    caches = any(isinstance(member, functools.cached_property) for member in namespace.values())
    inherits_dict = any(parent.__dictoffset__ for parent in original.__bases__)
    namespace |= {
        "__slots__": ("__dict__",) if caches and not inherits_dict else (),
        "__qualname__": original.__qualname__,
        "__dataclass_fields__": model.__dataclass_fields__,
        "__dataclass_params__": _FROZEN,
        "__signature__": signature,
    }
    namespace.setdefault("__match_args__", model.__match_args__)
    if namespace.get("__hash__", True) is None:
        namespace["__hash__"] = base.__hash__
    bases = tuple(parent for parent in original.__bases__ if parent is not object)
    if not issubclass(original, base):
        bases += (base,)
    metaclass: Any = type(original)
    made: type[Base] = metaclass(original.__name__, bases, namespace)

    # `super()` finds its class in a closure cell, which still holds the original.
    for function in _functions(namespace):
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if "__class__" in cells and cells["__class__"].cell_contents is original:
            cells["__class__"].cell_contents = made
    return made


def _as_dataclass(original: type, namespace: dict[str, Any], kw_only: bool) -> Any:
    """Let `dataclass` collect and check the fields of a stand-in, which keeps its methods."""
    inherited = {}
    for parent in reversed(original.__mro__[1:]):
        inherited.update(vars(parent).get("__dataclass_fields__", {}))
    parent = type(
        "Inherited", (), {"__dataclass_fields__": inherited, "__dataclass_params__": _FROZEN}
    )
    annotations = annotationlib.get_annotations(original, format=_FORWARD)
    declared = {
        name: member
        for name, member in namespace.items()
        if name in annotations or isinstance(member, dataclasses.Field)
    }
    declared |= {"__module__": original.__module__, "__annotations__": annotations}
    model = type(original.__name__, (parent,), declared)
    return dataclasses.dataclass(frozen=True, kw_only=kw_only)(model)


def _functions(namespace: dict[str, Any]) -> Iterator[types.FunctionType]:
    for member in namespace.values():
        match member:
            case property():
                member = member.fget
            case functools.cached_property() | functools.singledispatchmethod():
                member = member.func
            case classmethod():
                member = member.__func__
        if callable(member) and isinstance(inner := inspect.unwrap(member), types.FunctionType):
            yield inner
