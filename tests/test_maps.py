"""`DedupMap`, `DedupSet` and `dedup`."""

import gc
import weakref
from collections.abc import MutableMapping, MutableSet

import numpy as np
import pytest
import structhash as sh
from hypothesis import given
from hypothesis import strategies as st
from lang import Foreign, Nodes


def layer(ir, weights):
    x = ir.Var("x")
    return ir.Function((x,), ir.Op("matmul", (x, weights)))


def key_number(n):
    """A new object each time. Most share one structure, so they crowd one bucket."""
    return [1, 1.0, [1]][n] if n < 3 else layer(Nodes if n % 4 else Foreign, np.array([0, n]))


ACTIONS = ["set", "set", "setdefault", "setdefault", "get", "pop", "delete", "popitem", "clear"]


@given(st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(0, 9)), min_size=10, max_size=50))
def test_a_map_and_a_set_behave_like_a_list_of_pairs(actions):
    mapping, members, model = sh.DedupMap(), sh.DedupSet(), []
    for value, (action, n) in enumerate(actions):
        key, entry = key_number(n), next((entry for entry in model if entry[0] == n), None)
        assert (key in mapping) == (key in members) == (entry is not None)
        if action in ("set", "setdefault"):
            if entry is None:
                model.append(entry := [n, value])
            if action == "set":
                mapping[key] = entry[1] = value
            assert mapping.setdefault(key, value) == mapping[key] == entry[1]
            members.add(key)
        elif action == "get":
            assert mapping.get(key) == (entry and entry[1])
        elif action == "clear":
            for container in mapping, members, model:
                container.clear()
        elif action == "popitem" and model:
            popped, held = mapping.popitem()
            members.remove(popped)
            assert held == model.pop()[1]
        elif action in ("pop", "delete") and entry:
            model.remove(entry)
            members.discard(key)
            if action == "pop":
                assert mapping.pop(key) == entry[1]
            else:
                del mapping[key]
        assert len(mapping) == len(members) == len(model)
        assert list(mapping.values()) == [held for _, held in model]
    expected = [key_number(n) for n, _ in model]
    assert sh.structural_equal(list(mapping), expected)
    assert sh.structural_equal(list(members), expected)


def test_the_standard_interfaces():
    mapping, members = sh.DedupMap([([1], "a")]), sh.DedupSet([[1], [2], [1]])
    assert isinstance(mapping, MutableMapping)
    assert isinstance(members, MutableSet)
    assert list(mapping.items()) == [([1], "a")]
    assert mapping == sh.DedupMap([([1], "a")]) != sh.DedupMap([([1.0], "a")])
    assert sh.DedupMap([(1, "a")]) != sh.DedupMap([(True, "a")])
    assert list(members - sh.DedupSet([[1]])) == [[2]]
    for miss in mapping.__getitem__, mapping.__delitem__, mapping.pop, members.remove:
        with pytest.raises(KeyError):
            miss((1,))


def test_set_operators_keep_the_options():
    members = sh.DedupSet([Nodes.Var("x")], map_free_vars=True)
    assert len(members | [Nodes.Var("y")]) == 1
    assert Nodes.Var("z") in members & members


def test_setdefault_reads_its_key_once():
    class Leaf:
        pass

    reads = []
    sh.register(Leaf, key=lambda leaf: reads.append(leaf))
    mapping = sh.DedupMap()
    assert [mapping.setdefault(Leaf(), n) for n in range(3)] == [0, 0, 0]
    assert len(reads) == 3


def test_dedup_gives_the_first_equal_index():
    assert sh.dedup(iter([1, 1.0, [1], 1, [1], 1.0])) == [0, 1, 2, 0, 2, 1]
    assert sh.dedup([]) == []
    assert sh.dedup([n % 3] for n in range(9)) == [0, 1, 2] * 3


def test_one_bit_of_one_weight_keeps_functions_apart(ir):
    weights = np.linspace(0, 1, 8, dtype=np.float32)
    flips = np.packbits(np.eye(256, dtype=bool), axis=1).view(np.uint32)
    variants = [weights, *(weights.view(np.uint32) ^ flips).view(np.float32)]
    layers = [layer(ir, variant.copy()) for variant in variants * 2]
    assert sh.dedup(layers) == list(range(257)) * 2
    assert sh.dedup(layers, skip_tensor_content=True) == [0] * 514


def test_ten_thousand_layers_of_one_shape_take_linear_time(ir):
    # Comparing all pairs of these overlapping 64 KiB windows would read terabytes.
    count, width = 10_000, 1 << 16
    buffer = np.zeros(width + count, np.uint8)
    buffer[width - 1] = 1
    weights = [sh.Tensor(buffer[i : i + width], copy=False) for i in range(count)]
    layers = [layer(ir, tensor) for tensor in weights]
    assert sh.dedup([*layers, layer(ir, weights[77])]) == [*range(count), 77]
    assert len(sh.DedupSet(layers)) == count


def test_no_tensor_byte_is_read_until_structures_tie():
    # Each array has 64 GiB of elements over half a megabyte of memory, and is not a splat.
    buffer = np.arange(1 << 19).astype(np.uint8)
    keys = [(n, np.lib.stride_tricks.sliding_window_view(buffer, 1 << 18)) for n in range(200)]
    assert len({sh.structural_hash(key) for key in keys}) == 200
    assert sh.dedup(keys) == list(range(200))


def test_stored_keys_are_snapshots():
    source = [np.arange(3)]
    mapping = sh.DedupMap([(source, "kept")])
    source[0][0] = 9
    assert source not in mapping
    assert mapping[[np.arange(3)]] == "kept"


def test_a_map_gives_back_the_keys_it_looks_up():
    source = [1]
    mapping, members = sh.DedupMap([(source, "kept")]), sh.DedupSet([source])
    source[0] = 2
    assert members.setdefault([1]) == [1]
    assert [mapping[key] for key in mapping] == ["kept"]


@pytest.mark.parametrize(("member", "lookalike"), [(1, True), (1, 1.0), (0.0, -0.0)])
def test_comparing_with_a_plain_set_stays_strict(member, lookalike):
    assert sh.DedupSet([member]) == {member}
    assert sh.DedupSet([member]) != {lookalike}
    assert not sh.DedupSet([member]) <= {lookalike}


def cyclic():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    ("bad", "error"),
    [
        ([1, object()], TypeError),
        (np.ma.array([1]), TypeError),
        (Foreign.Lam(1, 1), TypeError),
        (cyclic(), ValueError),
        ({Foreign.Draw(), Foreign.Draw()}, ValueError),
        (sh.StructuralKey([1], map_free_vars=True), ValueError),
    ],
    ids=["object", "masked", "binder", "cycle", "unordered", "options"],
)
def test_bad_input_leaves_a_map_unchanged(bad, error):
    mapping, members = sh.DedupMap([([1], "a")]), sh.DedupSet([[1]])
    calls = [mapping.get, mapping.__contains__, mapping.__delitem__, members.add, members.discard]
    calls += [lambda key: mapping.setdefault(key, 0), lambda key: mapping.__setitem__(key, 0)]
    for call in calls:
        with pytest.raises(error):
            call(bad)
    assert (list(mapping.items()), list(members)) == ([([1], "a")], [[1]])


@pytest.mark.parametrize(
    "change", [lambda m: m.setdefault(9, 0), lambda m: m.pop(2), lambda m: m.clear()]
)
@pytest.mark.parametrize("view", [iter, lambda m: iter(m.values()), lambda m: iter(m.items())])
def test_changing_the_keys_during_iteration_raises(change, view):
    mapping = sh.DedupMap((n, n) for n in range(3))
    iterator = view(mapping)
    next(iterator)
    change(mapping)
    with pytest.raises(RuntimeError, match="during iteration"):
        next(iterator)


def test_values_may_change_during_iteration():
    mapping = sh.DedupMap((n, n) for n in range(3))
    for key in mapping:
        mapping[key] += 1
    assert list(mapping.values()) == [1, 2, 3]


def test_a_dropped_value_may_use_the_map():
    mapping, sizes = sh.DedupMap(), []

    class Value:
        def __del__(self):
            sizes.append(len(mapping))

    mapping[1] = Value()
    mapping[1] = Value()
    del mapping[1]
    mapping[2] = Value()
    mapping.clear()
    assert sizes == [1, 0, 0]


def test_a_cycle_through_a_value_is_collected():
    value = Foreign.Op(sh.DedupMap())
    value.op["key"] = value
    reference = weakref.ref(value)
    del value
    gc.collect()
    assert reference() is None


def test_many_entries_at_once_behave_as_in_a_dict():
    entries = [("a", 1), (("b",), 2), ["a", 3], ("c", None), ("c", 4)]
    for given_as in (list, tuple, iter, dict, lambda entries: dict(entries).items()):
        ours, theirs = sh.DedupMap({"c": 0}), {"c": 0}
        for table in (ours, theirs):
            table.update(given_as(entries), d=5)
        assert [*ours.items()] == [*theirs.items()]
        assert [*sh.DedupMap(given_as(entries)).items()] == [*dict(entries).items()]


def test_a_subclass_sees_each_entry_that_is_given_at_once():
    class Doubling(sh.DedupMap):
        def __setitem__(self, key, value):
            super().__setitem__(key, 2 * value)

    table = Doubling([("a", 1)])
    table.update({"b": 2})
    assert dict(table) == {"a": 2, "b": 4}


def test_a_replaced_value_is_dropped_once_all_entries_are_set():
    sizes = []

    class Watched:
        def __del__(self):
            sizes.append(len(table))

    table = sh.DedupMap({"a": Watched()})
    table.update([("a", 1), ("b", 2)])
    assert sizes == [2]
