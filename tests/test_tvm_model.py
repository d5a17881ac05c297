"""Each part of tvm-ffi's object model, against tvm-ffi's own answers."""

import collections
import ctypes
import gc
import itertools
import random
import subprocess
import sys
import threading
import tomllib
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import structhash as sh
import tvm
import tvm_ffi
import tvm_programs as programs
from structhash import _core
from structhash.adapters import tvm as ours
from structhash.adapters.tvm import _types
from tvm_ffi import Array, Dict, List, Map
from tvm_language import (
    OPTIONS,
    Constant,
    Draw,
    Incomparable,
    Pair,
    Pattern,
    Simple,
    Token,
    Var,
    assert_agrees,
    tensor,
)
from tvm_mutations import objects

Point = collections.namedtuple("Point", "x y")


def leaves():
    big = {f"key {index}": index for index in range(40)}
    constant = (1, 1.0, True, tvm_ffi.dtype("int8"), None)
    others = (1 << 40, -1.0, False, tvm_ffi.dtype("int8x4"), 0)
    return [
        *(None, False, True, 0, 1, -1, 1 << 40, 1 << 80, -(1 << 80), 1 << 63, 0.0, -0.0, 1.0),
        *("", "a", "a\0", "seven..", "eight...", b"", b"a", b"eight...", "int8"),
        *(tvm_ffi.dtype(name) for name in ("int8", "uint8", "int8x4")),
        *(tvm_ffi.device(name) for name in ("cpu:0", "cpu:1", "cuda:0")),
        *(ctypes.c_void_p(address) for address in (2, 3)),
        *(make(items) for make in (Array, List, tvm_ffi.Shape) for items in ((), (1,), (1, 2))),
        *(make(items) for make in (Map, Dict) for items in ({}, {1: 2}, {True: 2}, {"a": 2}, big)),
        *(Map({**big, key: 0}) for key in ("key 39", 1 << 80, b"key 0")),
        *(tensor(values) for values in (1, [1], [[1]], [2], [], [0.0], [-0.0])),
        *(tensor([1], dtype) for dtype in ("int8", "uint8", "bool", "float64")),
        Constant(*constant),
        *(Constant(*constant[:at], others[at], *constant[at + 1 :]) for at in range(5)),
        *(tvm.ir.Op.get(name) for name in ("relax.add", "relax.exp")),
        *(tvm.target.Target(name) for name in ("llvm", "c")),
    ]


def test_each_leaf_and_container_equals_only_its_own_copy():
    for (i, a), (j, b) in itertools.product(enumerate(leaves()), enumerate(leaves())):
        assert assert_agrees(a, b) is (i == j), (a, b)
    assert len(set(map(ours.structural_hash, leaves()))) == len(leaves())


def test_python_values_are_converted_as_tvm_converts_them():
    big = {str(index): [index] for index in range(40)}
    for a, b in (
        ([1, (2, 3)], Array([1, [2, 3]])),
        (big, Map(dict(reversed(big.items())))),
        (collections.OrderedDict(a=[Point(1, [2])]), {"a": [[1, [2]]]}),
        ([[tvm_ffi.Shape([1])]], Array([Array([tvm_ffi.Shape([1])])])),
        (np.dtype("int8"), tvm_ffi.dtype("int8")),
        (np.ones(2, "float32"), tensor([1, 1])),
    ):
        assert assert_agrees(a, b)
    assert ours.structural_equal(lhs=Var(), rhs=Var(), map_free_vars=1)


@pytest.mark.parametrize("code", [*"?bBhHiIlLqQefdFD", "bfloat16", "float8_e4m3fn"])
def test_a_numpy_scalar_is_a_tensor_as_it_is_to_tvm(code):
    make = np.dtype(code).type
    assert assert_agrees(make(1), np.array(1, code))
    for other in (make(0), 1, 1.0, True, np.array([1], code)):
        assert not assert_agrees(make(1), other)
        assert not assert_agrees({"k": [make(1)]}, {"k": [other]})


@pytest.mark.parametrize("code", [*"gGSUV", "M8[s]", "m8[s]", "int4"])
def test_a_numpy_scalar_that_tvm_cannot_convert_raises_as_it_does(code):
    value = np.zeros(1, code)[0]
    for module in (tvm_ffi, ours):
        with pytest.raises(BufferError, match="DLPack"):
            module.structural_equal(value, value)


def test_python_containers_may_be_deep_or_shared_but_not_cyclic():
    def nested(levels, wrap, value):
        for _ in range(levels):
            value = wrap(value)
        return value

    for levels, wrap in ((100_000, lambda x: [x]), (60, lambda x: {"a": x, "b": (x,)})):
        a, b, c = (nested(levels, wrap, leaf) for leaf in (1, 1, 2))
        assert ours.structural_equal(a, b)
        assert [path.depth for path in ours.get_first_structural_mismatch(a, c)] == [levels] * 2
    cyclic = []
    cyclic.append({"k": (cyclic,)})
    with pytest.raises(ValueError, match="cycle"):
        ours.structural_hash(cyclic)


def test_a_deep_conversion_is_freed_by_the_next_one():
    value = leaf = Pair(1)
    count = ctypes.c_uint32.from_address(leaf.__chandle__())
    for _ in range(1000):
        value = [value]
    ours.structural_hash(value)
    ours.structural_hash([])
    assert count.value == 1


def test_equality_fits_a_small_stack():
    chain = [Map({})]
    for level in range(300):
        chain.append(Map({"k": chain[-1]}) if level % 2 else Draw(chain[-1]))
    verdicts = [ours.structural_equal(chain[-1], chain[-1])]
    compare = lambda: verdicts.append(ours.structural_equal(chain[-1], chain[-1]))  # noqa: E731
    usual = threading.stack_size(64 << 10)
    try:
        thread = threading.Thread(target=compare)
        thread.start()
    finally:
        threading.stack_size(usual)
    thread.join()
    assert verdicts == [True, True]


def random_program(seed, shared, slip):
    """A seed gives one program with new variables, but for the choice numbered `slip`."""
    rng, choices, made = random.Random(seed), itertools.count(), list(shared)

    def pick(options):
        return options[(rng.getrandbits(16) + (next(choices) == slip)) % len(options)]

    def build(depth):
        kinds = [Var, Var, Pair, Pattern, Pattern, Simple, Simple, Draw, List, None, None]
        kind = pick(kinds) if depth else None
        if kind is None:
            return pick(made)
        parts = [build(depth - 1) for _ in range(1 if kind is Var else 2)]
        made.append(List(parts) if kind is List else kind(*parts))
        return made[-1]

    return Array([build(3), build(2)])


def test_random_programs_with_every_kind_and_region_even_if_ill_formed():
    shared, equal = [0, Var(), Var(Var()), Token("a"), Token("a")], 0
    for seed in range(3000):
        a, b = (random_program(seed, shared, slip) for slip in (-1, seed % 25))
        equal += assert_agrees(a, b)
    assert 300 < equal < 2700


def test_only_a_pattern_defines_the_variables_in_a_type():
    assert assert_agrees(Pattern(Var(Var())), Pattern(Var(Var())))
    assert not assert_agrees(Simple(Var(Var())), Simple(Var(Var())))
    assert assert_agrees(Simple(Var(Pattern(Var()))), Simple(Var(Pattern(Var()))))


def test_keys_are_renamed_and_otherwise_match_by_identity():
    def keyed(order):
        variables = [Var() for _ in range(12)]
        return Pattern(variables, {variables[index]: index for index in order})

    assert assert_agrees(keyed(range(12)), keyed(reversed(range(12))))
    assert not assert_agrees(keyed([0, 1]), keyed([0, 2]))
    for make in (Var, Draw, Incomparable, lambda: Pair(1), lambda: Array([1])):
        key = make()
        assert assert_agrees(Map({key: 1}), Map({key: 1}))
        assert not assert_agrees(Map({key: 1}), Map({make(): 1}))
    a, b, c = (Map({tvm.ir.PrimType(name): 1}) for name in ("int8x4", "int8x4", "int8"))
    assert ours.structural_equal(a, b)
    assert not ours.structural_equal(a, c)
    with pytest.raises(TypeError, match="__any_equal__"):
        ours.structural_hash(Map({tvm_ffi.StructuralKey(1): 1}))


def test_sharing_is_invisible_whatever_the_size():
    x = Var(1)
    for size in (0, 1, 100, 252, 253, 254, 255, 256, 257, 1000):

        def part(last=0, size=size):
            return Pair([*range(size), last], [x, "a" * size, tensor(range(size + 30))])

        shared = part()
        assert assert_agrees([shared, [shared]], [part(), [part()]])
        assert not assert_agrees([shared, [shared]], [part(), [part(1)]])


def test_long_programs_agree_whatever_they_share_and_wherever_they_differ():
    def program(shares, slip=None):
        def operands():
            return Pair([*range(300)], Pair(1, "text"))

        shared, variables = operands(), [Var(index) for index in range(60)]
        return Array(
            Simple(variable, [shared if shares else operands(), index == slip])
            for index, variable in enumerate(variables * 2)
        )

    for slip in (None, *range(0, 120, 7)):
        assert assert_agrees(program(True), program(False, slip)) is (slip is None)


def test_nans_compare_by_bits():
    quiet, other = float("nan"), -float("nan")
    assert tvm_ffi.structural_equal(quiet, other)
    assert not ours.structural_equal(quiet, other)
    assert ours.structural_equal(quiet, float("nan"))


@pytest.mark.parametrize("columns", [3, 3000])
def test_strided_and_offset_tensors_are_their_elements(columns):
    grid = np.arange(2 * columns, dtype="float32").reshape(2, -1)
    assert ours.structural_equal(tvm_ffi.from_dlpack(grid.T), tensor(grid.T.tolist()))
    assert not ours.structural_equal(tvm_ffi.from_dlpack(grid.T), tensor(grid.reshape(-1, 2)))
    whole = tvm.runtime.tensor(grid.reshape(-1))
    assert ours.structural_equal(whole._create_view([2], "float32", 8), tensor([2, 3]))
    assert sh.structural_equal(whole, grid.reshape(-1))


@pytest.mark.parametrize(("dtype", "bits"), [("int4", 12), ("uint1", 3), ("int8x2", 48)])
def test_every_bit_of_a_packed_tensor_counts_but_not_its_padding(dtype, bits):
    def packed(number):
        raw = np.frombuffer(number.to_bytes(8, "little"), "uint8")
        return tvm.runtime.tensor(raw)._create_view([3], dtype)

    for bit in range(64):
        assert ours.structural_equal(packed(0), packed(1 << bit)) is (bit >= bits)
        assert sh.structural_equal(packed(0), packed(1 << bit), skip_tensor_content=True)


def test_a_bfloat16_tensor_equals_its_numpy_twin():
    values = np.array([1, 2], ml_dtypes.bfloat16)
    assert sh.structural_equal(tvm.runtime.tensor(values), values)


@pytest.mark.parametrize(
    ("value", "name"),
    [(Incomparable(), "model.Incomparable"), (print, "ffi.Function"), ({1}, "ffi.OpaquePyObject")],
)
def test_what_tvm_cannot_compare_is_refused_with_its_path(value, name):
    with pytest.raises(TypeError, match=rf"at right\[1\]: cannot read a {name}"):
        ours.structural_hash(Pair(0, [0, value]))
    with pytest.raises(TypeError, match=rf"at \[0\]\.ty: cannot read a {name}"):
        sh.structural_hash([Var(value)])


def test_cycles_and_empty_objects_are_errors():
    for cyclic, tie in ((List([0]), lambda x, to: x.append(to)), (Var(), Var.ty.__set__)):
        tie(cyclic, cyclic)
        with pytest.raises(ValueError, match="cycle"):
            ours.structural_hash(cyclic)
    with pytest.raises(ValueError, match="uninitialised"):
        ours.structural_hash(Pair.__new__(Pair))


def test_deep_and_shared_expressions_answer():
    def chain(levels, step, leaf):
        # Each level is kept, so that TVM can free them one at a time.
        nodes = [tvm.ir.Var("x", "int32") + leaf]
        for _ in range(levels):
            nodes.append(step(nodes[-1]))
        return nodes

    for levels, step in (
        (50_000, lambda x: tvm.tirx.Sub(x, 1)),
        (60, lambda x: tvm.tirx.Add(x, x)),
    ):
        chains = [chain(levels, step, leaf) for leaf in (1, 1, 2)]
        a, b, c = (nodes[-1] for nodes in chains)
        for module in (ours, sh):
            assert module.structural_equal(a, b, True)
            assert not module.structural_equal(a, b)
            assert not module.structural_equal(a, c, True)
            assert module.structural_hash(a, True) == module.structural_hash(b, True)
        assert sh.structural_equal([a], [b], True)
        assert sh.first_mismatch(a, c, True).path == "a." * levels + "b.value"
        assert ours.get_first_structural_mismatch(a, c, True)[0].depth == levels + 2
        with pytest.raises(ValueError, match="too large to print"):
            ours.assert_structural_equal(a, c, True)
        del a, b, c
        for nodes in chains:
            while nodes:
                nodes.pop()


def test_reference_counts_are_restored_also_after_an_error():
    module, other = programs.parse(programs.ATTENTION), programs.parse(programs.CLOSURE)
    good = Array([module, Var(), Token("a"), Map({Var(): 1}), tvm_ffi.Shape([1])])
    bad = Array([good, Incomparable()])
    watched = [*objects(bad).values(), *objects(other).values()]

    def use():
        for value in (good, bad):
            for call in (
                lambda x: ours.structural_equal(x, x),
                ours.structural_hash,
                ours.StructuralKey,
                lambda x: ours.get_first_structural_mismatch(x, [*x, other]),
                lambda x: sh.first_mismatch(x, Array([other] * len(x))),
                lambda x: sh.DedupSet([x, [x]]),
                sh.free_vars,
                Box,
            ):
                if value is good:
                    call(value)
                else:
                    with pytest.raises(TypeError):
                        call(value)

    def counts():
        gc.collect()
        native = [ctypes.c_uint32.from_address(value.__chandle__()).value for value in watched]
        return native, [*map(sys.getrefcount, watched)]

    before = counts()
    use()
    assert counts() == before
    cells = _core.usage()["cells"]
    use()
    assert _core.usage()["cells"] == cells


def test_results_have_tvms_types():
    assert max(map(ours.structural_hash, range(64))) in range(1 << 63, 1 << 64)
    paths = ours.get_first_structural_mismatch([1], [2])
    assert type(paths) is Array
    assert list(paths) == list(tvm_ffi.get_first_structural_mismatch([1], [2]))
    key = ours.StructuralKey([1, Var()])
    assert type(key.key) is Array
    assert key.hash_i64 % (1 << 64) == ours.structural_hash(key.key)
    assert key == ours.StructuralKey(key.key)
    assert key != ours.StructuralKey([1, Var()])
    assert key != 1


def test_a_kept_key_is_not_confused_by_a_reused_address():
    for make in (Var, lambda: Token("a")):
        assert len({ours.StructuralKey(List([make()])) for _ in range(100)}) == 100
        assert len({sh.StructuralKey(Pair(make())) for _ in range(100)}) == 100


def test_a_hash_is_the_same_in_another_process():
    code = (
        "import tvm_programs as p; from structhash.adapters import tvm; import structhash as sh\n"
        "x = p.legalized(p.parse(p.ATTENTION))\n"
        "print(tvm.structural_hash(x), sh.fingerprint(x).hex())"
    )
    x = programs.legalized(programs.parse(programs.ATTENTION))
    folder = programs.__file__.removesuffix("tvm_programs.py")
    output = subprocess.check_output([sys.executable, "-c", code], cwd=folder, text=True)
    assert output.split() == [str(ours.structural_hash(x)), sh.fingerprint(x).hex()]


def test_importing_structhash_imports_no_tvm():
    code = (
        "import sys, structhash; structhash.structural_hash([1j]); print('tvm_ffi' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize("version", ["0.1.13.post3", "0.1.16.post1", "0.1.17"])
def test_a_release_that_has_not_been_checked_is_refused(monkeypatch, version):
    monkeypatch.setattr(tvm_ffi, "__version__", version)
    with pytest.raises(ImportError, match=f"tvm-ffi {version} .* pip install") as raised:
        _types.library()
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    assert str(raised.value).split("'")[1] in project["optional-dependencies"]["tvm"]


def test_a_built_in_hook_that_has_changed_is_refused(monkeypatch):
    example = tvm.ir.GlobalVar("g")
    index = tvm_ffi.core._object_type_key_to_index("ir.GlobalVar")
    fields = [("name_hint", 0, 16, -1, ""), ("ty", 0, 8, 64, "")]

    def kind():
        return _types.plan_for_type(index, "ir.GlobalVar", 2, fields, example).kind

    assert kind() == "var"
    with monkeypatch.context() as patch:
        patch.setattr(tvm, "__version__", "0.28.0")
        assert kind() == "refused"
    monkeypatch.setitem(_types._BUILT_IN_HOOKS, "ir.GlobalVar", "name_hint ty")
    assert kind() == "refused"


@sh.node
class Box:
    value: object


@sh.node
class Lambda:
    param: object = sh.field(binds="body")
    body: object


def test_tvm_objects_inside_other_values():
    def identity():
        x = Var()
        return Pattern(x, x)

    for wrap in (lambda x: [x], lambda x: {"a": (x, 1)}, Box):
        assert sh.structural_equal(wrap(identity()), wrap(identity()))
        assert not sh.structural_equal(wrap(identity()), wrap(Pattern(Var(), Var())))
    f = identity()
    assert Box(f).value.same_as(f)
    assert not sh.structural_equal(f, [f])
    x, y = Var(), Var()
    assert Lambda(x, Pair(x)) == Lambda(y, Pair(y)) != Lambda(y, Pair(x))
    for value in (tvm_ffi.dtype("int8"), tvm_ffi.Shape([1]), tvm_ffi.device("cpu:0")):
        assert Box(value) == Box(Array([value])[0]) != Box("int8")
    assert sh.structural_equal(Array(["a long string"])[0], "a long string")


def test_a_node_that_holds_a_tvm_object_is_pickled_with_it():
    # TVM's own library, which this process has loaded, crashes in tvm-ffi's pickling.
    code = (
        "import pickle, structhash as sh, tvm_ffi\n"
        "@sh.node\nclass Box: value: object\n"
        "box = Box(tvm_ffi.List([1, tvm_ffi.dtype('int8')]))\n"
        "assert pickle.loads(pickle.dumps(box)) == box\n"
        "box.value.append(2)\n"
        "pickle.dumps(box)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "snapshot of a List that has changed" in done.stderr


def test_variables_that_several_objects_share_are_never_confused():
    x, y, z, draw = Var(), Var(), Var(), Draw()
    for options in OPTIONS:
        for use in (lambda v: v, Pair):
            for other in (x, z):
                assert not sh.structural_equal(
                    [Simple(x), use(x)], [Simple(y), use(other)], *options
                )
        assert not sh.structural_equal(
            [Pair(draw), Pair(draw)], [Pair(draw), Pair(Draw())], *options
        )
    a, b = [Simple(x), Pair(x)], [Simple(y), Pair(y)]
    assert assert_agrees(a, b)
    assert sh.structural_equal(a, b, map_free_vars=True)


def test_the_other_top_level_functions():
    n, x = Var(), Var(1)
    free = sh.free_vars(Pair(Simple(Var(n)), x))
    assert [v.__chandle__() for v in free] == [n.__chandle__(), x.__chandle__()]
    assert sh.compare(Pair(1), Pair(2)) == -1 == -sh.compare(Pair(2), Pair(1))
    mismatch = sh.first_mismatch([Pair({"k": n})], [Pair({"k": Var()})])
    assert (mismatch.path, mismatch.left.same_as(n)) == ('[0].left["k"]', True)
    assert "free variables differ" in mismatch.reason
    mismatch = sh.first_mismatch(*(Pair(tvm_ffi.dtype(name)) for name in ("int8", "uint8")))
    assert (mismatch.path, mismatch.left, mismatch.right) == ("left", "int8", "uint8")
    assert sh.first_mismatch(Pair(tensor([1, 2])), Pair(tensor([1, 3]))).index == (1,)
    for keep in (Box, sh.StructuralKey):
        mismatch = sh.first_mismatch(keep(Pair([Pair(1)])), keep(Pair([Draw(1)])))
        assert (mismatch.path.removeprefix("value."), type(mismatch.right)) == ("left[0]", Draw)
    for unstable in (x, Token("a"), Map({Pair(1): 1}), Pair(ctypes.c_void_p(8))):
        with pytest.raises(ValueError, match=r"stable identity|ambiguous"):
            sh.fingerprint(unstable)


def test_fields_can_be_ignored_and_included():
    assert sh.structural_equal(Pair(1, 2), Pair(1, 3), ignore={(Pair, "right")})
    assert not sh.structural_equal(Draw(1, 2), Draw(1, 3), ignore={(Pair, "right")})
    assert not sh.structural_equal(*map(tvm.ir.Op.get, ("relax.add", "relax.exp")), ignore={"name"})
    a, b = (Pattern(Var(name=name)) for name in "ab")
    assert sh.structural_equal(a, b)
    assert not sh.structural_equal(a, b, include={"name"})
    with pytest.raises(TypeError, match="not read"):
        sh.structural_equal(Box(a), Box(b), include={"name"})


def test_a_key_equals_the_value_that_it_was_made_from():
    function = programs.parse(programs.MATMUL)
    key = sh.StructuralKey(function)
    assert sh.structural_equal(key, function)
    assert sh.structural_equal(programs.parse(programs.MATMUL), key)
    assert not sh.structural_equal(key, programs.lowered()["main"])


def test_an_early_difference_answers_without_reading_the_rest():
    for module in (ours, sh):
        assert not module.structural_equal(Pair(1, Incomparable()), Pair(2, Incomparable()))
        with pytest.raises(TypeError, match="Incomparable"):
            module.structural_equal(Pair(1, Incomparable()), Pair(1, Incomparable()))


def test_equality_raises_on_a_cycle_as_the_hash_does():
    def cycles():
        items, variable, draw = List([0]), Var(), Draw()
        items.append(items)
        variable.ty, draw.left = variable, Map({draw: 1})
        return items, variable, draw

    for a, b in zip(cycles(), cycles(), strict=True):
        for module, other in itertools.product((ours, sh), (a, b)):
            with pytest.raises(ValueError, match="cycle"):
                module.structural_equal(a, other)


@pytest.mark.parametrize("last", [0, 1])
def test_equality_is_linear_however_each_side_is_shared(last):
    def doubled(leaf):
        for _ in range(60):
            leaf = Pair(leaf, leaf)
        return leaf

    def braided(leaf):
        a, b = Pair(leaf), Pair(leaf)
        for _ in range(60):
            a, b = Pair(a, b), Pair(b, a)
        return a

    a, b = Pair(doubled(Pair(7)), 0), Pair(braided(7), last)
    assert ours.structural_equal(a, b) is ours.structural_equal(b, a) is (last == 0)


def test_a_variable_has_one_partner_also_under_a_shared_parent():
    def twice():
        shared = Pair(Var())
        return Pattern([shared, shared])

    assert assert_agrees(twice(), twice())
    assert not assert_agrees(twice(), Pattern([Pair(Var()), Pair(Var())]))
    assert not assert_agrees(Pattern([Pair(Var()), Pair(Var())]), twice())
