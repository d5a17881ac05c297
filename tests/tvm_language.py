"""A tvm-ffi type of each kind, and checks of our answers against tvm-ffi's."""

import itertools
from typing import Any

import numpy as np
import structhash as sh
import tvm_ffi
from structhash.adapters import tvm as ours
from tvm_ffi import Array, Object
from tvm_ffi.dataclasses import field, py_class

OPTIONS = list(itertools.product((False, True), repeat=2))


@py_class("model.Var", structural_eq="var")
class Var(Object):
    ty: Any = None
    name: str = field(default="v", structural_eq="ignore")


@py_class("model.Pair", structural_eq="tree")
class Pair(Object):
    left: Any
    right: Any = None


@py_class("model.Pattern", structural_eq="tree")
class Pattern(Object):
    left: Any = field(structural_eq="def-pattern")
    right: Any = None


@py_class("model.Simple", structural_eq="tree")
class Simple(Object):
    left: Any = field(structural_eq="def-simple")
    right: Any = None


@py_class("model.Draw", structural_eq="dag")
class Draw(Object):
    left: Any = None
    right: Any = None


@py_class("model.Constant", structural_eq="const-tree")
class Constant(Object):
    count: int
    ratio: float
    flag: bool
    dtype: tvm_ffi.dtype
    note: int | None


@py_class("model.Token", structural_eq="singleton")
class Token(Object):
    name: str


@py_class("model.Incomparable", structural_eq=None)
class Incomparable(Object):
    pass


def assert_same_paths(a, b, *options):
    """Returns them. An `AccessPath` compares its keys as a map does, so variables by address."""
    found, expected = (m.get_first_structural_mismatch(a, b, *options) for m in (ours, tvm_ffi))
    assert list(found or ()) == list(expected or ())
    return found


def assert_agrees(a, b):
    """Returns the verdict under the default options."""
    for options in reversed(OPTIONS):
        verdict = tvm_ffi.structural_equal(a, b, *options)
        assert ours.structural_equal(a, b, *options) is verdict
        assert sh.structural_equal(Array([a]), Array([b]), *options) is verdict
        assert (sh.compare(Array([a]), Array([b]), *options) == 0) is verdict
        assert_same_paths(a, b, *options)
        if verdict:
            assert ours.structural_hash(a, *options) == ours.structural_hash(b, *options)
    assert (ours.StructuralKey(a) == ours.StructuralKey(b)) is verdict
    return verdict


def tensor(values, dtype="float32"):
    return tvm_ffi.from_dlpack(np.array(values, dtype))
