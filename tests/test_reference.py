"""`STRUCTHASH_REFERENCE=1` takes the long way, to the same answers."""

import dataclasses
import gc
import json

import pytest
import structhash as sh
from checks import FREE_THREADED, run_python
from lang import Nodes, variables
from structhash import testing


@dataclasses.dataclass
class Pair:
    left: object
    right: object


class Counted:
    reads = 0

    def key(self):
        Counted.reads += 1
        return 0


sh.register(Counted, key=Counted.key)


def observe():
    x, y = variables(Nodes, "xy")
    body = Nodes.Op([Nodes.Op((x, index), {"y": y}) for index in range(40)])
    pair = Pair(1, [2.0, "three"])
    values = [Nodes.Lam((x, y), body), pair, {pair.left: frozenset("abc")}]
    answers = [[sh.structural_hash(value), sh.fingerprint(value).hex()] for value in values]
    answers.append(sh.structural_equal(Pair(0, Counted()), Pair(1, Counted())))
    long_ways = {
        "flag": testing.REFERENCE,
        "reads past the first difference": Counted.reads > 0,
        "asks for __dict__": any(type(part) is dict for part in gc.get_referents(pair)),
    }
    print(json.dumps([answers, long_ways]))


def observe_with(value):
    source = "import test_reference; test_reference.observe()"
    return json.loads(run_python(source, STRUCTHASH_REFERENCE=value))


def test_the_path_changes_and_the_answers_do_not():
    (answers, usual), (expected, reference) = observe_with("0"), observe_with("1")
    assert answers == expected
    assert usual == dict.fromkeys(usual, False) | {"asks for __dict__": FREE_THREADED}
    assert reference == dict.fromkeys(reference, True)


def test_another_value_is_refused():
    with pytest.raises(AssertionError, match='STRUCTHASH_REFERENCE must be 0 or 1, not "yes"'):
        observe_with("yes")
