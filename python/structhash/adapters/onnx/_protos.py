"""Reads and edits protobufs directly.

Going through `onnx_ir` would drop sparse initializers and make zeros of missing data. Repeated
fields are sliced, since that costs far less than iterating over them.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from structhash._core import OnnxWeight
from structhash._errors import UnreadableError
from structhash.adapters.onnx import _messages, _proto_edits, _training
from structhash.adapters.onnx._external import Folder
from structhash.adapters.onnx._frontend import (
    Edits,
    Fetched,
    FunctionId,
    Header,
    Key,
    ListedAttribute,
    ListedNode,
    ListedSparse,
    ListedTensor,
    Opsets,
    Parts,
    function_id,
    plain_domain,
)
from structhash.adapters.onnx._messages import (
    FIELDS,
    KINDS,
    UNDECLARED,
    UNDEFINED,
    UNTYPED,
    type_text,
    whole,
)

type External = list[tuple[onnx.TensorProto, NDArray[np.uint8]]]
"""Tensors, and the bytes in their files."""
type LeftInFile = dict[int, tuple[onnx.TensorProto, memoryview]]
"""Tensors and the `raw_data` that was not parsed, by each tensor's `id`."""

_FUNCTIONS_DECLARE_TYPES = 10
"""From this version of the IR, a function has a `value_info` of its own."""
_SERIALIZED_ELEMENTS = 1024
"""Up to this size, copying a tensor costs less than asking protobuf for each of its fields."""
_INTEGER_FIELDS = {"int32_data": "<i4", "int64_data": "<i8", "uint64_data": "<u8"}
_ATTRIBUTE = onnx.AttributeProto.DESCRIPTOR.fields_by_name
_NAME, _TYPE, _TENSOR = (_ATTRIBUTE[name] for name in ("name", "type", "t"))
_LIGHT_FIELDS = {
    number: _ATTRIBUTE[FIELDS[kind]]
    for number, kind in KINDS.items()
    if kind == "TENSOR" or kind.removesuffix("S") in ("FLOAT", "INT", "STRING")
}
"""The field of each type of attribute that may be serialized."""
_serialize_node = onnx.NodeProto.SerializeToString


class Protos:
    """The frontend for protobufs. `folder` is where their external data is, if that is known."""

    def __init__(
        self, folder: Folder | None = None, left_in_file: LeftInFile | None = None
    ) -> None:
        self.folder = folder
        self.left_in_file = left_in_file or {}
        self.external: External = []
        self.trained: onnx.ModelProto | None = None
        """A model whose graph is read together with its `training_info`."""
        self._declared_outside: dict[FunctionId, dict[str, onnx.TypeProto]] = {}

    def header(self, model: onnx.ModelProto) -> Header:
        if not whole(model).HasField("graph"):
            raise UnreadableError("the model has no graph; load it again from a whole file")
        if model.functions and model.ir_version < _FUNCTIONS_DECLARE_TYPES:
            self._declared_outside = _types_in_functions(model.graph)
        opsets = _messages.model_opsets(self.opsets(model), model.ir_version)
        return Header(opsets, model.functions, model.configuration)

    def opsets(self, source: Any) -> Opsets:
        imports = map(whole, getattr(source, "opset_import", ())[:])
        return _messages.opset_table([(opset.domain, opset.version) for opset in imports])

    def parts(self, source: onnx.GraphProto | onnx.FunctionProto) -> Parts:
        nodes: list[Any] = whole(source).node[:]
        listed = self._nodes(nodes)
        if isinstance(source, onnx.FunctionProto):
            inputs = [(name, UNDECLARED) for name in source.input[:]]
            outputs = [(name, UNDECLARED) for name in source.output[:]]
            type_of = _Declarations(source, self._declared_outside.get(function_id(source))).type_of
            return Parts(inputs, outputs, [], nodes, listed, {}, type_of)
        if self.trained is not None and source is self.trained.graph:
            nodes = [*nodes, *self.trained.training_info]
            listed = itertools.chain(listed, map(_training.as_node, self.trained.training_info))
        inputs = [(whole(info).name, type_text(info.type)) for info in source.input[:]]
        outputs = [(whole(info).name, type_text(info.type)) for info in source.output[:]]
        initializers: list[tuple[Key, ListedTensor | ListedSparse]]
        initializers = [(tensor.name, self.tensor(tensor)) for tensor in source.initializer[:]]
        for sparse in source.sparse_initializer[:]:
            initializers.append((sparse.values.name, self._sparse(sparse)))
        annotations = _annotations(source.quantization_annotation[:])
        type_of = _Declarations(source).type_of
        return Parts(inputs, outputs, initializers, nodes, listed, annotations, type_of)

    def parameters(self, function: onnx.FunctionProto) -> tuple[list[str], list[ListedAttribute]]:
        return function.attribute[:], [*map(self.attribute, function.attribute_proto[:])]

    def devices(self, node: Any) -> tuple[tuple[bytes, ...], list[str]]:
        if isinstance(node, onnx.TrainingInfoProto):
            return (), _training.mentioned(node)
        return _messages.node_devices(node.device_configurations)

    def _nodes(self, nodes: list[onnx.NodeProto]) -> Iterator[ListedNode]:
        for node in nodes:
            for attribute in attributes[:] if (attributes := node.attribute) else ():
                if not _is_light(attribute):
                    yield self._taken_apart(node)
                    break
            else:
                yield _serialize_node(node)

    def _taken_apart(self, node: onnx.NodeProto) -> ListedNode:
        head = node.op_type, node.domain, node.overload, node.name
        listed = [*map(self.attribute, whole(node).attribute[:])]
        return node.output[:], node.input[:], *head, listed, node.device_configurations, None

    def attribute(self, source: onnx.AttributeProto) -> ListedAttribute:
        kind, is_reference = _messages.stored_kind(source), bool(source.ref_attr_name)
        if source.type and not is_reference:
            if not kind and KINDS[source.type] in ("TENSOR", "SPARSE_TENSOR"):
                return source.name, UNDEFINED, f"empty {KINDS[source.type]}"
            return self._value(source, source.type)
        remark = _messages.reference(source) if is_reference else UNTYPED
        if not kind:
            return source.name, UNDEFINED, remark
        # Outside a function, a runtime takes the value and passes over the reference.
        return f"{remark} with {KINDS[kind]}", self._value(source, kind)

    def _value(self, source: onnx.AttributeProto, number: Any) -> ListedAttribute:
        kind = KINDS[number]
        stored = getattr(source, FIELDS[kind])
        read: Callable[[Any], object]
        match kind.removesuffix("S"):
            case "TENSOR":
                read = self.tensor
            case "SPARSE_TENSOR":
                read = self._sparse
            case "TYPE_PROTO":
                read = _type_attribute
            case "GRAPH":
                return source.name, number, stored
            case _ if source.type and not source.ref_attr_name:
                return source.SerializeToString()
            case _:
                plain = onnx.AttributeProto.FromString(source.SerializeToString())
                plain.type, plain.ref_attr_name = number, ""
                return plain.SerializeToString()
        return source.name, number, [*map(read, stored)] if kind[-1] == "S" else read(stored)

    def _sparse(self, source: onnx.SparseTensorProto) -> ListedSparse:
        return whole(source).dims[:], self.tensor(indices_of(source)), self.tensor(source.values)

    def tensor(self, source: onnx.TensorProto) -> ListedTensor:
        if _is_small(source) and id(source) not in self.left_in_file:
            return source.SerializeToString()
        return self.weight(source)

    def weight(self, source: onnx.TensorProto) -> OnnxWeight:
        segment = _messages.segment_of(source)
        name, data_type, shape = source.name, source.data_type, source.dims[:]
        if source.data_location != onnx.TensorProto.EXTERNAL:
            _, raw = self.left_in_file.get(id(source), (source, None))
            fetch = functools.partial(_fetch, source, raw)
            return OnnxWeight(name, data_type, shape, fetch, segment)
        # As in every loader, the last value of a key counts.
        entries = {entry.key: entry.value for entry in source.external_data}
        location = entries.get("location", "")
        if self.folder is None:
            first = "save its ModelContainer, and " if location[:1] == "#" else ""
            raise UnreadableError(
                f"the external data of the tensor {name!r}, {location!r}, is not loaded, and a "
                f"protobuf does not know its folder; {first}use structhash.adapters.onnx.load(path)"
            )
        try:
            offset, length = (int(entries.get(key, 0)) for key in ("offset", "length"))
        except ValueError:
            raise UnreadableError(
                f"the tensor {name!r} has an offset or length that is no number: {entries}"
            ) from None
        place = location, offset, length, segment
        weight, stored = self.folder.weight(name, data_type, shape, *place)
        self.external.append((source, stored))
        return weight

    def apply(self, edits: list[Edits]) -> None:
        for each in edits:
            _proto_edits.apply(each)

    def redirect(self, call: onnx.NodeProto, function: FunctionId) -> None:
        _, call.op_type, overload = function
        if call.overload != overload:
            call.overload = overload

    def remove_functions(self, model: onnx.ModelProto, keys: set[FunctionId]) -> None:
        _proto_edits.remove(model.functions, lambda function: function_id(function) in keys)


class _Declarations:
    """The types that a graph declares for its values, which few graphs are asked for."""

    def __init__(
        self,
        source: onnx.GraphProto | onnx.FunctionProto,
        outside: dict[str, onnx.TypeProto] | None = None,
    ) -> None:
        self._source, self._outside = source, outside or {}

    @functools.cached_property
    def _types(self) -> dict[Key, onnx.TypeProto]:
        outputs = self._source.output if isinstance(self._source, onnx.GraphProto) else ()
        infos = *self._source.value_info, *outputs
        return {info.name: info.type for info in infos if info.HasField("type")} | self._outside

    def type_of(self, key: Key) -> str:
        return type_text(self._types[key]) if key in self._types else UNDECLARED


def _types_in_functions(graph: onnx.GraphProto) -> dict[FunctionId, dict[str, onnx.TypeProto]]:
    """Return what a main graph declares as `domain::function/value`, which `onnx_ir` reads too."""
    types: dict[FunctionId, dict[str, onnx.TypeProto]] = {}
    for info in graph.value_info[:]:
        parts = info.name.split("/") if isinstance(info.name, str) else []
        if len(parts) == 2 and parts[0].count("::") == 1:
            domain, name = parts[0].split("::")
            types.setdefault((plain_domain(domain), name, ""), {})[parts[1]] = info.type
    return types


def indices_of(sparse: onnx.SparseTensorProto) -> onnx.TensorProto:
    """A sparse tensor with no values may leave its indices out."""
    if sparse.HasField("indices"):
        return sparse.indices
    if sparse.values.dims[:] != [0]:
        raise UnreadableError(f"the sparse tensor {sparse.values.name!r} has no indices; set them")
    return onnx.TensorProto(data_type=onnx.TensorProto.INT64, dims=[0])


def _annotations(stored: Iterable[onnx.TensorAnnotation]) -> dict[str, dict[str, str]]:
    annotations: dict[str, dict[str, str]] = {}
    for annotation in map(whole, stored):
        pairs = [(whole(pair).key, pair.value) for pair in annotation.quant_parameter_tensor_names]
        known = annotations.setdefault(annotation.tensor_name, {})
        is_repeat = bool(known)
        for role, name in pairs:
            if known.get(role) != name:
                # Nothing says which of several counts, so later ones are kept under roles that
                # no protobuf can hold.
                known[f"{role}\ud800{len(known)}" if is_repeat or role in known else role] = name
    return annotations


def _is_small(tensor: onnx.TensorProto) -> bool:
    return math.prod(tensor.dims[:]) <= _SERIALIZED_ELEMENTS and not tensor.data_location


def _is_light(attribute: onnx.AttributeProto) -> bool:
    """Whether it has just a name, a type, and numbers, strings or a small tensor of that type.

    Serializing any other might copy much, or recurse without a bound.
    """
    if len(fields := attribute.ListFields()) != 3:
        return False
    (first, _), (field, value), (last, kind) = fields
    is_plain = first is _NAME and last is _TYPE and field is _LIGHT_FIELDS.get(kind)
    return is_plain and (field is not _TENSOR or _is_small(value))


def _type_attribute(declared: onnx.TypeProto) -> str:
    return f"type {type_text(declared)}"


def _fetch(tensor: onnx.TensorProto, left_in_file: memoryview | None) -> Fetched:
    raw = tensor.raw_data if left_in_file is None else np.frombuffer(left_in_file, np.uint8)
    # Only serializing keeps a signalling NaN for certain. It is slow for integers.
    is_typed = tensor.float_data or tensor.double_data or tensor.string_data
    integers = [
        (field, np.asarray(stored, dtype).view(np.uint8))
        for field, dtype in _INTEGER_FIELDS.items()
        if (stored := getattr(tensor, field))
    ]
    return Fetched(raw, tensor.SerializeToString() if is_typed else b"", integers)
