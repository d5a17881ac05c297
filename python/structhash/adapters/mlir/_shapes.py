"""How the helpers describe an attribute, and the bytes of a constant, to the extension module."""

import functools
import math
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from structhash._errors import UnreadableError

_ALIGNMENT_BYTES = 4
_QUOTED_LEN = 200
_STORED_AS = {"index": "i64", "tf32": "ui19"}
_SCALAR = re.compile(r"(?P<kind>[su]?i|bf|f)(?P<bits>\d+)(E\d+M\d+\w*)?")


class Shape(NamedTuple):
    form: Literal["name", "printed", "reference", "array", "dictionary", "constant", "record"]
    detail: object = None
    parts: Sequence[object] = ()


class Element(NamedTuple):
    """The name of a tensor's dtype, and the bits that count in each byte of an element.

    The dtype only decides how a mismatch shows elements, as the MLIR type is compared beside it.
    """

    dtype: str
    masks: bytes
    is_boolean: bool = False


class Elements(NamedTuple):
    element: Element
    shape: Sequence[int]
    is_splat: bool
    data: bytes


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def unescaped(quoted: str) -> str:
    """Return what the text between the quotes of a string stands for."""

    def meaning(escape: re.Match[bytes]) -> bytes:
        if len(escape[1]) == 2:
            return bytes.fromhex(escape[1].decode())
        return {b"n": b"\n", b"t": b"\t"}.get(escape[1], escape[1])

    return re.sub(rb"\\([0-9a-fA-F]{2}|.)", meaning, quoted.encode()).decode(
        errors="backslashreplace"
    )


def printed(text: str) -> Shape:
    return Shape("printed", encoded(text))


def dictionary(entries: dict[str, object]) -> Shape:
    parts = [
        part for key in sorted(entries) for part in (Shape("name", encoded(key)), entries[key])
    ]
    return Shape("dictionary", parts=parts)


@functools.lru_cache(256)
def element(spelled: str, size: int | None = None) -> Element | None:
    """Describe an element type, stored in `size` bytes or as MLIR does. `None` if not built in."""
    if inner := re.fullmatch("complex<(.*)>", spelled):
        if (part := element(inner[1], size and size // 2)) is None:
            return None
        bits = 16 * len(part.masks)
        dtype = f"complex{bits}" if part.dtype in ("float32", "float64") else _raw(bits // 8)
        return Element(dtype, 2 * part.masks, part.is_boolean)
    if not (scalar := _SCALAR.fullmatch(_STORED_AS.get(spelled, spelled))):
        return None
    kind, bits = scalar["kind"], int(scalar["bits"])
    size = size or -(-bits // 8)
    if size == 0:
        return None
    if bits == 1:
        return Element("bool", b"\xff", is_boolean=True)
    masks = ((1 << min(bits, 8 * size)) - 1).to_bytes(size, "little")
    if kind == "f" and bits in (16, 32, 64):
        return Element(f"float{bits}", masks)
    is_signed = kind in ("i", "si") and bits in (8, 16, 32, 64)
    return Element(f"int{bits}" if is_signed else _raw(size), masks)


def _raw(size: int) -> str:
    return f"uint{8 * size}" if size in (1, 2, 4, 8) else f"V{size}"


def elements(stored: Element | None, shape: Sequence[int], data: bytes) -> Elements:
    """Lay out bytes as elements, or leave them as they are if they do not fill the shape."""
    if stored and min(shape, default=0) >= 0 and len(data) == len(stored.masks) * math.prod(shape):
        return Elements(stored, shape, False, data)
    return Elements(Element("uint8", b"\xff"), [len(data)], False, data)


def blob(resource: str, digits: str | None, remedy: str) -> bytes:
    """Return the data of a resource from the hexadecimal form in which MLIR prints it."""
    if not digits:
        raise UnreadableError(f"the data of {resource} is missing; {remedy}")
    try:
        return bytes.fromhex(digits.removeprefix("0x"))[_ALIGNMENT_BYTES:]
    except ValueError:
        raise UnreadableError(f"the data of {resource} is not hexadecimal; {remedy}") from None


def private_resource(holder: str) -> UnreadableError:
    return UnreadableError(
        f"cannot read a resource of a dialect's own, which prints only as a key: "
        f"{holder[:_QUOTED_LEN]}. Use a dense_resource, or leave out what holds it with ignore="
    )
