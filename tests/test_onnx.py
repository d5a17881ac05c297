"""What counts in an ONNX model, and what is refused."""

import gc
import itertools
import os
import pickle
import random
import struct
import subprocess
import sys

import numpy as np
import onnx
import onnx_ir as ir
import pytest
import structhash as sh
from onnx import TensorProto, helper, numpy_helper
from onnx_runs import parse
from onnx_variants import copied, disguised
from structhash.adapters.onnx import ModelMismatch, Within, load

eq = sh.structural_equal

HEAD = "g (float[2] x, float[2] y, bool c) => (float[2] z)"
BRANCHES = f"""{HEAD} <float[2] w = {{1, 2}}> {{
    a = Neg(x)
    b = Abs(y)
    z = If(c) <then_branch = t () => (float[2] r) {{ r = Sub(a, b) }},
               else_branch = e () => (float[2] s) {{ s = local.f <k = 0.5> (w) }}>
}}
function f <k> (p) => (q) {{ t = LeakyRelu <alpha: float = @k> (p)  q = local.h(t) }}
function h (p) => (q) {{ q = Softmax <axis = 0> (p) }}
"""


def graph(body, functions=""):
    return parse(f"{HEAD} {{ {body} }} {functions}")


def in_both_orders(operator):
    a, b = f"a = {operator}(x)", f"b = {operator}(y)"
    return f"{a} {b} z = Sub(a, b)", f"{b} {a} z = Sub(a, b)"


def with_weight(tensor):
    model = graph("z = Identity(x)")
    model.graph.initializer.append(tensor)
    return model


def test_every_form_of_a_model_is_one_key():
    model = parse(BRANCHES)
    forms = [model, disguised(model, random.Random(0)), ir.from_proto(model)]
    table = sh.DedupMap((form, index) for index, form in enumerate(forms))
    assert list(table.values()) == [2] and next(iter(table)) is model
    assert eq([model, model], forms[1:])
    assert pickle.loads(pickle.dumps(sh.StructuralKey(model))) == sh.StructuralKey(forms[2])


def test_the_fingerprint_is_pinned():
    model = parse(BRANCHES.replace("a = Neg(x)", "a = Neg(x) d = Exp(a) e = Log(a) f = Log(y)"))
    model.graph.initializer.append(helper.make_tensor("u", TensorProto.INT4, [3], [1, -2, 3]))
    expected = "01ef5f530e43d154de741b0d39a10cb3bd403de5ebdc872b53ac7d712e88d172"
    assert sh.fingerprint(model).hex() == expected


def test_the_fingerprint_of_every_kind_of_part_is_pinned():
    model = graph(
        'a, "", i = Unique(x) d = RandomUniformLike <seed = 1.0> (a) z = custom.Op(d, "", i)'
    )
    values = helper.make_tensor("sparse", TensorProto.BFLOAT16, [1], [2])
    indices = helper.make_tensor("", TensorProto.INT64, [1], [3])
    sequence = helper.make_sequence_type_proto(helper.make_tensor_type_proto(1, ["n", None, 2]))
    attributes = {"f": [0.5, float("nan")], "s": ["a"], "t": sequence, "i": [1, -1]}
    model.graph.node[2].attribute.extend(
        itertools.starmap(helper.make_attribute, attributes.items())
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [5]))
    model.graph.initializer.append(helper.make_tensor("y", TensorProto.FLOAT, [2], [1, 2]))
    model.graph.quantization_annotation.add(tensor_name="a")
    for number in range(1, TensorProto.FLOAT6E3M2 + 1):
        element = b"1" if number == TensorProto.STRING else 1
        model.graph.initializer.append(helper.make_tensor(f"w{number}", number, [1], [element]))
    expected = "018e030260edf55736ffe12d0e83f699277e02774556ce08ec0504eb2a316480"
    assert sh.fingerprint(model).hex() == expected


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        (
            "Neg(x)",
            "Neg(y)",
            "in Neg node 'a': input 0 is another value\n  left:  'x'\n  right: 'y'",
        ),
        ("Abs(y)", "Exp(y)", "in Abs node 'b': the operators differ\n  left:  Abs\n  right: Exp"),
        ("Sub(a, b)", "Add(a, b)", "in If node 'z', attribute 'then_branch', Sub node 'r': the"),
        (
            "k = 0.5",
            "k = 0.25",
            "local::f node 's', attribute 'k': the values differ\n  left:  0.5",
        ),
        ("axis = 0", "axis = -1", "function 'local::h', Softmax node 'q', attribute 'axis': the v"),
        ("<axis = 0>", "", "they have different attributes\n  left:  'axis': 0\n  right: none"),
        ("{1, 2}", "{1, 3}", "in weight 'w': the elements differ at index (1,)\n  left:  2.0"),
        ("float[2] w = {1, 2}", "float[1] w = {1}", "shapes differ\n  left:  float[2]\n"),
        ("float[2] x", "float[N] x", "in input 'x': the declared types differ"),
        ("float[2] z", "float[?] z", "right: tensor(float)[?]"),
        ("z", "v", "in the model: output 0 has another name"),
        ("b = Abs(y)", "t = Exp(y) b = Abs(t)", "3, parting at Abs node 'b'\n  right: 4, parting"),
        ("@k", "@j", "attribute 'alpha': the values differ"),
    ],
)
def test_a_mismatch_is_told_in_the_models_terms(old, new, text):
    left, right = parse(BRANCHES), parse(BRANCHES.replace(old, new))
    for sides in (left, right), (ir.from_proto(left), sh.StructuralKey(right)), ([left], [right]):
        mismatch = sh.first_mismatch(*sides)
        assert isinstance(mismatch, ModelMismatch)
        assert text in str(mismatch)


def test_a_mismatch_names_its_node_attribute_weight_and_element():
    left = graph("[one] k = Constant <value = float[2] {0.0, 1}> () z = Add(x, k)")
    found = sh.first_mismatch(
        left, graph("k = Constant <value = float[2] {-0.0, 1}> () z = Add(x, k)")
    )
    assert (found.node, found.attribute, found.weight, found.index) == ("one", "value", None, (0,))
    assert found.shown == ("0.0", "-0.0")


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("z = Gelu(x)", "z = custom.Gelu(x)"),
        ("z = Clip(x, y)", 'z = Clip(x, "", y)'),
        ("z, i = Unique(x)", 'z, "", i = Unique(x)'),
        ("z, a = Split(x)", 'z, a, "" = Split(x)'),
        ("z = custom.Op(x)", 'z = custom.Op(x, "")'),
        ("z = Elu <alpha = 0.0> (x)", "z = Elu <alpha = -0.0> (x)"),
        ("z = custom.Op <a = 1> (x)", "z = custom.Op <a = 1.0> (x)"),
        ("z = custom.Op <a: ints = []> (x)", "z = custom.Op <a: floats = []> (x)"),
        ("a = Neg(x) z = Add(a, a)", "a = Neg(x) b = Neg(x) z = Add(a, b)"),
        ("z = Neg(x)", "z = Neg(x) dead = Abs(x)"),
        in_both_orders("Bernoulli"),
        in_both_orders("custom.Op"),
    ],
)
def test_these_differ(left, right):
    assert not eq(graph(left), graph(right))
    assert sh.fingerprint(graph(left)) != sh.fingerprint(graph(right))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("z = Clip(x)", 'z = Clip(x, "", "")'),
        ("z = Dropout(x)", 'z, "" = Dropout(x)'),
        ("z = Neg(x)", "z = ai.onnx.Neg(x)"),
        ("a = Neg(x) z = Abs(a)", "z = Abs(a) a = Neg(x)"),
        in_both_orders("Dropout"),
    ],
)
def test_these_are_equal(left, right):
    assert eq(graph(left), graph(right))


def test_unused_nodes_and_weights_may_be_listed_in_any_order():
    model = graph(
        "z = Neg(x) a = Neg(x) b = Neg(x) d = Exp(a) e = Exp(b) f = Abs(a) g = Exp(y) h = Exp(z) "
        "i = Add(x, w0) j = Add(x, w1)"
    )
    for number in range(5):
        model.graph.initializer.append(numpy_helper.from_array(np.float32([number]), f"w{number}"))
    assert sh.dedup([disguised(model, random.Random(seed)) for seed in range(40)]) == [0] * 40


def unused_branches(*bodies):
    choices = (
        f"u{number} = If(c) <then_branch = t () => (float[2] r) {{ {body} }}, "
        "else_branch = e () => (float[2] s) { s = Abs(x) }>"
        for number, body in enumerate(bodies)
    )
    return graph(f"z = Neg(x) {' '.join(choices)}")


def test_unused_nodes_are_ordered_by_all_that_their_subgraphs_hold():
    constant = "k = Constant <value = float {%d}> () r = Add(x, k)"
    bodies = "r = Sub(x, y)", "r = Sub(y, x)", constant % 1, constant % 2
    models = [unused_branches(*order) for order in itertools.permutations(bodies)]
    assert sh.dedup(models) == [0] * 24
    expected = "01ab2d797ce66523b765967b767f2d38107a878933adef5a386c4e541ffd1002"
    assert sh.fingerprint(models[0]).hex() == expected


def test_an_initializer_that_can_be_overridden_is_not_one_that_cannot():
    fixed = parse("g (float[1] x) => (float[1] z) <float[1] w = {1}> { z = Add(x, w) }")
    default, other = (
        parse(f"g (float[1] x, float[1] w = {{{n}}}) => (float[1] z) {{ z = Add(x, w) }}")
        for n in (1, 2)
    )
    required = parse("g (float[1] x, float[1] w) => (float[1] z) { z = Add(x, w) }")
    assert sh.dedup([fixed, default, other, required, ir.from_proto(default)]) == [0, 1, 2, 3, 1]
    assert sh.first_mismatch(default, other).weight == "w"


def test_inner_types_count_only_for_custom_operators():
    for operator, counts in ("Neg", False), ("custom.Op", True):
        plain = graph(f"a = {operator}(x) z = Abs(a)")
        typed = copied(plain)
        typed.graph.value_info.append(helper.make_tensor_value_info("a", TensorProto.FLOAT, [2]))
        assert eq(plain, typed) != counts and eq(typed, ir.from_proto(typed))


def test_a_name_counts_where_something_refers_to_it():
    opsets = '"": 21, "ai.onnx.preview.training": 1'
    text = HEAD + "{{ {} = Exp(x) {} = Neg(x) z = Add({}, {}) {} }}"
    gradient = 'd = ai.onnx.preview.training.Gradient <xs = ["x"], y = "a"> (x)'
    models = [parse(text.format(*names * 2, gradient), opsets) for names in ("ab", "ba", "ak")]
    assert sh.dedup(models) == [0, 1, 0]

    models = [parse(text.format(*names * 2, "")) for names in ("ab", "ba", "ak")]
    for model in models:
        annotation = model.graph.quantization_annotation.add(tensor_name="a")
        annotation.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="y")
    assert sh.dedup([*models, ir.from_proto(models[1])]) == [0, 1, 0, 1]


def test_a_graph_or_function_is_read_with_its_opsets_and_functions():
    model = parse(BRANCHES)
    others = [
        parse(BRANCHES + "function unused (p) => (q) { q = Neg(p) }", '"": 21, "local": 1, "a": 1'),
        parse(BRANCHES.replace("axis = 0", "axis = -1")),
        parse(BRANCHES, '"": 12, "local": 1'),
    ]
    for part in (lambda m: m.graph), (lambda m: m.functions[0]):
        assert sh.dedup([Within(m, part(m)) for m in (model, *others)]) == [0, 0, 2, 3]
    objects = ir.from_proto(model)
    assert eq(Within(model, model.graph), Within(objects, objects.graph))
    assert sh.dedup([model.functions[1], objects.functions["local", "h", ""]]) == [0, 0]
    assert not eq(model.functions[1], others[2].functions[1])

    old, new = (parse(HEAD + "{ z = Softmax(x) }", f'"": {n}') for n in (11, 13))
    graphs = [ir.from_proto(old).graph, ir.from_proto(new).graph, Within(new, new.graph)]
    assert sh.dedup(graphs) == [0, 1, 1]


def test_a_copy_of_a_graph_equals_it_and_keeps_its_interface():
    model, renamed = parse(BRANCHES), parse(BRANCHES.replace("z", "out"))
    graphs = model.graph, copied(model).graph, renamed.graph
    assert sh.dedup([Within(model, each) for each in graphs]) == [0, 0, 2]


def test_a_part_without_the_context_that_it_needs_is_refused():
    model = parse(BRANCHES)
    for part in model.graph, model.functions[0], ir.from_proto(model).graph:
        with pytest.raises(TypeError, match=r"Within\(model, part\)"):
            sh.structural_hash(part)
    with pytest.raises(TypeError, match="pass that graph"):
        sh.structural_hash(Within(model, model.graph.node[2].attribute[0].g))
    with pytest.raises(TypeError, match="pass an ONNX model, graph, function or tensor"):
        sh.structural_hash(model.graph.node[0])
    with pytest.raises(TypeError, match="Within takes a model"):
        sh.structural_hash(Within(model.graph, model))


def test_the_names_of_functions_count_unless_ignored():
    left, right = (
        parse(BRANCHES),
        parse(BRANCHES.replace("local.h", "local.j").replace(" h ", " j ")),
    )
    assert not eq(left, right) and eq(left, right, ignore={"name"})


ELEMENT_TYPES = [n for n in TensorProto.DataType.values() if n not in (0, TensorProto.STRING)]


@pytest.mark.parametrize("data_type", ELEMENT_TYPES, ids=TensorProto.DataType.Name)
def test_every_element_type_in_every_storage(data_type, tmp_path):
    dtype = helper.tensor_dtype_to_np_dtype(data_type)
    array = np.ones((3, 3)).astype(dtype)
    raw = numpy_helper.from_array(array, "w")
    onnx.save(with_weight(raw), tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    file = load(tmp_path / "m.onnx")
    typed = helper.make_tensor("typed", data_type, [3, 3], array.ravel())
    forms = [raw, typed, ir.tensor(array), ir.from_proto(typed)]
    forms += [Within(file, file.proto.graph.initializer[0])]
    forms += [ir.load(tmp_path / "m.onnx").graph.initializers["w"].const_value]
    assert not typed.raw_data and sh.dedup(forms) == [0] * 6
    assert len({sh.structural_hash(form) for form in [*forms, sh.StructuralKey(raw)]}) == 1
    for index in np.ndindex(3, 3):
        changed = array.copy()
        changed[index] = 2 if "e8m0" in dtype.name else 0
        other = numpy_helper.from_array(changed)
        found = sh.first_mismatch(raw, other)
        assert (found.index, found.elements) == (index, (array[index], changed[index]))
        assert eq(raw, other, skip_tensor_content=True)
    assert not eq(raw, numpy_helper.from_array(array.ravel()), skip_tensor_content=True)


def test_the_padding_of_packed_elements_does_not_count():
    def packed(data_type, data):
        return TensorProto(data_type=data_type, dims=[3], raw_data=data)

    int4, uint4 = TensorProto.INT4, TensorProto.UINT4
    forms = [packed(int4, b"\x21\x03"), packed(int4, b"\x21\xf3"), packed(uint4, b"\x21\x03")]
    forms.append(ir.PackedTensor(np.uint8([0x21, 0x03]), ir.DataType.INT4, shape=[3]))
    assert sh.dedup(forms) == [0, 0, 2, 0]


def test_signalling_nans_keep_their_bits():
    words = [struct.pack("<I", bits) for bits in (0x7F800001, 0x7FC00001)]
    tensors = [TensorProto.FromString(b"\x10\x01\x22\x04" + word) for word in words]
    assert sh.dedup([*tensors, TensorProto(data_type=1, raw_data=words[0])]) == [0, 1, 0]
    for kind, tag in (onnx.AttributeProto.FLOAT, b"\x15"), (onnx.AttributeProto.FLOATS, b"\x3d"):
        models = [graph("z = custom.Op(x)") for _ in range(3)]
        for model, word in zip(models, [*words, words[0]], strict=True):
            model.graph.node[0].attribute.add(name="a", type=kind).MergeFromString(tag + word)
        assert sh.dedup(models) == [0, 1, 0]


def test_strings_are_whole_bytes():
    def text(*items):
        return TensorProto(data_type=TensorProto.STRING, dims=[2], string_data=items)

    forms = [text(b"a", b"bc"), text(b"ab", b"c"), text(b"a", b"bc\0"), text(b"a", b"\xff")]
    forms += [ir.from_proto(forms[2]), ir.StringTensor(np.array([b"a", b"bc"]))]
    assert sh.dedup(forms) == [0, 1, 2, 3, 2, 0]


def test_sparse_tensors_and_map_types_are_read():
    def sparse(values, indices, size=4):
        parts = (
            numpy_helper.from_array(np.float32(values), "s"),
            numpy_helper.from_array(np.int64(indices)),
        )
        model = graph("z = Add(x, s)")
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [size]))
        return model

    models = [sparse([1], [0]), sparse([2], [0]), sparse([1], [3]), sparse([1], [0], 5)]
    assert sh.dedup([*models, sparse([1], [0])]) == [0, 1, 2, 3, 0]
    assert "weight 's': the sparse indices differ" in str(sh.first_mismatch(models[0], models[2]))
    assert not eq(*(model.graph.sparse_initializer[0] for model in models[:2]))
    maps = [
        parse(f"g (map({k}, float) x) => (float z) {{ z = custom.Op(x) }}")
        for k in ("int64", "string")
    ]
    assert not eq(*maps)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "needs 8 bytes but has 0"),
        ({"raw_data": bytes(11) + b"1"}, "needs 8 bytes but has 12; cut its data"),
        ({"raw_data": bytes(8), "float_data": [1, 2]}, "raw_data and float_data"),
        ({"int64_data": [1, 2]}, "has int64_data"),
        ({"data_type": TensorProto.BOOL, "int32_data": [256, 0]}, "no bool"),
        ({"data_type": TensorProto.INT8, "int32_data": [256, 0]}, "no int8"),
        ({"data_type": 999}, "no element type 999"),
        ({"dims": [-2]}, "has the shape"),
        ({"dims": [1 << 62] * 3}, "has the shape"),
        ({"segment": {"begin": 0, "end": 1}, "float_data": [1, 2]}, "needs 4 bytes but has 8"),
    ],
)
def test_a_tensor_that_is_not_whole_is_refused(fields, cause):
    tensor = TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT, "dims": [2], **fields})
    with pytest.raises(TypeError, match=cause):
        eq(with_weight(tensor), with_weight(tensor))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda m: m.graph.node[0].MergeFromString(b"\xf8\x06\x01"), "NodeProto has a field 111"),
        (lambda m: m.graph.input[0].type.MergeFromString(b"\xf8\x06\x01"), "has a field 111"),
        (lambda m: m.ClearField("opset_import"), "does not import"),
        (lambda m: m.functions.append(m.functions[0]), "given twice"),
        (lambda m: m.graph.node[0].input.append("ghost"), "nothing defines the value 'ghost'"),
        (lambda m: m.graph.node[0].output.append("b"), "'b' is defined twice"),
        (lambda m: m.graph.node[0].attribute.add(name="a", i=1, f=1), "but has `i`"),
        (lambda m: m.graph.node[0].attribute.add(name="a", type="INT", f=1), "but has `f`"),
        (lambda m: m.graph.node[2].attribute[0].g.node[0].output.append("a"), "rename one"),
    ],
)
def test_a_malformed_model_is_refused(spoil, cause):
    model = parse(BRANCHES)
    spoil(model)
    with pytest.raises(TypeError, match=cause):
        sh.structural_hash(model)


@pytest.mark.parametrize("name", [b"Softmax", b"inner", b"helper"])
def test_a_name_that_is_not_utf8_is_refused(name):
    text = BRANCHES.replace("(t)", "(inner)").replace("{ t =", "{ inner =")
    stored = parse(text.replace(".h(", ".helper(").replace(" h ", " helper ")).SerializeToString()
    with pytest.raises(TypeError, match="is not UTF-8"):
        sh.structural_hash(onnx.load_from_string(stored.replace(name, b"\xff" + name[1:])))


def test_a_field_that_only_a_later_onnx_knows_is_refused():
    # The installed onnx stands in for a later one, in which nodes have gained a field.
    code = """if True:
        import onnx, structhash
        from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
        file = descriptor_pb2.FileDescriptorProto()
        onnx.NodeProto.DESCRIPTOR.file.CopyToProto(file)
        [node] = [each for each in file.message_type if each.name == "NodeProto"]
        node.field.add(name="stream", number=99, type="TYPE_INT64", label="LABEL_OPTIONAL")
        (pool := descriptor_pool.DescriptorPool()).Add(file)
        for name, described in pool.FindFileByName(file.name).message_types_by_name.items():
            setattr(onnx, name, message_factory.GetMessageClass(described))
            getattr(onnx, name).__module__ = "onnx.later"
        model = onnx.ModelProto(opset_import=[{"version": 21}], graph={"node": [{"op_type": "If"}]})
        for _ in "plain", "with a graph":
            structhash.fingerprint(model)
            model.graph.node[0].stream = 1
            try:
                structhash.fingerprint(model)
            except TypeError as error:
                print(error)
            model.graph.node[0].ClearField("stream")
            model.graph.node[0].attribute.add(name="then_branch", type="GRAPH")
    """
    errors = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert errors.count("cannot read the field `stream` of a NodeProto; upgrade structhash") == 2


def test_cycles_are_refused():
    with pytest.raises(ValueError, match="needs its own output"):
        sh.structural_hash(graph("z = Neg(x) a = Neg(b) b = Neg(a)"))
    with pytest.raises(ValueError, match="local::f calls itself"):
        sh.structural_hash(graph("z = local.f(x)", "function f (p) => (q) { q = local.f(p) }"))


def stored_outside(folder, values, location="w.bin"):
    folder.mkdir()
    model = with_weight(numpy_helper.from_array(np.float32(values), "w"))
    onnx.save(
        model, folder / "m.onnx", save_as_external_data=True, location=location, size_threshold=0
    )
    return folder / "m.onnx"


def test_external_data_is_compared_or_refused(tmp_path, monkeypatch):
    paths = [
        stored_outside(tmp_path / name, [1, n]) for name, n in zip("abc", (2, 3, 2), strict=True)
    ]
    assert paths[0].read_bytes() == paths[1].read_bytes()
    monkeypatch.chdir(tmp_path / "a")
    assert sh.dedup([*map(load, paths), *map(ir.load, paths), onnx.load(paths[1])]) == [
        0,
        1,
        0,
        0,
        1,
        0,
        1,
    ]
    unloaded = onnx.load(paths[0], load_external_data=False)
    with pytest.raises(TypeError, match=r"is not loaded.*onnx\.load\(path\)"):
        eq(unloaded, unloaded)
    os.truncate(tmp_path / "b/w.bin", 7)
    (tmp_path / "c/w.bin").unlink()
    for path, cause in (paths[1], "has 7 bytes"), (paths[2], "is missing"):
        for model in load(path), ir.load(path):
            with pytest.raises(TypeError, match=cause):
                eq(model, model, skip_tensor_content=True)


def test_external_data_stays_in_the_models_folder(tmp_path):
    path, secret = stored_outside(tmp_path / "a", [1, 2]), tmp_path / "secret"
    secret.write_bytes(bytes(8))
    (tmp_path / "a/link").symlink_to(secret)
    (tmp_path / "a/up").symlink_to(tmp_path)
    for location in "../secret", str(secret), "link", "up/secret", "C:w.bin", "w\0":
        model = load(path)
        model.proto.graph.initializer[0].external_data[0].value = location
        objects = ir.from_proto(model.proto)
        ir.external_data.set_base_dir(objects.graph, path.parent)
        for form in model, objects:
            with pytest.raises(TypeError, match="leads out of the model's folder"):
                sh.fingerprint(form)


def test_a_cache_of_links_to_one_folder_is_read(tmp_path):
    path = stored_outside(tmp_path / "blobs", [1, 2])
    (tmp_path / "snapshot").mkdir()
    for name in "m.onnx", "w.bin":
        (tmp_path / "snapshot" / name).symlink_to(tmp_path / "blobs" / name)
    assert eq(load(tmp_path / "snapshot/m.onnx"), load(path))


def test_a_key_is_a_snapshot_of_files_and_arrays(tmp_path):
    path, array = stored_outside(tmp_path / "a", [1, 2]), np.float32([1, 2])
    before, keys = onnx.load(path), [sh.StructuralKey(x) for x in (load(path), ir.tensor(array))]
    with open(tmp_path / "a/w.bin", "r+b") as file:
        file.write(b"\1")
    array[0] = 5
    assert eq(keys[0], before) and eq(keys[1], before.graph.initializer[0])
    assert not eq(keys[0], load(path))


def test_a_translation_leaves_no_garbage():
    model = parse(BRANCHES)
    sh.fingerprint(model)
    gc.collect()
    gc.disable()
    try:
        sh.fingerprint(model)
        assert gc.collect() == 0
    finally:
        gc.enable()


LARGE = """
import resource, sys, structhash as sh
from structhash.adapters.onnx import deduplicate, load
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
model = load(sys.argv[1])
print(sh.first_mismatch(model, load(sys.argv[2])).index, len(deduplicate(model).report))
print("onnx_ir" in sys.modules)
"""


def test_gigabytes_in_many_files_are_mapped_and_not_copied(tmp_path):
    size, paths = 21 << 20, []
    for name in "ab":
        model = graph("z = Identity(x)")
        model.graph.node[0].input[:] = [f"w{number}" for number in range(100)]
        (tmp_path / name).mkdir()
        for number in range(100):
            tensor = model.graph.initializer.add(name=f"w{number}", dims=[2 * size])
            tensor.data_type, tensor.data_location = TensorProto.INT4, TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=tensor.name)
            with open(tmp_path / name / tensor.name, "wb") as file:
                file.write(bytes([0x10 if (name, number) == ("b", 1) else max(number - 1, 0)]))
                file.truncate(size)
        paths.append(tmp_path / name / "m.onnx")
        paths[-1].write_bytes(model.SerializeToString())
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    shown = subprocess.check_output([sys.executable, "-c", LARGE, *paths], env=environment)
    assert shown.split() == [b"(1,)", b"1", b"False"]


def test_long_chains_of_nodes_branches_and_calls_do_not_recurse():
    steps = "".join(
        f"v{n + 1} = If(c) <then_branch = t () => (float[2] r) {{ r = Neg(v{n}) }}>\n"
        for n in range(2000)
    )
    calls = "".join(
        f"function f{n} (p) => (q) {{ a = local.f{n + 1}(p) q = local.f{n + 1}(a) }}"
        for n in range(2000)
    )
    text = f"v0 = local.f0(x) {steps} z = Neg(v2000)", calls
    assert eq(graph(*text), graph(*text))
    assert sh.fingerprint(graph(*text)) != sh.fingerprint(
        graph(text[0], calls.replace("f2000", "g"))
    )
