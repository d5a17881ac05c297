"""MLIR whose print hides something, and MLIR that changes or goes away around a read."""

import dataclasses
import gc
import inspect
import signal
import sys
from collections import OrderedDict

import numpy as np
import pytest
import structhash as sh
import xdsl
from checks import assert_all_distinct, assert_differ, assert_refused, assert_same
from mlir_frontends import IREE, JAXLIB, MODULES, XDSL, each
from structhash import _core
from structhash.adapters.mlir import OperationMismatch, _bindings, _xdsl
from structhash.adapters.mlir._packages import package_of
from test_mlir import MAPPED, calling, computing, function, holding, parsed, resource
from xdsl.dialects import builtin, test
from xdsl.ir import Block, Data, ParametrizedAttribute, Region
from xdsl.irdl import irdl_attr_definition

everywhere = pytest.mark.parametrize(**each(XDSL, IREE, JAXLIB))
in_bindings = pytest.mark.parametrize(**each(IREE, JAXLIB))


@pytest.fixture(autouse=True)
def free_modules():
    yield
    MODULES.clear()


@everywhere
@pytest.mark.parametrize("hiding", ["#x.y<#a>", "!x.y<f32, !t>", "[#x.y<{k = #a }>]"])
def test_an_alias_that_no_parser_expands_is_refused(mlir, hiding):
    text = "#a = 1\n!t = i8\n" + holding(hiding)
    assert_refused(lambda: mlir.parse(text), TypeError, "an alias", "Write out")


@everywhere
def test_what_only_looks_like_an_alias_is_read(mlir):
    bodies = ["#x.z", "#x<z>", "!x.t<1>", '"#a"', "a != b"]
    assert_all_distinct(lambda: parsed(mlir, *(holding(f"#x.y<{body}>") for body in bodies)))


@everywhere
@pytest.mark.parametrize("body", ["dense_resource <r>", "distinct\n[0]<1>"])
def test_a_key_in_an_unregistered_attribute_is_refused_however_it_is_spaced(mlir, body):
    text = holding(f"#x.y<{body}>", resource("r", "01"))
    assert_refused(lambda: mlir.parse(text), TypeError, "only as a key")


def test_a_key_of_an_xdsl_dialects_own_resource_is_refused():
    text = holding("#test.y<weights>", resource("weights", "01").replace("builtin", "test"))
    assert_refused(lambda: XDSL.parse(text), TypeError, "dialect's own", "test.y<weights>")
    assert_same(*parsed(XDSL, *2 * [holding("#test.y<other>")]))

    @irdl_attr_definition
    class Blob(ParametrizedAttribute):
        name = "x.blob"
        key: builtin.StringAttr

        def print_parameters(self, printer):
            self.print_key(printer)

        def print_key(self, printer):
            printer.print_resource_handle("x", self.key.data)

    blob = Blob(builtin.StringAttr("weights"))
    assert_refused(lambda: test.TestOp(attributes={"v": blob}), TypeError, "dialect's own", "Blob")


@in_bindings
def test_a_print_with_resources_is_recognised(mlir):
    text = holding("tensor<1xi8, dense_resource<r> : tensor<1xi8>>", resource("r", "01"))
    attribute = mlir.find(text, "x.op")[0].attributes["v"]
    for part in (attribute, attribute.value):
        with pytest.raises(TypeError, match="dialect's own"):
            package_of(mlir.ir.Operation).require_no_resource(part, b"#x.key<r>")


@in_bindings
@pytest.mark.parametrize(
    "use",
    [
        "{v = [#x.private<r>]} : () -> ()",
        "<{v = #x.private<r>}> : () -> ()",
        ": () -> !x.private<r>",
    ],
)
def test_a_key_of_a_dialects_own_resource_is_refused(mlir, use, monkeypatch):
    # Neither package has such a dialect, so this prints what MLIR would for one.
    def generic(operation, generic=_bindings._generic, **flags):
        text = generic(operation, **flags)
        has_trailer = not flags.get("use_local_scope") and "x.private" in text
        return text + resource("r", "01") if has_trailer else text

    monkeypatch.setattr(_bindings, "_generic", generic)
    assert_refused(lambda: mlir.parse(f'"x.op"() {use}'), TypeError, "dialect's own", "x.private")
    assert_same(*parsed(mlir, *2 * [f'"x.op"() {use.replace("private", "public")}']))


def test_all_the_state_of_an_xdsl_attribute_is_read_or_refused():
    @dataclasses.dataclass(frozen=True)
    class Scaled(Data[object]):
        name = "x.scaled"
        scale: int
        parse_parameter = None

        def print_parameter(self, printer):
            printer.print_string(f"<{self.data}>")

    def holder(*fields):
        return test.TestOp(attributes={"v": Scaled(*fields)})

    assert_differ(holder(1, 2), holder(1, 3))
    assert_refused(lambda: holder(OrderedDict(a=1), 2), TypeError, "its order counts")


@in_bindings
def test_operations_whose_first_lines_are_alike_stay_apart(mlir):
    def program(second):
        uses = (
            "{{v = #x.y<\n{}>}}",
            "{{v = #x.y<{{\n}}, {}>}}",
            '{{v = #x.y<\n"{}">}}',
            "<#x.y<\n{}>>",
            "{{v = dense<[" + 200 * "0, " + "{}]> : tensor<201xi8>}}",
        )
        return [
            "".join(f'"x.op"() {use.format(number)} : () -> ()\n' for number in (1, second))
            for use in uses
        ]

    assert_all_distinct(lambda: parsed(mlir, *program(1), *program(2)))


@in_bindings
def test_distinct_attributes_of_two_functions_are_not_confused(mlir):
    def pair(name, first, second):
        uses = "".join(holding(f"distinct[{number}]<1>") for number in (first, second))
        return function(f"{uses}%r = arith.addi %a, %b : i32", name) + "\n"

    functions = mlir.find(pair("f", 0, 0) + pair("g", 1, 2) + pair("h", 3, 3), "func.func")
    assert sh.dedup(functions, ignore={"name"}) == [0, 1, 0]


def erase(mlir, operation):
    if mlir is XDSL:
        operation.detach()
    operation.erase()


def by_key(callback):
    class Keyed:
        pass

    sh.register(Keyed, key=lambda _: callback())
    return Keyed()


def by_dlpack(callback):
    class Exported:
        def __dlpack__(self, **options):
            callback()
            return np.zeros(2).__dlpack__(**options)

    return Exported()


def once(action):
    pending = [action]
    return lambda *_: pending.pop()() if pending else None


@everywhere
@pytest.mark.parametrize("running", [by_key, by_dlpack])
def test_a_callback_may_erase_what_an_earlier_item_referred_to(mlir, running):
    first, second, callee = mlir.walk(mlir.parse(2 * holding("@g") + computing("addi")))[1:4]
    later = running(once(lambda: erase(mlir, callee)))
    items = [first, later, second, *mlir.find(holding("@g"), "x.op")]
    assert sh.dedup(items, **MAPPED) == [0, 1, 2, 2]


@everywhere
def test_a_finalizer_may_erase_what_an_earlier_item_referred_to(mlir):
    class Finalized(np.ndarray):
        def __del__(self):
            erase(mlir, callee)

    class Exported:
        def __init__(self, cls):
            self.cls = cls

    # The second item is dropped as a duplicate, and its array with it.
    sh.register(Exported, key=lambda one: np.zeros(2).view(one.cls).view(np.ndarray))
    first, second, callee = mlir.walk(mlir.parse(2 * holding("@g") + computing("addi")))[1:4]
    [lone] = mlir.find(holding("@g"), "x.op")
    items = [(Exported(np.ndarray), first), (Exported(Finalized), first), second, lone]
    assert sh.dedup(items, **MAPPED) == [0, 0, 2, 2]


@in_bindings
def test_a_callback_does_not_hide_that_a_distinct_attribute_is_shared(mlir):
    def around(numbers):
        first, second = mlir.find("".join(holding(f"distinct[{n}]<1>") for n in numbers), "x.op")
        return [first, between, second]

    between = by_key(lambda: 1)
    assert not sh.structural_equal(around("00"), around("01"))


@in_bindings
def test_a_mismatch_does_not_show_an_operation_that_a_callback_erased(mlir):
    left, right = parsed(mlir, computing("addi"), computing("subi"))
    assert type(sh.first_mismatch([left, np.ones(1)], [right, np.ones(1)])) is OperationMismatch
    later = by_key(once(lambda: mlir.walk(left)[1].erase()))
    found = sh.first_mismatch([left, later], [right, later])
    assert type(found) is sh.Mismatch and "arith.addi" in str(found)


@in_bindings
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGUSR1, None], ids=str)
def test_a_handler_or_the_collector_does_not_erase_a_root_in_mid_read(mlir, number, monkeypatch):
    def provoking(operation, generic=_bindings._generic, **flags):
        if number:
            signal.raise_signal(number)
        else:
            garbage = Garbage()
            garbage.itself = garbage
            del garbage
            [[] for _ in range(5 * gc.get_threshold()[0])]
        return generic(operation, **flags)

    class Garbage:
        def __del__(self):
            erase_last()

    first = holding(f"#x.new<{mlir.name} {number}>")
    module = mlir.parse(first + function(3 * holding("1") + "%r = arith.subi %a, %b : i32"))
    states = [mlir.parse(text) for text in (module.get_asm(), first)]
    last = mlir.walk(module)[2]
    erase_last = once(last.erase)
    monkeypatch.setattr(_bindings, "_generic", provoking)
    previous = signal.signal(number or signal.SIGUSR1, erase_last if number else signal.SIG_DFL)
    try:
        found = sh.fingerprint(module)
        gc.collect()
    finally:
        signal.signal(number or signal.SIGUSR1, previous)
        monkeypatch.undo()
    assert len(mlir.walk(module)) == 2
    assert found in [sh.fingerprint(state) for state in states]


def test_a_branch_to_a_block_of_another_region_is_free():
    def branching():
        target = Block([test.TestTermOp()])
        source = Block([test.TestTermOp(successors=[target])])
        return test.TestOp(regions=[Region(source), Region(target)]), target

    (operation, target), (other, _) = branching(), branching()
    assert sh.structural_equal(sh.StructuralKey(operation), operation)
    assert sh.free_vars(operation) == [target]
    assert not sh.structural_equal(operation, other)
    assert sh.structural_equal(operation, other, **MAPPED)


@in_bindings
def test_a_branch_to_a_block_of_another_region_equals_itself(mlir):
    region = '{ "x.br"()[^next] : () -> () ^next: "x.end"() : () -> () }'
    module = mlir.parse(f'"x.op"() ({region}, {region}) : () -> ()')
    branch, _, other, _ = mlir.walk(module)[2:]
    own, branch.successors[0] = branch.successors[0], other.successors[0]
    assert sh.dedup([module, module.opview]) == [0, 0]
    assert sh.first_mismatch([module], [module.opview]) is None
    branch.successors[0] = own


def test_an_unknown_release_of_xdsl_is_refused(monkeypatch):
    monkeypatch.setattr(xdsl, "__version__", "0.83.0")
    with pytest.raises(TypeError, match=r"0.83.0 is installed; run pip install 'xdsl~=0.82.0'"):
        _xdsl.require_known_release.__wrapped__()


def test_xdsl_has_no_field_that_the_reader_does_not_know():
    operation = test.TestOp(
        result_types=[builtin.i8], regions=[Region(Block(arg_types=[builtin.i8]))]
    )
    [region], [result] = operation.regions, operation.results
    read = {
        operation: "_operands results _successors properties attributes location regions parent "
        "_next_op",
        region: "_first_block parent",
        region.block: "_args _first_op _next_block parent",
        region.block.args[0]: "_type location block",
        result: "_type op",
    }
    derived = (
        "_operand_uses _successor_uses _prev_op _last_op _prev_block _last_block first_use index"
    )
    for part, names in read.items():
        fields = {field.name for field in dataclasses.fields(part)} | vars(part).keys()
        assert fields - {*derived.split(), "_name_hint"} == set(names.split())


@in_bindings
def test_bindings_that_print_in_an_unknown_way_are_refused(mlir, monkeypatch):
    def generic(operation, generic=_bindings._generic, **flags):
        return generic(operation, **flags).replace("<{", "props{")

    monkeypatch.setattr(_bindings, "_generic", generic)
    with pytest.raises(TypeError, match="in a way that structhash does not know"):
        _bindings.Bindings(mlir.ir.Operation.__module__)


@in_bindings
def test_a_key_function_may_parse_modules_that_nothing_keeps(mlir):
    @dataclasses.dataclass
    class Source:
        text: str

    context = mlir.context()
    sh.register(Source, key=lambda source: mlir.ir.Module.parse(source.text, context))
    callees = computing("addi", "g") + computing("subi", "h")
    swapped = computing("addi", "h") + computing("subi", "g")
    sources = [Source(calling("g") + text) for text in (callees, swapped)]
    assert sh.dedup(20 * sources, ignore={"name"}) == 20 * [0, 1]


@in_bindings
def test_an_erased_operation_is_refused_and_its_key_stays(mlir):
    [operation] = mlir.find(computing("addi"), "func.func")
    key, names = sh.StructuralKey(operation), sh.DedupSet([operation])
    operation.erase()
    with pytest.raises(RuntimeError, match="invalidated"):
        sh.structural_hash(operation)
    [again] = mlir.find(computing("addi"), "func.func")
    assert sh.structural_equal(key, again)
    assert again in names
    assert len([*names]) == 1


@everywhere
def test_an_interrupted_read_leaves_nothing_behind(mlir):
    body = "".join(f"%v{index} = arith.addi %a, %b : i32\n" for index in range(5000))
    module = mlir.parse(function(body + "%r = arith.subi %a, %b : i32"))
    expected, argument = sh.structural_hash(module), mlir.walk(module)[2].operands[0]
    gc.collect()
    before = _core.usage()["cells"]
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.002)
        with pytest.raises(KeyboardInterrupt):
            [sh.structural_hash(module) for _ in range(10_000)]
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    gc.collect()
    assert _core.usage()["cells"] == before
    assert len(list(argument.uses)) == 5001
    assert sh.structural_hash(module) == expected


@everywhere
def test_an_interrupt_in_any_python_call_stays_an_interrupt(mlir):
    module = mlir.parse(function("%r = arith.subi %a, %b : i32"))
    expected, calls = sh.structural_hash(module), 0

    def hash_interrupted_at(last_call):
        nonlocal calls
        calls = 0

        def count(frame, event, _):
            nonlocal calls
            # A generator is also entered to be closed, where nothing can be raised.
            if event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR:
                calls += 1
                if calls == last_call:
                    raise KeyboardInterrupt

        sys.setprofile(count)
        try:
            return sh.structural_hash(module)
        finally:
            sys.setprofile(None)

    assert hash_interrupted_at(None) == expected
    for call in range(1, calls + 1):
        with pytest.raises(KeyboardInterrupt):
            hash_interrupted_at(call)
    assert sh.structural_hash(module) == expected
