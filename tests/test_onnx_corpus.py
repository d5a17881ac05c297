"""ONNX's generated backend models and MiniLM, against the checker, onnxruntime and onnx-ir."""

import collections
import random
import re
import warnings

import numpy as np
import onnx
import onnx_ir as ir
import pytest
import structhash as sh
from huggingface_hub import hf_hub_download
from onnx_ir.passes import common
from onnx_runs import interface, run
from onnx_variants import RANDOM, all_graphs, copied, disguised, doubled, mutants
from structhash.adapters.onnx import DeduplicatePass, deduplicate, load, save


@pytest.fixture(scope="module")
def cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        found = collect_testcases(None)
    assert len(found) > 2000
    return found


@pytest.fixture(scope="module")
def minilm():
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def is_random(model):
    operators = {node.op_type for graph in all_graphs(model) for node in graph.node}
    return bool(operators & RANDOM) or any("Random" in name for name in operators)


def test_each_model_equals_a_disguised_copy(cases):
    rng = random.Random(1)
    for case in cases:
        copy = disguised(case.model, rng)
        assert sh.first_mismatch(case.model, copy) is None, case.name
        assert sh.fingerprint(case.model) == sh.fingerprint(ir.from_proto(copy)), case.name


def test_each_model_differs_from_its_mutants(cases):
    rng, tried = random.Random(2), collections.Counter()
    for case in cases:
        key = sh.StructuralKey(case.model)
        for what, mutant in mutants(case.model, rng):
            assert str(sh.first_mismatch(key, mutant)).startswith("in "), (case.name, what)
            tried[what] += 1
    assert len(tried) == 9 and min(tried.values()) > 300


def can_be_copied(output):
    """Whether it is a tensor of a type that onnxruntime's Identity takes."""
    element = onnx.TensorProto.DataType.Name(output.type.tensor_type.elem_type)
    return not re.fullmatch(r"UNDEFINED|COMPLEX.*|U?INT[24]|FLOAT(4E|6E|8E8).*", element)


def test_doubled_models_shrink_and_give_the_same_bits(cases):
    ran = 0
    for case in cases:
        twice = doubled(case.model)
        merged, objects = deduplicate(copied(twice)).module, ir.from_proto(twice)
        DeduplicatePass()(objects)
        assert sh.first_mismatch(merged, ir.to_proto(objects)) is None, case.name
        assert interface(merged) == interface(twice), case.name
        onnx.checker.check_model(merged)
        if is_random(twice):
            continue
        is_training = re.fullmatch("test_batchnorm.*training_mode", case.name)
        is_quantized = any(node.op_type.endswith("uantizeLinear") for node in twice.graph.node)
        if all(map(can_be_copied, twice.graph.output)) and not is_training and not is_quantized:
            counts = [
                sum(node.op_type != "Identity" for node in model.graph.node)
                for model in (merged, case.model)
            ]
            assert counts[0] <= counts[1] or "ai.onnx" in twice.opset_import[0].domain, case.name
        inputs = dict(zip((i.name for i in twice.graph.input), case.data_sets[0][0], strict=False))
        try:
            expected = run(twice, inputs)
        except Exception:  # onnxruntime lacks the opset, the kernel or the element type.
            continue
        assert run(merged, inputs) == expected, case.name
        ran += 1
    assert ran > 1200


def test_minilm_equals_a_disguised_copy_stored_outside(minilm, tmp_path):
    model = onnx.load(minilm)
    for tensor in model.graph.initializer:
        tensor.doc_string = "Weights."
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    forms = [load(minilm), ir.load(minilm), load(tmp_path / "m.onnx"), ir.load(tmp_path / "m.onnx")]
    forms.append(disguised(onnx.load(minilm), random.Random(3)))
    assert sh.dedup(forms) == [0] * 5
    assert len(set(map(sh.fingerprint, forms))) == len(set(map(sh.structural_hash, forms))) == 1


@pytest.mark.parametrize("prepare", [lambda model: model, doubled])
def test_minilm_gives_the_same_bits_and_shrinks_as_under_onnx_ir(minilm, tmp_path, prepare):
    onnx.save(prepare(onnx.load(minilm)), tmp_path / "in.onnx")
    model, report = deduplicate(load(tmp_path / "in.onnx"))
    save(model, tmp_path / "out.onnx")
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
    tokens = np.random.default_rng(0).integers(1000, 9000, (2, 9))
    inputs = {"input_ids": tokens, "attention_mask": tokens % 7 > 0, "token_type_ids": tokens % 2}
    inputs = {name: array.astype(np.int64) for name, array in inputs.items()}
    assert run(tmp_path / "out.onnx", inputs) == run(tmp_path / "in.onnx", inputs)

    theirs = ir.load(tmp_path / "in.onnx")
    common.DeduplicateInitializersPass(size_limit=1 << 62)(theirs)
    common.CommonSubexpressionEliminationPass(size_limit=1 << 62)(theirs)
    # They share one 1.0 between an Add, which is quantized, and a Sub, which is not.
    assert report and len(model.proto.graph.node) <= len(theirs.graph) + 1
    assert len(model.proto.graph.initializer) <= len(theirs.graph.initializers)
    assert not deduplicate(model).report
