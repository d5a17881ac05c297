"""Which standard operators the installed `onnx` knows to give equal outputs for equal inputs."""

import functools

from onnx.onnx_cpp2py_export import defs

from structhash.adapters.onnx._frontend import text


@functools.lru_cache(maxsize=4096)
def is_listed_as_pure(domain: str, op_type: str, opset: int) -> bool:
    _, newest = defs.schema_version_map().get(domain, (0, 0))
    if not 0 < opset <= newest or not defs.has_schema(text(op_type), opset, domain):
        return False
    # The reader has seen to a Dropout's mode.
    return op_type == "Dropout" or "seed" not in defs.get_schema(op_type, opset, domain).attributes
