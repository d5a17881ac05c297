"""Times two implementations side by side and formats the figures as Markdown."""

import gc
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

TABLE_HEAD = (
    "| Work | structhash | Peer | Peer's cost | Ratio | Target | Met |\n"
    "|---|--:|---|--:|--:|--:|---|"
)


@dataclass(frozen=True)
class Case:
    """Rows that share an input. Nothing is built until `run` is iterated."""

    name: str
    run: Callable[[], Iterable[Row | SizeRow]]


@dataclass(frozen=True)
class Call:
    """Work to time. `prepare` makes the arguments anew before each run, off the clock."""

    run: Callable[..., object]
    prepare: Callable[[], tuple[Any, ...]] = tuple


class Times(NamedTuple):
    """Seconds taken by structhash and by the peer."""

    ours: float
    theirs: float

    def per(self, count: int) -> Times:
        return Times(self.ours / count, self.theirs / count)


@dataclass(frozen=True)
class Row:
    """One comparison. `target` is the least ratio wanted, or a description."""

    work: str
    peer: str
    times: Times
    target: float | str = ""

    @property
    def ratio(self) -> float:
        return self.times.theirs / self.times.ours

    def cells(self) -> list[str]:
        (ours, theirs), ratio = self.times, self.ratio
        if isinstance(self.target, str):
            goal = [self.target, ""]
        else:
            goal = [f"{self.target:g}x", _met(ratio >= self.target)]
        return [self.work, _duration(ours), self.peer, _duration(theirs), f"{ratio:,.2f}x", *goal]


@dataclass(frozen=True)
class SizeRow:
    """Bytes used, against the most that is wanted."""

    work: str
    size: float
    limit: int

    def cells(self) -> list[str]:
        met = _met(self.size <= self.limit)
        return [self.work, _bytes(self.size), "", "", "", _bytes(self.limit), met]


def race(ours: Call, theirs: Call, repeats: int, expect: object = None) -> Times:
    """The best time of each side. They take turns, so that both meet the same noise.

    Every run of either side must return `expect`, if that is given.
    """
    best = [math.inf, math.inf]
    for _ in range(repeats):
        for side, call in enumerate((ours, theirs)):
            seconds, result = timed(call.run, *call.prepare())
            check(expect is None or result == expect, f"{('our', 'the peer')[side]} verdict")
            best[side] = min(best[side], seconds)
            del result  # Freed before the next run, and off the clock.
    return Times(*best)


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
    """Stops the run, since the time of a wrong answer means nothing."""
    if not holds:
        raise RuntimeError(f"wrong answer: {what}")


def table_line(case: str, row: Row | SizeRow) -> str:
    return f"| {case}: {' | '.join(row.cells())} |"


def _duration(seconds: float) -> str:
    for unit, scale in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= scale:
            return f"{seconds / scale:.2f} {unit}"
    return f"{seconds * 1e9:.1f} ns"


def _bytes(size: float) -> str:
    return f"{size / 1e6:.0f} MB" if size >= 1e6 else f"{round(size, 1):g} B"


def _met(reached: bool) -> str:
    return "yes" if reached else "**no**"
