"""Equality and `dedup` read MLIR into a packed form. They must agree with all that reads nodes."""

import itertools
import random

import pytest
import structhash as sh
from checks import assert_all_distinct, assert_differ, assert_refused, assert_same
from mlir_frontends import IREE, JAXLIB, MODULES, XDSL, each
from structhash import passes
from structhash.adapters.mlir import _bindings
from structhash.ir import ssa
from test_mlir import MAPPED, NAMES, function, holding, parsed
from xdsl.dialects import builtin, test

everywhere = pytest.mark.parametrize(**each(XDSL, IREE, JAXLIB))
in_bindings = pytest.mark.parametrize(**each(IREE, JAXLIB))

OPTIONS = [
    {},
    MAPPED,
    {"ignore": {"attributes"}},
    {"ignore": {"name", "properties"}},
    {"ignore": {"type"}},
    {"ignore": {"results"}},
    {"include": {"location"}},
    {"commutative": True},
]


@pytest.fixture(autouse=True)
def free_modules():
    yield
    MODULES.clear()


def random_root(seed, twist, has_distinct):
    """An operation with regions. Each twist changes one choice, which may come to nothing."""
    dice, names, choices = random.Random(seed), itertools.count(), itertools.count()

    def choose(options):
        return options[(dice.randrange(60) + (next(choices) == twist)) % len(options)]

    attributes = ["1", "2", "@f", "@g", "@nowhere", *has_distinct * ["distinct[{}]<1>"]]

    def region(depth):
        operations = []
        for _ in range(dice.randrange(1, 4)):
            inner = dice.randrange(3) if depth < 2 and dice.random() < 0.4 else 0
            regions = f" ({', '.join(region(depth + 1) for _ in range(inner))})" if inner else ""
            value = choose(attributes).format(dice.randrange(2))
            tables = choose([regions, regions + f" {{v = {value}}}", f" <{{v = 1}}>{regions}"])
            count, result = dice.randrange(3), choose(["i1", "i1", "i8"])
            operations.append(
                f'%v{next(names)} = "x.{choose("aab")}"({", ".join(count * ["%outer"])}){tables}'
                f' : ({", ".join(count * ["i1"])}) -> {result} loc("{choose("pq")}")'
            )
        return "{\n" + "\n".join(operations) + "\n}"

    return f'"x.root"() ({region(0)}) : () -> ()\n'


def rewire(mlir, root, seed):
    """Point operands at any value of the root: a later one, or one in another region."""
    dice, operations = random.Random(seed), mlir.walk(root)[1:]
    for operation in operations:
        for index in range(len(operation.operands)):
            if dice.random() < 0.8:
                operation.operands[index] = dice.choice(operations).results[0]


@pytest.mark.parametrize(
    ("mlir", "seed"), [*itertools.product([XDSL, IREE], range(30)), (JAXLIB, 1), (JAXLIB, 4)]
)
def test_random_roots_are_grouped_as_their_order_groups_them(mlir, seed):
    has_distinct = mlir is not XDSL and seed % 2
    twists = [None, None, *random.Random(seed).sample(range(14), 6)]
    callee = holding("distinct[0]<1>" if has_distinct else "0")
    text = '%outer = "x.v"() : () -> i1\n' + "".join(
        [
            *(function(f"{callee}%r = arith.addi %a, %b : i32", name) + "\n" for name in "fg"),
            *(random_root(seed, twist, has_distinct) for twist in twists),
        ]
    )
    roots = mlir.find(text, "x.root") + mlir.find(text, "x.root")
    for position, root in enumerate(roots):
        rewire(mlir, root, 2 * seed + (position % 8 == 7))
    for options in OPTIONS:
        firsts = [
            next(at for at, other in enumerate(roots) if sh.compare(other, root, **options) == 0)
            for root in roots
        ]
        assert sh.dedup(roots, **options) == firsts, options
        assert sh.dedup(roots[::-1], **options).count(0) == firsts.count(firsts[-1]), options
        for root, first in zip(roots, firsts, strict=True):
            assert sh.structural_equal(roots[0], root, **options) is (first == 0), options
        if options is MAPPED:
            assert 1 < len(set(firsts)) <= len(twists)


@everywhere
def test_a_value_is_free_in_the_region_after_its_own(mlir):
    text = """%0 = "x.v"() : () -> i1
    "x.root"() ({ %1 = "x.v"() : () -> i1 }, { "x.use"(%0) : (i1) -> () }) : () -> ()"""
    roots = [mlir.find(text, "x.root")[0] for _ in range(2)]
    for root in roots:
        _, definition, use = mlir.walk(root)
        use.operands[0] = definition.results[0]
    assert not sh.structural_equal(*roots)
    assert sh.structural_equal(*roots, **MAPPED)
    assert sh.structural_equal(roots[0], roots[0])
    assert sh.structural_hash(roots[0]) == sh.structural_hash(roots[0])


@everywhere
@pytest.mark.parametrize(
    "field", ["results", "arguments", "label", (ssa.Operation, "symbol")], ids=str
)
def test_a_use_whose_definition_is_left_out_is_free(mlir, field):
    body = "cf.br ^next\n^next:\n%r = func.call @f(%a, %b) : (i32, i32) -> i32"
    one, other = parsed(mlir, function(body), function(body))
    options = {"ignore": {field}}
    assert sh.structural_equal(one, one, **options)
    assert sh.structural_hash(one, **options) == sh.structural_hash(one, **options)
    assert not sh.structural_equal(one, other, **options)
    assert_same(one, other, **options, **MAPPED)
    assert_same(one, other, ignore={field, "operands", "successors", "symbol"})


@in_bindings
@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
def test_a_distinct_attribute_may_be_shared_with_a_callee(mlir, order):
    uses = ["[@g, distinct[0]<1>]", "[@g, distinct[1]<1>]", "[@g, distinct[2]<1>]", "[@h]"]
    text = "".join(map(holding, uses)).replace("x.op", "x.root")
    for name, held in ("g", "distinct[0]<1>"), ("h", "@g"):
        text += function(holding(held) + "%r = arith.addi %a, %b : i32", name)
    roots = mlir.find(text, "x.root")
    groups = [[0, 1, 1, 3][at] for at in order]
    assert sh.dedup([roots[at] for at in order]) == [groups.index(group) for group in groups]


@everywhere
def test_a_callee_that_cannot_be_read_is_refused(mlir):
    body = holding("#x.y<#a>") + "%r = arith.addi %a, %b : i32"
    text = "#a = 1\n" + holding("@f").replace("x.op", "x.root") + function(body)
    assert_refused(lambda: mlir.find(text, "x.root")[0], TypeError, "an alias")


def chain(length):
    call = "%r = func.call @f{}(%a, %b) : (i32, i32) -> i32"
    bodies = ["%r = arith.addi %a, %b : i32", *map(call.format, range(length - 1))]
    return "\n".join(function(body, f"f{at}") for at, body in enumerate(bodies))


@everywhere
@pytest.mark.parametrize("options", [NAMES, NAMES | MAPPED])
def test_a_map_made_at_once_is_the_map_made_key_by_key(mlir, options):
    functions = mlir.find(chain(6), "func.func") + mlir.find(chain(4), "func.func")
    entries = [(one, at) for at, one in enumerate(functions)]
    singly, updated = sh.DedupMap(iter(entries), **options), sh.DedupMap(**options)
    updated.update(entries)
    assert len(singly) == (6 if "map_free_vars" in options else 9)
    assert [*sh.DedupMap(entries, **options).items()] == [*updated.items()] == [*singly.items()]
    assert [*sh.DedupSet(functions, **options)] == [*singly]
    assert [updated[one] for one in functions] == [singly[one] for one in functions]


def test_a_map_made_at_once_looks_through_a_module_once(monkeypatch):
    asked, symbol_name = [], _bindings.Bindings.symbol_name
    monkeypatch.setattr(
        _bindings.Bindings, "symbol_name", lambda *given: asked.append(0) or symbol_name(*given)
    )
    assert len(sh.DedupSet(JAXLIB.find(chain(100), "func.func"))) == 100
    assert 100 < len(asked) < 2000


@in_bindings
@pytest.mark.parametrize("opcode", ["x.op", "arith.addi", "arith.cmpi"])
def test_each_of_many_attributes_counts(mlir, opcode):
    def program(changed=None, properties="predicate = 1"):
        table = ", ".join(f"{'az'[at % 2]}{at} = {int(at == changed)}" for at in range(70))
        own = "" if opcode == "arith.addi" else f"<{{{properties}}}>"
        result = "i1" if opcode == "arith.cmpi" else "i32"
        use = f'"{opcode}"(%0, %0) {own} {{{table}}} : (i32, i32) -> {result}'
        return f'%0 = "x.v"() : () -> i32\n%1 = {use}'

    assert_all_distinct(lambda: parsed(mlir, program(), program(0), program(35), program(69)))
    assert_same(*parsed(mlir, program(), program(3)), ignore={"attributes"})
    few = program().replace(program().partition("{a0")[2].partition("}")[0], " = 0")
    assert_same(*parsed(mlir, program(), few), ignore={"attributes"})
    if opcode != "arith.addi":
        changed = program(properties="predicate = 2")
        assert_differ(*parsed(mlir, program(), changed), ignore={"attributes"})
    assert_refused(
        lambda: mlir.parse(program().replace("a0 =", '"\\00" =')), TypeError, "U+0000", "rename"
    )


@in_bindings
def test_operations_with_regions_whose_lines_are_alike_stay_apart(mlir):
    uses = (
        "({{}}) {{v = {}}} : () -> ()",
        "<{{v = {}}}> ({{}}, {{}}) : () -> ()",
        "({{}}) {{v = #x.y<\n{}>}} : () -> ()",
        '({{ "x.in"() {{v = #x.y<({{\n}}) : ()>}} : () -> () }}) {{v = {}}} : () -> ()',
        '({{ "x.in"() : () -> !x.y<({{\n}}) : ()> }}) {{v = {}}} : () -> ()',
        "({{ ^b(%a: !x.y<({{\n}}) : ()>): }}) {{v = {}}} : () -> ()",
    )

    def programs(second):
        return ["".join(f'"x.op"() {use.format(n)}\n' for n in (1, second)) for use in uses]

    assert_all_distinct(lambda: parsed(mlir, *programs(1), *programs(2)))


@in_bindings
def test_only_a_functions_own_name_is_left_out_of_its_head(mlir):
    def program(second):
        declare = 'func.func private @f{0}() attributes {{x.sym_name = "{1}"}}\n'
        return declare.format(0, "a") + declare.format(1, second)

    assert_differ(*parsed(mlir, program("a"), program("b")), **NAMES)
    # An unregistered operation's properties are read as text, with any name in them.
    text = "".join(f'"x.op"() <{{sym_name = "{name}"}}> ({{}}) : () -> ()\n' for name in "fg")
    assert sh.dedup(mlir.find(text, "x.op")) == [0, 1]
    assert_differ(*parsed(mlir, text, text.replace('"g"', '"h"')))


def test_nested_operations_that_are_alike_are_copied_once(monkeypatch):
    copied, without = [], _bindings.Bindings._without
    monkeypatch.setattr(
        _bindings.Bindings, "_without", lambda *given: copied.append(0) or without(*given)
    )
    sh.structural_hash(JAXLIB.parse(200 * '"x.op"() ({\n' + 200 * "}) : () -> ()\n"))
    assert 0 < len(copied) < 5


def test_xdsl_attributes_that_are_spelled_nearly_alike_stay_apart():
    def attributes():
        texts = ["", "\0", "a", "a\0", "\0a", "12345678", "12345678\0", "\ud800", 900 * "a"]
        texts.append(899 * "a" + "b")
        one, array = builtin.IntAttr(1), builtin.ArrayAttr
        return [
            *map(builtin.StringAttr, texts),
            *map(builtin.BytesAttr, (b"", b"a")),
            *map(builtin.IntAttr, (0, 1, -1, 2**64 - 1, 2**64)),
            *map(builtin.FloatData, (0.0, -0.0, 5e-324)),
            *(array([array([one]), one]), array([array([one, one])]), array([one, array([one])])),
            *(builtin.IntegerType(8, sign) for sign in builtin.Signedness),
        ]

    def operations():
        holders = [test.TestOp(attributes={"v": one}) for one in attributes()]
        typed = [test.TestOp(result_types=[builtin.TensorType(one, [2])]) for one in attributes()]
        return [*holders, *typed, test.TestOp(attributes={"w": builtin.IntAttr(0)})]

    # A class is spelled only once it has been read.
    for _ in range(2):
        assert sh.dedup(operations() + operations()) == 2 * [*range(len(operations()))]


@everywhere
def test_share_leaves_an_operation_as_it_is(mlir):
    text = function("%c = arith.addi %a, %b : i32\n%r = arith.addi %a, %b : i32")
    one, other = parsed(mlir, text, text)
    assert {*map(id, passes.share([one, other]))} <= {id(one), id(other)}
    with pytest.raises(TypeError, match=f"needs @sh.node classes, not {type(one).__name__}"):
        passes.share(one)
