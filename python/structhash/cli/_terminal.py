"""What the command shows: colour and progress at a terminal, and plain text elsewhere."""

import contextlib
import io
import json
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TextIO

from structhash._printable import printable

type Progress = Callable[[int, int], object]
"""Takes the bytes done and their total."""

BOLD, RED, GREEN = 1, 31, 32
_QUIET_SECONDS = 0.5


def paint(text: str, colour: int, stream: TextIO | None = None) -> str:
    is_wanted = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return f"\x1b[{colour}m{text}\x1b[0m" if is_wanted and (stream or sys.stdout).isatty() else text


def complain(message: str) -> None:
    """Tell of an error. If that fails too, the exit status is all that is left to tell it."""
    with contextlib.suppress(OSError):
        # A progress bar may be on the line.
        start = "\r\x1b[K" if sys.stderr.isatty() else ""
        print(start + paint("structhash:", RED, sys.stderr), printable(message), file=sys.stderr)


def reserve_streams() -> None:
    """Make writes to a closed stream fail. Python drops them, and gives its number to a file."""
    for number, name in (1, "stdout"), (2, "stderr"):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDONLY), number)
            setattr(sys, name, open(number, "w", closefd=False))  # noqa: SIM115
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def drop_unwritable_text() -> None:
    """Python would try it again as it exits, and then replace the exit status with 120."""
    for stream in sys.stdout, sys.stderr:
        try:
            stream.flush()
        except OSError:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), stream.fileno())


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
