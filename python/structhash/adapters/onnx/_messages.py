"""The protobuf messages that hold no graph and no tensor, and the fields that are known."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import onnx
from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from structhash._errors import UnreadableError
from structhash.adapters.onnx._frontend import plain_domain
from structhash.adapters.onnx._weights import type_name

_T = TypeVar("_T")
_K = TypeVar("_K")
_M = TypeVar("_M", bound=Message)

UNDECLARED = "undeclared"
KINDS = {number: name for name, number in onnx.AttributeProto.AttributeType.items()}
FIELDS = {
    **{"FLOAT": "f", "INT": "i", "STRING": "s", "TENSOR": "t", "GRAPH": "g", "TYPE_PROTO": "tp"},
    **{kind: kind.lower() for kind in KINDS.values() if kind.startswith("SPARSE")},
    **{kind: kind.lower() for kind in KINDS.values() if kind.endswith("S")},
}
_BESIDES_THE_VALUE = frozenset({"name", "type", "doc_string", "ref_attr_name"})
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


def whole_tensor(tensor: onnx.TensorProto) -> onnx.TensorProto:
    if whole(tensor).HasField("segment"):
        raise UnreadableError(f"the tensor {tensor.name!r} is only a segment; store it whole")
    return tensor


def explain_refusal(kind: str, serialized: bytes) -> None:
    """Raise the error for a message with a field that the extension module cannot read."""
    message = getattr(onnx, kind).FromString(serialized)
    (whole_tensor if isinstance(message, onnx.TensorProto) else whole)(message)


def unique(pairs: Iterable[tuple[_K, _T]], what: str) -> dict[_K, _T]:
    table: dict[_K, _T] = {}
    for key, value in pairs:
        if key in table:
            raise UnreadableError(f"{what} {key!r} is given twice; remove one")
        table[key] = value
    return table


def opset_table(imports: Iterable[tuple[str, int]]) -> dict[str, int]:
    distinct = dict.fromkeys((plain_domain(domain), version) for domain, version in imports)
    return unique(distinct, "the opset of the domain")


def type_text(declared: onnx.TypeProto) -> str:
    """Spell a type, so that no two are spelled alike. Part of the fingerprint format."""
    if declared.HasField("tensor_type"):
        return _tensor_type_text(declared.SerializeToString())
    return _type_text(declared)


@functools.lru_cache(maxsize=1024)
def _tensor_type_text(serialized: bytes) -> str:
    return _type_text(onnx.TypeProto.FromString(serialized))


def _type_text(declared: onnx.TypeProto) -> str:
    which = whole(declared).WhichOneof("value")
    inner: Any = which and whole(getattr(declared, which))
    match which:
        case None:
            text = UNDECLARED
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
    name = FIELDS.get(kind)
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


def reference(attribute: Any) -> tuple[str, int, str]:
    """List an attribute that stands for one of its function's."""
    spelled = f"{KINDS[attribute.type]} @{attribute.ref_attr_name!a}"
    return attribute.name, onnx.AttributeProto.UNDEFINED, spelled


def serialized(messages: Sequence[Any]) -> tuple[bytes, ...]:
    return tuple(message.SerializeToString(deterministic=True) for message in messages)


def node_devices(devices: Sequence[Any]) -> tuple[tuple[bytes, ...], list[str]]:
    mentioned = [spec.tensor_name for device in devices for spec in device.sharding_spec]
    return serialized(devices), mentioned
