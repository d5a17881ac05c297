"""`examples/sympy_terms.py`, against sympy's own substitution and evaluation."""

import itertools
import random

import pytest
import structhash as sh
from checks import assert_all_distinct, assert_differ, assert_never_merged, assert_same
from packages import example
from sympy import (
    Derivative,
    Dummy,
    Float,
    Function,
    ImmutableMatrix,
    IndexedBase,
    Integer,
    Integral,
    Lambda,
    Limit,
    MatrixSymbol,
    Poly,
    Product,
    Rational,
    Subs,
    Sum,
    Symbol,
    Wild,
    pi,
    sin,
    symbols,
)
from sympy.core.cache import clear_cache

sympy_terms = example("sympy_terms")
x, y, z, i, j, n = symbols("x y z i j n")
f, A = Function("f"), IndexedBase("A")
p, q = symbols("p q", commutative=False)


def test_it_prints_what_it_found(capsys):
    sympy_terms.main()
    assert "Sum(x**j/j, (j, 1, n)) is Sum(x**i/i, (i, 1, n))" in capsys.readouterr().out


def test_bound_variables_rename():
    assert_same(Lambda((x, y), x - 2 * y), Lambda((z, x), z - 2 * x), commutative=True)
    assert_same(Lambda(((x, y), z), f(x, z)), Lambda(((y, z), x), f(y, x)))
    assert_same(Sum(i**j, (i, 1, j), (j, 1, n)), Sum(j**i, (j, 1, i), (i, 1, n)))
    assert_same(Product(A[i], (i, 0, i)), Product(A[j], (j, 0, i)))
    assert_same(*(Lambda(d, sin(d)) for d in (Dummy(), Dummy())))


def test_a_free_symbol_goes_by_its_name_and_assumptions():
    before = Symbol("t", positive=True)
    clear_cache()
    after = Symbol("t", positive=True)
    assert before is not after
    assert_same(sin(before), sin(after))
    assert sh.fingerprint(sin(before)) != sh.fingerprint(sin(Symbol("t")))


def test_different_expressions_stay_apart():
    positive, dummies = Symbol("x", positive=True), (Dummy("x"), Dummy("x"))
    M, N = MatrixSymbol("M", 2, 2), MatrixSymbol("N", 2, 2)
    assert_all_distinct(
        lambda: [
            *(x, positive, *dummies, Wild("x"), y, pi, f(x), Function("g")(x)),
            *(Integer(1), Rational(1, 2), Float(0.5), Float(0.5, 30), Float(1), Integer(-1)),
            *(Integer(-2), ImmutableMatrix([x, y]), ImmutableMatrix([[x, y]]), M, N),
            *(Lambda(x, sin(x)), Lambda(positive, sin(positive)), Lambda(x, sin(positive))),
            *(Lambda(x, x), Lambda((x, y), x), Lambda(((x, y),), x), Lambda(A[i], A[j])),
            *(Sum(i, (i, 0, i)), Sum(j, (j, 0, j)), Product(i, (i, 0, i)), Sum(i, (j, 0, i))),
            *(Sum(i, (i, 0, j), (j, 0, n)), Sum(i, (j, 0, n), (i, 0, j))),
            *(Integral(x, x), Integral(y, y), Derivative(f(x), x), Derivative(f(y), y)),
            *(Limit(1 / x, x, 0, "+"), Limit(1 / x, x, 0, "-")),
            *(Lambda(x, Subs(f(y), y, x)), Lambda(z, Subs(f(y), y, x))),
            *(Lambda(x, Integral(x, (y, 0, 1))), Lambda(y, Integral(y, (y, 0, 1)))),
        ]
    )
    assert_never_merged(f(x), Function("f", real=True)(x))
    assert_differ(p * q, q * p, commutative=True)
    assert_differ(M * N, N * M, commutative=True)
    assert_never_merged(Poly(x + 1, x), Poly(x + 1, x, modulus=2))


def random_term(rng, depth):
    if depth == 0:
        return rng.choice([x, y, i, j, Integer(2)])
    a, b = random_term(rng, depth - 1), random_term(rng, rng.randrange(depth))
    index, end = rng.choice([i, j]), rng.choice([x, i, j])
    return rng.choice([a + 3 * b, a * b, a - b, *[Sum(a, (index, 1, end))] * 3])


def value(term, given):
    """Evaluate by lexical scope, with no help from sympy's own substitution."""
    if isinstance(term, Sum):
        *inner, (index, low, high) = term.limits
        body = Sum(term.function, *inner) if inner else term.function
        indices = range(value(low, given), value(high, given) + 1)
        return sum(value(body, given | {index: at}) for at in indices)
    if term.is_Atom:
        return given[term] if term.is_Symbol else int(term)
    return int(term.func(*(value(argument, given) for argument in term.args)))


@pytest.mark.parametrize("seed", range(2))
def test_what_merges_has_one_value(seed):
    rng = random.Random(seed)
    terms = list({random_term(rng, rng.randint(1, 2)): None for _ in range(400)})
    merged = [
        (a, terms[at])
        for a, at in zip(terms, sh.dedup(terms, commutative=True), strict=True)
        if a != terms[at]
    ]
    assert len(merged) > 10
    for (a, b), numbers in itertools.product(merged, [(2, 3, 4, 5), (5, 4, 3, 2)]):
        given = dict(zip((x, y, i, j), numbers, strict=True))
        assert value(a, given) == value(b, given), (a, b)
