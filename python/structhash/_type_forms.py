"""The objects that annotations are made of, read as values."""

import dataclasses
import operator
import typing
from collections.abc import Callable
from typing import Any

from structhash._errors import UnreadableError
from structhash._names import qualified_name
from structhash._registry import Roles
from structhash._state import require_accounted
from structhash._values import value_roles

_ALIAS_PARTS = (
    "_inst",
    "_name",
    "__origin__",
    "__slots__",
    "__args__",
    "__parameters__",
    "__module__",
)


def _alias(alias: Any) -> object:
    parts = typing.get_origin(alias), typing.get_args(alias)
    return (*parts, "unpacked") if getattr(alias, "__unpacked__", False) is True else parts


def _forward_reference(reference: Any) -> object:
    if reference.__cell__ is not None or reference.__extra_names__:
        raise UnreadableError(f"{reference!r} refers to local names; pass reference.evaluate()")
    module = reference.__forward_module__ or (reference.__globals__ or {}).get("__name__")
    return reference.__forward_arg__, module, reference.__owner__


_VARIANCE = "__covariant__", "__contravariant__", "__infer_variance__"

# These are evaluated when first asked for, so only they can lead back to themselves.
_LAZY: dict[type, Callable[[Any], tuple[object, ...]]] = {
    typing.TypeAliasType: operator.attrgetter(
        "__module__", "__name__", "__type_params__", "__value__"
    ),
    typing.TypeVar: operator.attrgetter(
        "__name__", "__bound__", "__constraints__", "__default__", *_VARIANCE
    ),
    typing.ParamSpec: operator.attrgetter("__name__", "__bound__", "__default__", *_VARIANCE),
    typing.TypeVarTuple: operator.attrgetter("__name__", "__default__"),
}


def _evaluated(form: Any) -> tuple[object, ...]:
    try:
        return _LAZY[type(form)](form)
    except NameError as error:
        raise UnreadableError(f"cannot evaluate the type {form!r}: {error}") from None


def _lazy_key(root: Any) -> object:
    """Return a form's parts. If they lead back to it, return a table that refers by number."""
    forms, numbers = [root], {id(root): 0}
    is_recursive = False

    def unrolled(part: Any) -> object:
        nonlocal is_recursive
        if type(part) in _LAZY:
            is_recursive |= part is root
            if numbers.setdefault(id(part), len(forms)) == len(forms):
                forms.append(part)
            return "form", numbers[id(part)]
        if type(part) in (tuple, list):
            return type(part), *map(unrolled, part)
        roles = TYPE_FORMS.get(qualified_name(type(part)))
        if roles is None or roles.key is None:
            return "value", part
        require_accounted(part, type(part), roles.accounted or ())
        return type(part), unrolled(roles.key(part))

    table = [(type(form), unrolled(_evaluated(form))) for form in forms]
    if not is_recursive:
        return _evaluated(root)
    for form in forms:
        require_accounted(form, type(form), ("__module__",))
    return table


_ALIASES = "GenericAlias", "CallableGenericAlias", "LiteralGenericAlias", "UnpackGenericAlias"
_BARE_ALIASES = "SpecialGenericAlias", "TupleType", "CallableType", "DeprecatedGenericAlias"
_LAZY_ROLES = value_roles(_lazy_key, "__module__")

TYPE_FORMS: dict[str, Roles] = {
    # An instance of `Box[int]` keeps that alias as an attribute.
    **dict.fromkeys(
        ("types.GenericAlias", "typing.Union", "collections.abc._CallableGenericAlias"),
        value_roles(_alias),
    ),
    **dict.fromkeys(
        (f"typing._{name}" for name in (*_ALIASES, "ConcatenateGenericAlias", "AnnotatedAlias")),
        value_roles(_alias, *_ALIAS_PARTS, "__metadata__"),
    ),
    **dict.fromkeys(
        (f"typing._{name}" for name in (*_BARE_ALIASES, "SpecialForm", "TypedCacheSpecialForm")),
        value_roles(repr, *_ALIAS_PARTS, "_nparams", "_defaults", "_removal_version", "__doc__"),
    ),
    "typing.NewType": value_roles(
        lambda new: (qualified_name(new), new.__supertype__),
        *("__name__", "__qualname__", "__module__", "__supertype__"),
    ),
    "typing.ParamSpecArgs": value_roles(operator.attrgetter("__origin__")),
    "typing.ParamSpecKwargs": value_roles(operator.attrgetter("__origin__")),
    "builtins.NoDefaultType": value_roles(lambda _: None),
    "annotationlib.ForwardRef": value_roles(_forward_reference),
    "typing.TypeAliasType": _LAZY_ROLES,
    # Two type variables with one name are still two, so their sharing must match.
    **dict.fromkeys(
        ("typing.TypeVar", "typing.ParamSpec", "typing.TypeVarTuple"),
        dataclasses.replace(_LAZY_ROLES, kind="dag"),
    ),
}
