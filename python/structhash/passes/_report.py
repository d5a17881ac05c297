"""What a pass gives back."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, overload


class Change(NamedTuple):
    """Something of the input, and what stands for it from now on."""

    old: Any
    new: Any


class Report(Sequence[Change]):
    """The changes that a pass made. It is empty, and so false, if there were none."""

    def __init__(self, count: int, changes: Callable[[], Iterable[Change]]) -> None:
        # An object for each change can cost more than the pass, so none is made until it is read.
        self._count = count
        self._make_changes = changes

    @classmethod
    def of(cls, changes: list[Change]) -> Report:
        return cls(len(changes), lambda: changes)

    @cached_property
    def _changes(self) -> list[Change]:
        return list(self._make_changes())

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, index: int) -> Change: ...
    @overload
    def __getitem__(self, index: slice) -> list[Change]: ...
    def __getitem__(self, index: int | slice) -> Change | list[Change]:
        return self._changes[index]

    def __repr__(self) -> str:
        return f"<Report of {self._count} change{'s' * (self._count != 1)}>"


class Result[Root](NamedTuple):
    """The module after a pass, and what changed. An adapter may give back the same one."""

    module: Root
    report: Report
