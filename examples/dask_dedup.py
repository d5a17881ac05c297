"""Dedups a corpus of functions on a Dask cluster, and checks the result against one process.

Fingerprints bring the candidates together on one worker, and exact equality decides among them.
Needs `dask[distributed]`.
"""

import argparse
import pickle
import random
import sys
from contextlib import ExitStack
from operator import itemgetter
from typing import Any

import dask.bag
import numpy as np
import structhash as sh
from dask.distributed import Client, LocalCluster
from structhash.ir import ssa

# Fingerprints and equality must be given the same options.
OPTIONS: dict[str, Any] = {"ignore": {"name"}}

# A fingerprint, a position in the corpus, and a pickled node.
Candidate = tuple[bytes, int, bytes]


def load(position: int) -> ssa.Function:
    """Stands for reading one function of the corpus. Many differ only in a weight, or a name."""
    dice = random.Random(position)
    weights = np.ones((16, 16), np.float32)
    weights[7, dice.randrange(8)] = 2
    builder = ssa.Builder(ssa.TensorType("float32", weights.shape))
    values = [*builder.arguments, builder.constant(weights)]
    for _ in range(2):
        opcode, operand = dice.choice(["add", "mul", "matmul"]), dice.choice(values)
        values.append(builder.value(opcode, values[-1], operand, effects=ssa.PURE))
    builder.ret(values[-1], attributes={"targets": set(dice.sample(["cpu", "gpu", "tpu"], 2))})
    return builder.function(f"f{position}")


def candidate(position: int, fingerprint_bytes: int) -> Candidate:
    node = load(position)
    return sh.fingerprint(node, **OPTIONS)[:fingerprint_bytes], position, pickle.dumps(node)


def confirm(group: list[Candidate]) -> list[tuple[int, int]]:
    """Pairs each position in a group with that of the first function that is exactly equal."""
    _, positions, pickles = zip(*sorted(group, key=itemgetter(1)), strict=True)
    firsts = sh.dedup(map(pickle.loads, pickles), **OPTIONS) if len(group) > 1 else [0]
    return [(position, positions[first]) for position, first in zip(positions, firsts, strict=True)]


def dedup_on_cluster(client: Client, count: int, fingerprint_bytes: int) -> tuple[list[int], int]:
    """Returns what `sh.dedup` would, and how many fingerprints there were."""
    groups = (
        dask.bag.from_sequence(range(count), npartitions=4 * max(1, len(client.nthreads())))
        .map(candidate, fingerprint_bytes)
        .groupby(itemgetter(0), shuffle="tasks")
        .pluck(1)
        .map(confirm)
        .compute(scheduler=client)
    )
    return [first for _, first in sorted(pair for group in groups for pair in group)], len(groups)


def local_cluster(workers: int) -> LocalCluster:
    return LocalCluster(
        host="127.0.0.1",
        n_workers=workers,
        threads_per_worker=1,  # Walks hold the GIL, so only processes add speed.
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--functions", type=int, default=5000, help="the size of the corpus")
    parser.add_argument("--scheduler", help="a cluster's address (default: two local processes)")
    parser.add_argument(
        "--fingerprint-bytes",
        type=int,
        choices=range(33),
        default=32,
        metavar="N",
        help="cut fingerprints to N bytes, to see that collisions change no answer",
    )
    options = parser.parse_args()
    if options.functions < 1:
        parser.error("--functions must be at least 1")

    with ExitStack() as stack:
        cluster = options.scheduler or stack.enter_context(local_cluster(workers=2))
        client = stack.enter_context(Client(cluster))
        print(f"{options.functions:,} functions on {len(client.nthreads())} workers", flush=True)
        firsts, groups = dedup_on_cluster(client, options.functions, options.fingerprint_bytes)
    print(f"  {groups:,} fingerprints, {len(set(firsts)):,} distinct functions")

    if firsts != sh.dedup(map(load, range(options.functions)), **OPTIONS):
        sys.exit("the cluster and one process found different groups")
    print("  one process found the same groups")


if __name__ == "__main__":
    main()
