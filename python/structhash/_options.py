"""The `ignore=`, `include=` and `commutative=` options."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from structhash import _core
from structhash._names import require_stable_names, stable_name
from structhash._roles import require_field

type Fields = Iterable[str | tuple[type, str]]
type _Selector = tuple[type | None, str]


class Filter(NamedTuple):
    ignore: list[_Selector]
    include: list[_Selector]
    commutative: bool

    def stable_bytes(self) -> bytes:
        """Return what a fingerprint covers of the filter. Part of the fingerprint format."""
        lists = self.ignore, self.include
        classes = [owner for selectors in lists for owner, _ in selectors if owner]
        require_stable_names([(owner, stable_name(owner)) for owner in classes], [])
        spelled = [
            sorted({(stable_name(owner) if owner else "", name) for owner, name in selectors})
            for selectors in lists
        ]
        return json.dumps([*spelled, "commutative"] if self.commutative else spelled).encode()


_NO_FILTER = Filter([], [], False)


def parse_filter(
    ignore: Fields | None, include: Fields | None, commutative: bool | None, of_key: Filter | None
) -> Filter:
    """Return the filter that a call asks for. What it does not give comes from its key."""
    inherited = of_key or _NO_FILTER
    parsed = Filter(
        inherited.ignore if ignore is None else _selectors("ignore", ignore),
        inherited.include if include is None else _selectors("include", include),
        inherited.commutative if commutative is None else commutative,
    )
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
    ignore, include, commutative = parsed or _NO_FILTER
    if commutative:
        options["commutative"] = True
    for option, selectors in (("ignore", ignore), ("include", include)):
        if selectors:
            options[option] = {(owner, name) if owner else name for owner, name in selectors}
    return options
