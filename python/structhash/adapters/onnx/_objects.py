"""Reads and edits `onnx_ir` objects."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import NDArray
from onnx_ir import serde

from structhash._errors import UnreadableError
from structhash.adapters.onnx import _messages
from structhash.adapters.onnx._external import Folder
from structhash.adapters.onnx._frontend import (
    Edits,
    FunctionId,
    Header,
    Key,
    NodeParts,
    Parts,
    function_id,
)
from structhash.adapters.onnx._protos import Protos
from structhash.adapters.onnx._terms import Graph
from structhash.adapters.onnx._weights import BITS, Weight, dtype_of, strings, type_name

_ANNOTATION = "quant_parameter_tensor_names"


class Objects:
    """The frontend for `onnx_ir`."""

    def __init__(self) -> None:
        self._protos = Protos()
        self._folders: dict[object, Folder] = {}

    def header(self, model: ir.Model) -> Header:
        devices = map(serde.serialize_model_configuration, model.device_configurations)
        return Header(self.opsets(model), list(model.functions.values()), list(devices))

    def opsets(self, source: Any) -> dict[str, int]:
        return _messages.opset_table(source.opset_imports.items())

    def parts(self, source: Any) -> Parts:
        is_function = isinstance(source, ir.Function)
        inputs, outputs = (
            [(value, _type_text(None if is_function else value)) for value in values]
            for values in (source.inputs, source.outputs)
        )
        nodes = list(source)
        if is_function:
            return Parts([*inputs], [*outputs], [], nodes, {}, _type_text)
        stored = list(source.initializers.values())
        for value in stored:
            if value.const_value is None:
                raise UnreadableError(f"the initializer {value.name!r} has no const_value; set it")
        values = [*source.inputs, *stored, *[value for node in nodes for value in node.outputs]]
        # `meta` would make a table for each value that has none.
        annotated = [v for v in values if v._metadata and v._metadata.get(_ANNOTATION)]
        return Parts(
            [*inputs],
            [*outputs],
            [(value, self.weight(value.const_value)) for value in stored],
            nodes,
            {value.name: dict(value.meta[_ANNOTATION]) for value in annotated},
            _type_text,
        )

    def parameters(self, function: ir.Function) -> tuple[Iterable[str], Sequence[Any]]:
        attributes = function.attributes.values()
        required = [each.name for each in attributes if each.value is None]
        return required, [each for each in attributes if each.value is not None]

    def outputs(self, node: ir.Node) -> Sequence[Key]:
        return [None if value.name == "" and not value.uses() else value for value in node.outputs]

    def node(self, source: ir.Node) -> NodeParts:
        stored = source.device_configurations
        devices = stored and list(map(serde.serialize_node_device_configuration, stored))
        return source.inputs, source.attributes.data.values(), devices, source.version

    def attribute(self, source: ir.Attr, read_graph: Callable[[Any], Graph]) -> object:
        match _messages.KINDS[source.type]:
            case "TENSOR":
                return self.weight(source.value)
            case "INT" if type(source.value) is int:
                return source.value
            case "INTS" if set(map(type, source.value)) <= {int}:
                return tuple(source.value)
            case "TENSORS":
                return tuple(map(self.weight, source.value))
            case "GRAPH":
                return read_graph(source.value)
            case "GRAPHS":
                return tuple(map(read_graph, source.value))
        return self._protos.attribute(serde.serialize_attribute(source), read_graph)

    def weight(self, source: Any) -> Weight:
        if isinstance(source, serde.TensorProtoTensor):
            return self._protos.weight(source.raw)
        described = source.name or "", int(source.dtype), source.shape.numpy()
        if not isinstance(source, ir.ExternalTensor):
            return Weight(*described, lambda: _elements(source))
        if not source.valid():
            raise UnreadableError(
                f"the file of the tensor {source.name!r} was overwritten; load the model again"
            )
        if source.base_dir not in self._folders:
            self._folders[source.base_dir] = Folder(Path(source.base_dir))
        place = str(source.location), source.offset, source.length
        return self._folders[source.base_dir].weight(*described, *place)

    def label(self, key: ir.Value) -> str:
        return key.name or ""

    def apply(self, edits: Edits) -> None:
        for graph in edits.graphs:
            _rewire(graph, edits)
        for graph in edits.graphs:
            _remove(graph, edits)
        for call, function in edits.calls.items():
            call.source.op_type, call.source.overload = function.name

    def remove_functions(self, model: ir.Model, keys: set[FunctionId]) -> None:
        for key, stored in list(model.functions.items()):
            if function_id(stored) in keys:
                del model.functions[key]


def _type_text(value: Any) -> str:
    declared = onnx.TypeProto()
    if value is not None and value.type is not None:
        serde.serialize_type_into(declared, value.type)
        if value.shape is not None:
            serde.serialize_shape_into(declared, value.shape)
    return _messages.type_text(declared)


def _elements(tensor: Any) -> bytes | NDArray[Any]:
    name = type_name(tensor.dtype)
    if name == "string":
        is_listed = isinstance(tensor, ir.StringTensor)
        return strings(tensor.string_data() if is_listed else tensor.numpy().ravel().tolist())
    if isinstance(tensor, ir.PackedTensor):
        return tensor.numpy_packed()
    if name not in BITS:
        array = tensor.numpy()
        if type(array) is not np.ndarray and hasattr(array, "mask"):
            raise UnreadableError(f"the tensor {tensor.name!r} has a mask; fill it")
        if array.dtype.newbyteorder("<") == dtype_of(name):
            return np.asarray(array)
    return bytes(tensor.tobytes())


def _rewire(graph: Graph, edits: Edits) -> None:
    replaced = edits.replaced.keys()
    for node in graph.listed:
        if node not in edits.removed and not replaced.isdisjoint(node.inputs):
            for slot, value in enumerate(node.inputs):
                if value in replaced:
                    node.source.replace_input_with(slot, edits.replaced[value].source)
    successors = {}
    outputs = {output.value for output in graph.outputs}
    for node in (node for node in graph.listed if not outputs.isdisjoint(node.outputs)):
        for value in (v for v in node.outputs if v in outputs and v in edits.replaced):
            successor = kept = edits.replaced[value].source
            if value in edits.copies:
                copy = ir.node("Identity", [kept], outputs=[ir.Value(name=value.label)])
                graph.source.insert_before(node.source, copy)
                successor = copy.outputs[0]
            successors[value] = successor
    for slot, output in enumerate(graph.outputs):
        if (new := successors.get(output.value)) is not None:
            old = output.value.source
            new.name, new.doc_string = old.name, old.doc_string
            new.type, new.shape = old.type, old.shape
            new.metadata_props.clear()
            new.metadata_props.update(old.metadata_props)
            graph.source.outputs[slot] = new


def _remove(graph: Graph, edits: Edits) -> None:
    removed = [node for node in graph.listed if node in edits.removed]
    for node in removed:
        # Values know their users, those inside a subgraph too.
        if node.inputs:
            _detach(node.source)
        for inner in node.graphs:
            for user in inner.source.all_nodes():
                _detach(user)
    graph.source.remove([node.source for node in removed])
    for initializer in graph.initializers:
        if initializer.value in edits.replaced:
            del graph.source.initializers[initializer.value.label]


def _detach(node: ir.Node) -> None:
    for slot in range(len(node.inputs)):
        node.replace_input_with(slot, None)
