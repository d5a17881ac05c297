"""However a part of a model reaches the reader, it reads the same, and nothing is left behind."""

import gc
import subprocess
import sys
import weakref

import numpy as np
import onnx
import onnx_ir as ir
import pytest
import structhash as sh
from onnx import TensorProto, helper, numpy_helper
from onnx_runs import parse
from onnx_variants import copied
from structhash._core import usage
from structhash.adapters.onnx import deduplicate, load
from test_onnx import BRANCHES, ELEMENT_TYPES, graph, stored_outside, with_weight


@sh.node(name="test_onnx_reading.Holder")
class Holder:
    model: object


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"ignore": {"name"}}, "01c3d15d2b5c59f8b3e65cf7"),
        ({"ignore": {"attributes", "type"}}, "01f9eb0ebb0ccfcbdb0d5419"),
        ({"include": {"graphs", "purity"}}, "011ac58dd03706aee39bd380"),
        ({"include": {"listed", "captures", "constant"}}, "0165c41feb015d83ef507087"),
        ({"commutative": True}, "01bc4d87d40a074a8ee5980a"),
    ],
)
def test_fingerprints_under_options_are_pinned(options, expected):
    model = parse(BRANCHES)
    for form in model, ir.from_proto(model), sh.StructuralKey(model, **options):
        assert sh.fingerprint(form, **options).hex()[:24] == expected
    assert sh.structural_equal(Holder(model), Holder(copied(model)), **options)


def test_labels_count_when_they_are_included():
    left, right = graph("a = Neg(x) z = Abs(a)"), graph("b = Neg(x) z = Abs(b)")
    assert sh.fingerprint(left, include={"label"}).hex()[:24] == "0140a27f39eada4a24a51aec"
    assert not sh.structural_equal(left, right, include={"label"})
    assert not sh.structural_equal(Holder(left), Holder(right), include={"label"})


@pytest.mark.parametrize("size", [0, 1, 5, 1024, 1025, 9001])
def test_tensors_read_alike_at_any_size_and_in_any_place(size):
    def constant(tensor):
        model = graph("z = Constant()")
        model.graph.node[0].attribute.append(helper.make_attribute("value", tensor))
        return model

    for data_type in ELEMENT_TYPES:
        array = (np.arange(size) % 3 // 2).astype(helper.tensor_dtype_to_np_dtype(data_type))
        if "e8m0" in array.dtype.name:
            array = (1 + np.arange(size) % 2).astype(array.dtype)
        raw = numpy_helper.from_array(array, "w")
        typed = helper.make_tensor("w", data_type, [size], array)
        for hold in with_weight, constant:
            forms = [hold(raw), hold(typed), ir.from_proto(hold(typed))]
            assert sh.dedup(forms) == [0, 0, 0], data_type
        objects = ir.from_proto(with_weight(raw))
        objects.graph.initializers["w"].const_value = ir.tensor(array)
        assert sh.structural_equal(objects, with_weight(typed)), data_type
        model = with_weight(raw)
        typed.name = "v"
        model.graph.initializer.append(typed)
        assert len(deduplicate(model).report) == 1, data_type


@pytest.mark.parametrize("size", [2, 2000])
@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        (b"\xf8\x06\x01", "TensorProto has a field 111"),
        (b"\x70\x07", "TensorProto has a field 14"),
        (b"\x48\x01", "TensorProto has a field 9"),
        (b"\x22\x04\0\0\0\0", "has raw_data and float_data"),
        (b"\x28\x00", "has raw_data and int32_data"),
        (b"\x08\x02", "bytes but has"),
    ],
)
def test_a_faulty_tensor_is_refused_at_any_size(size, extra, cause):
    tensor = numpy_helper.from_array(np.zeros(size, np.float32), "w")
    tensor.MergeFromString(extra)
    with pytest.raises(TypeError, match=cause):
        sh.fingerprint(with_weight(tensor))


@pytest.mark.parametrize("size", [8, 2000])
@pytest.mark.parametrize(
    ("name", "field", "least", "most"),
    [
        ("BOOL", "int32_data", 0, 1),
        ("FLOAT6E2M3", "int32_data", 0, 63),
        ("INT8", "int32_data", -128, 255),
        ("FLOAT16", "int32_data", -(1 << 15), (1 << 16) - 1),
        ("UINT32", "uint64_data", 0, (1 << 32) - 1),
    ],
)
def test_integers_must_fit_their_element_type(size, name, field, least, most):
    def holding(last):
        fields = {"data_type": getattr(TensorProto, name), field: [0] * (size - 1) + [last]}
        return with_weight(TensorProto(name="w", dims=[size], **fields))

    assert not sh.structural_equal(holding(least), holding(most))
    for outside in (least - 1) % (1 << 64) if field == "uint64_data" else least - 1, most + 1:
        with pytest.raises(TypeError, match=f"numbers in {field} that are no {name.lower()}"):
            sh.fingerprint(holding(outside))


@pytest.mark.parametrize(
    ("extra", "number"), [(b"\xf8\x06\x01", 111), (b"\xa0\x01\x63", 20), (b"\x1a\x00", 3)]
)
@pytest.mark.parametrize("doc_string", [None, "With this, its node is taken apart."])
def test_what_protobuf_did_not_parse_in_an_attribute_is_refused(extra, number, doc_string):
    model = graph("z = Softmax(x)")
    attribute = model.graph.node[0].attribute.add(name="a", type="INT", i=1, doc_string=doc_string)
    attribute.MergeFromString(extra)
    with pytest.raises(TypeError, match=f"AttributeProto has a field {number},"):
        sh.structural_hash(model)


def test_an_attribute_without_a_value_has_its_fields_default():
    for kind, field in ("INT", {"i": 0}), ("FLOAT", {"f": 0}), ("STRING", {"s": b""}):
        models = [graph("z = custom.Op(x)") for _ in range(3)]
        variants = {}, field, field | {"doc_string": "Zero.", "ref_attr_name": ""}
        for model, fields in zip(models, variants, strict=True):
            model.graph.node[0].attribute.add(name="a", type=kind, **fields)
        assert sh.dedup(models) == [0, 0, 0]


def test_objects_may_hold_what_a_protobuf_cannot():
    def holding(name, number):
        model = ir.from_proto(graph("z = custom.Op(x)"))
        model.graph[0].attributes[name] = ir.AttrInt64(name, number)
        return model

    cases = [("a", 1 << 64), ("a", 0), ("\ud800", 0), ("\ud801", 0), ("a", 1 << 64)]
    assert sh.dedup([holding(*case) for case in cases]) == [0, 1, 2, 3, 0]


def test_a_length_of_any_size_is_checked(tmp_path):
    model = load(stored_outside(tmp_path / "a", [1, 2]))
    [length] = [
        each for each in model.proto.graph.initializer[0].external_data if each.value == "8"
    ]
    length.value = "9" * 50
    with pytest.raises(TypeError, match="needs 8 bytes but has 9999"):
        sh.structural_hash(model)


def test_differences_in_a_models_header_are_told():
    unused = graph("z = Neg(x)", "function f (p) => (q) { q = Neg(p) }")
    assert sh.first_mismatch(graph("z = Neg(x)"), unused).shown == ("[]", "['local::f']")
    more = graph("z = Neg(x)")
    more.opset_import.add(domain="a", version=1)
    listed = "'': 21, 'local': 1, 'custom': 1"
    assert sh.first_mismatch(graph("z = Neg(x)"), more).shown == (listed, f"{listed}, 'a': 1")


NESTED = """
import onnx, structhash as sh
for depth, kind in (100, "GRAPH"), (101, "GRAPH"), (40_000, "GRAPH"), (40_000, "INT"):
    model = onnx.ModelProto(opset_import=[{"version": 21}])
    inner = model.graph
    for _ in range(depth):
        inner = inner.node.add(op_type="Neg").attribute.add(name="a", type=kind).g
    inner.name = "innermost"
    try:
        print(sh.structural_equal(model, model))
    except (TypeError, ValueError) as error:
        print(error)
"""


def test_nesting_that_protobuf_cannot_serialize_is_refused():
    shown = subprocess.check_output([sys.executable, "-c", NESTED], text=True).splitlines()
    assert shown[0] == "True" and shown[1] == shown[2] and "nest at most 100 deep" in shown[1]
    assert "is of type INT but has `g`" in shown[3]


def test_a_graph_that_holds_itself_is_refused():
    model = ir.from_proto(graph("z = If(c)"))
    model.graph[0].attributes["then_branch"] = ir.AttrGraph("then_branch", model.graph)
    with pytest.raises(ValueError, match="nest at most 100 deep"):
        sh.structural_hash(model)


def test_a_failed_reading_leaves_no_cell():
    model = parse(BRANCHES)
    model.graph.initializer.add(name="short", data_type=TensorProto.INT4, dims=[3])
    gc.collect()
    before = usage()["cells"], usage()["tensors"]
    for use in sh.fingerprint, sh.StructuralKey:
        with pytest.raises(TypeError, match="needs 2 bytes but has 0"):
            use(model)
    assert (usage()["cells"], usage()["tensors"]) == before


def test_a_model_that_holds_its_own_key_is_collected():
    model, witness = ir.from_proto(parse(BRANCHES)), np.zeros(1)
    model.graph[0].meta["key"] = sh.StructuralKey(model), witness
    alive = weakref.ref(witness)
    del model, witness
    gc.collect()
    assert alive() is None


OLDER = """
import sys, onnx
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
file = descriptor_pb2.FileDescriptorProto()
onnx.TensorProto.DESCRIPTOR.file.CopyToProto(file)
[tensor] = [each for each in file.message_type if each.name == "TensorProto"]
del tensor.enum_type[0].value[onnx.TensorProto.FLOAT8E8M0 :]
(pool := descriptor_pool.DescriptorPool()).Add(file)
for name, described in pool.FindFileByName(file.name).message_types_by_name.items():
    setattr(onnx, name, message_factory.GetMessageClass(described))
    getattr(onnx, name).__module__ = "onnx.older"
assert not hasattr(onnx.TensorProto, "FLOAT6E3M2")

import structhash as sh, structhash.adapters.onnx
print(sh.fingerprint(onnx.ModelProto.FromString(sys.stdin.buffer.read())).hex())
try:
    sh.fingerprint(onnx.TensorProto(data_type=28))
except TypeError as error:
    print(error)
"""


def test_an_older_onnx_reads_what_it_knows_and_refuses_the_rest():
    # The installed onnx stands in for an older one, which lacks the newest element types.
    model = parse(BRANCHES)
    shown = subprocess.check_output([sys.executable, "-c", OLDER], input=model.SerializeToString())
    digest, refusal = shown.decode().splitlines()
    assert digest == sh.fingerprint(model).hex()
    assert refusal.endswith(f"onnx {onnx.__version__} knows no element type 28; upgrade it")
