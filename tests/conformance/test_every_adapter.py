"""One suite, `structhash.testing.check`, on every way of reading an IR."""

import numpy as np
import onnx
import onnx_ir
import pytest
import sympy
import tvm_programs
from lang import LANGUAGES
from mlir_frontends import IREE, JAXLIB, XDSL, each
from packages import example
from qiskit import qasm2
from structhash import testing

OPTIONS = [
    {},
    {"map_free_vars": True},
    {"commutative": True},
    {"skip_tensor_content": False, "ignore": {"no_such_field"}},
]
pytestmark = pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "+".join(options))


def check_edits(parse, text, renamings, changes, **options):
    """Check a text against itself with each renaming, and with each change."""

    def pairs(edits):
        assert all(old in text for old, _ in edits)
        return [(parse(text), parse(text.replace(old, new))) for old, new in edits]

    testing.check(pairs([("", ""), *renamings]), pairs(changes), **options)


@pytest.mark.parametrize("ir", LANGUAGES.values(), ids=LANGUAGES)
def test_nodes_and_dataclasses(ir, options):
    def program(name="x", dtype="int32", uses=(0, 1), weight=0.0, draws=1):
        variables = ir.Var(name, dtype), ir.Var("y")
        result, draw = ir.Var("result"), ir.Draw()
        operands = *(variables[use] for use in uses), np.array([1.0, weight])
        noise = ir.Op("add", (draw, draw if draws == 1 else ir.Draw()))
        body = ir.Define(result, ir.Op("sub", operands)), ir.Lam([result], result), noise
        return ir.Function(variables, body)

    changes = {"dtype": "int8"}, {"uses": (1, 0)}, {"uses": (0, 0)}, {"weight": -0.0}, {"draws": 2}
    unequal = [(program(), program(**change)) for change in changes]
    testing.check([(program(), program("z"))], unequal, **options)


@pytest.mark.parametrize(
    ("text", "renamings", "changes"),
    [
        (tvm_programs.CLOSURE, [("product", "p")], [("3.0]", "4.0]"), ("multiply", "add")]),
        (tvm_programs.MATMUL, [("column", "j")], [("L[r, s]", "L[r, c]"), ("32(0)", "32(1)")]),
    ],
    ids=["relax", "tir"],
)
def test_tvm(text, renamings, changes, options):
    check_edits(tvm_programs.parse, text, renamings, changes, **options)


MLIR = """
func.func private @leaf(i32) -> i32
func.func @f(%a: i32, %b: i32, %c: i1) -> (i32, tensor<2xf32>) {
  %difference = arith.subi %a, %b : i32
  %weights = arith.constant dense<[0.5, 0.0]> : tensor<2xf32>
  cf.cond_br %c, ^end(%difference : i32), ^more
^more:
  %called = func.call @leaf(%difference) : (i32) -> i32
  cf.br ^end(%called : i32)
^end(%r: i32):
  return %r, %weights : i32, tensor<2xf32>
}
"""


@pytest.mark.parametrize(**each(XDSL, IREE, JAXLIB))
def test_mlir(mlir, options):
    changes = [
        ("%a, %b", "%b, %a"),
        ("subi", "muli"),
        ("0.0]", "-0.0]"),
        ("^end(%called", "^end(%a"),
    ]
    check_edits(mlir.parse, MLIR, [("%difference", "%d"), ("^more", "^next")], changes, **options)


ONNX = """
<ir_version: 10, opset_import: ["": 21]>
model (float[2] x) => (float[2] y) <float[2] weights = {0.5, 0.0}> {
    inner = Sub(x, weights)
    y = LeakyRelu<alpha = 0.25>(inner)
}
"""


@pytest.mark.parametrize("convert", [lambda proto: proto, onnx_ir.from_proto], ids=["proto", "ir"])
def test_onnx(convert, options):
    def parse(text):
        return convert(onnx.parser.parse_model(text))

    changes = [("x, weights", "weights, x"), ("0.0}", "-0.0}"), ("0.25", "0.5"), ("Sub", "Div")]
    check_edits(parse, ONNX, [("inner", "t"), ("weights", "w")], changes, **options)


def test_a_plug_in(toyir, options):
    text = """
        func twice private a; sum = add a a; return sum; end
        func main a b; one = const 1; repeat a; store one; end; d = sub a b; r = call twice d
        return r; end
    """
    changes = [("sub a b", "sub b a"), ("const 1", "const 2"), ("call twice", "call main")]
    changes += [("store one; end", "end; store one"), ("private ", "")]
    check_edits(toyir.parse, text, [("sum", "total"), ("one", "unit")], changes, **options)


def test_the_sympy_example(options):
    example("sympy_terms")
    text = "Lambda((u, v), Sum(u**i / z, (i, v, 9)))"
    changes = [("(u, v)", "(v, u)"), ("z", "u"), ("Sum", "Product"), ("9", "9.0"), ("u**i", "i**u")]
    check_edits(sympy.sympify, text, [("i", "k"), ("v", "w")], changes, **options)


def test_the_python_example(options):
    text = "def f(xs, n): return [x - n + LIMIT for x in xs]"
    changes = [("xs, n", "n, xs"), ("LIMIT", "TOP"), ("x - n", "n - x"), ("xs, n", "xs, *, n")]
    check_edits(example("python_ast").Code, text, [("xs", "items"), ("x", "y")], changes, **options)


def test_the_qiskit_example(options):
    example("qiskit_circuits")
    text = """
        OPENQASM 2.0; include "qelib1.inc"; qreg q[3];
        h q[0]; x q[2]; cx q[0], q[1]; rz(0.5) q[1];
    """
    changes = [
        ("q[0], q[1]", "q[1], q[0]"),
        ("0.5", "0.25"),
        ("x q[2]", "x q[1]"),
        ("q[3]", "q[4]"),
    ]
    check_edits(qasm2.loads, text, [("h q[0]; x q[2]", "x q[2]; h q[0]")], changes, **options)
