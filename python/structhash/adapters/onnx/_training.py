"""Reads each `training_info` as one more node of the main graph, whose values its graphs use."""

import onnx

from structhash.adapters.onnx._frontend import ListedNode
from structhash.adapters.onnx._messages import UNDEFINED, whole

_GRAPHS = "initialization", "algorithm"
_BINDINGS = "initialization_binding", "update_binding"


def as_node(info: onnx.TrainingInfoProto) -> ListedNode:
    """Part of the fingerprint format. No real node has attributes that are spelled like these."""
    graphs = [(name, onnx.AttributeProto.GRAPH, getattr(whole(info), name)) for name in _GRAPHS]
    bindings = [(name, UNDEFINED, f"bindings {_bindings(info, name)!a}") for name in _BINDINGS]
    # It claims devices, so that it is asked which names it mentions.
    return (), (), "training_info", "model", "", None, [*graphs, *bindings], True, None


def mentioned(info: onnx.TrainingInfoProto) -> list[str]:
    """Return the names that a trainer goes by, or that join its graphs to the main one."""
    names = [name for field in _BINDINGS for pair in _bindings(info, field) for name in pair]
    for graph in info.initialization, info.algorithm:
        names += [port.name for port in (*graph.input, *graph.output)]
        names += [tensor.name for tensor in graph.initializer]
        names += [sparse.values.name for sparse in graph.sparse_initializer]
    return names


def _bindings(info: onnx.TrainingInfoProto, field: str) -> list[tuple[str, str]]:
    pairs = ((whole(pair).key, pair.value) for pair in getattr(info, field))
    return sorted(pairs, key=lambda pair: ascii(pair[0]))
