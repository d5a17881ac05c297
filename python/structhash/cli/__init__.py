"""The `structhash` command. A compiler is imported only when a file needs it."""

import argparse
import atexit
import gc
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn, override

from structhash._core import __version__
from structhash._printable import printable
from structhash.cli import _commands, _dups
from structhash.cli._files import CommandError, Errors
from structhash.cli._terminal import complain, drop_unwritable_text, reserve_streams

_EXAMPLES = """\
examples:
  structhash diff old.onnx new.onnx
  structhash diff --skip-tensor-content base.onnx tuned.onnx
  structhash hash *.mlir
  structhash dups models/
  structhash dedup model.onnx -o smaller.onnx

The exit status is 0 on success, 1 if diff finds a difference, and 2 on an error."""


class _Parser(argparse.ArgumentParser):
    @override
    def error(self, message: str) -> NoReturn:
        # It may quote the name of a file.
        super().error(printable(message))

    @override
    def _print_message(self, message: str, file: Any = None) -> None:
        # The base class hides a failure to write, so that `--version` would succeed.
        if file is sys.stdout:
            print(message, end="", flush=True)
        else:
            super()._print_message(message, file)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="structhash",
        description="Compare, fingerprint and shrink .onnx and .mlir files by what they compute.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"structhash {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, run: object, summary: str, details: str) -> argparse.ArgumentParser:
        made = commands.add_parser(name, help=summary, description=details)
        made.set_defaults(run=run, parser="xdsl")
        made.add_argument("--json", action="store_true", help="print the result as JSON")
        if name != "dedup":
            made.add_argument(
                "--parser",
                choices=["xdsl", "iree"],
                help="what reads .mlir files (default: xdsl); iree knows more dialects",
            )
        return made

    diff = command(
        "diff",
        _commands.diff,
        "show where two programs first differ",
        "Exit with 0 if A and B are the same program. Otherwise show their first difference and "
        "exit with 1. Inner names, comments and how tensors are stored do not count.",
    )
    diff.add_argument("left", metavar="A", help="a .onnx or .mlir file")
    diff.add_argument("right", metavar="B", help="a file of the same kind")
    diff.add_argument(
        "--skip-tensor-content",
        action="store_true",
        help="compare tensors only by type and shape: is it the same architecture?",
    )
    command(
        "hash",
        _commands.fingerprints,
        "print each file's fingerprint",
        "Print a fingerprint and a name for each FILE, as sha256sum does. Files that diff calls "
        "equal have one fingerprint, on every machine.",
    ).add_argument("files", metavar="FILE", nargs="+", help="a .onnx or .mlir file")
    dups = command(
        "dups",
        _dups.dups,
        "list duplicate files, functions and weights",
        "List the files, functions and weights that occur more than once, within and across "
        "files, with the bytes that merging them would save. Nothing is changed.",
    )
    dups.add_argument("paths", metavar="PATH", nargs="+", help="a file, or a folder to search")
    dups.add_argument(
        "--all", action="store_true", help="list every group and member, not just the first"
    )
    dedup = command(
        "dedup",
        _commands.dedup,
        "merge what a program repeats",
        "Write IN with its equal weights, operations and functions merged, where that is safe. "
        "If anything fails, IN and any earlier OUT stay whole.",
    )
    dedup.add_argument("input", metavar="IN", help="a .onnx or .mlir file")
    dedup.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        required=True,
        help="the file to write, which may be IN; external data goes beside it",
    )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    reserve_streams()
    if arguments is None:
        # The process is ours. A parsed program is all alive, so searching it for garbage is in
        # vain, and so is freeing it just before the process ends.
        gc.disable()
        atexit.register(gc.freeze)
    # So that a half-written file is removed.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    options, errors = None, Errors()
    try:
        options = _parser().parse_args(arguments, argparse.Namespace(errors=errors))
        status: int = options.run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        complain("interrupted")
        return 130
    except BrokenPipeError:
        status = 141
    except BaseException as error:  # Python's own status, 1, would say that two files differ.
        if isinstance(error, SystemExit) and options is None:  # The arguments' parser is done.
            raise
        complain(str(error) if isinstance(error, CommandError | OSError) else repr(error))
        return 2
    finally:
        signal.signal(signal.SIGTERM, before)
        drop_unwritable_text()
    return 2 if errors.told else status
