"""Finds the duplicate functions in a folder of Python, then those in a stack of layers.

The first half reads `ast` nodes as they are. The second declares a small IR with weights.
"""

import argparse
import ast
import gc
import sys
import sysconfig
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import structhash as sh
from numpy.typing import NDArray

Definition = ast.FunctionDef | ast.AsyncFunctionDef
THIRD_PARTY = {"site-packages", "dist-packages"}
WIDTH = 512


def python_files(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.rglob("*.py")
        if path.is_file() and THIRD_PARTY.isdisjoint(path.relative_to(folder).parts)
    )


def parse(path: Path) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(path.read_bytes())  # Bytes, so that a coding line is honoured.
    except SyntaxError, ValueError, RecursionError, OSError:
        return None


def definitions(node: ast.AST) -> Iterator[Definition]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Definition):
            yield child
        if not isinstance(child, ast.expr):  # No expression holds a `def`.
            yield from definitions(child)


def duplicate_groups(firsts: list[int]) -> list[list[int]]:
    """Turns the answer of `sh.dedup` into lists of the indices of equal items."""
    groups = defaultdict(list)
    for index, first in enumerate(firsts):
        groups[first].append(index)
    return [group for group in groups.values() if len(group) > 1]


def dedup_by_dump(functions: list[Definition]) -> list[int]:
    seen: dict[str, int] = {}
    return [seen.setdefault(ast.dump(node), index) for index, node in enumerate(functions)]


def report_functions(folder: Path) -> None:
    print(f"Functions in {folder}", flush=True)
    files = python_files(folder)
    functions: list[Definition] = []
    places: list[str] = []
    unparsed = 0
    for path in files:
        if (module := parse(path)) is None:
            unparsed += 1
            continue
        for function in definitions(module):
            functions.append(function)
            places.append(f"{path.relative_to(folder).as_posix()}:{function.lineno}")
    print(f"  {len(functions):,} functions in {len(files):,} files ({unparsed} did not parse)")

    start = time.perf_counter()
    firsts = sh.dedup(functions)
    our_seconds = time.perf_counter() - start

    start = time.perf_counter()
    expected = dedup_by_dump(functions)
    dump_seconds = time.perf_counter() - start
    if firsts != expected:
        sys.exit("structhash and ast.dump found different groups")

    def lines(group: list[int]) -> int:
        function = functions[group[0]]
        return (function.end_lineno or function.lineno) - function.lineno + 1

    groups = sorted(duplicate_groups(firsts), key=lines, reverse=True)
    print(f"  {sum(map(len, groups)):,} of them fall into {len(groups):,} groups of duplicates")
    for group in groups[:3]:
        print(f"    {functions[group[0]].name}, {lines(group)} lines, {len(group)} copies")
        for index in group[:3]:
            print(f"      {places[index]}")
    print(f"  structhash took {our_seconds:.2f} s")
    print(f"  ast.dump took {dump_seconds:.2f} s and found the same groups")


@sh.node(kind="var")
class Var:
    name: str = sh.field(ignore=True)
    dtype: str = "float32"


@sh.node
class Dense:
    input: object
    weight: object


@sh.node
class Add:
    left: object
    right: object


@sh.node
class Function:
    params: tuple[Var, ...] = sh.field(binds="body")
    body: object


def residual_layer(number: int, weight: NDArray[np.float32]) -> Function:
    x = Var(f"x{number}")
    return Function((x,), Add(x, Dense(x, weight)))


def layer_weights() -> list[NDArray[np.float32]]:
    """Layers 0-5 are untied, 6-10 are tied to them, and 11 is one bit off 0."""
    rng = np.random.default_rng(0)
    untied = [rng.standard_normal((WIDTH, WIDTH), np.float32) for _ in range(6)]
    tied = [untied[source].copy() for source in (0, 1, 0, 1, 2)]
    near_miss = untied[0].copy()
    near_miss.view(np.uint32)[300, 7] ^= 1
    return [*untied, *tied, near_miss]


def report_layers() -> None:
    layers = [residual_layer(number, weight) for number, weight in enumerate(layer_weights())]
    print(f"A stack of {len(layers)} layers, each with a {WIDTH} x {WIDTH} weight")

    start = time.perf_counter()
    firsts = sh.dedup(layers)
    seconds = time.perf_counter() - start

    for first, *copies in duplicate_groups(firsts):
        print(f"  merged into layer {first}: {', '.join(map(str, copies))}")
    print(f"  {len(set(firsts))} distinct layers remain, found in {seconds * 1e3:.2f} ms")
    print(f"  layer {len(layers) - 1} is one bit away from layer 0, and did not merge:")
    for line in str(sh.first_mismatch(layers[0], layers[-1])).splitlines():
        print(f"    {line}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=sysconfig.get_path("stdlib"),
        help="where to look (default: this Python's standard library)",
    )
    folder = parser.parse_args().folder
    if not folder.is_dir():
        parser.error(f"{folder} is not a folder")

    gc.disable()  # Syntax trees have no cycles, and scanning millions of nodes for them is slow.
    report_functions(folder)
    print()
    report_layers()


if __name__ == "__main__":
    main()
