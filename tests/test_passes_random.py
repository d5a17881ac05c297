"""Each pass keeps the bits of every result and the trace of effects, on random programs."""

import random
from collections import Counter
from functools import partial

import pytest
import structhash as sh
from machine import run
from programs import ARGUMENTS, opcodes, random_module
from structhash import passes
from structhash.ir import ssa

PATTERNS = [("add", "relu"), ("load", "sub"), ("add_", "sub"), ("reshape", "slice", "pad"), ["if"]]
BATCHES, BATCH = 8, 250


def fuse_some(module, seed, **options):
    dice = random.Random(seed)
    return passes.fuse(module, lambda _: dice.random() < 0.7, **options)


def test_the_machine_sees_a_wrong_merge():
    def module(merged):
        builder = ssa.Builder(*random_module(0)["main"].type.inputs)
        _, x, buffer = builder.arguments
        first = builder.value("load", buffer, type=x.type)
        builder.op("store", buffer, x)
        builder.ret(first if merged else builder.value("load", buffer, type=x.type))
        return ssa.Module.of(builder.function("main"))

    assert run(module(True), "main", *ARGUMENTS) != run(module(False), "main", *ARGUMENTS)


@pytest.mark.parametrize("batch", range(BATCHES))
def test_passes_keep_results_and_effects(batch):
    changed, traps = Counter(), 0
    for seed in range(batch * BATCH, (batch + 1) * BATCH):
        module, binds = random_module(seed), seed % 2 == 0
        every = {
            "cse": passes.cse,
            "functions": partial(passes.dedup_functions, commutative=binds),
            "constants": passes.dedup_constants,
            "splats": passes.fold_splats,
            "predicate": partial(fuse_some, seed=seed, bind_constants=binds),
            "patterns": partial(passes.fuse, patterns=PATTERNS, bind_constants=binds),
        }
        expected = run(module, "main", *ARGUMENTS)
        traps += expected[0] == "trap"
        # Each pass works on what the others left, in an order of the seed's.
        for name in random.Random(seed).sample(sorted(every), len(every)):
            after, report = every[name](module)
            assert run(after, "main", *ARGUMENTS) == expected, (seed, name)
            assert sh.free_vars(after) == [], (seed, name)
            assert bool(report) == (after is not module), (seed, name)
            changed[name] += bool(report)
            module = after
    assert min(changed.values()) > BATCH / 5, changed
    assert 0 < traps < BATCH / 5


@pytest.mark.parametrize(
    "apply", [passes.dedup_functions, passes.dedup_constants, passes.fold_splats]
)
def test_a_second_run_finds_nothing(apply):
    for seed in range(100):
        assert not apply(apply(random_module(seed)).module).report, seed


def test_exported_functions_still_do_what_they_did():
    merged = 0
    for seed in range(150):
        module = random_module(seed)
        after, report = passes.dedup_functions(module)
        merged += len(report)
        for function in module.definitions:
            if isinstance(function, ssa.Function) and function.exported:
                name = function.name
                assert run(after, name, *ARGUMENTS) == run(module, name, *ARGUMENTS), seed
    assert merged > 100


def test_sharing_changes_no_program():
    for seed in range(100):
        module = random_module(seed)
        shared = passes.share(module)
        assert shared == module
        assert opcodes(shared) == opcodes(module)
        assert passes.cse(shared).module == passes.cse(module).module
        assert run(shared, "main", *ARGUMENTS) == run(module, "main", *ARGUMENTS)
