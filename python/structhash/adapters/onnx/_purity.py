"""Which nodes give the same outputs whenever they get the same inputs."""

import functools

from onnx.onnx_cpp2py_export import defs

from structhash.adapters.onnx._frontend import text
from structhash.adapters.onnx._terms import Node, Purity

STANDARD_DOMAINS = frozenset({"", "ai.onnx.ml", "ai.onnx.preview", "ai.onnx.preview.training"})

# What is impure decides the order of nodes, and so fingerprints. It may not depend on the version
# of `onnx`: an operator that is added later can only be unlisted.
_IMPURE = frozenset(
    {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform"}
    | {"RandomUniformLike", "Gradient"}
)
_DROPOUT_TAKES_ITS_MODE = 12


def own_purity(node: Node, is_call: bool) -> Purity:
    """Return a node's purity, apart from that of its subgraphs and its function."""
    for value in node.attributes.values():
        if type(value) is str and value.startswith("GRAPH"):
            return Purity.IMPURE  # The caller gives the graph, which may hold anything.
    if is_call and not node.op_type:
        return Purity.PURE
    if node.domain not in STANDARD_DOMAINS or node.op_type in _IMPURE:
        return Purity.IMPURE
    if node.op_type == "Dropout" and not _is_inference(node):
        return Purity.IMPURE
    return _listing(node.domain, node.op_type, node.opset or 0)


def _is_inference(dropout: Node) -> bool:
    if (dropout.opset or 0) < _DROPOUT_TAKES_ITS_MODE:
        return dropout.attributes.get("is_test") == 1
    if len(dropout.inputs) < 3 or (mode := dropout.inputs[2]) is None:
        return True
    flag = mode.constant
    if flag is None or (flag.type, flag.nbytes) != ("bool", 1):
        return False
    return not flag.elements()[0].any()


@functools.lru_cache(maxsize=4096)
def _listing(domain: str, op_type: str, opset: int) -> Purity:
    _, newest = defs.schema_version_map().get(domain, (0, 0))
    if not 0 < opset <= newest or not defs.has_schema(text(op_type), opset, domain):
        return Purity.UNLISTED
    has_seed = "seed" in defs.get_schema(op_type, opset, domain).attributes
    return Purity.UNLISTED if has_seed and op_type != "Dropout" else Purity.PURE
