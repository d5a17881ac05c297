"""Times two implementations side by side, with a new process for each case."""

import argparse
import gc
import math
import multiprocessing
import os
import re
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

# A race goes on until it has had this many rounds and this many seconds.
least_rounds, least_seconds = 3, 0.5


@dataclass(frozen=True)
class Row:
    """What one job costs structhash and its peer, in seconds or in bytes."""

    work: str
    ours: float
    peer: str = ""
    theirs: float = math.nan
    target: float | None = None
    """The least ratio wanted, or for bytes the most."""
    headline: str = ""
    """The line of the README's table that this row is part of."""
    in_bytes: bool = False

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


@dataclass(frozen=True)
class Case:
    """Rows that share an input. A size is passed to `run`, and fills the braces in the title."""

    title: str
    run: Callable[..., Iterable[Row]]
    size: int | None = None

    @property
    def name(self) -> str:
        return self.title.format(self.size)

    def shrunk(self) -> Case:
        return replace(self, size=self.size and max(self.size // 100, 10))


@dataclass(frozen=True)
class Call:
    """Work to time. `prepare` makes the arguments anew before each run, off the clock."""

    run: Callable[..., object]
    prepare: Callable[[], Sequence[Any]] = tuple


def race(
    work: str,
    ours: Call,
    peer: str = "",
    theirs: Call | None = None,
    *,
    expect: object = None,
    target: float | None = None,
    headline: str = "",
) -> Row:
    """The best time of each side. They take turns, so that both meet the same noise.

    Every run of either side must return `expect`, if that is given.
    """
    calls = {"structhash": ours} | ({peer: theirs} if theirs else {})
    best, rounds, end = dict.fromkeys(calls, math.inf), 0, time.perf_counter() + least_seconds
    while rounds < least_rounds or time.perf_counter() < end:
        for side, call in calls.items():
            seconds, result = timed(call.run, *call.prepare())
            check(expect is None or result == expect, f"{work}, by {side}")
            best[side] = min(best[side], seconds)
            del result  # Freed before the next run, and off the clock.
        rounds += 1
    return Row(work, best["structhash"], peer, best.get(peer, math.nan), target, headline)


def hardest(rows: Iterable[Row]) -> Row:
    """Of one job against several peers, the row of the fastest peer."""
    return min(rows, key=lambda row: row.theirs)


def timed(work: Callable[..., Any], *arguments: object) -> tuple[float, Any]:
    """The seconds that one call takes with the garbage collector off, and its result."""
    gc.disable()
    try:
        start = time.perf_counter()
        result = work(*arguments)
        return time.perf_counter() - start, result
    finally:
        gc.enable()


def check(holds: bool, what: str) -> None:
    """Fails the case, since the time of a wrong answer means nothing."""
    if not holds:
        raise RuntimeError(f"wrong answer: {what}")


def check_hash(hash_of: Callable[[Any], object], value: object, copy: object, miss: object) -> None:
    check(hash_of(value) == hash_of(copy), "a copy has another hash")
    check(hash_of(value) != hash_of(miss), "a near miss has the same hash")


def firsts(keys: Iterable[object]) -> list[int]:
    """What `sh.dedup` returns, for peers that have only keys."""
    seen: dict[object, int] = {}
    return [seen.setdefault(key, index) for index, key in enumerate(keys)]


def in_new_process[T](function: Callable[..., T], *arguments: object, start: str = "fork") -> T:
    """A fork saves importing the peers again, which takes longer than most cases."""
    with ProcessPoolExecutor(1, multiprocessing.get_context(start)) as pool:
        return pool.submit(function, *arguments).result()


def keep_bytecode() -> None:
    """Where Python is told to write none, each command that we time would compile its imports."""
    if sys.dont_write_bytecode:
        sys.dont_write_bytecode = False
        sys.pycache_prefix = str(Path(__file__).parent.parent / "target" / "pycache")
        os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=sys.pycache_prefix)


def measure(cases: Iterable[Case], quick: bool) -> Iterator[tuple[str, list[Row]]]:
    """Each case's name and rows. One that raises or crashes is reported, and has no rows."""
    for case in map(Case.shrunk, cases) if quick else cases:
        try:
            rows = in_new_process(rows_of, case, quick)
        except Exception:
            print(f"{case.name} failed:\n{traceback.format_exc()}", file=sys.stderr, flush=True)
            rows = []
        yield case.name, rows


def rows_of(case: Case, quick: bool) -> list[Row]:
    global least_rounds, least_seconds
    if quick:
        least_rounds, least_seconds = 1, 0.0
    return list(case.run(case.size) if case.size else case.run())


def exit_on_failures(measured: dict[str, list[Row]]) -> None:
    if failed := [name for name, rows in measured.items() if not rows]:
        sys.exit("\n  ".join(["These cases failed:", *failed]))


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("words", nargs="*", help="run the cases whose name has one of these")
    parser.add_argument("--quick", action="store_true", help="run each once, on a small input")
    return parser


def select(cases: Sequence[Case], words: list[str], parser: argparse.ArgumentParser) -> list[Case]:
    # From the start of a word, so that "ast" does not select "last".
    wanted = re.compile(rf"\b({'|'.join(map(re.escape, words))})", re.IGNORECASE)
    if not (chosen := [case for case in cases if wanted.search(case.name)]):
        parser.error("\n  ".join(["no case matches. They are:", *(case.name for case in cases)]))
    return chosen
