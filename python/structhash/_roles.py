"""What a class and its fields mean, in the form that the extension module takes."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias, get_args

Kind: TypeAlias = Literal["tree", "var", "dag", "singleton"]
Names: TypeAlias = str | Iterable[str]
Defines: TypeAlias = bool | Literal["outer", "pattern"]


class FieldSpec(NamedTuple):
    name: str = ""
    ignore: bool = False
    binds: tuple[str, ...] | None = None
    defines: Literal["nearest", "outer", "pattern"] | None = None
    commutative: bool = False
    commutative_if: str | None = None

    def commuting(self, when: bool | str) -> "FieldSpec":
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
    if kind not in get_args(Kind):
        raise ValueError(f"kind must be one of {get_args(Kind)}, not {kind!r}")
    return kind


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
