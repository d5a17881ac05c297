"""Small ONNX models from text, and what onnxruntime makes of them."""

import numpy as np
import onnx
import onnxruntime

OPSETS = '"": 21, "local": 1, "custom": 1'


def parse(text, opsets=OPSETS):
    """A model from ONNX's text form. Each function gets the model's opsets."""
    graph, *functions = text.split("function ")
    header = f'<domain: "local", opset_import: [{opsets}]>\n'
    body = "".join(header + function for function in functions)
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]>\n{graph}{body}")


def run(model, inputs, optimize=False):
    """The outputs' names and bits. `model` is a protobuf or a path."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    stored = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(stored, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return list(zip(names, map(_bits, session.run(None, inputs)), strict=True))


def _bits(value):
    if isinstance(value, list):
        return [_bits(item) for item in value]
    if isinstance(value, np.ndarray):
        return (
            value.dtype,
            value.shape,
            value.tolist() if value.dtype == object else value.tobytes(),
        )
    return value


def interface(model):
    graph = model.graph
    inputs = {each.name for each in graph.input}
    defaults = sorted(each.name for each in graph.initializer if each.name in inputs)
    return [(each.name, each.type) for each in (*graph.input, *graph.output)], defaults
