"""`@sh.node`: classes that feel like frozen dataclasses and live in the arena."""

import dataclasses
import sys
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, NoReturn, Self, dataclass_transform, overload

from structhash import _core
from structhash._names import give_name, stable_name
from structhash._pickling import reduce_node
from structhash._rebuild import rebuild
from structhash._repr import node_repr
from structhash._roles import (
    Defines,
    FieldSpec,
    IdentifiedBy,
    Kind,
    Names,
    SchemaSpec,
    VariableIdentity,
    checked_identity,
    checked_kind,
    field_spec,
    unclear_identity,
)
from structhash._state import attributes_beyond

_ROLE = "structhash"


class _Meaning(NamedTuple):
    kind: Kind
    scope: bool
    identity: VariableIdentity | None


class Frozen(_core.Handle):
    """What nodes and tensors share."""

    __slots__ = ()

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")

    def __delattr__(self, name: str) -> NoReturn:
        raise dataclasses.FrozenInstanceError(f"cannot delete field {name!r}")

    # A copy of a variable would be another variable, and so a copy of a node an unequal one.
    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self


class Node(Frozen):
    """The base class that `@sh.node` adds."""

    __slots__ = ()
    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]
    _structhash_meaning: ClassVar[_Meaning] = _Meaning("tree", False, None)

    __repr__ = node_repr

    def __reduce__(self) -> tuple[Any, ...]:
        if type(self).__dictoffset__:
            require_only_fields(self)
        return reduce_node(self)

    def __replace__(self, /, **changes: object) -> Self:
        return _core.replace(self, **changes)


class _Parameter(NamedTuple):
    name: str
    init: bool
    kw_only: bool
    default: tuple[object, bool] | None
    """A value, and whether it is a function that makes the default."""


def field(
    *,
    ignore: bool = False,
    binds: Names | None = None,
    defines: Defines = False,
    commutative: bool | str = False,
    default: Any = dataclasses.MISSING,
    default_factory: Any = dataclasses.MISSING,
    kw_only: Any = dataclasses.MISSING,
    repr: bool = True,
) -> Any:
    """Give a field of an `@sh.node` class a role, a default or both.

    Args:
        ignore: Store the field but do not compare it. It may then hold anything.
        binds: The field, or fields, in which this field's variables are bound.
        defines: Whether this field's variables are local to the nearest scope, throughout it.
            `"outer"` skips the node's own scope. `"pattern"` takes a value of any shape, and
            defines its free variables and those in their types.
        commutative: Whether the items of this sequence match in any order when a call passes
            `commutative=True`. A field's name means: in the nodes where that field is `True`.
        default: As for a dataclass.
        default_factory: As for a dataclass.
        kw_only: As for a dataclass.
        repr: As for a dataclass.
    """
    make: Callable[..., Any] = dataclasses.field
    metadata = {_ROLE: field_spec("", ignore, binds, defines).commuting(commutative)}
    return make(
        default=default,
        default_factory=default_factory,
        kw_only=kw_only,
        repr=repr,
        metadata=metadata,
    )


def role_of(declared: dataclasses.Field[Any]) -> FieldSpec | None:
    """Return the role that `sh.field` gave a dataclass field, if it did."""
    role: FieldSpec | None = declared.metadata.get(_ROLE)
    return role and role._replace(name=declared.name)


@overload
def node[T](cls: type[T], /) -> type[T]: ...
@overload
def node[T](
    *,
    kind: Kind | None = None,
    identity: IdentifiedBy | None = None,
    scope: bool | None = None,
    name: str | None = None,
    kw_only: bool = False,
) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform(field_specifiers=(field, dataclasses.field), frozen_default=True)
def node[T](
    cls: type[T] | None = None,
    /,
    *,
    kind: Kind | None = None,
    identity: IdentifiedBy | None = None,
    scope: bool | None = None,
    name: str | None = None,
    kw_only: bool = False,
) -> Any:
    """Make a class of immutable IR nodes, whose `==` and `hash` are structural.

    Args:
        cls: A class with annotated fields, as for a dataclass.
        kind: `"tree"`, `"var"`, `"dag"` or `"singleton"`. By default the base class's, or `"tree"`.
        identity: For variables, the field or the function by whose value two nodes are one. Such a
            field is left out of the variable's type. `id`, the default, makes each node its own.
        scope: Whether definitions inside a node are local to it. By default the base class's.
        name: The name that fingerprints use, in place of the qualified name.
        kw_only: Whether the fields declared here are keyword-only.
    """

    def decorate(original: type[T]) -> type[T]:
        made = rebuild(original, Node, kw_only)
        base = made._structhash_meaning
        own_kind = checked_kind(kind or base.kind)
        made._structhash_meaning = _Meaning(
            own_kind,
            base.scope if scope is None else bool(scope),
            base.identity if identity is None else checked_identity(made, own_kind, identity),
        )
        give_name(made, name)
        try:
            _define(made)
        except BaseException:
            give_name(made, None)
            raise
        return made  # type: ignore[return-value]

    return decorate if cls is None else decorate(cls)


def _define(cls: type[Node]) -> None:
    kind, scope, identity = cls._structhash_meaning
    if kind != "var":
        identity = None
    elif identity is None and cls.__eq__ is not Node.__eq__:
        raise TypeError(unclear_identity(cls, "@sh.node("))
    specs, parameters = [], []
    for declared in dataclasses.fields(cls):
        if not declared.compare:
            raise TypeError(
                f"{cls.__qualname__}.{declared.name} has compare=False; "
                "write sh.field(ignore=True) if it is no part of the program"
            )
        default: tuple[object, bool] | None = None
        if declared.default is not dataclasses.MISSING:
            default = (declared.default, False)
        elif declared.default_factory is not dataclasses.MISSING:
            default = (declared.default_factory, True)
        spec = role_of(declared) or FieldSpec(declared.name)
        specs.append(spec._replace(ignore=True) if identity and identity.by == spec.name else spec)
        parameters.append(
            _Parameter(sys.intern(declared.name), declared.init, declared.kw_only is True, default)
        )
    identifier = identity.spec(spec.name for spec in specs) if identity else None
    _core.define_node(cls, SchemaSpec(stable_name(cls), kind, scope, specs), parameters, identifier)
    for spec in specs:
        setattr(cls, spec.name, _core.FieldReader(cls, spec.name))


def require_only_fields(node: Node) -> None:
    """Refuse state that was forced into a `__dict__`, where nothing would compare it."""
    for name in attributes_beyond(node, Node):
        raise TypeError(
            f"a {type(node).__qualname__} node was given {name!r}, which is not a field; "
            "declare it as one, or make it a property or a functools.cached_property"
        )


def define_undecorated(cls: type) -> None:
    """Let a subclass that only adds methods be constructed like its base."""
    if not issubclass(cls, Node) or not dataclasses.is_dataclass(cls):
        raise TypeError(f"{cls.__qualname__} is not an @sh.node class")
    for base in cls.__mro__:
        if "_structhash_meaning" in vars(base):
            break
        if "__init__" in vars(base) or "__dataclass_fields__" in vars(base):
            raise TypeError(
                f"{base.__qualname__} adds state to a node class; declare it with @sh.node"
            )
    _define(cls)
