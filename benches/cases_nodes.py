"""`@sh.node` classes and maps of them, against tvm-ffi's classes and against dataclasses."""

import mmap
import random
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import graphs
import ir_structhash
import ir_tvm_ffi
import structhash as sh
import tvm_ffi
from harness import Call, Case, Row, check, check_hash, firsts, in_new_process, race
from ir_dataclasses import dataclass_ir

SIDES = (ir_structhash, ir_tvm_ffi)
KEYS = "a dict of tvm-ffi's keys"


def race_tvm_ffi(work: str, call: Callable[[Any], Call], **options: Any) -> Row:
    """Races one piece of code, given each side's classes and functions in turn."""
    return race(work, call(ir_structhash), "tvm-ffi", call(ir_tvm_ffi), **options)


def first_calls(build: Callable[..., Any], size: int) -> Iterator[Row]:
    """Every run gets a program that has just been built, and that no call has seen."""
    for ir in SIDES:
        value, copy, miss = (build(ir, min(size, 1000), rewired) for rewired in (0, 0, 1))
        check_hash(ir.structural_hash, value, copy, miss)
        check(not ir.structural_equal(value, miss), "a near miss is equal")

    def hashing(ir: Any) -> Call:
        return Call(ir.structural_hash, lambda: [build(ir, size)])

    def comparing(ir: Any) -> Call:
        return Call(ir.structural_equal, lambda: [build(ir, size), build(ir, size)])

    headline = "First hash and equality of trees and SSA lists, once they are built"
    yield race_tvm_ffi("first hash", hashing, target=10, headline=headline)
    yield race_tvm_ffi("equality", comparing, expect=True, target=10, headline=headline)


def building(size: int) -> Iterator[Row]:
    """Constructors do part of the hashing, so their cost belongs beside that of a first call."""

    def build(ir: Any) -> Call:
        return Call(partial(graphs.tree, ir, size))

    def whole_job(ir: Any) -> tuple[bool, bool]:
        a, b = graphs.tree(ir, size), graphs.tree(ir, size)
        return ir.structural_hash(a) == ir.structural_hash(b), ir.structural_equal(a, b)

    yield race_tvm_ffi("building", build)
    sides = build(ir_structhash), "frozen dataclasses", build(dataclass_ir())
    yield race("building, beside dataclasses", *sides, target=2)
    yield race_tvm_ffi(
        "building two, hashing and comparing",
        lambda ir: Call(partial(whole_job, ir)),
        expect=(True, True),
        headline="Building two trees, then hashing and comparing them",
    )


def field_reads(count: int) -> Iterator[Row]:
    """Each term has a child, a string, a tuple and a number. The first reads are on the clock."""

    def read(terms: list[Any]) -> int:
        total = 0
        for _ in range(10):
            for term in terms:
                if term.left.callee == "relu" and term.left.args:
                    total += term.right.value
        return total

    def reading(ir: Any) -> Call:
        x = ir.Var("x")
        return Call(
            read, lambda: [[ir.Add(ir.Call("relu", (x,)), ir.Const(n)) for n in range(count)]]
        )

    sides = reading(ir_structhash), "slots dataclasses", reading(dataclass_ir(slots=True))
    headline = "Reading nodes' fields"
    yield race("ten passes", *sides, expect=10 * sum(range(count)), target=0.5, headline=headline)


def tiny_terms(count: int) -> Iterator[Row]:
    def each(ir: Any, hash_of: Callable[[Any], object]) -> Call:
        check_hash(hash_of, *graphs.small_functions(ir, [1, 1, 2]))
        terms = partial(graphs.small_functions, ir, range(count))
        return Call(lambda listed: list(map(hash_of, listed)), lambda: [terms()])

    yield race_tvm_ffi("first hash of each", lambda ir: each(ir, ir.structural_hash), target=3)
    ours, theirs = each(ir_structhash, sh.fingerprint), each(ir_tvm_ffi, tvm_ffi.structural_hash)
    yield race("fingerprint of each", ours, "tvm-ffi's plain hash", theirs, target=1)


def maps(count: int) -> Iterator[Row]:
    numbers = random.Random(0).choices(range(count // 4), k=count)
    terms, key = partial(graphs.small_functions, numbers=numbers), tvm_ffi.StructuralKey

    def our_table(listed: list[Any]) -> list[int]:
        table: sh.DedupMap[Any, int] = sh.DedupMap()
        return [table.setdefault(term, index) for index, term in enumerate(listed)]

    def their_table(listed: list[Any]) -> list[int]:
        return firsts(map(key, listed))  # type: ignore[arg-type]

    ours = Call(our_table, lambda: [terms(ir_structhash)])
    theirs = Call(their_table, lambda: [terms(ir_tvm_ffi)])
    yield race("numbering them one by one", ours, KEYS, theirs, expect=firsts(numbers))
    ours = Call(lambda: our_table(terms(ir_structhash)))
    theirs = Call(lambda: their_table(terms(ir_tvm_ffi)))
    yield race("the same, building included", ours, KEYS, theirs, expect=firsts(numbers))


def memory(size: int) -> Iterator[Row]:
    ours, theirs = (in_new_process(bytes_per_node, size, native) for native in (True, False))
    peer = "slots dataclasses"
    yield Row("a node, unread", ours[0], peer, theirs[0], 48, in_bytes=True)
    yield Row("a node, once all are read", ours[1], peer, theirs[1], in_bytes=True)


def bytes_per_node(size: int, native: bool) -> tuple[float, float]:
    """Before and after reading the whole tree, in a process that has freed no other tree."""

    def resident() -> int:
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    def count(node: Any) -> int:
        if isinstance(node, ir.Add | ir.Mul):
            return 1 + count(node.left) + count(node.right)
        return isinstance(node, ir.Const)

    ir: Any = ir_structhash if native else dataclass_ir(slots=True)
    graphs.tree_plan(size, 0.0)
    start = resident()
    tree = graphs.tree(ir, size)
    unread, nodes = resident() - start, count(tree.body)
    return unread / nodes, (resident() - start) / nodes


CASES = [
    *(Case("Tree, {:,} nodes", partial(first_calls, graphs.tree), n) for n in (1_000, 200_000)),
    Case(
        "Tree with lets, {:,} nodes", partial(first_calls, partial(graphs.tree, lets=0.1)), 30_000
    ),
    *(
        Case("SSA, {:,} operations", partial(first_calls, graphs.ssa_list), n)
        for n in (1_000, 50_000)
    ),
    Case("Tree, {:,} nodes", building, 30_000),
    Case("Reading the fields of {:,} terms", field_reads, 10_000),
    Case("Tiny functions, {:,}", tiny_terms, 5_000),
    Case("Map of {:,} tiny functions", maps, 20_000),
    Case("Memory of a tree of {:,} nodes", memory, 1_000_000),
]
