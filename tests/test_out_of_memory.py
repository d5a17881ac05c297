"""Each operation under a range of memory limits: it answers or raises MemoryError."""

import os
import pickle
import resource
import signal
import traceback
from pathlib import Path

import numpy as np
import pytest
import structhash as sh
from checks import run_python
from lang import Foreign, Nodes, variables
from structhash import passes
from structhash._core import usage
from structhash.ir import ssa

MIB = 1 << 20
SIZE = 500_000
# Set STRUCTHASH_SPARE_MIB to try more limits.
SPARE_MIB = [float(spare) for spare in os.environ.get("STRUCTHASH_SPARE_MIB", "0 12").split()]
Op = Nodes.Op


@sh.node
class Sum:
    terms: object = sh.field(commutative=True)


def chain(ir, leaf, size=SIZE):
    var = ir.Var("x")
    term = ir.Op(leaf, var)
    for index in range(size):
        term = ir.Op(term, index + 0.5)
    return ir.Lam(var, term)


def questions(a, b, other):
    return {
        "hash": lambda: sh.structural_hash(a),
        "fingerprint": lambda: sh.fingerprint(a),
        "equal": lambda: sh.structural_equal(a, b),
        "compare": lambda: sh.compare(a, other),
        "mismatch": lambda: sh.first_mismatch(a, other) is None,
        "free_vars": lambda: len(sh.free_vars(a)),
        "filter": lambda: sh.structural_hash(a, ignore={"type"}, commutative=True),
        "dedup": lambda: sh.dedup([a, b, other]),
        "key": lambda: sh.StructuralKey(a) == sh.StructuralKey(b),
    }


def on_nodes(a, b, other):
    pickled = pickle.dumps(a)
    return questions(a, b, other) | {
        "share": lambda: len(passes.share((a, b))),
        "sort": lambda: len(Op(Sum((a, other))).op.terms),
        "dumps": lambda: len(pickle.dumps(a)),
        "loads": lambda: pickle.loads(pickled) == a,
    }


def deep_nodes():
    return on_nodes(*(chain(Nodes, leaf) for leaf in (0, 0, 1)))


def deep_objects():
    return questions(*(chain(Foreign, leaf) for leaf in (0, 0, 1)))


def wide_nodes():
    def wide(leaf):
        bound = variables(Nodes, range(SIZE // 2))
        return Nodes.Function(bound, Sum((*(Op(var) for var in bound), leaf)))

    return on_nodes(wide(0), wide(0), wide(1))


def many_values():
    items = [(index, 0.5) for index in range(SIZE)]
    inputs, flags = [()] * 4 * SIZE, [False] * 4 * SIZE
    unordered, text = dict.fromkeys(items), "a" * 64 * MIB
    node = Op(text)
    return {
        "dedup": lambda: len(sh.dedup(items)),
        "map": lambda: len(sh.DedupMap(zip(items, items, strict=True))),
        "dict": lambda: hash(Op(unordered)),
        "text": lambda: sh.fingerprint(node),
        "partition": lambda: len(passes.partition(inputs, flags, flags)),
        "results": lambda: len([sh.structural_hash(index) for index in range(4 * SIZE)]),
    }


def tensors():
    a, b = np.arange(4e6), np.arange(4e6)
    return questions(a[::2], b[::2], b[1::2]) | {"copy": lambda: sh.Tensor(a[::2]).shape}


def programs():
    builder = ssa.Builder("i32")
    value = builder.constant(ssa.splat(1, [4]))
    for _ in range(SIZE // 10):
        builder.value("reshape", value, effects=ssa.PURE)
        value = builder.value("reshape", value, effects=ssa.PURE)
    builder.ret(value)
    module = ssa.Module.of(builder.function("f"))
    every = passes.cse, passes.dedup_functions, passes.dedup_constants, passes.fold_splats
    calls = {apply.__name__: lambda apply=apply: len(apply(module).report) for apply in every}
    return calls | {"fuse": lambda: len(passes.fuse(module, lambda _: True).report)}


def call_with_little_memory(call, spare):
    cells = usage()["cells"]
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + int(spare * MIB), limits[1]))
    try:
        call()
    except MemoryError:
        pass
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
    assert usage()["cells"] <= cells + 100
    assert Op(1.5) == Op(1.5)


def sweep(calls):
    """Each call starts from the same heap, in a process of its own."""
    failures = []
    for name, call in calls.items():
        for spare in SPARE_MIB:
            if (child := os.fork()) == 0:
                signal.alarm(100)
                try:
                    call_with_little_memory(call, spare)
                except BaseException:
                    traceback.print_exc(limit=-2)
                    os._exit(1)
                os._exit(0)
            if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
                failures.append((name, spare, status))
    assert not failures, failures


@pytest.mark.parametrize(
    "case", [deep_nodes, deep_objects, wide_nodes, many_values, tensors, programs]
)
def test_running_out_never_aborts(case):
    source = f"import test_out_of_memory as test; test.sweep(test.{case.__name__}())"
    run_python(source, OPENBLAS_NUM_THREADS="1")
