"""The ready-made IRs, against MLIR's C++ equivalence and against TVM's own loop nests."""

import random
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import structhash as sh
from harness import Call, Case, Row, check, race
from structhash.ir import ssa, tir

Step = tuple[str, int, int]
"""An opcode and the positions of its operands, or `arith.constant`, a number and 0."""

Shape = tuple[int, ...]

CONSTANT = "arith.constant"
OPCODES = ("arith.addi", "arith.muli", "arith.subi", "arith.xori", CONSTANT)
COMMUTATIVE = ("arith.addi", "arith.muli", "arith.xori")
REPEATS = 9


def cases(quick: bool) -> Iterator[Case]:
    for size in (1_000, 10_000) if quick else (1_000, 10_000, 100_000):
        yield Case(f"SSA function, {size:,} operations", partial(ssa_rows, size))
        yield Case(f"SSA function on tensors, {size:,} operations", partial(ssa_rows, size, (4, 8)))
    for count in (10, 100) if quick else (10, 100, 1_000):
        yield Case(f"tir, {count:,} loop nests", partial(tir_rows, count))


def program(size: int) -> list[Step]:
    """Integer arithmetic on two arguments. Each step uses the last value and an earlier one."""
    dice = random.Random(size)
    steps = []
    for defined in range(2, size + 2):
        opcode = dice.choice(OPCODES)
        operands = (
            (dice.randrange(100), 0)
            if opcode == CONSTANT
            else (defined - 1, dice.randrange(defined))
        )
        steps.append((opcode, *operands))
    return steps


def ssa_function(steps: list[Step], shape: Shape) -> ssa.Function:
    value_type = ssa.TensorType("i32", shape) if shape else "i32"
    builder = ssa.Builder(value_type, value_type)
    values = list(builder.arguments)
    for opcode, a, b in steps:
        if opcode == CONSTANT:
            values.append(
                builder.constant(ssa.splat(a, shape, "int32") if shape else a, value_type)
            )
        else:
            commutative = opcode in COMMUTATIVE
            values.append(
                builder.value(
                    opcode, values[a], values[b], effects=ssa.PURE, commutative=commutative
                )
            )
    builder.ret(values[-1])
    return builder.function("f")


def mlir_text(steps: list[Step], shape: Shape) -> str:
    value_type = f"tensor<{'x'.join(map(str, shape))}xi32>" if shape else "i32"
    lines = [f"func.func @f(%v0: {value_type}, %v1: {value_type}) -> {value_type} {{"]
    for number, (opcode, a, b) in enumerate(steps, start=2):
        literal = f"dense<{a}>" if shape else a
        operands = literal if opcode == CONSTANT else f"%v{a}, %v{b}"
        lines.append(f"%v{number} = {opcode} {operands} : {value_type}")
    return "\n".join([*lines, f"return %v{len(steps) + 1} : {value_type}", "}"])


def ssa_rows(size: int, shape: Shape = ()) -> Iterator[Row]:
    from iree.compiler import ir

    steps = program(size)
    swapped = [(op, b, a) if op in COMMUTATIVE else (op, a, b) for op, a, b in steps]
    programs = steps, steps, [*steps[:-1], (CONSTANT, 1000, 0)], swapped
    context = ir.Context()
    a, b, other, mirrored = (ssa_function(steps, shape) for steps in programs)
    modules = [ir.Module.parse(mlir_text(steps, shape), context) for steps in programs]
    x, y, z, w = (module.operation for module in modules)
    flags = ir.OperationEquivalenceFlags
    in_order = flags.IGNORE_LOCATIONS | flags.IGNORE_COMMUTATIVITY
    check(a != other and not x.is_structurally_equivalent(z, in_order), "a changed operation")

    for work, (our_copy, their_copy), commutative, target in (
        ("equality", (b, y), False, 2),
        ("equality, commutative", (b, y), True, ""),
        ("equality, commutative, operands swapped", (mirrored, w), True, ""),
    ):
        their_flags = flags.IGNORE_LOCATIONS if commutative else in_order
        ours = Call(partial(sh.structural_equal, a, our_copy, commutative=commutative))
        theirs = Call(partial(x.is_structurally_equivalent, their_copy, their_flags))
        times = race(ours, theirs, REPEATS, expect=True)
        yield Row(f"{work}, per operation", "MLIR", times.per(size), target)


def our_tir() -> SimpleNamespace:
    return SimpleNamespace(
        var=tir.Var,
        number=tir.IntImm,
        zero=lambda: tir.FloatImm(0.0),
        add=tir.Add,
        mul=tir.Mul,
        buffer=lambda name: tir.Var(name, "handle64"),
        load=partial(tir.Load, "float32"),
        store=tir.Store,
        loop=tir.For,
        sequence=lambda statements: tir.Block.of(*statements),
        allocate=lambda buffer, size, body: tir.Allocate(buffer, "float32", [size], body),
    )


def their_tir() -> SimpleNamespace:
    from tvm import tirx

    return SimpleNamespace(
        var=lambda name: tirx.Var(name, "int32"),
        number=partial(tirx.IntImm, "int32"),
        zero=lambda: tirx.FloatImm("float32", 0.0),
        add=tirx.Add,
        mul=tirx.Mul,
        buffer=lambda name: tirx.decl_buffer([1 << 24], "float32", name, layout=None),
        load=lambda buffer, index: tirx.BufferLoad(buffer, [index]),
        store=lambda buffer, value, index: tirx.BufferStore(buffer, value, [index]),
        loop=lambda var, low, extent, body: tirx.For(var, low, extent, tirx.ForKind.SERIAL, body),
        sequence=tirx.SeqStmt,
        allocate=lambda buffer, _size, body: tirx.SeqStmt([tirx.AllocBuffer(buffer), body]),
    )


def matmul(t: SimpleNamespace, buffers: list[Any], size: int) -> Any:
    """`c = a @ b` on flat buffers, with the rows and columns tiled by 8."""
    a, b, c = buffers
    i0, j0, i1, j1, k = map(t.var, ("i0", "j0", "i1", "j1", "k"))

    def scaled(high: Any, scale: int, low: Any) -> Any:
        return t.add(t.mul(high, t.number(scale)), low)

    row: Callable[[], Any] = partial(scaled, i0, 8, i1)
    column: Callable[[], Any] = partial(scaled, j0, 8, j1)
    product = t.mul(t.load(a, scaled(row(), size, k)), t.load(b, scaled(k, size, column())))
    total = t.add(t.load(c, scaled(row(), size, column())), product)
    update = t.store(c, total, scaled(row(), size, column()))
    clear = t.store(c, t.zero(), scaled(row(), size, column()))
    nest = t.sequence([clear, t.loop(k, t.number(0), t.number(size), update)])
    for var, extent in ((j1, 8), (i1, 8), (j0, size // 8), (i0, size // 8)):
        nest = t.loop(var, t.number(0), t.number(extent), nest)
    return nest


def nests(t: SimpleNamespace, count: int, last_size: int = 64) -> Any:
    buffers = [t.buffer(name) for name in "abc"]
    sizes = [*(8 * (1 + number % 64) for number in range(count - 1)), last_size]
    body = t.sequence([matmul(t, buffers, size) for size in sizes])
    for buffer in buffers:
        body = t.allocate(buffer, t.number(1 << 24), body)
    return body


def tir_rows(count: int) -> Iterator[Row]:
    import tvm_ffi

    sides: list[tuple[Any, Callable[..., Any]]] = [
        (sh, partial(nests, our_tir(), count)),
        (tvm_ffi, partial(nests, their_tir(), count)),
    ]
    hashing, comparing = [], []
    for library, build in sides:
        a, b, other = build(), build(), build(72)
        hash_of, equal = library.structural_hash, library.structural_equal
        check(hash_of(a) == hash_of(b) != hash_of(other) and not equal(a, other), "a changed nest")
        # structhash caches a root's hash, so each run of either side gets a new tree.
        hashing.append(Call(hash_of, partial(_built, build)))
        comparing.append(Call(partial(equal, a, b)))
    yield Row("first hash", "TVM", race(hashing[0], hashing[1], 5), 10)
    yield Row("equality", "TVM", race(comparing[0], comparing[1], REPEATS, expect=True), 10)


def _built(build: Callable[[], Any]) -> tuple[Any]:
    return (build(),)
