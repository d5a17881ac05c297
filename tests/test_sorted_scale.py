"""Sorted items that share long chains, at sizes that quadratic work cannot finish."""

import dataclasses
import random

import numpy as np
import pytest
import structhash as sh
from checks import run_isolated
from lang import Nodes, variables
from structhash import passes

SIZE = 50_000
Op, Lam, Var = Nodes.Op, Nodes.Lam, Nodes.Var


@sh.node
class Sum:
    terms: object = sh.field(commutative=True)


@dataclasses.dataclass(eq=False)
class ForeignSum:
    terms: object


sh.register(ForeignSum, commutative="terms")


def links(first, step):
    chain = [first]
    for index in range(SIZE):
        chain.append(step(chain[-1], index))
    return chain


def ladder(left, right, order):
    return tuple(Sum(order(pair)) for pair in zip(left, right, strict=True))


def recurrence(order):
    x, y = variables(Nodes, "xy")
    last = links(0, lambda t, _: Sum((Op(t, x), Op(t, y))))[-1]
    return Lam((x, y), Sum(order((last, 0))))


def recurrence_with_new_variables(order):
    xs, ys = variables(Nodes, range(SIZE)), variables(Nodes, range(SIZE))
    last = links(0, lambda t, i: Sum((Op(t, xs[i]), Op(t, ys[i]))))[-1]
    return Lam((xs, ys), Sum(order((last, 0))))


def plain_ladder(order):
    return ladder(*(links(leaf, lambda t, _: Op(t)) for leaf in (0, 1)), order)


def ladder_of_weights(order):
    return ladder(*(links(np.full(2, leaf), lambda t, _: Op(t)) for leaf in (0, 1)), order)


def ladder_of_binders(order):
    x = Var("x")
    return Lam(x, ladder(*(links(Op(x, n), lambda t, _: Lam(Var("v"), t)) for n in (0, 1)), order))


def ladder_of_draws(order):
    return ladder(*(links(leaf, lambda t, _: Nodes.Draw(t)) for leaf in (0, 1)), order)


def tied_ladder_with_new_variables(order):
    xs, ys = variables(Nodes, range(SIZE)), variables(Nodes, range(SIZE))
    chains = (links(0, lambda t, i, vs=vs: Op(t, vs[i])) for vs in (xs, ys))
    return Lam((xs, ys), ladder(*chains, order))


def ladder_with_old_and_new_variables(order):
    xs, c = variables(Nodes, range(SIZE)), Var("c")
    chains = (links(leaf, lambda t, i: Op(c, (xs[i], t))) for leaf in (0, 1))
    return Lam((c, xs), ladder(*chains, order))


def ties_over_one_chain(order):
    xs, (y, z) = variables(Nodes, range(SIZE)), variables(Nodes, "yz")
    chain = links(0, lambda t, i: Op(xs[i], t))
    return Lam((xs, y, z), ladder([Op(t, y) for t in chain], [Op(t, z) for t in chain], order))


def every_link_in_one_sum(order):
    x = Var("x")
    chain = links(0, lambda t, _: Op(x, t))
    random.Random(0).shuffle(chain)
    return Lam(x, Sum(order(chain)))


def one_tuple_in_many_sums(order):
    terms = order(range(SIZE))
    return [ForeignSum(terms) for _ in range(SIZE)]


SHAPES = [recurrence, recurrence_with_new_variables, plain_ladder, ladder_of_weights]
SHAPES += [ladder_of_binders, ladder_of_draws, tied_ladder_with_new_variables, ties_over_one_chain]
SHAPES += [every_link_in_one_sum, one_tuple_in_many_sums, ladder_with_old_and_new_variables]


def commute(name):
    a, b = globals()[name](tuple), globals()[name](lambda items: tuple(items)[::-1])
    assert not sh.structural_equal(a, b)
    assert sh.dedup([a, b], commutative=True) == [0, 0]
    assert sh.fingerprint(a, commutative=True) == sh.fingerprint(b, commutative=True)


@pytest.mark.parametrize("shape", [shape.__name__ for shape in SHAPES])
def test_commutative_fields(shape):
    run_isolated(commute, shape)


def build_sets_and_dicts():
    left, right = (links(leaf, lambda t, _: Op(t)) for leaf in (0, 1))

    def build(a, b):
        pairs = [Op(frozenset(pair)) for pair in zip(a, b[::-1], strict=True)]
        return Op(frozenset(pairs), dict.fromkeys(a + b))

    assert sh.compare(build(left, right), build(right, left)) == 0


def test_sets_and_dicts():
    run_isolated(build_sets_and_dicts)


def share_binders_of_one_body():
    def side():
        x = Var("x")
        body = Op([(x, index) for index in range(SIZE)])
        return Op([Lam(x, Op(body, index // 2)) for index in range(SIZE)])

    a, b = passes.share((side(), side()))
    assert a is b
    assert len({id(binder) for binder in list(a.op)}) == SIZE // 2


def test_share():
    run_isolated(share_binders_of_one_body)
