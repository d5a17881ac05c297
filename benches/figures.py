"""Keeps measured rows as data, and writes them as Markdown."""

import json
import os
import platform
import re
import textwrap
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from harness import Row

type Rows = dict[str, list[Row]]
"""The rows of each case, by its name."""

START, END = "<!-- figures -->", "<!-- end of figures -->"
TABLE_HEAD = (
    "| Job | structhash | Peer | Peer's cost | Ratio | Target | Met |\n"
    "|---|--:|---|--:|--:|--:|---|"
)
PEERS = "apache-tvm-ffi apache-tvm xdsl iree-base-compiler jax onnx onnx-ir onnxoptimizer torch"


def this_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    return (
        f"{os.process_cpu_count()} cores of {model[1] if model else platform.machine()}, with "
        f"{platform.system()}, Python {platform.python_version()}, "
        + ", ".join(f"{name} {version(name)}" for name in PEERS.split())
    )


def load(path: Path) -> tuple[str, Rows]:
    """The machine, which is on the first line, and the rows."""
    if not path.exists():
        return "no machine yet", {}
    machine, *lines = map(json.loads, path.read_text("utf-8").splitlines())
    rows: Rows = {}
    for fields in lines:
        rows.setdefault(fields.pop("case"), []).append(Row(**fields))
    return machine, rows


def save(machine: str, rows: Rows, path: Path) -> None:
    lines = [machine, *({"case": case, **asdict(row)} for case, row in flat(rows))]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines), "utf-8")


def flat(rows: Rows) -> list[tuple[str, Row]]:
    return [(case, row) for case, listed in rows.items() for row in listed]


def between_marks(page: str, text: str) -> str:
    before, _, rest = page.partition(START)
    if page.count(START) != 1 or page.count(END) != 1 or END not in rest:
        raise ValueError(f"it needs one {START}, and after that one {END}")
    return f"{before}{START}\n\n{text}\n\n{rest[rest.index(END) :]}"


def table(machine: str, rows: Rows) -> str:
    parts = [
        _paragraph(f"Measured on {machine}."),
        "\n".join([TABLE_HEAD, *(table_line(case, row) for case, row in flat(rows))]),
    ]
    if missing := [case for case, listed in rows.items() if not listed]:
        parts.append(_paragraph(f"Not measured: {'; '.join(missing)}."))
    return "\n\n".join(parts)


def table_line(case: str, row: Row) -> str:
    cost, goal = _bytes if row.in_bytes else duration, ["", ""]
    if row.target is not None:
        met = row.ours <= row.target if row.in_bytes else row.ratio >= row.target
        wanted = _bytes(row.target) if row.in_bytes else f"{row.target:g}x"
        goal = [wanted, "yes" if met else "**no**"]
    costs = cost(row.ours), row.peer, cost(row.theirs), f"{rounded(row.ratio)}x"
    return f"| {case}: {' | '.join([row.work, *costs, *goal])} |"


def headlines(rows: Rows) -> str:
    """The README's table, with the range of each headline's rows, and then the widest gaps."""
    jobs = [(case, row) for case, row in flat(rows) if not row.in_bytes]
    lines = ["| Job | Ratio | Peer |", "|---|--:|---|"]
    for headline in dict.fromkeys(row.headline for _, row in jobs if row.headline):
        group = [row for _, row in jobs if row.headline == headline]
        ends = dict.fromkeys(rounded(end(row.ratio for row in group)) for end in (min, max))
        peers = dict.fromkeys(row.peer for row in group)
        lines.append(f"| {headline} | {'\N{EN DASH}'.join(ends)}x | {', '.join(peers)} |")
    behind = sorted((job for job in jobs if job[1].ratio < 1), key=lambda job: job[1].ratio)
    gaps = [
        f"- {case}: {row.work}, {rounded(row.ratio)}x against {row.peer}"
        for case, row in behind[:3]
    ]
    count = f"A peer is ahead in {len(behind)} of the [{len(jobs)} jobs](docs/benchmarks.md)."
    return "\n".join([*lines, "", *([f"{count} The widest gaps:", "", *gaps] if gaps else [count])])


def rounded(ratio: float) -> str:
    """Two significant digits, which is all that two runs agree on."""
    return f"{ratio:,.0f}" if ratio >= 9.95 else f"{ratio:#.2g}"


def duration(seconds: float) -> str:
    for unit, scale in ("s", 1.0), ("ms", 1e-3), ("us", 1e-6):
        if seconds >= scale:
            return f"{seconds / scale:.2f} {unit}"
    return f"{seconds * 1e9:.1f} ns"


def _bytes(size: float) -> str:
    return f"{size / 1e6:.0f} MB" if size >= 1e6 else f"{round(size, 1):g} B"


def _paragraph(text: str) -> str:
    return textwrap.fill(text, 100, break_on_hyphens=False)
