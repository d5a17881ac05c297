"""MLIR operations from xDSL, IREE (through the C API) and jaxlib (through the Python API)."""

import dataclasses
import gc
import pickle
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import structhash as sh
from checks import assert_all_distinct, assert_differ, assert_refused, assert_same
from mlir_frontends import IREE, JAXLIB, MODULES, XDSL, each
from structhash import _core
from structhash.adapters.mlir import OperationMismatch
from structhash.adapters.mlir._bindings import COMMUTATIVE
from structhash.adapters.mlir._packages import package_of
from xdsl.dialects import arith, builtin, test
from xdsl.ir import Block, Data, Region
from xdsl.irdl import irdl_attr_definition

everywhere = pytest.mark.parametrize(**each(XDSL, IREE, JAXLIB))
in_bindings = pytest.mark.parametrize(**each(IREE, JAXLIB))

NAMES = {"ignore": {"name"}}
MAPPED = {"map_free_vars": True}


@pytest.fixture(autouse=True)
def free_modules():
    yield
    MODULES.clear()


def function(body, name="f", kind="i32"):
    return f"func.func @{name}(%a: {kind}, %b: {kind}) -> {kind} {{\n{body}\nreturn %r : {kind}\n}}"


def holding(attribute, rest=""):
    return f'"x.op"() {{v = {attribute}}} : () -> ()\n{rest}'


def resource(key, digits):
    return f'{{-# dialect_resources: {{builtin: {{{key}: "0x04000000{digits}"}}}} #-}}'


def parsed(mlir, *texts):
    return [mlir.parse(text) for text in texts]


def assert_texts_distinct(mlir, texts):
    assert_all_distinct(lambda: parsed(mlir, *texts))


def test_the_two_packages_take_different_routes():
    exports = [
        package_of(mlir.ir.Operation).function_address("mlirOperationStructuralHashValue")
        for mlir in (IREE, JAXLIB)
    ]
    assert [address is not None for address in exports] == [True, False]


@everywhere
def test_values_and_blocks_rename(mlir):
    text = function("cf.br ^x(%a : i32)\n^x(%c: i32):\n%r = arith.subi %c, %b : i32")
    renamed = text.replace("%a", "%p").replace("%c", "%a").replace("^x", "^y")
    assert_same(*parsed(mlir, text, renamed))


@everywhere
def test_each_part_of_an_operation_counts(mlir):
    def program(op='"x.a"(%0, %1)', properties="", region="", attributes="", result="i32"):
        values = '%0:2 = "x.v"() : () -> (i32, i32)\n'
        op = op.replace("%0", "%0#0").replace("%1", "%0#1")
        return f"{values}%r = {op} {properties} {region} {attributes} : (i32, i32) -> {result}"

    changes = [
        {},
        {"op": '"x.b"(%0, %1)'},
        {"op": '"x.a"(%1, %0)'},
        {"op": '"x.a"(%0, %0)'},
        {"result": "i64"},
        {"result": "tensor<i32>"},
        {"properties": "<{k = 1}>"},
        {"properties": "<{k = 2}>"},
        {"attributes": "{k = 1}"},
        {"attributes": "{j = 1}"},
        {"attributes": "{k = 1 : i32}"},
        {"attributes": '{k = "1"}'},
        {"attributes": "{k = [1]}"},
        {"attributes": "{k = {k = 1}}"},
        {"attributes": "{k = {j = 1}}"},
        {"attributes": "{k = 0.0}"},
        {"attributes": "{k = -0.0}"},
        {"attributes": "{k = i32}"},
        {"attributes": '{k = "i32"}'},
        {"attributes": "{k = @i32}"},
        {"attributes": "{k = array<i8: 1>}"},
        {"attributes": "{k = array<bf16: 1.0>}"},
        {"attributes": "{k = array<bf16: 2.0>}"},
        {"attributes": "{k = [array<bf16: 2.0>]}"},
        {"attributes": "{k = #x.y<1>}"},
        {"attributes": "{k = #x.y<2>}"},
        {"attributes": "{k = affine_map<(d0) -> (d0 + 1)>}"},
        {"attributes": "{k = affine_map<(d0) -> (d0 + 2)>}"},
        {"attributes": '{sym_name = "s"}'},
        {"attributes": '{sym_name = "t"}'},
        {"properties": '<{sym_name = "s"}>'},
        {"region": "({})"},
        {"region": "({}, {})"},
        {"region": "({^b(%x: i32):})"},
        {"region": "({^b(%x: i64):})"},
    ]
    assert_texts_distinct(mlir, [program(**change) for change in changes])


@everywhere
def test_forward_references_and_back_edges(mlir):
    graph = '%0 = "x.a"(%1) : (i32) -> i32\n%1 = "x.a"(%0) : (i32) -> i32'
    loop = '"x.f"() ({^a: "x.br"()[^b] : () -> () ^b: "x.br"()[^c] : () -> () ^c: "x.br"()[^b] : () -> ()}) : () -> ()'  # noqa: E501
    texts = [graph, graph.replace("(%1)", "(%0)"), loop, loop.replace("[^c]", "[^b]")]
    assert_texts_distinct(mlir, texts)


@everywhere
def test_properties_that_no_getter_shows_count(mlir):
    flags = ["", "overflow<nsw>", "overflow<nuw>"]
    texts = [function(f"%r = llvm.add %a, %b {flag} : i32") for flag in flags]
    assert_texts_distinct(mlir, texts)
    assert_same(*parsed(mlir, *texts[:2]), ignore={"properties"})
    assert_differ(*parsed(mlir, *texts[:2]), ignore={"attributes"})


@everywhere
def test_flags(mlir):
    def adding(operands="%a, %b", extra="", at=1):
        return mlir.find(
            function(f'%r = arith.addi {operands} {extra} : i32 loc("f":{at}:1)'), "arith.addi"
        )[0]

    changed = {
        "attributes": {"extra": "{x.k = 1}"},
        "properties": {"extra": "overflow<nsw>"},
    }
    for flag in changed:
        for table, change in changed.items():
            check = assert_same if table == flag else assert_differ
            check(adding(), adding(**change), ignore={flag}, **MAPPED)
    assert_same(adding(), adding(at=2), **MAPPED)
    assert_same(adding(), adding(), include={"location"}, **MAPPED)
    assert_differ(adding(), adding(at=2), include={"location"}, **MAPPED)


@everywhere
def test_ignoring_attributes_keeps_the_name_of_an_unregistered_operation(mlir):
    assert_differ(*parsed(mlir, '"x.a"() : () -> ()', '"x.b"() : () -> ()'), ignore={"attributes"})


@everywhere
def test_an_argument_has_a_location(mlir):
    texts = [
        f'"x.f"() ({{^b(%x: i32 loc("f":{line}:1)):}}) : () -> () loc(unknown)' for line in "12"
    ]
    a, b = (mlir.find(text, "x.f")[0] for text in texts)
    assert_same(a, b)
    assert_differ(a, b, include={"location"})


@everywhere
@pytest.mark.parametrize(("opcode", "commutes"), [("addi", True), ("subi", False)])
def test_commutative_operands(mlir, opcode, commutes):
    texts = [function(f"%r = arith.{opcode} {operands} : i32") for operands in ("%a, %b", "%b, %a")]
    assert_differ(*parsed(mlir, *texts))
    (assert_same if commutes else assert_differ)(*parsed(mlir, *texts), commutative=True)


@pytest.mark.parametrize(**each(XDSL, IREE))
def test_the_shift_of_a_tosa_multiply_does_not_commute(mlir):
    byte = "tensor<1xi8>"
    texts = [
        f"func.func @f(%a: {byte}, %b: {byte}, %c: {byte}) {{\n"
        f'"tosa.mul"({operands}) : ({byte}, {byte}, {byte}) -> tensor<1xi32>\nreturn }}'
        for operands in ("%a, %b, %c", "%a, %c, %b")
    ]
    assert_differ(*parsed(mlir, *texts), commutative=True)


def test_only_what_commutes_is_marked():
    def commutes(mlir, opcode, kind, results):
        texts = [
            f'func.func @f(%a: {kind}, %b: {kind}) {{\n"{opcode}"({operands}) : ({kind}, {kind}) -> ({results})\nreturn }}'  # noqa: E501
            for operands in ("%a, %b", "%b, %a")
        ]
        return sh.structural_equal(*parsed(mlir, *texts), commutative=True)

    for opcode in COMMUTATIVE:
        kind = "f32" if opcode.endswith("f") else "i32"
        second = {"addui_extended": ", i1", "mulsi_extended": ", i32", "mului_extended": ", i32"}
        results = kind + second.get(opcode.removeprefix("arith."), "")
        assert commutes(IREE, opcode, kind, results), opcode
    assert not commutes(XDSL, "bigint.sub", "!bigint.bigint", "!bigint.bigint")
    assert not commutes(XDSL, "x.unregistered", "i32", "i32")


@everywhere
def test_a_lone_operation_has_free_operands_and_its_own_results(mlir):
    body = "%x = arith.subi %a, %b : i32\n%y = arith.subi %a, %b : i32\n"
    body += "%z = arith.subi %b, %a : i32\n%r = arith.subi %a, %a : i32"
    operations = mlir.find(function(body), "arith.subi")
    assert sh.dedup(operations) == [0, 0, 2, 3]
    assert sh.dedup(operations, **MAPPED) == [0, 0, 0, 3]
    assert sh.free_vars(operations[2]) == list(operations[2].operands)
    with pytest.raises(ValueError, match="free"):
        sh.fingerprint(operations[0])


@everywhere
def test_a_lone_branch_has_free_targets(mlir):
    text = '"x.f"() ({"x.br"()[^b] : () -> () ^b: "x.br"()[^c] : () -> () ^c: "x.br"()[^b] : () -> ()}) : () -> ()'  # noqa: E501
    branches = mlir.find(text, "x.br")
    assert sh.dedup(branches) == [0, 1, 0]
    assert sh.free_vars(branches[0]) == [branches[0].successors[0]]


def test_xdsl_keeps_the_values_that_a_key_captures():
    text = function("%r = arith.subi %a, %b : i32")
    seen = sh.DedupSet()
    keys = [sh.StructuralKey(XDSL.find(text, "arith.subi")[0]) for _ in range(20)]
    gc.collect()
    for key in keys:
        seen.add(key)
    assert len(seen) == 20


@in_bindings
def test_the_bindings_cannot_keep_the_values_that_a_key_captures(mlir):
    [operation] = mlir.find(function("%r = arith.subi %a, %b : i32"), "arith.subi")
    for keep in (sh.StructuralKey, sh.DedupSet().add):
        with pytest.raises(TypeError, match="map_free_vars"):
            keep(operation)
    assert operation in sh.DedupSet([operation], **MAPPED)


def calling(callee, name="f"):
    return function(f"%r = func.call @{callee}(%a, %b) : (i32, i32) -> i32", name) + "\n"


def computing(opcode, name="g"):
    return function(f"%r = arith.{opcode} %a, %b : i32", name) + "\n"


def first_function(mlir, text):
    return mlir.find(text, "func.func")[0]


@everywhere
def test_an_outside_symbol_stands_for_its_definition(mlir):
    def caller(opcode, callee="g"):
        return first_function(
            mlir, calling(callee) + calling("leaf", callee) + computing(opcode, "leaf")
        )

    assert_differ(caller("addi"), caller("subi"))
    assert_differ(caller("addi"), caller("subi"), **MAPPED)
    assert_differ(caller("addi"), caller("addi"))
    assert_same(caller("addi"), caller("addi", "h"), **MAPPED)
    assert_same(caller("addi"), caller("addi", '"a \\22b"'), **MAPPED)
    assert_differ(caller("addi", '"a \\22b"'), caller("subi", '"a \\22b"'), **MAPPED)
    f, g, leaf = mlir.find(
        calling("g") + calling("leaf", "g") + computing("addi", "leaf"), "func.func"
    )
    assert sh.free_vars(f) == [g, leaf]


@everywhere
def test_a_declaration_is_known_by_its_name(mlir):
    sin, cos = (
        first_function(mlir, calling(name) + f"func.func private @{name}(i32, i32) -> i32")
        for name in ("sin", "cos")
    )
    assert_differ(sin, cos, **MAPPED, **NAMES)


@everywhere
@pytest.mark.parametrize(
    "use",
    [
        "{v = [{k = @g}]} : () -> ()",
        "{v = #x.y<@g>} : () -> ()",
        "<{v = @g}> : () -> ()",
        ": () -> !x.t<@g>",
    ],
)
def test_a_symbol_is_found_wherever_it_is(mlir, use):
    a, b, c = (
        mlir.find(f'"x.op"() {use}\n{computing(op)}', "x.op")[0] for op in ("addi", "addi", "subi")
    )
    assert_same(a, b, **MAPPED)
    assert_differ(a, c, **MAPPED)


@everywhere
def test_a_string_is_no_symbol(mlir):
    text = holding('"@g dense_resource< distinct[0]"')
    assert_same(*(mlir.find(text + computing(op), "x.op")[0] for op in ("addi", "subi")))


@everywhere
def test_a_key_holds_the_definitions_as_they_were(mlir):
    f, g = mlir.find(calling("g") + computing("subi"), "func.func")
    key = sh.StructuralKey(f)
    assert sh.structural_equal(key, f)
    subtraction = mlir.walk(g)[1]
    subtraction.operands[0] = subtraction.operands[1]
    assert not sh.structural_equal(key, f)


@everywhere
def test_functions_that_are_equal_but_for_their_names(mlir):
    text = computing("addi", "a") + computing("addi", "b") + computing("subi", "c")
    text += calling("d", "d") + calling("e", "e") + calling("a", "p") + calling("a", "q")
    functions = mlir.find(text + calling("b", "r"), "func.func")
    assert sh.dedup(functions) == list(range(8))
    assert sh.dedup(functions, **NAMES) == [0, 0, 2, 3, 3, 5, 5, 7]
    assert sh.dedup(functions, **NAMES, **MAPPED) == [0, 0, 2, 3, 3, 5, 5, 5]


@everywhere
def test_mutual_recursion(mlir):
    def cycle(last):
        return first_function(mlir, calling("g") + calling("h", "g") + calling(last, "h"))

    assert_same(cycle("g"), cycle("g"), **MAPPED)
    assert_same(cycle("f"), cycle("f"), **MAPPED)
    assert_differ(cycle("g"), cycle("h"), **MAPPED)


@everywhere
@pytest.mark.parametrize(
    "layout",
    [
        "{use}{inner}",
        "{use}module @m {{ {inner} }}",
        "module attributes {{x.v = @a}} {{ {inner} }}",
    ],
)
def test_references_follow_definitions_when_names_are_ignored(mlir, layout):
    def module(first, second, used):
        inner = computing("addi", first) + computing("subi", second)
        use = holding(f"@m::@{used}" if "@m" in layout else f"@{used}")
        return mlir.parse(layout.replace("@a", f"@{used}").format(use=use, inner=inner))

    assert_differ(module("a", "b", "a"), module("c", "d", "c"))
    assert_same(module("a", "b", "a"), module("c", "d", "c"), **NAMES)
    assert_differ(module("a", "b", "a"), module("b", "a", "a"), **NAMES)


@everywhere
def test_an_operation_with_two_regions_is_no_table(mlir):
    definitions = '"x.d"() {sym_name = "a"} : () -> () "x.d"() {sym_name = "b"} : () -> ()'
    texts = [f'"x.t"() ({{{definitions}}}, {{{holding(f"@{name}")}}}) : () -> ()' for name in "ab"]
    assert_texts_distinct(mlir, texts)
    assert_differ(*parsed(mlir, *texts), **MAPPED)


@everywhere
def test_the_nearest_table_decides(mlir):
    def inner(opcode, outer):
        text = f"module {{ {calling('g')} {computing(opcode)} }}\n{computing(outer)}"
        return first_function(mlir, text)

    assert_same(inner("addi", "addi"), inner("addi", "subi"), **MAPPED)
    assert_differ(inner("addi", "addi"), inner("subi", "addi"), **MAPPED)


ELEMENT_BITS = {
    **{"i1": 1, "i4": 4, "ui8": 8, "si16": 16, "i32": 32, "index": 64},
    **{"f16": 16, "bf16": 16, "f32": 32, "f64": 64, "f8E4M3FN": 8, "f8E5M2": 8, "f4E2M1FN": 4},
    **{"f8E8M0FNU": 8, "complex<f32>": 64},
}
ONLY_IN_MLIR = {"i24": 24, "i128": 128, "f80": 80, "f128": 128, "tf32": 19, "complex<i8>": 16}


def dense(element, data, count):
    return f'dense<"0x{data.hex()}"> : tensor<{count}x{element}>'


@everywhere
@pytest.mark.parametrize("count", [1, 3, 300])
def test_every_bit_of_a_constant_counts(mlir, count):
    for element, bits in (ELEMENT_BITS if mlir is XDSL else ELEMENT_BITS | ONLY_IN_MLIR).items():
        # Every exponent bit is set, so that the floats are NaNs that differ in payload.
        size, ones = -(-bits // 8), (1 << bits) - 1
        values = [
            ones,
            *(ones ^ (1 << bit) for bit in range(bits) if (element, bit) != ("f80", 63)),
        ]
        others = (count - 1) * ones.to_bytes(size, "little")
        lines = [
            holding(dense(element, others + v.to_bytes(size, "little"), count)) for v in values
        ]
        operations = [op for _ in "ab" for op in mlir.find("".join(lines), "x.op")]
        assert sh.dedup(operations) == 2 * list(range(len(values))), element
        if mlir is not JAXLIB or element not in ("f80", "f128"):  # Those may be read as text.
            assert set(sh.dedup(operations, skip_tensor_content=True)) == {0}, element


@everywhere
def test_floats_that_a_double_would_round_together(mlir):
    splats = [dense("f32", struct.pack("<I", bits), 1) for bits in (0x15AE43FD, 0x15AE43FE)]
    assert_differ(*parsed(mlir, *map(holding, splats)))


@everywhere
def test_how_a_constant_is_stored_is_invisible(mlir):
    data = struct.pack("<2f", 1.5, 1.5)
    splat, *others = parsed(
        mlir,
        holding("dense<1.5> : tensor<2xf32>"),
        holding(dense("f32", data, 2)),
        holding("dense_resource<one> : tensor<2xf32>", resource("one", data.hex())),
        holding("dense_resource<two> : tensor<2xf32>", resource("two", data.hex())),
    )
    for other in others:
        assert_same(splat, other)
    for element, listed, padded in [("i4", "-1, 2", "0ff2"), ("i1", "true, false", "0200")]:
        texts = f"dense<[{listed}]> : tensor<2x{element}>", dense(element, bytes.fromhex(padded), 2)
        assert_same(*parsed(mlir, *map(holding, texts)))


@everywhere
def test_constants_differ_in_type_and_shape(mlir):
    types = ["tensor<4xi8>", "tensor<4xui8>", "tensor<2x2xi8>", "vector<4xi8>", "tensor<i8>"]
    constants = [*(f"dense<0> : {one}" for one in types), "dense<> : tensor<0xi8>"]
    assert_texts_distinct(mlir, [holding(constant) for constant in constants])


@everywhere
def test_one_resource_key_may_hold_different_bytes(mlir):
    use = "dense_resource<w> : tensor<2xbf16>"
    blobs = ["01020304", "01020305", "0102"]
    assert_texts_distinct(mlir, [holding(use, resource("w", digits)) for digits in blobs])


@everywhere
@pytest.mark.parametrize("key", ["absent", "__elided__"])
def test_a_resource_without_data_is_refused(mlir, key):
    text = holding(f"dense_resource<{key}> : tensor<2xi8>")
    assert_refused(lambda: mlir.parse(text), TypeError, key, "missing")
    assert_same(*parsed(mlir, text, text), ignore={"attributes"})


@in_bindings
def test_a_splat_is_not_expanded(mlir):
    texts = [holding(f"dense<{value}> : tensor<1000000x1000000xf32>") for value in ("0.0", "-0.0")]
    assert sh.dedup(parsed(mlir, *texts, *texts)) == [0, 1, 0, 1]


@in_bindings
def test_attributes_that_only_mlir_parses(mlir):
    attributes = [
        'dense<["a", "b"]> : tensor<2x!x.s>',
        'dense<["a", "c"]> : tensor<2x!x.s>',
        "sparse<[[0]], [1.0]> : tensor<2xf32>",
        "sparse<[[1]], [1.0]> : tensor<2xf32>",
        "0x7F800001 : f32",
        "0x7FC00001 : f32",
        "[distinct[0]<1>, distinct[0]<1>]",
        "[distinct[0]<1>, distinct[1]<1>]",
        "[distinct[0]<1>, distinct[1]<2>]",
        "[dense<(1.0, 2.0)> : tensor<2xcomplex<f32>>]",
        "[dense<(1.0, 3.0)> : tensor<2xcomplex<f32>>]",
    ]
    assert_texts_distinct(mlir, [holding(attribute) for attribute in attributes])


@in_bindings
@pytest.mark.parametrize("hidden", ["distinct[0]<1>", "dense_resource<r> : tensor<1xi8>"])
def test_what_prints_only_as_a_key_is_refused(mlir, hidden):
    text = holding(f"tensor<1xi8, [{hidden}]>", resource("r", "01"))
    assert_refused(lambda: mlir.parse(text), TypeError, "only as a key", hidden[:8])


@in_bindings
def test_a_property_and_an_attribute_of_one_name_are_refused(mlir):
    text = '"x.op"() <{k = 1}> {k = 2} : () -> ()'
    assert_refused(lambda: mlir.parse(text), TypeError, "x.op", "of one name")


def test_a_resource_that_aliases_an_array_is_read_each_time():
    weights, context = np.zeros(1024, np.float32), IREE.context()
    module = IREE.parse(holding(0), context)
    shaped = IREE.ir.Type.parse("tensor<1024xf32>", context)
    IREE.walk(module)[1].attributes["v"] = IREE.ir.DenseResourceElementsAttr.get_from_buffer(
        weights, "w", shaped, context=context
    )
    key = sh.StructuralKey(module)
    assert sh.structural_equal(key, module)
    weights[-1] = 1
    assert sh.first_mismatch(key, module).index == (1023,)


def test_the_packages_agree_with_each_other_and_not_with_xdsl():
    text = computing("addi") + holding("[dense<[1.0, 2.0]> : tensor<2xbf16>, @g]")
    text += holding("dense<(1.0, 2.0)> : tensor<2xcomplex<f32>>")
    assert_same(IREE.parse(text), JAXLIB.parse(text))
    assert_differ(IREE.parse('"x.a"() {v = i32} : () -> ()'), XDSL.parse(holding('"i32"')))


@in_bindings
def test_modules_and_views_are_their_operations(mlir):
    module = mlir.ir.Module.parse(computing("addi"), mlir.context())
    before, view = str(module), module.body.operations[0]
    assert_same(module, module.operation)
    assert_same(view, view.operation)
    assert_same(view, view.operation.clone(ip=False))
    assert str(module) == before
    assert module.operation.verify()


@everywhere
def test_operations_go_wherever_values_go(mlir):
    @sh.node
    class Kernel:
        body: object

    def make(opcode="addi"):
        return mlir.parse(computing(opcode))

    module = make()
    assert Kernel(module).body is module
    assert sh.StructuralKey(module).value is module
    assert_same({"k": [Kernel(make()), make()]}, {"k": [Kernel(make()), make()]})
    assert_differ(Kernel(make()), Kernel(make("subi")))
    swapped = mlir.parse(computing("addi").replace("addi %a, %b", "addi %b, %a"))
    assert_same(Kernel(module), Kernel(swapped), commutative=True)


@everywhere
def test_a_key_outlives_its_module_and_nothing_leaks(mlir):
    text = calling("g") + calling("f", "g") + holding(dense("i8", bytes(range(256)) * 8, 2048))
    sh.structural_hash(
        mlir.parse(text + holding("dense_resource<r> : tensor<1xi8>", resource("r", "00")))
    )
    gc.collect()  # What was learned of each class is kept for good.
    before = _core.usage()["cells"]
    keys = sh.DedupSet(mlir.find(text, "func.func") + mlir.find(text, "x.op"), **MAPPED)
    MODULES.clear()
    gc.collect()
    assert all(op in keys for op in mlir.find(text, "x.op") + mlir.find(text, "func.func"))
    del keys
    with pytest.raises(TypeError):
        sh.structural_hash(mlir.parse(text + holding("dense_resource<none> : tensor<1xi8>")))
    gc.collect()
    assert _core.usage()["cells"] == before


@everywhere
@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("addi", "subi", ["the operations differ", "arith.addi", "arith.subi"]),
        ("%c, %b", "%c, %a", ["operand 1 is another value", "arith.addi", '"m.py":7:3']),
        ("x.k = 1", "x.k = 2", ["the attribute x.k differs", "x.k = 1", "x.k = 2"]),
        ("x.k = 1", "x.j = 1", ["they have different attributes", "x.k", "x.j"]),
        ("[5, 6]", "[5, 9]", ["property value differs", "index (1,)", "is 6", "is 9"]),
        ("() -> f32", "() -> f64", ["the types of result 0 differ", "f32", "f64"]),
        ("@f", "@g", ["the symbol names differ", "func.func"]),
        ('"x.op"() : () -> f32', "", ["block 0 in region 0 has other operations", "func.func"]),
    ],
)
@pytest.mark.parametrize("options", [{}, {"commutative": False, "ignore": {"hint"}}])
def test_a_mismatch_reads_as_mlir(mlir, old, new, words, options):
    body = '"x.op"() : () -> f32\n%c = arith.constant dense<[5, 6]> : tensor<2xi32>\n'
    body += '%r = arith.addi %c, %b {x.k = 1} : tensor<2xi32> loc("m.py":7:3)'
    text = function(body, kind="tensor<2xi32>")
    a, b = parsed(mlir, text, text.replace(old, new))
    mismatch = sh.first_mismatch([a], [b], **options)
    assert isinstance(mismatch, OperationMismatch)
    assert mismatch.operations[0] in mlir.walk(a)
    assert mismatch.operations[1] in mlir.walk(b)
    for word in words:
        assert word in str(mismatch)


@everywhere
def test_reading_leaves_no_use_behind(mlir):
    a, b = (mlir.find(computing(opcode), f"arith.{opcode}")[0] for opcode in ("addi", "subi"))
    assert sh.first_mismatch(a, b, commutative=True) is not None
    assert [len(list(operand.uses)) for operand in a.operands] == [1, 1]


@everywhere
def test_a_key_made_with_options_can_be_shown(mlir):
    a, b = parsed(mlir, computing("subi"), computing("subi").replace("subi %a", "subi %b"))
    key = sh.StructuralKey(a, **NAMES)
    assert key.value is a
    assert "operands[0]" in str(sh.first_mismatch(key, b))


@everywhere
def test_a_mismatch_follows_a_call(mlir):
    a, b = (first_function(mlir, calling("g") + computing(op)) for op in ("addi", "subi"))
    mismatch = sh.first_mismatch(a, b, **MAPPED)
    assert [op.name for op in mismatch.operations] == ["arith.addi", "arith.subi"]
    assert '["callee"]' in mismatch.path


def test_xdsl_depth_is_limited_only_by_memory():
    def nested(leaf):
        attribute, operation = builtin.IntAttr(leaf), test.TestOp()
        for _ in range(10_000):
            attribute = builtin.ArrayAttr([attribute, attribute])
            operation = test.TestOp(regions=[Region(Block([operation]))])
        operation.attributes["v"] = attribute
        return operation

    assert sh.dedup([nested(1), nested(True), nested(2)]) == [0, 0, 2]


def test_a_long_chain_of_calls():
    chain = "".join(calling(f"f{index + 1}", f"f{index}") for index in range(10_000))
    a, b = (first_function(IREE, chain + computing(op, "f10000")) for op in ("addi", "subi"))
    assert sh.dedup([a, b, a], **MAPPED) == [0, 1, 0]


def test_what_xdsl_holds_and_cannot_be_read_is_refused():
    @irdl_attr_definition
    class Anything(Data[object]):
        name = "x.anything"
        parse_parameter = print_parameter = None

    @dataclasses.dataclass(frozen=True)
    class Pair:
        first: int
        second: object

    def holder(value):
        return test.TestOp(attributes={"v": Anything(value)})

    assert_all_distinct(
        lambda: [holder(value) for value in (None, True, 1, 1.0, Pair(1, 2), Pair(1, 3))]
    )
    assert_refused(
        lambda: holder(Pair(1, object())), TypeError, "builtins.object", "xDSL attribute"
    )

    def with_erased_operand():
        constant = arith.ConstantOp.from_int_and_width(1, 32)
        user = test.TestOp([constant])
        constant.erase(safe_erase=False)
        return user

    assert_refused(with_erased_operand, TypeError, "erased")


def test_fingerprints_are_the_same_in_another_process():
    text = computing("addi") + holding("[dense<[1, 2]> : tensor<2xi4>, @g]")
    script = (
        "import pickle, sys, structhash as sh\n"
        "assert not {'xdsl', 'iree', 'jaxlib'} & set(sys.modules)\n"
        "from mlir_frontends import XDSL, IREE\n"
        f"prints = [sh.fingerprint(m.parse({text!r})) for m in (XDSL, IREE)]\n"
        "sys.stdout.buffer.write(pickle.dumps(prints))"
    )
    command = [sys.executable, "-c", script]
    output = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, check=True)
    assert pickle.loads(output.stdout) == [sh.fingerprint(m.parse(text)) for m in (XDSL, IREE)]
