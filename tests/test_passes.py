"""CSE, sharing, duplicate definitions and splat folds on SSA: each rule, by a case of its own."""

import random
from dataclasses import dataclass

import numpy as np
import pytest
import structhash as sh
from lang import Nodes
from programs import dominators, opcodes, walk
from structhash import _core, passes
from structhash.ir import ssa

PURE = {"effects": ssa.PURE}
EVERY_PASS = [
    passes.cse,
    passes.dedup_functions,
    passes.dedup_constants,
    passes.fold_splats,
    lambda module: passes.fuse(module, lambda _: True),
    lambda module: passes.partition_blocks(module, lambda _: True),
]


def start(count=2):
    builder = ssa.Builder(*["i32"] * count)
    return builder, *builder.arguments


def removed(builder, *others):
    """The opcodes that CSE removes from the function."""
    builder.ret()
    return [old.opcode for old, _ in passes.cse(ssa.Module.of(*others, builder.function("f")))[1]]


def region(write):
    builder = ssa.Builder()
    builder.end("yield", write(builder))
    return builder.region()


def load(builder, address):
    return builder.value("load", address, effects=ssa.READS)


class TestCse:
    @pytest.mark.parametrize("naming", [{}, {"name": "s"}, {"name": "s", "symbol": ssa.Symbol()}])
    def test_a_write_in_a_region_counts_whatever_it_is_named(self, naming):
        builder, address, _ = start()
        store = ssa.Operation("store", [address], effects=ssa.WRITES, **naming)
        load(builder, address)
        builder.op("if", regions=[ssa.Region([ssa.Block([], [store])])], **PURE)
        load(builder, address)
        assert removed(builder) == []

    def test_gives_a_new_function_and_a_report(self):
        def function(repeats):
            builder, x, y = start()
            first = builder.value("add", x, y, location="first", **PURE)
            second = builder.value("add", x, y, location="second", **PURE) if repeats else first
            builder.ret(builder.value("mul", first, second, location="product", **PURE))
            return builder.function("f")

        before = function(True)
        after, report = passes.cse(before)
        assert (before, after) == (function(True), function(False))
        assert [(old.location, new.location) for old, new in report] == [("second", "first")]
        assert [operation.location for operation in walk(after)] == ["first", "product", None]
        assert repr(report) == "<Report of 1 change>"
        assert passes.cse(after).module is after
        assert passes.cse(before.body).module == after.body

    @pytest.mark.parametrize(
        ("effects", "merges"),
        [
            (ssa.PURE, True),
            (ssa.READS, True),
            (ssa.READS | ssa.MAY_TRAP, True),
            *((e, False) for e in (ssa.WRITES, ssa.ALLOCATES, ssa.FREES, ssa.RANDOM, None)),
        ],
    )
    @pytest.mark.parametrize("through", ["itself", "region", "callee", "declared", "empty", "path"])
    def test_effects_count_wherever_they_are(self, effects, merges, through):
        def act(builder):
            return builder.value("act", type="i32", effects=effects)

        inner = ssa.Builder()
        inner.ret(act(inner))
        callee = inner.function("g")
        if through in ("declared", "empty"):
            body = ssa.Region() if through == "empty" else None
            callee = ssa.Function("g", callee.type, body, effects=effects)
        table = ssa.Module.of(callee, name="m")
        builder, *_ = start()
        for _ in range(2):
            if through == "itself":
                act(builder)
            elif through == "region":
                builder.op("run", regions=[region(act)], **PURE)
            elif through == "path":
                builder.call(ssa.SymbolPath(table.symbol, ["g"]), results=["i32"])
            else:
                builder.call(callee)
        assert len(removed(builder, table if through == "path" else callee)) == merges

    @pytest.mark.parametrize("callee", [ssa.Symbol(), "g", ssa.SymbolPath(ssa.Symbol(), ["g"])])
    def test_a_callee_that_cannot_be_found_may_do_anything(self, callee):
        builder, *_ = start()
        for _ in range(2):
            builder.op(ssa.CALL, properties={"callee": callee}, **PURE)
        assert removed(builder) == []

    @pytest.mark.parametrize(
        "fields",
        [
            lambda n: {"type": f"i{n}"},
            lambda n: {"type": ssa.TensorType("f32", [n])},
            lambda n: {"properties": {"k": [0.0, -0.0][n]}},
            lambda n: {"properties": {"k": [1, 1.0][n]}},
            lambda n: {"attributes": {"k": np.arange(1000) == 999 * n}},
            lambda n: {["properties", "attributes"][n]: {"k": 1}},
            lambda n: {"regions": [ssa.Region([], graph=bool(n))]},
            lambda n: {"commutative": bool(n)},
            lambda n: {"isolated": bool(n)},
        ],
    )
    def test_any_difference_keeps_two_apart(self, fields):
        builder, x, _ = start()
        for n in 0, 1, 0:
            builder.value("op", x, **fields(n), **PURE)
        builder.ret()
        [(old, new)] = passes.cse(builder.function("f")).report
        first, _, third, _ = walk(builder.region())
        assert (old, new) == (third, first)

    def test_two_dag_nodes_keep_two_apart(self):
        @sh.node(kind="dag")
        class Seed:
            pass

        builder, x, _ = start()
        for _ in range(2):
            builder.value("op", x, properties={"seed": Seed()}, **PURE)
        assert removed(builder) == []

    @pytest.mark.parametrize("commutative", [False, True])
    def test_marked_operands_commute_in_regions_too(self, commutative):
        builder, x, y = start()
        for operands in (x, y), (y, x):

            def add(inner, opcode="inner", operands=operands):
                return inner.value(opcode, *operands, commutative=commutative, **PURE)

            add(builder, "outer")
            builder.op("run", regions=[region(add)], **PURE)
        assert removed(builder) == ["outer", "run"] * commutative

    def test_regions_match_by_wiring_and_by_what_they_capture(self):
        builder, x, y = start()
        for captured, swapped in (x, False), (y, False), (x, True), (y, False):
            inner, a, b = start()
            inner.end("yield", captured, *((b, a) if swapped else (a, b)))
            builder.op("map", regions=[inner.region()], location=captured is y, **PURE)
        builder.ret()
        assert [(a.location, b.location) for a, b in passes.cse(builder.region())[1]] == [(1, 1)]

    @pytest.mark.parametrize("isolated", [False, True])
    def test_merges_into_a_region_unless_it_is_isolated_and_never_out(self, isolated):
        builder, *_ = start()
        builder.constant(1, "i32")
        regions = [region(lambda inner, n=n: inner.constant(n, "i32")) for n in (1, 2, 2)]
        builder.op("run", regions=regions, isolated=isolated)
        builder.constant(2, "i32")
        builder.constant(1, "i32")
        assert len(removed(builder)) == 2 - isolated

    @pytest.mark.parametrize("writes", [False, True])
    def test_a_write_late_in_a_loop_stops_a_read_early_in_it(self, writes):
        builder, address, _ = start()

        def body(inner):
            value = load(inner, address)
            inner.op("act", effects=ssa.WRITES if writes else ssa.ALLOCATES)
            return value

        load(builder, address)
        builder.op("loop", regions=[region(body)], **PURE)
        load(builder, address)
        assert removed(builder) == ["load", "load"] * (not writes)

    def test_reads_merge_just_when_no_path_between_them_writes(self):
        merged = 0
        for seed in range(1500):
            dice = random.Random(seed)
            count = dice.randint(2, 9)
            successors = [dice.sample(range(count), dice.randint(1, 2)) for _ in range(count)]
            plots = dice.choices(["", "r", "r", "rw", "wr", "w"], [2, 2, 2, 1, 1, 1], k=count)
            blocks, address = [], ssa.Value("ptr")
            labels = [ssa.Label() for _ in range(count)]
            for index, plot in enumerate(plots):
                effects = [ssa.READS if step == "r" else ssa.WRITES for step in plot]
                body = [ssa.Operation("op", [address], effects=e, location=index) for e in effects]
                targets = [labels[to] for to in successors[index]]
                body.append(ssa.Operation("br", successors=targets, **PURE))
                blocks.append(ssa.Block([address] * (index == 0), body, labels[index]))
            found = {old.location for old, _ in passes.cse(ssa.Region(blocks)).report}
            assert found == redundant_reads(successors, plots), seed
            merged += len(found)
        assert merged > 300

    @pytest.mark.parametrize("changed", [0, 1])
    @pytest.mark.parametrize("through", ["itself", "view", "callee", "branch", "region"])
    def test_a_value_that_is_later_changed_never_merges(self, changed, through):
        inner, parameter = start(1)
        inner.op("fill_", parameter, in_place=[parameter], **PURE)
        inner.ret()
        callee = inner.function("g")
        builder, x, _ = start()
        value = [builder.value("copy", x, **PURE) for _ in range(2)][changed]
        for _ in range(2):
            builder.constant(1, "i32")
        if through == "view":
            value = builder.value("view", value, **PURE)
        elif through == "branch":
            builder.end("br", value, to=[block := builder.block("i32")])
            [value] = builder.switch_to(block)
        elif through == "region":
            value = builder.value("run", type="i32", regions=[region(lambda _: value)], **PURE)
        if through == "callee":
            builder.call(callee, value)
        else:
            builder.op("fill_", value, in_place=[value], **PURE)
        assert removed(builder, callee) == ["constant"]

    def test_uses_of_a_view_merge_only_between_changes(self):
        builder, x, _ = start()
        view = builder.value("view", x, **PURE)
        for _ in range(2):
            builder.value("sum", view, **PURE)
            builder.value("sum", view, **PURE)
            builder.op("fill_", x, in_place=[x], **PURE)
        assert removed(builder) == ["sum", "sum"]

    def test_a_change_to_a_global_shows_through_every_handle_to_it(self):
        data, (builder, *_) = ssa.Global("g", "i32", 0, mutable=True), start()
        fields = {"type": "i32", "properties": {"of": data.symbol}, **PURE}
        first, second = (builder.value("handle", **fields) for _ in range(2))
        for _ in range(2):
            builder.value("sum", first, **PURE)
            builder.op("fill_", second, in_place=[second], **PURE)
        assert removed(builder, data) == []

    def test_reads_in_a_graph_with_feedback_and_a_write_stay(self):
        builder, address, _ = start()
        builder.op("store", later := ssa.Value("i32"), effects=ssa.WRITES)
        load(builder, address)
        builder.value("load", address, type=later, effects=ssa.READS)
        assert not passes.cse(builder.region(graph=True)).report
        assert passes.partition_blocks(builder.region(graph=True), bool) == []

    def test_a_graph_region_has_its_earlier_uses_rewritten(self):
        def graph(repeats):
            builder, x, _ = start()
            first, second = ssa.Value("i32"), ssa.Value("i32")
            builder.value("register", second if repeats else first, **PURE)
            for result in (first, second)[: 1 + repeats]:
                builder.value("not", x, type=result, **PURE)
            return builder.region(graph=True)

        assert passes.cse(graph(True)).module == graph(False)

    def test_functions_that_share_one_body_are_each_rewritten(self):
        builder, x, _ = start()
        builder.ret(*(builder.value("neg", x, **PURE) for _ in range(2)))
        first = builder.function("f")
        module = ssa.Module.of(first, sh.replace(first, name="g", symbol=ssa.Symbol()))
        assert opcodes(passes.cse(module).module) == ["neg", "return"] * 2


def redundant_reads(successors, plots):
    """The blocks whose read has one above it, with no write on any path since that last ran."""

    def may_see_a_write(source, target):
        pending = [(block, plots[source] == "rw") for block in successors[source]]
        seen = set()
        while pending:
            block, is_dirty = state = pending.pop()
            if block == target and (is_dirty or plots[target] == "wr"):
                return True
            if block != source and state not in seen:
                seen.add(state)
                pending += [(to, is_dirty or "w" in plots[block]) for to in successors[block]]
        return False

    return {
        block
        for block, above in dominators(successors).items()
        for other in above - {block}
        if "r" in plots[block] and "r" in plots[other] and not may_see_a_write(other, block)
    }


class TestShare:
    def test_equal_subterms_become_one_node(self):
        x = Nodes.Var("x")

        def term():
            return Nodes.Op("add", (Nodes.Op("neg", (x,)), {"w": np.arange(3)}, 1.5))

        before = Nodes.Op("pair", (term(), term()))
        after = passes.share(before)
        assert after == before
        assert after.args[0] is after.args[1]
        assert before.args[0] is not before.args[1]
        assert passes.share(after) is after

    @pytest.mark.parametrize(
        "pair",
        [
            (Nodes.Var("x"), Nodes.Var("x")),
            (0.0, -0.0),
            (1, True),
            (np.zeros(2), -np.zeros(2)),
        ],
    )
    def test_what_differs_stays_apart(self, pair):
        before = [Nodes.Op("f", (leaf,)) for leaf in pair]
        after = passes.share(before)
        assert after[0] is not after[1]
        assert sh.structural_equal(after, before)

    def test_dag_nodes_keep_their_sharing_under_binders_too(self):
        @sh.node(kind="dag")
        class Draw:
            shape: object

        first, second = (Draw(Nodes.Op("shape")) for _ in range(2))
        draws = first, second, first
        before = tuple(Nodes.Lam(x := Nodes.Var("x"), Nodes.Op("f", (x, d))) for d in draws)
        after = passes.share(before)
        assert sh.structural_equal(after, before)
        a, b, c = (term.body.args[1] for term in after)
        assert a is c is not b
        assert a.shape is b.shape

    def test_binders_that_differ_in_names_alone_become_one(self):
        def pick(which):
            variables = Nodes.Var("x"), Nodes.Var("y")
            return Nodes.Lam(variables[0], Nodes.Lam(variables[1], variables[which]))

        before = tuple(map(pick, [0, 1, 1, 0]))
        a, b, c, d = after = passes.share(before)
        assert sh.structural_equal(after, before)
        assert a is d is not b
        assert b is c

    def test_a_node_with_a_pattern_is_rebuilt_whole(self):
        @sh.node
        class Match:
            note: str = sh.field(ignore=True)
            pattern: object = sh.field(defines="pattern")
            value: object

        x = Nodes.Var("x")
        before = [Match("n", Nodes.Op("p", (x,)), (Nodes.Op("v"), Nodes.Op("v"))) for _ in "ab"]
        first, second = after = passes.share(before)
        assert sh.structural_equal(after, before)
        assert first is second
        assert (first.note, first.pattern.args) == ("n", (x,))
        assert first.value[0] is first.value[1]

    def test_equal_functions_of_two_modules_keep_their_symbols(self):
        modules = [ssa.Module.of(f := caller("f"), caller(name, f)) for name in "ab"]
        for module in passes.share(modules):
            assert module.symbols[0] is module["f"].symbol

    def test_a_foreign_object_is_shared_whole_but_is_no_root(self):
        @dataclass
        class Span:
            ends: tuple

        first, second = passes.share([Nodes.Op("f", (Span((1, 2)),)) for _ in range(2)])
        assert first is second
        assert first.args == (Span((1, 2)),)
        with pytest.raises(TypeError, match=r"needs @sh.node classes, not .*Span"):
            passes.share(Span(()))


def caller(name, *callees, mark=0, **fields):
    builder = ssa.Builder()
    builder.constant(mark, "i32")
    for callee in callees:
        builder.call(getattr(callee, "symbol", callee), results=[])
    builder.ret()
    return builder.function(name, **{"exported": False, **fields})


def names(module):
    return [definition.name for definition in module.definitions]


class TestDedupFunctions:
    def test_callers_merge_after_their_callees(self):
        f, g, other = caller("f"), caller("g"), caller("other", mark=1)
        ff, gg, oo = (caller(callee.name * 2, callee) for callee in (f, g, other))
        main = caller("main", ff, gg, oo, g, exported=True)
        after, report = passes.dedup_functions(ssa.Module.of(main, ff, gg, oo, f, g, other))
        expected = caller("main", ff, ff, oo, f, exported=True)
        assert after == ssa.Module.of(expected, ff, oo, f, other)
        assert [(old.name, new.name) for old, new in report] == [("gg", "ff"), ("g", "f")]

    def test_classes_are_those_of_unfolding_the_calls(self):
        merged = 0
        for seed in range(400):
            dice = random.Random(seed)
            count, width = dice.randint(1, 12), dice.randint(1, 2)
            symbols = [ssa.Symbol() for _ in range(count)]
            calls = [dice.choices(range(count), k=width) for _ in symbols]
            classes = marks = [int(dice.random() < 0.2) for _ in symbols]
            for _ in symbols:
                keys = [(marks[i], [classes[to] for to in calls[i]]) for i in range(count)]
                classes = [keys.index(key) for key in keys]
            functions = [
                caller(str(i), *(symbols[to] for to in calls[i]), mark=marks[i], symbol=symbol)
                for i, symbol in enumerate(symbols)
            ]
            after, report = passes.dedup_functions(ssa.Module.of(*functions))
            expected = {str(i): str(first) for i, first in enumerate(classes) if first != i}
            assert {old.name: new.name for old, new in report} == expected, seed
            assert sh.free_vars(after) == []
            merged += len(report)
        assert merged > 400

    def test_exported_names_stay(self):
        private, first, second = caller("p"), caller("a", exported=True), caller("b", exported=True)
        main = caller("main", private, second, exported=True)
        after, _ = passes.dedup_functions(ssa.Module.of(private, first, second, main))
        assert after == ssa.Module.of(first, second, caller("main", first, first, exported=True))

    def test_declarations_and_different_globals_keep_functions_apart(self):
        outside = [ssa.Function(name, ssa.FunctionType(), exported=False) for name in "ab"]
        outside += [sh.replace(f, body=ssa.Region(), symbol=ssa.Symbol()) for f in outside]
        outside += [ssa.Global(name, "i32", 0, mutable=True) for name in "cd"]
        free = [ssa.Symbol(), ssa.Symbol()]
        callers = [caller(f"f{i}", target) for i, target in enumerate(outside + free)]
        assert not passes.dedup_functions(ssa.Module.of(*outside, *callers)).report

    def test_nothing_merges_across_tables_and_a_path_stays_whole(self):
        inner = ssa.Module.of(caller("a"), caller("b"), caller("c"), name="inner")
        main = caller("main", ssa.SymbolPath(inner.symbol, ["c"]))
        after, _ = passes.dedup_functions(ssa.Module.of(caller("a"), inner, main))
        assert (names(after), names(after["inner"])) == (["a", "inner", "main"], ["c"])

    def test_references_move_at_any_depth_of_any_definition(self):
        f, g = caller("f"), caller("g")

        def users(symbol):
            table = {"z": 1, "entries": ((symbol, 1),), "a": 2}
            inner = ssa.Module.of(caller("h", symbol, attributes=table), attributes=table)
            return ssa.Global("table", "ptr", table), inner

        after, _ = passes.dedup_functions(ssa.Module.of(f, g, *users(g.symbol)))
        assert after == ssa.Module.of(f, *users(f.symbol))
        assert list(after["table"].value) == ["z", "entries", "a"]

    @pytest.mark.parametrize("place", ["type", "foreign object"])
    def test_a_reference_that_cannot_move_keeps_its_function(self, place):
        @dataclass
        class Pointer:
            to: object

        f, g, builder = caller("f"), caller("g"), ssa.Builder()
        if place == "type":
            builder.op("op", results=[("pointer to", g.symbol)])
        else:
            builder.op("op", attributes={"k": Pointer(g.symbol)})
        after, _ = passes.dedup_functions(ssa.Module.of(f, g, builder.function("main")))
        assert names(after) == ["g", "main"]
        assert sh.free_vars(after) == []

    @pytest.mark.parametrize("commutative", [False, True])
    def test_operands_commute_on_request(self, commutative):
        def function(name, step):
            builder, *operands = start()
            builder.ret(builder.value("add", *operands[::step], commutative=True))
            return builder.function(name, exported=False)

        module = ssa.Module.of(function("f", 1), function("g", -1))
        assert len(passes.dedup_functions(module, commutative=commutative).report) == commutative


class TestDedupConstants:
    def test_only_immutable_globals_of_the_same_bits_merge(self):
        zeros = np.zeros(1000, np.float32)
        last = np.append(zeros[1:], np.float32(-0.0))
        values = {"a": zeros, "b": ssa.splat(0, [1000], "float32"), "c": last, "d": None, "e": None}
        data = [ssa.Global(name, "t", value, exported=False) for name, value in values.items()]
        data.append(ssa.Global("m", "t", zeros, exported=False, mutable=True))
        after, _ = passes.dedup_constants(ssa.Module.of(*data, caller("f", data[1])))
        assert after == ssa.Module.of(data[0], *data[2:], caller("f", data[0]))

    def test_operations_merge_in_a_function_and_share_memory_across_them(self):
        def function(name, count):
            builder = ssa.Builder()
            weights = [builder.constant(np.arange(9.0)) for _ in range(count)]
            builder.ret(*(builder.value("neg", weights[i % count], **PURE) for i in range(2)))
            return builder.function(name)

        after, report = passes.dedup_constants(ssa.Module.of(function("f", 2), function("g", 1)))
        assert after == ssa.Module.of(function("f", 1), function("g", 1))
        first, second = (op.properties["value"] for op in walk(after) if op.opcode == "constant")
        assert first is second
        assert len(report) == 2


def folded(opcode, source, shape, padding=None, **fields):
    """What an operation on a constant folds to, if anything."""
    builder = ssa.Builder("float32")
    operands = [builder.constant(source)]
    if isinstance(padding, str):
        operands += builder.arguments
    elif padding is not None:
        operands.append(builder.constant(padding, "float32"))
    its_type = ssa.TensorType(fields.pop("element", "float32"), shape)
    builder.ret(builder.value(opcode, *operands, type=its_type, **{**PURE, **fields}))
    after, _ = passes.fold_splats(builder.function("f"))
    return list(walk(after))[-2].properties.get("value")


def splat(element, *shape):
    return ssa.splat(element, shape, "float32")


class TestFoldSplats:
    @pytest.mark.parametrize("opcode", sorted(passes.REARRANGES | passes.PADS))
    def test_each_kind_folds_a_splat_however_it_is_stored(self, opcode):
        for source in splat(0.1, 64, 128), np.full((64, 128), 0.1, np.float32):
            assert folded(opcode, source, (4, 8, 8, 32)) == splat(0.1, 4, 8, 8, 32)

    @pytest.mark.parametrize("opcode", sorted(passes.PADS))
    @pytest.mark.parametrize(
        ("element", "padding", "folds"),
        [
            (0.1, 0.1, True),
            (0.1, np.float32(0.1), True),
            (0.1, splat(0.1), True),
            (np.nan, np.nan, True),
            (0.1, 0.0, False),
            (0.0, -0.0, False),
            (0.0, np.int32(0), False),
            (np.inf, 1e300, False),
            (0.1, "at run time", False),
            (0.1, None, False),
        ],
    )
    def test_padding_must_have_the_bits_of_the_splat(self, opcode, element, padding, folds):
        expected = splat(element, 4, 8, 8, 32)
        padded = folded(opcode, splat(element, 63, 127), expected.shape, padding)
        assert padded == (expected if folds else None)
        assert folded(opcode, splat(element, 64, 128), expected.shape, padding) == expected

    @pytest.mark.parametrize(("padding", "folds"), [(0.1, True), (0.0, False), (None, False)])
    def test_a_pad_that_also_crops_may_pad_at_the_same_size(self, padding, folds):
        shifted = folded("pad", splat(0.1, 4), (4,), padding, properties={"low": 1, "high": -1})
        assert shifted == (splat(0.1, 4) if folds else None)

    def test_what_is_not_surely_a_splat_stays(self):
        assert folded("reshape", np.float32([0, 0, 0, -0.0]), (2, 2)) is None
        assert folded("reshape", splat(1, 0), (0, 2)) is None
        assert folded("reshape", splat(1, 4), (2, None)) is None
        assert folded("reshape", splat(1, 4), (2, 2), effects=None) is None
        assert folded("reshape", splat(1, 4), (2, 2), element="int32") is None
        assert folded("negate", splat(1, 4), (4,)) is None

    def test_a_splat_is_never_expanded(self):
        huge = folded("pad", splat(2, 1 << 24, 1 << 24), (1 << 25, 1 << 25), 2.0)
        assert huge == splat(2, 1 << 25, 1 << 25)

    def test_a_constant_that_is_changed_in_place_is_no_splat(self):
        builder = ssa.Builder()
        source = builder.constant(splat(1, 4))
        builder.op("scatter_", source, in_place=[source], **PURE)
        builder.value("reshape", source, **PURE)
        assert not passes.fold_splats(builder.region()).report

    def test_other_opcodes_can_be_named(self):
        builder = ssa.Builder()
        builder.value("transpose", builder.constant(splat(1, 2, 2)), **PURE)
        after, _ = passes.fold_splats(builder.region(), rearranges=["transpose"])
        assert opcodes(after) == ["constant", "constant"]


X, Y = ssa.Value("i32"), ssa.Value("i32")
DEFINE_X = ssa.Operation("define", results=[X])
USE_X = ssa.Operation("use", [X])


def holding(*operations, **fields):
    return ssa.Operation("hold", regions=[ssa.Region([ssa.Block([], operations)])], **fields)


@pytest.mark.parametrize("apply", EVERY_PASS)
@pytest.mark.parametrize(
    ("operations", "error", "message"),
    [
        ([USE_X], ValueError, "Operation 'use' uses an undefined value"),
        ([holding(DEFINE_X), USE_X], ValueError, "'use' uses an undefined value"),
        ([ssa.Operation("a", [Y], [X]), ssa.Operation("b", [X], [Y])], ValueError, "'a' .* cycle"),
        ([holding(USE_X, results=[X])], ValueError, "'use' uses a value before its definition"),
        ([DEFINE_X, holding(USE_X, isolated=True)], ValueError, "'use' is in an isolated region"),
        ([DEFINE_X, DEFINE_X], ValueError, "'define' .* defined twice"),
        ([DEFINE_X, holding(DEFINE_X)], ValueError, "'define' .* defined twice"),
        ([ssa.Operation("br", successors=[ssa.Label()])], ValueError, "'br' branches to a block"),
        ([ssa.Operation("end", terminator=True), DEFINE_X], ValueError, "'end' ends its block"),
        ([DEFINE_X, ssa.Operation("op", in_place=[X])], ValueError, "not one of its operands"),
        ([DEFINE_X, ssa.Operation("op", attributes={"k": X})], ValueError, "may hide a use"),
        ([ssa.Operation("op", effects=64)], ValueError, "'op' has effects"),
        ([ssa.Operation("op", isolated=1)], TypeError, "neither True nor False"),
        ([ssa.Operation("op", [1])], TypeError, "no Value"),
        ([ssa.Operation("op", regions=[1])], TypeError, "no Region"),
        (["text"], TypeError, "no Operation"),
    ],
)
def test_a_malformed_program_is_refused_and_nothing_is_left(apply, operations, error, message):
    body = ssa.Region([ssa.Block([], operations)])
    module = ssa.Module.of(ssa.Function("f", ssa.FunctionType(), body))
    cells = _core.usage()["cells"]
    with pytest.raises(error, match=message):
        apply(module)
    assert _core.usage()["cells"] <= cells


@pytest.mark.parametrize("apply", EVERY_PASS)
def test_what_is_no_program_is_refused(apply):
    with pytest.raises(TypeError, match=r"Module.*not Operation"):
        apply(DEFINE_X)
