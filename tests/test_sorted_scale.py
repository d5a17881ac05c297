"""Sorted items that share long chains take near-linear work."""

import dataclasses
import gc
import random
import time

import numpy as np
import pytest
import structhash as sh
from lang import Nodes, variables
from structhash import passes

Op, Lam, Var = Nodes.Op, Nodes.Lam, Nodes.Var


@sh.node
class Sum:
    terms: object = sh.field(commutative=True)


@dataclasses.dataclass(eq=False)
class ForeignSum:
    terms: object


sh.register(ForeignSum, commutative="terms")


def assert_near_linear(job):
    """On 32 times the input, `job` takes less than 4 times the processor time for each item.

    Sorting makes that factor 1 to 2. Comparisons that read whole chains make it 6 to 30.
    """

    def cost_per_item(size, repeats):
        start = time.process_time()
        for _ in range(repeats):
            job(size)
        return (time.process_time() - start) / (size * repeats)

    job(128)
    # A collection takes time for all that other tests have left behind.
    gc.disable()
    try:
        assert any(cost_per_item(4096, 1) < 4 * cost_per_item(128, 4) for _ in range(3))
    finally:
        gc.enable()


def links(size, first, step):
    chain = [first]
    for index in range(size):
        chain.append(step(chain[-1], index))
    return chain


def ladder(left, right, order):
    return tuple(Sum(order(pair)) for pair in zip(left, right, strict=True))


def recurrence(size, order):
    x, y = variables(Nodes, "xy")
    last = links(size, 0, lambda t, _: Sum((Op(t, x), Op(t, y))))[-1]
    return Lam((x, y), Sum(order((last, 0))))


def recurrence_with_new_variables(size, order):
    xs, ys = variables(Nodes, range(size)), variables(Nodes, range(size))
    last = links(size, 0, lambda t, i: Sum((Op(t, xs[i]), Op(t, ys[i]))))[-1]
    return Lam((xs, ys), Sum(order((last, 0))))


def plain_ladder(size, order):
    return ladder(*(links(size, leaf, lambda t, _: Op(t)) for leaf in (0, 1)), order)


def ladder_of_weights(size, order):
    return ladder(*(links(size, np.full(2, leaf), lambda t, _: Op(t)) for leaf in (0, 1)), order)


def ladder_of_binders(size, order):
    x = Var("x")
    return Lam(
        x, ladder(*(links(size, Op(x, n), lambda t, _: Lam(Var("v"), t)) for n in (0, 1)), order)
    )


def ladder_of_draws(size, order):
    return ladder(*(links(size, leaf, lambda t, _: Nodes.Draw(t)) for leaf in (0, 1)), order)


def tied_ladder_with_new_variables(size, order):
    xs, ys = variables(Nodes, range(size)), variables(Nodes, range(size))
    chains = (links(size, 0, lambda t, i, vs=vs: Op(t, vs[i])) for vs in (xs, ys))
    return Lam((xs, ys), ladder(*chains, order))


def ladder_with_old_and_new_variables(size, order):
    xs, c = variables(Nodes, range(size)), Var("c")
    chains = (links(size, leaf, lambda t, i: Op(c, (xs[i], t))) for leaf in (0, 1))
    return Lam((c, xs), ladder(*chains, order))


def ties_over_one_chain(size, order):
    xs, (y, z) = variables(Nodes, range(size)), variables(Nodes, "yz")
    chain = links(size, 0, lambda t, i: Op(xs[i], t))
    return Lam((xs, y, z), ladder([Op(t, y) for t in chain], [Op(t, z) for t in chain], order))


def every_link_in_one_sum(size, order):
    x = Var("x")
    chain = links(size, 0, lambda t, _: Op(x, t))
    random.Random(0).shuffle(chain)
    return Lam(x, Sum(order(chain)))


def one_tuple_in_many_sums(size, order):
    terms = order(range(size))
    return [ForeignSum(terms) for _ in range(size)]


SHAPES = [recurrence, recurrence_with_new_variables, plain_ladder, ladder_of_weights]
SHAPES += [ladder_of_binders, ladder_of_draws, tied_ladder_with_new_variables, ties_over_one_chain]
SHAPES += [every_link_in_one_sum, one_tuple_in_many_sums, ladder_with_old_and_new_variables]


@pytest.mark.parametrize("shape", SHAPES)
def test_commutative_fields(shape):
    def commute(size):
        a, b = shape(size, tuple), shape(size, lambda items: tuple(items)[::-1])
        assert not sh.structural_equal(a, b)
        assert sh.dedup([a, b], commutative=True) == [0, 0]
        assert sh.fingerprint(a, commutative=True) == sh.fingerprint(b, commutative=True)

    assert_near_linear(commute)


def build_sets_and_dicts(size):
    left, right = (links(size, leaf, lambda t, _: Op(t)) for leaf in (0, 1))

    def build(a, b):
        pairs = [Op(frozenset(pair)) for pair in zip(a, b[::-1], strict=True)]
        return Op(frozenset(pairs), dict.fromkeys(a + b))

    assert sh.compare(build(left, right), build(right, left)) == 0


def test_sets_and_dicts():
    assert_near_linear(build_sets_and_dicts)


def share_binders_of_one_body(size):
    def side():
        x = Var("x")
        body = Op([(x, index) for index in range(size)])
        return Op([Lam(x, Op(body, index // 2)) for index in range(size)])

    a, b = passes.share((side(), side()))
    assert a is b
    assert len({id(binder) for binder in list(a.op)}) == size // 2


def test_share():
    assert_near_linear(share_binders_of_one_body)
