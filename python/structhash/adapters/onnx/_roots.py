"""The objects that stand for ONNX in the top-level functions, and their translation."""

import dataclasses
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from structhash._core import OnnxTerm
from structhash._errors import UnreadableError
from structhash._names import qualified_name
from structhash.adapters.onnx._external import Folder
from structhash.adapters.onnx._frontend import Frontend, function_id
from structhash.adapters.onnx._messages import serialized, whole
from structhash.adapters.onnx._protos import LeftInFile, Protos, indices_of
from structhash.adapters.onnx._reader import Reader
from structhash.adapters.onnx._terms import Model, Sparse


@dataclasses.dataclass(eq=False, repr=False)
class ModelFile:
    """A model's protobuf, and the path of its file, beside which its external data lies."""

    proto: onnx.ModelProto
    path: Path
    _left_in_file: LeftInFile = dataclasses.field(default_factory=dict)
    _mapped: NDArray[np.uint8] | None = None
    """The file, if tensors were left in it."""

    def folder(self) -> Folder:
        # A cache may link both the model and its data to files in one other folder.
        return Folder(self.path.parent, [Path(os.path.realpath(self.path)).parent])

    def __repr__(self) -> str:
        return f"<ModelFile {self.path}>"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Within:
    """A graph, function or tensor, read with the opsets, functions and folder of its model."""

    model: Any
    part: Any


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Root:
    """Stands for a model that has been translated already."""

    term: object


_PROTO_KINDS = {
    onnx.ModelProto: "model",
    ModelFile: "model",
    onnx.GraphProto: "graph",
    onnx.FunctionProto: "function",
    onnx.TensorProto: "tensor",
    onnx.SparseTensorProto: "sparse tensor",
    Within: "part",
}


def kind_of(cls: type) -> str | None:
    if cls in _PROTO_KINDS or (ir := sys.modules.get("onnx_ir")) is None:
        return _PROTO_KINDS.get(cls)
    if any(base.__name__ == "TensorBase" for base in cls.__mro__):
        return "tensor"
    kinds = {ir.Model: "model", ir.Graph: "graph", ir.GraphView: "graph", ir.Function: "function"}
    return kinds.get(cls)


def frontend_of(root: Any) -> tuple[Frontend, Any]:
    """Return how to read a root, and the object to read."""
    if isinstance(root, ModelFile):
        return Protos(root.folder(), root._left_in_file), root.proto
    if type(root) in _PROTO_KINDS:
        return Protos(), root
    from structhash.adapters.onnx._objects import Objects

    return Objects(), root


def read_model(root: Any) -> tuple[Reader, Model]:
    """Return the reader of a whole model, and its term, which it has yet to put in order."""
    if kind_of(type(root)) != "model":
        raise TypeError(
            f"expected an ONNX model, not {qualified_name(type(root))}; pass a ModelProto, an "
            "onnx_ir.Model or what structhash.adapters.onnx.load returns"
        )
    frontend, model = frontend_of(root)
    reader = Reader(frontend, model)
    assert reader.header is not None
    if isinstance(frontend, Protos) and model.training_info:
        frontend.trained = model
    reader.read_graph(model.graph)
    functions = range(len(reader.functions))
    unused = sorted((n for n in functions if n not in reader.calls), key=reader.keys.__getitem__)
    reader.read_functions(unused)
    opsets, _, devices = reader.header
    terms = reader.main_term(), OnnxTerm(reader.graphs, unused)
    return reader, Model(opsets, *terms, serialized(devices), model.ir_version)


def translate(root: Any) -> object:
    model, part = (root.model, root.part) if isinstance(root, Within) else (None, root)
    kind = kind_of(type(part))
    if model is None and kind == "model":
        reader, term = read_model(root)
        reader.put_in_order()
        return term
    frontend, _ = frontend_of(part)
    if isinstance(root, Within):
        is_alike = type(frontend) is type((found := frontend_of(model))[0])
        if kind_of(type(model)) != "model" or kind in (None, "model", "part") or not is_alike:
            raise UnreadableError("Within takes a model, and a graph, function or tensor of it")
        frontend, model = found
    if kind == "tensor":
        return frontend.weight(part)
    if kind == "sparse tensor":
        tensors = indices_of(part), part.values
        return Sparse(tuple(whole(part).dims), *map(frontend.weight, tensors))
    if kind == "graph":
        reader = Reader(frontend, model)
        reader.read_graph(part)
        reader.put_in_order()
        return reader.main_term()
    reader = Reader(frontend, model, part)
    function = reader.keys.index(function_id(part))
    reader.read_functions([function])
    reader.put_in_order()
    return OnnxTerm(reader.graphs, function)
