"""Reads and edits protobufs directly.

Going through `onnx_ir` would drop sparse initializers and make zeros of missing data.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import onnx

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
    text,
)
from structhash.adapters.onnx._messages import type_text, unique, whole
from structhash.adapters.onnx._terms import Graph, Sparse, Value
from structhash.adapters.onnx._weights import Weight

LeftInFile: TypeAlias = dict[int, tuple[onnx.TensorProto, memoryview]]
"""Tensors and the `raw_data` that was not parsed, by each tensor's `id`."""

_UNDECLARED = onnx.TypeProto()


class Protos:
    """The frontend for protobufs. `folder` is where their external data is, if that is known."""

    def __init__(
        self, folder: Folder | None = None, left_in_file: LeftInFile | None = None
    ) -> None:
        self.folder = folder
        self.left_in_file = left_in_file or {}
        self.external: list[tuple[onnx.TensorProto, Weight]] = []

    def header(self, model: onnx.ModelProto) -> Header:
        if not whole(model).HasField("graph"):
            raise UnreadableError("the model has no graph; load it again from a whole file")
        if model.training_info:
            raise UnreadableError(
                "cannot read a model's training_info; delete it to compare inference alone"
            )
        return Header(self.opsets(model), model.functions, model.configuration)

    def opsets(self, source: Any) -> dict[str, int]:
        imports = map(whole, getattr(source, "opset_import", ()))
        return _messages.opset_table((opset.domain, opset.version) for opset in imports)

    def parts(self, source: onnx.GraphProto | onnx.FunctionProto) -> Parts:
        @functools.cache
        def declared() -> dict[Key, onnx.TypeProto]:
            outputs = source.output if isinstance(source, onnx.GraphProto) else ()
            return {info.name: info.type for info in (*source.value_info, *outputs)}

        def type_of(key: Key) -> str:
            return type_text(declared().get(key, _UNDECLARED))

        whole(source)
        if isinstance(source, onnx.FunctionProto):
            inputs, outputs = (
                [(name, type_text(_UNDECLARED)) for name in names]
                for names in (source.input, source.output)
            )
            return Parts([*inputs], [*outputs], [], source.node, {}, type_of)
        annotations = (
            (each.tensor_name, {pair.key: pair.value for pair in each.quant_parameter_tensor_names})
            for each in map(whole, source.quantization_annotation)
        )
        return Parts(
            [(info.name, type_text(info.type)) for info in map(whole, source.input)],
            [(info.name, type_text(info.type)) for info in map(whole, source.output)],
            [
                *((tensor.name, self.weight(tensor)) for tensor in source.initializer),
                *((each.values.name, self.sparse(each)) for each in source.sparse_initializer),
            ],
            source.node,
            unique(annotations, "the quantization annotation of"),
            type_of,
        )

    def parameters(self, function: onnx.FunctionProto) -> tuple[Iterable[str], Sequence[Any]]:
        return function.attribute, function.attribute_proto

    def outputs(self, node: onnx.NodeProto) -> Sequence[Key]:
        return node.output[:]

    def node(self, source: onnx.NodeProto) -> NodeParts:
        return whole(source).input[:], source.attribute[:], source.device_configurations, None

    def attribute(self, source: onnx.AttributeProto, read_graph: Callable[[Any], Graph]) -> object:
        kind, stored = _messages.attribute_field(source)
        read: Callable[[Any], object]
        match kind.removesuffix("S"):
            case "TENSOR":
                read = self.weight
            case "SPARSE_TENSOR":
                read = self.sparse
            case "GRAPH":
                read = read_graph
            case _:
                return _messages.plain_value(source, kind, stored)
        return tuple(map(read, stored)) if kind.endswith("S") else read(stored)

    def sparse(self, source: onnx.SparseTensorProto) -> Sparse:
        shape = tuple(whole(source).dims)
        return Sparse(shape, self.weight(source.indices), self.weight(source.values))

    def weight(self, source: onnx.TensorProto) -> Weight:
        name = whole(source).name
        if source.HasField("segment"):
            raise UnreadableError(f"the tensor {name!r} is only a segment; store it whole")
        if source.data_location != onnx.TensorProto.EXTERNAL:
            _, raw = self.left_in_file.get(id(source), (source, None))
            fetch = functools.partial(_messages.embedded, source, raw)
            return Weight(name, source.data_type, source.dims[:], fetch)
        entries = unique(((e.key, e.value) for e in source.external_data), "the external data key")
        location = entries.get("location", "")
        if self.folder is None:
            raise UnreadableError(
                f"the external data of the tensor {name!r}, {location!r}, is not loaded, and a "
                "protobuf does not know its folder; use structhash.adapters.onnx.load(path)"
            )
        try:
            offset, length = (int(entries.get(key, 0)) for key in ("offset", "length"))
        except ValueError:
            raise UnreadableError(
                f"the tensor {name!r} has an offset or length that is no number: {entries}"
            ) from None
        weight = self.folder.weight(name, source.data_type, source.dims, location, offset, length)
        self.external.append((source, weight))
        return weight

    def label(self, key: str) -> str:
        return text(key)

    def apply(self, edits: Edits) -> None:
        for graph in edits.graphs:
            _apply(graph, edits)
        for call, function in edits.calls.items():
            call.source.op_type = function.name[0]
            if call.source.overload != function.name[1]:
                call.source.overload = function.name[1]

    def remove_functions(self, model: onnx.ModelProto, keys: set[FunctionId]) -> None:
        _remove(model.functions, lambda function: function_id(function) in keys)


def _apply(graph: Graph, edits: Edits) -> None:
    def name(value: Value) -> str:
        value = edits.replaced.get(value, value)
        return edits.heirs.get(value, value).label

    source, stored = graph.source, graph.source.node[:]
    places = {id(node): place for place, node in enumerate(stored)}
    for node in graph.listed:
        if node in edits.removed:
            place = places.pop(id(node.source))
            for value in (made for made in node.outputs if made in edits.copies):
                copy = source.node.add(
                    op_type="Identity", input=[name(value)], output=[value.label]
                )
                stored.append(copy)
                places[id(copy)] = place
            continue
        for slot, used in enumerate(node.inputs):
            if used in edits.replaced or used in edits.heirs:
                node.source.input[slot] = name(used)
        for slot, made in enumerate(node.outputs):
            if made in edits.heirs:
                node.source.output[slot] = name(made)
    if len(places) < len(stored):
        source.node.sort(key=lambda node: places.get(id(node), len(stored)))
        del source.node[len(places) :]

    outputs = {output.value for output in graph.outputs}
    values = [value for value in graph.values() if value not in outputs]
    gone = {value.label for value in values if value in edits.replaced or value in edits.heirs}
    _remove(source.value_info, lambda info: info.name in gone)
    if graph.initializers:
        _remove(source.initializer, lambda tensor: tensor.name in gone)
        _remove(source.sparse_initializer, lambda sparse: sparse.values.name in gone)


def _remove(messages: Any, is_gone: Callable[[Any], bool]) -> None:
    # Sorting moves only pointers, and one deletion keeps this linear.
    if count := sum(map(is_gone, messages)):
        messages.sort(key=is_gone)
        del messages[-count:]
