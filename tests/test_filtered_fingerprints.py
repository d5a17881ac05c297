"""Fingerprints under `ignore=`, `include=` and `commutative=` are frozen like any other."""

import pytest
import structhash as sh
from lang import Foreign, Nodes
from structhash.ir import ssa


def function():
    vector = ssa.TensorType("i32", (4,))
    builder = ssa.Builder(vector, vector)
    x, y = builder.arguments
    for number in range(10):
        constant = builder.constant(ssa.splat(number, (4,), "int32"), vector)
        x = builder.value("add", constant, x, effects=ssa.PURE, commutative=True)
    builder.ret(builder.value("mul", y, x, effects=ssa.PURE, commutative=True))
    return builder.function("f")


def mixed():
    x, y = Nodes.Var("x"), Foreign.Var("y")
    y.type = Foreign.Op("pointer", (y,))
    table = {"b": Nodes.Op("kept", tuple(range(40))), "a": Nodes.Let(x, 1, (x, y))}
    return [Nodes.Lam(y, table), Foreign.Let(x, 2, x)]


PINNED = [
    (function, {}, "0131bd183e6efdef3738e958"),
    (function, {"commutative": True}, "0114cc25b8bdfa9eb82ef938"),
    (function, {"ignore": {"name", "shape"}, "commutative": True}, "019e516d4941bc06572f6816"),
    (mixed, {"ignore": {"value"}}, "0150d8fa4a4cdc2b7aee9ccd"),
    (mixed, {"ignore": {"absent"}}, "0111be6693a95d6eec0e6b61"),
    (mixed, {"ignore": {"type"}}, "01642a46e4d11ec5d363b45c"),
]


@pytest.mark.parametrize(("make", "options", "start"), PINNED)
def test_pinned_fingerprints(make, options, start):
    assert sh.fingerprint(make(), True, **options)[:12].hex() == start
