"""State in places that are easy to miss. It is compared or refused, never skipped."""

import ast
import datetime
import enum
import pickle
import typing
from collections import OrderedDict, defaultdict, deque, namedtuple
from dataclasses import InitVar, dataclass
from fractions import Fraction
from functools import cached_property
from types import MappingProxyType

import attrs
import ml_dtypes
import numpy as np
import pytest
import structhash as sh
from checks import assert_differ, assert_never_merged, assert_refused, assert_same


def holding(value, **attributes):
    for name, attribute in attributes.items():
        setattr(value, name, attribute)
    return value


@dataclass
class AstRecord(ast.expr):
    weight: int


@sh.register
class TypedName(ast.Name):
    pass


@dataclass
class Quantized:
    scale: int

    def __dlpack__(self, **options):
        return np.ones(3).__dlpack__(**options)


@dataclass
class Lazy:
    @cached_property
    def weights(self):
        return np.random.default_rng().random(3)


@dataclass
class Derived:
    seed: InitVar[int]

    def __post_init__(self, seed):
        self._weights = [seed]


class Slotted(Lazy):
    __slots__ = ("extra",)


@dataclass
class Block(list):
    pass


class Opcode(enum.IntEnum):
    NOP = 0

    @classmethod
    def _missing_(cls, value):
        return holding(int.__new__(cls, value), _name_="UNKNOWN", _value_=value)


class Variadic(namedtuple("Variadic", "op")):
    def __new__(cls, *items):
        return tuple.__new__(cls, items)


class Keyed:
    name = "base"


class KeyedAndMore(Keyed):
    def __init__(self, extra):
        self.extra = extra


class BareKeyed(Keyed):
    pass


class WithUnit(np.ndarray):
    pass


class Text(str):
    pass


class TypedText(Text):
    def __new__(cls, bits):
        return holding(super().__new__(cls, "x"), bits=bits)


class Day(datetime.date):
    pass


class Instant(Day, datetime.datetime):
    pass


def block(item):
    made = Block()
    made.append(item)
    return made


sh.register(Keyed, key=lambda leaf: leaf.name)
sh.register(Text, key=str.encode)
sh.register(Day, key=datetime.date.toordinal)

# Each makes different values from 1 and 2.
HIDING_PLACES = {
    "an ast node's extra attribute": lambda n: holding(ast.Name("x", ast.Load()), bits=n),
    "a registered ast subclass": lambda n: holding(TypedName("x", ast.Load()), bits=n),
    "a dataclass that derives from ast": AstRecord,
    "a record that also has DLPack": Quantized,
    "an assigned cached property": lambda n: holding(Lazy(), weights=n),
    "state made from an InitVar": Derived,
    "a subclass's slot": lambda n: holding(Slotted(), extra=n),
    "a dataclass that is a list": block,
    "an enum's made-up member": Opcode,
    "a named tuple's unnamed items": lambda n: Variadic("add", n),
    "a subclass of a class with a key": KeyedAndMore,
    "such a subclass with only a __new__": TypedText,
    "such a subclass with no methods": lambda n: holding(BareKeyed(), bits=n),
    "such a subclass with a native base": lambda n: Instant(2020, 1, 1, n),
    "a type variable's attribute": lambda n: holding(typing.TypeVar("T"), bits=n),
    "a dtype that is a number and a record": lambda n: np.int32([256 * n]).view(
        ("i4", {"names": ["low"], "formats": ["u1"], "itemsize": 4})
    ),
    "the number behind such a dtype": lambda n: np.zeros(1, (("i4", "f4")[n - 1], [("a", "u4")])),
    "a record array's attribute": lambda n: holding(np.rec.array([(1,)]), unit=n),
    "an OrderedDict's attribute": lambda n: holding(OrderedDict(), _metadata=n),
    "the order behind a proxy": lambda n: MappingProxyType(OrderedDict.fromkeys([n, 3 - n])),
    "a default factory": lambda n: defaultdict([int, list][n - 1]),
    "a deque's bound": lambda n: deque(maxlen=n),
    "an array subclass": lambda n: holding(np.ones(2).view(WithUnit), unit=n),
    "a mask": lambda n: np.ma.array([0, 0], mask=[n == 1, n == 2]),
    "a dtype's metadata": lambda n: np.zeros(2, np.dtype("i4", metadata={"unit": n})),
    "a subarray's byte order": lambda n: np.dtype(([("a", "<>"[n - 1] + "i4")], 2)),
    "a bound method's object": lambda n: [n].copy,
    "a closure": lambda n: lambda: n,
}


@pytest.mark.parametrize("make", HIDING_PLACES.values(), ids=HIDING_PLACES)
def test_hidden_state_is_not_skipped(make):
    assert_never_merged(make(1), make(2))


@pytest.mark.parametrize("base", [int, float, str, bytes, tuple, frozenset, np.float64])
def test_a_builtins_value_counts_in_a_registered_subclass(base):
    cls = sh.register(type("Subclass", (base,), {}))
    assert_never_merged(cls(b"1"), cls(b"2"))
    assert_never_merged(cls(b"1"), base(b"1"))


@pytest.mark.parametrize("make", [complex, np.float32, Fraction, slice, Opcode])
def test_ignoring_a_field_does_not_blind_a_leaf(make):
    assert not sh.structural_equal(make(0), make(1), ignore={"key", "name", "value"})


@pytest.mark.parametrize("name", ["float4_e2m1fn", "float6_e2m3fn", "int4", "uint4", "int2"])
def test_bits_that_change_an_elements_value_are_not_padding(name):
    elements = np.arange(256, dtype=np.uint8).view(getattr(ml_dtypes, name))
    values = elements.astype(np.float32).tolist()
    assert [values[first] for first in sh.dedup(elements.reshape(256, 1))] == values


@pytest.mark.parametrize(("fields", "ignore"), [("", ()), ("op", {"op"})])
def test_a_named_tuples_length_is_checked_whatever_is_compared(fields, ignore):
    cls = namedtuple("Short", fields)
    with pytest.raises(TypeError, match="one item for each field"):
        sh.structural_equal(*(tuple.__new__(cls, (0, n)) for n in (1, 2)), ignore=ignore)


def test_a_default_that_the_class_holds_is_read_afresh():
    @dataclass
    class Sized:
        bits: int = 1

    defaulted = Sized()
    del defaulted.bits
    assert sh.structural_equal(defaulted, Sized(1))
    Sized.bits = 2
    assert sh.dedup([Sized(1), Sized(2), defaulted]) == [0, 1, 1]


def test_a_node_cannot_keep_state_in_a_mixins_dict():
    class Mixin:
        pass

    @sh.node
    class Layer(Mixin):
        def __post_init__(self):
            object.__setattr__(self, "weights", np.random.default_rng().random(3))

    with pytest.raises(TypeError, match="'weights', which is not a field"):
        Layer()


class PlainMixin:
    @cached_property
    def doubled(self):
        return 2 * self.size


@sh.node
class Mixed(PlainMixin):
    size: object
    note: object = sh.field(ignore=True, default=None)


@pytest.mark.parametrize(
    "force", [object.__setattr__, lambda node, name, value: vars(node).update({name: value})]
)
def test_state_forced_into_a_node_later_is_refused(force):
    def make():
        node = Mixed(1)
        force(node, "weights", 2)
        return node

    assert_refused(make, TypeError, "'weights', which is not a field")
    assert_refused(lambda: [Quantized(make())], TypeError, "'weights', which is not a field")
    uses = [hash, Mixed, lambda node: Mixed([node]), sh.replace, pickle.dumps]
    uses += [lambda node: node == Mixed(1), lambda node: Mixed(1) != node]
    uses += [lambda node: sh.structural_equal(Mixed(1), node, ignore={"size"})]
    for use in uses:
        with pytest.raises(TypeError, match="'weights', which is not a field"):
            use(make())
    assert Mixed(1, note=make()).note.weights == 2


def test_a_cached_property_is_not_forced_state():
    node = Mixed(1)
    assert node.doubled == 2
    assert_same(node, Mixed(1))


def test_a_subclass_with_no_more_state_inherits_a_key():
    class Leaf:
        def __init__(self, text):
            self.text, self.handle = text, object()

    class Keyword(Leaf):
        def __init__(self):
            super().__init__("if")

    sh.register(Leaf, key=lambda leaf: leaf.text)
    assert_same(Keyword(), Keyword())
    assert_refused(lambda: holding(Keyword(), bits=1), TypeError, "Keyword", "'bits'")


RECORDS = {
    "frozen": dataclass(frozen=True),
    "dataclass": dataclass,
    "attrs": attrs.frozen(slots=False),
    "attrs slots": attrs.frozen,
    "mutable attrs slots": attrs.define,
}


@pytest.mark.parametrize("record", RECORDS.values(), ids=RECORDS)
def test_reading_a_cached_property_changes_no_answer(record):
    @record
    class Sized:
        size: int

        @cached_property
        def doubled(self):
            return [2 * self.size]

        @cached_property
        def digest(self):
            return sh.structural_hash(self)

        @cached_property
        def kernel(self):
            return object()

    used, table = Sized(1), sh.DedupSet([Sized(1)])
    assert (used.doubled, used.digest) == ([2], sh.structural_hash(Sized(1))) and used.kernel
    assert_same(used, Sized(1))
    assert used in table
    if record in (dataclass, attrs.define):
        assert_differ(holding(Sized(1), doubled=[3]), used)
