"""What a class and its fields mean, in the form that the extension module takes."""

from collections.abc import Callable, Container, Iterable
from typing import Any, Literal, NamedTuple, get_args

from structhash._names import qualified_name, stable_name

type Kind = Literal["tree", "var", "dag", "singleton"]
type Names = str | Iterable[str]
type Defines = bool | Literal["outer", "pattern"]
type IdentifiedBy = str | Callable[[Any], object]


class FieldSpec(NamedTuple):
    name: str = ""
    ignore: bool = False
    binds: tuple[str, ...] | None = None
    defines: Literal["nearest", "outer", "pattern"] | None = None
    commutative: bool = False
    commutative_if: str | None = None

    def commuting(self, when: bool | str) -> FieldSpec:
        """Return this field marked as commutative: always, never, or if the named field is true."""
        if not isinstance(when, bool | str):
            raise TypeError(f"commutative must be a bool or a field's name, not {when!r}")
        flag = when if isinstance(when, str) else None
        return self._replace(commutative=when is True, commutative_if=flag)


class SchemaSpec(NamedTuple):
    name: str
    kind: Kind
    scope: bool
    fields: list[FieldSpec]


def checked_kind(kind: Kind) -> Kind:
    if kind not in (kinds := get_args(Kind.__value__)):
        raise ValueError(f"kind must be one of {kinds}, not {kind!r}")
    return kind


class IdentifierSpec(NamedTuple):
    owner: type
    namespace: SchemaSpec
    getter: Callable[[Any], object]
    field: int | None


class VariableIdentity(NamedTuple):
    """An `identity=`, and the class that was given it, whose subclasses share its variables."""

    owner: type
    by: IdentifiedBy

    def spec(self, fields: Iterable[str] = ()) -> IdentifierSpec | None:
        """Return `None` if each object is its own variable. `fields` are a node class's."""
        if (by := self.by) is id:
            return None

        # Python checks the depth of the stack when it calls a function of its own.
        def getter(instance: object) -> object:
            return getattr(instance, by) if isinstance(by, str) else by(instance)

        namespace = SchemaSpec(stable_name(self.owner), "var", False, [])
        position = next((at for at, field in enumerate(fields) if field == by), None)
        return IdentifierSpec(self.owner, namespace, getter, position)


def checked_identity(
    cls: type, kind: Kind, identity: IdentifiedBy, fields: Container[str] = ()
) -> VariableIdentity:
    if not isinstance(identity, str) and not callable(identity):
        raise TypeError(f"identity= takes an attribute's name or a function, not {identity!r}")
    if kind != "var":
        raise ValueError(f"only a variable has an identity=, but the kind is {kind!r}")
    if isinstance(identity, str) and identity not in fields and not hasattr(cls, identity):
        require_field(cls, identity)
    return VariableIdentity(cls, identity)


def unclear_identity(cls: type, call: str) -> str:
    """Return why a variable with an `__eq__` of its own is refused. `call` starts each remedy."""
    return (
        f"{qualified_name(cls)} has an __eq__ of its own, so two instances may be one variable. If "
        f'those with an equal attribute are, write {call}kind="var", identity="name") with the '
        f'name of that attribute. If each object is its own, write {call}kind="var", identity=id)'
    )


def names(given: Names) -> tuple[str, ...]:
    listed = (given,) if isinstance(given, str) else tuple(given)
    for name in listed:
        if not isinstance(name, str):
            raise TypeError(f"a field's name must be a string, not {name!r}")
    return listed


def field_spec(name: str, ignore: bool, binds: Names | None, defines: Defines) -> FieldSpec:
    if defines not in (False, True, "outer", "pattern"):
        raise ValueError(f'defines must be True, False, "outer" or "pattern", not {defines!r}')
    if bool(ignore) + (binds is not None) + bool(defines) > 1:
        raise ValueError(f"{name or 'a field'} can have only one of ignore, binds and defines")
    targets = None if binds is None else names(binds)
    if targets == ():
        raise ValueError("binds must name at least one field")
    if defines:
        return FieldSpec(name, defines=defines if isinstance(defines, str) else "nearest")
    return FieldSpec(name, bool(ignore), targets)


def require_field(cls: type, name: str) -> None:
    """Refuse a misspelt field of a node class or dataclass. A subclass's fields count too."""
    fields: set[str] = set()
    classes = [cls]
    for each in classes:
        fields.update(getattr(each, "__dataclass_fields__", ()))
        classes.extend(type.__subclasses__(each))
    if getattr(cls, "__dataclass_fields__", None) and name not in fields:
        raise ValueError(f"{cls.__qualname__} has no field {name!r}; it has {sorted(fields)}")
