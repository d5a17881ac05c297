"""The protobuf messages that hold no graph: types, plain attributes and embedded tensors."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
import onnx
from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet
from numpy.typing import NDArray

from structhash._errors import UnreadableError
from structhash.adapters.onnx._frontend import plain_domain
from structhash.adapters.onnx._weights import BITS, dtype_of, strings, type_name

_T = TypeVar("_T")
_K = TypeVar("_K")
_M = TypeVar("_M", bound=Message)

KINDS = {number: name for name, number in onnx.AttributeProto.AttributeType.items()}
_FIELDS = {
    **{"FLOAT": "f", "INT": "i", "STRING": "s", "TENSOR": "t", "GRAPH": "g", "TYPE_PROTO": "tp"},
    **{kind: kind.lower() for kind in KINDS.values() if kind.startswith("SPARSE")},
    **{kind: kind.lower() for kind in KINDS.values() if kind.endswith("S")},
}
_BESIDES_THE_VALUE = frozenset({"name", "type", "doc_string", "ref_attr_name"})
_TYPED_FIELDS = {
    "float_data": "<f4",
    "double_data": "<f8",
    "int32_data": "<i4",
    "int64_data": "<i8",
    "uint64_data": "<u8",
    "string_data": "O",
}
_FIELD_OF_TYPE = {
    **dict.fromkeys(("float", "complex64"), "float_data"),
    **dict.fromkeys(("double", "complex128"), "double_data"),
    **dict.fromkeys(("uint32", "uint64"), "uint64_data"),
    **{"int64": "int64_data", "string": "string_data"},
}
_KNOWN_FIELDS: dict[type[Message], set[int]] = {
    onnx.ModelProto: {*range(1, 9), 14, 20, 25, 26},
    onnx.OperatorSetIdProto: {1, 2},
    onnx.GraphProto: {1, 2, 5, *range(10, 17)},
    onnx.FunctionProto: {1, *range(4, 15)},
    onnx.NodeProto: {*range(1, 11)},
    onnx.AttributeProto: {*range(1, 12), 13, 14, 15, *range(20, 24)},
    onnx.ValueInfoProto: {1, 2, 3, 4},
    onnx.TensorAnnotation: {1, 2},
    onnx.TensorProto: {*range(1, 15), 16},
    onnx.SparseTensorProto: {1, 2, 3},
    onnx.TensorShapeProto: {1},
    onnx.TensorShapeProto.Dimension: {1, 2, 3},
    onnx.TypeProto: {1, *range(4, 10)},
    onnx.TypeProto.Tensor: {1, 2},
    onnx.TypeProto.SparseTensor: {1, 2},
    onnx.TypeProto.Sequence: {1},
    onnx.TypeProto.Optional: {1},
    onnx.TypeProto.Map: {1, 2},
    onnx.TypeProto.Opaque: {1, 2},
}
"""The fields that are read or known not to count. A later `onnx` parses others too."""
_GROWN = {
    kind: known
    for kind, known in _KNOWN_FIELDS.items()
    if not known.issuperset(kind.DESCRIPTOR.fields_by_number)
}


def whole(message: _M) -> _M:
    """Return the message, unless it has a field whose meaning is unknown."""
    if len(unknown := UnknownFieldSet(message)):
        raise UnreadableError(
            f"a {type(message).__name__} has a field {unknown[0].field_number}, which onnx "
            f"{onnx.__version__} cannot read; upgrade onnx, or if it is new, export the model again"
        )
    if _GROWN and (known := _GROWN.get(type(message))):
        for described, _ in message.ListFields():
            if described.number not in known:
                raise UnreadableError(
                    f"cannot read the field `{described.name}` of a {type(message).__name__}; "
                    "upgrade structhash"
                )
    return message


def unique(pairs: Iterable[tuple[_K, _T]], what: str) -> dict[_K, _T]:
    table: dict[_K, _T] = {}
    for key, value in pairs:
        if key in table:
            raise UnreadableError(f"{what} {key!r} is given twice; remove one")
        table[key] = value
    return table


def opset_table(imports: Iterable[tuple[str, int]]) -> dict[str, int]:
    distinct = {(plain_domain(domain), version) for domain, version in imports}
    return unique(distinct, "the opset of the domain")


def type_text(declared: onnx.TypeProto) -> str:
    """Spell a type, so that no two are spelled alike. Part of the fingerprint format."""
    which = whole(declared).WhichOneof("value")
    inner: Any = which and whole(getattr(declared, which))
    match which:
        case None:
            text = "undeclared"
        case "tensor_type" | "sparse_tensor_type":
            element = type_name(inner.elem_type) if inner.elem_type else "undeclared"
            text = f"{which.removesuffix('_type')}({element})"
            if inner.HasField("shape"):
                text += f"[{', '.join(map(_dimension_text, whole(inner.shape).dim))}]"
        case "sequence_type" | "optional_type":
            text = f"{which.removesuffix('_type')}({type_text(inner.elem_type)})"
        case "map_type":
            text = f"map({type_name(inner.key_type)}, {type_text(inner.value_type)})"
        case "opaque_type":
            text = f"opaque({inner.domain!a}, {inner.name!a})"
        case _:
            raise UnreadableError(f"cannot read a {which}; upgrade structhash")
    return f"{text} as {declared.denotation!a}" if declared.denotation else text


def _dimension_text(dimension: onnx.TensorShapeProto.Dimension) -> str:
    which = whole(dimension).WhichOneof("value")
    text = ascii(getattr(dimension, which)) if which else "?"
    return f"{text} as {dimension.denotation!a}" if dimension.denotation else text


def attribute_field(attribute: onnx.AttributeProto) -> tuple[str, Any]:
    """Return an attribute's kind, and the field that holds its value."""
    kind = KINDS[whole(attribute).type]
    name = _FIELDS.get(kind)
    if name is None:
        raise UnreadableError(f"the attribute {attribute.name!r} states no type; set its `type`")
    # A tensor or a graph is listed by reference, so this copies little.
    for described, _ in attribute.ListFields():
        if described.name != name and described.name not in _BESIDES_THE_VALUE:
            raise UnreadableError(
                f"the attribute {attribute.name!r} is of type {kind} but has `{described.name}`; "
                "clear that field"
            )
    return kind, getattr(attribute, name)


def plain_value(attribute: onnx.AttributeProto, kind: str, stored: Any) -> object:
    """Return the value of an attribute that holds no tensor and no graph."""
    match kind:
        case "INT" | "STRING":
            return stored
        case "INTS" | "STRINGS":
            return tuple(stored[:])
        case "FLOAT" if stored == stored:
            return stored
        case "FLOAT":
            return _nan_text(_exact_floats(attribute, "f", [stored])[0])
        case "FLOATS":
            exact = _exact_floats(attribute, "floats", stored)
            return tuple(float(each) if each == each else _nan_text(each) for each in exact)
        case "TYPE_PROTO":
            return f"type {type_text(stored)}"
        case "TYPE_PROTOS":
            return tuple(f"type {type_text(each)}" for each in stored)
    raise UnreadableError(f"cannot read an attribute of type {kind}; upgrade structhash")


def _exact_floats(message: Any, name: str, stored: Any) -> NDArray[np.float32]:
    """Return a field's floats. A signalling NaN would not survive becoming a Python float."""
    floats = np.asarray(stored, "<f4")
    if not np.isnan(floats).any():
        return floats
    alone = type(message)()
    alone.CopyFrom(message)
    for described, _ in message.ListFields():
        if described.name != name:
            alone.ClearField(described.name)
    # They come last. An attribute has a tag of one byte before each.
    stride, serialized = 4 if name == "float_data" else 5, alone.SerializeToString()
    start = len(serialized) - 4 - stride * (floats.size - 1)
    return np.ndarray(floats.shape, "<f4", serialized, start, (stride,))


def _nan_text(nan: np.float32) -> str:
    return f"nan {int(nan.view(np.uint32)):#010x}"


def embedded(tensor: onnx.TensorProto, raw: memoryview | None) -> bytes | NDArray[Any]:
    """Return a tensor's data as `raw_data` would hold it, or an array of its strings.

    `raw` is its `raw_data`, if that was left in the file.
    """
    name = type_name(tensor.data_type)
    fields = {described.name: value for described, value in tensor.ListFields()}
    if "raw_data" in fields and name != "string" and fields.keys().isdisjoint(_TYPED_FIELDS):
        return fields["raw_data"] if raw is None else np.frombuffer(raw, np.uint8)
    expected = _FIELD_OF_TYPE.get(name, "int32_data")
    used = [field for field in _TYPED_FIELDS if field in fields]
    if (has_raw := bool(raw or fields.get("raw_data"))) or used not in ([], [expected]):
        found = " and ".join(["raw_data"] * has_raw + used)
        raise UnreadableError(
            f"the {name} tensor {tensor.name!r} has {found}; keep its data in {expected} alone"
        )
    if name == "string":
        return strings(tensor.string_data)
    if expected == "float_data":
        return _exact_floats(tensor, expected, tensor.float_data).tobytes()
    array = np.asarray(getattr(tensor, expected), _TYPED_FIELDS[expected])
    if array.dtype.kind == "f" or array.itemsize == dtype_of(name).itemsize:
        return array.tobytes()
    # An integer holds one narrow element, or one byte of packed ones.
    bits = 1 if name == "bool" else 6 if BITS.get(name) == 6 else 8 * dtype_of(name).itemsize
    least = -(1 << bits - 1) if bits >= 8 else 0
    if array.size and not least <= int(array.min()) <= int(array.max()) < 1 << bits:
        raise UnreadableError(
            f"the tensor {tensor.name!r} has numbers in {expected} that are no {name}; "
            "export the model again"
        )
    narrow = array.astype(f"<u{dtype_of(name).itemsize}")
    if bits == 6:
        spread = np.unpackbits(narrow[:, None], axis=1, count=6, bitorder="little")
        narrow = np.packbits(spread, bitorder="little")
    return narrow.tobytes()
