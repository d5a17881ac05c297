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
from structhash.cli._files import SUFFIXES, CommandError, Part, blaming, load, tracked
from structhash.cli._terminal import (
    BOLD,
    complain,
    counted,
    paint,
    print_json,
    printable,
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


def _files_under(paths: list[str], errors: list[str]) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        errors.append(f"{error.filename}: {error.strerror}")

    seen = set()
    for path in paths:
        names = [path]
        if os.path.isdir(path):
            names = sorted(
                os.path.join(folder, name)
                for folder, _, inside in os.walk(path, onerror=refuse)
                for name in inside
                if name.lower().endswith(SUFFIXES)
            )
            if not names:
                errors.append(f"{path}: no .onnx or .mlir file is in this folder; name another")
        for name in names:
            place = Path(name).parent.resolve() / Path(name).name
            if place not in seen:
                seen.add(place)
                yield name


def _read(name: str, parser: str) -> tuple[list[Part], set[Path], bool]:
    program = load(name, parser)
    with blaming(name):
        whole, parts = program.parts()
        file = Part("file", name, 0, lambda: whole)
        return [file, *parts], program.files(), program.is_slow_to_load


def _survey(name: str, parser: str) -> _Survey:
    (file, *parts), files, is_slow = _read(name, parser)
    with blaming(name):
        hashes = [(p.kind, structural_hash(p.read(), skip_tensor_content=False)) for p in parts]
        whole = "file", structural_hash(file.read()), hash(frozenset(hashes))
        sizes = {(s.st_dev, s.st_ino): s.st_size for s in map(os.stat, files)}
    return _Survey(name, [whole, *hashes], sizes, [file, *parts] if is_slow else None)


class _Matcher:
    def __init__(self, surveys: list[_Survey]) -> None:
        self.groups: list[Group] = []
        self._left = collections.Counter(each for survey in surveys for each in survey.hashes)
        self._firsts: dict[Hashable, list[tuple[object, Group]]] = {}
        self._stored: set[tuple[int, int]] = set()

    def add(self, survey: _Survey, read_again: Callable[[], list[Part]]) -> None:
        nbytes = sum(size for file, size in survey.sizes.items() if file not in self._stored)
        self._stored.update(survey.sizes)
        if any(self._left[each] > 1 or each in self._firsts for each in survey.hashes):
            file, *parts = survey.parts or read_again()
            if len(parts) + 1 != len(survey.hashes):
                raise ValueError("the file changed while it was read; run the command again")
            # What goes with a duplicate file or function is not counted again.
            if not self._is_repeat(file, survey.hashes[0], Member(survey.name, None), nbytes):
                repeats = set()
                for number, (part, hashed) in enumerate(zip(parts, survey.hashes[1:], strict=True)):
                    member = Member(survey.name, part.name)
                    if part.inside in repeats or self._is_repeat(part, hashed, member, part.nbytes):
                        repeats.add(number)
        for each in survey.hashes:
            self._left[each] -= 1
            if not self._left[each]:
                self._firsts.pop(each, None)

    def _is_repeat(self, part: Part, hashed: Hashable, member: Member, nbytes: int) -> bool:
        if self._left[hashed] == 1 and hashed not in self._firsts:
            return False
        value, firsts = part.read(), self._firsts.setdefault(hashed, [])
        for first, group in firsts:
            if structural_equal(first, value):
                group.members.append(member)
                group.saving += nbytes
                return True
        self.groups.append(Group(part.kind, [member]))
        firsts.append((value, self.groups[-1]))
        return False


def dups(options: argparse.Namespace) -> int:
    errors: list[str] = []
    names, surveys = list(_files_under(options.paths, errors)), {}
    with progress_bar("Reading") as progress:
        for name in tracked(names, progress):
            try:
                surveys[name] = _survey(name, options.parser)
            except CommandError as error:
                errors.append(str(error))
    matcher = _Matcher(list(surveys.values()))
    with progress_bar("Confirming") as progress:
        for name in tracked(list(surveys), progress):
            with blaming(name):
                matcher.add(surveys[name], lambda: _read(name, options.parser)[0])  # noqa: B023
    groups = [group for group in matcher.groups if len(group.members) > 1]
    groups.sort(key=lambda group: -group.saving)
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
        print_json({"groups": listed, "bytes_saved": saving, "errors": errors})
    elif surveys:
        _print_groups(groups, options.all)
        where = counted(len(surveys), "file")
        found = f"{counted(len(groups), 'group')} of duplicates in {where}"
        print(
            f"{found}. Merging would save {size_text(saving)}."
            if groups
            else f"No duplicates in {where}."
        )
    for message in errors:
        complain(message)
    return 2 if errors else 0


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
