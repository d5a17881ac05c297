"""Keeps measured rows as data, and writes them into the marked tables of a page."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from harness import TABLE_HEAD, Row, SizeRow, Times, table_line

# The rows of each case, by its topic and name.
Figures = dict[tuple[str, str], list[Row | SizeRow]]

START, END = "<!-- figures{} -->", "<!-- end of figures -->"
_MARKED = re.compile(rf"({START.format('(?::([^>]*))?')}\n).*?({END})", re.DOTALL)


def load(path: Path) -> Figures:
    figures: Figures = {}
    for line in path.read_text("utf-8").splitlines() if path.exists() else ():
        fields = json.loads(line)
        rows = figures.setdefault((fields.pop("topic"), fields.pop("case")), [])
        if "times" in fields:
            rows.append(Row(**fields | {"times": Times(*fields["times"])}))
        else:
            rows.append(SizeRow(**fields))
    return figures


def save(figures: Figures, path: Path) -> None:
    lines = (
        json.dumps({"topic": topic, "case": case, **asdict(row)}) + "\n"
        for (topic, case), rows in figures.items()
        for row in rows
    )
    path.write_text("".join(lines), "utf-8")


def with_tables(page: str, figures: Figures, topics: Sequence[str]) -> str:
    """Rewrites each marked table. A mark lists its topics, or else takes all that no other does.

    Raises `ValueError` unless each topic has exactly one place.
    """
    listed = [(mark[2] or "").split() for mark in _MARKED.finditer(page)]
    if not page.count("<!-- figures") == page.count(END) == len(listed):
        raise ValueError(f"each {START.format('')} needs one {END}")
    rest = [topic for topic in topics if not any(topic in names for names in listed)]
    placed = [topic for names in listed for topic in names or rest]
    if sorted(placed) != sorted(topics):
        raise ValueError(
            f"the marks place the topics {placed}, but each of {list(topics)} needs one place, "
            f"between {START.format(': TOPICS')} and {END}"
        )

    def table(mark: re.Match[str]) -> str:
        lines = _lines(figures, (mark[2] or "").split() or rest)
        return "\n".join([mark[1], TABLE_HEAD, *lines, "", mark[3]])

    return _MARKED.sub(table, page)


def _lines(figures: Figures, topics: Sequence[str]) -> Iterable[str]:
    for wanted in topics:
        for (topic, case), rows in figures.items():
            if topic == wanted:
                yield from (table_line(case, row) for row in rows)
