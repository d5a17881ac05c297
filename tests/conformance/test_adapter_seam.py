"""`structhash.adapter`, as someone else's compiler uses it."""

import dataclasses
import os
import random
import re
import textwrap
from pathlib import Path

import pytest
import structhash as sh
from checks import assert_differ, assert_never_merged, assert_refused, assert_same, run_python
from lang import Nodes
from packages import install, install_toy
from structhash import adapter, passes, testing
from structhash.ir import ssa

PROGRAM = """
func f private a; b = add a a; return b; end
func g private x; y = add x x; return y; end
func main a b
  c = add a b; d = add b a; e = load; store d; h = load
  repeat a; i = add a b; store i; end
  j = random; k = random; l = call f j; m = call g k; n = sub l m; return n
end
"""


def test_a_mismatch_speaks_the_compilers_language(toyir):
    a, b = toyir.parse(PROGRAM), toyir.parse(PROGRAM.replace("i = add a b", "i = add a c"))
    for hold in lambda x: x, lambda x: {"<translation>": [x]}, Nodes.Op, sh.StructuralKey:
        mismatch = sh.first_mismatch(hold(a), hold(b))
        assert mismatch.reason == "`i = add a b` on line 16 is not `i = add a c` on line 16"
        assert mismatch.right is b.functions[2].body[5].body[0]
    # Under an option, what a node holds is compared as a copy.
    assert sh.first_mismatch(Nodes.Op(a), Nodes.Op(b), ignore={"name"}).left.name == "i"
    assert sh.first_mismatch(a, b).path.startswith("<translation>.definitions[2].body.")


def test_what_an_adapter_refuses_is_refused_with_its_place(toyir):
    text = "func f; halt; end"
    assert_refused(lambda: [toyir.parse(text)], TypeError, "[0]", "line 2 has the unknown")
    # The adapter has not seen what a subclass adds.
    assert_refused(type("Derived", (toyir.Module,), {}), TypeError, "cannot read")


def test_passes_hand_the_adapter_edits(toyir):
    module = toyir.parse(PROGRAM)
    result, report = passes.cse(module)
    assert result is module
    assert [(old.name, new.name) for old, new in report] == [("d", "c"), ("i", "c")]
    _, report = passes.dedup_functions(module)
    assert [(old.name, new.name) for old, new in report] == [("g", "f")]
    assert "func g" not in str(module) and "m = call f k" in str(module)
    testing.check_passes(toyir.parse(PROGRAM))
    with pytest.raises(TypeError, match="takes a Module, Function or Region"):
        passes.fold_splats(module)


def random_program(rng):
    def block(values, callees, depth):
        lines = []
        for _ in range(rng.randint(1, 8 if callees else 2)):
            name, (a, b) = f"v{len(values)}", rng.choices(values[:3], k=2)
            forms = [f"add {a} {b}", f"sub {a} {b}", "const 1", "load", "random"]
            forms += [f"call {callee} {a}" for callee in callees]
            lines += [f"{name} = {rng.choice(forms)}", *[f"store {name}"] * (rng.random() < 0.3)]
            values.append(name)
            if depth and rng.random() < 0.2:
                lines += [f"repeat {a}", *block([*values], callees, depth - 1), "end"]
        return lines

    lines, callees = [], [f"f{number}" for number in range(8)]
    for name in *callees, "main":
        values, is_main = ["a"], name == "main"
        lines += [f"func {name} {'' if is_main else 'private'} a"]
        lines += [*block(values, callees * is_main, 2 * is_main), f"return {values[-1]}", "end"]
    return "\n".join(lines)


def test_the_passes_keep_what_random_programs_do(toyir):
    rng, counts = random.Random(0), {passes.dedup_functions: 0, passes.cse: 0}
    for _ in range(60):
        module = toyir.parse(random_program(rng))
        expected = toyir.run(module, "main", 5)
        for run in counts:
            counts[run] += len(run(module).report)
            assert toyir.run(module, "main", 5) == expected
    assert min(counts.values()) > 10


def new_adapter(cls=None, **methods):
    cls = cls or dataclasses.make_dataclass("Box", ["value", "note"])
    methods = {"classes": (cls,), "translate": lambda _, box, link: box.value, **methods}
    return cls, type("Boxes", (adapter.Adapter,), methods)


def test_an_installed_adapter_comes_before_the_default_reading_and_after_register():
    box, boxes = new_adapter()
    held = sh.StructuralKey(box(1, "a"))
    with pytest.raises(ValueError, match="before use"):
        adapter.install(boxes)
    del held
    assert adapter.install(boxes) is boxes
    assert_same(box(1, "a"), box(1, "b"))
    assert_differ(box(1, "a"), 1)
    other, others = new_adapter()
    adapter.install(others)
    assert_never_merged(box(1, "a"), other(1, "a"))
    sh.register(box)
    assert_differ(box(1, "a"), box(1, "b"))


def test_roles_cannot_change_while_a_translation_is_held():
    box, boxes = new_adapter()
    adapter.install(boxes)
    table = sh.DedupSet([box(1, "a")])
    with pytest.raises(ValueError, match="before use"):
        sh.register(box)
    with pytest.raises(ValueError, match="before use"):
        adapter.install(new_adapter(box)[1])
    assert box(1, "b") in table


def repeating(link):
    first, second = (
        ssa.Operation("one", results=[ssa.Value("i8")], effects=ssa.PURE) for _ in "ab"
    )
    return ssa.Region([ssa.Block([], link(first, second))])


@pytest.mark.parametrize(
    ("link_both", "merge", "message"),
    [
        (lambda link, a, b: [link(a, 1), link(b, 2)], None, "Boxes has no merge_operations"),
        (lambda link, a, b: [link(a, 1), link(b, 2)], lambda *_: None, "must return the root"),
        (lambda link, a, b: [link(a, 1), b], pytest.fail, r"link\(\) for the Operation 'one'"),
        (lambda link, a, b: [link(a, 1), link(a, 2)], pytest.fail, "linked to two objects"),
        (lambda link, a, b: [link(1, a), b], pytest.fail, "a node and then your own object"),
    ],
)
def test_an_adapters_mistake_in_a_pass_is_named(link_both, merge, message):
    box, boxes = new_adapter(
        translate=lambda _, box, link: repeating(lambda a, b: link_both(link, a, b)),
        **({"merge_operations": merge} if merge else {}),
    )
    adapter.install(boxes)
    with pytest.raises((TypeError, ValueError), match=message):
        passes.cse(box(1, 2))


def test_an_explanation_cannot_turn_a_mismatch_into_none():
    box, boxes = new_adapter(explain=lambda *_: None)
    adapter.install(boxes)
    with pytest.raises(TypeError, match="must return a Mismatch"):
        sh.assert_structural_equal(box(1, 0), box(2, 0))


def test_locating_stops_where_the_sides_may_be_in_other_orders():
    @sh.node
    class Add:
        terms: tuple = sh.field(commutative=True)

    def translate(_, box, link):
        return link(Add([link(Nodes.Op(n, box.note), n) for n in box.value]), "sum")

    def explain(self, mismatch, around):
        return dataclasses.replace(mismatch, reason=self.locate(mismatch, around)[1:])

    box, boxes = new_adapter(translate=translate, explain=explain)
    adapter.install(boxes)
    assert sh.first_mismatch(box("ab", 0), box("ca", 0), commutative=True).reason == [("sum",) * 2]


@pytest.mark.parametrize(
    "wrong", [int, new_adapter(classes=())[1], new_adapter(classes=dict)[1], new_adapter(dict)[1]]
)
def test_only_an_adapter_of_ones_own_classes_can_be_installed(wrong):
    with pytest.raises(TypeError, match=r"subclass of|classes must list|is fixed"):
        adapter.install(wrong)


def run_with(site, source):
    path = os.pathsep.join([str(site), *filter(None, [os.environ.get("PYTHONPATH")])])
    return run_python(textwrap.dedent(source), PYTHONPATH=path)


def test_a_plug_in_is_loaded_only_for_a_class_that_needs_it(tmp_path):
    install_toy(tmp_path)
    install(tmp_path, "other", "other = no_such_module:Adapter")
    source = """
        import dataclasses, sys, structhash as sh, toyir
        sh.structural_hash([dataclasses.make_dataclass("Point", ["x"])(1), 1j])
        assert not {"toyir_structhash", "importlib.metadata"} & set(sys.modules)
        print(sh.fingerprint(toyir.parse("func f a; return a; end")).hex())
        assert "toyir_structhash" in sys.modules
    """
    eager = """
        import structhash as sh, toyir, toyir_structhash
        sh.adapter.install(toyir_structhash.Toy)
        print(sh.fingerprint(toyir.parse("func f b; return b; end")).hex())
    """
    assert run_with(tmp_path, source) == run_with(tmp_path, eager)


IR = """
import dataclasses
class Graph: pass
@dataclasses.dataclass
class Leaf: value: int
"""
PLUG_IN = """
import dataclasses, structhash as sh, {package} as ir
from structhash.adapter import Adapter
@dataclasses.dataclass
class Helper: note: object
sh.register(Helper, ignore="note")
class First(Adapter):
    classes = (ir.Graph,)
    def translate(self, root, link): return Helper(root)
class Second(First): pass
class Greedy(First): classes = (ir.Graph, ir.Leaf)
"""
BROKEN = {
    "missing": (["nowhere:First"], "", r"`missing = nowhere:First` of missing is broken: Module"),
    "raising": (["{}:First"], "1 / 0", "is broken: ZeroDivisionError"),
    "misnamed": (["{}:Helper"], "", "expected a subclass of structhash.adapter.Adapter"),
    "greedy": (["{}:Greedy"], "", "greedy.Leaf can be read without it"),
    "meddling": (["{}:First"], "sh.register(ir.Leaf, ignore='value')", "may not change how Leaf"),
    "rivalling": (["{}:First", "{}:Second"], "", r"First and \S+Second each read rivalling.Graph"),
}


def with_plug_in(site, monkeypatch, package, targets, extra=""):
    points = "\n".join(f"{package} = {target.format(f'{package}_plug')}" for target in targets)
    modules = {package: IR, f"{package}_plug": PLUG_IN.format(package=package) + extra}
    install(site, package, points, **modules)
    monkeypatch.syspath_prepend(site)
    return __import__(package)


@pytest.mark.parametrize("package", BROKEN)
def test_a_broken_plug_in_is_named_each_time_and_harms_nothing_else(package, tmp_path, monkeypatch):
    targets, extra, message = BROKEN[package]
    ir = with_plug_in(tmp_path, monkeypatch, package, targets, extra)
    for _ in range(2):
        with pytest.raises(ImportError, match=message):
            sh.structural_hash([ir.Graph()])
        assert_differ(ir.Leaf(1), ir.Leaf(2))


def test_a_plug_in_may_register_its_own_classes_and_gives_way_to_the_user(tmp_path, monkeypatch):
    ir = with_plug_in(tmp_path, monkeypatch, "sound", ["{}:First"])
    a, b = ir.Graph(), ir.Graph()
    a.note = 1
    assert_same(a, b)
    sh.register(ir.Graph)
    assert_differ(a, b)


def test_nothing_generic_names_a_compiler():
    package = Path(sh.__file__).parent
    for path in *package.glob("*.py"), *package.glob("passes/*.py"):
        assert not re.search("tvm|mlir|xdsl|onnx", path.read_text("utf-8"), re.IGNORECASE), path
