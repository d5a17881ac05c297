"""Tensors, however they are stored."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from structhash._errors import UnreadableError
from structhash._tensor import Tensor
from structhash.adapters.onnx._terms import Packed, Sparse

BITS = {
    **dict.fromkeys(("int2", "uint2"), 2),
    **dict.fromkeys(("int4", "uint4", "float4e2m1"), 4),
    **dict.fromkeys(("float6e2m3", "float6e3m2"), 6),
}
"""The element types that take less than a byte."""

_LAST_TYPE = 28
"""FLOAT6E3M2. A later type may be packed in a way that is unknown here."""
_NAMES = {
    number: name.lower()
    for name, number in onnx.TensorProto.DataType.items()
    if 0 < number <= _LAST_TYPE
}
_NUMPY_NAMES = {
    **{name: name for name in ("bool", "float16", "complex64", "complex128")},
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{"float": "float32", "double": "float64", "string": "object"},
}
SMALL = 4096
"""Under this many bytes, a tensor costs less to copy than to make an array of."""
_SAMPLES = 16


def type_name(data_type: int) -> str:
    if data_type not in _NAMES:
        remedy = "upgrade it" if data_type > 0 else "export the model again"
        raise UnreadableError(f"structhash knows no element type {data_type}; {remedy}")
    return _NAMES[data_type]


@functools.cache
def dtype_of(name: str) -> np.dtype[Any]:
    if name in _NUMPY_NAMES:
        return np.dtype(_NUMPY_NAMES[name]).newbyteorder("<")
    # This imports ml_dtypes, which takes longer than reading most models.
    dtype = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(name.upper()))
    if dtype.type.__module__.startswith("numpy"):
        raise UnreadableError(f"onnx {onnx.__version__} reads {name} as {dtype}; upgrade it")
    return dtype


@functools.cache
def _type_and_bits(data_type: int) -> tuple[str, int]:
    name = type_name(data_type)
    return name, BITS.get(name) or 8 * dtype_of(name).itemsize


class Weight:
    """A tensor that is fetched only when its content is needed, since protobuf copies it.

    Args:
        fetch: Returns its bytes as ONNX stores them raw, or an array of its elements.
    """

    __slots__ = ("_fetch", "label", "nbytes", "shape", "type")

    def __init__(
        self,
        label: str,
        data_type: int,
        shape: Iterable[int],
        fetch: Callable[[], bytes | NDArray[Any]],
    ) -> None:
        self.label, self.shape, self._fetch = label, tuple(shape), fetch
        self.type, bits = _type_and_bits(data_type)
        if self.shape and min(self.shape) < 0:
            raise UnreadableError(f"the tensor {label!r} has the shape {list(self.shape)}")
        self.nbytes = (math.prod(self.shape) * bits + 7) // 8
        if self.type == "string":
            self.nbytes = sum(map(len, self.elements()[0].flat))

    def elements(self) -> tuple[NDArray[Any], bool]:
        """Return the elements, or the bytes of packed ones, and whether they can never change."""
        stored = self._fetch()
        is_frozen = isinstance(stored, bytes)
        array = np.frombuffer(stored, np.uint8) if isinstance(stored, bytes) else stored
        if self.type == "string":
            self.require(array.size, math.prod(self.shape), "strings")
        else:
            self.require(array.nbytes, self.nbytes, "bytes")
        if self.type in BITS:
            return array, is_frozen
        if array.dtype == np.uint8:
            array = array.view(dtype_of(self.type))
        return array.reshape(self.shape), is_frozen

    def require(self, found: int, needed: int, unit: str) -> None:
        if found != needed:
            raise UnreadableError(
                f"the tensor {self.label!r}, a {self}, needs {needed} {unit} but has {found}; "
                "export the model again with all of its weights"
            )

    def content(self, is_needed: bool = True) -> object:
        """Return what the tensor is compared as. If it is not needed, its elements are zeros."""
        if is_needed or self.type == "string":
            array, is_frozen = self.elements()
        else:
            is_packed = self.type in BITS
            zero = np.zeros((), np.uint8 if is_packed else dtype_of(self.type))
            shape = (self.nbytes,) if is_packed else self.shape
            array, is_frozen = np.ndarray(shape, zero.dtype, zero, 0, (0,) * len(shape)), True
        if self.type not in BITS:
            return _lent(array, is_frozen)
        used = math.prod(self.shape) * BITS[self.type] % 8 or 8
        tail = array[-1:] & np.uint8((1 << used) - 1)
        return Packed(self.type, self.shape, _lent(array[:-1], is_frozen), tail)

    def cheapest_content(self) -> object:
        """Like `content`, but only for comparing it with others of its type and shape."""
        if self.nbytes >= SMALL or self.type in BITS or self.type == "string":
            return self.content()
        stored = self._fetch()
        is_whole = isinstance(stored, bytes) and len(stored) == self.nbytes
        return stored if is_whole else self.elements()[0].astype(dtype_of(self.type)).tobytes()

    def sample(self) -> object:
        """Return a few elements. The last is left out, as it may hold padding."""
        array, _ = self.elements()
        return array.flat[: -1 : array.size // _SAMPLES + 1]

    def __str__(self) -> str:
        return f"{self.type}{list(self.shape)}"


def _lent(array: NDArray[Any], is_frozen: bool) -> object:
    # A key copies a bare array, but shares a Tensor.
    return Tensor(array, copy=False) if is_frozen else array


def strings(items: Sequence[bytes | str]) -> NDArray[Any]:
    array = np.empty(len(items), object)
    array[:] = [item.encode() if isinstance(item, str) else bytes(item) for item in items]
    return array


def weights_in(value: object) -> list[Weight]:
    """Return the tensors of an attribute or initializer, but not those of a subgraph."""
    if isinstance(value, Weight):
        return [value]
    if isinstance(value, Sparse):
        return [value.indices, value.values]
    if isinstance(value, tuple) and isinstance(value[0], Weight | Sparse):
        return [weight for item in value for weight in weights_in(item)]
    return []
