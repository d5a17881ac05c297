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
    for name in ("Relax with dynamic shapes", "TIR, scheduled"):
        yield Case(f"TVM {name}", partial(built_rows, programs.SMALL[name]))
    if not quick:
        yield Case("TVM MiniLM", minilm_rows)
    count = 200 if quick else 2000
    yield Case(
        f"TVM in maps, {count:,} functions with different weights", partial(dedup_rows, count)
    )


def race_calls(our: Callable[..., object], their: Callable[..., object], *given: object) -> Times:
    count = max(1, int(BATCH_SECONDS / min(timed(their, *given)[0] for _ in range(3))))

    def repeat(function: Callable[..., object]) -> None:
        for _ in range(count):
            function(*given)

    return race(Call(partial(repeat, our)), Call(partial(repeat, their)), 15).per(count)


def hash_row(work: str, value: Any, module: Any = ours, target: float | str = 2) -> Row:
    times = race_calls(module.structural_hash, tvm_ffi.structural_hash, value, False, True)
    return Row(work, "TVM", times, target)


def equality_row(work: str, a: Any, b: Any, verdict: bool = True, module: Any = ours) -> Row:
    functions = module.structural_equal, tvm_ffi.structural_equal
    check(all(equal(a, b, False, True) is verdict for equal in functions), "the verdict")
    return Row(work, "TVM", race_calls(*functions, a, b, False, True), 2)


def built_rows(build: Callable[[], Any]) -> Iterator[Row]:
    a, b = build(), build()
    yield hash_row("hash", a)
    yield equality_row("equality", a, b)


def expression_rows() -> Iterator[Row]:
    x = tvm.ir.Var("x", "int32")
    return built_rows(lambda: x + 1)


def minilm_rows() -> Iterator[Row]:
    imported = a, b = programs.minilm(), programs.minilm()
    yield hash_row("hash", a)
    yield equality_row("equality", a, b)
    times = race_calls(ours.structural_hash, tvm_ffi.structural_hash, a)
    yield Row("hash with content", "TVM", times, 10)
    times = race_calls(ours.structural_equal, tvm_ffi.structural_equal, a, b)
    yield Row("equality with content", "TVM", times)

    a, b = map(programs.legalized, imported)
    yield hash_row("legalized, hash", a)
    yield hash_row("legalized, top-level hash", a, sh, "")
    yield equality_row("legalized, equality", a, b)
    yield equality_row("legalized, top-level equality", a, b, module=sh)
    yield equality_row("a pair that differs at once", imported[0], a, False)
    ends = tvm_ffi.Array([a, 0]), tvm_ffi.Array([b, 1])
    yield equality_row("a pair that differs last", *ends, False)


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
    listed = Call(lambda: len(set(sh.dedup(functions))))
    yield Row("dedup", "TVM's StructuralKey", race(listed, their_keys, 9, count), 2)
    times = race(Call(by_map), their_keys, 9, count)
    yield Row("DedupMap", "TVM's StructuralKey", times, 2)
    seconds, distinct = timed(by_builder)
    check(distinct == count, "add_func keeps the functions apart")
    yield Row("DedupMap", "add_func", Times(times.ours, seconds), 100)
