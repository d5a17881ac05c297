"""Dropping the last reference gives everything back."""

import gc
import pickle
import sys
import weakref
from contextlib import suppress

import numpy as np
import structhash as sh
from checks import assert_differ, assert_same
from lang import Foreign, Nodes
from structhash._core import usage


def live():
    gc.collect()
    return usage()["cells"], usage()["tensors"]


def build(ir, seed):
    x = ir.Var(f"x{seed}")
    body = [ir.Op(f"op{seed}.{n}", (x, 2**80 + n, {"w": np.arange(n + 2)})) for n in range(50)]
    return ir.Function((x,), (ir.Draw(seed + 0.5), *body))


def test_nodes_and_bytes_go_with_the_last_reference():
    before = live()
    root = build(Nodes, 0)
    part, full = root.body[1], live()
    assert full[1] == before[1] + 50
    del root
    assert before[0] < live()[0] < full[0]
    assert np.asarray(part.args[2]["w"]).tolist() == [0, 1]
    del part
    assert live() == before


def test_memory_is_flat_over_build_and_drop(ir):
    def churn(seeds):
        for seed in seeds:
            a, b = build(ir, seed), build(ir, seed + 1)
            assert_differ(a, b, ignore={"type"})
            assert sh.structural_equal(pickle.loads(pickle.dumps(a)), a)
            sh.DedupMap([(a, 0), (b, 1)]).pop(a)
            with suppress(TypeError):
                Nodes.Op(a, (b, object()))
        del a, b
        return live(), usage()["cell_bytes"], sys.getallocatedblocks()

    warm, after = churn(range(10)), churn(range(10, 50))
    assert after[:2] == warm[:2]
    # Python's own caches move a little; one leak for each node would be 4,000 blocks.
    assert after[2] - warm[2] < 2000


def test_a_two_child_node_takes_at_most_48_bytes():
    @sh.node
    class Pair:
        left: object
        right: object

    # The first half uses up the spare pages that earlier tests left.
    count, term, sizes = 600_000, None, []
    for _ in range(2):
        for _ in range(count):
            term = Pair(term, None)
        sizes.append(usage()["cell_bytes"])
    assert 24 * count <= sizes[1] - sizes[0] <= 48 * count


def test_calls_and_errors_leave_reference_counts_alone():
    var, symbol, array, span = Foreign.Var("x"), Foreign.Symbol("s"), np.arange(9), object()
    items = [var, symbol, array, "text" * 9, 2**99, Nodes.Var(span)]
    term = Foreign.Lam(var, items)
    watched = [term, items, span, *items]
    before = [sys.getrefcount(value) for value in watched]
    assert_same(term, term)
    assert_differ(term, Foreign.Lam(var, items[::-1]))
    for call in sh.structural_hash, sh.fingerprint, sh.free_vars, sh.StructuralKey, Nodes.Op:
        with suppress(ValueError):
            call(term)
        with suppress(TypeError):
            call([term, span])
    gc.collect()
    assert [sys.getrefcount(value) for value in watched] == before


def test_an_ignored_field_lives_as_long_as_its_node():
    span = Foreign.Op("span")
    reference, root = weakref.ref(span), Nodes.Op(Nodes.Var(span))
    del span
    assert root.op.name is reference() is not None
    del root
    assert reference() is None


def test_a_finalizer_may_build_nodes_while_others_are_dropped():
    built = []

    class Span:
        def __del__(self):
            built.append(Nodes.Op("late"))

    Nodes.Op(0, [Nodes.Var(Span()) for _ in range(3)])
    assert built == [Nodes.Op("late")] * 3
