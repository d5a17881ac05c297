"""Seeded arithmetic on tensors, as structhash's SSA nodes and as MLIR in each package."""

import random
from typing import Any

from structhash.ir import ssa

type Step = tuple[str, int, int]
"""An opcode and the positions of its operands, or `arith.constant`, a number and 0."""

CONSTANT = "arith.constant"
OPCODES = ("arith.addi", "arith.muli", "arith.subi", "arith.xori", CONSTANT)
COMMUTATIVE = ("arith.addi", "arith.muli", "arith.xori")
SHAPE, TYPE = (4, 8), "tensor<4x8xi32>"


def program(size: int, seed: int = 0) -> list[Step]:
    """A running total of terms, so that no peer finds dead code. About half are repeats."""
    rng = random.Random(seed)
    steps: list[Step] = []
    while len(steps) < size:
        total, opcode = len(steps) + 1, rng.choice(OPCODES)
        if steps and rng.random() < 0.4:
            steps.append(rng.choice(steps[-200::2]))
        elif opcode == CONSTANT:
            steps.append((opcode, rng.randrange(100), 0))
        else:
            steps.append((opcode, total, rng.randrange(total)))
        steps.append(("arith.addi", total, total + 1))
    return steps


def near_miss(steps: list[Step]) -> list[Step]:
    _, total, term = steps[-1]
    return [*steps[:-1], ("arith.addi", total - 1, term)]


def programs(count: int, size: int) -> list[list[Step]]:
    """Each comes four times."""
    return [program(size, seed % (count // 4)) for seed in range(count)]


def ssa_function(steps: list[Step], name: str = "f") -> ssa.Function:
    value_type = ssa.TensorType("i32", SHAPE)
    builder = ssa.Builder(value_type, value_type)
    values = list(builder.arguments)
    for opcode, a, b in steps:
        if opcode == CONSTANT:
            value = builder.constant(ssa.splat(a, SHAPE, "int32"), value_type)
        else:
            operands, commutes = (values[a], values[b]), opcode in COMMUTATIVE
            value = builder.value(opcode, *operands, effects=ssa.PURE, commutative=commutes)
        values.append(value)
    builder.ret(values[-1])
    return builder.function(name, exported=False)


def text(*functions: list[Step]) -> str:
    lines = []
    for index, steps in enumerate(functions):
        lines.append(f"func.func private @f{index}(%v0: {TYPE}, %v1: {TYPE}) -> {TYPE} {{")
        for number, (opcode, a, b) in enumerate(steps, start=2):
            operands = f"dense<{a}>" if opcode == CONSTANT else f"%v{a}, %v{b}"
            lines.append(f"%v{number} = {opcode} {operands} : {TYPE}")
        lines += [f"return %v{len(steps) + 1} : {TYPE}", "}"]
    return "\n".join(lines)


def parse(package: str, source: str) -> Any:
    """A module of xDSL, IREE or jaxlib, in a context of its own."""
    if package == "xDSL":
        from xdsl.context import Context
        from xdsl.dialects import arith, builtin, func
        from xdsl.parser import Parser

        dialects = Context(allow_unregistered=True)
        for dialect in arith.Arith, builtin.Builtin, func.Func:
            dialects.load_dialect(dialect)
        return Parser(dialects, source).parse_module()
    if package == "IREE":
        from iree.compiler import ir

        context = ir.Context()
    else:
        from jax.interpreters.mlir import ir, make_ir_context

        context = make_ir_context()
    context.allow_unregistered_dialects = True
    return ir.Module.parse(source, context)


def operations(module: Any) -> list[Any]:
    """The bindings' operations do not keep their module alive, so the caller must."""
    if hasattr(module, "ops"):
        return list(module.ops)
    return [view.operation for view in module.body.operations]
