"""SSA nodes: scopes, symbols, the equivalence flags, the builder and the printer."""

import dataclasses
import itertools
import pickle
import random
import textwrap

import numpy as np
import pytest
import structhash as sh
from checks import assert_all_distinct, assert_differ, assert_same
from iree.compiler import ir
from structhash.ir import ssa
from structhash.ir.ssa import Builder, Module, Value


def one_operation(order=(0, 1), **fields):
    b = Builder("i32", "i32")
    b.ret(b.value("add", *(b.arguments[index] for index in order), **fields))
    return b.function("f")


def operation_changes(x, y, label):
    return {
        "opcode": ["sub"],
        "operands": [(y, x), (x, x), (x,)],
        "results": [(), (Value("i64"),), (Value("i32"), Value("i32"))],
        "properties": [{"k": 1}, {"k": 2}, {"l": 1}],
        "attributes": [{"k": 1}, {"k": 1.0}],
        "regions": [[ssa.Region()], [ssa.Region(graph=True)], [ssa.Region([ssa.Block()])]],
        "successors": [[label]],
        "effects": [ssa.PURE, *(1 << bit for bit in range(6)), ssa.READS | ssa.WRITES],
        "in_place": [[x], [y]],
        "commutative": [True],
        "terminator": [True],
        "isolated": [True],
        "symbol": [ssa.Symbol()],
        "name": ["g"],
    }


def compared_fields(cls):
    return {field.name for field in dataclasses.fields(cls)} - {"location"}


def test_each_field_of_an_operation_counts():
    def regions():
        x, y, label = Value("i32"), Value("i32"), ssa.Label()
        base, changes = ssa.Operation("add", [x, y], [Value("i32")]), operation_changes(x, y, label)
        assert set(changes) == compared_fields(ssa.Operation)
        changed = [sh.replace(base, **{k: v}) for k, values in changes.items() for v in values]
        return [ssa.Region([ssa.Block([x, y], [op], label)]) for op in [base, *changed]]

    assert_all_distinct(regions)


def test_each_field_of_a_definition_counts():
    def definitions():
        shared = {"name": "g", "exported": False, "attributes": {"k": 1}}
        function = shared | {"type": ssa.FunctionType(["i32"]), "body": ssa.Region()}
        function |= {"effects": ssa.PURE, "properties": {"k": 1}}
        data = shared | {"type": "i64", "value": np.int32([1]), "mutable": True}
        made = [Module.of(), Module.of(name="m"), Module.of(attributes={"k": 1})]
        for base, changes in [
            (ssa.Function("f", ssa.FunctionType()), function),
            (ssa.Global("f", "i32"), data),
        ]:
            assert set(changes) == compared_fields(base) - {"symbol"}
            made += [
                base,
                Module.of(base),
                *(sh.replace(base, **{k: v}) for k, v in changes.items()),
            ]
        return made

    assert_all_distinct(definitions)


FLAGS = {
    "attributes": {"ignore": {"attributes"}},
    "properties": {"ignore": {"properties"}},
    "location": {"include": {"location"}},
}


@pytest.mark.parametrize("changed", FLAGS)
@pytest.mark.parametrize("flag", [None, *FLAGS])
def test_each_flag_affects_its_own_field_alone(changed, flag):
    a, b = (one_operation(**{changed: {"k": value}}) for value in (1, 2))
    is_equal = (flag == changed) != (changed == "location")
    (assert_same if is_equal else assert_differ)(a, b, **FLAGS.get(flag, {}))


def test_only_marked_operands_commute_and_only_when_asked():
    for marked, asked in itertools.product([False, True], repeat=2):
        a, b = (one_operation(order, commutative=marked) for order in [(0, 1), (1, 0)])
        (assert_same if marked and asked else assert_differ)(a, b, commutative=asked)
    assert_differ(*(one_operation(o, commutative=True) for o in [(0, 1), (0, 0)]), commutative=True)


def test_the_operand_that_is_changed_in_place_does_not_commute():
    def accumulate(step):
        b = Builder("buffer", "buffer")
        operands = b.arguments[::step]
        b.op("add_", *operands, in_place=operands[:1], commutative=True)
        return b.region()

    assert_differ(accumulate(1), accumulate(-1), commutative=True)


def random_program(dice):
    """Short enough that two are often equal under some flags."""
    return [
        (
            dice.choice(["addi", "addi", "subi"]),
            *dice.sample(range(defined), 2),
            *(dice.random() < 0.15 for _ in FLAGS),
        )
        for defined in (2, 3)
    ]


def in_both_forms(program, context):
    b, lines = Builder("i32", "i32"), ["func.func @f(%0: i32 loc(unknown), %1: i32 loc(unknown)) {"]
    values = list(b.arguments)
    for opcode, x, y, tagged, no_wrap, placed in program:
        tag, overflow = "{tag}" * tagged, "overflow<nsw>" * no_wrap
        place = '"here"' if placed else "unknown"
        lines.append(
            f"%{len(values)} = arith.{opcode} %{x}, %{y} {overflow} {tag} : i32 loc({place})"
        )
        fields = {"attributes": {"tag": tagged}, "properties": {"nsw": no_wrap}, "location": place}
        values.append(b.value(opcode, values[x], values[y], commutative=opcode == "addi", **fields))
    text = "\n".join(["module {", *lines, "return loc(unknown) } loc(unknown) } loc(unknown)"])
    return b.function("f"), ir.Module.parse(text, context)


@pytest.mark.parametrize("bits", range(16))
def test_verdicts_are_mlirs_under_every_combination_of_flags(bits):
    flags, known = ir.OperationEquivalenceFlags(bits), ir.OperationEquivalenceFlags
    ignored = {"attributes": known.IGNORE_DISCARDABLE_ATTRS, "properties": known.IGNORE_PROPERTIES}
    options = {
        "ignore": {name for name, flag in ignored.items() if flags & flag},
        "include": set() if flags & known.IGNORE_LOCATIONS else {"location"},
        "commutative": not flags & known.IGNORE_COMMUTATIVITY,
    }
    dice, context = random.Random(bits), ir.Context()
    programs = [in_both_forms(random_program(dice), context) for _ in range(100)]
    theirs = [
        next(
            index
            for index, (_, earlier) in enumerate(programs)
            if module.operation.is_structurally_equivalent(earlier.operation, flags)
        )
        for _, module in programs
    ]
    assert sh.dedup([function for function, _ in programs], **options) == theirs
    assert 5 < len(set(theirs)) < len(programs)


def counting_loop(back_edge="loop", use_early=True):
    """The exit block is written first, so it uses a value before its definition."""
    b = Builder(Value("i32", "n"))
    done, loop = b.block(hint="done"), b.block("i32", hint="loop")
    following = Value("i32", "next")
    b.end("br", b.constant(0, "i32"), to=[loop])
    b.switch_to(done)
    b.ret(following if use_early else b.arguments[0])
    (i,) = b.switch_to(loop)
    b.value("increment", i, type=following, effects=ssa.PURE)
    more = b.value("less", following, *b.arguments, type="i1", effects=ssa.PURE)
    b.end("cond_br", more, following, to=[loop, done] if back_edge == "loop" else [done, loop])
    return b.function("count")


def test_forward_references_and_back_edges_rename():
    assert_all_distinct(
        lambda: [counting_loop(), counting_loop("done"), counting_loop(use_early=False)]
    )
    assert pickle.loads(pickle.dumps(counting_loop())) == counting_loop()


def test_a_graph_region_may_have_cycles():
    def circuit(wiring):
        b, wires = Builder(), [Value("i1"), Value("i1")]
        for wire, source in zip(wires, wiring, strict=True):
            b.value("not", wires[source], type=wire)
        return b.region(graph=True)

    assert_all_distinct(lambda: list(map(circuit, itertools.product(range(2), repeat=2))))


def test_a_nested_region_captures_and_keeps_its_own_values():
    def nest(pick):
        outer, inner = Builder("i32", "i32"), Builder("i32")
        inner.end("yield", [*outer.arguments, *inner.arguments][pick])
        outer.ret(*outer.op("loop", results=["i32", "i32"], regions=[inner.region()]))
        return outer.function("f")

    assert_all_distinct(lambda: list(map(nest, range(3))))
    outer, inner = Builder(), Builder(Value("i32", "private"))
    outer.op("loop", regions=[inner.region()])
    outer.ret(*inner.arguments)
    with pytest.raises(ValueError, match=r"private.*not defined"):
        outer.function("f")


def returning(constant, name="g"):
    b = Builder()
    b.ret(b.constant(constant))
    return b.function(name)


def calling(callee, name="f", b=None):
    b = b or Builder()
    b.ret(*b.call(callee or b.symbol, results=["i32"]))
    return b.function(name)


def test_constants_compare_by_their_bits():
    dense = np.zeros((2, 3), np.float32)
    assert_same(returning(dense), returning(ssa.splat(0.0, (2, 3), np.float32)))
    assert_all_distinct(lambda: [returning(x) for x in (dense, -dense, dense.T, dense.view("i4"))])
    huge = [returning(ssa.splat(x, (1 << 20, 1 << 20))) for x in (1.0, 1.0, 2.0)]
    assert huge[0] == huge[1] != huge[2]


def test_a_symbol_stands_for_its_definition():
    def module(value):
        callee = returning(np.int32(value))
        return Module.of(calling(callee), callee)

    one, same, two = module(1), module(1), module(2)
    assert_same(one, same)
    assert_differ(one, two)
    assert one["f"] != two["f"]
    assert one["f"] == calling(one["g"])
    assert sh.free_vars(one["f"]) == [one["g"].symbol]
    assert pickle.loads(pickle.dumps(one)) == one
    with pytest.raises(KeyError):
        one["h"]


def test_names_count_unless_ignored_and_recursive_twins_are_equal():
    first, second = calling(None, "first"), calling(None, "second")
    assert_differ(first, second)
    assert_same(first, second, ignore={"name"})
    assert not sh.structural_equal(first, calling(second, "first"), ignore={"name"})


def test_functions_may_call_each_other_in_any_pattern():
    def module(callees):
        builders = Builder(), Builder()
        plan = zip(callees, "fg", builders, strict=True)
        return Module.of(*(calling(builders[callee].symbol, name, b) for callee, name, b in plan))

    assert_all_distinct(lambda: list(map(module, itertools.product(range(2), repeat=2))))


def test_a_module_refuses_symbols_that_are_not_its_definitions():
    f, g = calling(None), calling(None, "g")
    with pytest.raises(ValueError, match=r"Module\.of"):
        sh.replace(Module.of(f, g), definitions=[g, f])
    with pytest.raises(ValueError, match="same symbol"):
        Module.of(f, sh.replace(f, name="g"))


@pytest.mark.parametrize(
    ("misuse", "error", "words"),
    [
        (lambda b: b.op("add", 1), TypeError, "must be a Value"),
        (lambda b: b.op("make", results="i32"), TypeError, "list of types"),
        (lambda b: b.value("make"), TypeError, "pass type="),
        (lambda b: b.constant(1), TypeError, "needs a type"),
        (lambda b: b.call(b.symbol), TypeError, "needs results="),
        (lambda b: (b.ret(), b.op("late")), ValueError, "cannot follow a terminator"),
        (lambda b: (b.end("br", to=[Builder().block()]), b.function("f")), ValueError, "Label"),
        (lambda b: b.switch_to(Builder().block()), ValueError, "another builder"),
    ],
)
def test_the_builder_names_a_misuse(misuse, error, words):
    with pytest.raises(error, match=words):
        misuse(Builder())


def test_a_module_prints_readably():
    weights = ssa.Global("w", ssa.TensorType("f32", [None, 2]), np.ones(99), exported=False)
    inner = Module.of(ssa.Function("log", ssa.FunctionType(["i32"]), effects=ssa.WRITES), name="io")
    b, body = Builder(Value("i32", "x"), Value("i32", "x", location="a.py:1")), Builder()
    b.constant(ssa.splat(-0.0, (4, 8), np.float32), location="a.py:2")
    b.constant(np.int8([7]), attributes={"of": [weights.symbol, "w"]})
    body.call(ssa.SymbolPath(inner.symbol, ["log"]), b.arguments[1], results=[])
    b.op("when", b.arguments[0], results=["i1", "i8"], regions=[body.region()], isolated=True)
    effects = ssa.READS | ssa.MAY_TRAP
    b.op("add_", *b.arguments, in_place=b.arguments[:1], effects=effects, commutative=True)
    module = Module.of(b.function("main"), counting_loop(), weights, inner)
    expected = """\
        module {
          func @main : (i32, i32) -> () {
          ^bb0(%x: i32, %x_0: i32 loc('a.py:1')):
            %0 = constant() <{value = splat<-0.0 : 4x8xfloat32>}> : tensor<4x8xfloat32> pure \
loc('a.py:2')
            %1 = constant() <{value = dense<[7] : 1xint8>}> {of = [@w, 'w']} : tensor<1xint8> pure
            %2, %3 = when(%x) : i1, i8 isolated {
              call(%x_0) <{callee = @io::@log}> pure
            }
            add_(%x, %x_0) reads|may_trap in_place(%x) commutative
          }
          func @count : (i32) -> (i32) {
          ^bb1(%n: i32):
            %4 = constant() <{value = 0}> : i32 pure
            br(%4) [^loop] pure terminator
          ^done:
            return(%next) pure terminator
          ^loop(%5: i32):
            %next = increment(%5) : i32 pure
            %6 = less(%next, %n) : i1 pure
            cond_br(%6, %next) [^loop, ^done] pure terminator
          }
          private global @w : tensor<?x2xf32> = dense<... : 99xfloat64>
          module @io {
            func @log : (i32) -> () writes
          }
        }"""
    assert ssa.to_text(module, locations=True) == textwrap.dedent(expected)
    assert "loc(" not in ssa.to_text(module)


def test_regions_nest_to_any_depth():
    def nest(opcode):
        b = Builder()
        b.op(opcode)
        for _ in range(3000):
            inner, b = b, Builder()
            b.op("scope", regions=[inner.region()])
        return b.function("f")

    assert nest("a") == nest("a") != nest("b")
    assert ssa.to_text(nest("a")).count("scope") == 3000
