"""`deduplicate` for a pipeline of `onnx_ir` passes."""

import onnx_ir as ir

from structhash.adapters.onnx._deduplicate import deduplicate


class DeduplicatePass(ir.passes.InPlacePass):
    """Merges a model's equal initializers, nodes and functions, where that is safe."""

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        return ir.passes.PassResult(model, modified=bool(deduplicate(model).report))
