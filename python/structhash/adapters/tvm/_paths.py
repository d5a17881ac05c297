"""Turns the way to a difference into TVM's pair of access paths."""

from typing import Any

import tvm_ffi
from tvm_ffi.access_path import AccessPath

from structhash.adapters.tvm._hooks import follow

Trail = list[tuple[str | int | None, Any, Any]]
"""Each step with the two values that it starts from. Containers are chains of links."""


def access_paths(trail: Trail) -> "tvm_ffi.Array[AccessPath]":
    paths = [AccessPath.root()] * 2
    owner: Any = None
    containers: Any = None
    position, is_names = 0, False
    for step, *values in trail:
        match step:
            case "<hook>":
                owner = values[0]
            case int() if owner is not None:
                label, owner = follow(owner)[step].label, None
                paths = [path.attr(label) for path in paths] if label else paths
            case int():
                containers, position = values, 0
            case "<rest>":
                position += 1
            case "<item>":
                paths, containers = [path.array_item(position) for path in paths], None
            case "<value>":
                keys = (
                    [containers[0][values[0][0]], containers[1][values[1][0]]]
                    if is_names
                    else [link[0] for link in values]
                )
                paths = [path.map_item(key) for path, key in zip(paths, keys, strict=True)]
                containers, is_names = None, False
            case "<key>" | None if containers is not None:
                return tvm_ffi.Array(_missing(paths, containers, values, position, is_names))
            case str():
                # A module's names are compared on the way to its functions.
                is_names = step == "global_var_map_"
                paths = [path.attr("functions" if is_names else step) for path in paths]
    return tvm_ffi.Array(paths)


def _missing(
    paths: list[AccessPath], containers: Any, links: list[Any], position: int, is_names: bool
) -> list[AccessPath]:
    """The paths to an item that only one of two containers has."""
    left, right = containers
    side = 0 if len(left) >= len(right) else 1
    if isinstance(left, tvm_ffi.Array | tvm_ffi.List):
        has, lacks = paths[side].array_item(position), paths[1 - side].array_item_missing(position)
    else:
        side, key = _unmatched(containers, links, side)
        key = containers[side][key] if is_names else key
        has, lacks = paths[side].map_item(key), paths[1 - side].map_item_missing(key)
    return [lacks, has] if side else [has, lacks]


def _unmatched(maps: Any, links: list[Any], larger: int) -> tuple[int, Any]:
    """A key that only one side has, and that side. As in TVM, the left goes first."""
    for side in (0, 1):
        for key in maps[side]:
            # An object may stand for its partner, so it cannot be looked up.
            if not isinstance(key, tvm_ffi.Object) and key not in maps[1 - side]:
                return side, key
    side = larger if links[larger] else 1 - larger
    return side, links[side][0]
