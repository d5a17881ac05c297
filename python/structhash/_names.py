"""The stable names of classes and functions, and whether a fingerprint may rely on them."""

import sys
from collections import defaultdict
from collections.abc import Iterable

_given: dict[type, str] = {}
_claimants: defaultdict[str, list[type]] = defaultdict(list)


def give_name(cls: type, name: str | None) -> None:
    """Record a class's `name=`, or that it has none."""
    if name is not None and (not isinstance(name, str) or not name):
        raise TypeError(f"name= must be a string that is not empty, not {name!r}")
    if cls in _given:
        _claimants[_given.pop(cls)].remove(cls)
    if name is not None:
        _given[cls] = name
        _claimants[name].append(cls)


def _location(named: object) -> tuple[str, str]:
    name = getattr(named, "__qualname__", None) or getattr(named, "__name__", "")
    return getattr(named, "__module__", None) or "", str(name)


def qualified_name(named: object) -> str:
    # A worker that multiprocessing spawns knows the main script under another name.
    module, name = _location(named)
    return f"{'__main__' if module == '__mp_main__' else module}.{name}"


def stable_name(named: object) -> str:
    given = _given.get(named) if isinstance(named, type) else None
    return given or qualified_name(named)


def _import(module: str, name: str) -> object:
    found: object = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


def _is_importable(named: object) -> bool:
    # The types of `None`, `...` and the like call themselves built in, but have no name there.
    module, name = _location(named)
    is_interpreters = (
        isinstance(named, type) and module == "builtins" and not named.__flags__ & 1 << 9
    )
    return is_interpreters or _import(module, name) is named


def _rival(named: object, name: str) -> type | None:
    """Return another class that goes by `name`, unless `named` is its redefinition."""
    for other in _claimants.get(name, ()):
        is_superseded = _location(other) == _location(named) and _is_importable(named)
        if other is not named and not is_superseded:
            return other
    return None


def _is_plainly_stable(named: object, name: str) -> bool:
    """A quick test that nearly every class passes, since each fingerprint asks again."""
    if claimants := _claimants.get(name):
        return len(claimants) == 1 and claimants[0] is named
    return (
        isinstance(named, type)
        and getattr(sys.modules.get(named.__module__), named.__qualname__, None) is named
    )


def require_stable_names(classes: Iterable[tuple[type, str]], symbols: Iterable[object]) -> None:
    """Raise `ValueError` unless each name stands for the same thing in every process."""
    for named, name in [*classes, *((symbol, stable_name(symbol)) for symbol in symbols)]:
        if _is_plainly_stable(named, name):
            continue
        if rival := _rival(named, name):
            raise ValueError(
                f"the name {name!r} is ambiguous: both {named!r} and another class, {rival!r}, "
                "have it; give each a name= of its own"
            )
        if named not in _claimants.get(name, ()) and not _is_importable(named):
            remedy = ", or give it a name=" if isinstance(named, type) else ""
            raise ValueError(
                f"the name {name!r} is ambiguous: importing it does not give {named!r}; "
                f"define it at the top level of a module{remedy}"
            )
