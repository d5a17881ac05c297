"""While a root is held, its children keep their identity, as a frozen dataclass's do."""

import functools
import gc
import pickle
import weakref

import numpy as np
import pytest
import structhash as sh
from checks import FREE_THREADED, run_isolated, run_python
from lang import Nodes
from structhash._core import usage

Op = Nodes.Op


@sh.node
class Caching:
    value: object

    @functools.cached_property
    def token(self):
        return Token()


class Token:
    pass


# How to put a child in a root, and how to read it back.
PLACES = {
    "field": (Op, lambda root: root.op),
    "tuple": (lambda child: Op(0, [1, child]), lambda root: root.args[1]),
    "nested tuple": (lambda child: Op([[child] * 40]), lambda root: root.op[0][-1]),
    "dict": (lambda child: Op({"k": child}), lambda root: root.op["k"]),
    "grandchild": (lambda child: Op(Op(child)), lambda root: root.op.op),
    "key": (lambda child: sh.StructuralKey([child]), lambda root: root.value[0]),
}
EACH_PLACE = pytest.mark.parametrize(("wrap", "read"), PLACES.values(), ids=PLACES)


@EACH_PLACE
@pytest.mark.parametrize("copy", [lambda root: root, lambda root: pickle.loads(pickle.dumps(root))])
@pytest.mark.parametrize("make", [Op, Caching, Nodes.Var, lambda n: sh.Tensor(np.arange(n))])
def test_a_child_that_was_read_lives_as_long_as_its_root(wrap, read, copy, make):
    root = copy(wrap(make(1)))
    address, reference = id(read(root)), weakref.ref(read(root))
    others = [make(2) for _ in range(100)]
    assert id(read(root)) == address not in map(id, others)
    assert reference() is read(root)
    del root
    assert reference() is None


@EACH_PLACE
def test_what_a_child_was_given_before_it_was_read_is_kept(wrap, read):
    child, plain = Caching(1), Op(1)
    token, roots = child.token, (wrap(child), wrap(plain))
    table = weakref.WeakKeyDictionary({plain: "type"})
    del child, plain
    assert read(roots[0]).token is token
    assert table[read(roots[1])] == "type"
    del roots
    assert len(table) == 0


def test_a_child_keeps_its_identity_when_it_moves_to_another_root():
    child = Op(Op(1)).op
    address, root = id(child), Op(2, [child])
    del child
    others = [Op(3) for _ in range(100)]
    assert id(root.args[0]) == address not in map(id, others)


def test_a_tuple_keeps_its_identity_unless_it_holds_what_can_change():
    root = Op([{"a": 1}], [Op(1), (2, 3)])
    assert root.args is root.args and root.args[1] is root.args[1]
    root.op[0]["a"] = 2
    assert root.op == ({"a": 1},)


def test_a_memo_by_id_gives_the_right_sum():
    def tree(low, high):
        middle = (low + high) // 2
        return Op(low) if high - low == 1 else Op(None, [tree(low, middle), tree(middle, high)])

    def total(node, memo):
        if id(node) not in memo:
            memo[id(node)] = sum(total(each, memo) for each in node.args) if node.args else node.op
        return memo[id(node)]

    assert total(tree(0, 500), {}) == sum(range(500))


def test_a_memo_by_id_may_be_filled_while_a_tree_is_built():
    def total(node, memo):
        if id(node) not in memo:
            memo[id(node)] = node.op + sum(total(each, memo) for each in node.args)
        return memo[id(node)]

    chain, memo = Op(0), {}
    for number in range(1, 100):
        chain = Op(number, [chain])
        assert total(chain, memo) == sum(range(number + 1))
    assert len(memo) == 100


def test_a_finalizer_runs_once_when_the_node_goes():
    ended = []

    @sh.node
    class Loud:
        value: int

        def __del__(self):
            ended.append(self.value)

    root = Op(Loud(1))
    assert (root.op.value, ended) == (1, [])
    del root
    assert ended == [1]


def test_a_cached_value_that_leads_back_to_the_root_is_collected():
    gc.collect()
    before, root = usage()["cells"], Op(0, [Caching(1)])
    root.args[0].token.root = root
    token = weakref.ref(root.args[0].token)
    gc.collect()
    assert token().root is root
    del root
    gc.collect()
    assert (token(), usage()["cells"]) == (None, before)


def test_slots_cannot_be_added_to_a_node_class():
    class Slotted(Op):
        __slots__ = ("extra",)

    with pytest.raises(TypeError, match="adds __slots__"):
        Slotted(1)


def drop_long_chains_that_were_read():
    for wrap, read in (Op, lambda n: n.op), (Caching, lambda n: n.value), PLACES["tuple"]:
        root = None
        for _ in range(300_000):
            root = wrap(root)
        node = root
        while node is not None:
            node = read(node)
        del root
        assert usage()["cells"] == 0


def test_a_long_chain_that_was_read_is_dropped_without_recursion():
    run_isolated(drop_long_chains_that_were_read)


MEASURE = """
import dataclasses, resource, structhash as sh
@{0}
class Num:
    value: int
    def __post_init__(self): assert self.value
@{0}
class Add: left: object; right: object
def tree(depth): return Add(tree(depth - 1), tree(depth - 1)) if depth else Num(1)
def read(node): return node.value if type(node) is Num else read(node.left) + read(node.right)
def resident(): return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
read(tree(3))
start, root = resident(), tree(18)
built, _ = resident(), read(root)
print(built - start, resident() - start)
"""


def test_a_tree_that_was_read_takes_at_most_half_as_much_again_as_dataclasses():
    unread, read = map(int, run_python(MEASURE.format("sh.node")).split())
    _, plain = map(int, run_python(MEASURE.format("dataclasses.dataclass(slots=True)")).split())
    assert unread < 0.9 * plain
    # A free-threaded Python's headers are larger, and it saves nothing by hiding an object.
    assert read < (1.9 if FREE_THREADED else 1.5) * plain
