"""Finds the adapter for a class: one that was installed, one of ours, or a package's plug-in."""

import functools
import pkgutil
import re
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING

from structhash._adapter import Adapter, installed, instance_of
from structhash._names import qualified_name
from structhash._registry import is_loading_plug_in
from structhash.adapters import BUILT_IN

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "structhash.adapters"


def standing_adapter(cls: type) -> Adapter | None:
    """Return the installed or built-in adapter that reads a class."""
    for adapter in reversed(installed):
        if issubclass(cls, tuple(adapter.classes)) and adapter.reads(cls):
            return adapter
    names = [*map(qualified_name, cls.__mro__)]
    for pattern, place in BUILT_IN.items():
        is_near = any(re.match(pattern, name) for name in names)
        if is_near and (adapter := instance_of(pkgutil.resolve_name(place))).reads(cls):
            return adapter
    return None


def plugged_adapter(cls: type, is_read_by_default: Callable[[type], bool]) -> Adapter | None:
    """Return the plug-in that reads a class. Only those of the class's packages are loaded."""
    packages = {qualified_name(base).partition(".")[0] for base in cls.__mro__}
    packages -= {"__main__", *sys.stdlib_module_names}
    listed = _entry_points(tuple(sys.path)) if packages else {}
    points = [point for package in sorted(packages) for point in listed.get(package, ())]
    loaded = dict.fromkeys(_load(point, is_read_by_default) for point in points)
    found = [adapter for adapter in loaded if adapter.reads(cls)]
    if len(found) > 1:
        rivals = " and ".join(sorted(qualified_name(type(adapter)) for adapter in found))
        raise ImportError(
            f"the plug-ins {rivals} each read {qualified_name(cls)}; uninstall one, or choose one "
            "with structhash.adapter.install"
        )
    return found[0] if found else None


@functools.lru_cache(maxsize=1)
def _entry_points(_path: tuple[str, ...]) -> dict[str, list[EntryPoint]]:
    """Return the entry points by their packages. A scan is slow, so there is one for each path."""
    from importlib.metadata import entry_points

    points = defaultdict(list)
    for point in entry_points(group=GROUP):
        points[point.name].append(point)
    return points


def _load(point: EntryPoint, is_read_by_default: Callable[[type], bool]) -> Adapter:
    try:
        with is_loading_plug_in.set(True):
            adapter = instance_of(point.load())
        if adapter not in installed:
            for cls in filter(is_read_by_default, adapter.classes):
                raise TypeError(
                    f"{qualified_name(cls)} can be read without it, so it would never be asked. "
                    "Call structhash.adapter.install before use instead"
                )
    except Exception as error:
        owner = point.dist.name if point.dist else "an unknown package"
        raise ImportError(
            f"the structhash plug-in `{point.name} = {point.value}` of {owner} is broken: "
            f"{type(error).__name__}: {error}"
        ) from error
    return adapter
