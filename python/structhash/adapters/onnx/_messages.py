"""The protobuf messages that hold no graph and no tensor, and the fields that are known."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import onnx
from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from structhash._errors import UnreadableError
from structhash.adapters.onnx._frontend import Opsets, plain_domain
from structhash.adapters.onnx._weights import type_name

UNDECLARED = "undeclared"
UNDEFINED: int = onnx.AttributeProto.UNDEFINED
UNTYPED = "untyped"
"""Spells an attribute that states no type, as in the first version of the IR."""
KINDS = {number: name for name, number in onnx.AttributeProto.AttributeType.items()}
FIELDS = {
    **{"FLOAT": "f", "INT": "i", "STRING": "s", "TENSOR": "t", "GRAPH": "g", "TYPE_PROTO": "tp"},
    **{kind: kind.lower() for kind in KINDS.values() if kind.startswith("SPARSE")},
    **{kind: kind.lower() for kind in KINDS.values() if kind.endswith("S")},
}
_KIND_OF_FIELD = {FIELDS[kind]: number for number, kind in KINDS.items() if kind in FIELDS}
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
    onnx.StringStringEntryProto: {1, 2},
    onnx.TrainingInfoProto: {1, 2, 3, 4},
    onnx.TensorProto.Segment: {1, 2},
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


def whole[M: Message](message: M) -> M:
    """Return the message, unless it has a field whose meaning is unknown."""
    if len(unknown := UnknownFieldSet(message)):
        raise UnreadableError(
            f"a {type(message).__name__} has a field {unknown[0].field_number}, which onnx "
            f"{onnx.__version__} cannot read; upgrade onnx, or if the field means nothing, drop it "
            "with the model's DiscardUnknownFields()"
        )
    if _GROWN and (known := _GROWN.get(type(message))):
        for described, _ in message.ListFields():
            if described.number not in known:
                raise UnreadableError(
                    f"cannot read the field `{described.name}` of a {type(message).__name__}; "
                    "upgrade structhash"
                )
    return message


def segment_of(tensor: onnx.TensorProto) -> tuple[int, int] | None:
    """Return the bounds of the elements that a tensor has, if it states that they are not all."""
    if not whole(tensor).HasField("segment"):
        return None
    return whole(tensor.segment).begin, tensor.segment.end


def explain_refusal(kind: str, serialized: bytes) -> None:
    """Raise the error for a message with a field that the extension module cannot read."""
    message = getattr(onnx, kind).FromString(serialized)
    (segment_of if isinstance(message, onnx.TensorProto) else whole)(message)


def unique[K, T](pairs: Iterable[tuple[K, T]], what: str) -> dict[K, T]:
    table: dict[K, T] = {}
    for key, value in pairs:
        if key in table:
            raise UnreadableError(f"{what} {key!r} is given twice; remove one")
        table[key] = value
    return table


def opset_table(imports: Iterable[tuple[str, int]]) -> Opsets:
    """Return the version that each domain is bound to. Part of the fingerprint format.

    Of several imports, onnx.proto binds the highest and onnxruntime the last. The checker takes the
    last too, but prefers "" to "ai.onnx". Where these differ, the model equals only one for which
    each of them is the same.
    """
    readings: dict[str, list[int]] = {}
    checked = {}
    for domain, version in imports:
        checked[domain] = version
        highest, _ = readings.get(plain := plain_domain(domain), (version, version))
        readings[plain] = [max(highest, version), version]
    table: Opsets = {}
    for domain, (highest, last) in readings.items():
        table[domain] = last if highest == last else f"{highest}, then {last}"
        if checked.get(domain, last) != last:
            table[domain] = f"{table[domain]} as ai.onnx, after {checked[domain]}"
    return table


def model_opsets(imported: Opsets, ir_version: int) -> Opsets:
    """Before the third version of the IR, a model imported nothing and meant the first opset."""
    return {"": 1} if not imported and 0 < ir_version < 3 else imported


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
            text = f"{which.removesuffix('_type')}({_element_text(inner.elem_type)})"
            if inner.HasField("shape"):
                text += f"[{', '.join(map(_dimension_text, whole(inner.shape).dim))}]"
        case "sequence_type" | "optional_type":
            text = f"{which.removesuffix('_type')}({type_text(inner.elem_type)})"
        case "map_type":
            text = f"map({_element_text(inner.key_type)}, {type_text(inner.value_type)})"
        case "opaque_type":
            text = f"opaque({inner.domain!a}, {inner.name!a})"
        case _:
            raise UnreadableError(f"cannot read a {which}; upgrade structhash")
    return f"{text} as {declared.denotation!a}" if declared.denotation else text


def _element_text(data_type: int) -> str:
    return type_name(data_type) if data_type else UNDECLARED


def _dimension_text(dimension: onnx.TensorShapeProto.Dimension) -> str:
    which = whole(dimension).WhichOneof("value")
    text = ascii(getattr(dimension, which)) if which else "?"
    return f"{text} as {dimension.denotation!a}" if dimension.denotation else text


def stored_kind(attribute: onnx.AttributeProto) -> int:
    """Return the type of the value that an attribute has, or `UNDEFINED` if it has none."""
    # A tensor or a graph is listed by reference, so this copies little.
    fields = [described.name for described, _ in whole(attribute).ListFields()]
    filled = [field for field in fields if field not in _BESIDES_THE_VALUE]
    if not filled:
        return UNDEFINED
    kind = attribute.type or _KIND_OF_FIELD[filled[0]]
    for field in filled:
        if _KIND_OF_FIELD[field] != kind:
            raise UnreadableError(
                f"the attribute {attribute.name!r} is of type {KINDS[kind]} but has `{field}`; "
                "clear that field"
            )
    return kind


def reference(attribute: Any) -> str:
    """Spell an attribute that stands for one of its function's."""
    return f"{KINDS[attribute.type]} @{attribute.ref_attr_name!a}"


def serialized(messages: Sequence[Any]) -> tuple[bytes, ...]:
    return tuple(message.SerializeToString(deterministic=True) for message in messages)


def node_devices(devices: Sequence[Any]) -> tuple[tuple[bytes, ...], list[str]]:
    mentioned = [spec.tensor_name for device in devices for spec in device.sharding_spec]
    return serialized(devices), mentioned
