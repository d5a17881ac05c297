"""Live TVM objects, reading included, against TVM's own functions."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import structhash as sh
import tvm
import tvm_ffi
import tvm_programs as programs
from harness import Call, Case, Row, Times, check, race, timed
from structhash.adapters import tvm as ours

BATCH_SECONDS = 0.002  # Shorter calls are timed several at once.


def cases(quick: bool) -> Iterator[Case]:
    yield Case("TVM expression", expression_rows)
    for name, build in programs.SMALL.items():
        yield Case(f"TVM {name}", partial(built_rows, build))
    if not quick:
        yield Case("TVM MiniLM", minilm_rows)
    count = 200 if quick else 2000
    yield Case(f"TVM, {count:,} functions with different weights", partial(dedup_rows, count))


def race_calls(our: Callable[..., object], their: Callable[..., object], *given: object) -> Times:
    count = max(1, int(BATCH_SECONDS / min(timed(their, *given)[0] for _ in range(3))))

    def repeat(function: Callable[..., object]) -> None:
        for _ in range(count):
            function(*given)

    return race(Call(partial(repeat, our)), Call(partial(repeat, their)), 15).per(count)


def pair_rows(a: Any, b: Any, label: str = "") -> Iterator[Row]:
    check(ours.structural_equal(a, b) and tvm_ffi.structural_equal(a, b), "two builds are equal")
    for work, our, top_level, their, given in (
        ("hash", ours.structural_hash, sh.structural_hash, tvm_ffi.structural_hash, (a,)),
        ("equality", ours.structural_equal, sh.structural_equal, tvm_ffi.structural_equal, (a, b)),
    ):
        yield Row(label + work, "TVM", race_calls(our, their, *given, False, True), 2)
        yield Row(
            f"{label}top-level {work}", "TVM", race_calls(top_level, their, *given, False, True)
        )


def unequal_row(a: Any, b: Any, label: str) -> Row:
    check(not ours.structural_equal(a, b, False, True), "the pair differs")
    times = race_calls(ours.structural_equal, tvm_ffi.structural_equal, a, b, False, True)
    return Row(label, "TVM", times, 2)


def built_rows(build: Callable[[], Any]) -> Iterator[Row]:
    return pair_rows(build(), build())


def expression_rows() -> Iterator[Row]:
    x, y = tvm.ir.Var("x", "int32"), tvm.ir.Var("y", "int32")
    yield from pair_rows(x + 1, x + 1, "x + 1, ")
    yield from pair_rows((x * 4 + y) // 2, (x * 4 + y) // 2, "(x * 4 + y) // 2, ")
    yield unequal_row(x + 1, x + 2, "x + 1 against x + 2")


def minilm_rows() -> Iterator[Row]:
    a, b = programs.minilm(), programs.minilm()
    yield from pair_rows(a, b)
    times = race_calls(ours.structural_hash, tvm_ffi.structural_hash, a)
    yield Row("hash with content", "TVM", times, 10)
    times = race_calls(ours.structural_equal, tvm_ffi.structural_equal, a, b)
    yield Row("equality with content", "TVM", times)
    imported = a
    for label, transform in (("legalized, ", programs.legalized), ("fused, ", programs.fused)):
        a, b = transform(a), transform(b)
        yield from pair_rows(a, b, label)
    yield unequal_row(imported, a, "imported against fused")


def dedup_rows(count: int) -> Iterator[Row]:
    weights = np.random.default_rng(0).random((count, 256), np.float32)
    functions = [programs.adding(row) for row in weights]

    def by_keys(key: Callable[[Any], object]) -> int:
        names: dict[object, int] = {}
        return len({names.setdefault(key(f), index) for index, f in enumerate(functions)})

    def by_map() -> int:
        names: sh.DedupMap[Any, int] = sh.DedupMap()
        return len({names.setdefault(f, index) for index, f in enumerate(functions)})

    def by_builder() -> int:
        builder = tvm.relax.BlockBuilder()
        return len({builder.add_func(f, f"f{i}").name_hint for i, f in enumerate(functions)})

    their_keys = Call(partial(by_keys, tvm_ffi.StructuralKey))
    our_keys = Call(partial(by_keys, ours.StructuralKey))
    yield Row("StructuralKey", "TVM's StructuralKey", race(our_keys, their_keys, 9, count), 2)
    times = race(Call(by_map), their_keys, 9, count)
    yield Row("DedupMap", "TVM's StructuralKey", times, 2)
    seconds, distinct = timed(by_builder)
    check(distinct == count, "add_func keeps the functions apart")
    yield Row("DedupMap", "add_func", Times(times.ours, seconds), 100)
