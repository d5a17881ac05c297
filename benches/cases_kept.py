"""What structhash keeps: maps, pickles, tensors and memory, each at a size and at ten times it."""

import dataclasses
import gc
import pickle
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import graphs
import ir_structhash
import ir_tvm_ffi
import numpy as np
import structhash as sh
import tvm_ffi
from harness import Call, Case, Row, check, race
from numpy.typing import NDArray

MIB = 1 << 20
REPEATS = 3


def _as_dataclass(name: str) -> type:
    fields = dataclasses.fields(getattr(ir_structhash, name))
    declared = [(field.name, object, dataclasses.field(default=field.default)) for field in fields]
    made = dataclasses.make_dataclass(name, declared, frozen=True)
    # Pickle finds a class by its module and name.
    made.__module__, globals()[name] = __name__, made
    return made


_NAMES = ("Var", "Const", "Add", "Mul", "Lambda", "Operation", "Function")
DATACLASSES = SimpleNamespace(**{name: _as_dataclass(name) for name in _NAMES})


class Span:
    def __init__(self, line: int) -> None:
        self.lines = [line]
        self.owner: object = None


def cases(quick: bool) -> Iterator[Case]:
    for scale in (1,) if quick else (1, 10):
        count, size = 5000 * scale, 4 * scale
        yield Case(f"Map, {count:,} small nodes", partial(map_rows, small_nodes, count))
        yield Case(f"Map, {count:,} integers", partial(map_rows, integers, count))
        yield Case(f"Map, {count:,} tuples", partial(map_rows, tuples, count))
        yield Case(f"Stored tree, {count:,} nodes", partial(graph_rows, graphs.random_tree, count))
        yield Case(f"Stored SSA, {count:,} operations", partial(graph_rows, graphs.ssa_list, count))
        yield Case(f"Stored list, {count:,} small nodes", partial(graph_rows, small_nodes, count))
        yield Case(f"Repr, {count // 25:,} nodes", partial(repr_rows, count // 25))
        yield Case(f"Garbage collection, {count:,} nodes", partial(collection_rows, count))
        for layout, arrange in LAYOUTS.items():
            yield Case(f"Array, {size} MiB, {layout}", partial(array_rows, arrange, size * MIB))
        yield Case(f"Array, {4 * count:,} strings", partial(string_rows, 4 * count))


def small_nodes(ir: Any, count: int) -> list[Any]:
    return [ir.Add(ir.Const(n // 100), ir.Const(n % 100)) for n in range(count)]


def integers(_: Any, count: int) -> list[Any]:
    return list(range(count))


def tuples(_: Any, count: int) -> list[Any]:
    return [("add", n // 100, n % 100) for n in range(count)]


def _unwrapped(key: Any) -> Any:
    return key.key


def map_rows(make_keys: Callable[[Any, int], list[Any]], count: int) -> Iterator[Row]:
    """Each job is given a map, keys and equal copies of them, and what wraps a key for that map."""

    def insert(mapping: Any, keys: Any) -> int:
        for key in keys:
            mapping[key] = 0
        return len(mapping)

    def look_up(mapping: Any, keys: Any) -> int:
        return len([mapping[key] for key in keys])

    def iterate(mapping: Any, _: Any) -> int:
        return len(list(mapping if isinstance(mapping, sh.DedupMap) else map(_unwrapped, mapping)))

    def delete(mapping: Any, keys: Any) -> int:
        for key in keys:
            del mapping[key]
        return count - len(mapping)

    def churn(mapping: Any, keys: Any) -> int:
        for key in keys:
            mapping[key] = mapping.pop(key)
        return len(mapping)

    def pop_items(mapping: Any, _: Any) -> int:
        return len([mapping.popitem() for _ in range(count)])

    def side(ir: Any, make: Any, wrap: Callable[[Any], Any]) -> Callable[..., Call]:
        keys, copies = make_keys(ir, count), make_keys(ir, count)
        full = make((key, 0) for key in wrap(keys))

        def call(job: Callable[[Any, Any], int], step: int) -> Call:
            fresh = make if job is insert else full.copy
            return Call(job, lambda: (fresh(), wrap(copies[::step])))

        return call

    ours = side(ir_structhash, sh.DedupMap, iter)
    theirs = side(ir_tvm_ffi, dict, partial(map, tvm_ffi.StructuralKey))
    for work, job, step in (
        ("insert", insert, 1),
        ("look up", look_up, 1),
        ("iterate", iterate, 1),
        ("delete oldest first", delete, 1),
        ("delete newest first", delete, -1),
        ("pop and insert again", churn, 1),
        ("popitem", pop_items, 1),
    ):
        times = race(ours(job, step), theirs(job, step), REPEATS, count)
        yield Row(work, "dict of tvm_ffi.StructuralKey", times.per(count))
    our_set, their_set = (
        Call(partial(ir.count_distinct, make_keys(ir, count))) for ir in (ir_structhash, ir_tvm_ffi)
    )
    times = race(our_set, their_set, REPEATS, count)
    yield Row("make a set", "set of tvm_ffi.StructuralKey", times.per(count))


def graph_rows(build: Callable[[Any, int], Any], count: int) -> Iterator[Row]:
    values = [build(ir, count) for ir in (ir_structhash, DATACLASSES)]
    stored = [pickle.dumps(value) for value in values]
    check(sh.structural_equal(pickle.loads(stored[0]), values[0]), "a pickle loads as it was")
    ours, theirs = (Call(partial(pickle.dumps, value)) for value in values)
    yield Row("pickle", "dataclasses", race(ours, theirs, REPEATS))
    ours, theirs = (Call(partial(pickle.loads, data)) for data in stored)
    yield Row("unpickle", "dataclasses", race(ours, theirs, REPEATS))

    def dropping(data: bytes) -> Call:
        return Call(list.clear, lambda: ([pickle.loads(data)],))

    yield Row("drop", "dataclasses", race(dropping(stored[0]), dropping(stored[1]), REPEATS))


def repr_rows(count: int) -> Iterator[Row]:
    trees = [graphs.balanced_tree(ir, count) for ir in (ir_structhash, DATACLASSES)]
    ours, theirs = (Call(partial(repr, tree)) for tree in trees)
    yield Row("repr", "dataclasses", race(ours, theirs, 10, repr(trees[1])))


def collection_rows(count: int) -> Iterator[Row]:
    """Only one side's graph is alive at a time, and all that is older is left out."""

    def collecting(ir: Any, points_back: bool) -> Call:
        def build() -> tuple[object]:
            gc.collect()
            spans = [Span(line) for line in range(count)]
            root = ir.Function((), tuple(ir.Add(ir.Var(span), 1) for span in spans))
            spans[0].owner = root if points_back else None
            return (root,)

        return Call(lambda _: gc.collect(), build)

    gc.collect()
    gc.freeze()
    try:
        for work, points_back in (("with spans", False), ("with a span that points back", True)):
            ours, theirs = (collecting(ir, points_back) for ir in (ir_structhash, DATACLASSES))
            yield Row(work, "dataclasses", race(ours, theirs, REPEATS, 0))
    finally:
        gc.unfreeze()


Arrange = Callable[[NDArray[np.float32]], NDArray[Any]]
LAYOUTS: dict[str, Arrange] = {
    "contiguous": lambda flat: flat.copy(),
    "every other element": lambda flat: flat.repeat(2)[::2],
    "transposed": lambda flat: flat.copy().reshape(1024, -1).T,
    "channels last": lambda flat: flat.copy().reshape(4, 256, -1).transpose(1, 2, 0),
    "byte-swapped": lambda flat: flat.astype(">f4"),
}


def array_rows(arrange: Arrange, size: int) -> Iterator[Row]:
    flat = np.random.default_rng(0).random(size // 4, np.float32)
    array, alike = arrange(flat), arrange(flat)
    row_major = partial(np.array, array, np.float32, order="C")
    plain = row_major()
    check(np.array_equal(sh.Tensor(array).numpy(), plain), "a snapshot has the same elements")
    times = race(Call(partial(sh.Tensor, array)), Call(row_major), REPEATS)
    yield Row("snapshot", "NumPy's row-major copy", times)
    yield from equality_rows(array, {"the same layout": alike, "a row-major array": plain})


def string_rows(count: int) -> Iterator[Row]:
    array, alike = (np.array([f"token{n}" for n in range(count)], object) for _ in range(2))
    copying = Call(partial(array.astype, np.dtypes.StringDType()))
    times = race(Call(partial(sh.Tensor, array)), copying, REPEATS)
    yield Row("snapshot", "NumPy's copy as StringDType", times)
    yield from equality_rows(array, {"the same layout": alike})


def equality_rows(array: NDArray[Any], others: dict[str, NDArray[Any]]) -> Iterator[Row]:
    for name, other in others.items():
        functions: tuple[Any, Any] = sh.structural_equal, np.array_equal
        ours, theirs = (Call(partial(equal, array, other)) for equal in functions)
        yield Row(f"equality with {name}", "np.array_equal", race(ours, theirs, REPEATS, True))
