"""Threads and `fork`. Each runs in its own interpreter, where a deadlock is a failure."""

import dataclasses
import enum
import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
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


def look_up_and_add(table, node):
    table[Nodes.Op("added")] = table[node]
    return table, sh.fingerprint(node)


def test_a_map_can_be_sent_to_a_worker_of_a_fork_server():
    def function():
        x = Nodes.Var("x")
        return Nodes.Lam(x, (x, sh.Name("free"), np.arange(3)))

    table = sh.DedupMap([(function(), "found")])
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        returned, digest = pool.apply(look_up_and_add, (table, function()))
    assert [returned[function()], returned[Nodes.Op("added")]] == ["found", "found"]
    assert digest == sh.fingerprint(function())


def exit_while_daemons_work():
    color, weights = enum.Enum("Color", "RED"), np.arange(1 << 21)
    jobs = [
        lambda: sh.structural_hash([color.RED, np.int8(1), Yielding()]),
        lambda: sh.fingerprint(weights),
        lambda: sh.DedupMap([(layer(n), n) for n in range(4)]),
        lambda: Nodes.Op(Nodes.Op(Foreign.Op(0))).op.op,
    ]
    for job in jobs:
        threading.Thread(
            target=lambda job=job: all(job() for _ in iter(int, 1)), daemon=True
        ).start()
    time.sleep(0.1)


@pytest.mark.parametrize("_", range(4))
def test_the_process_may_exit_while_daemon_threads_work(_):
    run_isolated(exit_while_daemons_work)


def nest_calls_through_callbacks():
    roles = [
        {"key": lambda wrap: Nodes.Op(wrap.body)},
        {"key": lambda wrap: sh.structural_hash([wrap.body])},
        {"kind": "var", "identity": "body"},
    ]
    for role in roles:
        wrap = sh.register(dataclasses.make_dataclass("Wrap", ["body"]), **role)
        for leaf, depth, error in (0, 30_000, RecursionError), (object(), 60, TypeError):
            term = leaf
            for _ in range(depth):
                term = wrap(term)
            with pytest.raises(error):
                sh.structural_hash([term])


def nest_calls_on_a_small_stack():
    sys.setrecursionlimit(1_000_000)
    threading.stack_size(1 << 21)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(nest_calls_through_callbacks).result()


def test_callbacks_that_call_back_end_in_an_error_and_not_a_crash():
    run_isolated(nest_calls_on_a_small_stack)
