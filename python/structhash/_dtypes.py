"""NumPy dtypes as element types: a name, and which stored bits count."""

import copy
import sys
from typing import TYPE_CHECKING, Any

from structhash._errors import UnreadableError

if TYPE_CHECKING:
    import numpy as np

type Encoding = list[tuple[int, int]]
"""For each byte of the little-endian element: the stored byte, and the mask of bits that count."""

_by_name: dict[str, np.dtype[Any]] = {}


def dtype_name(dtype: np.dtype[Any]) -> str:
    """Name all of a dtype but its byte order. Part of the fingerprint format."""
    if dtype.metadata:
        raise UnreadableError(
            f"the dtype {dtype} has metadata, which may change its meaning; view it without"
        )
    if dtype.fields is not None:
        if dtype.type.__module__ != "numpy" or dtype.type.__name__ not in ("void", "record"):
            raise UnreadableError(
                f"the dtype {dtype} is both a {dtype.type.__name__} and a record; view it as one "
                f"of them, as with array.view({dtype.str!r})"
            )
        fields: list[Any] = [(name, *dtype.fields[name]) for name in dtype.names or ()]
        members = (
            f"{name!r}{title or ''}: {dtype_name(member)} at {offset}"
            for name, member, offset, *title in fields
        )
        return f"{{{', '.join(members)}}} of {dtype.itemsize}"
    if dtype.subdtype is not None:
        return f"{dtype_name(dtype.subdtype[0])}{list(dtype.subdtype[1])}"
    if dtype.kind == "T":
        return repr(dtype)
    if dtype.type.__module__.partition(".")[0] not in ("numpy", "ml_dtypes"):
        raise UnreadableError(
            f"cannot tell which bits of the dtype {dtype} count; view it as unsigned integers"
        )
    if dtype.char in "gG" and dtype.type.__name__.endswith("longdouble"):
        import numpy as np

        # Platforms give one name to different formats.
        return f"{dtype.name}[{np.finfo(dtype).nmant}]"
    return dtype.name


def element_encoding(dtype: np.dtype[Any]) -> tuple[str, Encoding]:
    name = dtype_name(dtype)
    if name not in _by_name:
        # A structured dtype is copied, since its fields can be renamed in place.
        is_as_wanted = dtype.isnative and sys.byteorder == "little" and dtype.fields is None
        _by_name[name] = dtype if is_as_wanted else copy.deepcopy(dtype).newbyteorder("<")
    return name, _encoding(dtype)


def named_dtype(name: str) -> np.dtype[Any]:
    """Return the little-endian dtype of an element type."""
    import numpy as np

    if name not in _by_name and name.startswith(("bfloat", "float8")):
        import ml_dtypes  # noqa: F401  (It teaches NumPy these names.)
    return _by_name[name] if name in _by_name else np.dtype(name)


def remember_dtype(name: str, dtype: np.dtype[Any]) -> None:
    _by_name.setdefault(name, dtype)


def _encoding(dtype: np.dtype[Any]) -> Encoding:
    import numpy as np

    size = dtype.itemsize
    if dtype.fields is not None:
        encoding = [(position, 0) for position in range(size)]
        for member, offset, *_ in dtype.fields.values():
            for position, (source, mask) in enumerate(_encoding(member), offset):
                if encoding[position][1] and encoding[position][0] != offset + source:
                    raise UnreadableError(
                        f"the fields of {dtype} overlap in different byte orders; copy them apart"
                    )
                encoding[position] = (offset + source, mask | encoding[position][1])
        return encoding
    if dtype.subdtype is not None:
        return _repeated(_encoding(dtype.subdtype[0]), size)

    is_complex = dtype.kind == "c" or "complex" in dtype.name
    word = {"U": 4, "S": 1}.get(dtype.kind, size // 2 if is_complex else size)
    bits = 8 * word
    # The spare bits of a float4 or float6 are no padding: ml_dtypes reads them as its sign.
    if dtype.type.__module__.startswith("ml_dtypes") and "int" in dtype.name:
        import ml_dtypes

        bits = ml_dtypes.iinfo(dtype).bits  # type: ignore[no-untyped-call]
    elif dtype.type.__name__.endswith("longdouble") and np.finfo(dtype).nmant == 63:
        bits = 80
    is_big = dtype.byteorder == ">" or (dtype.byteorder == "=" and sys.byteorder == "big")
    masks = ((1 << bits) - 1).to_bytes(word, "little")
    return _repeated(
        [(word - 1 - byte if is_big else byte, mask) for byte, mask in enumerate(masks)], size
    )


def _repeated(unit: Encoding, size: int) -> Encoding:
    return [
        (start + source, mask) for start in range(0, size, len(unit) or 1) for source, mask in unit
    ]


def dtype_key(dtype: np.dtype[Any]) -> object:
    """Return what a dtype is read as when it is itself a value. Then byte order counts."""
    return dtype_name(dtype), _byte_orders(dtype)


def _byte_orders(dtype: np.dtype[Any]) -> str:
    fields = dtype.base.fields
    return (
        "".join(_byte_orders(field[0]) for field in fields.values())
        if fields
        else dtype.base.str[0]
    )


def scalar_key(scalar: np.generic) -> object:
    """Return what a NumPy scalar is read as. It is no tensor, so its bits always count."""
    dtype = scalar.dtype
    if dtype.hasobject:
        raise UnreadableError(f"cannot read a scalar of dtype {dtype}; pass its parts as a tuple")
    if dtype.fields is not None:
        name, encoding = element_encoding(dtype)
    else:
        # Not by the dtype itself, since NumPy calls `m8[1000ns]` and `m8[us]` equal.
        which = dtype.type, dtype.str
        name, encoding = _scalar_encodings.get(which) or _scalar_encodings.setdefault(
            which, element_encoding(dtype)
        )
    stored = scalar.tobytes()
    return name, bytes(stored[source] & mask for source, mask in encoding)


_scalar_encodings: dict[tuple[type, str], tuple[str, Encoding]] = {}
