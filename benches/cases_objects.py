"""A user's own objects, reading included, against what Python and its user would write."""

import argparse
import ast
import inspect
import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import graphs
import structhash as sh
from harness import Call, Case, Row, check, check_hash, firsts, race
from ir_dataclasses import dataclass_ir

type Equal = Callable[[Any, Any], object]


def hash_row(peer: str, their_hash: Callable[[Any], object], *values: Any, **options: Any) -> Row:
    """The values are one to hash, a copy of it and a near miss."""
    for hash_of in sh.structural_hash, their_hash:
        check_hash(hash_of, *values)
    ours, theirs = (Call(partial(f, values[0])) for f in (sh.structural_hash, their_hash))
    return race("hash", ours, peer, theirs, **options)


def equality_row(peer: str, their_equal: Equal, *values: Any, **options: Any) -> Row:
    value, copy, miss = values
    functions: tuple[Equal, Equal] = sh.structural_equal, their_equal
    check(not any(equal(value, miss) for equal in functions), "a near miss is equal")
    ours, theirs = (Call(partial(equal, value, copy)) for equal in functions)
    return race("equality", ours, peer, theirs, expect=True, **options)


def dataclass_trees(size: int) -> Iterator[Row]:
    ir = dataclass_ir()
    trees = [graphs.tree(ir, size, rewired) for rewired in (False, False, True)]
    headline = "Hash and equality of a tree of frozen dataclasses"
    yield hash_row("their own `hash`", hash, *trees, target=2, headline=headline)
    yield equality_row("their own `==`", operator.eq, *trees, target=2, headline=headline)


def small_dicts(count: int) -> Iterator[Row]:
    ir = dataclass_ir()
    programs = [graphs.dict_calls(ir, count, rewired) for rewired in (False, False, True)]
    yield equality_row("their own `==`", operator.eq, *programs, target=1.5)


def renamed(ir: Any, term: Any, prefix: str) -> Any:
    """A copy with a new object for each mention of a variable, as a parser would make."""
    if isinstance(term, ir.Var):
        return ir.Var(prefix + term.name)
    if isinstance(term, tuple):
        return tuple(renamed(ir, item, prefix) for item in term)
    if isinstance(term, ir.Const):
        return ir.Const(term.value)
    return type(term)(*(renamed(ir, getattr(term, name), prefix) for name in term.__match_args__))


def renaming_comparer(ir: Any) -> Equal:
    """What a user would write: a recursive walk that gives each pair of binders a number."""
    var, const, let, function = ir.Var, ir.Const, ir.Let, ir.Lambda

    def equal(a: Any, b: Any, left: dict[str, int], right: dict[str, int], depth: int) -> Any:
        kind = type(a)
        if kind is not type(b):
            return False
        if kind is var:
            return left.get(a.name, a.name) == right.get(b.name, b.name)
        if kind is const:
            return a.value == b.value
        if kind is let:
            if not equal(a.bound, b.bound, left, right, depth):
                return False
            left, right = {**left, a.var.name: depth}, {**right, b.var.name: depth}
            return equal(a.body, b.body, left, right, depth + 1)
        if kind is function:
            left = left | {x.name: number for number, x in enumerate(a.params, depth)}
            right = right | {x.name: number for number, x in enumerate(b.params, depth)}
            depth += len(a.params)
            return len(a.params) == len(b.params) and equal(a.body, b.body, left, right, depth)
        return equal(a.left, b.left, left, right, depth) and equal(
            a.right, b.right, left, right, depth
        )

    return lambda a, b: equal(a, b, {}, {}, 0)


def renaming_row(ir: Any, size: int) -> Row:
    sides = ("a", False), ("b", False), ("b", True)
    trees = [renamed(ir, graphs.tree(ir, size, miss, lets=0.1), prefix) for prefix, miss in sides]
    return equality_row("a comparer written in Python", renaming_comparer(ir), *trees, target=1)


def named_variables(size: int) -> Iterator[Row]:
    ir = dataclass_ir(slots=True)
    sh.register(ir.Var, kind="var", identity="name")
    sh.register(ir.Let, binds={"var": "body"})
    sh.register(ir.Lambda, binds={"params": "body"})
    yield renaming_row(ir, size)


def syntax_trees() -> Iterator[Row]:
    source = inspect.getsource(argparse)
    modules = [ast.parse(text) for text in (source, "\n" + source, source + "\npass")]
    headline = "Hash and dedup of Python's `ast`"
    yield hash_row("`ast.dump`", ast.dump, *modules, target=8, headline=headline)

    functions = [
        node for one in modules[:2] for node in ast.walk(one) if isinstance(node, ast.FunctionDef)
    ]
    ours, theirs = Call(lambda: sh.dedup(functions)), Call(lambda: firsts(map(ast.dump, functions)))
    work = "dedup of the functions of two copies"
    yield race(work, ours, "`ast.dump`", theirs, expect=theirs.run(), headline=headline)


CASES = [
    Case("Dataclasses, a tree of {:,}", dataclass_trees, 30_000),
    Case("Dataclasses with small dicts, {:,}", small_dicts, 5_000),
    Case("Dataclasses with `identity=`, {:,}, renamed", named_variables, 30_000),
    Case("`ast` of argparse.py", syntax_trees),
]
