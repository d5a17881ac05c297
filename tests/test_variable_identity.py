"""Variables that are identified by a value: `identity=` and `sh.Name`."""

import dataclasses
import enum
import pickle
import random

import pytest
import structhash as sh
from checks import assert_differ, assert_refused, assert_same, run_python
from lang import Foreign, Nodes
from structhash._core import usage

Lam, Op, Pi = Nodes.Lam, Nodes.Op, Nodes.Pi


@dataclasses.dataclass(frozen=True)
class Registered:
    name: object
    type: object = "int"


@sh.node(kind="var", identity="name")
class ByField:
    name: object
    type: object = "int"


@sh.node(kind="var", identity=lambda variable: ("v", variable.name))
class ByFunction:
    name: object = sh.field(ignore=True)
    type: object = "int"


class Side(enum.Enum):
    LEFT = 1
    RIGHT = 2


sh.register(Registered, kind="var", identity="name")
VARIABLES = pytest.mark.parametrize("var", [Registered, ByField, ByFunction])


@VARIABLES
def test_equal_values_are_one_variable(var):
    assert_same(var("x"), var("x"))
    assert_differ(var("x"), var("y"))
    assert_differ([var("x"), var("x")], [var("x"), var("y")], map_free_vars=True)
    assert_same([var("x"), var("x")], [var("y"), var("y")], map_free_vars=True)
    assert [each.name for each in sh.free_vars([var("b"), var("a"), var("b")])] == ["b", "a"]


@VARIABLES
def test_bound_ones_rename_and_shadow(var):
    assert_same(Lam(var("x"), var("x")), Lam(var("y"), var("y")))
    assert_differ(Lam(var("x"), var("x")), Lam(var("y"), var("x")))
    assert_same(Lam(var("x"), Lam(var("x"), var("x"))), Lam(var("a"), Lam(var("b"), var("b"))))


@VARIABLES
def test_values_are_compared_exactly(var):
    values = [1, 1.0, True, "1", (1,), None, 2**80, Side.LEFT, Side.RIGHT, ("a", 1)]
    assert sh.dedup([var(value) for value in 2 * values]) == 2 * [*range(len(values))]
    assert len({sh.fingerprint(var(value)) for value in values}) == len(values)


@VARIABLES
def test_the_type_counts_at_every_occurrence(var):
    def use(size):
        params = var("n"), var("m"), var("v", ("vector", var("n")))
        return Pi(params, (var("v", ("vector", var("n"))), var("v", ("vector", var(size)))))

    assert_same(use("n"), use("n"))
    assert_differ(use("n"), use("m"))
    assert_differ([var("x"), var("x", "float")], [var("x"), var("x")])
    nested = [var("v", var("v", var(name))) for name in "ab"]
    assert_differ(*nested)


def test_each_class_that_is_given_an_identity_has_its_own_variables():
    @dataclasses.dataclass(frozen=True)
    class Parameter(Registered):
        pass

    assert sh.free_vars(Lam(ByField("x"), sh.Name("x"))) == [sh.Name("x")]
    assert sh.free_vars(Lam(Parameter("x"), Registered("x"))) == []


def random_term(rng, depth):
    name = rng.choice("abc")
    match rng.randrange(5) if depth else 0:
        case 0:
            return name
        case 1 | 2:
            return "lambda", name, random_term(rng, depth - 1)
        case 3:
            return "apply", random_term(rng, depth - 1), random_term(rng, depth - 1)
    return "table", *rng.sample("abc", 2)


def de_bruijn(term, bound=()):
    match term:
        case str():
            return bound.index(term) if term in bound else term
        case "lambda", name, body:
            return "lambda", de_bruijn(body, (name, *bound))
        case "apply", *parts:
            return "apply", *(de_bruijn(part, bound) for part in parts)
    return frozenset(de_bruijn(name, bound) for name in term[1:])


def built(term, ir, var):
    match term:
        case str():
            return var(term)
        case "lambda", name, body:
            return ir.Lam(var(name), built(body, ir, var))
        case "apply", *parts:
            return ir.Op("apply", tuple(built(part, ir, var) for part in parts))
    return frozenset(map(var, term[1:]))


@pytest.mark.parametrize(("ir", "var"), [(Nodes, sh.Name), (Nodes, ByField), (Foreign, Registered)])
def test_it_agrees_with_de_bruijn_indices(ir, var):
    rng = random.Random(0)
    terms = [random_term(rng, rng.randrange(1, 5)) for _ in range(600)]
    indexed = [de_bruijn(term) for term in terms]
    expected = [indexed.index(each) for each in indexed]
    values = [built(term, ir, var) for term in terms]
    assert 100 < len(set(expected)) < 500
    assert sh.dedup(values) == expected
    assert sh.dedup([sh.fingerprint(value) for value in values]) == expected
    assert sh.dedup(values, ignore={"type"}) == expected


def test_a_key_may_return_a_name():
    @dataclasses.dataclass
    class Function:
        parameter: str
        result: str

    sh.register(Function, key=lambda f: Lam(sh.Name(f.parameter), sh.Name(f.result)))
    assert_same(Function("x", "x"), Function("y", "y"))
    assert_differ(Function("x", "z"), Function("y", "w"))


def test_free_ones_have_one_fingerprint_hash_and_order_in_every_process():
    source = (
        "import structhash as sh, random\n"
        "held = [sh.Name(n) for n in random.sample('abcdefgh', 8)]\n"
        "term = [{sh.Name(n) for n in 'abcd'}, sh.Name('e')]\n"
        "order = sorted(map(sh.StructuralKey, held))\n"
        "print(sh.fingerprint(term).hex(), sh.structural_hash(term), order)"
    )
    first, second = (run_python(source, PYTHONHASHSEED=seed) for seed in "12")
    assert first == second
    assert first.startswith("0167c4d9ce6165fb69615080e70904ac55ab8e546edb32d20b0014612a1f0035")


@pytest.mark.parametrize("var", [sh.Name, ByField, ByFunction])
def test_a_pickle_loads_as_the_same_variable(var):
    assert pickle.loads(pickle.dumps(Op(var("x")))) == Op(var("x")) != Op(var("y"))


def test_replacing_the_type_keeps_the_variable():
    assert sh.free_vars(Lam(ByField("x"), sh.replace(ByField("x"), type="float"))) == []


def test_a_class_with_its_own_eq_must_choose():
    cls = dataclasses.make_dataclass("Variable", ["name"], frozen=True)
    with pytest.raises(TypeError, match=r'identity="name".*identity=id'):
        sh.register(cls, kind="var", ignore=("name",))
    sh.register(cls, kind="var", identity=id, ignore=("name",))
    assert_differ(cls("x"), cls("x"))

    @dataclasses.dataclass
    class Derived(Foreign.Var):
        pass

    assert_refused(lambda: Derived("x"), TypeError, "Derived", "identity=id")
    with pytest.raises(TypeError, match="identity=id"):

        @sh.node(kind="var")
        class Symbol:
            def __eq__(self, other):
                return True


def test_a_bad_identity_is_refused():
    with pytest.raises(ValueError, match="only a variable"):
        sh.register(dataclasses.make_dataclass("Tree", ["name"]), identity="name")
    with pytest.raises(ValueError, match="nmae"):
        sh.register(dataclasses.make_dataclass("Var", ["name"]), kind="var", identity="nmae")
    with pytest.raises(TypeError, match="may hold no variable"):
        sh.Name(sh.Name("x"))
    with pytest.raises(TypeError, match="bare object"):
        sh.Name(object())
    assert_refused(lambda: Registered(object()), TypeError, "bare object")


def test_a_value_goes_with_its_last_variable():
    before = usage()["cells"]
    names = [sh.Name(("block", str(number))) for number in range(100)]
    assert sh.dedup([Registered(name.value) for name in names]) == [*range(100)]
    del names
    assert usage()["cells"] == before
