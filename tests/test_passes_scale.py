"""Inputs on which a pass that recursed would crash, and a quadratic one would not finish."""

import gc

from lang import Nodes
from programs import random_module
from structhash import _core, passes
from structhash.ir import ssa

SIZE = 100_000
PURE = {"effects": ssa.PURE}


def nest(depth, captured):
    operation = ssa.Operation("neg", [captured], [ssa.Value("i32")], **PURE)
    for _ in range(depth):
        operation = ssa.Operation("run", regions=[ssa.Region([ssa.Block([], [operation])])], **PURE)
    return operation


def test_deep_regions():
    x = ssa.Value("i32")

    def function(name, count):
        body = ssa.Region([ssa.Block([x], [nest(SIZE // 2, x) for _ in range(count)])])
        return ssa.Function(name, ssa.FunctionType(), body, exported=False)

    twice, once = function("f", 2), function("g", 1)
    merged, report = passes.cse(ssa.Module.of(twice, once))
    assert len(report) == 1
    assert len(passes.dedup_functions(merged).report) == 1
    assert len(passes.fuse(ssa.Module.of(once), lambda op: op.opcode == "neg").report) == 1


def test_many_regions_that_differ_only_in_what_they_capture():
    values = [ssa.Value("i32") for _ in range(SIZE // 2)]
    region = ssa.Region([ssa.Block(values, [nest(1, value) for value in values * 2])])
    assert len(passes.cse(region).report) == len(values)


def test_many_early_exits():
    builder = ssa.Builder("ptr")
    failure = builder.block()
    for _ in range(SIZE):
        builder.value("load", *builder.arguments, effects=ssa.READS)
        builder.end("check", to=[block := builder.block(), failure])
        builder.switch_to(block)
    builder.op("store", effects=ssa.WRITES)
    builder.end("br", to=[failure])
    builder.switch_to(failure)
    builder.value("load", *builder.arguments, effects=ssa.READS)
    assert len(passes.cse(builder.region()).report) == SIZE - 1


def test_long_chains_of_callers():
    functions = []
    for end in "same", "same", "other":
        operation = ssa.Operation(end, effects=ssa.WRITES)
        for _ in range(SIZE // 4):
            body = ssa.Region([ssa.Block([], [operation])])
            functions.append(ssa.Function("f", ssa.FunctionType(), body, exported=False))
            operation = ssa.Operation(ssa.CALL, properties={"callee": functions[-1].symbol}, **PURE)
    assert len(passes.dedup_functions(ssa.Module.of(*functions)).report) == SIZE // 4


def test_a_long_chain_folds_and_fuses():
    builder = ssa.Builder()
    value = builder.constant(ssa.splat(1, [4]))
    for _ in range(SIZE // 4):
        value = builder.value("reshape", value, **PURE)
    builder.ret(value)
    module = ssa.Module.of(builder.function("f"))
    assert len(passes.fold_splats(module).report) == SIZE // 4
    assert len(passes.fuse(module, lambda _: True).report) == 1


def test_partition_of_an_alternating_chain():
    count = 10 * SIZE
    groups = passes.partition([()] * count, [True, False] * (count // 2), [True] * count)
    assert len(groups) == count


def test_share_on_deep_and_doubling_terms():
    def lets(used):
        variables = [Nodes.Var("x") for _ in range(SIZE // 2)]
        term = variables[used]
        for variable in variables:
            term = Nodes.Let(variable, Nodes.Op("one"), term)
        return term

    def doubled():
        term = Nodes.Op("leaf")
        for _ in range(SIZE // 2):
            term = Nodes.Op("add", (term, term))
        return term

    a, b, c, d, e = passes.share((lets(-1), lets(-1), lets(-2), doubled(), doubled()))
    assert a is b is not c
    assert d is e


def test_passes_leave_nothing_in_the_arena():
    def cells_after(seeds):
        for seed in seeds:
            module = passes.fuse(random_module(seed), lambda _: True).module
            for apply in passes.cse, passes.dedup_constants, passes.fold_splats:
                module = passes.share(apply(module).module)
        del module
        gc.collect()
        return _core.usage()["cells"]

    assert cells_after(range(20)) == cells_after(range(20))
