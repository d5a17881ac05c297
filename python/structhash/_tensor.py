"""`Tensor`, and the arrays that the extension module cannot read by itself."""

import math
from typing import TYPE_CHECKING, Any, Self

from structhash import _core
from structhash._arrays import hold_storage
from structhash._dtypes import dtype_name, named_dtype, remember_dtype
from structhash._errors import UnreadableError
from structhash._nodes import Frozen

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import DTypeLike, NDArray

_SHOWN_ELEMENTS = 8
_OBJECT_BYTES = "object[bytes]"


class Tensor(Frozen):
    """A constant: a dtype, a shape, and its elements' bits in row-major order.

    Strides, byte order and padding bits are invisible. A broadcast, such as a splat made with
    `np.broadcast_to`, is never expanded.

    Args:
        array: A NumPy array, or anything in CPU memory that supports DLPack.
        copy: `False` shares the array's memory, and is a promise never to write to it.
            PyTorch then refuses to resize that memory.
    """

    __slots__ = ()

    def __new__(cls, array: object, copy: bool = True) -> Self:
        if isinstance(array, cls):
            return array
        tensor = _core.make_tensor(cls, array, copy)
        if not copy:
            hold_storage(array)
        return tensor

    def __init_subclass__(cls) -> None:
        raise TypeError("Tensor cannot be subclassed; put one in a field of a node")

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(_core.tensor_type(self)[1])

    @property
    def dtype(self) -> np.dtype[Any]:
        return named_dtype(_core.tensor_type(self)[0])

    def numpy(self) -> NDArray[Any]:
        """Return the elements as a read-only array."""
        import numpy as np

        return np.broadcast_to(self._stored(), self.shape)

    def _stored(self) -> NDArray[Any]:
        shape, elements = _core.tensor_elements(self)
        return decode(_core.tensor_type(self)[0], shape, elements)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        array = self.numpy()
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def __repr__(self) -> str:
        name, shape = _core.tensor_type(self)
        shown = f"{self.numpy().tolist()}, " if 0 < math.prod(shape) <= _SHOWN_ELEMENTS else ""
        return f"Tensor({shown}dtype={name}, shape={tuple(shape)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return load_tensor, (self._stored(), self.shape)


def load_tensor(stored: NDArray[Any], shape: tuple[int, ...]) -> Tensor:
    """Stored pickles refer to this function by name."""
    import numpy as np

    return Tensor(np.broadcast_to(stored, shape))


def decode(name: str, shape: list[int], elements: Any) -> NDArray[Any]:
    """Return an array over a buffer of canonical bytes, or of a list of encoded strings."""
    import numpy as np

    dtype = named_dtype(name)
    if not dtype.hasobject:
        return np.ndarray(shape, dtype, elements)
    if name != _OBJECT_BYTES:
        elements = [element.decode("utf-8", "surrogatepass") for element in elements]
    return np.array(elements, dtype).reshape(shape)


def string_elements(array: NDArray[Any]) -> tuple[str, tuple[int, ...], tuple[int, ...], list[Any]]:
    """Return the type's name, the shape, the stored shape and the stored strings of an array.

    The caller checks that all are of the first one's class.
    """
    stored = _stored_part(array)
    elements = stored.ravel().tolist()
    cls: type = type(elements[0]) if elements else str
    if array.dtype.kind not in "OT" or cls not in (str, bytes):
        raise not_strings(array)
    name = _OBJECT_BYTES if cls is bytes else dtype_name(array.dtype)
    remember_dtype(name, array.dtype)
    return name, array.shape, stored.shape, elements


def not_strings(array: NDArray[Any]) -> UnreadableError:
    classes = set(map(type, _stored_part(array).ravel().tolist()))
    return UnreadableError(
        f"a numpy.ndarray of dtype {array.dtype} must hold only str or only bytes, but holds "
        f"{', '.join(sorted(cls.__name__ for cls in classes))}; pass array.tolist()"
    )


def _stored_part(array: NDArray[Any]) -> NDArray[Any]:
    return array[(*(slice(None) if stride else slice(1) for stride in array.strides), ...)]
