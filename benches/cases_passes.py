"""The passes, against MLIR's and xDSL's. Each side starts from its own IR, already built."""

import random
from collections.abc import Iterator
from functools import partial

from harness import Call, Case, Row, check, race
from mlir_programs import parse, program, ssa_function, text
from structhash import passes


def cse(size: int) -> Iterator[Row]:
    from iree.compiler.passmanager import PassManager

    steps = program(size)
    function, module = ssa_function(steps), parse("IREE", text(steps))
    manager = PassManager.parse("builtin.module(cse)", module.context)
    manager.enable_verifier(False)
    manager.run(merged := module.operation.clone())
    left = len(merged.regions[0].blocks[0].operations[0].regions[0].blocks[0].operations)
    check(len(passes.cse(function).report) == len(steps) + 1 - left > 0, "the number of merges")
    theirs = Call(manager.run, lambda: [module.operation.clone()])
    yield race("`cse`", Call(partial(passes.cse, function)), "MLIR's pass", theirs, target=2)


def xdsl_cse(size: int) -> Iterator[Row]:
    from xdsl.transforms.common_subexpression_elimination import cse as their_cse

    module = parse("xDSL", text(program(size)))
    a, b = module.clone(), module.clone()
    passes.cse(a)
    their_cse(b)
    # xDSL does not commute operands, so it may leave more.
    check(len([*a.walk()]) <= len([*b.walk()]) < len([*module.walk()]), "the operations left")
    ours, theirs = (Call(run, lambda: [module.clone()]) for run in (passes.cse, their_cse))
    yield race("`cse`", ours, "xDSL's pass", theirs, target=2)


def partition(size: int) -> Iterator[Row]:
    """No peer has this pass, so the yardstick is the least that one in Python could cost."""
    rng = random.Random(0)
    inputs = [[rng.randrange(max(0, i - 50), i) for _ in range(min(i, 2))] for i in range(size)]
    fusible, effects = ([rng.random() < odds for _ in inputs] for odds in (0.8, 0.05))

    def empty_loop() -> None:
        for listed in inputs:
            for _ in listed:
                pass

    ours = partial(passes.partition, inputs, fusible, effects)
    group = {at: number for number, members in enumerate(ours()) for at in members}
    check(all(group[i] <= group[at] for at in range(size) for i in inputs[at]), "the order")
    yield race("`partition`", Call(ours), "an empty loop", Call(empty_loop), target=0.33)


CASES = [
    Case("Pass on `ir.ssa` nodes, {:,} operations", cse, 50_000),
    Case("Pass on xDSL, {:,} operations", xdsl_cse, 5_000),
    Case("Pass on lists, {:,} operations", partition, 100_000),
]
