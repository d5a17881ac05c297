"""All small terms over two variables, so that every kind of shadowing and reuse occurs."""

from functools import cache, cmp_to_key, partial
from itertools import pairwise, product

import oracle
import pytest
import structhash as sh
from lang import Foreign as F
from lang import translate

X, Y = F.Var("x"), F.Var("y")
TYPED = F.Var("t", F.Op("vec", (X,)))


def pair(a, b):
    return F.Op("pair", (a, b))


def over_both(*makers):
    return [partial(make, var) for make in makers for var in (X, Y)]


def named(var, body):
    return F.Named(var, (), body)


# name: (largest size, leaves, forms with one child, forms with two)
GRAMMARS = {
    "lexical": (5, [X, Y], over_both(F.Lam), [pair, *over_both(F.Let)]),
    "scopes": (4, [X, Y], [partial(F.Function, ()), *over_both(F.Define, F.Lam, named)], [pair]),
    "draws": (6, [X, F.Draw(), F.Draw()], [F.Draw, partial(F.Lam, X)], [pair]),
    "types": (5, [X, TYPED], [*over_both(F.Lam), partial(F.Lam, TYPED)], [pair]),
}


@cache
def terms_of_size(grammar, size):
    _, leaves, unary, binary = GRAMMARS[grammar]
    if size == 1:
        return leaves
    terms = [make(child) for make in unary for child in terms_of_size(grammar, size - 1)]
    for left in range(1, size - 1):
        children = terms_of_size(grammar, left), terms_of_size(grammar, size - 1 - left)
        terms += [make(a, b) for make, a, b in product(binary, *children)]
    return terms


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("grammar", GRAMMARS)
def test_small_terms_fall_into_the_oracles_classes(ir, grammar, mapped):
    sizes = range(1, GRAMMARS[grammar][0] + 1)
    sources = tuple(term for size in sizes for term in terms_of_size(grammar, size))
    terms = translate(sources, ir, {})

    def classes(keys):
        first = {}
        return [first.setdefault(key, i) for i, key in enumerate(keys)]

    expected = classes(oracle.canonical(term, mapped) for term in sources)
    assert 100 < len(set(expected)) < len(terms)
    assert sh.dedup(terms, map_free_vars=mapped) == expected
    assert classes(sh.structural_hash(term, map_free_vars=mapped) for term in terms) == expected
    if mapped:
        assert classes(sh.fingerprint(term, map_free_vars=True) for term in terms) == expected

    # Sorting brings the nearest misses together, and no hash takes part in it.
    by_order = cmp_to_key(lambda i, j: sh.compare(terms[i], terms[j], map_free_vars=mapped))
    changes = 0
    for i, j in pairwise(sorted(range(len(terms)), key=by_order)):
        equal = expected[i] == expected[j]
        assert sh.structural_equal(terms[i], terms[j], map_free_vars=mapped) == equal
        assert sh.compare(terms[i], terms[j], map_free_vars=mapped) == (0 if equal else -1)
        changes += not equal
    assert changes == len(set(expected)) - 1
