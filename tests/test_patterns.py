"""`defines="pattern"`: every free variable of a field, through types too, is defined."""

import dataclasses
import itertools
import pickle

import pytest
import structhash as sh
from structhash import _core


@sh.node(kind="var")
class Var:
    type: object = None
    name: str = sh.field(ignore=True, default="v")


@sh.node
class Match:
    span: object = sh.field(ignore=True, default=None, kw_only=True)
    pattern: object = sh.field(defines="pattern")
    value: object = None


@sh.node(scope=True)
class Function:
    params: object = sh.field(defines="pattern")
    body: object = None


@sh.node
class Lambda:
    param: Var = sh.field(binds="body")
    body: object


@dataclasses.dataclass
class Foreign:
    params: object
    body: object = None


sh.register(Foreign, scope=True, defines={"params": "pattern"})


def nested(_, body=None):
    return Function((), (Match(_, span=object()), body))


def programs(function):
    """All different, and closed."""
    k = Var()
    n, m = Var(("size", k)), Var(("size", k))
    x, square, fixed = Var((n, m)), Var((n, n)), Var((n, 4))
    deeper = Var((Var(("other", k)), m))
    return [
        *(function(x, body) for body in (x, n, m, k)),
        *(function(param, param) for param in (square, fixed, deeper)),
        *(function(params, n) for params in ((n, m), (m, n), (n, n), {"key": (1, n)}, (x, 1))),
        *(function(constant) for constant in (None, 1, "text", ())),
    ]


@pytest.mark.parametrize("function", [Function, Foreign, nested])
def test_patterns_are_equal_up_to_renaming(function):
    for (i, a), (j, b) in itertools.product(*(enumerate(programs(function)) for _ in range(2))):
        assert sh.structural_equal(a, b) is (i == j)
        assert (sh.structural_hash(a) == sh.structural_hash(b)) is (i == j)
        assert (sh.fingerprint(a) == sh.fingerprint(b)) is (i == j)
        assert sh.free_vars(a) == []


def test_a_use_may_come_first_and_other_variables_stay_free():
    n, other = Var(), Var()
    assert sh.free_vars(Function((), (n, Match(Var(n), other)))) == [other]
    assert sh.free_vars(Match(n)) == [n]


def test_what_a_pattern_binds_itself_is_not_defined():
    x, y = Var(), Var()
    assert Function((Lambda(x, x), Lambda(x, x))) == Function((Lambda(x, x), Lambda(y, y)))
    assert sh.free_vars(Function(Lambda(x, x), x)) == [x]


def test_the_node_shows_only_its_own_fields():
    x = Var((Var(), 4))
    match = Match((x,), 1, span="here")
    assert (match.span, match.pattern, match.value) == ("here", (x,), 1)
    function = Function((), match)
    assert pickle.loads(pickle.dumps(function)) == function
    other = Function((), Match((Var((Var(), 5)),), 1))
    assert sh.first_mismatch(function, other).path == "body.pattern[0].type[1]"
    assert sh.structural_equal(function, other, ignore={"pattern"})
    assert not sh.structural_equal(function, other, ignore={"value"})


def test_deep_and_shared_patterns_answer_and_are_freed():
    def build(levels, step):
        value = Var()
        for _ in range(levels):
            value = step(value)
        return Function(value)

    cells = _core.usage()["cells"]
    for levels, step in ((60, lambda x: Lambda(Var(), (x, x))), (50_000, Var)):
        assert build(levels, step) == build(levels, step) != build(levels - 1, step)
    assert _core.usage()["cells"] == cells


def test_a_variable_has_no_pattern():
    with pytest.raises(TypeError, match="has no pattern"):

        @sh.node(kind="var")
        class Wrong:
            type: object = sh.field(defines="pattern")
