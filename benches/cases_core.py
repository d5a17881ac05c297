"""Nodes, tensors, dedup, dataclasses and `ast`, against tvm-ffi and the standard library."""

import argparse
import ast
import inspect
import operator
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import graphs
import ir_structhash
import ir_tvm_ffi
import numpy as np
import structhash as sh
from harness import Call, Case, Row, SizeRow, Times, check, race, timed
from ir_dataclasses import dataclass_ir
from numpy.typing import NDArray

SIDES = (ir_structhash, ir_tvm_ffi)
GRAPHS = {
    "Balanced tree, {} nodes": graphs.balanced_tree,
    "Random tree, {} nodes": graphs.random_tree,
    "SSA list, {} operations": graphs.ssa_list,
}
SIZES = {"1k": 1 << 10, "32k": 1 << 15, "1M": 1 << 20}
KIB, MIB = 1 << 10, 1 << 20
BATCH = 10_000  # Calls too short for the clock are timed this many at once.

Weights = list[NDArray[np.float32]]


def cases(quick: bool) -> Iterator[Case]:
    sizes = {label: size for label, size in SIZES.items() if not quick or size < MIB}
    for name, build in GRAPHS.items():
        for label, size in sizes.items():
            yield Case(name.format(label), partial(graph_rows, build, size))
    yield Case("Tiny node", tiny_rows)
    yield Case("Cached hash", partial(cached_rows, max(sizes.values())))
    yield Case("Building a node", building_rows)

    yield Case("Dedup, 2,000 x 1 KiB", partial(dedup_rows, partial(unrelated, 2000, KIB), 5))
    count = 40 if quick else 400
    for label, weights, target in (
        ("last element differs", partial(alike_but_for, -1, count), 10),
        ("middle element differs", partial(alike_but_for, MIB // 8 + 1001, count), ""),
        ("each weight twice", partial(unrelated, count // 2, MIB, copies=2), ""),
    ):
        yield Case(f"Dedup, {count} x 1 MiB, {label}", partial(dedup_rows, weights, target))

    for mebibytes in (1,) if quick else (1, 64):
        yield Case(f"Tensor, {mebibytes} MiB", partial(tensor_rows, mebibytes * MIB))
    yield Case("Dataclass tree, 32k nodes", partial(dataclass_rows, slots=False))
    yield Case("Dataclass tree with slots, 32k nodes", partial(dataclass_rows, slots=True))
    yield Case("ast of argparse.py", ast_rows)
    yield Case("Memory", memory_rows)


def race_tvm_ffi(call: Callable[[Any], Call], repeats: int, expect: object = None) -> Times:
    """Races one piece of code, given each side's classes and functions in turn."""
    return race(call(ir_structhash), call(ir_tvm_ffi), repeats, expect)


def check_verdicts(
    hash_of: Callable[[Any], object],
    equal: Callable[[Any, Any], bool],
    value: object,
    copy: object,
    near_miss: object,
) -> None:
    check(equal(value, copy) and hash_of(value) == hash_of(copy), "a copy differs")
    check(not equal(value, near_miss), "a near miss is equal")
    check(hash_of(value) != hash_of(near_miss), "a near miss has the same hash")


def graph_rows(build: Callable[..., Any], size: int) -> Iterator[Row]:
    pairs, build_seconds = {}, []
    for ir in SIDES:
        # A third large graph would add much to the run, and the builder is the same.
        small = [build(ir, SIZES["1k"], rewired) for rewired in (False, False, True)]
        check_verdicts(ir.structural_hash, ir.structural_equal, *small)
        seconds, pairs[ir] = zip(timed(build, ir, size), timed(build, ir, size), strict=True)
        build_seconds.append(min(seconds))

    def new_roots(ir: Any, count: int) -> Callable[[], tuple[Any, ...]]:
        # Only a root's hash is cached, so under a new root every call is a first call.
        return lambda: tuple(map(ir.Module, pairs[ir][:count]))

    repeats = max(3, min(50, MIB // size))
    times = race_tvm_ffi(lambda ir: Call(ir.structural_hash, new_roots(ir, 1)), repeats)
    yield Row("first hash", "tvm-ffi", times, 10)
    times = race_tvm_ffi(lambda ir: Call(ir.structural_equal, new_roots(ir, 2)), repeats, True)
    yield Row("equality", "tvm-ffi", times, 10)
    # Constructors do part of the hashing, so their cost belongs beside the rows above.
    yield Row("building", "tvm-ffi", Times(*build_seconds))


def call_on_each(function: Callable[..., object], *batches: list[Any]) -> list[object]:
    return list(map(function, *batches, strict=False))


def tiny_rows() -> Iterator[Row]:
    """`x + 1`, built anew for every call."""

    def call(ir: Any, function: Callable[..., object], operands: int) -> Call:
        x = ir.Var("x")
        return Call(
            partial(call_on_each, function),
            lambda: tuple([ir.Add(x, ir.Const(1)) for _ in range(BATCH)] for _ in range(operands)),
        )

    times = race_tvm_ffi(lambda ir: call(ir, ir.structural_hash, 1), 5)
    yield Row("first hash", "tvm-ffi", times.per(BATCH), 3)
    times = race_tvm_ffi(lambda ir: call(ir, ir.structural_equal, 2), 5, [True] * BATCH)
    yield Row("equality", "tvm-ffi", times.per(BATCH), 3)


def cached_rows(size: int) -> Iterator[Row]:
    """The same root again: a large one should cost what a small one does."""

    def again(root: object) -> Call:
        hash_of = sh.structural_hash
        hash_of(root)
        return Call(partial(call_on_each, hash_of, [root] * BATCH))

    large, small = (graphs.balanced_tree(ir_structhash, nodes) for nodes in (size, SIZES["1k"]))
    times = race(again(large), again(small), 10).per(BATCH)
    yield Row(f"{size:,} nodes", "structhash on 1k nodes", times, "constant time")


def building_rows() -> Iterator[Row]:
    def positional(add: Any, x: object, y: object) -> list[object]:
        return [add(x, y) for _ in range(BATCH)]

    def by_keyword(add: Any, x: object, y: object) -> list[object]:
        return [add(left=x, right=y) for _ in range(BATCH)]

    for work, build in (("positional", positional), ("by keyword", by_keyword)):
        ours, theirs = (
            Call(partial(build, ir.Add, ir.Var("x"), ir.Const(1)))
            for ir in (ir_structhash, dataclass_ir(slots=False))
        )
        yield Row(work, "frozen dataclass", race(ours, theirs, 20).per(BATCH), 2)


def unrelated(count: int, size: int, copies: int = 1) -> tuple[Weights, int]:
    """Random arrays of `size` bytes, and how many of them are distinct."""
    rng = np.random.default_rng(0)
    arrays = [rng.random(size // 4, np.float32) for _ in range(count)]
    return [array.copy() for _ in range(copies) for array in arrays], count


def alike_but_for(index: int, count: int) -> tuple[Weights, int]:
    """Arrays of 1 MiB that differ in one element, and how many of them are distinct."""
    arrays, _ = unrelated(1, MIB, copies=count)
    for number, array in enumerate(arrays):
        array[index] = number
    return arrays, count


def dedup_rows(
    make_weights: Callable[[], tuple[Weights, int]], target: float | str
) -> Iterator[Row]:
    weights, distinct = make_weights()
    for ir in SIDES:
        twice = graphs.dense_layers(ir, [weights[0], weights[1], weights[0].copy()])
        check(ir.count_distinct(twice) == 2, "equal layers stay apart")

    def dedup_new_layers(ir: Any) -> Call:
        # A tensor caches its digests, so every run gets new ones.
        return Call(ir.count_distinct, lambda: (graphs.dense_layers(ir, weights),))

    times = race_tvm_ffi(dedup_new_layers, 3, distinct)
    yield Row("already built", "set of tvm_ffi.StructuralKey", times, target)
    times = race_tvm_ffi(lambda ir: Call(partial(graphs.dense_layers, ir, weights)), 3)
    yield Row("building, which copies the weights", "tvm-ffi, which borrows them", times)


def tensor_rows(size: int) -> Iterator[Row]:
    """Both sides borrow the same bare arrays on the clock, so nothing can be cached."""
    (array, copy, near_miss), _ = unrelated(1, size, copies=3)
    near_miss[-1] += 1

    def content_hash(ir: Any) -> Callable[[Any], object]:
        return partial(ir.structural_hash, skip_tensor_content=False)

    for ir in SIDES:
        check_verdicts(content_hash(ir), ir.structural_equal, array, copy, near_miss)
    check_verdicts(sh.fingerprint, sh.structural_equal, array, copy, near_miss)

    repeats = max(5, 50 * MIB // size)
    our_hash, their_hash = (Call(partial(content_hash(ir), array)) for ir in SIDES)
    yield Row("first hash", "tvm-ffi", race(our_hash, their_hash, repeats), 10)
    times = race(Call(partial(sh.fingerprint, array)), their_hash, repeats)
    yield Row("first fingerprint", "tvm-ffi's hash", times, 2)
    times = race_tvm_ffi(lambda ir: Call(partial(ir.structural_equal, array, copy)), repeats, True)
    yield Row("equality", "tvm-ffi", times, 1)
    cached = Call(partial(content_hash(ir_structhash), sh.Tensor(array)))
    yield Row("cached hash", "tvm-ffi, which has no cache", race(cached, their_hash, repeats))


def dataclass_rows(slots: bool) -> Iterator[Row]:
    ir = dataclass_ir(slots)
    trees = [graphs.balanced_tree(ir, SIZES["32k"], rewired) for rewired in (False, False, True)]
    check_verdicts(sh.structural_hash, sh.structural_equal, *trees)
    check_verdicts(hash, operator.eq, *trees)

    tree, copy, _ = trees
    times = race(Call(partial(sh.structural_hash, tree)), Call(partial(hash, tree)), 20)
    yield Row("hash", "its own `hash`", times, 2)
    ours, theirs = (Call(partial(f, tree, copy)) for f in (sh.structural_equal, operator.eq))
    yield Row("equality", "its own `==`", race(ours, theirs, 20, True), 2)


def ast_rows() -> Iterator[Row]:
    source = inspect.getsource(argparse)
    modules = [ast.parse(text) for text in (source, "\n" + source, source + "\npass")]
    check_verdicts(sh.structural_hash, sh.structural_equal, *modules)
    check_verdicts(ast.dump, lambda a, b: ast.dump(a) == ast.dump(b), *modules)

    ours, theirs = (Call(partial(f, modules[0])) for f in (sh.structural_hash, ast.dump))
    yield Row("hash", "`ast.dump`", race(ours, theirs, 20), 8)


def memory_rows() -> Iterator[SizeRow]:
    script = Path(__file__).with_name("node_memory.py")
    size = float(subprocess.check_output([sys.executable, script]))
    yield SizeRow("a two-child node with no Python handle", size, 48)
