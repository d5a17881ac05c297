"""Loop nests: every field counts, binders rename, and function references are identities."""

import dataclasses
import functools
import itertools
import math
import pickle
import random

import pytest
import structhash as sh
from checks import assert_all_distinct, assert_differ, assert_same
from structhash.ir import tir
from structhash.ir.tir import Add, Evaluate, IntImm, Range, Var

STAGE, OTHER_STAGE = tir.FunctionRef("stage"), tir.FunctionRef("stage")
BUFFER, OTHER_BUFFER = Var("a", "handle64"), Var("a", "handle64")
CLASSES = [cls for cls in vars(tir).values() if dataclasses.is_dataclass(cls)]
BINARY = [cls for cls in CLASSES if cls.__base__ is tir.BinaryOp]


def field_table():
    """For each class, each field's value and then others that change the program. All are new."""
    x, y, unused = Var("x"), Var("y"), Var("x")

    def expr():
        return IntImm(1), IntImm(2), IntImm(1, "int64")

    def stmt():
        return Evaluate(x), Evaluate(IntImm(0))

    def exprs():
        return [IntImm(1), IntImm(2)], [IntImm(2), IntImm(1)], [IntImm(1)]

    def ranges():
        return [Range(*expr()[:2])], [Range(IntImm(0), IntImm(2))], [Range(IntImm(1), IntImm(3))]

    def reducer(identity):
        return tir.CommReducer([x], [y], [Add(x, y)], [IntImm(identity)])

    def closed():
        return Evaluate(IntImm(0)), Evaluate(IntImm(1))

    dtype = ("int32", "uint32", "int64", "int32x4")
    binder = (x, unused)
    buffer, stage = (BUFFER, OTHER_BUFFER), (STAGE, OTHER_STAGE)
    optional = (*expr(), None)
    output = {"func": stage, "value_index": (0, 1)}
    return {
        Range: {"min": expr(), "extent": expr()},
        IntImm: {"value": (1, 2, 1 + 2**64), "dtype": dtype},
        tir.UIntImm: {"value": (1, 2), "dtype": dtype},
        tir.FloatImm: {"value": (0.0, -0.0, math.nan), "dtype": ("float32", "float16")},
        tir.StringImm: {"value": ("a", "b")},
        tir.Cast: {"dtype": dtype, "value": expr()},
        **{cls: {"a": expr(), "b": expr()} for cls in BINARY},
        tir.Not: {"a": expr()},
        tir.Select: {"condition": expr(), "true_value": expr(), "false_value": expr()},
        tir.Load: {"dtype": dtype, "buffer_var": buffer, "index": expr(), "predicate": optional},
        tir.Ramp: {"base": expr(), "stride": expr(), "lanes": (4, 8)},
        tir.Broadcast: {"value": expr(), "lanes": (4, 8)},
        tir.Shuffle: {"vectors": exprs(), "indices": exprs()},
        tir.Call: {
            **output,
            "dtype": dtype,
            "name": ("exp", "log"),
            "args": exprs(),
            "kind": ("halide", "extern"),
            "func": (*stage, None),
        },
        tir.Let: {"var": binder, "value": expr(), "body": (x, IntImm(0))},
        tir.CommReducer: {
            "lhs": ([x], [unused], [x, unused]),
            "rhs": ([y], [unused], [y, unused]),
            "result": ([Add(x, y)], [Add(y, x)]),
            "identity": exprs(),
        },
        tir.Reduce: {
            "combiner": (reducer(0), reducer(1)),
            "source": ([x], [IntImm(0)]),
            "axes": ([x], [unused]),
            "bounds": ranges(),
            "condition": optional,
            "value_index": (0, 1),
        },
        tir.LetStmt: {"var": binder, "value": expr(), "body": stmt()},
        tir.AttrStmt: {
            "node": (STAGE, OTHER_STAGE, BUFFER, None),
            "key": ("storage_scope", "pragma"),
            "value": expr(),
            "body": closed(),
        },
        tir.IfThenElse: {
            "condition": expr(),
            "then_case": closed(),
            "else_case": (*closed(), None),
        },
        tir.For: {
            "loop_var": binder,
            "min": expr(),
            "extent": expr(),
            "body": stmt(),
            "kind": ("serial", "parallel", "vectorized", "unrolled"),
            "device_api": (None, "cuda"),
        },
        tir.Allocate: {
            "buffer_var": binder,
            "dtype": dtype,
            "extents": exprs(),
            "body": stmt(),
            "condition": optional,
            "new_expr": optional,
            "free_function": ("free", "release", None),
        },
        tir.Store: {"buffer_var": buffer, "value": expr(), "index": expr(), "predicate": optional},
        tir.Free: {"buffer_var": buffer},
        tir.AssertStmt: {"condition": expr(), "message": expr(), "body": (*closed(), None)},
        tir.ProducerConsumer: {"func": stage, "is_producer": (True, False), "body": closed()},
        tir.Provide: {**output, "value": expr(), "args": exprs()},
        tir.Realize: {
            **output,
            "dtype": dtype,
            "bounds": (*ranges(), []),
            "body": closed(),
            "condition": optional,
        },
        tir.Prefetch: {**output, "dtype": dtype, "bounds": ranges()},
        tir.Block: {"first": closed(), "rest": (*closed(), None)},
        Evaluate: {"value": expr()},
    }


def variants(cls, fields):
    """The node with each field's first value, and then with one field changed at a time."""
    base = cls(**{name: values[0] for name, values in fields.items()})
    changes = [{name: value} for name, values in fields.items() for value in values[1:]]
    return [base, *(sh.replace(base, **change) for change in changes)]


def test_the_table_has_every_field_of_every_node():
    classes = set(CLASSES) - {tir.Expr, tir.Stmt, tir.BinaryOp, Var, tir.FunctionRef}
    declared = {cls: {field.name for field in dataclasses.fields(cls)} for cls in classes}
    assert {cls: set(fields) for cls, fields in field_table().items()} == declared
    assert len(BINARY) == 15


@pytest.mark.parametrize(
    ("cls", "name"),
    [(cls, name) for cls, fields in field_table().items() for name in fields],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_each_field_counts(cls, name):
    fields = field_table()[cls]
    base = variants(cls, fields)[0]
    assert_same(base, variants(cls, field_table()[cls])[0])
    for value in fields[name][1:]:
        changed = sh.replace(base, **{name: value})
        assert not sh.structural_equal(base, changed)
        assert sh.structural_hash(base) != sh.structural_hash(changed)
        assert sh.compare(base, changed) == -sh.compare(changed, base) != 0


def test_each_class_is_its_own():
    assert_all_distinct(lambda: [variants(*entry)[0] for entry in field_table().items()])


def test_compare_is_a_total_order():
    nodes = [node for entry in field_table().items() for node in variants(*entry)]
    random.Random(0).shuffle(nodes)
    nodes.sort(key=functools.cmp_to_key(sh.compare))
    for a, b in itertools.combinations(nodes, 2):
        assert (sh.compare(a, b), sh.compare(b, a)) == (-1, 1)


def test_a_type_is_its_code_bits_and_lanes():
    types = [("int", 32), ("uint", 32), ("int", 64), ("int", 32, 4), ("int", 3, 24)]
    variables = [Var("x", tir.dtype(*parts)) for parts in types]
    assert [variable.dtype for variable in variables[::3]] == ["int32", "int32x4"]
    assert_all_distinct(lambda: [tir.Let(x, IntImm(0), IntImm(0)) for x in variables])
    with pytest.raises(ValueError, match="positive"):
        tir.dtype("int", 32, 0)


BINDERS = {
    "let": lambda var, outside, inside: tir.Let(var, outside, inside),
    "let statement": lambda var, outside, inside: tir.LetStmt(var, outside, Evaluate(inside)),
    "for": lambda var, outside, inside: tir.For(var, outside, outside, Evaluate(inside)),
    "allocate": lambda var, outside, inside: tir.Allocate(
        var, "int8", [outside], Evaluate(inside), condition=outside, new_expr=outside
    ),
    "combiner": lambda var, outside, inside: tir.CommReducer([var], [], [inside], [outside]),
}


@pytest.mark.parametrize("bind", BINDERS.values(), ids=BINDERS)
def test_a_binder_renames_in_its_body_alone(bind):
    x, y, one = Var("x"), Var("y"), IntImm(1)
    assert_same(bind(x, one, x), bind(y, one, y))
    assert_same(bind(x, x, x), bind(y, x, y))
    assert not sh.structural_equal(bind(x, x, x), bind(y, y, y))
    assert not sh.structural_equal([bind(x, one, x), x], [bind(y, one, y), y])


@pytest.mark.parametrize("bind", BINDERS.values(), ids=BINDERS)
def test_variables_pair_one_to_one_even_in_a_shared_body(bind):
    x, y, one = Var("x"), Var("y"), IntImm(1)
    assert not sh.structural_equal(bind(x, one, Add(x, y)), bind(y, one, Add(y, y)))
    shared = tir.Sub(x, y)
    assert_differ(bind(x, one, bind(y, one, shared)), bind(y, one, bind(x, one, shared)))


def triangle(i, j, pick=lambda i, j: i):
    a, b = Var("a"), Var("b")
    total = tir.CommReducer([a], [b], [Add(a, b)], [IntImm(0)])
    bounds = [Range(IntImm(0), IntImm(8)), Range(IntImm(0), pick(i, j))]
    return tir.Reduce(total, [tir.Mul(i, j)], [i, j], bounds, tir.LT(j, i))


def test_a_reduction_axis_is_seen_by_later_bounds_only():
    assert_same(triangle(Var("i"), Var("j")), triangle(Var("k"), Var("l")))
    with pytest.raises(ValueError, match="that axis or a later one"):
        triangle(Var("i"), Var("j"), pick=lambda i, j: j)
    with pytest.raises(ValueError, match="2 axes but 0 bounds"):
        sh.replace(triangle(Var("i"), Var("j")), bounds=[])


def test_a_nan_equals_only_itself():
    assert_all_distinct(lambda: [tir.FloatImm(x) for x in (math.nan, -math.nan, 1.0, math.inf)])


def test_a_long_sequence_compares_and_pickles():
    def sequence(last):
        i = Var("i")
        statements = [Evaluate(i)] * 100_000
        return tir.For(i, IntImm(0), IntImm(4), tir.Block.of(*statements, Evaluate(IntImm(last))))

    assert pickle.loads(pickle.dumps(sequence(0))) == sequence(0) != sequence(1)
    first, second = Evaluate(IntImm(1)), Evaluate(IntImm(2))
    assert tir.Block.of(first) is first
    assert tir.Block.of(first, second, first) == tir.Block(first, tir.Block(second, first))
