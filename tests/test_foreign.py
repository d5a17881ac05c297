"""Other people's classes: those that work as they are, and those that need `register`."""

import ast
import enum
from collections import namedtuple
from dataclasses import dataclass, field, make_dataclass
from typing import NamedTuple

import attrs
import numpy as np
import pytest
import structhash as sh
from checks import assert_all_distinct, assert_differ, assert_refused, assert_same
from lang import Foreign


class TypedPair(NamedTuple):
    a: object
    b: object


PAIRS = {
    "dataclass": make_dataclass("Pair", "ab"),
    "frozen": make_dataclass("Frozen", "ab", frozen=True),
    "slots": make_dataclass("Slots", "ab", slots=True),
    "attrs": attrs.make_class("Attrs", ["a", "b"]),
    "attrs slots": attrs.make_class("AttrsSlots", ["a", "b"], slots=True, frozen=True),
    "namedtuple": namedtuple("Named", "a b"),
    "NamedTuple": TypedPair,
}


def plain_class(name="Plain", bases=()):
    def init(self, **state):
        for key, value in state.items():
            setattr(self, key, value)

    return type(name, bases, {"__init__": init})


@pytest.mark.parametrize("pair", PAIRS.values(), ids=PAIRS)
def test_records_work_as_they_are(pair):
    contents = [(1, 2), (2, 1), (1, 2.0), (1, [2]), (1, np.arange(2)), (1, np.ones(2, int))]
    assert_all_distinct(lambda: [pair(*content) for content in contents])
    assert sh.first_mismatch(pair(0, pair(1, 2)), pair(0, pair(3, 2))).path == "b.a"


def test_the_class_counts():
    assert_all_distinct(lambda: [(1, 2), *(pair(1, 2) for pair in PAIRS.values())])


def test_classes_with_one_name_stay_apart():
    twins = [make_dataclass("Twin", "a")(1) for _ in range(2)]
    twins += [enum.Enum("Twin", "A").A for _ in range(2)]
    assert sh.dedup(twins) == [0, 1, 2, 3]


def test_enum_members_equal_only_themselves():
    color, shade = enum.Enum("Color", "RED BLUE"), enum.Enum("Shade", "RED BLUE")
    flag, text = enum.IntFlag("Flag", "R W"), enum.StrEnum("Text", "a")
    assert_all_distinct(
        lambda: [*color, *shade, *flag, flag.R | flag.W, flag(0), flag(8), flag(16), text.a, "a", 1]
    )


def test_ast_ignores_positions_and_nothing_else():
    assert_same(ast.parse("f(x,1)"), ast.parse("\n\nf( x,\n 1 )  # comment"))
    sources = ["x+1", "x+1.0", "x+True", "x-1", "y+1", "x", "del x", "'a'", "u'a'", "b'a'", "..."]
    assert_all_distinct(lambda: [ast.parse(source) for source in sources])


@pytest.mark.parametrize("kind", ["dataclass", "attrs"])
def test_attributes_beyond_the_fields_count(kind):
    def pair(**extra):
        value = PAIRS[kind](1, 2)
        vars(value).update(extra)
        return value

    assert_all_distinct(lambda: [pair(), pair(c=None), pair(c=1), pair(d=1), pair(c=1, d=1)])
    assert_same(pair(c=1, d=2), pair(d=2, c=1))


def unclear_classes():
    @dataclass(eq=False)
    class NoEq:
        a: int

    @dataclass
    class Uncompared:
        a: int = field(compare=False)

    @dataclass
    class OwnEq:
        a: int

        def __eq__(self, other):
            return True

    @attrs.define(eq=False)
    class AttrsNoEq:
        a: int

    @attrs.define
    class AttrsUncompared:
        a: int = attrs.field(eq=False)

    @attrs.define
    class AttrsEqKey:
        a: int = attrs.field(eq=abs)

    @attrs.define
    class AttrsOwnEq:
        a: int

        def __eq__(self, other):
            return True

    class TupleOwnEq(namedtuple("Base", "a")):
        def __eq__(self, other):
            return True

    return [*locals().values(), plain_class()]


@pytest.mark.parametrize("cls", unclear_classes(), ids=lambda cls: cls.__name__)
def test_an_unclear_class_is_refused_until_registered(cls):
    assert_refused(lambda: Foreign.Op(cls(a=1)), TypeError, "register(", cls.__name__, "op")
    sh.register(cls)
    assert_same(cls(a=1), cls(a=1))
    assert_differ(cls(a=1), cls(a=-1))


def test_a_registered_class_has_all_its_state_compared():
    cls = plain_class()
    sh.register(cls, ignore=("span",))
    states = [{}, {"a": None}, {"a": 1}, {"b": 1}, {"_a": 1}, {"a": 1, "b": 2}, {"a": 2, "b": 1}]
    assert_all_distinct(lambda: [cls(**state) for state in states])
    assert_same(cls(a=1, b=2, span=object()), cls(b=2, a=1))


def test_slots_count_whether_inherited_private_or_unset():
    class Base:
        __slots__ = ("__hidden", "a")

    derived = plain_class("Derived", (Base,))
    sh.register(Base)
    states = [{}, {"a": None}, {"a": 1}, {"_Base__hidden": 1}, {"_Base__hidden": 2}, {"b": 1}]
    assert_all_distinct(lambda: [derived(**state) for state in states])


def test_subclasses_inherit_roles_and_add_state():
    var, lam = plain_class("Var"), plain_class("Lam")
    sh.register(var, kind="var", ignore=("name",))
    sh.register(lam, binds={"param": ("body",)})
    register, kernel = plain_class("Register", (var,)), plain_class("Kernel", (lam,))

    def identity(cls=kernel, name="x", bank=0, threads=1):
        x = register(name=name, bank=bank)
        return cls(param=x, body=x, threads=threads)

    assert_same(identity(), identity(name="y"))
    for other in identity(cls=lam), identity(bank=1), identity(threads=2):
        assert_differ(identity(), other)


def test_key_makes_an_opaque_leaf_readable():
    first, second = plain_class("First"), plain_class("Second")
    for cls in first, second:
        sh.register(cls, key=lambda leaf: [leaf.text])
    assert_same(first(text="a", handle=object()), first(text="a", handle=object()))
    assert_all_distinct(lambda: [first(text="a"), first(text="b"), second(text="a"), ["a"]])
    # Each key's result dies at once, so its address is reused by the next.
    many = [first(text=i) for i in range(200)]
    assert_differ(many, [*many[:-1], first(text=0)])


def test_variables_inside_a_key_are_seen():
    box = plain_class()
    sh.register(box, key=lambda leaf: leaf.item)
    x, y = Foreign.Var("x"), Foreign.Var("y")
    assert_same(Foreign.Lam(x, box(item=x)), Foreign.Lam(y, box(item=y)))
    assert_differ(Foreign.Lam(x, box(item=x)), Foreign.Lam(y, box(item=x)))


@pytest.mark.parametrize(
    ("key", "error"),
    [
        (lambda _: 1 / 0, ZeroDivisionError),
        (lambda _: object(), TypeError),
        (lambda x: [x], ValueError),
    ],
    ids=["raises", "unreadable", "cycle"],
)
def test_a_bad_key_raises(key, error):
    cls = plain_class()
    sh.register(cls, key=key)
    assert_refused(cls, error)


def test_a_key_may_call_the_library():
    cls = plain_class()
    sh.register(cls, key=lambda leaf: sh.fingerprint(leaf.item))
    assert_all_distinct(lambda: [cls(item=[1]), cls(item=[2])])


@pytest.mark.parametrize(
    "options",
    [{"kind": "typo"}, {"binds": {"a": "typo"}}, {"binds": {"typo": "a"}}, {"defines": ("typo",)}],
    ids=str,
)
def test_a_misspelt_role_is_refused(options):
    with pytest.raises((TypeError, ValueError), match="typo"):
        sh.register(make_dataclass("Pair", "ab", slots=True), **options)


def test_one_off_calls_see_changes_and_keys_do_not():
    value = PAIRS["dataclass"](1, [2])
    key, before = sh.StructuralKey(value), sh.structural_hash(value)
    value.b.append(3)
    assert sh.structural_hash(value) != before
    assert not sh.structural_equal(key, value)
    assert sh.structural_equal(key, PAIRS["dataclass"](1, [2]))


@pytest.mark.parametrize("make", PAIRS.values(), ids=PAIRS)
def test_equality_stops_at_an_early_difference(make):
    read = []

    class Leaf:
        pass

    sh.register(Leaf, key=lambda leaf: read.append(leaf))
    assert not sh.structural_equal(make(1, [Leaf()]), make(2, [Leaf()]))
    assert not read
    assert sh.structural_equal(make(1, [Leaf()]), make(1, [Leaf()]))
    assert len(read) == 2


def test_a_cycle_that_only_a_key_holds_is_refused():
    class Leaf:
        pass

    def cyclic(_):
        items = []
        items.append(items)
        return items

    sh.register(Leaf, key=cyclic)
    with pytest.raises(ValueError, match="cycle"):
        sh.structural_equal([Leaf()], [Leaf()])


def test_a_class_may_belong_to_no_module():
    @dataclass
    class Module:
        value: int

    Module.__module__ = None
    assert_same(Module(1), Module(1))
    assert_differ(Module(1), Module(2))
