"""Every function on shapes of many kinds, at a usual size and at ten times it.

Times are for one item. The growth is that time at the larger size, over that at the smaller.
tvm-ffi has no order, fingerprint, list of free variables or field options, so its nearest walk
stands in for each.
"""

import ast
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import graphs
import ir_structhash
import ir_tvm_ffi
import structhash as sh
from harness import Call, Case, Row, check, race
from ir_dataclasses import dataclass_ir

USUAL = 10_000
REPEATS = 3

Rows = Callable[[int], Iterator[Row]]


class Shape(NamedTuple):
    build: Callable[..., Any]
    is_deep: bool = False
    """The peers recurse, so they get a shallow one."""
    has_dicts: bool = False


SHAPES = {
    "One wide node": Shape(graphs.wide_node),
    "Nested live lets": Shape(graphs.live_lets, is_deep=True),
    "Left-deep chain": Shape(graphs.left_deep_chain, is_deep=True),
    "Long strings": Shape(graphs.string_calls),
    "Small dicts": Shape(graphs.dict_calls, has_dicts=True),
    "One large dict": Shape(graphs.one_dict, has_dicts=True),
}
FILTERS: dict[str, dict[str, Any]] = {
    "ignore=": {"ignore": {"dtype"}},
    "include=": {"include": {"name"}},
    "commutative=": {"commutative": True},
}


def cases(quick: bool) -> Iterator[Case]:
    def case(name: str, rows: Rows, size: int = USUAL) -> Case:
        return Case(f"Wide, {name}", partial(at_two_sizes, rows, size // 10 if quick else size))

    for name, shape in SHAPES.items():
        size = USUAL if shape.is_deep else USUAL // 4
        yield case(f"{name.lower()}, as nodes", partial(node_rows, shape), size)
        yield case(f"{name.lower()}, as dataclasses", partial(dataclass_rows, shape), size)
    yield case("tiny graphs", tiny_rows, USUAL // 10)
    yield case("ast of statements", ast_rows, USUAL // 20)


def at_two_sizes(rows: Rows, size: int) -> Iterator[Row]:
    for usual, large in zip(list(rows(size)), rows(10 * size), strict=True):
        growth = f"growth {large.times.ours / usual.times.ours:.2f}"
        yield replace(usual, work=f"{usual.work}, {size:,}")
        yield replace(large, work=f"{large.work}, {10 * size:,}", target=growth)


def racer(*sizes: int) -> Callable[..., Row]:
    def row(work: str, peer: str, ours: Call, theirs: Call, expect: object = None) -> Row:
        times = race(ours, theirs, REPEATS, expect)
        return Row(work, peer, type(times)(*map(operator.truediv, times, sizes, strict=False)))

    return row


def node_rows(shape: Shape, size: int) -> Iterator[Row]:
    sizes = {ir_structhash: size, ir_tvm_ffi: min(size, 1000) if shape.is_deep else size}
    row = racer(*sizes.values())
    built: dict[Any, list[Any]] = {ir: [] for ir in sizes}

    def build(ir: Any) -> None:
        # The three runs leave a value, a copy and a near miss.
        built[ir].append(shape.build(ir, sizes[ir], rewired=len(built[ir]) == 2))

    yield row("building", "tvm-ffi", *(Call(partial(build, ir)) for ir in sizes))

    def call(ir: Any, function: Callable[..., object], *which: int, **options: Any) -> Call:
        # Only a root's hash is cached, so under a new root every call is a first call.
        return Call(
            partial(function, **options), lambda: tuple(ir.Module(built[ir][n]) for n in which)
        )

    def both(name: str, *which: int, **options: Any) -> list[Call]:
        return [call(ir, getattr(ir, name), *which, **options) for ir in sizes]

    def ours(function: Callable[..., object], *which: int, **options: Any) -> Call:
        return call(ir_structhash, function, *which, **options)

    def rebound(ir: Any) -> Call:
        value, copy, _ = built[ir]
        return Call(partial(ir.structural_equal, value, ir.replace(copy, params=copy.params[::-1])))

    def keys(ir: Any) -> Call:
        return call(ir, lambda a, b: ir.StructuralKey(a) == ir.StructuralKey(b), 0, 1)

    hashes, equals = both("structural_hash", 0), both("structural_equal", 0, 1)
    yield row("hash", "tvm-ffi", *hashes)
    yield row("equality", "tvm-ffi", *equals, True)
    yield row("unequal first", "tvm-ffi", *map(rebound, sizes), False)
    yield row("unequal last", "tvm-ffi", *both("structural_equal", 0, 2), False)
    bodies = (
        Call(partial(ir.structural_equal, *(value.body for value in built[ir][:2]), True))
        for ir in sizes
    )
    yield row("equality, map_free_vars", "tvm-ffi", *bodies, True)
    yield row("first_mismatch", "tvm-ffi", *both("first_mismatch", 0, 2))
    yield row("two keys and ==", "tvm-ffi", *map(keys, sizes), True)
    yield row("compare", "tvm-ffi's equality", ours(sh.compare, 0, 1), equals[1])
    yield row("fingerprint", "tvm-ffi's hash", ours(sh.fingerprint, 0), hashes[1])
    yield row("free_vars", "tvm-ffi's hash", ours(sh.free_vars, 0), hashes[1])
    for name, options in FILTERS.items():
        filtered = ours(sh.structural_equal, 0, 1, **options)
        yield row(f"equality, {name}", "tvm-ffi's equality", filtered, equals[1], True)
        filtered = ours(sh.structural_hash, 0, **options)
        yield row(f"hash, {name}", "tvm-ffi's hash", filtered, hashes[1])


def dataclass_rows(shape: Shape, size: int) -> Iterator[Row]:
    ir, their_size = dataclass_ir(slots=False), min(size, 200) if shape.is_deep else size
    row = racer(size, their_size)
    ours, theirs = (
        [shape.build(ir, items, rewired) for rewired in (False, False, True)]
        for items in (size, their_size)
    )
    # A dict has no hash.
    peer, their_hash = ("its `repr`", repr) if shape.has_dicts else ("its own `hash`", hash)
    hashes = Call(partial(sh.structural_hash, ours[0])), Call(partial(their_hash, theirs[0]))
    yield row("hash", peer, *hashes)
    for work, other in (("equality", 1), ("unequal last", 2)):
        equals = (
            Call(partial(equal, values[0], values[other]))
            for equal, values in ((sh.structural_equal, ours), (operator.eq, theirs))
        )
        yield row(work, "its own `==`", *equals, other == 1)


def tiny_rows(count: int) -> Iterator[Row]:
    """One call for each of many graphs of five nodes."""
    row, plain = racer(count, count), dataclass_ir(slots=False)

    def graph(ir: Any, number: int) -> Any:
        x = ir.Var("x")
        return ir.Lambda((x,), ir.Call("add", (x, ir.Const(number))))

    values = {
        id(ir): [[graph(ir, at + shift) for at in range(count)] for shift in (0, 0, 1)]
        for ir in (ir_structhash, ir_tvm_ffi, plain)
    }

    def each(ir: Any, function: Callable[..., object], *which: int, **options: Any) -> Call:
        batches = [values[id(ir)][n] for n in which]
        return Call(lambda: list(map(partial(function, **options), *batches, strict=False)))

    def both(name: str, *which: int) -> list[Call]:
        return [each(ir, getattr(ir, name), *which) for ir in (ir_structhash, ir_tvm_ffi)]

    ours, yes = partial(each, ir_structhash), [True] * count
    hashes, equals = both("structural_hash", 0), both("structural_equal", 0, 1)
    builds = (
        Call(lambda ir=ir: [graph(ir, at) for at in range(count)])  # type: ignore[misc]
        for ir in (ir_structhash, plain)
    )
    yield row("building", "frozen dataclasses", *builds)
    yield row("hash", "tvm-ffi", *hashes)
    yield row("equality", "tvm-ffi", *equals, yes)
    yield row("first_mismatch", "tvm-ffi", *both("first_mismatch", 0, 2))
    yield row("StructuralKey", "tvm-ffi", *both("StructuralKey", 0))
    yield row("compare", "tvm-ffi's equality", ours(sh.compare, 0, 1), equals[1])
    yield row("fingerprint", "tvm-ffi's hash", ours(sh.fingerprint, 0), hashes[1])
    yield row("free_vars", "tvm-ffi's hash", ours(sh.free_vars, 0), hashes[1])
    for name, options in FILTERS.items():
        filtered = ours(sh.structural_equal, 0, 1, **options)
        yield row(f"equality, {name}", "tvm-ffi's equality", filtered, equals[1], yes)
    for work, path in (("a node", "body"), ("a tuple", "params"), ("a string", "body.callee")):
        reads = (each(ir, operator.attrgetter(path), 0) for ir in (ir_structhash, ir_tvm_ffi))
        yield row(f"reading {work}", "tvm-ffi", *reads)
    changes = ours(sh.replace, 0, body=None), each(plain, replace, 0, body=None)
    yield row("replace", "`dataclasses.replace`", *changes)
    foreign = each(plain, sh.structural_hash, 0), each(plain, hash, 0)
    yield row("hash of dataclasses", "their own `hash`", *foreign)
    foreign = each(plain, sh.structural_equal, 0, 1), each(plain, operator.eq, 0, 1)
    yield row("equality of dataclasses", "their own `==`", *foreign, yes)


def ast_rows(statements: int) -> Iterator[Row]:
    row = racer(statements, statements)
    source = "".join(f"v{at} = f(v{at - 1}.x, [{at}], key='k')\n" for at in range(1, statements))
    module, copy, near_miss = (ast.parse(source + last) for last in ("a", "a", "b"))
    check(not sh.structural_equal(module, near_miss), "a near miss is equal")
    dump = Call(partial(ast.dump, module))
    yield row("hash", "`ast.dump`", Call(partial(sh.structural_hash, module)), dump)
    yield row("fingerprint", "`ast.dump`", Call(partial(sh.fingerprint, module)), dump)
    ignoring = Call(partial(sh.structural_hash, module, ignore={"id"}))
    yield row("hash, ignore=", "`ast.dump`", ignoring, dump)
    equal = Call(partial(sh.structural_equal, module, copy))
    dumps = Call(lambda: ast.dump(module) == ast.dump(copy))
    yield row("equality", "`ast.dump`", equal, dumps, True)
