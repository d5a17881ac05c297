"""One module for each compiler whose objects structhash reads. None is imported until needed."""

BUILT_IN = {
    r"tvm_ffi\.": "structhash.adapters.tvm._adapter:Tvm",
    r"xdsl\.ir\.core\.Operation$": "structhash.adapters.mlir._adapter:XdslOperations",
    r".*_mlir\.ir\.": "structhash.adapters.mlir._adapter:MlirOperations",
    r"onnx(_ir)?\.|structhash\.(adapters\.onnx\.|_core\.Onnx)": (
        "structhash.adapters.onnx._adapter:Onnx"
    ),
}
"""Which adapter to ask about a class, by how its qualified name, or that of a base, starts."""
