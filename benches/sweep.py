"""Looks for slow spots: every function on inputs of many shapes, at a size and at ten times it.

Growth is the time for one item at the larger size, over that at the smaller. Linear work has 1.
"""

import ast
import gc
import operator
import pickle
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import graphs
import harness
import ir_structhash
import ir_tvm_ffi
import mlir_programs
import numpy as np
import structhash as sh
from figures import duration, rounded
from harness import Call, Case, Row, race
from ir_dataclasses import dataclass_ir
from structhash import passes
from structhash.ir import ssa

type Build = Callable[..., Any]

SHAPES: dict[str, Build] = {
    "a tree": graphs.tree,
    "one wide node": graphs.wide_node,
    "nested live lets": graphs.live_lets,
    "a left-deep chain": graphs.left_deep_chain,
    "long strings": graphs.string_calls,
    "small dicts": graphs.dict_calls,
    "one large dict": graphs.one_dict,
}
TOO_DEEP_FOR_PEERS = graphs.live_lets, graphs.left_deep_chain
OPTIONS: list[dict[str, Any]] = [
    {"map_free_vars": True},
    {"ignore": {"dtype"}},
    {"include": {"name"}},
    {"commutative": True},
]
# What both sides have, and which of a value, its copy and a near miss each is given.
COMMON = [
    ("hash", "structural_hash", [0]),
    ("equality", "structural_equal", [0, 1]),
    ("unequal last", "structural_equal", [0, 2]),
    ("first_mismatch", "first_mismatch", [0, 2]),
]
OURS: list[tuple[str, Callable[..., object], list[int]]] = [
    ("compare", sh.compare, [0, 1]),
    ("fingerprint", sh.fingerprint, [0]),
    ("free_vars", sh.free_vars, [0]),
    ("two keys and ==", lambda a, b: sh.StructuralKey(a) == sh.StructuralKey(b), [0, 1]),
    ("pickle and load", lambda a: pickle.loads(pickle.dumps(a)), [0]),
    ("repr", repr, [0]),
    ("share", passes.share, [0]),
    *((f"hash, {', '.join(one)}", partial(sh.structural_hash, **one), [0]) for one in OPTIONS),
    *(
        (f"equality, {', '.join(one)}", partial(sh.structural_equal, **one), [0, 1])
        for one in OPTIONS
    ),
]


def nodes(build: Callable[[Any, int, bool], list[Any]], has_peer: bool, size: int) -> Iterator[Row]:
    """Each function is called on each program that `build` lists."""
    sides = (ir_structhash, ir_tvm_ffi)[: 1 + has_peer]
    built = {ir: [build(ir, size, rewired) for rewired in (False, False, True)] for ir in sides}

    def call(ir: Any, function: Callable[..., object], which: list[int]) -> Call:
        # Only a root's hash is cached, so under a new root every call is a first call.
        return Call(
            lambda *lists: list(map(function, *lists, strict=True)),
            lambda: [list(map(ir.Module, built[ir][index])) for index in which],
        )

    def row(work: str, ours: Call, theirs: Call | None = None) -> Row:
        return race(work, ours, "tvm-ffi" if theirs else "", theirs)

    yield row("building", *(Call(partial(build, ir, size, False)) for ir in sides))
    for work, name, which in COMMON:
        yield row(work, *(call(ir, getattr(ir, name), which) for ir in sides))
    for work, function, which in OURS:
        yield row(work, call(ir_structhash, function, which))
    yield row("garbage collection", Call(gc.collect))


def one_program(build: Build, ir: Any, size: int, rewired: bool) -> list[Any]:
    return [build(ir, size, rewired)]


def tiny_programs(ir: Any, count: int, rewired: bool) -> list[Any]:
    return graphs.small_functions(ir, range(rewired, count + rewired))


def objects(values: list[Any], peer: str, their_hash: Any, their_equal: Any) -> Iterator[Row]:
    value, copy, miss = values
    for work, ours, theirs, given in (
        ("hash", sh.structural_hash, their_hash, [value]),
        ("equality", sh.structural_equal, their_equal, [value, copy]),
        ("unequal last", sh.structural_equal, their_equal, [value, miss]),
    ):
        their_call = theirs and Call(partial(theirs, *given))
        yield race(work, Call(partial(ours, *given)), peer if theirs else "", their_call)


def dataclasses(build: Build, size: int) -> Iterator[Row]:
    ir, has_peer = dataclass_ir(), build not in TOO_DEEP_FOR_PEERS
    hashable = has_peer and build not in (graphs.dict_calls, graphs.one_dict)
    values = [build(ir, size, rewired) for rewired in (False, False, True)]
    return objects(values, "Python", hash if hashable else None, operator.eq if has_peer else None)


def statements(count: int) -> Iterator[Row]:
    source = "".join(f"v{at} = f(v{at - 1}.x, [{at}], key='k')\n" for at in range(1, count))
    return objects([ast.parse(source + last) for last in "aab"], "`ast`", ast.dump, ast.compare)


def arrays(kibibytes: int) -> Iterator[Row]:
    flat = np.random.default_rng(0).random(kibibytes * 256, np.float32)
    layouts: dict[str, Callable[[], Any]] = {
        "contiguous": flat.copy,
        "every other element": lambda: flat.repeat(2)[::2],
        "transposed": lambda: flat.copy().reshape(256, -1).T,
        "channels last": lambda: flat.copy().reshape(4, 64, -1).transpose(1, 2, 0),
        "byte-swapped": lambda: flat.astype(">f4"),
        "strings": lambda: np.array([f"token{n}" for n in range(kibibytes * 4)], object),
    }
    for layout, make in layouts.items():
        a, b = make(), make()
        ours, theirs = Call(partial(sh.Tensor, a)), Call(partial(np.array, a, order="C"))
        yield race(f"snapshot, {layout}", ours, "NumPy", theirs)
        ours, theirs = Call(partial(sh.structural_equal, a, b)), Call(partial(np.array_equal, a, b))
        yield race(f"equality, {layout}", ours, "NumPy", theirs, expect=True)


def maps(count: int) -> Iterator[Row]:
    jobs: dict[str, Callable[[Any, list[Any]], object]] = {
        "make a set": lambda _, keys: sh.DedupSet(keys),
        "insert": lambda full, keys: [full.setdefault((key,), 0) for key in keys],
        "look up": lambda full, keys: [full[key] for key in keys],
        "iterate": lambda full, _: list(full),
        "pop oldest first": lambda full, keys: [full.pop(key) for key in keys],
        "pop and insert again": lambda full, keys: [full.setdefault(k, full.pop(k)) for k in keys],
        "popitem": lambda full, keys: [full.popitem() for _ in keys],
    }
    kinds: dict[str, Callable[[], list[Any]]] = {
        "nodes": lambda: graphs.small_functions(ir_structhash, range(count)),
        "integers": lambda: list(range(count)),
        "tuples": lambda: [("add", n // 100, n % 100) for n in range(count)],
    }
    for kind, make in kinds.items():
        given = partial(_map_and_keys, sh.DedupMap((key, 0) for key in make()), make())
        yield from (race(f"{work}, {kind}", Call(job, given)) for work, job in jobs.items())


def _map_and_keys(full: Any, keys: list[Any]) -> list[Any]:
    return [full.copy(), keys]


def ssa_passes(size: int) -> Iterator[Row]:
    listed = enumerate(mlir_programs.programs(max(size // 50, 4), 50))
    module = ssa.Module.of(*(mlir_programs.ssa_function(steps, f"f{at}") for at, steps in listed))
    for name in "cse", "share", "dedup_functions", "dedup_constants", "fold_splats":
        yield race(name, Call(partial(getattr(passes, name), module)))
    yield race("fuse", Call(partial(passes.fuse, module, patterns=[("arith.muli", "arith.addi")])))


def mlir(package: str, size: int) -> Iterator[Row]:
    def calls(callees: list[int | None]) -> str:
        bodies = ("" if at is None else f"func.call @f{at}() : () -> ()" for at in callees)
        return "".join(f"func.func @f{n}() {{ {body}\nreturn }}\n" for n, body in enumerate(bodies))

    pairs = calls([at - 1 if at % 2 else None for at in range(size)])
    chain = calls([None, *range(size - 1)])
    attributes = f'"x.op"() {{{", ".join(f"a{at} = {at}" for at in range(size))}}} : () -> ()'
    depth = max(size // 20, 1)  # xDSL's parser recurses.
    nest = depth * '"x.op"() ({\n"x.use"() {callee = @f0} : () -> ()\n' + depth * "}) : () -> ()\n"
    jobs: list[tuple[str, str, Callable[[Any], object]]] = [
        ("dedup of functions with calls", pairs, sh.dedup),
        ("a set of them, at once", pairs, sh.DedupSet),
        ("a set of them, key by key", pairs, lambda listed: sh.DedupSet(iter(listed))),
        ("dedup of a chain of calls", chain, sh.dedup),
        ("the same, with map_free_vars", chain, partial(sh.dedup, map_free_vars=True)),
        ("attributes of one operation", attributes, sh.dedup),
        ("nested regions that use a symbol", calls([None]) + nest, sh.dedup),
    ]
    for work, source, run in jobs:
        module = mlir_programs.parse(package, source)
        yield race(work, Call(partial(run, mlir_programs.operations(module))))


def at_two_sizes(rows: Callable[[int], Iterator[Row]], size: int) -> Iterator[Row]:
    """Each row at the smaller size and then at the larger, with the times of one item."""
    harness.least_seconds = 0.0
    for pair in zip(list(rows(size)), rows(10 * size), strict=True):
        for row, items in zip(pair, (size, 10 * size), strict=True):
            yield replace(row, ours=row.ours / items, theirs=row.theirs / items)


def case(title: str, size: int, rows: Callable[..., Iterator[Row]], *given: object) -> Case:
    return Case(title + " ({:,})", partial(at_two_sizes, partial(rows, *given)), size)


CASES = [
    *(
        case(f"Nodes, {name}", 2_500, nodes, partial(one_program, build), has_peer)
        for name, build in SHAPES.items()
        for has_peer in [build not in TOO_DEEP_FOR_PEERS]
    ),
    case("Nodes, tiny functions", 1_000, nodes, tiny_programs, True),
    *(case(f"Dataclasses, {name}", 2_500, dataclasses, build) for name, build in SHAPES.items()),
    case("`ast` statements", 500, statements),
    case("Arrays, in KiB", 4_096, arrays),
    case("Maps", 5_000, maps),
    case("Passes", 10_000, ssa_passes),
    *(case(f"MLIR in {package}", 200, mlir, package) for package in ("xDSL", "IREE", "jaxlib")),
]


def main() -> None:
    parser = harness.argument_parser(__doc__)
    options = parser.parse_intermixed_args()
    cases, measured = harness.select(CASES, options.words, parser), {}
    print("| Work | One item | At ten times the size | Growth | Ratio to a peer |")
    print("|---|--:|--:|--:|---|")
    for name, rows in harness.measure(cases, options.quick):
        measured[name] = rows
        for small, large in zip(rows[::2], rows[1::2], strict=True):
            growth, ratio = large.ours / small.ours, min(small.ratio, large.ratio)
            cells = [
                f"{name}: {small.work}",
                duration(small.ours),
                duration(large.ours),
                marked(f"{growth:.1f}", growth > 3),
                marked(f"{rounded(ratio)}x {small.peer}", ratio < 1) if small.peer else "",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)
    harness.exit_on_failures(measured)


def marked(cell: str, is_slow: bool) -> str:
    return f"**{cell}**" if is_slow else cell


if __name__ == "__main__":
    main()
