"""`sh.graph`, against an oracle that tries every pairing of nodes."""

import copy
import dataclasses
import gc
import itertools
import os
import pickle
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import structhash as sh
from structhash import _core

eq = sh.structural_equal
x, y, z = map(sh.Name, "xyz")


class Op:
    def __init__(self, label, *operands, effect=False):
        self.label, self.operands, self.effect = label, list(operands), effect

    def __repr__(self):
        return f"Op({self.label!r})"


def graph(*nodes):
    return sh.graph(
        nodes, inputs=lambda n: n.operands, label=lambda n: n.label, ordered=lambda n: n.effect
    )


def listings(*nodes):
    return [graph(*order) for order in itertools.permutations(nodes)]


@sh.node
class Lambda:
    params: tuple = sh.field(binds="body")
    body: object


@dataclasses.dataclass
class Function:
    params: tuple = sh.field(binds="body")
    body: object


@dataclasses.dataclass
class Named:
    kind: object
    name: object


def random_nodes(rng, values):
    """Few labels and a copied piece make for many symmetries."""
    nodes, labels = [], rng.choice(["a", "a", "ab"])
    for _ in range(rng.randint(1, 4)):
        operands = [
            rng.choice(nodes if nodes and rng.random() < 0.8 else values)
            for _ in range(rng.choice([0, 1, 1, 2, 2]))
        ]
        nodes.append(Op(rng.choice(labels), *operands, effect=rng.random() < 0.1))
    copies = {}
    for node in nodes[rng.randint(0, 2) :][:3]:
        operands = [
            copies.get(each, each) if type(each) is Op else rng.choice(values)
            for each in node.operands
        ]
        copies[node] = Op(rng.choice(labels), *operands[:: rng.choice([1, 1, -1])])
    return [*nodes, *copies.values()]


def remade(nodes, change=lambda value: value):
    copies = {}
    for node in nodes:
        operands = [copies[each] if type(each) is Op else change(each) for each in node.operands]
        copies[node] = Op(node.label, *operands, effect=node.effect)
    return list(copies.values())


def mutated(rng, nodes, values):
    nodes = remade(nodes)
    index = rng.randrange(len(nodes))
    node = nodes[index]
    match rng.randrange(6):
        case 0:
            node.label = rng.choice("ab")
        case 1:
            node.effect = not node.effect
        case 2:
            node.operands.reverse()
        case _ if node.operands:
            node.operands[rng.randrange(len(node.operands))] = rng.choice(nodes[:index] or values)
    return nodes


def shuffled(rng, nodes):
    effects = (node for node in nodes if node.effect)
    return [next(effects) if node.effect else node for node in rng.sample(nodes, len(nodes))]


def are_isomorphic(left, right):
    def spelled(nodes):
        effects = [node for node in nodes if node.effect]
        own = [(n.label, len(n.operands), n.effect and 1 + effects.index(n)) for n in nodes]
        return dict(zip(nodes, own, strict=True))

    ours, theirs = spelled(left), spelled(right)
    candidates = [[other for other in right if theirs[other] == ours[node]] for node in left]
    pairings = [{}]
    for node, others in zip(left, candidates, strict=True):
        pairings = [p | {node: it} for p in pairings for it in others if it not in p.values()]
    return len(left) == len(right) and any(
        all(
            [pairing[each] if type(each) is Op else each for each in node.operands]
            == pairing[node].operands
            for node in left
        )
        for pairing in pairings
    )


def test_verdicts_are_those_of_trying_every_pairing():
    rng, verdicts, values = random.Random(1), [], [0, 0, 1]
    for _ in range(600):
        nodes = random_nodes(rng, values)
        ours = graph(*nodes)
        same = graph(*shuffled(rng, remade(nodes)))
        assert eq(ours, same) and hash(ours) == hash(same)
        assert sh.fingerprint(ours) == sh.fingerprint(same)

        changed = shuffled(rng, mutated(rng, nodes, values))
        theirs, expected = graph(*changed), are_isomorphic(nodes, changed)
        verdicts.append(expected)
        assert eq(ours, theirs) == expected
        assert (sh.fingerprint(ours) == sh.fingerprint(theirs)) == expected
        assert sh.compare(ours, theirs) == -sh.compare(theirs, ours)
        found = sh.first_mismatch(ours, theirs)
        assert (found is None) == expected
        if found and found.path:
            assert eval(f"graph.{found.path}", {"graph": ours}) == found.left
    assert 150 < sum(verdicts) < 450


def test_variables_rename_and_never_merge_graphs():
    rng, values, missed = random.Random(2), [x, y, z], 0
    for _ in range(400):
        nodes, names = random_nodes(rng, values), rng.sample(values, 3)
        renamed = remade(nodes, dict(zip(values, names, strict=True)).get)
        ours, mixed = graph(*nodes), graph(*shuffled(rng, renamed))
        assert Lambda(values, ours) == Lambda(names, graph(*renamed))
        assert eq(ours, mixed, map_free_vars=True)
        missed += Lambda(values, ours) != Lambda(names, mixed)

        changed = shuffled(rng, mutated(rng, nodes, values))
        assert not eq(ours, graph(*changed)) or are_isomorphic(nodes, changed)
    # Those are symmetric but for their variables, and so go by their listed order.
    assert missed < 20


def test_a_node_used_twice_is_not_two_nodes():
    a, b = Op("rand"), Op("rand")
    once, twice = graph(a, b, Op("add", a, a)), graph(a, b, Op("add", a, b))
    assert once != twice
    assert "shared differently" in sh.first_mismatch(once, twice).reason
    assert eq([twice, twice], [twice, graph(Op("add", b, a), a, b)])


def test_unused_nodes_count():
    a = Op("a")
    assert sh.dedup([graph(), graph(a), graph(a, Op("a")), graph(Op("a")), ()]) == [0, 1, 2, 1, 4]


def test_ordered_nodes_keep_their_order():
    load, store, pure = Op("load", effect=True), Op("store", effect=True), Op("pure")
    assert sh.dedup(listings(load, store, pure)) == [0, 0, 2, 2, 0, 2]
    user = Op("print", load, effect=True)
    assert graph(load, user) != graph(user, load)


def test_an_operand_is_never_taken_for_an_edge():
    a = Op("a")
    operands = [a, None, 0, (), (0,)]
    assert sh.dedup(graph(a, Op("b", each)) for each in operands) == [0, 1, 2, 3, 4]


def test_graphs_that_refinement_cannot_tell_apart_differ():
    def rings(*sizes):
        nodes = []
        for size in sizes:
            corners = [Op("corner") for _ in range(size)]
            nodes += [*corners, *(Op("side", corners[i - 1], corners[i]) for i in range(size))]
        return graph(*shuffled(rng, nodes))

    rng = random.Random(3)
    graphs = [rings(6), rings(3, 3), rings(2, 4), rings(4, 2), rings(3, 3), rings(6)]
    assert sh.dedup(graphs) == [0, 1, 2, 2, 1, 0]


@pytest.mark.parametrize("binder", [Lambda, Function])
def test_nodes_that_differ_only_in_variables_go_by_what_those_refer_to(binder):
    def functions(a, b):
        shared = Op("weight")
        first, second = Op("mul", shared, a), Op(("scale", b), shared)
        nodes = shared, first, Op("mul", shared, b), second
        return [binder((a, b), each) for each in listings(*nodes)]

    assert set(sh.dedup(functions(x, y) + functions(y, x))) == {0}
    assert len(set(map(sh.fingerprint, functions(x, y) + functions(z, x)))) == 1
    assert len(set(listings(Op("neg", x), Op("neg", y), Op("neg", z)))) == 1
    assert not eq(binder((x, y), graph(Op("neg", x))), binder((x, y), graph(Op("neg", y))))
    assert sh.free_vars(binder((x,), graph(Op("add", x, y)))) == [y]


def test_a_label_may_hold_a_set_of_bound_variables():
    a, b = (Function((x, y), each) for each in listings(Op({x, y}), Op({x, y}, 1), Op(2))[:2])
    assert eq(a, b)
    assert sh.first_mismatch(a, Function((x, y), graph(Op({x, y}), Op({x, y}, 1), Op(3))))


@pytest.mark.parametrize("is_symmetric", [False, True])
def test_tensors_count_unless_their_content_is_skipped(is_symmetric):
    def networks(first, second):
        a, b = Op(np.full(3, first)), Op(np.full(3, second))
        users = [Op("sub", a, b), Op("sub", b, a)] if is_symmetric else [Op("neg", a), Op("abs", b)]
        return listings(a, b, *users)

    graphs = networks(1, 2) + networks(4, 3)
    assert set(sh.dedup(graphs)) == {0, 24}
    assert set(sh.dedup(graphs, skip_tensor_content=True)) == {0}
    assert len(set(map(sh.structural_hash, graphs))) == 1
    assert len(set(map(sh.fingerprint, graphs))) == 2


@pytest.mark.parametrize("hold", [lambda value: value, lambda value: Lambda((), value)])
def test_ignored_fields_do_not_decide_the_order(hold):
    def network(*names):
        a, b = Op(Named(1, names[0])), Op(Named(2, names[1]))
        return hold(graph(a, b, Op(Named(3, names[2]), a), Op(Named(3, names[3]), b)))

    a, b = network(*"abcd"), network(*"dcba")
    assert not eq(a, b)
    assert eq(a, b, ignore={"name"})
    assert sh.fingerprint(a, ignore={"name"}) == sh.fingerprint(b, ignore={"name"})
    assert sh.first_mismatch(a, b, ignore={"kind"}).path.endswith("].name")


def test_no_filter_selects_a_part_of_the_graph_itself():
    names = {"label", "labels", "inputs", "nodes", "index", "size"}
    assert not eq(graph(Op("a", 1)), graph(Op("b", 1)), ignore=names)
    assert not eq(graph(Op("a", 1)), graph(Op("a", 2)), ignore=names)
    assert eq(*listings(Op("a"), Op("b")), include=names)


def test_keys_maps_nodes_and_pickles_hold_graphs():
    source = Op("in", x)
    a, b = listings(source, Op("neg", source))
    assert sh.StructuralKey(a) == sh.StructuralKey(b) and sh.StructuralKey(a).value is a
    assert sh.DedupMap([(a, 1)])[b] == 1
    assert Lambda([x], a).body is a
    for value in a, Lambda([x], a), sh.StructuralKey(a):
        assert pickle.loads(pickle.dumps(value)) == value == copy.deepcopy(value)


def test_a_key_function_may_give_graphs_nested_to_any_depth():
    class Region:
        def __init__(self, *nodes):
            self.nodes = nodes

    def nest(order):
        region = Region()
        for _ in range(2000):
            region = Region(*[Op(region), Op("other")][::order])
        return region

    calls = itertools.count()
    sh.register(Region, key=lambda region: (next(calls), graph(*region.nodes))[1])
    assert sh.structural_hash(nest(1)) == sh.structural_hash(nest(-1))
    assert next(calls) == 2 * 2001
    assert eq(nest(1), nest(-1))


def test_names_and_indices_are_found_by_value():
    def chain(name):
        previous = {name(i): [name(i - 1)] if i > 1000 else [] for i in range(1000, 1003)}
        return sh.graph(previous, inputs=previous.get, label=lambda _: "step")

    names = [int, np.int64, lambda i: f"v{i}", lambda i: ("layer", i)]
    assert sh.dedup(map(chain, names)) == [0, 0, 0, 0]


def test_equal_objects_are_different_nodes():
    def pair(shares):
        a, b = Lambda((), 0), Lambda((), 0)
        nodes = a, b, Lambda((), (a, a if shares else b))
        return sh.graph(nodes, inputs=lambda node: node.body or (), label=lambda _: None)

    assert pair(True) == pair(True) != pair(False)


def test_bad_graphs_are_refused_by_their_cause():
    a, loop = Op("a"), Op("phi")
    loop.operands.append(loop)
    with pytest.raises(ValueError, match=r"nodes\[0\] and nodes\[2\] are one node"):
        graph(a, Op("b"), a)
    with pytest.raises(ValueError, match=r"nodes\[2\] depends on itself"):
        graph(a, Op("after", loop), loop)
    with pytest.raises(ValueError, match=r"operand of nodes\[1\] holds a node"):
        graph(a, Op("concat", [(a, 0)]))
    for operands in {1}, "ab", None:
        with pytest.raises(TypeError, match="must give a sequence of operands"):
            sh.graph([a], inputs=lambda _, given=operands: given, label=repr)
    with pytest.raises(TypeError, match="label= must be a function"):
        sh.graph([], inputs=list, label="label")
    with pytest.raises(TypeError, match=r"at labels\[1\]\[0\]: cannot read"):
        hash(graph(a, Op([object()])))
    with pytest.raises(TypeError, match=r"at inputs\[0\]\[1\]: cannot read a .*Op"):
        hash(graph(Op("add", 1, a)))


def test_a_variable_cuts_a_cycle():
    def counter(name):
        phi = Op("phi", 0, name)
        return graph(phi, Op(("increment", name), phi))

    assert Lambda([x], counter(x)) == Lambda([y], counter(y))


def test_a_variable_may_have_a_graph_of_itself_as_its_type():
    class Var:
        pass

    def recursive(order):
        variable = Var()
        variable.type = graph(*[Op("a", variable), Op("b", variable)][::order])
        return variable

    sh.register(Var, kind="var")
    assert eq(recursive(1), recursive(-1), map_free_vars=True)


def test_a_mismatch_names_the_listed_node():
    def network(weights=1, activation="relu", operand=x, swaps=False, extra=()):
        w, source = Op(Named("weight", np.full(2, weights))), Op("in", operand)
        product = Op("matmul", *[source, w][:: -1 if swaps else 1])
        return [Op(activation, product), Op("sin", product), product, source, w, *extra]

    def differences(**changes):
        found = sh.first_mismatch([graph(*network())], [graph(*network(**changes)[::-1])])
        return found.path, found.reason, repr(found.right)

    assert differences(weights=2)[:2] == (
        "[0].labels[4].name",
        "tensor elements differ at index (0,)",
    )
    assert differences(activation="tanh") == ("[0].labels[0]", "values differ", "'tanh'")
    assert differences(operand=y)[0] == "[0].inputs[3][0]"
    assert differences(swaps=True) == ("[0].nodes[2]", "operands differ", "Op('matmul')")
    assert differences(extra=[Op("new")]) == (
        "[0]",
        "only the right graph has its nodes[0]",
        "Op('new')",
    )
    assert str(sh.first_mismatch(graph(Op("a"), Op("b")), graph(Op("a")))) == (
        "at nodes[1]: only the left graph has this node\n  left:  Op('b')\n  right: None"
    )
    effects = listings(Op("load", effect=True), Op("store", effect=True))
    assert sh.first_mismatch(*effects).reason == "ordered nodes come in different orders"
    inner = [graph(Op("loop"), Op(graph(Op("a"), Op(name)), 1)) for name in "bc"]
    assert sh.first_mismatch(*inner).path == "labels[1].labels[1]"


def test_nothing_is_left_in_the_arena():
    def use():
        a, b = (graph(Op("a", x), Op("a", y), Op(np.ones(size))) for size in (1, 2))
        assert sh.first_mismatch(Lambda([x], a), Lambda([x], b))
        assert sh.first_mismatch(a, graph())
        with pytest.raises(TypeError):
            hash(graph(Op(a), Op(object())))
        gc.collect()

    use()
    before = _core.usage()["cells"]
    use()
    assert _core.usage()["cells"] == before


SHAPES = {
    "chain": lambda i, n: [i - 1] if i else [],
    "ladder": lambda i, n: [i - 2, (i - 2) ^ 1] if i > 1 else [],
    "loose nodes": lambda i, n: [],
    "star": lambda i, n: [0] if i else [],
    "tree": lambda i, n: [(i - 1) // 2] if i else [],
    "ring": lambda i, n: [i - 1, (i + 1) % n] if i % 2 else [],
    "two chains": lambda i, n: [i - 2] if i > 1 else [],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_large_symmetric_graphs_finish(shape):
    """Quadratic work, or recursion, would not."""
    size = 20_000
    orders = range(size), random.Random(4).sample(range(size), size)
    a, b = (
        sh.graph(it, inputs=lambda i: SHAPES[shape](i, size), label=lambda _: 0) for it in orders
    )
    assert a == b


def pinned():
    """Each way of telling nodes apart decides something here."""
    p, q, r, s = Op(np.int8([1])), Op(np.int8([2])), Op("r", x), Op("s", 1.5)
    load = Op("load", effect=True)
    pairs = [Op("sub", a, b) for a, b in [(p, q), (q, p), (r, s), (s, r)]]
    unique = [Op("store", load, 0, effect=True), Op("a", load, load, 0), Op("b", 0, 0, load)]
    leaves = [Op("neg", load, x), Op("neg", load, y)]
    return graph(p, q, r, s, load, *pairs, *unique, *leaves)


def test_the_order_is_a_stored_format():
    expected = "01e72ad63e266f262318677dfaa2d25d99ddcb3f79aed640f9b02d2ee4f472a5"
    assert sh.fingerprint(pinned()).hex() == expected
    code = "import test_graph as t; print(t.sh.fingerprint(t.pinned()).hex())"
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    command = [sys.executable, "-c", code]
    output = subprocess.check_output(command, cwd=Path(__file__).parent, env=environment, text=True)
    assert output.strip() == expected
