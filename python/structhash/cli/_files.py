"""What the commands need from a file of either kind, and how its faults are told."""

import contextlib
import gc
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

from structhash.cli._light_onnx import import_onnx_lightly
from structhash.cli._terminal import Progress, complain

SUFFIXES = (".onnx", ".mlir")
# The library says where in a Python value a fault lies, which means nothing for a file.
_PLACE = re.compile(r"^at (the root|<key>\S*): ")


class CommandError(Exception):
    """A fault, as the one line that the user sees."""


class Errors:
    """The faults that a command goes on from, and that still decide its exit status."""

    def __init__(self) -> None:
        self.told: list[str] = []

    def tell(self, message: str) -> None:
        self.told.append(message)
        complain(message)


class Part(NamedTuple):
    """A function or a weight."""

    kind: str
    name: str
    nbytes: int
    read: Callable[[], object]
    """Returns the value to compare, which keeps as little of the file alive as it can."""
    inside: int | None = None
    """The number of the function that holds it."""
    callees: Sequence[int] = ()
    """The numbers of the functions that it uses. `read` leaves out all but where it uses them."""


class Merge(NamedTuple):
    kind: str
    removed: str
    kept: str


class Program(Protocol):
    @property
    def root(self) -> object:
        """What `diff` and `hash` give to the library."""

    is_slow_to_load: bool
    lists_every_tensor: bool
    """Whether equal programs have equal weights among their parts, and no tensor besides."""

    def files(self) -> set[Path]:
        """Return the files that hold it."""

    def parts(self) -> tuple[object, list[Part]]:
        """Return the whole as a value to compare, and its parts. This may change the program."""


@runtime_checkable
class Rewritable(Program, Protocol):
    def deduplicate(self) -> list[Merge]: ...
    def save(self, output: Path, progress: Progress) -> set[Path]:
        """Write it, all or nothing, and return the files that then hold it."""


@contextlib.contextmanager
def blaming(name: str) -> Iterator[None]:
    """Tell a failure as a fault of this file."""
    try:
        yield
    except OSError as error:
        remedy = "; check the path" if isinstance(error, FileNotFoundError) else ""
        raise CommandError(f"{name}: {error.strerror or error}{remedy}") from error
    except (TypeError, ValueError) as error:
        raise CommandError(f"{name}: {_PLACE.sub('', str(error))}") from error
    except MemoryError as error:
        raise CommandError(f"{name}: out of memory; free some and try again") from error
    except RecursionError as error:
        raise CommandError(f"{name}: it nests too deeply for xDSL; try --parser iree") from error


def suffix_of(name: str) -> str:
    suffix = Path(name).suffix.lower()
    if os.path.isdir(name):
        raise CommandError(f"{name}: this is a folder; name a file in it, or use `structhash dups`")
    if suffix not in SUFFIXES:
        raise CommandError(f"{name}: unknown kind of file; its name must end in .onnx or .mlir")
    return suffix


def load(name: str, parser: str) -> Program:
    extra = "onnx" if suffix_of(name) == ".onnx" else "mlir" if parser == "xdsl" else parser
    try:
        with blaming(name):
            if extra == "onnx":
                import_onnx_lightly()
                from structhash.cli._onnx import OnnxProgram

                return OnnxProgram(Path(name))
            if extra == "mlir":
                from structhash.cli._xdsl import XdslProgram

                return XdslProgram(Path(name))
            from structhash.cli._iree import IreeProgram

            return IreeProgram(Path(name))
    except ModuleNotFoundError as error:
        raise CommandError(
            f"{name}: reading it needs {error.name}; install structhash with its {extra} extra, "
            f"as in: pip install '.[{extra}]'"
        ) from error


def collect_last_file() -> None:
    """Free the cycles of a file that has been dropped, as the command does not collect unasked."""
    gc.collect(0)


def total_size(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files)


def tracked(names: Sequence[str], progress: Progress) -> Iterator[str]:
    """Yield the names of files, moving the bar by their sizes."""
    sizes = [os.path.getsize(name) if os.path.isfile(name) else 0 for name in names]
    done, total = 0, sum(sizes)
    for name, size in zip(names, sizes, strict=True):
        progress(done, total)
        yield name
        done += size
