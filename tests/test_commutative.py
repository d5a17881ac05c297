"""Fields marked as commutative, and the `commutative=True` option."""

import dataclasses
import itertools
import pickle

import pytest
import structhash as sh
from checks import assert_differ, assert_same


@sh.node(kind="var")
class Var:
    dtype: str = "int32"


@sh.node
class Lambda:
    params: tuple = sh.field(binds="body")
    body: object


@sh.node
class Sum:
    terms: object = sh.field(commutative=True)
    note: object = None


@sh.node
class Apply:
    args: tuple = sh.field(commutative="commutes")
    commutes: object = False


@dataclasses.dataclass
class ForeignSum:
    terms: object
    note: object = None


@dataclasses.dataclass
class ForeignApply:
    args: tuple
    commutes: object = False


sh.register(ForeignSum, commutative="terms")
sh.register(ForeignApply, commutative={"args": "commutes"})

sums = pytest.mark.parametrize("make", [Sum, ForeignSum])
applies = pytest.mark.parametrize("make", [Apply, ForeignApply])


@sums
def test_order_counts_unless_asked(make):
    a, b = make((1, "x", 2.0)), make((2.0, 1, "x"))
    assert_differ(a, b)
    assert_differ(a, b, commutative=False)
    assert_differ(a, b, ignore={"note"})
    assert_same(a, b, commutative=True)


@sums
def test_only_the_items_of_the_marked_field_move(make):
    assert_differ(make((), note=(1, 2)), make((), note=(2, 1)), commutative=True)
    assert_differ(make(((1, 2), 3)), make(((2, 1), 3)), commutative=True)
    assert_differ(make((1, 1, 2)), make((1, 2, 2)), commutative=True)
    assert_differ(make("ab"), make("ba"), commutative=True)
    assert_differ(make(None), make(()), commutative=True)
    assert_same(make((make((1, 2)), 3)), make((3, make((2, 1)))), commutative=True)


@sums
def test_a_sequence_in_a_marked_field_keeps_its_order_elsewhere(make):
    up, down = (1, 2), (2, 1)
    assert_differ(make(up, note=up), make(down, note=down), commutative=True)
    assert_same(make(up, note=up), make(down, note=up), commutative=True)


def test_a_list_commutes_and_is_still_no_tuple():
    assert_same(ForeignSum([1, 2]), ForeignSum([2, 1]), commutative=True)
    assert_differ(ForeignSum([1, 2]), ForeignSum((1, 2)), commutative=True)


@applies
@pytest.mark.parametrize("flag", [True, False, 1, None])
def test_a_flag_must_be_true_itself(make, flag):
    check = assert_same if flag is True else assert_differ
    check(make((1, 2), flag), make((2, 1), flag), commutative=True)


@applies
def test_order_counts_again_when_the_flag_is_ignored(make):
    assert_differ(make((1, 2), True), make((2, 1), True), commutative=True, ignore={"commutes"})


@sums
def test_variables_match_as_multisets_of_their_bindings(make):
    def function(picks):
        params = Var(), Var(), Var()
        return Lambda(params, make(tuple(params[pick] for pick in picks)))

    picks = list(itertools.product(range(3), repeat=3))
    multisets = [sorted(pick) for pick in picks]
    expected = [multisets.index(multiset) for multiset in multisets]
    assert sh.dedup(map(function, picks), commutative=True) == expected


@sums
def test_free_variables_commute_and_are_listed_as_they_pair(make):
    x, y = Var("int8"), Var("int64")
    assert_same(make((x, y)), make((y, x)), commutative=True)
    listed = [sh.free_vars(make(terms), commutative=True) for terms in [(x, y), (y, x)]]
    assert listed[0] == listed[1]
    a, b = Var(), Var()
    assert_same(make((a, b)), make((b, a)), commutative=True)
    assert_differ(make((a, b)), make((a, a)), commutative=True, map_free_vars=True)


@sums
def test_a_mismatch_is_at_the_position_that_was_written(make):
    mismatch = sh.first_mismatch(make((3, 1)), make((1, 4)), commutative=True)
    assert (mismatch.path, mismatch.left, mismatch.right) == ("terms[0]", 3, 4)
    sh.assert_structural_equal(make((3, 1)), make((1, 3)), commutative=True)


def test_a_fingerprint_covers_the_option_but_not_the_marking():
    def fingerprint_of(marked):
        cls = type("Marked", (), {})
        instance = cls()
        instance.terms = (2, 1)
        sh.register(cls, commutative=marked, name="test.Marked")
        try:
            return sh.fingerprint(instance)
        finally:
            sh.register(cls)

    assert fingerprint_of("terms") == fingerprint_of(())
    assert sh.fingerprint(1, commutative=True) != sh.fingerprint(1)
    assert sh.fingerprint(1, commutative=False) == sh.fingerprint(1)


def test_keys_and_maps_carry_the_option():
    key = sh.StructuralKey(Sum((2, 1), "a"), commutative=True, ignore={"note"})
    assert key.value.terms == (2, 1)
    assert sh.structural_equal(key, Sum((1, 2), "b"))
    assert sh.structural_equal(key, Sum((1, 2), "b"), commutative=True)
    assert pickle.loads(pickle.dumps(key)) == key
    with pytest.raises(ValueError, match="commutative"):
        sh.structural_equal(key, Sum((1, 2)), commutative=False)
    with pytest.raises(ValueError, match="commutative"):
        sh.DedupSet(ignore={"note"}).add(key)

    table = sh.DedupMap({Sum((2, 1)): "found"}, commutative=True)
    for copy in (table, table.copy(), pickle.loads(pickle.dumps(table))):
        assert copy[Sum((1, 2))] == "found"


@pytest.mark.parametrize(
    ("kind", "field", "words"),
    [
        ("tree", {"commutative": "missing"}, "not a compared field"),
        ("tree", {"commutative": "span"}, "not a compared field"),
        ("tree", {"commutative": True, "defines": True}, "introduces variables"),
        ("var", {"commutative": True}, "variable's field"),
        ("tree", {"commutative": 1}, "bool or a field's name"),
    ],
)
def test_a_marking_that_cannot_work_is_refused(kind, field, words):
    with pytest.raises((TypeError, ValueError), match=words):

        @sh.node(kind=kind)
        class Wrong:
            items: tuple = sh.field(**field)
            span: bool = sh.field(ignore=True)


def test_a_shared_operand_that_was_free_may_be_bound_when_met_again():
    x, y, unused = Var(), Var(), Var()
    shared = Sum((x, y), 200 * "so large that it is remembered")
    a, b = (Sum((), (shared, Lambda((name,), shared))) for name in (x, unused))
    assert_differ(a, b, commutative=True)
