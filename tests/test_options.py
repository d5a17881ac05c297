"""`ignore=` and `include=`, in every function and map."""

import numpy as np
import pytest
import structhash as sh
from checks import assert_differ, assert_same
from lang import Foreign, Nodes, variables


def test_an_included_field_counts_wherever_its_node_is():
    @sh.node
    class Spanned:
        value: object
        span: object = sh.field(ignore=True, default=None)

    @sh.node(kind="var")
    class Named:
        span: object = sh.field(ignore=True)

    @sh.node
    class Binder:
        variable: Named = sh.field(binds="body")
        body: object

    def bound(span):
        variable = Named(span)
        return Binder(variable, 40 * (variable,))

    places = [
        lambda span: Spanned(Spanned(1, span)),
        lambda span: Spanned([*(Spanned(at) for at in range(40)), Spanned(1, span)]),
        lambda span: Spanned({"key": Spanned(1, span)}),
        bound,
    ]
    for place in places:
        for one, other in (1, 2), (1, True), ("a", "b"), (None, 0), ((1, 2), (1, 3)), (1, (1,)):
            assert_same(place(one), place(one), include={"span"})
            assert_differ(place(one), place(other), include={"span"})
            assert_same(place(one), place(other))


def test_ignore_leaves_out_a_field_by_name_or_by_class(ir):
    a, b = ir.Op("+", (ir.Let(None, 1, 2),)), ir.Op("+", (ir.Let(None, 1, 3),))
    assert_differ(a, b)
    assert_same(a, b, ignore={"body"})
    assert_same(a, b, ignore={(ir.Let, "body")})
    assert_differ(a, b, ignore={(ir.Lam, "body")})
    assert_differ(a, b, ignore={"value"})
    assert_differ(a, b)


def test_include_compares_a_field_declared_ignored(ir):
    def identity(name):
        var = ir.Var(name)
        return ir.Lam(var, var)

    for include in {"name"}, {(ir.Var, "name")}:
        assert_differ(identity("x"), identity("y"), include=include)
        assert_same(identity("x"), identity("x"), include=include)
        assert_differ(ir.Var("x"), ir.Var("y"), include=include, map_free_vars=True)
    assert_same(identity("x"), identity("y"))


def test_ignoring_a_variables_type(ir):
    x, y = ir.Var("x", "int8"), ir.Var("y", ir.Var("n"))
    assert_same(ir.Lam(x, x), ir.Lam(y, y), ignore={"type"})


def test_an_ignored_field_hides_its_variables_draws_and_tensors(ir):
    x, y = variables(ir, "xy")
    draw = ir.Draw()
    a, b = (ir.Op(0, (x, draw, np.ones(2))), y, draw), (ir.Op(0), x, ir.Draw())
    assert_same(a, b, ignore={"args"}, map_free_vars=True)
    assert list(sh.free_vars(a, ignore={"args"})) == [y]


def test_options_reach_into_dicts_and_sets(ir):
    a, b = {ir.Op(1, ("b",)), ir.Op(2, ("a",))}, {ir.Op(3, ("a",)), ir.Op(4, ("b",))}
    assert_same(a, b, ignore={"op"})
    assert_same(dict.fromkeys(a), dict.fromkeys(b), ignore={"op"})


def test_a_class_entry_covers_subclasses():
    @sh.node
    class Call(Nodes.Op):
        pass

    assert_same(Call(1), Call(2), ignore={(Nodes.Op, "op")})
    assert_differ(Nodes.Op(1), Nodes.Op(2), ignore={(Call, "op")})


def test_an_unreadable_field_can_be_ignored_but_not_included(ir):
    assert_same(Foreign.Op(object()), Foreign.Op(object()), ignore={"op"})
    with pytest.raises(TypeError, match="object"):
        sh.structural_hash(ir.Var(object()), include={"name"})


def test_maps_and_assertions_take_the_options(ir):
    cache = sh.DedupMap(ignore={"op"}, include={"name"}, map_free_vars=True)
    cache[ir.Op(1, (ir.Var("x"),))] = "x"
    assert cache[ir.Op(2, (ir.Var("x"),))] == "x"
    assert ir.Op(1, (ir.Var("y"),)) not in cache
    with pytest.raises(AssertionError, match="args"):
        sh.assert_structural_equal(ir.Op(1), ir.Op(2, (3,)), ignore={"op"})


@pytest.mark.parametrize("entries", [{1}, {(1, "op")}, {("op",)}, 1], ids=repr)
def test_malformed_options_are_refused(entries):
    for option in "ignore", "include":
        with pytest.raises(TypeError):
            sh.structural_hash(1, **{option: entries})


def test_flags_may_be_positional():
    a, b = (Nodes.Var("x"), np.zeros(2)), (Nodes.Var("y"), np.ones(2))
    assert sh.structural_equal(a, b, True, True)
    assert not sh.structural_equal(a, b, True)
    assert sh.structural_hash(a, True) == sh.structural_hash(b, True)
    assert sh.structural_hash(a, True, False) != sh.structural_hash(b, True, False)


def test_include_reaches_a_foreign_object_inside_a_node():
    a, b = (Nodes.Op(Foreign.Var(("file", line))) for line in (1, 2))
    assert_differ(a, b, include={"name"}, map_free_vars=True)


def test_a_misspelt_field_of_a_node_class_is_refused():
    with pytest.raises((TypeError, ValueError), match="nmae"):
        sh.structural_hash(Nodes.Var("x"), include={(Nodes.Var, "nmae")})
