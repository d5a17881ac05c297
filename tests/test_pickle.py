"""Pickles keep structure and sharing, and make new identities."""

import ast
import pickle
import struct
from collections import OrderedDict
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import structhash as sh
from checks import assert_differ, assert_same, run_python
from lang import Foreign, Nodes
from structhash._pickling import Identity, load_node

Var, Op, Lam = Nodes.Var, Nodes.Op, Nodes.Lam


def round_trip(value, protocol=None):
    return pickle.loads(pickle.dumps(value, protocol))


def sample():
    x, draw = Var("x", "float32"), Nodes.Draw(0.5)
    leaves = None, True, -(2**70), -0.0, 1j, "\ud800", b"\0", {"a": 1}, frozenset({2})
    tensor = np.arange(6, dtype=np.int16).reshape(2, 3)
    return Lam((x,), Op("call", (x, draw, draw, tensor, *leaves)))


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_round_trip_keeps_structure_and_ignored_fields(protocol):
    loaded = round_trip(sample(), protocol)
    assert_same(loaded, sample())
    assert loaded.params[0].name == "x"


def test_a_stored_pickle_still_loads():
    assert_same(pickle.loads((Path(__file__).parent / "golden.pickle").read_bytes()), sample())


@pytest.mark.parametrize(
    "value",
    [
        np.ones(3, ml_dtypes.bfloat16),
        np.array(["a", "bc"], object),
        np.float32(1),
        np.dtype("i4"),
        OrderedDict(b=1, a=2),
        Foreign.Op("foreign", [Op(1)]),
        slice(1, 2),
        len,
    ],
    ids=repr,
)
def test_every_kind_of_field_survives(value):
    assert_same(round_trip(Op(value)), Op(value))


@pytest.mark.parametrize("make", [Var, Nodes.Draw, Nodes.Symbol, Foreign.Var, Foreign.Draw])
def test_sharing_is_kept_across_the_roots_of_one_pickle(make):
    shared, other = make("x"), make("x")
    roots = [Op(0, (shared,)), Op(1, (shared, other)), shared]
    first, second, bare = round_trip(roots)
    assert first.args[0] is second.args[0] is bare
    assert second.args[1] is not bare
    assert bare is not shared


def test_each_load_makes_new_free_variables():
    data = pickle.dumps(Op("neg", (Var("x"),)))
    assert_differ(pickle.loads(data), pickle.loads(data))
    assert_same(pickle.loads(data), pickle.loads(data), map_free_vars=True)


def test_splats_and_shared_weights_stay_small():
    weights = sh.Tensor(np.arange(1000))
    node = Op(np.broadcast_to(1.0, (1 << 20,)), [Op(i, (weights,)) for i in range(100)])
    assert len(pickle.dumps(node)) < 20_000
    assert round_trip(node) == node


def test_tensors_keys_and_maps_can_be_pickled():
    assert round_trip(sh.Tensor(np.arange(3))) == sh.Tensor(np.arange(3))
    key = sh.StructuralKey([Var("x")], map_free_vars=True)
    assert round_trip(key) == key
    loaded = round_trip(sh.DedupMap([(Var("x"), 1)], map_free_vars=True))
    assert loaded[Var("y")] == 1
    assert [1] in round_trip(sh.DedupSet([[1]]))


def test_damaged_pickles_load_soundly_or_raise():
    printed = run_python("from fuzz_pickles import fuzz; print(dict(fuzz(seed=0, rounds=4000)))")
    outcomes = ast.literal_eval(printed)
    for fuzzer in "fuzz_programs", "fuzz_streams":
        assert min(outcomes[fuzzer, "loaded"], outcomes[fuzzer, "ValueError"]) > 50


def stored(*words, leaves=(), identities=()):
    classes = [(Op, ("op", "args")), (Var, ("name", "type")), (Nodes.Draw, ("arg",))]
    return 1, struct.pack(f"<{len(words)}I", *words), classes, leaves, identities


@pytest.mark.parametrize(
    "damaged",
    [
        stored(),
        stored(0, leaves=[1]),
        stored(0, 2, 0, 0, leaves=[1]),
        stored(0, 2, 0, 0, 1, leaves=[1]),
        stored(0, 2, 9, 0, 0, leaves=[1]),
        stored(0, 2, 0, 0, 0, leaves=[1, 2]),
        stored(0, 4, 0, 2**32 - 1, 0, 0, leaves=[1]),
        stored(0, 3, 1, 0, 0, leaves=[1], identities=[None]),
        stored(0, 3, 1, 0, 0, 3, 2, 0, leaves=[1], identities=[Identity()] * 2),
    ],
    ids=["empty", "no node", "cut", "forward", "class", "spare", "count", "identity", "two kinds"],
)
def test_a_damaged_program_is_refused(damaged):
    assert load_node(*stored(0, 2, 0, 0, 0, leaves=[1])) == Op(1, 1)
    with pytest.raises(ValueError, match="damaged"):
        load_node(*damaged)


def test_a_class_whose_fields_changed_is_refused():
    version, program, _, leaves, identities = Op(1).__reduce__()[1]
    with pytest.raises(pickle.UnpicklingError, match=r"Op was pickled with .*'op', 'args'"):
        load_node(version, program, [(Op, ("args", "op"))], leaves, identities)
