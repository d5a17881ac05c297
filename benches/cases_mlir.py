"""MLIR's own objects, reading included, against what xDSL and MLIR's bindings offer."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import structhash as sh
from harness import Call, Case, Row, Times, race

FUNCTIONS = 1_000
DISTINCT = 250
REPEATS = 7
TENSOR = "tensor<4x8xf32>"


def cases(quick: bool) -> Iterator[Case]:
    for kind, label in (("i32", "scalars"), (TENSOR, "tensors")):
        for size in (1_000,) if quick else (1_000, 10_000):
            yield Case(
                f"xDSL module on {label}, {size:,} operations", partial(xdsl_rows, kind, size)
            )
    for size in (5, 50):
        name = f"{FUNCTIONS:,} functions of {size} operations"
        for package in ("IREE", "jaxlib"):
            yield Case(f"{package}, {name}", partial(bindings_rows, package, size, False))
        # A pairwise comparison stops at the first difference, so it matters where that is.
        yield Case(f"IREE, {name} that start alike", partial(bindings_rows, "IREE", size, True))
    for package in ("xDSL", "IREE", "jaxlib"):
        yield Case(f"Growth on {package}", partial(growth_rows, package, 20 if quick else 200))


def function(name: str, kind: str, size: int, seed: int, shared: int = 0) -> str:
    """A chain of arithmetic, a fifth of it constants. The seed decides all after a shared start."""
    rng, first_own = random.Random(0), max(2, shared)
    literal, suffix = ("dense<{}.0>", "f") if kind == TENSOR else ("{}", "i")
    lines = [f"func.func @{name}(%v0: {kind}, %v1: {kind}) -> {kind} {{"]
    for index in range(2, size):
        if index == first_own:
            rng.seed(seed)
        if index == first_own or rng.random() < 0.2:
            number = seed if index == first_own else rng.randrange(50)
            lines.append(f"%v{index} = arith.constant {literal.format(number)} : {kind}")
        else:
            opcode = rng.choice(["add", "mul", "sub"]) + suffix
            lines.append(
                f"%v{index} = arith.{opcode} %v{rng.randrange(index)}, %v{index - 1} : {kind}"
            )
    return "\n".join([*lines, f"return %v{size - 1} : {kind}", "}\n"])


def xdsl_module(text: str) -> Any:
    from xdsl.context import Context
    from xdsl.dialects import arith, builtin, func
    from xdsl.parser import Parser

    context = Context(allow_unregistered=True)
    for dialect in (arith.Arith, builtin.Builtin, func.Func):
        context.load_dialect(dialect)
    return Parser(context, text).parse_module()


def xdsl_rows(kind: str, size: int) -> Iterator[Row]:
    a, b = (xdsl_module(function("f", kind, size, 0)) for _ in "ab")
    ours, theirs = (
        Call(lambda: sh.structural_equal(a, b)),
        Call(lambda: a.is_structurally_equivalent(b)),
    )
    yield Row("equality", "is_structurally_equivalent", race(ours, theirs, REPEATS, True), 3)


def bindings_rows(package: str, size: int, start_alike: bool) -> Iterator[Row]:
    """The peers cannot leave out a name, so all names are made the same for them, off the clock."""
    ir, context = load(package)
    shared = size // 2 if start_alike else 0
    texts = (function(f"f{i}", TENSOR, size, i % DISTINCT, shared) for i in range(FUNCTIONS))
    text = "".join(texts)
    modules = [ir.Module.parse(text, context) for _ in "ab"]
    named, nameless = ([view.operation for view in module.body.operations] for module in modules)
    for operation in nameless:
        operation.attributes["sym_name"] = ir.StringAttr.get("f", context)

    peers: dict[str, Callable[[], list[int]]] = {"print and hash": partial(by_text, nameless)}
    if package == "IREE":
        flags = ir.OperationEquivalenceFlags
        exact = flags.IGNORE_LOCATIONS | flags.IGNORE_COMMUTATIVITY
        peers["pairwise is_structurally_equivalent"] = partial(pairwise, nameless, exact)
    ours = Call(lambda: sh.dedup(named, ignore={"name"}))
    expected = [index % DISTINCT for index in range(FUNCTIONS)]
    races = {
        peer: race(ours, Call(run), 3 if package == "jaxlib" else REPEATS, expected)
        for peer, run in peers.items()
    }
    fastest = min(races, key=lambda peer: races[peer].theirs)
    yield Row("dedup", fastest, races[fastest], 2)


def calls(callees: Iterable[int | None]) -> str:
    """A function for each callee's number. With `None`, it calls nothing."""
    return "".join(
        f"func.func @f{number}() {{\n"
        + ("" if callee is None else f"func.call @f{callee}() : () -> ()\n")
        + "return\n}\n"
        for number, callee in enumerate(callees)
    )


def pairs(count: int) -> str:
    return calls(number - 1 if number % 2 else None for number in range(count))


def chain(count: int) -> str:
    return calls([None, *range(count - 1)])


def attributes(count: int) -> str:
    return f'"x.op"() {{{", ".join(f"a{at} = {at}" for at in range(count))}}} : () -> ()'


def nest(depth: int) -> str:
    level = '"x.op"() ({\n"x.use"() {callee = @f0} : () -> ()\n'
    return calls([None]) + depth * level + depth * "}) : () -> ()\n"


def key_by_key(operations: list[Any]) -> object:
    return sh.DedupSet(iter(operations))


def growth_rows(package: str, size: int) -> Iterator[Row]:
    """The time for one item, against the same at a tenth of the size."""
    works: list[tuple[str, Callable[[int], str], int, Callable[[list[Any]], object]]] = [
        ("`dedup` of functions with calls", pairs, size, sh.dedup),
        ("`DedupSet` of them, at once", pairs, size, sh.DedupSet),
        ("`DedupSet` of them, key by key", pairs, size, key_by_key),
        ("`dedup` of a chain of calls", chain, size, sh.dedup),
        ("the same, with `map_free_vars`", chain, size, partial(sh.dedup, map_free_vars=True)),
        ("attributes of one operation", attributes, size, sh.dedup),
        # xDSL's parser recurses.
        ("nested regions that use a symbol", nest, size // 20, sh.dedup),
    ]
    for work, text, count, run in works:
        modules, sides = [], []
        for items in (10 * count, count):
            if package == "xDSL":
                modules.append(xdsl_module(text(items)))
                operations = list(modules[-1].ops)
            else:
                ir, context = load(package)
                context.allow_unregistered_dialects = True
                modules.append(ir.Module.parse(text(items), context))
                operations = [view.operation for view in modules[-1].body.operations]
            sides.append(Call(partial(run, operations)))
        large, small = race(sides[0], sides[1], 2)
        times = Times(large / (10 * count), small / count)
        yield Row(f"{work}, each of {10 * count:,}", f"itself on {count:,}", times, "near 1x")


def load(package: str) -> tuple[Any, Any]:
    """A package's `ir` module, and a context with its dialects."""
    if package == "IREE":
        from iree.compiler import ir

        return ir, ir.Context()
    from jaxlib.mlir import ir
    from jaxlib.mlir._mlir_libs import _jax_mlir_ext

    context, registry = ir.Context(), ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(registry)
    context.append_dialect_registry(registry)
    context.load_all_available_dialects()
    return ir, context


def by_text(functions: Sequence[Any]) -> list[int]:
    first: dict[str, int] = {}
    # Without these flags each print verifies and numbers the whole module.
    texts = (one.get_asm(use_local_scope=True, assume_verified=True) for one in functions)
    return [first.setdefault(text, index) for index, text in enumerate(texts)]


def pairwise(functions: Sequence[Any], flags: int) -> list[int]:
    kept: list[tuple[int, Any]] = []
    firsts = []
    for index, one in enumerate(functions):
        for first, other in kept:
            if one.is_structurally_equivalent(other, flags):
                firsts.append(first)
                break
        else:
            kept.append((index, one))
            firsts.append(index)
    return firsts
