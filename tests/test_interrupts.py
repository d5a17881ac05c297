"""Ctrl-C in a long call, and user code that raises or changes the graph in the middle of one.

Nothing here waits for a signal. It is made pending from C just before the call, so no Python code
sees it first, and a call that never looked would return its answer.
"""

import _thread
import gc
import operator
import signal
from dataclasses import dataclass
from functools import partial

import pytest
import structhash as sh
from checks import assert_same, run_isolated
from lang import Foreign, Nodes
from structhash import _core
from test_hard_use import memory_to_spare

LETS = 10_000


def nested_lets(ir, last=0):
    variables = [ir.Var("x") for _ in range(LETS)]
    body = variables[last]
    for var in variables:
        body = ir.Let(var, 1, body)
    return body


@dataclass
class Link:
    rest: object


def plain_chain(last=0):
    chain = last
    for _ in range(LETS):
        chain = Link(chain)
    return chain


VALUES = {
    "nodes": partial(nested_lets, Nodes),
    "registered": partial(nested_lets, Foreign),
    "dataclasses": plain_chain,
    "a flat list": lambda last=0: [*range(LETS), last],
}
CALLS = {
    "hash": lambda a, _: partial(sh.structural_hash, a),
    "fingerprint": lambda a, _: partial(sh.fingerprint, a),
    "free_vars": lambda a, _: partial(sh.free_vars, a),
    "equal": lambda a, b: partial(sh.structural_equal, a, b),
    "compare": lambda a, b: partial(sh.compare, a, b),
    "first_mismatch": lambda a, b: partial(sh.first_mismatch, a, b),
    "ignore=": lambda a, b: partial(sh.structural_equal, a, b, ignore={"value"}),
    "include=": lambda a, b: partial(sh.structural_equal, a, b, include={"name"}),
    "dedup": lambda a, b: partial(sh.dedup, [a, b]),
}


def after_ctrl_c(call, answers):
    """Presses Ctrl-C, and appends the call's answer if it gets that far."""
    answers.extend(map(operator.call, [_thread.interrupt_main, call]))


@pytest.fixture(autouse=True)
def default_handler():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("make", VALUES.values(), ids=VALUES)
def test_ctrl_c_ends_every_call_and_leaves_nothing_behind(make):
    for name, prepare in CALLS.items():
        # Each type is learned by Python code, which would take the signal.
        expected = prepare(make(), make())()
        call, answers = prepare(make(), make()), []
        gc.collect()
        before = _core.usage()["cells"]
        with pytest.raises(KeyboardInterrupt):
            after_ctrl_c(call, answers)
        assert answers == [None], name
        assert _core.usage()["cells"] == before, name
        assert call() == expected, name


@pytest.mark.parametrize("make", VALUES.values(), ids=VALUES)
def test_a_handler_that_returns_runs_once_and_may_use_structhash(make):
    handled = []
    signal.signal(signal.SIGINT, lambda *_: handled.append(Nodes.Op(1) == Nodes.Op(1)))
    for name in "hash", "compare", "include=":
        expected, answers = CALLS[name](make(), make(1))(), []
        after_ctrl_c(CALLS[name](make(), make(1)), answers)
        assert answers == [None, expected], name
    assert handled == [True] * 3


def test_an_interrupted_map_is_as_it_was():
    table, answers = sh.DedupMap(), []
    table[nested_lets(Nodes)] = "first"
    key = sh.StructuralKey(nested_lets(Nodes, 1))
    with pytest.raises(KeyboardInterrupt):
        after_ctrl_c(partial(table.setdefault, key, "second"), answers)
    assert (answers, list(table.values())) == ([None], ["first"])
    assert table.setdefault(key, "third") == "third"
    assert table[nested_lets(Nodes)] == "first"


def test_what_a_handler_raises_is_not_taken_for_an_unreadable_ignored_field():
    def time_out(*_):
        raise TimeoutError

    name, answers = list(range(LETS)), []
    Nodes.Var(name)
    signal.signal(signal.SIGINT, time_out)
    with pytest.raises(TimeoutError):
        after_ctrl_c(partial(Nodes.Var, name), answers)
    assert answers == [None]


class Hook:
    """A leaf whose key runs any code."""

    def __init__(self, run):
        self.run = run


sh.register(Hook, key=lambda hook: hook.run())


@dataclass
class Computed:
    """A record whose field is a property."""

    weight: object


Computed.weight = property(
    lambda self: self.hook.run(), lambda self, hook: vars(self).update(hook=hook)
)
sh.register(Computed, ignore=("hook",))

each_way_to_run_code = pytest.mark.parametrize("wrap", [Hook, lambda run: Computed(Hook(run))])


@each_way_to_run_code
@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_error_in_user_code_reaches_the_caller_and_leaks_nothing(wrap, error):
    runs = []

    def fail():
        runs.append(1)
        raise error

    def make():
        x = Foreign.Var("x")
        return [{"k": "text" * 99}, Nodes.Op(2**70), {"bad": [1.5, wrap(fail)]}, Foreign.Lam(x, x)]

    for name, prepare in CALLS.items():
        call = prepare(make(), make())
        gc.collect()
        before, runs[:] = _core.usage()["cells"], []
        with pytest.raises(error) as caught:
            call()
        assert _core.usage()["cells"] == before, name
        if error is KeyboardInterrupt:
            assert runs == [1], name
        else:
            assert '[2]["bad"][1]' in caught.value.__notes__[0], name


def empty_everything_in_mid_walk(by_property):
    def make():
        def destroy():
            for container in containers:
                container.clear()
            gc.collect()

        hook = Computed(Hook(destroy)) if by_property else Hook(destroy)
        link = Link([hook, "after" * 300, Foreign.Var("x"), (1, [2])])
        containers = [link.rest, vars(link), table := {"a": link, "b": [3]}, root := [table, 4]]
        return root

    for name, prepare in CALLS.items():
        if name != "fingerprint":
            prepare(make(), make())()
    # What was open when the code ran is read as it was.
    intact = [{"a": Link([Hook(int), 1]), "b": 2}]
    changing = [{"a": Link([Hook(lambda: changing[0].clear() or 0), 1]), "b": 2}]
    assert sh.structural_hash(changing) == sh.structural_hash(intact)


@pytest.mark.parametrize("by_property", [False, True])
def test_user_code_may_free_what_is_being_read(by_property):
    run_isolated(empty_everything_in_mid_walk, by_property)


def cut_a_cycle_loose():
    def make():
        root = [Hook(lambda: root.clear()), []]
        root[1].append(root[1])
        return root

    for name in "equal", "compare":
        with pytest.raises(ValueError, match="reference cycle"):
            CALLS[name](make(), make())()
    # A hash that meets a cycle starts again from the root, which is empty by then.
    assert sh.structural_hash(make()) == sh.structural_hash([])


def test_a_cycle_that_user_code_cuts_loose_is_still_found():
    run_isolated(cut_a_cycle_loose)


def test_user_code_may_ask_questions_of_its_own():
    def inner():
        return sh.structural_hash([Link(1), {"a": 2}]), sh.structural_equal([Link(1)], [Link(1)])

    assert_same([Link([Hook(inner), 1]), 2], [Link([Hook(inner), 1]), 2])


def read_with_little_memory():
    wide, deep = [None] * 6_000_000, plain_chain()
    for _ in range(1_500_000):
        deep = [deep]
    sh.fingerprint([plain_chain()])
    before = _core.usage()["cells"]
    for value in wide, deep:
        for call in sh.structural_hash, sh.StructuralKey, Nodes.Op, Nodes.Var:
            with memory_to_spare(16 << 20), pytest.raises(MemoryError):
                call(value)
    assert _core.usage()["cells"] == before


def test_a_value_too_large_to_read_raises_memory_error():
    run_isolated(read_with_little_memory)
