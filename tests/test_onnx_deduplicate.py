"""What `deduplicate` merges and what it must not, and how `save` keeps files whole."""

import os
import random

import numpy as np
import onnx
import onnx_ir as ir
import pytest
import structhash as sh
from onnx_runs import interface, parse, run
from onnx_variants import all_graphs, copied
from structhash.adapters.onnx import DeduplicatePass, Item, deduplicate, load, save
from structhash.adapters.onnx._protos import Protos

HEAD = "g (float[2] x, bool c) => (float[2] z)"
INPUTS = [{"x": np.float32([1.5, -2]), "c": np.array(c)} for c in (True, False)]


def merged(model, runs=True):
    """The model after `deduplicate`, which must do the same to both of its forms."""
    result, objects = deduplicate(copied(model)).module, ir.from_proto(copied(model))
    is_modified = DeduplicatePass()(objects).modified
    assert is_modified == (result != model)
    sh.assert_structural_equal(result, ir.to_proto(objects))
    for node in objects.graph.all_nodes():
        assert all(user.graph is not None for value in node.outputs for user in value.consumers())
    assert interface(result) == interface(model)
    assert not deduplicate(copied(result)).report
    if runs:
        onnx.checker.check_model(result, full_check=True)
        assert [run(result, each) for each in INPUTS] == [run(model, each) for each in INPUTS]
    return result


def operators(model):
    return [node.op_type for graph in all_graphs(model) for node in graph.node]


def twice(expression, before="", functions=""):
    body = f"{before} a = {expression} b = {expression} z = Sub(a, b)"
    return parse(f"{HEAD} {{ {body} }} {functions}")


def branch(body):
    return f"If(c) <then_branch = t () => (float[2] r) {{ {body} }}, else_branch = e () => (float[2] s) {{ s = Abs(x) }}>"  # noqa: E501


DRAWS = "function f (p) => (q) { q = local.h(p) } function h (p) => (q) { q = Bernoulli(p) }"
FLAG = "t = Constant <value = bool {%d}> ()"


@pytest.mark.parametrize(
    "model",
    [
        twice("Bernoulli(x)"),
        twice("RandomNormalLike <seed = 1.0> (x)"),
        twice("RandomUniform <shape = [2]> ()"),
        twice("Multinomial(x)"),
        twice('Dropout(x, "", c)'),
        twice('Dropout(x, "", t)', FLAG % 1),
        twice("local.f(x)", functions=DRAWS),
        twice("local.d(x, c)", functions='function d (p, m) => (q) { q = Dropout(p, "", m) }'),
        twice(branch("r = RandomUniformLike(x)")),
        twice(branch("r = local.f(x)"), functions=DRAWS),
        twice("custom.Op(x)"),
        twice("NoSuchOperator(x)"),
        twice(branch("r = custom.Op(x)")),
        parse(f"{HEAD} {{ a = Neg(x) b = Neg(x) z = Sub(a, b) }}", '"": 9999'),
        parse(f"{HEAD} {{ a = Dropout(x) b = Dropout(x) z = Sub(a, b) }}", '"": 10'),
        parse(f"{HEAD} {{ a = Gelu(x) b = custom.Gelu(x) z = Sub(a, b) }}"),
        parse(f"{HEAD} {{ a = Elu <alpha = 0.0> (x) b = Elu <alpha = -0.0> (x) z = Sub(a, b) }}"),
        parse(f"{HEAD} <float[1] a = {{0.0}}, float[1] b = {{-0.0}}> {{ z = Sum(x, a, b) }}"),
        parse(f"{HEAD} <float[1] a = {{0}}, int32[1] b = {{0}}, float d = {{0}}> {{ z = Neg(x) }}"),
        parse(f'{HEAD} {{ a, i, "" = Unique(x) b, "", j = Unique(x) z = Sub(a, b) }}'),
        parse(f'{HEAD} {{ a = Clip(x, x) b = Clip(x, "", x) z = Sub(a, b) }}'),
        parse("g (float a = {1}, float b = {1}) => (float z) <float d = {1}> { z = Sum(a, b, d) }"),
        parse("g () => (float a, float b) <float a = {1}, float b = {1}> { }"),
        parse(f"{HEAD} {{ a = Neg(x) z = custom.Op <g = t () => (float r) {{ b = Neg(x) r = Abs(b) }}> (a) }}"),  # noqa: E501
    ],
)  # fmt: skip
def test_these_never_merge(model):
    assert merged(model, runs=False) == model


@pytest.mark.parametrize("stated", [": graph", ": int", ""])
def test_a_graph_that_a_caller_gives_may_be_random(stated):
    choice = f"If(m) <then_branch {stated} = @g, else_branch {stated} = @g>"
    function = f"function f <g> (m) => (q) {{ a = {choice} b = {choice} q = Sub(a, b) }}"
    model = twice("local.f(c)", functions=function)
    assert not deduplicate(model).report


@pytest.mark.parametrize(
    ("model", "left"),
    [
        (twice("Neg(x)"), "Neg Sub"),
        (twice("Dropout(x)"), "Dropout Sub"),
        (twice('Dropout(x, "", t)', FLAG % 0), "Constant Dropout Sub"),
        (twice(branch("r = Neg(x)")), "If Sub Neg Abs"),
        (twice(branch("u = Neg(x) r = Exp(u)"), "n = Neg(x)"), "Neg If Sub Exp Abs"),
        (twice(branch("r = Neg(x)"), "n = Neg(x)"), "Neg If Sub Identity Abs"),
        (twice("local.f(x)", functions="function f (p) => (q) { q = Neg(p) }"), "f Sub Neg"),
        (parse(f"{HEAD} {{ a = Neg(x) b = Exp(a) z = Neg(x) }}"), "Neg Exp"),
        (parse(f"{HEAD} <float w = {{2}}> {{ k = Constant <value = float {{2}}> () z = Sum(x, w, k) }}"), "Sum"),  # noqa: E501
        (parse("g (float[2] x, bool c) => (float[2] y, float[2] z) { y = Neg(x) z = Neg(x) }"), "Neg Identity"),  # noqa: E501
    ],
)  # fmt: skip
def test_these_merge(model, left):
    assert operators(merged(model)) == left.split()


def test_functions_merge_with_their_callers_and_calls():
    model = parse(
        f"""{HEAD} {{ a = local.f(x) b = local.g(x) d = local.k(x) z = Sum(a, b, d) }}
        function f (p) => (q) {{ u = local.h(p) v = Exp(p) q = Sub(u, v) }}
        function g (i) => (o) {{ m = Exp(i) n = local.j(i) o = Sub(n, m) }}
        function h (p) => (q) {{ u = Neg(p) q = Mul(u, u) }}
        function j (p) => (q) {{ u = Neg(p) v = Neg(p) q = Mul(u, v) }}
        function k (p) => (q) {{ u = local.h(p) v = Exp(p) q = Sub(v, u) }}"""
    )
    result = merged(model)
    assert [function.name for function in result.functions] == ["f", "h", "k"]
    assert [node.op_type for node in result.graph.node] == ["f", "k", "Sum"]


def test_functions_that_draw_merge_but_their_calls_do_not():
    twin = "function j (p) => (q) { q = Bernoulli(p) }"
    model = parse(f"{HEAD} {{ a = local.h(x) b = local.j(x) z = Sub(a, b) }} {DRAWS} {twin}")
    assert operators(merged(model, runs=False)) == ["h", "h", "Sub", "h", "Bernoulli"]


def test_merges_climb_a_long_chain_of_calls_in_one_reading(monkeypatch):
    functions = "function f0 (p) => (q) { q = Neg(p) } function g0 (p) => (q) { q = Neg(p) }"
    for n in range(50):
        functions += f"""function f{n + 1} (p) => (q) {{ u = local.f{n}(p) q = Add(u, u) }}
        function g{n + 1} (p) => (q) {{ u = local.f{n}(p) v = local.g{n}(p) q = Add(u, v) }}"""
    model, read, readings = parse(f"{HEAD} {{ z = local.g50(x) }} {functions}"), Protos.parts, []
    monkeypatch.setattr(Protos, "parts", lambda *given: readings.append(1) or read(*given))
    deduplicate(model)
    assert [function.name for function in model.functions] == [f"f{n}" for n in range(51)]
    assert model.graph.node[0].op_type == "f50" and len(readings) <= 2 * 102 + 1


def test_overloads_merge_by_their_bodies():
    functions = [f"function f (p) => (q) {{ q = {body}(p) }}" for body in ("Neg", "Exp", "Neg")]
    calls = "a = local.f(x) b = local.f(x) d = local.f(x) z = Sum(a, b, d)"
    model = parse(f"{HEAD} {{ {calls} }} {' '.join(functions)}")
    for number, overload in enumerate(["u", "v", ""]):
        model.functions[number].overload = model.graph.node[number].overload = overload
    assert operators(merged(model)) == ["f", "f", "Sum", "Neg", "Exp"]


NORMALIZE = "y, m2, v2 = BatchNormalization <training_mode = 1> (x, one, zero, m, v)"


@pytest.mark.parametrize(
    ("body", "functions"),
    [
        (f"m = Identity(m0) v = Identity(v0) {NORMALIZE}", ""),
        (NORMALIZE.replace("m, v)", "m0, v0)"), ""),
        (
            "y = local.f(x, one, zero, m0, v0)",
            f"function f (x, one, zero, m, v) => (y) {{ {NORMALIZE} }}",
        ),
    ],
)
def test_statistics_that_training_overwrites_stay_apart(body, functions):
    stored = {"one": 1, "zero": 0, "m0": 0, "v0": 1, "a": 5, "b": 5}
    weights = ", ".join(f"float[1] {name} = {{{value}}}" for name, value in stored.items())
    model = parse(
        f"g (float[2] x, bool c) => (float[2] z) <{weights}> "
        f"{{ {body} z = Sum(y, zero, one, a, b) }} {functions}"
    )
    kept = [each.name for each in merged(model).graph.initializer]
    assert kept == ["one", "zero", "m0", "v0", "a"]


def test_an_output_that_a_runtime_cannot_copy_keeps_its_node():
    quantize = "QuantizeLinear <output_dtype = 22> (x, s)"
    head = "g (float[2] x, float s) => (int4[2] y, int4[2] z)"
    assert not deduplicate(parse(f"{head} {{ y = {quantize} z = {quantize} }}")).report


def test_a_new_identity_merges_with_one_that_was_there():
    head = "g (float[2] x, bool c) => (float[2] y, float[2] z, float[2] e)"
    model = parse(f"{head} {{ y = Neg(x) i = Identity(y) e = Exp(i) z = Neg(x) }}")
    assert operators(merged(model)) == ["Neg", "Identity", "Exp"]


def test_a_subgraph_that_two_nodes_hold_is_refused_before_any_edit():
    model = ir.from_proto(twice(branch("r = Neg(x)")))
    first, second, _ = model.graph
    second.attributes["then_branch"] = first.attributes["then_branch"]
    before = ir.to_proto(model)
    with pytest.raises(TypeError, match="'t' is a view or is in two places"):
        deduplicate(model)
    assert ir.to_proto(model) == before


def test_a_name_that_a_subgraph_hides_is_not_used_there():
    loop = """Loop(n, "", x) <body = l (int64 i, bool go, float[2] a) => (bool on, float[2] r) {
        on = Identity(go) r = Add(a, b) }>"""
    model = parse(f"{HEAD} <int64 n = {{3}}> {{ a = Neg(x) b = Neg(x) z = {loop} }}")
    assert merged(model) == model
    model = parse(f"{HEAD} {{ a = Neg(x) b = {branch('z = Exp(a) r = Neg(z)')} z = Neg(x) }}")
    result = merged(model, runs=False)  # onnxruntime refuses the input, which the checker allows.
    onnx.checker.check_model(result)
    assert operators(result)[:3] == ["Neg", "If", "Identity"]


def test_the_report_names_what_went():
    model = parse(
        f"{HEAD} <float[2] v = {{1, 2}}, float[2] w = {{1, 2}}, float[2] u = {{1, 2}}> "
        "{ a = Add(x, v) b = Add(x, w) z = Sum(a, b, u) }"
    )
    model.graph.quantization_annotation.add(tensor_name="u")
    assert list(deduplicate(model).report) == [
        (Item("weight", "w"), Item("weight", "v")),
        (Item("node", "b"), Item("node", "a")),
    ]


def test_large_weights_that_differ_anywhere_stay():
    model, base = parse(f"{HEAD} {{ z = Neg(x) }}"), np.zeros(5000, np.float32)
    for number, place in enumerate([0, 1, 2500, 4999, 1]):
        weight = base.copy()
        weight[place] = -0.0
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, f"w{number}"))
    assert [(old.name, new.name) for old, new in deduplicate(model).report] == [("w4", "w1")]


CONTAINERS = [
    ("SequenceConstruct", "ConcatFromSequence <axis = 0>"),
    ("Optional", "OptionalGetElement"),
]


def random_body(rng, visible, depth, fresh, calls):
    lines, own = [], []
    for _ in range(rng.randint(1, 6)):
        near = (visible + own)[: rng.choice([2, 99])]
        a, b, kind = rng.choice(near), rng.choice(near), rng.random()
        if kind < 0.25 and depth < 2:
            arms = []
            seed = rng.randrange(3)
            for arm in "then", "else":
                text, made = random_body(
                    random.Random(seed + len(arms)), near, depth + 1, fresh, calls
                )
                arms.append(f"{arm}_branch = b () => (float[2] {made[-1]}) {{ {text} }}")
            value = f"If(c) <{', '.join(arms)}>"
        elif kind < 0.35 and depth < 2:
            value, more = random_loop(rng, near, depth, fresh, calls)
            own += more
            lines.append(f"{', '.join(more)} = {value}")
            continue
        elif kind < 0.45:
            value = f"Constant <value = float[2] {{1, {rng.randrange(2)}}}> ()"
        elif kind < 0.6 and calls:
            value = f"local.f{rng.randrange(calls)} <k = {rng.randrange(2)}.0> ({a}, c)"
        elif kind < 0.7:
            pack, unpack = rng.choice(CONTAINERS)
            lines.append(f"s{(number := next(fresh))} = {pack}({a})")
            value = f"{unpack}(s{number})"
        elif kind < 0.75 and "p" in visible:
            value = f"LeakyRelu <alpha: float = @k> ({a})"
        else:
            value = rng.choice([f"Neg({a})", f"Identity({a})", f"Sub({a}, {b})"])
        own.append(f"v{next(fresh)}")
        lines.append(f"{own[-1]} = {value}")
    return "\n".join(lines), own


def random_loop(rng, near, depth, fresh, calls):
    """A Loop or a Scan that carries two values, and its outputs."""
    i, go, on, a, b, *outputs = (f"v{next(fresh)}" for _ in range(7))
    text, made = random_body(
        random.Random(rng.randrange(5)), [a, b, *near], depth + 1, fresh, calls
    )
    last = f"v{next(fresh)}"
    text += f" {last} = Neg({a})"
    carried, results = f"float[2] {a}, float[2] {b}", f"float[2] {made[-1]}, float[2] {last}"
    if rng.random() < 0.5:
        body = f"b ({carried}, float {i}) => ({results}) {{ {text} }}"
        return (
            f"Scan <num_scan_inputs = 1, body = {body}> ({near[0]}, {near[-1]}, {near[0]})",
            outputs,
        )
    text += f" {on} = Less({i}, {last}_n)"
    head = f"(int64 {i}, bool {go}, {carried}) => (bool {on}, {results})"
    body = f"b {head} {{ {last}_n = Constant <value = int64 {{2}}> () {text} }}"
    return f'Loop <body = {body}> ("", c, {near[0]}, {near[-1]})', outputs


def test_random_models_compute_the_same():
    removed = 0
    for seed in range(150):
        rng, fresh, functions = random.Random(seed), iter(range(1 << 20)), ""
        for number in range(3):
            text, made = random_body(random.Random(rng.randrange(4)), ["p"], 1, fresh, number // 2)
            functions += f"function f{number} <k> (p, c) => ({made[-1]}) {{ {text} }}"
        text, made = random_body(rng, ["x", "w", "u"], 0, fresh, 3)
        outputs = ", ".join(f"float[2] {v}" for v in rng.sample(made, rng.randint(1, len(made))))
        weights = "<float[2] w = {1, 1}, float[2] u = {1, 1}>"
        model = parse(f"g (float[2] x, bool c) => ({outputs}) {weights} {{ {text} }} {functions}")
        removed += len(operators(model)) - len(operators(merged(model)))
    assert removed > 500


def write(path, values=(1, 2, 1), location="weights.bin"):
    model = parse(f"{HEAD} {{ z = Sum(x, w0, w1, w2) }}")
    for number, value in enumerate(values):
        weight = np.full(2, value, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, f"w{number}"))
    onnx.save(model, path, save_as_external_data=True, location=location, size_threshold=0)
    return path


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_unloaded_or_missing_weights_never_merge(tmp_path):
    path = write(tmp_path / "m.onnx")
    unloaded = onnx.load(path, load_external_data=False)
    (tmp_path / "weights.bin").unlink()
    for model in unloaded, load(path), ir.load(path):
        with pytest.raises(TypeError, match="external data of the tensor 'w0'"):
            deduplicate(model)
    assert unloaded.SerializeToString() == path.read_bytes()


def test_saving_changes_and_removes_no_file_but_the_model(tmp_path):
    source, target = write(tmp_path / "in.onnx"), tmp_path / "out.onnx"
    expected = run(source, INPUTS[0])
    for number, given in enumerate([source, source, target]):
        before, model = contents(tmp_path), deduplicate(load(given)).module
        before.pop(target.name, None)
        written = [file.name for file in save(model, target)]
        assert written == ["out.onnx", f"out.onnx.{number}.data".replace(".0", "")]
        assert {k: v for k, v in contents(tmp_path).items() if k not in written} == before
        assert run(target, INPUTS[0]) == expected and sh.structural_equal(model, load(target))
    with pytest.raises(ValueError, match="holds the model's external data"):
        save(load(source), tmp_path / "weights.bin")


def test_new_data_does_not_take_the_name_that_the_earlier_model_misses(tmp_path):
    target = write(tmp_path / "out.onnx", location="out.onnx.data")
    (tmp_path / "out.onnx.data").unlink()
    assert save(load(write(tmp_path / "in.onnx")), target)[1].name == "out.onnx.1.data"


def test_the_data_of_a_private_model_is_private(tmp_path):
    path = write(tmp_path / "m.onnx")
    path.chmod(0o600)
    assert [file.stat().st_mode & 0o777 for file in save(load(path), path)] == [0o600, 0o600]


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("step", ["progress", "fsync", "second fsync", "replace", "replaced"])
def test_an_interrupted_save_leaves_every_file_whole(tmp_path, monkeypatch, step, in_place):
    source = write(tmp_path / "in.onnx", location="in.onnx.data")
    target = source if in_place else write(tmp_path / "out.onnx", (7, 8, 9), "out.onnx.data")
    before, expected, model = contents(tmp_path), run(source, INPUTS[0]), load(source)
    replace, syncs = os.replace, []

    def interrupt(*arguments):
        syncs.append(step)
        if step == "replaced":
            replace(*arguments)
        if step != "second fsync" or len(syncs) == 2:
            raise KeyboardInterrupt

    if step != "progress":
        monkeypatch.setattr(os, "fsync" if "fsync" in step else "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save(deduplicate(model).module, target, interrupt if step == "progress" else None)
    if step == "replaced":
        assert run(target, INPUTS[0]) == run(source, INPUTS[0]) == expected
    else:
        assert contents(tmp_path) == before
        assert sh.structural_equal(model, deduplicate(load(source)).module)
