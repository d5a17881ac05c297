"""The same answers as TVM on real Relax and TIR, and on thousands of mutations of it."""

import itertools
import random
from collections import Counter, defaultdict

import numpy as np
import pytest
import structhash as sh
import tvm
import tvm_ffi
import tvm_programs as programs
from structhash.adapters import tvm as ours
from tvm_language import OPTIONS, assert_same_paths
from tvm_mutations import mutations, objects


def agreed_verdict(a, b, options, label=""):
    verdict = tvm_ffi.structural_equal(a, b, *options)
    for module in (ours, sh):
        assert module.structural_equal(a, b, *options) is verdict, (label, options)
        hashes = [module.structural_hash(value, *options) for value in (a, b)]
        assert (hashes[0] == hashes[1]) is verdict, (label, options)
    assert sh.dedup([a, b], *options) == [0, int(not verdict)], (label, options)
    return verdict


@pytest.fixture(scope="module")
def small():
    return {name: (build(), build()) for name, build in programs.SMALL.items()}


@pytest.fixture(scope="module")
def minilm():
    imported = programs.minilm(), programs.minilm()
    legalized = [*map(programs.legalized, imported)]
    return {
        "imported": imported,
        "legalized": legalized,
        "fused": [*map(programs.fused, legalized)],
    }


@pytest.mark.parametrize("options", OPTIONS)
def test_two_builds_are_equal_and_two_programs_are_not(small, minilm, options):
    for pairs in (small, minilm):
        for (name, (a, _)), (other, (_, b)) in itertools.product(pairs.items(), repeat=2):
            assert agreed_verdict(a, b, options) is (name == other)


@pytest.mark.parametrize("options", OPTIONS)
def test_parts_taken_out_of_their_programs(small, options):
    verdicts = Counter()
    for name, (a, b) in small.items():
        parts = list(zip(objects(a).values(), objects(b).values(), strict=True))
        for left, right in parts[:: 1 + len(parts) // 150]:
            verdicts[agreed_verdict(left, right, options, (name, type(left)))] += 1
    assert verdicts[True] > 100
    assert verdicts[False] > 100 or options[0]


@pytest.mark.parametrize("name", programs.SMALL)
def test_mutations_of_small_programs(small, name):
    a, b = small[name]
    verdicts = Counter()
    for field in mutations(b, a, 600):
        for options in OPTIONS:
            verdicts[verdict := agreed_verdict(a, b, options, field)] += 1
        assert sh.structural_equal([a], [b], *options) is verdict
        if not verdict:
            assert_same_paths(a, b, *options)
            assert_same_paths(b, a, *options)
            assert "<" not in sh.first_mismatch(a, b, *options).path
    assert min(verdicts[True], verdicts[False]) > 200


@pytest.mark.parametrize("stage", ["imported", "legalized", "fused"])
def test_mutations_of_minilm(minilm, stage):
    a, b = minilm[stage]
    options = itertools.cycle([*OPTIONS, *[(False, True), (True, True)] * 4])
    verdicts = Counter(agreed_verdict(a, b, next(options), at) for at in mutations(b, a, 120))
    assert min(verdicts[True], verdicts[False]) > 10


def test_paths_between_unrelated_programs_and_their_parts(small):
    for (a, _), (_, b) in itertools.product(small.values(), repeat=2):
        assert_same_paths(a, b)
    by_type, rng = defaultdict(list), random.Random(0)
    for value in objects(tvm_ffi.Array([*small.values()])).values():
        by_type[type(value)].append(value)
    for values, _ in itertools.product(by_type.values(), range(60)):
        assert_same_paths(rng.choice(values), rng.choice(values), rng.random() < 0.5)


def test_modules_that_differ_in_their_functions_and_names():
    def module(rng):
        names = [tvm.ir.GlobalVar(name) for name in rng.sample("abcd", rng.randrange(5))]
        calls = [tvm.ir.Call(name, [], ret_ty=tvm.ir.PrimType("int32")) for name in names]
        bodies = (tvm.tirx.Evaluate(rng.choice([0, 0, 0, 1, *calls])) for _ in names)
        functions = {n: tvm.tirx.PrimFunc([], body) for n, body in zip(names, bodies, strict=True)}
        return tvm.IRModule(functions, attrs=rng.choice([None, None, None, {"k": 1}]))

    rng = random.Random(0)
    modules = [module(rng) for _ in range(30)]
    for a, b, options in itertools.product(modules, modules, OPTIONS[::2]):
        assert agreed_verdict(a, b, options) is (assert_same_paths(a, b, *options) is None)


def test_a_shared_map_whose_key_is_bound_between_its_uses():
    def function(parameter, in_attrs, in_body):
        body = tvm.tirx.AttrStmt(in_body, "hint", 0, tvm.tirx.Evaluate(parameter))
        attrs = tvm.ir.make_node("ir.DictAttrs", bounds=in_attrs)
        return tvm.tirx.PrimFunc([parameter], body, attrs=attrs)

    x, y = tvm.ir.Var("x", "int32"), tvm.ir.Var("y", "int32")
    shared, copy = tvm_ffi.Map({x: 1}), tvm_ffi.Map({x: 1})
    for options in OPTIONS:
        assert agreed_verdict(function(x, shared, shared), function(x, shared, copy), options)
        assert not agreed_verdict(function(x, shared, shared), function(y, shared, shared), options)


def test_the_assertion_says_what_tvms_does():
    a, b = (programs.parse(programs.MATMUL.replace("64", depth)) for depth in ("64", "16"))
    ours.assert_structural_equal(a, programs.parse(programs.MATMUL))
    messages = set()
    for module in (ours, tvm.ir):
        with pytest.raises(ValueError, match="StructuralEqual check failed") as raised:
            module.assert_structural_equal(a, b)
        messages.add(str(raised.value))
    assert len(messages) == 1


def test_functions_are_merged_as_add_func_merges_them():
    weights = np.random.default_rng(0).random((8, 4), np.float32)
    functions = [programs.adding(weights[index * index % 8]) for index in range(24)]
    builder = tvm.relax.BlockBuilder()
    names = [builder.add_func(f, f"f{index}").name_hint for index, f in enumerate(functions)]
    expected = [int(name[1:]) for name in names]
    assert set(expected) == {0, 1, 2}
    assert sh.dedup(functions) == expected
    for table, key in (({}, ours.StructuralKey), ({}, sh.StructuralKey), (sh.DedupMap(), None)):
        keys = map(key, functions) if key else functions
        assert [table.setdefault(key, index) for index, key in enumerate(keys)] == expected


def test_a_key_is_a_snapshot_of_a_module(small):
    function = small["TIR matmul"][0]
    module = tvm.IRModule({"a": function})
    keys = [(make, make(module)) for make in (ours.StructuralKey, sh.StructuralKey)]
    module["b"] = function
    for make, key in keys:
        assert key == make(tvm.IRModule({"a": function}))
        assert key != make(module)


def test_fingerprints_follow_equality(small):
    digests = [{sh.fingerprint(build) for build in pair} for pair in small.values()]
    assert [len(pair) for pair in digests] == [1] * len(small)
    assert len(set().union(*digests)) == len(small)
