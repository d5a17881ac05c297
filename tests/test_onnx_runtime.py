"""onnxruntime's optimizers and quantizers make the same of a model after `deduplicate`."""

import collections
import itertools
import logging
import random

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_runs import parse, run
from onnx_variants import copied
from onnxruntime import quantization
from structhash.adapters.onnx import deduplicate

N = 32


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def model(body, weights, functions="", shape=(N, N)):
    kind = f"float{list(shape)}"
    made = parse(f"g ({kind} x) => ({kind} y) {{ {body} }} {functions}", '"": 21, "local": 1')
    made.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in weights.items())
    return made


def merged(made):
    result = deduplicate(copied(made)).module
    onnx.checker.check_model(result, full_check=True)
    return result


def names(made):
    return [each.name for each in made.graph.initializer]


class Batch(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.pending = iter([inputs])

    def get_next(self):
        return next(self.pending, None)


def static(form, **options):
    types = {"activation_type": quantization.QuantType.QUInt8}
    return lambda inputs: quantization.quantize_static(
        "in.onnx", "out.onnx", Batch(inputs), quantization.QuantFormat[form], **types, **options
    )


def optimized_first(quantize):
    def both(inputs):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = "optimized.onnx"
        onnxruntime.InferenceSession("in.onnx", options)
        onnx.save(onnx.load("optimized.onnx"), "in.onnx")
        quantize(inputs)

    return both


QUANTIZERS = {
    "operators": static("QOperator"),
    "operators by channel": static("QOperator", per_channel=True),
    "pairs": static("QDQ"),
    "pairs by channel": static("QDQ", per_channel=True),
    "optimized operators": optimized_first(static("QOperator")),
    "dynamic": lambda _: quantization.quantize_dynamic("in.onnx", "out.onnx"),
    "dynamic by channel": lambda _: quantization.quantize_dynamic(
        "in.onnx", "out.onnx", per_channel=True
    ),
}


@pytest.fixture
def require_same(tmp_path, monkeypatch):
    """Checks a model against its merged copy, and returns that."""
    monkeypatch.chdir(tmp_path)
    logging.disable(logging.WARNING)

    def quantized(made, quantizer, inputs):
        onnx.save(made, "in.onnx")
        QUANTIZERS[quantizer](inputs)
        return run("out.onnx", inputs, optimize=True)

    def check(made, quantizers=()):
        result, shape = merged(made), made.graph.input[0].type.tensor_type.shape
        inputs = {"x": normal(0, *(each.dim_value for each in shape.dim))}
        assert run(result, inputs, optimize=True) == run(made, inputs, optimize=True)
        for each in quantizers if result != made else ():
            assert quantized(result, each, inputs) == quantized(made, each, inputs), each
        return result

    yield check
    logging.disable(logging.NOTSET)


# Each takes `i` and the matrix `w`, and makes `o`.
USES = {
    "Add": "{o} = Add({i}, {w})",
    "Mul": "{o} = Mul({i}, {w})",
    "Sub": "{o} = Sub({i}, {w})",
    "Max": "{o} = Max({i}, {w})",
    "MatMul": "{o} = MatMul({i}, {w})",
    "MatMul from the left": "{o} = MatMul({w}, {i})",
    "Gemm": "{o} = Gemm({i}, {w})",
    "transposed Gemm": "{o} = Gemm <transB = 1> ({i}, {w})",
    "Gather": "{o}0 = Gather({w}, rows) {o} = Sub({i}, {o}0)",
    "Transpose": "{o}0 = Transpose({w}) {o} = MatMul({i}, {o}0)",
    "Concat": "{o}0 = Concat <axis = 0> ({i}, {w}) {o}1, {o}2 = Split <num_outputs = 2> ({o}0) "
    "{o} = Sub({o}1, {o}2)",
}


def test_a_weight_is_shared_only_between_uses_that_are_quantized_alike(require_same):
    shared, weight = set(), normal(1, N, N)
    for first, second in itertools.combinations_with_replacement(USES, 2):
        body = USES[first].format(i="x", w="v", o="a") + " h = Tanh(a) "
        body += USES[second].format(i="h", w="w", o="y")
        made = model(body, {"v": weight, "w": weight, "rows": np.arange(N)[::-1]})
        if "w" not in names(require_same(made, QUANTIZERS)):
            shared.add((first, second))
    assert shared == {("Add", "Mul"), ("Sub", "Max"), *((use, use) for use in USES)}


def test_weights_that_are_used_alike_merge_past_one_that_is_not():
    weights = dict.fromkeys("uvw", normal(1, N, N))
    assert names(merged(model("a = Sub(x, u) b = MatMul(a, v) y = MatMul(b, w)", weights))) == [
        *"uv"
    ]


def test_a_constant_node_does_not_become_a_weight(require_same):
    made = model("a = MatMul(x, w) y = MatMul(a, k)", {"w": normal(1, N, N)})
    made.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["k"]))
    made.graph.node[0].attribute.add(name="value", type="TENSOR", t=made.graph.initializer[0])
    assert require_same(made) == made


def test_an_exponent_is_not_quantized_along_with_an_equal_factor(require_same):
    made = model("a = Mul(x, v) y = Pow(a, w)", dict.fromkeys("vw", np.float32(2)))
    assert require_same(made) == made


CONSTANT = "{0} = Constant <value = float[2] {{1, -1}}> ()"
# How a layer comes by a parameter `{0}` from the initializer `{0}0`.
ROUTES = {
    "directly": "",
    "Identity": "{0} = Identity({0}0)",
    "folded": "{0}1 = Neg({0}0) {0} = Neg({0}1)",
    "returned": "{0} = local.same({0}0)",
    "branch": "{0} = If(yes) <then_branch = t () => (float[] {0}1) {{ {0}1 = Identity({0}0) }},"
    "else_branch = e () => (float[] {0}2) {{ {0}2 = Neg({0}0) }}>",
}
SAME = "function same (p) => (q) { q = Identity(p) }"


def routed(route, body, parameter, weights, functions="", **options):
    """A model whose equal parameters `p` and `q` come by this route."""
    before = " ".join(ROUTES[route].format(name) for name in "pq")
    stored = {name + "0" * bool(ROUTES[route]): parameter for name in "pq"}
    return model(
        f"{before} {body}", weights | stored | {"yes": np.array(True)}, functions + SAME, **options
    )


INT4 = {
    name: (2 * normal(seed, 64, 64)).round().clip(-8, 7).astype(ml_dtypes.int4)
    for seed, name in enumerate("vw")
}
LAYER = "d{0} = DequantizeLinear <axis = 0, block_size = 32> ({1}, {0}) {3} = MatMul({2}, d{0})"
LAYERS = {
    "graph": (LAYER.format(*"pvxh") + LAYER.format(*"qwhy"), ""),
    "function": (
        "h = local.f(x, v, p) y = local.f(h, w, q)",
        f"function f (i, k, s) => (o) {{ {LAYER.format(*'skio')} }}",
    ),
    "subgraph": (
        f"y = If(yes) <then_branch = t () => (float[1, 64] r) {{ {LAYER.format(*'pvxh')} "
        f"{LAYER.format(*'qwhr')} }}, else_branch = e () => (float[1, 64] n) {{ n = Neg(x) }}>",
        "",
    ),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("place", LAYERS)
def test_scales_stay_apart(require_same, place, route):
    (body, functions), scale = LAYERS[place], np.full((2, 64), 0.1, np.float32)
    made = routed(route, body, scale, INT4, functions, shape=(1, 64))
    assert names(require_same(made)) == names(made)


def test_quantized_weights_stay_apart(require_same):
    weights = dict.fromkeys("vw", INT4["v"]) | {"p": normal(1, 2, 64), "q": normal(2, 2, 64)}
    made = model(LAYERS["graph"][0], weights, shape=(1, 64))
    assert require_same(made) == made


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    "layer",
    [
        "{o} = Conv({i}, {w}, {b})",
        "{o} = Gemm({i}, {w}, {b})",
        "{o}0 = MatMul({i}, {w}) {o} = Add({o}0, {b})",
    ],
)
def test_biases_stay_apart_and_their_weights_merge(require_same, layer, route):
    body = layer.format(i="x", w="v", b="p", o="h") + layer.format(i="h", w="w", b="q", o="y")
    tail = (1, 1) if "Conv" in layer else ()
    weights = dict.fromkeys("vw", 4 * normal(1, N, N, *tail))
    made = routed(route, body, normal(2, N), weights, shape=(N, N, *tail))
    quantizers = ["optimized operators", *["operators", "pairs"] * (route == "directly")]
    assert {*names(made)} - {*names(require_same(made, quantizers))} == {"w"}


def test_biases_in_constant_nodes_and_functions_stay_apart():
    constants, weights = CONSTANT.format("p") + CONSTANT.format("q"), {"w": normal(1, 2, 2)}
    layers = "h = Gemm(x, w, p) y = Gemm(h, w, q)"
    for body, functions in (
        (constants + layers, ""),
        ("y = local.f(x, w)", f"function f (x, w) => (y) {{ {constants} {layers} }}"),
        (f"p, q = local.f() {layers}", f"function f () => (p, q) {{ {constants} }}"),
        (
            f"{constants} a = MatMul(x, w) h = local.f(a, p) b = MatMul(h, w) y = local.f(b, q)",
            "function f (i, b) => (o) { o = Add(i, b) }",
        ),
    ):
        made = model(body, weights, functions, shape=(2, 2))
        assert merged(made) == made


def test_a_layer_that_repeats_another_takes_its_bias_along(require_same):
    weights = dict.fromkeys("vw", normal(1, N, N)) | dict.fromkeys("pq", normal(2, N))
    made = model("a = Gemm(x, v, p) b = Gemm(x, w, q) y = Max(a, b)", weights)
    assert names(require_same(made, QUANTIZERS)) == [*"vp"]


def test_a_product_stays_with_the_bias_that_is_fused_into_it(require_same):
    weights = dict.fromkeys("vw", normal(1, N, N)) | {"p": normal(2, N), "q": normal(3, N)}
    body = "a = MatMul(x, v) b = MatMul(x, w) c = Add(a, p) d = Add(b, q) y = Max(c, d)"
    result = require_same(model(body, weights), QUANTIZERS)
    assert (len(result.graph.node), names(result)) == (5, [*"vwpq"])


def test_what_the_quantizer_rewrites_in_place_stays_apart(require_same):
    layer = "{o}0 = LSTM <hidden_size = 4> ({i}, {o}w, {o}r) {o} = Squeeze({o}0, axis)"
    weights = {name + part: normal(1, 1, 16, 4) for name in "hy" for part in "wr"}
    body = layer.format(i="x", o="h") + layer.format(i="h", o="y")
    made = model(body, weights | {"axis": np.int64([1])}, shape=(3, 1, 4))
    assert require_same(made) == made
    weights = dict.fromkeys("pq", np.float32(1)) | dict.fromkeys("ab", np.int64([1, 0, -1, 0]))
    made = model("m = Mul(x, x) h = Pad(m, a, p) k = Mul(h, h) y = Pad(k, b, q)", weights)
    assert names(require_same(made, ["operators", "pairs"])) == [*"pqa"]


@pytest.mark.parametrize("quantizer", QUANTIZERS)
def test_a_quantized_model_computes_the_same(require_same, quantizer):
    body = """a = Gemm(x, u, p) b = Gemm(x, v, q) c = Relu(a) d = Relu(b) e = Add(c, d)
        f = MatMul(e, w) y = Add(f, r)"""
    weights = dict.fromkeys("uvw", normal(1, N, N)) | dict.fromkeys("pqr", normal(2, N))
    onnx.save(model(body, weights), "in.onnx")
    QUANTIZERS[quantizer]({"x": normal(0, N, N)})
    require_same(onnx.load("out.onnx"))


def test_the_constants_of_a_custom_operator_stay_apart_but_for_known_weights():
    layer = "{2} = com.microsoft.MatMulNBits({0}, {1}, {1}s)"
    weights = dict.fromkeys("vw", np.ones((4, 1, 16), np.uint8))
    weights |= dict.fromkeys(["vs", "ws"], normal(1, 4))
    made = model(layer.format(*"xvh") + layer.format(*"hwy"), weights)
    assert names(deduplicate(made).module) == ["v", "vs", "ws"]


def test_random_layers_compute_the_same_and_no_bias_gains_a_user():
    def most_users(made):
        users = collections.Counter(name for node in made.graph.node for name in node.input)
        return max(
            (users[node.input[2]] for node in made.graph.node if node.op_type == "Gemm"), default=1
        )

    removed = 0
    for seed in range(100):
        rng, lines, weights, values = random.Random(seed), [], {}, ["x"]
        for step in range(12):
            for name in f"w{step}", f"b{step}":
                weights[name] = normal(rng.randrange(2), 2, 2)
            operator = rng.choice(["Gemm", "Gemm", "MatMul", "Add", "Sub"])
            operands = [rng.choice(values[:3]), f"w{step}", *[f"b{step}"] * (operator == "Gemm")]
            if rng.random() < 0.3:
                lines.append(f"k{step} = Transpose({operands[-1]})")
                operands[-1] = f"k{step}"
            values.append(f"v{step}")
            lines.append(f"v{step} = {operator}({', '.join(operands)})")
        made = model(f"{' '.join(lines)} y = Max({', '.join(values)})", weights, shape=(2, 2))
        result, inputs = merged(made), {"x": normal(2, 2, 2)}
        assert run(result, inputs) == run(made, inputs) and most_users(result) == 1
        removed += len(made.graph.node) - len(result.graph.node)
    assert removed > 50
