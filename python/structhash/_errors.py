"""Refusals, and saying where in a value they arose."""

import signal
import sys

_PATH_ENDS = 200


class UnreadableError(TypeError):
    """A value cannot be read whole. The reader adds its path."""


def short_path(path: str) -> str:
    path = path.removeprefix(".")
    if len(path) > 2 * _PATH_ENDS:
        return f"{path[:_PATH_ENDS]} ... {path[-_PATH_ENDS:]}"
    return path or "the root"


def located(error: BaseException, path: str, is_ours: bool) -> BaseException:
    """Return the exception to raise. One from the user's own code only gains a note."""
    if isinstance(error, UnreadableError):
        return TypeError(f"at {short_path(path)}: {error}")
    if is_ours:
        return type(error)(f"at {short_path(path)}: {error}")
    error.add_note(f"raised while structhash was reading {short_path(path)}")
    return error


def handle_interrupt() -> None:
    """Run the handler of a Ctrl-C that a walk took from the interpreter."""
    if callable(handler := signal.getsignal(signal.SIGINT)):
        handler(signal.SIGINT, sys._getframe().f_back)
