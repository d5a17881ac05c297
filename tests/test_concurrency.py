"""Threads and `fork`. Each runs in its own interpreter, where a deadlock is a failure."""

import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import structhash as sh
from checks import run_isolated
from lang import Foreign, Nodes


class Yielding:
    """A leaf whose key lets other threads run in the middle of a call."""


sh.register(Yielding, key=lambda _: os.sched_yield())


def layer(n):
    ir = Nodes if n % 2 else Foreign
    x = ir.Var("x")
    return ir.Lam(x, ir.Op("matmul", (x, Yielding(), np.arange(1 << 17) + n)))


def share_between_threads():
    sys.setswitchinterval(1e-5)
    expected = [sh.fingerprint(layer(n)) for n in range(10)]
    shared, cache = [layer(n) for n in range(10)], sh.DedupMap()

    def work(task):
        n = task // 4 % 10
        assert sh.fingerprint(layer(n)) == expected[n]
        assert sh.structural_equal(shared[n], layer(n))
        return cache.setdefault(layer(n), task)

    with ThreadPoolExecutor(4) as pool:
        winners = list(pool.map(work, range(160)))
    assert len(cache) == len(set(winners)) == 10


def test_threads_share_nodes_and_a_map():
    run_isolated(share_between_threads)


def read_while_another_thread_writes():
    items, stop = [], threading.Event()

    def rewrite():
        while not stop.is_set():
            items[:] = [[Yielding(), np.arange(1 << 17), "x" * n] for n in range(5)]
            os.sched_yield()
            items.clear()

    writer = threading.Thread(target=rewrite, daemon=True)
    writer.start()
    for _ in range(200):
        try:
            assert len(sh.fingerprint(items)) == 32
        except (RuntimeError, ValueError) as error:
            assert "changed" in str(error)
    stop.set()
    writer.join()


def test_a_value_changing_under_a_call_does_not_crash():
    run_isolated(read_while_another_thread_writes)


def fork_beside_a_busy_thread():
    node, cache, stop = layer(1), sh.DedupMap(), threading.Event()
    expected = sh.fingerprint(node)

    def stay_busy():
        while not stop.is_set():
            sh.fingerprint(layer(3))
            cache[layer(3)] = cache[layer(5)] = 0

    busy = threading.Thread(target=stay_busy, daemon=True)
    busy.start()
    for _ in range(20):
        if (child := os.fork()) == 0:
            signal.alarm(20)
            agrees = sh.fingerprint(layer(1)) == expected and node == layer(1)
            os._exit(0 if agrees and cache.setdefault(node, 7) == 7 else 1)
        assert os.waitpid(child, 0)[1] == 0
    stop.set()
    busy.join()


def test_a_forked_child_can_use_everything():
    run_isolated(fork_beside_a_busy_thread)
