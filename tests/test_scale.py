"""Depth and sharing, at sizes that recursion, or quadratic or exponential work, cannot finish."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import structhash as sh
from checks import run_isolated
from lang import LANGUAGES, Nodes, variables


def on_a_small_stack(name, *args):
    threading.stack_size(256 * 1024)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(globals()[name], *args).result()


def chain(ir, depth, leaf):
    var = ir.Var("x")
    term = (var, leaf)
    for _ in range(depth):
        term = ir.Op(term)
    return ir.Lam(var, term)


def use_deep_chains(language):
    ir = LANGUAGES[language]
    a, b = chain(ir, 1_000_000, 0), chain(ir, 1_000_000, 0)
    assert sh.structural_hash(a) == sh.structural_hash(b)
    assert sh.structural_equal(a, b)
    if ir is Nodes:
        assert repr(a).startswith("Nodes.Lam(")
        assert pickle.loads(pickle.dumps(a)) == b
    else:
        assert sh.structural_equal(sh.StructuralKey(a), b)
    del a, b
    a, b = chain(ir, 100_000, 0), chain(ir, 100_000, 1)
    assert sh.fingerprint(a) != sh.fingerprint(b)
    assert sh.compare(a, b, ignore={"args"}) == -1
    mismatch = sh.first_mismatch(a, b)
    assert (mismatch.left, mismatch.right) == (0, 1)
    assert str(mismatch)


@pytest.mark.parametrize("language", ["nodes", "foreign"])
def test_a_million_levels_on_a_small_stack(language):
    run_isolated(on_a_small_stack, "use_deep_chains", language)


WRAPPERS = {
    "list": lambda inner: [inner],
    "dict": lambda inner: {"a": 0, "b": inner},
    "set": lambda inner: frozenset({0, inner}),
    "type": lambda inner: Nodes.Var("v", inner),
    "draw": Nodes.Draw,
    "scope": lambda inner: Nodes.Function(Nodes.Var("v"), inner),
    "ignored": Nodes.Var,
}


def use_deep_containers():
    for wrap in WRAPPERS.values():
        a = b = None
        for _ in range(20_000):
            a, b = wrap(a), wrap(b)
        a, b = Nodes.Op(a), Nodes.Op(b)
        assert sh.dedup([a, b], map_free_vars=True) == [0, 0]
        assert sh.structural_equal(a.op, b.op, map_free_vars=True)
        assert repr(a)
        assert sh.structural_equal(pickle.loads(pickle.dumps(a)), b, map_free_vars=True)


def test_every_kind_of_nesting_on_a_small_stack():
    run_isolated(on_a_small_stack, "use_deep_containers")


def doubling(ir, leaf, base=None):
    x = ir.Var("x")
    term = ir.Op(leaf, (x, base))
    for _ in range(200):
        term = ir.Op("+", (term, term))
    return ir.Lam(x, term)


def doubling_over_a_draw(ir, leaf):
    return doubling(ir, leaf, ir.Draw())


def doubling_over_a_definition(ir, leaf):
    return ir.Function((), doubling(ir, leaf, ir.Define(ir.Var("v"), 0)))


def doubling_lists(ir, leaf):
    term = [leaf]
    for _ in range(200):
        term = [term, {"a": term, "b": term}]
    return ir.Op(term)


def swapped_binders(ir, leaf):
    free = ir.Var("z")
    term = ir.Op(leaf, (free,))
    for _ in range(40):
        x, y = variables(ir, "xy")
        body = ir.Op("-", (term, x, y))
        term = ir.Op("pair", (ir.Lam(x, ir.Lam(y, body)), ir.Lam(y, ir.Lam(x, body))))
    return ir.Lam(free, term)


def swapped_binders_all_used_at_the_bottom(ir, leaf):
    pairs = [tuple(variables(ir, "xy")) for _ in range(40)]
    term = ir.Op(leaf, tuple(pairs))
    for x, y in pairs:
        term = ir.Op("pair", (ir.Lam(x, ir.Lam(y, term)), ir.Lam(y, ir.Lam(x, term))))
    return term


def live_lets(ir, leaf):
    bound = variables(ir, range(100_000))
    term = ir.Op(leaf, tuple(bound))
    for var in bound:
        term = ir.Let(var, 0, term)
    return term


def statements(ir, leaf):
    results = variables(ir, range(100_000))
    body = [
        ir.Define(v, ir.Op("phi", (results[i // 2], results[-1 - i])))
        for i, v in enumerate(results)
    ]
    return ir.Function((), (*body, leaf))


SHAPES = [doubling, doubling_over_a_draw, doubling_over_a_definition, doubling_lists]
SHAPES += [swapped_binders, swapped_binders_all_used_at_the_bottom, live_lets, statements]


def use_shared_terms(language):
    ir = LANGUAGES[language]
    for shape in SHAPES:
        term, twin, other = shape(ir, 0), shape(ir, 0), shape(ir, 1)
        assert sh.dedup([term, twin, other]) == [0, 0, 2], shape
        assert sh.compare(term, other, ignore={"name"}) == -1, shape
        assert sh.fingerprint(term) == sh.fingerprint(twin), shape
        assert not sh.free_vars(term), shape
        if ir is Nodes:
            assert len(repr(term)) < 101_000, shape
            assert pickle.loads(pickle.dumps(term)) == term, shape


@pytest.mark.parametrize("language", ["nodes", "foreign"])
def test_time_follows_distinct_nodes(language):
    run_isolated(use_shared_terms, language)


def test_the_hash_of_a_root_is_remembered():
    term = chain(Nodes, 200_000, 0)
    assert len({sh.structural_hash(term) for _ in range(200_000)}) == 1


def test_wide_nodes_that_share_their_first_child_differently():
    @sh.node
    class Over:
        names: tuple = sh.field(binds="items")
        items: tuple

    @sh.node
    class Four:
        left: object
        right: object
        one: object
        other: object

    def wide(is_shared, is_swapped=False):
        a, b = variables(Nodes, "ab")
        first = Four(b if is_swapped else a, b, (a,) * 20, (b,) * 20)
        second_parent = Over((), (first,)) if is_shared else None
        return Over((a, b), (first, *(Four(a, b, n, n) for n in range(2000)))), second_parent

    own, shared, swapped = wide(False)[0], wide(True)[0], wide(False, True)[0]
    assert own == shared and shared == own
    assert own != swapped and swapped != shared
