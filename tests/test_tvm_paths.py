"""The drop-in names the same place as TVM, on both sides."""

import random
from collections import Counter

import pytest
import tvm_ffi
from structhash.adapters import tvm as ours
from tvm_ffi import Array, Dict, List, Map
from tvm_language import Incomparable, Pair, Pattern, Simple, Token, Var, assert_same_paths, tensor


def random_value(shape, noise, free):
    """`shape` decides the value, and `noise` changes, drops, adds and reorders parts of it."""
    bound = [Var() for _ in range(3)]
    keys = [*"abcdef", "a long key", b"a", 1, True, 1 << 80, tvm_ffi.dtype("int8"), *free, *bound]
    leaves = [0, 1, "a", None, tvm_ffi.Shape([1]), tvm_ffi.Shape([1, 2]), tensor([1]), *bound]

    def value(depth):
        kind = shape.choice([Array, List, Map, Map, Dict, Pair]) if depth else None
        if kind is None:
            leaf = shape.choice(leaves)
            return noise.choice(leaves) if noise.random() < 0.03 else leaf
        if kind is Pair:
            return Pair(value(depth - 1), value(0))
        size = shape.choice([0, 1, 2, 3, 12 if depth == 1 else 2])
        entries = [(at, value(depth - 1)) for at in shape.sample(range(len(keys)), size)]
        if entries and noise.random() < 0.1:
            del entries[noise.randrange(size)]
        if noise.random() < 0.1:
            entries.insert(noise.randrange(size + 1), (noise.randrange(len(keys)), 0))
        if kind in (Array, List):
            return kind([item for _, item in entries])
        noise.shuffle(entries)
        built = Dict()  # A Python dict would take `True` for 1.
        for at, item in entries:
            built[keys[at]] = item
        return built if kind is Dict else Map(built)

    return Simple(bound, value(3))


def test_containers_with_changed_missing_and_extra_items():
    free, ends = [Var(), Token("t"), Array([1])], Counter()
    for seed in range(1500):
        noise = random.Random(-seed)
        a, b = (random_value(random.Random(seed), noise, free) for _ in range(2))
        for pair in ((a, b), (b, a)):
            paths = assert_same_paths(*pair)
            ends[paths and tuple(path.step.kind for path in paths)] += 1
    # Equal; a field, an item or an entry; and an item or an entry that either side lacks.
    assert len(ends) == 8
    assert min(ends.values()) > 20


def test_a_pair_that_only_tvms_order_lets_pass_still_has_a_place():
    a, b = ({"b": Simple(v), "a": v} for v in (Var(), Var()))
    assert tvm_ffi.structural_equal(a, b)
    assert [*map(str, ours.get_first_structural_mismatch(a, b))] == ['<root>["a"]'] * 2


@pytest.mark.parametrize("unreadable", [Incomparable(), print])
def test_what_cannot_be_compared_matters_only_before_the_difference(unreadable):
    assert_same_paths([1, unreadable], [2, unreadable])
    with pytest.raises(ValueError, match=r"check failed, caused by lhs at <root>\[0\]"):
        ours.assert_structural_equal([1, unreadable], [2, unreadable])
    with pytest.raises(TypeError, match=r"at \[0\]\.left: cannot read"):
        ours.get_first_structural_mismatch([Pair(unreadable)], [Pair(unreadable), 0])


def test_a_cycle_before_the_difference_is_an_error():
    cyclic = List()
    cyclic.append(cyclic)
    with pytest.raises(ValueError, match="cycle"):
        ours.get_first_structural_mismatch([cyclic], [cyclic, 0])


def test_shared_parts_are_compared_once():
    def doubled():
        part = Pair(Var())
        for _ in range(60):
            part = Pair(part, part)
        return part

    paths = ours.get_first_structural_mismatch(Pattern(doubled(), 0), Pattern(doubled(), 1))
    assert [*map(str, paths)] == ["<root>.right"] * 2
