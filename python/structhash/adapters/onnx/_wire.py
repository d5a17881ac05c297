"""Takes large initializers out of a serialized model, and puts them back, without copying them.

Protobuf copies them to parse, to hand them over and twice to serialize, which is most of the time
and memory that a command would take.
"""

from collections.abc import Callable, Iterator, Sequence

type Chunks = list[bytes | memoryview]

_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9
_VARINT, _DELIMITED, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}
_LARGE = 1 << 14


def take_out(model: memoryview) -> tuple[bytes, dict[int, memoryview]]:
    """Return the rest of a model, and the raw data of large initializers by their positions.

    Raises `ValueError` if it is no protobuf.
    """
    taken: list[memoryview | None] = []

    def take(raw: memoryview) -> Chunks:
        # The field stays, empty. As in any parser, the last of several counts.
        taken[-1] = raw
        return []

    def strip(tensor: memoryview) -> Chunks:
        taken.append(None)
        return [tensor] if len(tensor) < _LARGE else _edit(tensor, _RAW_DATA, take)

    rest = b"".join(_edit_initializers(model, strip))
    return rest, {position: raw for position, raw in enumerate(taken) if raw is not None}


def put_back(rest: bytes, taken: Sequence[memoryview | None]) -> Chunks:
    """Return the pieces of the whole model. `taken` has an item for each initializer."""
    pending = iter(taken)

    def fill(tensor: memoryview) -> Chunks:
        raw = next(pending)
        return [tensor] if raw is None else _edit(tensor, _RAW_DATA, lambda _: [raw])

    return _edit_initializers(memoryview(rest), fill)


def _edit_initializers(model: memoryview, change: Callable[[memoryview], Chunks]) -> Chunks:
    return _edit(model, _GRAPH, lambda graph: _edit(graph, _INITIALIZER, change))


def _edit(message: memoryview, number: int, change: Callable[[memoryview], Chunks]) -> Chunks:
    """Return the pieces of a message in which each delimited field of this number is changed."""
    chunks: Chunks = []
    copied = 0
    for length_at, start, end in _delimited(message, number):
        changed = change(message[start:end])
        chunks += [message[copied:length_at], _varint_bytes(sum(map(len, changed))), *changed]
        copied = end
    return [*chunks, message[copied:]]


def _delimited(message: memoryview, number: int) -> Iterator[tuple[int, int, int]]:
    """Yield where each such field has its length, and where its value starts and ends."""
    end = 0
    while end < len(message):
        tag, after_tag = varint(message, end)
        if tag & 7 in _FIXED_SIZES:
            end = after_tag + _FIXED_SIZES[tag & 7]
        elif tag & 7 == _VARINT:
            _, end = varint(message, after_tag)
        elif tag & 7 == _DELIMITED:
            length, start = varint(message, after_tag)
            end = start + length
            if end <= len(message) and tag >> 3 == number:
                yield after_tag, start, end
        else:
            raise ValueError("a field is of no known kind")
    if end > len(message):
        raise ValueError("a field is cut short")


def varint(message: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    raise ValueError("a number is cut short")


def _varint_bytes(value: int) -> bytes:
    *low, last = (value >> shift & 0x7F for shift in range(0, value.bit_length() or 1, 7))
    return bytes([*(byte | 0x80 for byte in low), last])
