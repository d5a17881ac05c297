"""The stable names of classes and functions, and whether a fingerprint may rely on them."""

import functools
import os
import sys
import types
from collections import defaultdict
from collections.abc import Iterable

_IMMUTABLE_TYPE = 1 << 8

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


def given_name(cls: type) -> str | None:
    return _given.get(cls)


def _location(named: object) -> tuple[str, str]:
    name = getattr(named, "__qualname__", None) or getattr(named, "__name__", "")
    return str(getattr(named, "__module__", None) or ""), str(name)


def qualified_name(named: object) -> str:
    # A worker that multiprocessing spawns knows the main script under another name.
    module, name = _location(named)
    return f"{'__main__' if module == '__mp_main__' else module}.{name}"


def stable_name(named: object) -> str:
    given = _given.get(named) if isinstance(named, type) else None
    return given or qualified_name(named)


def symbol_name(symbol: object) -> str:
    """Return the name by which a function or class that occurs as a value is read."""
    name = stable_name(symbol)
    if isinstance(symbol, types.FunctionType) and name.endswith("<lambda>"):
        # Only its place tells a lambda from its neighbours.
        return f"{name} at {max(symbol.__code__.co_positions(), key=_position)}"
    return name


def _position(place: tuple[int | None, ...]) -> list[int]:
    return [number or 0 for number in place]


def _is_installed_path(path: str) -> bool:
    is_standard = path.startswith(os.path.dirname(os.__file__) + os.sep)
    return is_standard or not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep))


@functools.cache
def _is_installed_spec(origin: str | None, folders: tuple[str, ...]) -> bool:
    places = folders or (origin or "",)
    return origin in ("built-in", "frozen") or all(map(_is_installed_path, places))


def is_installed_module(name: str) -> bool:
    """Return whether a module is the standard library's or an installed package's."""
    package = name.partition(".")[0]
    if package in ("__main__", "__mp_main__", ""):
        return False
    if package not in sys.modules:
        from importlib.util import find_spec

        spec = find_spec(package)
    elif package == "structhash":
        return True
    else:
        # A namespace package may have parts of both sorts.
        module = sys.modules.get(name) if hasattr(sys.modules.get(name), "__file__") else None
        spec = getattr(module, "__spec__", None) or getattr(sys.modules[package], "__spec__", None)
    return spec is not None and _is_installed_spec(
        spec.origin, tuple(spec.submodule_search_locations or ())
    )


def is_installed(named: object) -> bool:
    """Return whether an installed module gives this object under its own name."""
    # A function of the user's may have taken an installed one's name and place.
    file = named.__code__.co_filename if isinstance(named, types.FunctionType) else "<native>"
    return (
        is_installed_module(_location(named)[0])
        and is_importable(named)
        and (file.startswith(("<", os.path.dirname(__file__))) or _is_installed_path(file))
    )


def _import(module: str, name: str) -> object:
    found: object = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


def is_importable(named: object) -> bool:
    module, name = _location(named)
    # The interpreter has types, such as that of `None`, which their modules do not offer.
    if isinstance(named, type) and named.__flags__ & _IMMUTABLE_TYPE:
        if module.partition(".")[0] in sys.stdlib_module_names:
            return True
    # PyTorch's native functions are qualified by a class that is not there.
    elif isinstance(named, types.BuiltinFunctionType):
        name = named.__name__ if _import(module, named.__name__) is named else name
    return _import(module, name) is named


def name_in_advice(cls: type) -> str:
    """Return how a line of advice can refer to a class."""
    module, name = _location(cls)
    is_hidden = cls.__flags__ & _IMMUTABLE_TYPE and _import(module, name) is not cls
    return "type(value)" if is_hidden else cls.__name__


def _rival(named: object, name: str) -> type | None:
    """Return another class that goes by `name`, unless `named` is its redefinition."""
    for other in _claimants.get(name, ()):
        is_superseded = _location(other) == _location(named) and is_importable(named)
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
        if named not in _claimants.get(name, ()) and not is_importable(named):
            remedy = ", or give it a name=" if isinstance(named, type) else ""
            raise ValueError(
                f"the name {name!r} is ambiguous: importing it does not give {named!r}; "
                f"define it at the top level of a module{remedy}"
            )
