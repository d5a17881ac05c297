"""What the command shows: colour and progress at a terminal, and plain text elsewhere."""

import contextlib
import json
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TextIO, TypeAlias

Progress: TypeAlias = Callable[[int, int], object]
"""Takes the bytes done and their total."""

BOLD, RED, GREEN = 1, 31, 32
_QUIET_SECONDS = 0.5


def paint(text: str, colour: int, stream: TextIO | None = None) -> str:
    is_wanted = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return f"\x1b[{colour}m{text}\x1b[0m" if is_wanted and (stream or sys.stdout).isatty() else text


def printable(text: str) -> str:
    """Return a user's text as one line that cannot steer a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def complain(message: str) -> None:
    # A progress bar may be on the line.
    start = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(start + paint("structhash:", RED, sys.stderr), printable(message), file=sys.stderr)


def print_json(result: object) -> None:
    print(json.dumps(result, indent=2))


def size_text(count: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count} B"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


@contextlib.contextmanager
def progress_bar(doing: str) -> Iterator[Progress]:
    """Show a bar at a terminal, once the work has lasted. Its clock runs during a long call too."""
    bar = None
    # tqdm comes with the extras, whose absence is reported where a file needs one.
    with contextlib.suppress(ImportError):
        if sys.stderr.isatty():
            from tqdm import tqdm

            bar = tqdm(
                desc=doing, unit="B", unit_scale=True, leave=False, miniters=0, delay=_QUIET_SECONDS
            )
    if bar is None:
        yield lambda done, total: None
        return
    is_over = threading.Event()

    def advance(done: int, total: int) -> None:
        bar.n, bar.total = done, total

    def draw() -> None:
        while not is_over.wait(0.1):
            bar.update(0)

    drawer = threading.Thread(target=draw, daemon=True)
    drawer.start()
    try:
        yield advance
    finally:
        is_over.set()
        drawer.join()
        bar.close()
