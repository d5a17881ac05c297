"""The rarer forms that `onnx.checker` accepts are read, and all that they say counts."""

import itertools

import numpy as np
import onnx
import onnx_ir as ir
import pytest
import structhash as sh
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from onnx_runs import parse, run
from onnx_variants import copied
from structhash.adapters.onnx import Within, deduplicate, load, save
from structhash.adapters.onnx._messages import FIELDS
from structhash.adapters.onnx._operators import _SINCE, listing
from test_onnx import HEAD, graph, stored_outside, with_weight

eq = sh.structural_equal


def classes(models, is_valid=True):
    """The first model that each equals, on which every way of asking must agree."""
    for model in models if is_valid else ():
        onnx.checker.check_model(model)
    firsts = sh.dedup(models)
    assert firsts == sh.dedup([sh.fingerprint(model) for model in models])
    for model, first in zip(models, firsts, strict=True):
        assert sh.structural_hash(sh.StructuralKey(model)) == sh.structural_hash(models[first])
        assert first == 0 or str(sh.first_mismatch(models[0], model)).startswith("in ")
    return firsts


def values(number):
    """A value of each type of attribute."""
    tensor = numpy_helper.from_array(np.float32([number]), "t")
    sparse = helper.make_sparse_tensor(tensor, numpy_helper.from_array(np.int64([0])), [2])
    inner = onnx.parser.parse_graph(f"t () => (float[{number}] r) {{ r = Neg(x) }}")
    each = [number, float(number), str(number), tensor, sparse, inner]
    each.append(helper.make_tensor_type_proto(number, []))
    return [*each, *([value] for value in each)]


def test_every_form_of_attribute_is_told_from_every_other():
    forms = [helper.make_attribute("a", value) for value in (*values(1), *values(2))]
    assert {AttributeProto.AttributeType.Name(form.type) for form in forms} == {*FIELDS}
    forms += [AttributeProto(name="a", type=kind) for kind in AttributeProto.AttributeType.values()]
    models = []
    for form, reference, is_typed in itertools.product(forms, ["", "r", "s"], [True, False]):
        if is_typed or len(form.ListFields()) == 3:
            models.append(graph("z = custom.Op(x)"))
            attribute = models[-1].graph.node[0].attribute.add()
            attribute.CopyFrom(form)
            attribute.ref_attr_name, attribute.type = reference, form.type * is_typed
    assert classes(models, is_valid=False) == [*range(len(models))]
    assert all(eq(model, copied(model)) for model in models)


def test_a_reference_outside_a_function_has_the_value_that_runs():
    model = graph("a = Elu <alpha = 0.5> (x) b = Elu <alpha = 2.0> (x) z = Sub(a, b)")
    for node in model.graph.node[:2]:
        node.attribute[0].ref_attr_name = "alpha"
    onnx.checker.check_model(model, full_check=True)
    assert not deduplicate(model).report
    model.graph.node[0].attribute[0].MergeFromString(b"\xf8\x06\x01")
    with pytest.raises(TypeError, match=r"AttributeProto has a field 111.*DiscardUnknownFields"):
        sh.fingerprint(model)
    model.DiscardUnknownFields()
    assert not deduplicate(model).report


def test_the_first_versions_of_the_ir_import_nothing_and_type_no_attribute():
    models = []
    for version, alpha in (1, 1.0), (1, 2.0), (2, 1.0):
        model = graph(f"z = Elu <alpha = {alpha}> (x)")
        model.ir_version = version
        model.ClearField("opset_import")
        if version == 1:
            model.graph.node[0].attribute[0].ClearField("type")
        models.append(model)
    assert classes(models, is_valid=False) == [0, 1, 2]
    onnx.checker.check_model(models[2])
    assert eq(models[2], ir.from_proto(models[2]))


def test_a_repeated_opset_counts_as_each_tool_takes_it():
    imports = ['"": 13', '"": 11, "": 13', '"ai.onnx": 13, "": 13', '"": 11', '"": 13, "": 11']
    imports += ['"": 11, "ai.onnx": 13', '"": 13, "": 12, "": 11']
    text = "g (float[2, 2, 2] x) => (float[2, 2, 2] z) { z = Softmax(x) }"
    models = [parse(text, each) for each in imports]
    assert classes(models) == [0, 0, 0, 3, 4, 5, 4]
    assert sh.dedup([Within(model, model.graph) for model in models]) == [0, 0, 0, 3, 4, 5, 4]
    results = [run(model, {"x": np.zeros((2, 2, 2), np.float32)}) for model in models]
    assert results[0] == results[1] == results[2] != results[4] == results[6]


def test_an_empty_sparse_tensor_needs_no_indices():
    def holding(size, **indices):
        model, nothing = graph("z = Add(x, s)"), helper.make_tensor("s", 1, [0], [])
        model.graph.sparse_initializer.add(dims=[size], values=nothing, **indices)
        return model

    models = [holding(2), holding(2, indices=numpy_helper.from_array(np.int64([]))), holding(1)]
    assert classes(models) == [0, 0, 2]
    assert sh.dedup([model.graph.sparse_initializer[0] for model in models]) == [0, 0, 2]


@pytest.mark.parametrize("size", [2, 2000])
def test_a_segment_counts_with_its_place_in_the_whole(size):
    def holding(whole, begin, last):
        segment = None if begin is None else {"begin": begin, "end": begin + size}
        data = [0] * (size - 1) + [last]
        return with_weight(
            TensorProto(name="w", data_type=1, dims=[whole], segment=segment, float_data=data)
        )

    cases = [
        (size, None, 1),
        (size + 1, 0, 1),
        (size + 1, 1, 1),
        (size + 2, 1, 1),
        (size + 1, 0, 2),
    ]
    assert classes([holding(*case) for case in (*cases, cases[1])]) == [0, 1, 2, 3, 4, 1]


@pytest.mark.parametrize("size", [2, 2000])
def test_zeros_after_a_tensors_data_are_padding(size):
    def holding(**data):
        return with_weight(TensorProto(name="w", data_type=TensorProto.INT32, dims=[size], **data))

    raw, ones = np.ones(size, np.int32).tobytes(), [1] * size
    models = [
        holding(raw_data=raw),
        holding(raw_data=raw + bytes(5)),
        holding(int32_data=[*ones, 0]),
    ]
    assert classes(models) == [0, 0, 0]
    for model in holding(raw_data=raw + b"\0\1"), holding(int32_data=[*ones, 1]):
        with pytest.raises(TypeError, match=f"needs {4 * size} bytes .* cut its data to that size"):
            sh.fingerprint(model)


def test_the_last_of_an_external_key_counts_and_its_length_may_include_padding(tmp_path):
    path = stored_outside(tmp_path / "a", [1, 2])
    expected, model = onnx.load(path), load(path)
    for key, value in ("location", "other"), ("offset", "4"), ("length", "12"):
        model.proto.graph.initializer[0].external_data.add(key=key, value=value)
    path.write_bytes(model.proto.SerializeToString())
    path.with_name("other").write_bytes(np.float32([9, 1, 2, 0]).tobytes())
    onnx.checker.check_model(path)
    assert eq(model, expected)
    path.with_name("other").write_bytes(np.float32([9, 1, 2, 3]).tobytes())
    with pytest.raises(TypeError, match="needs 8 bytes but has 12"):
        sh.fingerprint(model)


def test_repeated_annotations_all_count():
    def annotated(*annotations):
        model = graph("z = Neg(x)")
        for names in annotations:
            pairs = [{"key": "SCALE_TENSOR", "value": name} for name in names]
            model.graph.quantization_annotation.add(
                tensor_name="z", quant_parameter_tensor_names=pairs
            )
        return model

    cases = [["x"], ["x", "x"], ["y"], ["x", "y"], ["y", "x"], ["cy"]]
    assert classes([annotated(*case) for case in cases]) == [0, 0, 2, 3, 4, 5]


def trained(step="d = Mul(h, rate) next = Sub(v, d)", bound="v", hidden="h"):
    weights = "<float[2] v = {1, 1}, float[2] w = {1, 1}, float[2] u = {1, 1}>"
    model = parse(f"{HEAD} {weights} {{ {hidden} = Neg(x) z = Sum({hidden}, v, w, u) }}")
    info = model.training_info.add(update_binding=[{"key": bound, "value": "next"}])
    text = f"a (float rate) => (float[2] next) {{ {step} }}"
    info.algorithm.CopyFrom(onnx.parser.parse_graph(text))
    return model


def test_training_counts_with_what_it_binds():
    models = [trained(), trained("e = Mul(k, rate) next = Sub(v, e)", hidden="k")]
    models += [
        trained(bound="w"),
        trained("d = Mul(z, rate) next = Sub(v, d)"),
        trained(),
        trained(),
    ]
    models[-2].training_info[0].initialization_binding.add(key="v", value="next")
    models[-1].ClearField("training_info")
    assert classes(models) == [0, 0, 2, 3, 4, 5]
    assert eq(*(Within(model, model.graph) for model in (models[0], models[-1])))


def test_a_trained_weight_stays_apart_and_training_follows_merges(tmp_path):
    onnx.save(trained("d = Div(u, rate) next = Sub(v, d)"), tmp_path / "m.onnx")
    model, report = deduplicate(load(tmp_path / "m.onnx"))
    save(model, tmp_path / "m.onnx")
    assert [(old.name, new.name) for old, new in report] == [("u", "w")]
    assert onnx.load(tmp_path / "m.onnx").training_info[0].algorithm.node[0].input == ["w", "rate"]


def with_default(body, made="n = Neg(p) m = Exp(p)", functions=""):
    default = f"t () => (float[2] r) {{ {body} }}"
    choice = "If(on) <then_branch: graph = @g, else_branch: graph = @g>"
    function = f"function f <g: graph = {default}> (p, on) => (q) {{ {made} q = {choice} }}"
    return graph("z = local.f(x, c)", function + functions)


def test_a_default_graph_counts_with_the_names_that_it_captures():
    models = [
        with_default("a = Abs(n) b = Exp(m) r = Sub(a, b)"),
        with_default("e = Exp(m) d = Abs(n) r = Sub(d, e)"),
        with_default("a = Abs(m) b = Exp(n) r = Sub(a, b)"),
        with_default("a = Abs(n) b = Exp(m) r = Sub(a, b)", "m = Neg(p) n = Exp(p)"),
    ]
    assert classes(models) == [0, 0, 2, 3]
    assert eq(models[0], ir.from_proto(models[0]))
    assert not deduplicate(with_default("r = Abs(m)", "n = Neg(p) m = Neg(p)")).report


def test_functions_that_differ_in_what_a_default_calls_stay_apart():
    leaves = "function j (p) => (q) { q = Neg(p) } function k (p) => (q) { q = Exp(p) }"
    model = with_default("r = local.j(p)", functions=leaves)
    model.functions.append(with_default("r = local.k(p)").functions[0])
    model.functions[-1].name = "other"
    assert not deduplicate(model).report


def test_a_gradient_that_takes_its_names_from_a_caller_makes_every_name_count():
    opsets = '"": 21, "local": 1, "ai.onnx.preview.training": 1'
    text = HEAD + '{{ z = local.f <of = "a"> (x) }} function f <of> (p) => (q) {{ {} = Exp(p) '
    text += '{} = Neg(p) q = ai.onnx.preview.training.Gradient <xs = ["p"], y: string = @of> (p) }}'
    assert classes([parse(text.format(*names), opsets) for names in ("ab", "ba", "ab")]) == [
        0,
        1,
        0,
    ]


def declaring(model, name, element, place=lambda model: model.graph):
    model = copied(model)
    place(model).value_info.append(helper.make_tensor_value_info(name, element, [2]))
    return model


@pytest.mark.parametrize(
    ("operator", "opset", "counts"),
    [
        ("Plugin", 21, True),
        ("ai.onnx.ml.Plugin", 21, True),
        ("Gelu", 19, True),
        ("Gelu", 20, False),
        ("local.outer", 21, True),
        ("local.plain", 21, False),
    ],
)
def test_a_type_counts_where_only_its_declaration_tells_it(operator, opset, counts):
    functions = """function outer (p) => (q) { q = local.inner(p) }
        function inner (p) => (q) { q = custom.Op(p) }
        function plain (p) => (q) { t = custom.Op(p) q = Cast <to = 1> (t) }"""
    text = f"{HEAD} {{ a = {operator}(x) z = Cast <to = 1> (a) }} {functions}"
    plain = parse(text, f'"": {opset}, "ai.onnx.ml": 1, "local": 1, "custom": 1')
    models = [plain, declaring(plain, "a", 1), declaring(plain, "a", 3)]
    assert classes(models, is_valid=False) == ([0, 1, 2] if counts else [0, 0, 0])
    assert all(eq(model, ir.from_proto(model)) for model in models)


@pytest.mark.parametrize(("version", "expected"), [(9, [0, 1, 2]), (10, [0, 0, 0])])
def test_an_older_model_declares_a_functions_types_in_its_graph(version, expected):
    plain = graph("z = local.f(x)", "function f (p) => (q) { t = custom.Op(p) q = Abs(t) }")
    plain.ir_version = version
    models = [plain, *(declaring(plain, "local::f/t", element) for element in (1, 3))]
    assert classes(models) == expected
    assert all(eq(model, ir.from_proto(model)) for model in models)


@pytest.mark.parametrize(
    ("op_type", "is_pure"), [("Neg", True), ("Bernoulli", False), ("If", False)]
)
def test_a_later_operator_is_pure_only_if_onnx_says_so(monkeypatch, op_type, is_pure):
    monkeypatch.delitem(_SINCE, ("", op_type))
    assert listing.__wrapped__("", op_type, 21) == (False, is_pure)


def test_the_table_of_operators_agrees_with_onnx():
    since, graphs = {}, set()
    for schema in onnx.defs.get_all_schemas_with_history():
        key = schema.domain, schema.name
        since[key] = min(since.get(key, schema.since_version), schema.since_version)
        if key in _SINCE:
            graphs |= {n for n, each in schema.attributes.items() if "GRAPH" in each.type.name}
    assert _SINCE.items() <= since.items()
    assert graphs == {"body", "else_branch", "prob_mod", "score_mod", "then_branch"}
    impure = {
        name for (domain, name), opset in _SINCE.items() if not listing(domain, name, opset)[1]
    }
    assert impure == {"Bernoulli", "Multinomial", *(name for _, name in since if "Random" in name)}
