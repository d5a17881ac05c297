"""Where two values first differ, and how that reads."""

import collections
import dataclasses
import types

import attrs
import ml_dtypes
import numpy as np
import pytest
import structhash as sh
from lang import Nodes, variables


@pytest.mark.parametrize(
    ("a", "b", "path", "left", "right"),
    [
        (1, 2, "", 1, 2),
        ([0, (1, 2), 3], [0, (1, 2.0), 4], "[1][1]", 2, 2.0),
        ({"k": 0.0}, {"k": -0.0}, '["k"]', 0.0, -0.0),
        ([(1,)], [(1, 2)], "[0]", (1,), (1, 2)),
    ],
)
def test_path_and_both_sides(a, b, path, left, right):
    mismatch = sh.first_mismatch(a, b)
    assert (mismatch.path, repr(mismatch.left), repr(mismatch.right)) == (
        path,
        repr(left),
        repr(right),
    )
    for part in path, repr(left), repr(right):
        assert part in str(mismatch)


def test_the_path_names_fields(ir):
    def function(op):
        x = ir.Var("x")
        return ir.Function((x,), (ir.Define(None, ir.Op(op, (x,))),))

    mismatch = sh.first_mismatch(function("sin"), function("cos"))
    assert isinstance(mismatch, sh.Mismatch)
    assert (mismatch.path, mismatch.left, mismatch.right) == ("body[0].value.op", "sin", "cos")


def test_variables_are_shown_by_name(ir):
    x, y = variables(ir, ["first", "second"])
    mismatch = sh.first_mismatch(ir.Lam((x, y), x), ir.Lam((x, y), y))
    assert (mismatch.path, mismatch.left, mismatch.right) == ("body", x, y)
    assert "first" in str(mismatch)
    assert "second" in str(mismatch)
    assert sh.first_mismatch(ir.Lam(x, 0), ir.Lam(ir.Var("f", "f32"), 0)).path == "params.type"


@pytest.mark.parametrize("dtype", ["<f4", ">i2", ml_dtypes.bfloat16, "U4", object], ids=str)
def test_tensors_give_the_first_index_and_both_elements(ir, dtype):
    a = np.arange(12).reshape(3, 4).astype(str if dtype is object else dtype).astype(dtype)
    b = np.asfortranarray(a)
    b[1, 2] = b[2, 0] = a[2, 3]
    mismatch = sh.first_mismatch(ir.Op(0, (a,)), ir.Op(0, (b,)))
    assert (mismatch.path, mismatch.index) == ("args[0]", (1, 2))
    assert mismatch.elements == (a[1, 2], b[1, 2])
    for part in "1, 2", "6", "11":
        assert part in str(mismatch)


def test_tensors_of_other_shapes_or_dtypes_have_no_index():
    for other, word in (np.zeros(7), "7"), (np.zeros(3, np.int8), "int8"):
        mismatch = sh.first_mismatch(np.zeros(3), other)
        assert mismatch.index is None
        assert word in str(mismatch)


def test_the_text_stays_short():
    assert len(str(sh.first_mismatch(Nodes.Op(list(range(50_000))), "x" * 50_000))) < 2000


def test_the_assertion_carries_the_same_text():
    assert sh.assert_structural_equal([1], [1]) is None
    with pytest.raises(AssertionError) as caught:
        sh.assert_structural_equal([1], [2])
    assert str(sh.first_mismatch([1], [2])) in str(caught.value)


class Handwritten:
    def __init__(self, left, right):
        self.left, self.right = left, right

    def __repr__(self):
        return f"({self.left!r} + {self.right!r})"


@pytest.mark.parametrize(
    "add",
    [
        dataclasses.make_dataclass("Add", "ab"),
        attrs.make_class("Add", ["a", "b"]),
        collections.namedtuple("Add", "a b"),
        lambda a, b: collections.OrderedDict(a=a, b=b),
        lambda a, b: types.SimpleNamespace(a=a, b=b),
        sh.register(Handwritten),
    ],
)
def test_showing_a_mismatch_does_not_unfold_what_is_shared(add):
    assert repr(add(1, 2)) in str(sh.first_mismatch([add(1, 2)], [0]))
    term = 0
    for _ in range(200):
        term = add(term, term)
    assert len(str(sh.first_mismatch([term], [0]))) < 400
    assert len(repr(sh.StructuralKey(term))) < 101_000
