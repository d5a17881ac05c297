"""TVM's structural functions, with TVM's signatures, defaults and result types."""

import importlib
from typing import TYPE_CHECKING

from structhash import _core
from structhash._core import tvm_equal as structural_equal
from structhash._core import tvm_hash as structural_hash
from structhash.adapters.tvm._paths import access_paths

if TYPE_CHECKING:
    from tvm_ffi import Array
    from tvm_ffi.access_path import AccessPath

__all__ = [
    "StructuralKey",
    "assert_structural_equal",
    "get_first_structural_mismatch",
    "structural_equal",
    "structural_hash",
]

# TVM's printer recurses, and unfolds what is shared.
_DEEPEST_PRINTED, _LARGEST_PRINTED = 500, 2_000_000


class StructuralKey(_core.TvmKey):
    """A snapshot of a TVM value, with structural `==` and `hash`, to use as a key of a `dict`."""

    __slots__ = ()


def get_first_structural_mismatch(
    lhs: object, rhs: object, map_free_vars: bool = False, skip_tensor_content: bool = False
) -> "Array[AccessPath] | None":
    """Return the path to the first difference in each value, or `None` if they are equal."""
    if structural_equal(lhs, rhs, map_free_vars, skip_tensor_content):
        return None
    trail = _core.tvm_trail(lhs, rhs, map_free_vars, skip_tensor_content)
    return None if trail is None else access_paths(trail)


def assert_structural_equal(lhs: object, rhs: object, map_free_vars: bool = False) -> None:
    """Raise `ValueError`, showing where the values first differ, unless they are equal."""
    __tracebackhide__ = True
    paths = get_first_structural_mismatch(lhs, rhs, map_free_vars)
    if paths is not None:
        left, right = (_located(value, path) for value, path in zip((lhs, rhs), paths, strict=True))
        raise ValueError(f"StructuralEqual check failed, caused by lhs {left}\nand rhs {right}")


def _located(value: object, path: "AccessPath") -> str:
    depth, size = _core.tvm_extent(value)
    if depth > _DEEPEST_PRINTED or size > _LARGEST_PRINTED:
        place = path if path.depth <= _DEEPEST_PRINTED else f"depth {path.depth}"
        return f"at {place}:\n(too large to print)"
    try:
        printer = importlib.import_module("tvm.runtime.script_printer")
    except ImportError:  # tvm-ffi alone has no printer.
        return f"at {path}:\n{value!r}"
    config = printer.PrinterConfig(syntax_sugar=False, path_to_underline=[path])
    return f"at {path}:\n{printer._script(value, config)}"
