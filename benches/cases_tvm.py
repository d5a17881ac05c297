"""Live TVM objects, reading included, against TVM's own functions."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import structhash as sh
import tvm_ffi
import tvm_programs as programs
from harness import Call, Case, Row, check, check_hash, firsts, in_new_process, race, timed
from structhash.adapters import tvm as drop_in

SIDES = (drop_in, tvm_ffi)
HEADLINE = "Drop-in hash and equality of TVM's objects"


def hash_row(work: str, *values: Any, skip: bool, **options: Any) -> Row:
    """The values are one to hash, a copy of it and a near miss."""
    hashes = [partial(side.structural_hash, skip_tensor_content=skip) for side in SIDES]
    for hash_of in hashes:
        check_hash(hash_of, *values)
    ours, theirs = (Call(partial(hash_of, values[0])) for hash_of in hashes)
    return race(work, ours, "TVM", theirs, **options)


def drop_in_rows(value: Any, copy: Any, miss: Any, skip: bool = False) -> Iterator[Row]:
    yield hash_row("hash", value, copy, miss, skip=skip, target=2, headline=HEADLINE)
    equals = [partial(side.structural_equal, value, skip_tensor_content=skip) for side in SIDES]
    check(not any(equal(miss) for equal in equals), "a near miss is equal")
    ours, theirs = (Call(partial(equal, copy)) for equal in equals)
    yield race("equality", ours, "TVM", theirs, expect=True, target=2, headline=HEADLINE)


def relax() -> Iterator[Row]:
    text = programs.ATTENTION
    return drop_in_rows(*map(programs.parse, (text, text, text.replace("R.log", "R.exp"))))


def tir() -> Iterator[Row]:
    yield from drop_in_rows(*(programs.scheduled(for_gpu) for for_gpu in (False, False, True)))
    yield in_new_process(first_call, start="spawn")


def first_call() -> Row:
    """A process has only one first call, so each side is timed once."""
    value, copy = programs.scheduled(), programs.scheduled()
    theirs, their_verdict = timed(tvm_ffi.structural_equal, value, copy)
    ours, our_verdict = timed(drop_in.structural_equal, value, copy)
    check(our_verdict and their_verdict, "a copy differs")
    return Row("a process's first equality", ours, "TVM", theirs, 0.05)


def minilm() -> Iterator[Row]:
    a, b = programs.minilm(), programs.minilm()
    values = programs.legalized(a), programs.legalized(b), a
    yield from drop_in_rows(*values, skip=True)
    yield hash_row("hash with tensor content", *values, skip=False, target=10)


def maps(count: int) -> Iterator[Row]:
    weights = np.random.default_rng(0).random((count - count // 4, 256), np.float32)
    expected = [index % len(weights) for index in range(count)]
    functions = [programs.adding(weights[index]) for index in expected]

    def by_map() -> list[int]:
        table: sh.DedupMap[Any, int] = sh.DedupMap()
        return [table.setdefault(function, index) for index, function in enumerate(functions)]

    def by_keys(side: Any) -> list[int]:
        return firsts(map(side.StructuralKey, functions))

    our_keys, their_keys = (Call(partial(by_keys, side)) for side in SIDES)
    for work, ours in ("a dict of drop-in keys", our_keys), ("`DedupMap`", Call(by_map)):
        yield race(work, ours, "a dict of TVM's keys", their_keys, expect=expected, target=2)


CASES = [
    Case("TVM, a small Relax module", relax),
    Case("TVM, a scheduled TIR matmul", tir),
    Case("TVM, MiniLM legalized", minilm),
    Case("TVM, {:,} functions with weights", maps, 2_000),
]
