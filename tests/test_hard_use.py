"""Callbacks, threads, signals and lack of memory end in a right answer or an exception."""

import gc
import operator
import os
import pickle
import resource
import signal
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import structhash as sh
from checks import FREE_THREADED, run_isolated
from lang import Foreign, Nodes
from numpy.lib.stride_tricks import sliding_window_view
from structhash._core import usage

Op, Var = Nodes.Op, Nodes.Var
MIB = 1 << 20


def live():
    gc.collect()
    return usage()["cells"], usage()["tensors"]


def assert_intact(mapping):
    """Each value is its key's number, and each key is found once."""
    keys = list(mapping)
    assert len(keys) == len(mapping) == len(sh.DedupSet(keys))
    assert [mapping[key] for key in keys] == [key[0] for key in keys] == list(mapping.values())


class Trap:
    """Runs `Trap.action` the next time that any trap is sprung."""

    action = None

    @classmethod
    def spring(cls, *_):
        action, Trap.action = Trap.action, None
        if action:
            action()


class Keyed:
    pass


@dataclass
class WithProperty:
    value: object


class Computed(WithProperty):
    value = property(Trap.spring, lambda self, value: None)


class Finalized:
    __del__ = Trap.spring


class Watched:
    def __init__(self):
        weakref.finalize(self, Trap.spring)


class Temporary:
    """What it is read as holds the only reference to an object, which dies with the snapshot."""

    def __init__(self, make):
        self.make = make


sh.register(Keyed, key=Trap.spring)
sh.register(Temporary, key=lambda temporary: Nodes.Lam(Var(temporary.make()), None))

LEAVES = {
    "key=": Keyed,
    "property": lambda: Computed(None),
    "__del__": lambda: Temporary(Finalized),
    "weakref callback": lambda: Temporary(Watched),
}


def key_number(n, leaf):
    """All have one structure, so they share a bucket and split it."""
    return [n, leaf(), np.arange(4)]


CHANGES = {
    "clear": lambda mapping, leaf: mapping.clear(),
    "remove it": lambda mapping, leaf: mapping.pop(key_number(1, leaf), None),
    "grow": lambda mapping, leaf: mapping.update((key_number(n, leaf), n) for n in range(40)),
    "replace all": lambda mapping, leaf: [
        mapping.clear(),
        mapping.update((key_number(n, leaf), n) for n in (7, 8, 9)),
    ],
}

CALLS = {
    "get": (lambda mapping, key: mapping.get(key), {1, None}),
    "contains": (operator.contains, {True, False}),
    "set": (lambda mapping, key: mapping.__setitem__(key, 1), {None}),
    "setdefault": (lambda mapping, key: mapping.setdefault(key, 1), {1}),
    "pop": (lambda mapping, key: mapping.pop(key, None), {1, None}),
    "popitem": (lambda mapping, _: mapping.popitem()[1], {2}),
    "first item": (lambda mapping, _: next(iter(mapping.items()))[1], {0}),
}


@pytest.mark.parametrize("leaf", LEAVES.values(), ids=LEAVES)
def test_a_callback_may_change_the_map_that_called_it(leaf):
    before = live()
    for change in CHANGES.values():
        for call, answers in CALLS.values():
            mapping = sh.DedupMap((key_number(n, leaf), n) for n in range(3))
            Trap.action = lambda mapping=mapping, change=change: change(mapping, leaf)
            assert call(mapping, key_number(1, leaf)) in answers
            assert Trap.action is None
            assert_intact(mapping)
    del mapping
    assert live() == before


def test_a_finalizer_may_refill_a_map_that_is_being_cleared():
    mapping = sh.DedupMap(([n], Finalized()) for n in range(50))
    Trap.action = lambda: mapping.update(([n], n) for n in range(3))
    mapping.clear()
    assert len(mapping) == 3
    assert_intact(mapping)


def test_an_error_in_a_callback_leaves_a_map_as_it_was():
    mapping = sh.DedupMap((key_number(n, Keyed), n) for n in range(3))
    for name in "get", "contains", "set", "setdefault", "pop":
        Trap.action = lambda: 1 / 0
        with pytest.raises(ZeroDivisionError):
            CALLS[name][0](mapping, key_number(1, Keyed))
    assert list(mapping.values()) == [0, 1, 2]
    assert_intact(mapping)


def test_the_last_entry_is_removed_whatever_has_become_of_its_key():
    variable = Foreign.Var("x")
    mapping, members = sh.DedupMap([(variable, 1)]), sh.DedupSet([variable])
    variable.type = "int8"
    assert mapping.popitem()[1] == 1
    members.pop()
    assert len(mapping) == len(members) == 0


def change_a_map_from_threads():
    class Yielding:
        pass

    sh.register(Yielding, key=lambda _: os.sched_yield())
    sys.setswitchinterval(1e-5)
    before, mapping = live(), sh.DedupMap()
    # They differ where no sample looks, so each insertion reads them with the GIL released.
    weights = [np.arange(MIB // 4) == 5 + n for n in range(40)]
    weights = [sh.Tensor(mask.astype(np.int64), copy=False) for mask in weights]

    def work(n):
        key = [n % 2, Yielding(), weights[n].numpy()]
        mapping[key] = n % 2
        with suppress(RuntimeError):
            assert all(key[0] == value for key, value in mapping.items())
        return mapping.popitem()[0][2].argmax() if n % 4 else None

    with ThreadPoolExecutor(4) as pool:
        taken = [index for index in pool.map(work, range(40)) if index is not None]
    assert_intact(mapping)
    assert sorted(taken + [key[2].argmax() for key in mapping]) == list(range(5, 45))
    mapping.clear()
    weights.clear()
    assert live() == before


def test_threads_lose_no_entry_and_take_none_twice():
    run_isolated(change_a_map_from_threads)


def interrupt_tensor_work():
    """Each tensor has 200 GiB of elements, so a call that ran to its end would not be missed."""

    def windows(buffer):
        return sliding_window_view(buffer, len(buffer) // 2)

    buffer = np.arange(920_000).astype(np.uint8)
    zeros, before = np.zeros_like(buffer), live()
    a, b = (sh.Tensor(windows(buffer.copy()), copy=False) for _ in range(2))
    mapping, ticks = sh.DedupMap([([0, a], 0)]), []

    def tick(*_):
        # A call that checks only at its end would run the handler once.
        ticks.append(len(mapping))
        if len(ticks) == 2:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, tick)
    for call, *arguments in (
        (hash, a),
        (sh.fingerprint, a),
        (sh.fingerprint, windows(zeros)),
        (sh.structural_equal, a, b),
        (sh.first_mismatch, a, b),
        (sh.dedup, [a, b]),
        (mapping.setdefault, [0, b]),
        (mapping.pop, [0, b]),
        (sh.Tensor, windows(buffer[:120_000])[:, ::-1]),
    ):
        ticks.clear()
        signal.setitimer(signal.ITIMER_REAL, 0.02, 0.01)
        with pytest.raises(KeyboardInterrupt):
            call(*arguments)
    assert len(mapping) == 1
    assert mapping.pop([0, a]) == 0
    del a, b, arguments
    assert live() == before


def test_ctrl_c_stops_long_tensor_work():
    run_isolated(interrupt_tensor_work)


@contextmanager
def memory_to_spare(size):
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


def run_out_of_memory():
    before, size = live(), 80 * MIB
    array, text = np.zeros(size // 8), "a" * size
    array[5] = 1
    strings, swapped = np.array([text, "b"], object), array.view(">f8")
    wide = Op(0, (None,) * (size // 8))
    texts = Op(text + "b", (text.encode(),)), Op(text + "\ud800")
    kept_strings, borrowed = sh.Tensor(strings), sh.Tensor(swapped, copy=False)
    mapping = sh.DedupMap([([0], 0)])
    calls = {
        "tensor": lambda: sh.Tensor(array),
        "transposed": lambda: sh.Tensor(array.reshape(1024, -1).T),
        "strings": lambda: sh.Tensor(strings),
        "node": lambda: Op(0, (1.5, array)),
        "key": lambda: sh.StructuralKey([1.5, swapped]),
        "map key": lambda: mapping.setdefault([1, array], 1),
        "bytes": lambda: Op(text),
        "growing map": lambda: sh.DedupSet(range(1 << 28)),
    }
    # Free-threaded CPython makes its objects in address space that it reserved long before.
    if not FREE_THREADED:
        calls = {
            "string elements": kept_strings.numpy,
            "str field": lambda: texts[0].op,
            "bytes field": lambda: texts[0].args,
            "surrogate field": lambda: texts[1].op,
        } | calls
    for name, call in calls.items():
        print(name, file=sys.stderr)
        with memory_to_spare(16 * MIB), pytest.raises(MemoryError):
            call()

    # The long strings have made the allocator's reserve large enough to serve these.
    for call in borrowed.numpy, lambda: wide.args, lambda: pickle.dumps(wide):
        with memory_to_spare(16 * MIB), suppress(MemoryError):
            assert len(call()) >= size // 8

    # What needs no copy works, though there is no memory for a thread either.
    broadcast = sh.Tensor(np.broadcast_to(strings, (3, 2)))
    expected = (
        sh.fingerprint(array),
        sh.fingerprint(np.array([text, "b"] * 3, object).reshape(3, 2)),
    )
    with memory_to_spare(MIB):
        assert (sh.fingerprint(array), sh.fingerprint(broadcast)) == expected
    assert list(mapping.items()) == [([0], 0)]
    wide = texts = kept_strings = borrowed = mapping = broadcast = calls = call = None
    assert live() == before


def test_a_failed_allocation_raises_memory_error():
    run_isolated(run_out_of_memory)


def keep_until_memory_runs_out():
    array, empty = np.arange(2), live()
    wide = [Op((Op(1),) * (8 * MIB))]
    makers = [
        lambda n: Op(n + 0.5),
        lambda _: Var(None),
        lambda _: Op(array),
        lambda _: Op(Foreign.Var(None)),
        lambda _: sh.StructuralKey([array]),
    ]
    before = live()
    for make in makers:
        for spare in 3, 8:
            # Only the arena may run short, so the list is whole from the start.
            kept = [None] * MIB
            with memory_to_spare(spare * MIB), pytest.raises(MemoryError):
                for n in range(len(kept)):
                    kept[n] = make(n)
            del kept
            assert live() == before
    with memory_to_spare(MIB):
        wide.clear()
    assert live() == empty


def test_keeping_ever_more_raises_memory_error_and_dropping_needs_no_memory():
    run_isolated(keep_until_memory_runs_out)
