"""Variables as the keys of TVM's maps, whose meaning depends on what has been bound by then."""

import itertools
import random
from collections import Counter
from typing import Any

import pytest
import structhash as sh
import tvm_ffi
from structhash.adapters import tvm as ours
from tvm_ffi import Array, Dict, List, Map, Object
from tvm_ffi.dataclasses import py_class
from tvm_language import Draw, Pair, Pattern, Simple, Var, assert_same_paths


@py_class("keys.Hooked", structural_eq="tree")
class Hooked(Object):
    left: Any
    right: Any

    def __s_equal__(self, other, same):
        return same(self.right, other.right, 0, "right") and same(self.left, other.left, 0, "left")


def random_plan(rng):
    """Each step is a function, and the positions of its arguments among variables and steps."""
    keyed = [lambda k, v: Map({k: v}), lambda k, v: Dict({k: v}), lambda k, v: Map({k: v, "k": 0})]
    plain = [Pair, Pair, Pattern, Simple, Hooked, lambda *x: Array(x), lambda *x: List(x)]
    plan = [(rng.choice(keyed), rng.randrange(4), rng.choice([4, 4, 4, 0])) for _ in range(2)]
    for made in range(7, 7 + rng.randrange(2, 7)):
        if rng.random() < 0.2:
            plan.append((rng.choice(keyed), rng.randrange(4), rng.randrange(made)))
        else:
            plan.append((rng.choice(plain), rng.randrange(made), rng.randrange(5, made)))
    return plan


def build(plan, leaves, is_shared):
    made = dict(enumerate(leaves))

    def part(at):
        if at >= len(leaves) and not (is_shared and at in made):
            make, *arguments = plan[at - len(leaves)]
            made[at] = make(*map(part, arguments))
        return made[at]

    last = len(leaves) + len(plan) - 1
    return Array([part(last), Pattern(leaves[0]), part(last - 1), part(last)])


def verdicts(a, b, *options):
    return {
        "drop-in": ours.structural_equal(a, b, *options),
        "drop-in hash": ours.structural_hash(a, *options) == ours.structural_hash(b, *options),
        "drop-in path": ours.get_first_structural_mismatch(a, b, *options) is None,
        "equal": sh.structural_equal(a, b, *options),
        "filtered": sh.structural_equal(a, b, *options, ignore={"name"}),
        "dedup": sh.dedup([a, b], *options) == [0, 0],
        "compare": sh.compare(a, b, *options) == 0,
        "path": sh.first_mismatch(a, b, *options) is None,
    }


@pytest.mark.parametrize("map_free_vars", [False, True])
def test_sharing_changes_no_answer(map_free_vars):
    counts = Counter()
    for seed in range(500):
        rng = random.Random(seed)
        plan, leaves = random_plan(rng), [Var(), Var(), Var(), Draw(), 1]
        # The same steps, but that some use another variable.
        swap = dict(zip(range(3), rng.sample(range(3), 3), strict=True))
        other = [(f, swap.get(i, i) if rng.random() < 0.3 else i, j) for f, i, j in plan]
        lefts, rights = ([build(p, leaves, s) for s in (True, False)] for p in (plan, other))
        for a, b in [lefts, *itertools.product(lefts, rights)]:
            # TVM matches an unbound key with a bound one only if the unbound one is on the left.
            says = [tvm_ffi.structural_equal(*pair, map_free_vars) for pair in ((a, b), (b, a))]
            verdict = all(says)
            counts[verdict] += 1
            answers = verdicts(a, b, map_free_vars)
            if not map_free_vars:
                answers["key"] = sh.StructuralKey(a) == sh.StructuralKey(b)
                answers["drop-in key"] = ours.StructuralKey(a) == ours.StructuralKey(b)
                answers["set"] = len(sh.DedupSet([a, b])) == 1
            assert answers == dict.fromkeys(answers, verdict), seed
            if verdict:
                assert sh.structural_hash(a, map_free_vars) == sh.structural_hash(b, map_free_vars)
            else:
                assert not sh.structural_equal([a], [b], map_free_vars), seed
            if not says[0]:
                assert_same_paths(a, b, map_free_vars)
        assert sh.structural_equal(*([value] for value in lefts), map_free_vars), seed
    assert min(counts.values()) > 300


def test_the_order_of_a_shared_map_follows_its_keys_once_they_are_bound():
    x, y = Var(), Var()
    for first, second in ((x, y), (y, x)):
        shared, copy = (Map({first: Pattern([second, first]), second: 0}) for _ in range(2))
        assert all(verdicts(Pair(shared, shared), Pair(shared, copy)).values())


def test_a_variable_is_read_once_although_its_type_holds_a_key_that_is_bound_later():
    def program(is_shared):
        typed = Var(Map({x: 1}))
        part = Pair(typed, Map({x: 2}))
        return Pattern([part, x, part if is_shared else Pair(typed, Map({x: 2}))])

    x = Var()
    assert tvm_ffi.structural_equal(program(True), program(False))
    assert all(verdicts(program(True), program(False)).values())


def test_an_unbound_key_never_matches_a_bound_one():
    x, y = Var(), Var()
    free, bound = Simple(y, Map({x: 1})), Simple(x, Map({x: 1}))
    assert tvm_ffi.structural_equal(free, bound)
    assert not tvm_ffi.structural_equal(bound, free)
    assert not any(verdicts(free, bound).values())
    assert [path.depth for path in ours.get_first_structural_mismatch(free, bound)] == [2, 2]


@sh.node
class Lambda:
    param: object = sh.field(binds="body")
    body: object


def test_a_key_is_tied_to_its_definition_in_another_part_of_a_python_value():
    for make, join in ((Var, Lambda), (Var, lambda v, m: [Simple(v), m]), (Draw, lambda *x: x)):
        x, y = make(), make()
        assert sh.structural_equal(join(x, Map({x: 1})), join(x, Map({x: 1})))
        for options in ((), (True,)):
            assert not sh.structural_equal(join(x, Map({x: 1})), join(y, Map({x: 1})), *options)
        assert "<" not in sh.first_mismatch(join(x, Map({x: 1})), join(y, Map({x: 1}))).path


def test_only_what_holds_such_a_key_is_read_again():
    @py_class("keys.Counted", structural_eq="tree")
    class Counted(Object):
        def __s_equal__(self, other, same):
            return self.count() == other.count()

    def reads(keys):
        calls, constant = [], Counted()
        Counted.count = lambda self: calls.append(0)
        variables = [Var() for _ in range(keys)]
        ours.structural_hash(Array([Pair(Map({v: constant}), Simple(v)) for v in variables]))
        return len(calls)

    assert reads(100) == reads(1)
    part = Pair(Map({(x := Var()): 1}), Simple(x))
    for _ in range(60):
        part = Pair(part, part)
    assert all(verdicts(part, part).values())
