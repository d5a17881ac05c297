"""Arrays that are not plain NumPy ones: whether they are just their elements, and getting those."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from structhash import _core
from structhash._errors import UnreadableError
from structhash._names import give_name, qualified_name
from structhash._state import attributes_beyond, native_base, require_accounted, unaccounted

type Export = tuple[object, Callable[[], None] | None]
"""A NumPy array or a DLPack capsule, and a function that raises once its memory has been freed."""

# The CPU's memory, and what CUDA and ROCm pin in it.
_HOST_DEVICES = 1, 3, 11
_AS_PARTS = "Pass its elements and the rest as a tuple"
_MEMMAP_PARTS = "filename", "offset", "mode", "_mmap"
# What `torch.nn.Buffer` notes, for the module that is given one.
_BUFFER_PARTS = "persistent", "_is_buffer"
_TORCH_DTYPES = frozenset(
    {"bool", "bfloat16", "float16", "float32", "float64", "complex32", "complex64", "complex128"}
    | {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
    | {f"float8_{name}" for name in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")}
)


class QualifiedArray:
    """What an array is read as if it has more of a type than its dtype and shape."""


give_name(QualifiedArray, "structhash.QualifiedArray")


def _is_instance(array: object, module: str, name: str) -> bool:
    return isinstance(array, getattr(sys.modules.get(module), name, ()))


def qualifier(array: Any) -> object:
    """Return what an array's framework says of its type that NumPy or DLPack would not carry."""
    if _is_instance(array, "torch", "Tensor"):
        torch = sys.modules["torch"]
        is_plain = type(array) in (torch.Tensor, torch.nn.Parameter)
        dtype = str(array.dtype)
        if not is_plain or dtype.removeprefix("torch.") not in _TORCH_DTYPES:
            return dtype if is_plain else (dtype, type(array))
    elif _is_instance(array, "jax", "Array"):
        return "jax weak type" if array.weak_type else None
    elif _is_instance(array, "numpy", "matrix"):
        return "numpy.matrix"
    return None


def qualified_parts(array: Any) -> tuple[object, object]:
    """Return an array's qualifier, and its elements as an array that has none."""
    import numpy as np

    _require_only_elements(array)
    if not _is_instance(array, "torch", "Tensor"):
        return qualifier(array), np.asarray(array)
    torch = sys.modules["torch"]
    if array.is_quantized or type(array).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise unaccounted(type(array), "what gives its elements their meaning", _AS_PARTS)
    plain = torch.Tensor.as_subclass(array, torch.Tensor).detach()
    if qualifier(plain) is not None:
        plain = plain.resolve_conj().view(getattr(torch, f"uint{8 * plain.element_size()}"))
    return qualifier(array), plain


def _require_only_elements(array: Any) -> None:
    import numpy as np

    cls = type(array)
    if isinstance(array, np.ndarray):
        require_accounted(array, np.ndarray, _matrix_or_memmap_parts(cls), _AS_PARTS)
        if cls not in (np.memmap, np.recarray, np.matrix):
            raise unaccounted(cls, "its class", "Pass np.asarray(array) if that does not count")
    else:
        accounted = _BUFFER_PARTS if _is_instance(array, "torch", "Tensor") else ()
        require_accounted(array, native_base(cls), accounted, _AS_PARTS)


def _matrix_or_memmap_parts(cls: type) -> tuple[str, ...]:
    numpy = sys.modules["numpy"]
    return _MEMMAP_PARTS if cls is numpy.memmap else ("_getitem",) if cls is numpy.matrix else ()


def export_array(array: Any) -> Export:
    """Return the elements of an array that has no other state."""
    import numpy as np

    name = qualified_name(type(array))
    if isinstance(array, np.generic):
        require_accounted(array, native_base(type(array)), remedy=_AS_PARTS)
        return np.asarray(array), None
    if not hasattr(array, "__dlpack__"):
        raise UnreadableError(
            f"a {name} is not an array and does not support DLPack; pass np.asarray(value)"
        )
    if (more := qualifier(array)) is not None:
        _require_only_elements(array)
        raise UnreadableError(
            f"a Tensor cannot say that a {name} has the type {more!r}. Put the array itself in a "
            "node, which reads it whole, or make it a plain NumPy array if that does not count"
        )
    if isinstance(array, np.ndarray):
        _require_only_elements(array)
        return array.view(np.ndarray), None
    if _is_instance(array, "torch", "Tensor"):
        return _export_torch(array)
    if type(array) is _Producer:
        return _capsule(array.source), None
    if _is_instance(array, "jax", "Array"):
        return _export_jax(array)
    return _export_wrapper(array)


def _require_on_host(array: Any, device: object) -> None:
    if device not in _HOST_DEVICES:
        raise UnreadableError(
            f"a {qualified_name(type(array))} is not in CPU memory, but on the device {device}; "
            "copy it to the CPU first"
        )


def _capsule(array: Any) -> object:
    if hasattr(array, "__dlpack_device__"):
        _require_on_host(array, int(array.__dlpack_device__()[0]))
    try:
        return array.__dlpack__(max_version=(1, 0))
    except TypeError:  # The producer is older than DLPack 1.0.
        return array.__dlpack__()


def _export_wrapper(wrapper: Any) -> Export:
    """The only attributes that DLPack accounts for are arrays equal to the one that it gives."""
    held = attributes_beyond(wrapper, native_base(type(wrapper)))
    arrays = {name: each for name, each in held.items() if hasattr(type(each), "__dlpack__")}
    checks = [check for each in arrays.values() if (check := _check_for(each))]
    capsule, whole = _capsule(wrapper), _Producer(wrapper)
    same = [name for name, each in arrays.items() if _core.structural_equal(each, whole)]
    require_accounted(wrapper, native_base(type(wrapper)), same, _AS_PARTS)
    return capsule, functools.partial(_check_all, checks) if checks else None


class _Producer:
    """Only what another object gives through DLPack."""

    __slots__ = ("source",)

    def __init__(self, source: object) -> None:
        self.source = source

    def __dlpack__(self) -> object:
        return _capsule(self.source)


def _check_for(array: Any) -> Callable[[], None] | None:
    is_numpy = _is_instance(array, "numpy", "ndarray")
    return None if is_numpy or qualifier(array) is not None else export_array(array)[1]


def _check_all(checks: list[Callable[[], None]]) -> None:
    for check in checks:
        check()


def _export_jax(array: Any) -> Export:
    import numpy as np

    if isinstance(array, sys.modules["jax"].core.Tracer):
        raise UnreadableError("a JAX tracer has no elements yet; pass its shape and dtype")
    _require_only_elements(array)
    if array.is_deleted():
        raise UnreadableError("the JAX array has been deleted or donated")
    for device in array.devices():
        _require_on_host(array, 1 if device.platform == "cpu" else device)
    # DLPack has no type for those that are narrower than a byte, and no way to join shards.
    return np.asarray(array), None


def _export_torch(tensor: Any) -> Export:
    _require_only_elements(tensor)
    _require_on_host(tensor, 1 if tensor.device.type == "cpu" else tensor.device)
    if tensor.is_nested or tensor.layout is not sys.modules["torch"].strided:
        raise UnreadableError(
            "cannot read a sparse or nested torch.Tensor; pass tensor.to_dense() or tensor.unbind()"
        )
    storage = tensor.untyped_storage()
    address, size = storage.data_ptr(), storage.nbytes()
    axes = zip(tensor.shape, tensor.stride(), strict=True)
    last = tensor.storage_offset() + sum((length - 1) * stride for length, stride in axes)

    def require_intact() -> None:
        if (storage.data_ptr(), storage.nbytes()) != (address, size):
            raise UnreadableError("the storage of a torch.Tensor was freed while it was being read")

    if tensor.numel() and (not address or (last + 1) * tensor.element_size() > size):
        raise UnreadableError(
            f"the storage of a torch.Tensor holds {size if address else 0} bytes, too few for its "
            "elements: it has been freed or shrunk"
        )
    # PyTorch negates some views lazily, and exports their memory as it is.
    return _capsule(tensor.detach().resolve_conj().resolve_neg()), require_intact


def hold_storage(array: Any) -> None:
    """Keep an array's framework from freeing memory that a `Tensor` is to share for good."""
    if _is_instance(array, "torch", "Tensor"):
        torch = sys.modules["torch"]
        # PyTorch refuses to resize a storage that it has lent to NumPy.
        torch.empty(0, dtype=torch.uint8, device="cpu").set_(array.untyped_storage()).numpy()
    elif not _is_instance(array, "numpy", "ndarray"):
        for held in attributes_beyond(array, native_base(type(array))).values():
            hold_storage(held)
