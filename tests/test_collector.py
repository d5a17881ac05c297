"""Python's collector frees the cycles that run through nodes, keys and maps, and nothing else."""

import functools
import gc
import random
import weakref

import numpy as np
import pytest
import structhash as sh
from checks import run_isolated
from lang import Foreign, Nodes
from structhash._core import usage

Op, Var = Nodes.Op, Nodes.Var


class Span:
    """It cannot be read, so it may only be in an ignored field."""

    def __init__(self, link=None):
        self.link = link


@sh.node
class Caching:
    value: object

    @functools.cached_property
    def cached(self):
        return self.value


def with_its_tuple_kept(owner):
    node = Op(0, [owner, Var(owner), *range(20)])
    assert node.args is node.args
    return node


def with_a_cached_property(owner):
    node = Caching(owner)
    assert node.cached is owner
    return node


def with_a_cyclic_type(owner):
    owner.type = Foreign.Op("array", (owner,))
    return sh.StructuralKey(owner)


@pytest.fixture(autouse=True, scope="module")
def _quick_collections():
    gc.collect()
    gc.freeze()
    yield
    gc.unfreeze()


def cells():
    gc.collect()
    gc.collect()
    return usage()["cells"], usage()["tensors"]


HOLDERS = {
    "ignored field": Var,
    "unread ignored field": lambda owner: Var(Span(owner)),
    "closure": lambda owner: Var(lambda: owner),
    "variable": Op,
    "deep": lambda owner: functools.reduce(Op, range(999), Op(owner, [np.arange(3)])),
    "snapshot's original": lambda owner: Op(Foreign.Op(0, [owner])),
    "dict in a field": lambda owner: Op({"k": Var(owner)}),
    "two handles": lambda owner: [shared := Op(owner), Op(1, (shared,)), Op(2, (shared,))],
    "kept tuple": with_its_tuple_kept,
    "cached property": with_a_cached_property,
    "key": sh.StructuralKey,
    "key of a node": lambda owner: sh.StructuralKey(Op(owner)),
    "filtered key": lambda owner: sh.StructuralKey(Op(owner), ignore={"args"}),
    "cyclic type": with_a_cyclic_type,
    "key in a dict": lambda owner: {sh.StructuralKey([owner]): 0},
    "map's key": lambda owner: sh.DedupMap([([owner], 0)]),
    "map's node key": lambda owner: sh.DedupMap([(Op(owner), 0), (Var(owner), 1)]),
    "map's value": lambda owner: sh.DedupMap([(0, Op(owner))]),
    "set": lambda owner: sh.DedupSet([owner, sh.StructuralKey([owner])]),
    "iterator": lambda owner: iter(sh.DedupSet([Op(owner)])),
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_a_cycle_lives_while_it_is_held_and_no_longer(hold):
    before, owner = cells(), Foreign.Var(None)
    owner.name = holder = hold(owner)
    reference = weakref.ref(owner)
    del owner
    gc.collect()
    assert reference().name is holder
    del holder
    gc.collect()
    assert reference() is None
    assert cells() == before


@pytest.mark.parametrize(
    "share",
    [
        lambda node: node.op,
        lambda node: Op(node.op),
        lambda node: sh.StructuralKey(node),
        lambda node: sh.DedupSet([[node.op]]),
    ],
)
def test_a_node_shared_with_a_live_holder_keeps_its_object(share):
    span = Span()
    span.link = Op(Var(span))
    other, reference = share(span.link), weakref.ref(span)
    del span
    gc.collect()
    assert reference().link.op.name is reference()
    del other
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize(
    ("save", "span_of"),
    [
        (lambda node: node, lambda node: node.op.name),
        (lambda node: node.op, lambda var: var.name),
        (lambda node: Op(1, (node.op,)), lambda node: node.args[0].name),
        (lambda node: sh.StructuralKey(node.op), lambda key: key.value.name),
    ],
)
@pytest.mark.parametrize("lets_go", [False, True])
def test_a_finalizer_may_save_part_of_a_cycle(save, span_of, lets_go):
    saved, before = [], cells()

    class Saving(Span):
        def __del__(self):
            saved.append(save(self.link))
            if lets_go:
                self.link = None

    span, bystander = Saving(), Span()
    span.link, span.payload, bystander.link = Op(Var(span)), [1, 2], Var(bystander)
    bystander.own = np.arange(3)
    reference = weakref.ref(bystander.own)
    del span, bystander
    gc.collect()
    assert span_of(saved[0]).payload == [1, 2]
    assert reference() is None
    saved.clear()
    assert cells() == before


def test_a_finalizer_may_move_a_snapshot_to_another_map():
    saved = []

    class Moving(Span):
        def __del__(self):
            saved.append(self.link.copy())
            self.link.clear()
            self.link.add("other")

    span = Moving()
    source = [Var(span)]
    span.link, span.payload = sh.DedupSet([source]), [1, 2]
    source.clear()
    del span
    gc.collect()
    assert saved[0].pop()[0].name.payload == [1, 2]


def test_another_callback_may_take_a_node_that_seemed_to_be_garbage():
    span, taken = Span(), []
    span.link = Op(Var(span))
    reference = weakref.ref(span)

    def take(phase, info):
        if phase == "start" and info["generation"] == 2:
            taken.append(reference().link.op)

    gc.callbacks.append(take)
    try:
        del span
        gc.collect()
    finally:
        gc.callbacks.remove(take)
    assert taken[0].name is reference() is not None


@pytest.mark.parametrize("seed", range(20))
def test_exactly_the_unreachable_objects_of_a_random_graph_are_freed(seed):
    rng = random.Random(seed)
    spans = [Span([]) for _ in range(30)]
    # Each value is listed with the spans that it holds.
    nodes = [(Var(span), {index}) for index, span in enumerate(spans)]
    for _ in range(30):
        (a, in_a), (b, in_b) = rng.sample(nodes, 2)
        nodes.append((Op(a, (b,)), in_a | in_b))
    wrappers = [Op, sh.StructuralKey, lambda node: sh.DedupSet([node]), lambda node: node]
    values = [(rng.choice(wrappers)(node), held) for node, held in nodes]
    links = [rng.sample(values, rng.randrange(2)) for _ in spans]
    for span, linked in zip(spans, links, strict=True):
        span.link = [value for value, _ in linked]
    roots = rng.sample(values, 2)
    leads_to = [set().union(*(held for _, held in linked)) for linked in links]
    alive = set().union(*(held for _, held in roots))
    for _ in range(len(spans)):
        alive = alive.union(*(leads_to[index] for index in alive))

    references = [weakref.ref(span) for span in spans]
    del spans, span, nodes, values, links, linked, a, b
    gc.collect()
    assert {index for index, reference in enumerate(references) if reference()} == alive
    assert all(hasattr(references[index](), "link") for index in alive)


def make_cycles_without_collecting():
    first = None
    for _ in range(150_000):
        owner = Foreign.Var(None)
        owner.name = Op(owner)
        first = first or weakref.ref(owner)
    assert first() is None


def test_cycles_are_freed_without_being_asked_to():
    run_isolated(make_cycles_without_collecting)


def drop_long_chains():
    for wrap in Op, sh.StructuralKey, lambda owner: sh.DedupMap({0: Op(owner)}):
        for is_ring in False, True:
            first = owner = Foreign.Var(None)
            for _ in range(30_000):
                owner = Foreign.Var([wrap(owner)])
            first.name = owner if is_ring else None
            reference = weakref.ref(first)
            del first, owner
            assert cells()[0] == 0
            assert reference() is None


def test_a_long_chain_of_objects_and_nodes_is_dropped_without_recursion():
    run_isolated(drop_long_chains)


def test_a_field_gives_back_the_object_and_answers_keep_the_snapshot():
    inner = Foreign.Op("before")
    node = Op(inner)
    inner.op = "after"
    assert node.op is inner
    assert node == Op(Foreign.Op("before")) != Op(inner)
    assert sh.replace(node, args=(1,)) == Op(Foreign.Op("before"), (1,))
