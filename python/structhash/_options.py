"""The `ignore=` and `include=` options."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

from structhash import _core
from structhash._names import require_stable_names, stable_name
from structhash._roles import require_field

Fields: TypeAlias = Iterable[str | tuple[type, str]]
_Selector: TypeAlias = tuple[type | None, str]


class Filter(NamedTuple):
    ignore: list[_Selector]
    include: list[_Selector]

    def stable_bytes(self) -> bytes:
        """Return what a fingerprint covers of the filter. Part of the fingerprint format."""
        classes = [owner for selectors in self for owner, _ in selectors if owner]
        require_stable_names([(owner, stable_name(owner)) for owner in classes], [])
        spelled = [
            sorted({(stable_name(owner) if owner else "", name) for owner, name in selectors})
            for selectors in self
        ]
        return json.dumps(spelled).encode()


def parse_filter(ignore: Fields | None, include: Fields | None) -> Filter:
    parsed = Filter(_selectors("ignore", ignore), _selectors("include", include))
    for owner, name in parsed.ignore:
        if (owner, name) in parsed.include:
            raise ValueError(f"the field {name!r} is in both ignore= and include=")
    return parsed


def _selectors(option: str, fields: Fields | None) -> list[_Selector]:
    if isinstance(fields, str):
        raise TypeError(f"{option}= takes a set of fields: write {option}={{{fields!r}}}")
    selectors: list[_Selector] = []
    for field in fields or ():
        match field:
            case str():
                selectors.append((None, field))
            case (type() as owner, str() as name):
                # A foreign object can have attributes that its class does not declare.
                if issubclass(owner, _core.Handle):
                    require_field(owner, name)
                selectors.append((owner, name))
            case _:
                raise TypeError(f"{option}= takes names and (class, name) pairs, not {field!r}")
    return selectors


def keywords(
    map_free_vars: bool, skip_tensor_content: bool, parsed: Filter | None
) -> dict[str, Any]:
    """Return the keyword arguments that give these options."""
    options: dict[str, Any] = {
        "map_free_vars": map_free_vars,
        "skip_tensor_content": skip_tensor_content,
    }
    for option, selectors in zip(Filter._fields, parsed or (), strict=False):
        if selectors:
            options[option] = {(owner, name) if owner else name for owner, name in selectors}
    return options
