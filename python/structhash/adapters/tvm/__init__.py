"""TVM's structural functions, with TVM's signatures, defaults and result types."""

import importlib

import tvm_ffi
from tvm_ffi.access_path import AccessPath

from structhash import _core
from structhash._core import tvm_equal as structural_equal
from structhash._core import tvm_hash as structural_hash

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
) -> tvm_ffi.Array[AccessPath] | None:
    """Return the path to the first difference in each value, or `None` if they are equal."""
    paths = _core.tvm_mismatch(lhs, rhs, map_free_vars, skip_tensor_content)
    return None if paths is None else tvm_ffi.Array(paths)


def assert_structural_equal(lhs: object, rhs: object, map_free_vars: bool = False) -> None:
    """Raise `ValueError`, showing where the values first differ, unless they are equal."""
    __tracebackhide__ = True
    paths = get_first_structural_mismatch(lhs, rhs, map_free_vars)
    if paths is not None:
        left, right = (_located(value, path) for value, path in zip((lhs, rhs), paths, strict=True))
        raise ValueError(f"StructuralEqual check failed, caused by lhs {left}\nand rhs {right}")


def _located(value: object, path: AccessPath) -> str:
    place = path if path.depth <= _DEEPEST_PRINTED else f"depth {path.depth}"
    try:
        depth, size = _core.tvm_extent(value)
    except (TypeError, ValueError) as error:  # It lies past the difference.
        return f"at {place}:\n(not printed: {error})"
    if depth > _DEEPEST_PRINTED or size > _LARGEST_PRINTED:
        return f"at {place}:\n(too large to print)"
    try:
        printer = importlib.import_module("tvm.runtime.script_printer")
    except ImportError:  # tvm-ffi alone has no printer.
        return f"at {path}:\n{value!r}"
    config = printer.PrinterConfig(syntax_sugar=False, path_to_underline=[path])
    return f"at {path}:\n{printer._script(value, config)}"
