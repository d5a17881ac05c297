"""Scalars, containers and the usual leaves."""

import enum
import math
import struct
from collections import OrderedDict
from fractions import Fraction

import numpy as np
import pytest
import structhash as sh
from checks import assert_all_distinct, assert_differ, assert_refused, assert_same
from hypothesis import given
from hypothesis import strategies as st
from lang import Foreign, Nodes


class Level(enum.IntEnum):
    ONE = 1


def from_bits(bits):
    return struct.unpack("<d", struct.pack("<Q", bits))[0]


NAN = 0x7FF8 << 48
DISTINCT = {
    "ones": lambda: [
        *(1, 1.0, True, "1", b"1", 1 + 0j, Level.ONE, Fraction(1), np.array(1), np.str_("1")),
        *(t(1) for t in (np.int8, np.uint8, np.int64, np.float32, np.float64, np.bool_)),
    ],
    "nothings": lambda: [None, ..., 0, False, "", b"", (), {}, set(), frozenset(), OrderedDict()],
    "integers": lambda: (
        [
            sign * (2**power + offset)
            for power in (7, 28, 29, 30, 31, 32, 61, 62, 63, 64, 128, 5000)
            for offset in (-1, 0)
            for sign in (1, -1)
        ]
        + [-1, -2]
    ),
    "strings": lambda: [
        *("a", "a\0", "\0a", "\xe9", "e\u0301", "\xc3\xa9", "?", "\ufffd", "\ud800", "\udc00"),
        *("\ud83d\ude00", "\U0001f600", "x" * 5000, "x" * 4999 + "y", b"\xff", b"a", b"a\0"),
    ],
    "floats": lambda: (
        [0.0, -0.0, math.inf, -math.inf, 5e-324]
        + [from_bits(bits) for bits in (NAN, NAN + 1, NAN | 1 << 63)]
    ),
    "complex": lambda: [complex(a, b) for a in (0.0, -0.0, math.nan) for b in (0.0, -0.0, 1.0)],
    "numpy floats": lambda: [t(v) for t in (np.float16, np.complex64) for v in (0.0, -0.0, np.nan)],
    "boundaries": lambda: [("ab", "c"), ("a", "bc"), ((1,), 2), (1, (2,)), ((1, 2),), (1, 2)],
    "mappings": lambda: [
        *({1: 2}, {2: 1}, {1.0: 2}, {True: 2}, {1: 2.0}, {1: 2, 3: 4}, {1: 4, 3: 2}, {(1, 2)}),
        *(OrderedDict({1: 2, 3: 4}), OrderedDict({3: 4, 1: 2}), {1, 2}, frozenset({1, 2})),
    ],
    "dtypes": lambda: (
        [
            np.dtype(spec)
            for spec in (
                "i4",
                "u4",
                "f4",
                "U3",
                "U4",
                "S3",
                "M8[s]",
                "M8[ms]",
                "2i4",
                "i4,i4",
                "V8",
            )
        ]
        + [np.dtype([("a", "i4")]), np.dtype([("b", "i4")]), "int32", np.int32]
    ),
    "slices": lambda: [slice(1), slice(1, None), slice(1.0), slice(0, 1, 2), (None, 1, None)],
    "fractions": lambda: [Fraction(1, 2), Fraction(-1, 2), Fraction(2**70, 3), 0.5, (1, 2)],
    "by identity": lambda: [int, float, len, math.sin, from_bits, Level, Nodes.Op, np.add],
}


@pytest.mark.parametrize("make", DISTINCT.values(), ids=DISTINCT)
def test_values_equal_only_their_copies(make):
    assert_all_distinct(make)
    assert_all_distinct(lambda: [Nodes.Op(value) for value in make()])


@pytest.mark.parametrize("make", DISTINCT.values(), ids=DISTINCT)
def test_values_come_back_from_a_node(make):
    for value in make():
        stored = Nodes.Op(value).op
        assert sh.structural_equal(stored, value)
        assert isinstance(stored, sh.Tensor if type(value) is np.ndarray else type(value))


def test_a_list_is_not_a_tuple():
    assert_all_distinct(lambda: [[], (), [1], (1,), [[1]], [(1,)]])


def test_dicts_and_sets_ignore_order():
    keys = [1, "a", (2, None), 2.5, b"b", frozenset({3}), Nodes.Op("k"), *range(8, 800, 8)]
    assert_same(
        dict(zip(keys, range(999), strict=False)),
        dict([*zip(keys, range(999), strict=False)][::-1]),
    )
    assert_same(set(keys), set(reversed(keys)))


def test_keys_are_structural():
    def key():
        return Foreign.Op("k")

    assert_same({key(): 1}, {key(): 1})
    assert_same({key(): 1, key(): 2}, {key(): 2, key(): 1})
    assert_differ({key(): 1, key(): 2}, {key(): 2, key(): 2})
    assert_differ({key(), key()}, {key()})
    assert_same({float("nan"): 1}, {float("nan"): 1})


def test_an_ordered_dict_is_read_in_its_own_order():
    moved = OrderedDict(a=1, b=2)
    moved.move_to_end("a")
    assert_same(moved, OrderedDict(b=2, a=1))
    assert_differ(moved, OrderedDict(a=1, b=2))


def test_lookalike_functions_and_classes_differ():
    twins = [lambda: 0 for _ in range(2)] + [type("Twin", (), {}) for _ in range(2)]
    assert sh.dedup(twins * 2) == [0, 1, 2, 3] * 2


@pytest.mark.parametrize(
    "values",
    [
        st.integers(),
        st.integers(-(2**200), 2**200),
        st.floats(allow_nan=False).filter(bool),
        st.text(st.characters(exclude_categories=())),
        st.binary(),
    ],
    ids=["int", "big int", "float", "str", "bytes"],
)
@given(data=st.data())
def test_numbers_and_strings_sort_by_value(values, data):
    a, b = data.draw(values), data.draw(values)
    assert sh.compare(a, b) == (a > b) - (a < b)


def test_sequences_compare_length_first():
    assert [sh.compare([9], [1, 1]), sh.compare((1, 2), (1, 1))] == [-1, 1]


def test_small_shapes_do_not_collide():
    hashes = {sh.structural_hash((rows, columns)) for rows in range(300) for columns in range(300)}
    assert len(hashes) == 90_000
    assert 0 <= min(hashes) < 2**63 < max(hashes) < 2**64


@pytest.mark.parametrize("make", [object, lambda: iter([]), lambda: (i for i in ())])
def test_anything_else_is_refused_with_type_path_and_remedy(make):
    words = type(make()).__name__, "args[1]", "register"
    assert_refused(lambda: Foreign.Op("call", (0, make())), TypeError, *words)


@pytest.mark.parametrize(
    ("make", "close"),
    [
        (list, lambda x: x.append(x)),
        (dict, lambda x: x.update(key=(x,))),
        (Foreign.Draw, lambda x: setattr(x, "arg", x)),
        (lambda: Foreign.Op(0), lambda x: setattr(x, "args", [Foreign.Op(x)])),
    ],
    ids=["list", "dict", "dag", "object"],
)
def test_a_reference_cycle_raises(make, close):
    def cycle():
        value = make()
        close(value)
        return value

    assert_refused(cycle, ValueError, "cycle")
    with pytest.raises(ValueError, match="cycle"):
        Nodes.Op(cycle())
