"""`StructuralKey`."""

import operator

import numpy as np
import pytest
import structhash as sh
from lang import Foreign, Nodes

OPTIONS = [{"map_free_vars": True}, {"skip_tensor_content": True}]
OPTIONS += [{"ignore": {"op"}}, {"include": {"name"}}]


def test_keys_work_in_plain_dicts_and_sort():
    values = [[3], [1], [2], [1]]
    keys = [sh.StructuralKey(value) for value in values]
    assert len(set(keys)) == 3
    assert sorted(range(4), key=keys.__getitem__) == [1, 3, 2, 0]
    assert keys[0] != object()
    assert len({hash(sh.StructuralKey(np.array([0, i]))) for i in range(1000)}) == 1000


def test_a_key_is_a_deep_snapshot():
    def make():
        var = Foreign.Var("x")
        return Foreign.Lam([var], {"k": [var, {1}]})

    source = make()
    key = sh.StructuralKey(source)
    source.params[0].type = "int8"
    source.body["k"][1].add(2)
    assert key == sh.StructuralKey(make()) != sh.StructuralKey(source)
    assert sh.fingerprint(key) == sh.fingerprint(make())


def test_a_key_keeps_its_free_variables_alive():
    keys = {sh.StructuralKey(Foreign.Var("x")) for _ in range(100)}
    assert len(keys) == 100


def test_functions_adopt_a_keys_options():
    x, y = Nodes.Var("x"), Nodes.Var("y")
    key = sh.StructuralKey(x, map_free_vars=True)
    assert sh.structural_equal(key, y)
    assert sh.first_mismatch(y, key) is None
    assert sh.fingerprint(key) == sh.fingerprint(y, map_free_vars=True)
    assert sh.StructuralKey(key) == key
    with pytest.raises(ValueError, match="option"):
        sh.structural_equal(key, y, map_free_vars=False)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize(
    "mix",
    [
        operator.eq,
        operator.lt,
        sh.structural_equal,
        sh.compare,
        sh.first_mismatch,
        lambda a, b: sh.dedup([a, b]),
        lambda a, b: b in sh.DedupSet([a]),
    ],
)
def test_mixing_options_raises(options, mix):
    with pytest.raises(ValueError, match="option"):
        mix(sh.StructuralKey(1), sh.StructuralKey(1, **options))


def test_the_spelling_of_options_does_not_matter():
    assert sh.StructuralKey(1, ignore=["a", "b", "a"]) == sh.StructuralKey(1, ignore={"b", "a"})
    assert sh.StructuralKey(1, ignore=()) == sh.StructuralKey(1)
