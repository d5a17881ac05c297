"""`dups`. Hashes pick the candidates, and exact equality confirms each.

Files are read one at a time, twice, so that only what has a duplicate is ever kept.
"""

import argparse
import collections
import dataclasses
import os
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import NamedTuple

from structhash._core import structural_equal, structural_hash
from structhash._printable import printable
from structhash.cli._files import (
    SUFFIXES,
    CommandError,
    Errors,
    Part,
    Program,
    blaming,
    collect_last_file,
    load,
    tracked,
)
from structhash.cli._terminal import (
    BOLD,
    counted,
    paint,
    print_json,
    progress_bar,
    size_text,
)

_GROUPS_SHOWN, _MEMBERS_SHOWN = 20, 6


class Member(NamedTuple):
    file: str
    name: str | None


@dataclasses.dataclass
class Group:
    kind: str
    members: list[Member]
    saving: int = 0


@dataclasses.dataclass
class _Survey:
    """A file after its first reading. The file itself is the first of its parts."""

    name: str
    hashes: list[Hashable]
    sizes: dict[tuple[int, int], int]
    """Those of the files that hold it, by device and inode."""
    parts: list[Part] | None


def _files_under(paths: list[str], errors: Errors) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        errors.tell(f"{error.filename}: {error.strerror}")

    seen = set()
    for path in paths:
        names = [path]
        if not os.path.lexists(path):
            names = []
            errors.tell(f"{path}: there is no such file or folder; check the path")
        elif os.path.isdir(path):
            names = sorted(
                os.path.join(folder, name)
                for folder, _, inside in os.walk(path, onerror=refuse)
                for name in inside
                if name.lower().endswith(SUFFIXES)
            )
            if not names:
                errors.tell(f"{path}: no .onnx or .mlir file is in this folder; name another")
        for name in names:
            place = Path(name).parent.resolve() / Path(name).name
            if place not in seen:
                seen.add(place)
                yield name


def _read(name: str, parser: str) -> tuple[list[Part], Program]:
    collect_last_file()
    program = load(name, parser)
    with blaming(name):
        whole, parts = program.parts()
    return [Part("file", name, 0, lambda: whole), *parts], program


def _survey(name: str, parser: str) -> _Survey:
    (file, *parts), program = _read(name, parser)
    with blaming(name):
        hashes = [(p.kind, structural_hash(p.read(), skip_tensor_content=False)) for p in parts]
        if program.lists_every_tensor:
            whole = hash((structural_hash(file.read()), frozenset(hashes)))
        else:
            whole = structural_hash(file.read(), skip_tensor_content=False)
        sizes = {(s.st_dev, s.st_ino): s.st_size for s in map(os.stat, program.files())}
    kept = [file, *parts] if program.is_slow_to_load else None
    return _Survey(name, [("file", whole), *hashes], sizes, kept)


class _Entry(NamedTuple):
    """A file or a part, once it has been compared. Its numbers are those of other entries."""

    kind: str
    member: Member
    nbytes: int
    first: int
    """The first that equals it, if callees do not count."""
    inside: int | None
    callees: list[int]


class _Matcher:
    def __init__(self, surveys: list[_Survey]) -> None:
        self._entries: list[_Entry] = []
        self._left = collections.Counter(each for survey in surveys for each in survey.hashes)
        self._firsts: dict[Hashable, list[tuple[object, int]]] = {}
        self._stored: set[tuple[int, int]] = set()

    def add(self, survey: _Survey, read_again: Callable[[], list[Part]]) -> None:
        nbytes = sum(size for file, size in survey.sizes.items() if file not in self._stored)
        self._stored.update(survey.sizes)
        if any(map(self._may_repeat, survey.hashes)):
            file, *parts = survey.parts or read_again()
            if len(parts) + 1 != len(survey.hashes):
                raise ValueError("the file changed while it was read; run the command again")
            start = len(self._entries) + 1
            self._enter(
                file._replace(nbytes=nbytes), survey.hashes[0], Member(survey.name, None), 0
            )
            if self._entries[-1].first == start - 1:
                for part, hashed in zip(parts, survey.hashes[1:], strict=True):
                    self._enter(part, hashed, Member(survey.name, part.name), start)
        survey.parts = None
        for each in survey.hashes:
            self._left[each] -= 1
            if not self._left[each]:
                self._firsts.pop(each, None)

    def _may_repeat(self, hashed: Hashable) -> bool:
        return self._left[hashed] > 1 or hashed in self._firsts

    def _enter(self, part: Part, hashed: Hashable, member: Member, start: int) -> None:
        """Add an entry for a part of the file whose parts' entries begin at `start`."""
        first = number = len(self._entries)
        if self._may_repeat(hashed):
            value, firsts = part.read(), self._firsts.setdefault(hashed, [])
            first = next((at for other, at in firsts if structural_equal(other, value)), number)
            if first == number:
                firsts.append((value, number))
        inside = None if part.inside is None else start + part.inside
        callees = [start + callee for callee in part.callees]
        self._entries.append(_Entry(part.kind, member, part.nbytes, first, inside, callees))

    def groups(self) -> list[Group]:
        """Return the duplicates. What goes with a duplicate file or function is left out."""
        twins = _twins(
            {at: each for at, each in enumerate(self._entries) if each.kind == "function"}
        )
        groups: dict[int, Group] = {}
        for number, entry in enumerate(self._entries):
            if entry.inside in twins:
                continue
            first = twins.get(number, number) if entry.kind == "function" else entry.first
            group = groups.setdefault(first, Group(entry.kind, []))
            group.saving += entry.nbytes if group.members else 0
            group.members.append(entry.member)
        return [group for group in groups.values() if len(group.members) > 1]


def _twins(functions: dict[int, _Entry]) -> dict[int, int]:
    """Return, for each function that equals an earlier one with all that it calls, the first."""
    if not any(entry.callees for entry in functions.values()):
        return {at: entry.first for at, entry in functions.items() if entry.first != at}
    from structhash import passes
    from structhash.ir import ssa

    # The pass follows calls in near-linear time, recursive ones too. It needs only their outline.
    symbols = {number: ssa.Symbol() for number in functions}
    outlines = []
    for number, entry in functions.items():
        facts = {"first": entry.first, "callees": [symbols[callee] for callee in entry.callees]}
        end = ssa.Operation(ssa.RETURN, properties=facts, terminator=True)
        body = ssa.Region([ssa.Block((), [end])])
        name, symbol = str(number), symbols[number]
        outlines.append(ssa.Function(name, ssa.FunctionType(), body, symbol=symbol, exported=False))
    report = passes.dedup_functions(ssa.Module.of(*outlines)).report
    return {int(old.name): int(new.name) for old, new in report}


def dups(options: argparse.Namespace) -> int:
    errors: Errors = options.errors
    names, surveys = list(_files_under(options.paths, errors)), {}
    with progress_bar("Reading") as progress:
        for name in tracked(names, progress):
            try:
                surveys[name] = _survey(name, options.parser)
            except CommandError as error:
                errors.tell(str(error))
    matcher = _Matcher(list(surveys.values()))
    with progress_bar("Confirming") as progress:
        for name in tracked(list(surveys), progress):
            with blaming(name):
                matcher.add(surveys[name], lambda: _read(name, options.parser)[0])  # noqa: B023
    groups = sorted(matcher.groups(), key=lambda group: -group.saving)
    saving = sum(group.saving for group in groups)
    if options.json:
        listed = [
            {
                "kind": group.kind,
                "bytes_saved": group.saving,
                "members": [member._asdict() for member in group.members],
            }
            for group in groups
        ]
        print_json({"groups": listed, "bytes_saved": saving, "errors": errors.told})
    elif surveys:
        _print_groups(groups, options.all)
        where = counted(len(surveys), "file")
        found = f"{counted(len(groups), 'group')} of duplicates in {where}"
        print(
            f"{found}. Merging would save {size_text(saving)}."
            if groups
            else f"No duplicates in {where}."
        )
    return 0


def _print_groups(groups: list[Group], is_whole: bool) -> None:
    most_groups, most_members = (None, None) if is_whole else (_GROUPS_SHOWN, _MEMBERS_SHOWN)
    for group in groups[:most_groups]:
        copies = counted(len(group.members), f"equal {group.kind}")
        print(paint(f"{copies}, {size_text(group.saving)} to save", BOLD))
        for member in (shown := group.members[:most_members]):
            print("  " + printable(": ".join(filter(None, member))))
        if len(shown) < len(group.members):
            print(f"  and {len(group.members) - len(shown):,} more; --all lists them")
    if unlisted := groups[len(groups[:most_groups]) :]:
        print(f"and {counted(len(unlisted), 'smaller group')}; --all lists them")
