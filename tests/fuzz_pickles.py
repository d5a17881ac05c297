"""Damages stored nodes, keys and maps, and checks that each loads as a sound value or raises.

The tests run a few thousand rounds. For more: python tests/fuzz_pickles.py --seconds 300 --seed 1
"""

import argparse
import array
import gc
import io
import itertools
import pickle
import pickletools
import random
import time
from collections import Counter, OrderedDict

import numpy as np
import structhash as sh
from lang import Foreign, Nodes
from structhash import _core
from structhash._pickling import Identity, load_node

Var, Op = Nodes.Var, Nodes.Op
WORDS = [0, 1, 2, 3, 4, 5, 255, 1 << 16, 1 << 26, (1 << 30) - 1, 1 << 30, 1 << 31, (1 << 32) - 1]
LEAVES = [None, True, 7, 2**70, 0.5, "a", "\ud800", b"", (), [1], {1: 2}, len, Ellipsis, object()]
LEAVES += [Var("free"), Foreign.Var("v"), np.arange(3), sh.StructuralKey(1), Identity(), Op]
MOST_PROGRAMS, MOST_WORDS = 2000, 2000


@sh.node(scope=True)
class Match:
    pattern: object = sh.field(defines="pattern")
    cases: object = sh.field(commutative=True)


def samples():
    x, y, draw = Var("x"), Var("y", Op("array", (Var("n"),))), Nodes.Draw(1)
    collections = {"k": x, 2: (y,)}, {1, "s"}, frozenset({(x,)}), OrderedDict(b=1, a=draw)
    body = Nodes.Define(y, Op("call", (x, draw, draw, Nodes.Symbol("s")))), Op(0, (y,) * 40)
    tensors = np.eye(2, dtype="i1"), np.broadcast_to([1.5, 2], (3, 2)), np.array(["a", ""], object)
    return [
        Nodes.Lam((x, None), Op("add", (x, 2**70, -0.0, "\ud800", b"b", Var(slice(1))))),
        Nodes.Named(Var("f"), (x,), (*body, Nodes.Function((), body))),
        Nodes.Let(x, Op(collections), Nodes.Pi((x, y), x)),
        Op(tensors, (Foreign.Lam(x, [x]),)),
        Match(Op(0, (x, y)), (x, y)),
    ]


def check_sound(value):
    """Whatever loads obeys the laws. A function may still refuse it, as it may any value."""
    try:
        key = sh.StructuralKey(value, map_free_vars=True)
        again = pickle.loads(pickle.dumps(value))
        questions = sh.structural_hash, sh.free_vars, sh.fingerprint, repr
        assert sh.compare(value, value) == 0
        is_equal = sh.structural_equal(key, again)
        assert is_equal == (sh.compare(key, again) == 0) == (sh.first_mismatch(key, again) is None)
        assert not is_equal or hash(key) == hash(sh.StructuralKey(again, map_free_vars=True))
    except TypeError, ValueError:
        return
    for question in *questions, lambda value: sh.structural_hash(value, commutative=True):
        try:
            question(value)
        except TypeError, ValueError:
            continue


def damage(items, rng, pick, others=()):
    """Change, add, remove, repeat or move some items, or cut the list short."""
    items = list(items)
    at = rng.randrange(len(items) + 1)
    end = at + rng.choice([1, 1, 1, 2, 4, 9])
    match rng.randrange(12):
        case 0:
            del items[at:]
        case 1:
            del items[at:end]
        case 2:
            items.insert(at, pick())
        case 3:
            items[at:at] = items[at:end] * rng.choice([1, 2, 30])
        case 4 if others:
            items[at:] = others[rng.randrange(len(others)) :]
        case _:
            items[at : at + 1] = [pick()]
    return items


def fuzz_programs(rng):
    """Yield the outcome of each damaged program. Those that load are damaged further."""
    stored = [node.__reduce__()[1][1:] for node in samples()]
    classes = list({each for _, described, _, _ in stored for each in described})
    classes.sort(key=lambda described: described[0].__qualname__)
    classes += [(int, ()), (sh.Tensor, ()), (sh.Node, ()), (Op, ("op",)), (1, 2), None]
    pool = [
        [array.array("I", program).tolist(), described, leaves, range(len(identities))]
        for program, described, leaves, identities in stored
    ]
    picks = [
        lambda: rng.choice(WORDS) if rng.random() < 0.2 else rng.randrange(rng.choice([5, 30])),
        lambda: rng.choice(classes),
        lambda: rng.choice(LEAVES),
        lambda: rng.randrange(4),
    ]
    while True:
        parts = list(rng.choice(pool))
        for part in rng.choices(range(4), [12, 2, 3, 1], k=rng.choice([1, 1, 1, 2, 5])):
            parts[part] = damage(parts[part], rng, picks[part], rng.choice(pool)[part])
        words, described, leaves, numbers = parts
        program = array.array("I", words).tobytes()
        program = program[:-1] if rng.random() < 0.01 else program
        identities = {number: Identity() for number in numbers}
        try:
            node = load_node(1, program, described, leaves, [identities[n] for n in numbers])
        except (TypeError, ValueError, pickle.UnpicklingError) as error:
            yield type(error).__name__
            continue
        assert isinstance(node, sh.Node)
        check_sound(node)
        if len(words) < MOST_WORDS:
            at = rng.randrange(len(stored), MOST_PROGRAMS)
            pool[at : at + 1] = [parts]
        yield "loaded"


class Unpickler(pickle.Unpickler):
    """A damaged name must not call whatever it happens to spell."""

    def __init__(self, data, names):
        super().__init__(io.BytesIO(data))
        self.names = names

    def find_class(self, module, name):
        if (module, name) not in self.names:
            raise pickle.UnpicklingError(f"{module}.{name} was not in the pickle")
        return super().find_class(module, name)


class Everything(set):
    def __contains__(self, name):
        self.add(name)
        return True


def fuzz_streams(rng):
    """Yield the outcome of each whole pickle whose instructions or arguments were damaged."""
    nodes = samples()
    del nodes[3]  # NumPy trusts the state of a pickled dtype, and a damaged one can crash it.
    options = {"map_free_vars": True, "ignore": {"type", (Op, "op")}}
    values = [nodes, sh.StructuralKey(nodes[0]), sh.StructuralKey([1, {2: nodes[2]}], **options)]
    values += [sh.DedupMap(zip(nodes, nodes, strict=True)), sh.DedupSet([*nodes, [1]], **options)]
    names, streams = Everything(), []
    for value in values:
        data = pickletools.optimize(pickle.dumps(value, 3))
        Unpickler(data, names).load()
        starts = [position for _, _, position in pickletools.genops(data)]
        streams.append([data[a:b] for a, b in itertools.pairwise([*starts, len(data)])])
    names, instructions = set(names), list(itertools.chain(*streams))
    while True:
        stream = list(rng.choice(streams))
        at = rng.randrange(len(stream))
        # Pickle itself allocates on the word of a length, so those first five bytes are left.
        if len(stream[at]) > 5 and rng.random() < 0.7:
            changed = bytearray(stream[at])
            changed[rng.randrange(5, len(changed))] = rng.choice([0, 1, 2, 3, rng.randrange(256)])
            stream[at] = changed
        else:
            stream = damage(stream, rng, lambda: rng.choice(instructions), rng.choice(streams))
        try:
            value = Unpickler(b"".join(stream), names).load()
        except MemoryError, SystemError:
            raise
        except Exception as error:
            yield type(error).__name__
            continue
        if isinstance(value, sh.DedupMap | sh.DedupSet):
            assert len(list(value)) == len(value) == len(value.copy())
        elif isinstance(value, list | sh.Node):
            check_sound(value)
        yield "loaded"


def fuzz(seed, rounds=None, seconds=float("inf")):
    """Return how often each outcome came up. Every node that was made is freed."""

    def run():
        deadline, outcomes = time.monotonic() + seconds, Counter()
        both = zip(*(make(random.Random(seed)) for make in FUZZERS), strict=True)
        for outcome in itertools.islice(both, rounds):
            outcomes.update(zip((make.__name__ for make in FUZZERS), outcome, strict=True))
            if time.monotonic() > deadline:
                break
        return outcomes

    def cells():
        gc.collect()
        return _core.usage()["cells"]

    before = cells()
    outcomes = run()
    assert cells() == before
    return outcomes


FUZZERS = fuzz_programs, fuzz_streams

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for (fuzzer, outcome), count in sorted(fuzz(arguments.seed, None, arguments.seconds).items()):
        print(f"{fuzzer:14} {outcome:22} {count:10,}")
