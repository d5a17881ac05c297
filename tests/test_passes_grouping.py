"""`partition` against brute force, and `fuse` on layers with weights."""

import itertools
import random

import numpy as np
import pytest
from programs import opcodes, walk
from structhash import passes
from structhash.ir import ssa

PURE = {"effects": ssa.PURE}
LAYER = ("conv", "bias", "relu")


def random_graph(dice, count):
    inputs = [[j for j in range(i) if dice.random() < 1.5 / i] for i in range(count)]
    return inputs, *([dice.random() < odds for _ in inputs] for odds in (0.65, 0.3))


def fewest_groups(inputs, fusible, effects):
    """Tries every order that keeps the dependences and the effects."""
    needs = [
        {*own, *(j for j in range(i) if effects[i] and effects[j])} for i, own in enumerate(inputs)
    ]

    def orders(done):
        ready = [i for i, needed in enumerate(needs) if i not in done and needed <= {*done}]
        return [order for i in ready for order in orders([*done, i])] if ready else [done]

    return min(
        sum(kind for kind, _ in itertools.groupby(o, fusible.__getitem__)) for o in orders([])
    )


def assert_valid(groups, inputs, fusible, effects):
    order = [index for group in groups for index in group]
    place = {index: position for position, index in enumerate(order)}
    assert sorted(order) == list(range(len(inputs)))
    assert all(place[before] < place[i] for i in order for before in inputs[i])
    assert [i for i in order if effects[i]] == [i for i in sorted(order) if effects[i]]
    assert all(len(group) == 1 or (group and all(fusible[i] for i in group)) for group in groups)


def test_the_number_of_fusible_groups_is_the_least():
    for seed in range(1200):
        dice = random.Random(seed)
        graph = random_graph(dice, dice.randrange(8))
        groups = passes.partition(*graph)
        assert_valid(groups, *graph)
        assert sum(graph[1][group[0]] for group in groups) == fewest_groups(*graph), seed


def test_effects_keep_their_order_in_larger_graphs():
    for seed in range(5000):
        graph = random_graph(random.Random(seed), 20)
        assert_valid(passes.partition(*graph), *graph)


def test_two_draws_do_not_fuse_around_a_third():
    inputs, fusible = [[], [], []], [True, False, True]
    assert passes.partition(inputs, fusible, [True] * 3) == [[0], [1], [2]]
    assert passes.partition(inputs, fusible, [False] * 3) == [[1], [0, 2]]


def test_any_iterables_will_do():
    inputs = iter([(), np.array([0]), {0, 1}])
    assert passes.partition(inputs, np.ones(3, bool), (0, 0, 1)) == [[0, 1, 2]]


@pytest.mark.parametrize(
    ("inputs", "count", "error", "message"),
    [
        *(([[], [bad]], 2, ValueError, "operation 1 .* earlier") for bad in (1, 2, -1, 1 << 32)),
        ([[], [1 << 70]], 2, ValueError, "operation 1 .* earlier"),
        ([[1], [0]], 2, ValueError, "operation 0 .* earlier"),
        ([[], []], 1, ValueError, "fusible has 1 entries, but inputs has 2"),
        ([[], [0.0]], 2, TypeError, "integer"),
        ([[], 0], 2, TypeError, "not iterable"),
    ],
)
def test_a_malformed_graph_is_refused(inputs, count, error, message):
    with pytest.raises(error, match=message):
        passes.partition(inputs, [True] * count, [False] * count)


def can_pass(first, second):
    """Whether an unfusible operation moves ahead of the fusible one before it."""
    builder = ssa.Builder("i32")
    [x] = builder.arguments
    for opcode, effects in ("first", first), ("second", second):
        fields = (
            {"effects": ssa.PURE, "in_place": [x]}
            if effects == "in place"
            else {"effects": effects}
        )
        builder.op(opcode, x, **fields)
    builder.ret()
    [(_, groups)] = passes.partition_blocks(builder.function("f"), lambda op: op.opcode != "second")
    assert groups[-1] == [2]
    return groups[0] == [1]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (ssa.PURE, ssa.WRITES, True),
        (ssa.READS, ssa.READS, True),
        (ssa.READS, ssa.RANDOM, True),
        (ssa.READS, ssa.WRITES, False),
        (ssa.READS, ssa.FREES, False),
        (ssa.READS, None, False),
        (ssa.RANDOM, ssa.RANDOM, False),
        (ssa.WRITES, ssa.MAY_TRAP, False),
        (ssa.PURE, "in place", False),
        (ssa.RANDOM, "in place", False),
    ],
)
def test_which_effects_pass_each_other(first, second, expected):
    assert can_pass(first, second) == can_pass(second, first) == expected


def test_a_captured_value_is_a_dependence():
    builder, inner = ssa.Builder(), ssa.Builder()
    inner.end("yield", builder.value("make", type="i32", **PURE))
    builder.op("run", regions=[inner.region()], **PURE)
    found = passes.partition_blocks(builder.region(), lambda op: op.opcode == "make")
    assert [groups for _, groups in found] == [[[0], [1]], [[0]]]


def network(*weights, extra_user=False):
    builder = ssa.Builder(ssa.TensorType("float32", (8,)))
    [x] = builder.arguments
    for weight, bias in weights:
        convolved = builder.value("conv", x, builder.constant(weight), **PURE)
        biased = builder.value(
            "bias", convolved, x if bias is None else builder.constant(bias), **PURE
        )
        x = builder.value("relu", biased, **PURE)
    builder.ret(x, *[convolved] * extra_user)
    return ssa.Module.of(builder.function("main"))


def callees(module):
    symbols = module.symbols
    names = {id(symbol): d.name for symbol, d in zip(symbols, module.definitions, strict=True)}
    return [names[id(op.properties["callee"])] for op in walk(module) if op.opcode == "call"]


ZEROS = np.zeros(8, np.float32)
NEAR_ZEROS = np.append(ZEROS[1:], np.float32(-0.0))


def test_bound_layers_share_a_function_only_with_the_same_weights():
    module = network((ZEROS, ZEROS), (NEAR_ZEROS, ZEROS), (ZEROS.copy(), ZEROS))
    fused, report = passes.fuse(module, patterns=[LAYER], bind_constants=True)
    assert callees(fused) == [new.name for _, new in report] == ["fused_0", "fused_1", "fused_0"]
    assert [tuple(op.opcode for op in old) for old, _ in report] == [LAYER] * 3
    assert opcodes(fused["main"]) == ["call"] * 3 + ["return"]
    for name, weight in ("fused_0", ZEROS), ("fused_1", NEAR_ZEROS):
        assert next(walk(fused[name])).properties["value"].numpy().tobytes() == weight.tobytes()
    assert len(fused.definitions) == 3


def test_unbound_layers_of_one_shape_share_one_function():
    module = network((ZEROS, ZEROS), (NEAR_ZEROS, None), (ZEROS + 1, ZEROS), (ZEROS[:4], ZEROS))
    fused, _ = passes.fuse(module, patterns=[LAYER], bind_constants=False)
    assert callees(fused) == ["fused_0", "fused_0", "fused_0", "fused_3"]
    assert opcodes(fused["fused_0"]) == [*LAYER, "return"]
    assert opcodes(fused["main"]).count("constant") == 7


def test_an_earlier_pattern_wins_and_an_inner_value_stays_inside():
    module = network((ZEROS, ZEROS), (ZEROS, ZEROS), extra_user=True)
    _, report = passes.fuse(module, patterns=[LAYER, LAYER[1:], LAYER[:2]])
    assert [tuple(op.opcode for op in old) for old, _ in report] == [LAYER, LAYER[1:]]


@pytest.mark.parametrize("between", [ssa.WRITES, ssa.READS])
def test_a_match_does_not_carry_a_read_past_a_write(between):
    builder = ssa.Builder("i32")
    loaded = builder.value("load", *builder.arguments, effects=ssa.READS)
    builder.op("other", effects=between)
    builder.ret(builder.value("relu", loaded, **PURE))
    _, report = passes.fuse(ssa.Module.of(builder.function("f")), patterns=[("load", "relu")])
    assert len(report) == (between == ssa.READS)


def test_a_predicate_outlines_connected_parts_into_the_nearest_module():
    builder = ssa.Builder("i32", "i32")
    ends = [
        builder.value("exp", builder.value("neg", x, **PURE), **PURE) for x in builder.arguments
    ]
    builder.ret(builder.value("neg", builder.value("sort", *ends, **PURE), **PURE))
    module = ssa.Module.of(ssa.Module.of(builder.function("fused_0"), name="inner"))
    fused, _ = passes.fuse(module, lambda op: op.opcode != "sort")
    [inner] = fused.definitions
    assert callees(inner) == ["fused_1", "fused_1", "fused_3"]
    assert opcodes(inner["fused_0"]) == ["call", "call", "sort", "call", "return"]
    assert opcodes(inner["fused_1"]) == ["neg", "exp", "return"]


def test_fuse_checks_its_arguments():
    module = network((ZEROS, ZEROS))
    for arguments in {}, {"fusible": bool, "patterns": [LAYER]}:
        with pytest.raises(TypeError, match="either a predicate or patterns"):
            passes.fuse(module, **arguments)
    with pytest.raises(TypeError, match="list of opcodes"):
        passes.fuse(module, patterns=LAYER)
    with pytest.raises(ValueError, match="at least one opcode"):
        passes.fuse(module, patterns=[()])
