"""ONNX's element types, as NumPy has them."""

import functools
import itertools
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from structhash._errors import UnreadableError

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


def type_name(data_type: int) -> str:
    if data_type not in _NAMES:
        if 0 < data_type <= _LAST_TYPE:
            raise UnreadableError(
                f"onnx {onnx.__version__} knows no element type {data_type}; upgrade it"
            )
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


def element(data_type: int) -> tuple[str, int, NDArray[Any]]:
    """Return a type's name, its bits, and an empty array of what it is compared as."""
    name = type_name(data_type)
    dtype = np.dtype(np.uint8) if name in BITS else dtype_of(name)
    return name, BITS.get(name) or 8 * dtype.itemsize, np.empty(0, dtype)


def name_of(dtype: np.dtype[Any]) -> str:
    """Return the name of the type that `element` gives this dtype."""
    names = itertools.chain(_NUMPY_NAMES, _NAMES.values())
    return next(name for name in names if dtype_of(name) == dtype.newbyteorder("<"))


def strings(items: tuple[bytes, ...]) -> NDArray[Any]:
    array = np.empty(len(items), object)
    array[:] = items
    return array
