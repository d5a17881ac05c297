"""CSE against MLIR's pass and xDSL's, `partition` against a plain loop, and how passes grow."""

import random
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from cases_ir import CONSTANT, OPCODES, Step, mlir_text, ssa_function
from harness import Call, Case, Row, Times, check, race, timed
from structhash import passes
from structhash.ir import ssa


def cases(quick: bool) -> Iterator[Case]:
    sizes = (10_000, 100_000) if quick else (10_000, 100_000, 1_000_000)
    for size in sizes:
        yield Case(f"CSE on SSA, {size:,} operations", partial(ssa_rows, size))
    for size in (1_000,) if quick else (1_000, 10_000):
        yield Case(f"CSE on xDSL, {size:,} operations", partial(xdsl_rows, size))
    for size in (4_000, *sizes[1:]):
        yield Case(f"partition, {size:,} operations", partial(partition_rows, size))
    yield Case(f"Growth of passes to {sizes[-1]:,} operations", partial(growth_rows, sizes[-1]))


def program(size: int) -> list[Step]:
    """A running total of terms, so that the peers find nothing dead. About half are repeats."""
    dice = random.Random(size)
    steps: list[Step] = []
    while len(steps) < size:
        total, opcode = len(steps) + 1, dice.choice(OPCODES)
        if steps and dice.random() < 0.4:
            steps.append(dice.choice(steps[-200::2]))
        elif opcode == CONSTANT:
            steps.append((opcode, dice.randrange(100), 0))
        else:
            steps.append((opcode, total, dice.randrange(total)))
        steps.append(("arith.addi", total, total + 1))
    return steps


def ssa_rows(size: int) -> Iterator[Row]:
    from iree.compiler import ir, passmanager

    steps, context = program(size), ir.Context()
    function, module = ssa_function(steps, ()), ir.Module.parse(mlir_text(steps, ()), context)
    manager = passmanager.PassManager.parse("builtin.module(cse)", context)
    manager.enable_verifier(False)

    def clone() -> tuple[Any]:
        return (module.operation.clone(),)

    [merged] = clone()
    manager.run(merged)
    left = len(merged.regions[0].blocks[0].operations[0].regions[0].blocks[0].operations)
    check(len(passes.cse(function).report) == size + 1 - left, "the number of merges")
    times = race(Call(partial(passes.cse, function)), Call(manager.run, clone), _repeats(size))
    yield Row("per operation", "MLIR", times.per(size), 2)


def xdsl_rows(size: int) -> Iterator[Row]:
    from xdsl.context import Context
    from xdsl.dialects import arith, func
    from xdsl.parser import Parser
    from xdsl.transforms.common_subexpression_elimination import cse

    context = Context()
    context.load_dialect(arith.Arith)
    context.load_dialect(func.Func)
    module = Parser(context, mlir_text(program(size), ())).parse_module()

    def clone() -> tuple[Any]:
        return (module.clone(),)

    ours, theirs = module.clone(), module.clone()
    passes.cse(ours)
    cse(theirs)
    # xDSL does not commute operands.
    check(len([*ours.walk()]) <= len([*theirs.walk()]) < size, "the number of merges")
    times = race(Call(passes.cse, clone), Call(cse, clone), 5)
    yield Row("per operation", "xDSL", times.per(size), 2)


def partition_rows(size: int) -> Iterator[Row]:
    dice = random.Random(size)
    inputs = [[dice.randrange(max(0, i - 50), i) for _ in range(min(i, 2))] for i in range(size)]
    fusible, effects = ([dice.random() < odds for _ in inputs] for odds in (0.8, 0.05))

    def plain_pass() -> None:
        for listed in inputs:
            for _ in listed:
                pass

    ours = Call(partial(passes.partition, inputs, fusible, effects))
    times = race(ours, Call(plain_pass), _repeats(size))
    yield Row("per operation", "an empty loop over the inputs", times.per(size), 0.334)


def layers(size: int) -> ssa.Module:
    """Functions of ten layers of five operations, each function twice."""
    functions = []
    for number in range(size // 50):
        builder = ssa.Builder(ssa.TensorType("int64", (4,)))
        [x] = builder.arguments
        for layer in range(10):
            weight = builder.constant(ssa.splat(number // 2 + layer % 5, (4,)))
            x = builder.value("conv", x, builder.value("reshape", weight, effects=0), effects=0)
            x = builder.value("relu", builder.value("bias", x, weight, effects=0), effects=0)
        builder.ret(x)
        functions.append(builder.function(f"f{number}", exported=False))
    return ssa.Module.of(*functions)


def growth_rows(size: int) -> Iterator[Row]:
    every: dict[str, Callable[[ssa.Module], object]] = {
        "cse": passes.cse,
        "share": passes.share,
        "dedup_functions": passes.dedup_functions,
        "dedup_constants": passes.dedup_constants,
        "fold_splats": passes.fold_splats,
        "fuse": partial(passes.fuse, patterns=[("conv", "bias", "relu")]),
    }
    modules = {count: layers(count) for count in (size, 10_000)}
    for name, apply in every.items():
        each = [min(timed(apply, m)[0] for _ in range(2)) / count for count, m in modules.items()]
        yield Row(f"{name}, per operation", "itself on 10,000", Times(*each), "near 1x")


def _repeats(size: int) -> int:
    return 3 if size > 100_000 else 9
