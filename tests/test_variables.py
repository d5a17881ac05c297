"""Each rule about variables and sharing, by an example that turns on it."""

import pytest
import structhash as sh
from checks import assert_differ, assert_refused, assert_same, assert_verdict
from lang import Foreign, Nodes, variables

# (rule, left, right, equal, equal with free variables mapped). x, y, z, a, b are int32
# variables, f is a float32 one, tx and ty have types that mention x and y, and d, e are draws.
CASES = [
    ("a variable is not its name", "x", "Var('x')", False, True),
    ("types must match", "Lam(x, x)", "Lam(f, f)", False, False),
    ("so must an unused binder's", "Lam(x, 0)", "Lam(f, 0)", False, False),
    ("and a mapped variable's", "x", "f", False, False),
    ("renaming", "Lam((x, y), (x, y))", "Lam((b, a), (b, a))", True, True),
    ("wiring", "Lam((x, y), (x, y))", "Lam((x, y), (y, x))", False, False),
    ("free variables", "Op('+', (x, 1))", "Op('+', (y, 1))", False, True),
    ("the map is one-to-one", "(x, y)", "(a, a)", False, False),
    ("the map may swap", "(x, y, x)", "(y, x, y)", False, True),
    ("bound is not free", "Lam(x, x)", "Lam(x, y)", False, False),
    ("capture", "Lam(x, y)", "Lam(y, y)", False, False),
    ("a let's value is outside it", "Let(x, x, x)", "Let(y, y, y)", False, True),
    ("so only the body is renamed", "Let(x, x, x)", "Let(y, x, y)", True, True),
    ("a binding ends", "(Lam(x, x), x)", "(Lam(y, y), x)", True, True),
    ("and does not leak", "(Lam(x, x), x)", "(Lam(y, y), y)", False, True),
    ("shadowing", "Lam(x, Lam(x, x))", "Lam(a, Lam(b, b))", True, True),
    ("the inner binder wins", "Lam(x, Lam(x, x))", "Lam(a, Lam(b, a))", False, False),
    ("the later parameter wins", "Lam((x, x), x)", "Lam((a, b), b)", True, True),
    ("reuse", "[Lam(x, x)] * 2", "[Lam(a, a), Lam(b, b)]", True, True),
    ("one body, swapped binders", "Lam(x, Lam(y, s))", "Lam(y, Lam(x, s))", False, False),
    ("None in a binder", "Lam((x, None), x)", "Lam((None, x), x)", False, False),
    ("nested binders", "Lam(((x,), (y,)), y)", "Lam(((a,), (b,)), b)", True, True),
    ("their nesting counts", "Lam(((x,), (y,)), y)", "Lam(((x, y), ()), y)", False, False),
    ("a type's variable is a use", "Lam(tx, tx)", "Lam(ty, ty)", False, True),
    ("which can be bound", "Lam(x, Lam(tx, tx))", "Lam(y, Lam(ty, ty))", True, True),
    ("or missed", "Lam(x, Lam(tx, tx))", "Lam(x, Lam(ty, ty))", False, False),
    ("parameters see each other", "Pi((x, tx), tx)", "Pi((y, ty), ty)", True, True),
    ("only when told to", "Lam((x, tx), tx)", "Lam((y, ty), ty)", False, True),
    ("a free variable's type is mapped too", "(tx, x)", "(ty, x)", False, False),
    ("definitions", "Function(x, (Define(y, x), y))", "Function(a, (Define(b, a), b))", True, True),
    (
        "forward use",
        "Function((), (x, Define(x, 0)))",
        "Function((), (a, Define(a, 0)))",
        True,
        True,
    ),
    ("back edge", "Function((), Define(x, x))", "Function((), Define(a, a))", True, True),
    ("no scope, no binding", "(Define(x, 0), x)", "(Define(y, 0), y)", False, True),
    ("a scope ends", "(Function(x, x), x)", "(Function(y, y), x)", True, True),
    (
        "the nearest scope takes a definition",
        "Function((), (Function((), Define(x, 0)), x))",
        "Function((), (Function((), Define(y, 0)), y))",
        False,
        True,
    ),
    (
        "defining twice is not defining two",
        "Function((), (Define(x, 0), Define(x, 1)))",
        "Function((), (Define(a, 0), Define(b, 1)))",
        False,
        False,
    ),
    (
        "a definition passes a binder of its variable",
        "Function((), (Lam(x, Define(x, x)), x))",
        "Function((), (Lam(a, Define(b, a)), b))",
        True,
        True,
    ),
    (
        "an outer definition is seen by siblings",
        "Function((), (x, Named(x, y, (x, y))))",
        "Function((), (a, Named(a, b, (a, b))))",
        True,
        True,
    ),
    ("and is free in a fragment", "Named(x, (), x)", "Named(y, (), y)", False, True),
    ("tree sharing is invisible", "(s, s)", "(Op('-', (x, y)), Op('-', (x, y)))", True, True),
    ("draws are renamed", "(d, e, d)", "(e, d, e)", True, True),
    ("one draw is not two", "(d, d)", "(d, e)", False, False),
    ("across binders", "(Lam(x, d), Lam(x, d))", "(Lam(x, d), Lam(x, e))", False, False),
    ("across scopes", "[Function((), d)] * 2", "[Function((), d), Function((), e)]", False, False),
    ("a draw's fields count", "Draw(1)", "Draw(2)", False, False),
    ("a singleton equals itself", "[one]", "[one]", True, True),
    ("and nothing else", "one", "Symbol('one')", False, False),
    ("bound keys", "Lam((x, y), {x: 1, y: 2})", "Lam((a, b), {b: 2, a: 1})", True, True),
    ("wiring of keys", "Lam((x, y), {x: 1, y: 2})", "Lam((a, b), {b: 1, a: 2})", False, False),
    ("bound members", "Lam((x, y, z), {x, y})", "Lam((b, a, z), {a, b})", True, True),
    ("wiring of members", "Lam((x, y, z), {x, y})", "Lam((x, y, z), {x, z})", False, False),
    ("numbered members", "(x, y, {x, y})", "(y, x, {x, y})", False, True),
    ("free values", "{'p': x, 'q': y}", "{'q': y, 'p': x}", True, True),
    ("stored order breaks a tie", "({x: 0, y: 0}, x)", "({y: 0, x: 0}, x)", True, False),
    ("draws as values", "{'p': d, 'q': d}", "{'p': d, 'q': e}", False, False),
    (
        "definitions as values",
        "Function((), {'p': Define(x, y), 'q': Define(y, x)})",
        "Function((), {'q': Define(b, a), 'p': Define(a, b)})",
        True,
        True,
    ),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_rule(ir, case):
    _, left, right, equal, equal_when_mapped = case
    names = dict(vars(ir)) | dict(zip("xyzab", variables(ir, "xyzab"), strict=True))
    names |= {"t" + n: ir.Var("t", ir.Op("vec", (names[n],))) for n in "xy"}
    names |= {"f": ir.Var("f", "float32"), "d": ir.Draw(), "e": ir.Draw()}
    names |= {"s": ir.Op("-", (names["x"], names["y"])), "one": ir.Symbol("one")}
    a, b = eval(left, names), eval(right, names)
    assert_verdict(a, b, equal)
    assert_verdict(a, b, equal_when_mapped, map_free_vars=True)


def test_free_vars_pair_up_as_the_map_does(ir):
    x, y, z, a, b = variables(ir, "xyzab")
    left, right = ir.Let(z, y, (z, x, y)), ir.Let(z, a, (z, b, a))
    assert_same(left, right, map_free_vars=True)
    assert (list(sh.free_vars(left)), list(sh.free_vars(right))) == ([y, x], [a, b])
    assert list(sh.free_vars({"q": x, "p": y})) == list(sh.free_vars({"p": y, "q": x}))
    assert list(sh.free_vars(sh.StructuralKey(left))) == [y, x]
    assert not sh.free_vars(ir.Lam(x, x))


def test_a_set_with_no_canonical_order_raises(ir):
    x, y = variables(ir, "xy")
    assert_same({x, y}, {y, x})
    for call in sh.structural_hash, sh.fingerprint:
        with pytest.raises(ValueError, match="set"):
            call({x, y}, map_free_vars=True)
    with pytest.raises(ValueError, match="set"):
        sh.structural_hash({Foreign.Draw(), Foreign.Draw()})


@pytest.mark.parametrize("binder", ["Lam", "Define", "Function"])
@pytest.mark.parametrize("content", [1, "x", (None, 1), {}, Nodes.Op("+"), Nodes.Draw()], ids=repr)
def test_a_binding_field_holds_only_variables(ir, binder, content):
    assert_refused(lambda: getattr(ir, binder)(content, 0), TypeError, "variable")


def test_a_cycle_through_a_variable_is_ordinary():
    def recursive(tag):
        var = Foreign.Var("self")
        var.type = Foreign.Op(tag, (var,))
        return Foreign.Pi(var, var)

    assert_same(recursive("list"), recursive("list"))
    assert_differ(recursive("list"), recursive("tree"))
    assert_same(recursive("list").body, recursive("list").body, map_free_vars=True)
    assert_differ(recursive("list").body, recursive("tree").body, map_free_vars=True)


def test_a_variable_may_point_at_its_definition():
    def function(constant):
        var = Foreign.Var("v")
        var.type = Foreign.Define(var, constant)
        return Foreign.Function((), (var.type, var))

    assert_same(function(1), function(1))
    assert_differ(function(1), function(2))


def test_a_singletons_fields_are_never_read():
    symbol = Foreign.Symbol(object())
    assert_same([symbol], [symbol])
    assert not sh.free_vars(Nodes.Symbol(Nodes.Var("x")))


def test_a_variables_class_counts():
    x, y = Nodes.Var("x"), Foreign.Var("x")
    assert_differ(Nodes.Lam(x, x), Nodes.Lam(y, y))
    assert_differ(x, y, map_free_vars=True)


@pytest.mark.parametrize("binders", [1, 8, 9, 10, 20])
def test_a_subterm_that_was_often_bound_can_differ_where_it_is_free(ir, binders):
    def make():
        x = ir.Var("x")
        shared = ir.Op("large", tuple(ir.Op(n, (x,)) for n in range(40)))
        return ir.Op("root", (*(ir.Lam(x, shared) for _ in range(binders)), shared))

    assert_differ(make(), make())
    assert_same(make(), make(), map_free_vars=True)
