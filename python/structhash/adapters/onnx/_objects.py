"""Reads and edits `onnx_ir` objects."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import NDArray
from onnx_ir import serde

from structhash._core import OnnxWeight
from structhash._errors import UnreadableError
from structhash.adapters.onnx import _messages
from structhash.adapters.onnx._external import Folder
from structhash.adapters.onnx._frontend import (
    Edits,
    Fetched,
    FunctionId,
    Header,
    ListedAttribute,
    ListedNode,
    ListedTensor,
    Opsets,
    Parts,
    function_id,
)
from structhash.adapters.onnx._protos import Protos
from structhash.adapters.onnx._weights import BITS, dtype_of, type_name

type _Annotations = dict[str, dict[str, str]]

_AS_THEY_ARE = {ir.AttributeType[kind] for kind in ("INT", "INTS", "GRAPH", "GRAPHS")}
_ANNOTATION = "quant_parameter_tensor_names"


class Objects:
    """The frontend for `onnx_ir`."""

    def __init__(self) -> None:
        self._protos = Protos()
        self._folders: dict[object, Folder] = {}

    def header(self, model: ir.Model) -> Header:
        opsets = _messages.model_opsets(self.opsets(model), model.ir_version)
        devices = map(serde.serialize_model_configuration, model.device_configurations)
        return Header(opsets, list(model.functions.values()), list(devices))

    def opsets(self, source: Any) -> Opsets:
        return _messages.opset_table(source.opset_imports.items())

    def parts(self, source: Any) -> Parts:
        nodes = list(source)
        if not hasattr(source, "initializers"):  # It is a function.
            inputs = [(value, _messages.UNDECLARED) for value in source.inputs[:]]
            outputs = [(value, _messages.UNDECLARED) for value in source.outputs[:]]
            return Parts(inputs, outputs, [], nodes, self._nodes(nodes, {}), {}, _type_text)
        inputs, stored = source.inputs[:], list(source.initializers.values())
        for value in stored:
            if value.const_value is None:
                raise UnreadableError(f"the initializer {value.name!r} has no const_value; set it")
        annotations: _Annotations = {}
        for value in *inputs, *stored:
            _note_annotation(value, annotations)
        return Parts(
            [(value, _type_text(value)) for value in inputs],
            [(value, _type_text(value)) for value in source.outputs[:]],
            [(value, self._tensor(value.const_value)) for value in stored],
            nodes,
            self._nodes(nodes, annotations),
            annotations,
            _type_text,
        )

    def parameters(self, function: ir.Function) -> tuple[list[str], list[ListedAttribute]]:
        attributes = function.attributes.values()
        required = [each.name for each in attributes if each.value is None]
        return required, [self._attribute(each) for each in attributes if each.value is not None]

    def devices(self, node: ir.Node) -> tuple[tuple[bytes, ...], list[str]]:
        devices = map(serde.serialize_node_device_configuration, node.device_configurations)
        return _messages.node_devices(list(devices))

    def _nodes(self, nodes: list[ir.Node], annotations: _Annotations) -> Iterator[ListedNode]:
        for node in nodes:
            outputs, attributes = node.outputs, node.attributes.data
            for value in outputs:
                _note_annotation(value, annotations)
            yield (
                outputs,
                node.inputs,
                node.op_type,
                node.domain,
                node.overload,
                node.name,
                (*map(self._attribute, attributes.values()),) if attributes else (),
                node.device_configurations,
                node.version,
            )

    def _attribute(self, source: ir.Attr) -> ListedAttribute:
        if source.ref_attr_name:
            return source.name, _messages.UNDEFINED, _messages.reference(source)
        if (kind := source.type) in _AS_THEY_ARE:
            return source.name, kind, source.value
        match _messages.KINDS[kind]:
            case "UNDEFINED" if source.value is None:
                return source.name, kind, _messages.UNTYPED
            case "TENSOR":
                return source.name, kind, self._tensor(source.value)
            case "TENSORS":
                return source.name, kind, [*map(self._tensor, source.value)]
        return self._protos.attribute(serde.serialize_attribute(source))

    def _tensor(self, source: Any) -> ListedTensor:
        if type(source) is serde.TensorProtoTensor:
            return self._protos.tensor(source.raw)
        return self.weight(source)

    def weight(self, source: Any) -> OnnxWeight:
        if isinstance(source, serde.TensorProtoTensor):
            return self._protos.weight(source.raw)
        described = source.name or "", int(source.dtype), source.shape.numpy()
        if not isinstance(source, ir.ExternalTensor):
            return OnnxWeight(*described, lambda: _fetch(source))
        if not source.valid():
            raise UnreadableError(
                f"the file of the tensor {source.name!r} was overwritten; load the model again"
            )
        if source.base_dir not in self._folders:
            self._folders[source.base_dir] = Folder(Path(source.base_dir))
        place = str(source.location), source.offset, source.length
        return self._folders[source.base_dir].weight(*described, *place)[0]

    def apply(self, edits: list[Edits]) -> None:
        for each in edits:
            _rewire(each)
        for each in edits:
            _remove(each)

    def redirect(self, call: ir.Node, function: FunctionId) -> None:
        _, call.op_type, call.overload = function

    def remove_functions(self, model: ir.Model, keys: set[FunctionId]) -> None:
        for key, stored in list(model.functions.items()):
            if function_id(stored) in keys:
                del model.functions[key]


def _note_annotation(value: Any, annotations: _Annotations) -> None:
    # `meta` would make a table for each value that has none.
    if value._metadata and value._metadata.get(_ANNOTATION):
        annotations[value.name] = dict(value.meta[_ANNOTATION])


def _type_text(value: Any) -> str:
    if value.type is None:
        return _messages.UNDECLARED
    declared = onnx.TypeProto()
    serde.serialize_type_into(declared, value.type)
    if value.shape is not None:
        serde.serialize_shape_into(declared, value.shape)
    return _messages.type_text(declared)


def _fetch(tensor: Any) -> Fetched:
    name = type_name(tensor.dtype)
    if name != "string":
        return Fetched(_elements(tensor, name))
    is_listed = isinstance(tensor, ir.StringTensor)
    items = tensor.string_data() if is_listed else tensor.numpy().ravel().tolist()
    strings = [item.encode() if isinstance(item, str) else bytes(item) for item in items]
    return Fetched(None, onnx.TensorProto(string_data=strings).SerializeToString())


def _elements(tensor: Any, name: str) -> bytes | NDArray[Any]:
    if isinstance(tensor, ir.PackedTensor):
        return tensor.numpy_packed()
    if name not in BITS:
        array = tensor.numpy()
        if type(array) is not np.ndarray and hasattr(array, "mask"):
            raise UnreadableError(f"the tensor {tensor.name!r} has a mask; fill it")
        if array.dtype.newbyteorder("<") == dtype_of(name):
            return np.asarray(array)
    return bytes(tensor.tobytes())


def _rewire(edits: Edits) -> None:
    for node, slot, kept in edits.rewired:
        node.replace_input_with(slot, kept)
    copies: dict[Any, Any] = {}
    for node, old, kept, _ in edits.copies:
        copy = ir.node("Identity", [kept], outputs=[ir.Value(name=old.name or "")])
        edits.graph.insert_before(node, copy)
        copies[old] = copy.outputs[0]
    for slot, old, kept in edits.outputs:
        heir: Any = copies.get(old, kept)
        heir.name, heir.doc_string = old.name, old.doc_string
        heir.type, heir.shape = old.type, old.shape
        heir.metadata_props.clear()
        heir.metadata_props.update(old.metadata_props)
        edits.graph.outputs[slot] = heir


def _remove(edits: Edits) -> None:
    # Values know their users, those inside a subgraph too.
    for node in edits.removed:
        _detach(node)
    for inner in edits.removed_graphs:
        for node in inner.all_nodes():
            _detach(node)
    edits.graph.remove(edits.removed)
    for name in edits.removed_initializers:
        del edits.graph.initializers[name]


def _detach(node: ir.Node) -> None:
    for slot in range(len(node.inputs)):
        node.replace_input_with(slot, None)
