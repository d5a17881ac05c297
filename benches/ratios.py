"""Prints structhash's time, a peer's time for the same work, and their ratio.

Each time is the best of several runs, with the garbage collector off on both sides.
A ratio above 1 means that structhash is faster. Rows with no target give context.
"""

import argparse
import importlib
import re
from pathlib import Path

import figures
from harness import TABLE_HEAD, Case, Row, SizeRow, table_line

BENCHES = Path(__file__).parent
DATA = BENCHES / "figures.jsonl"
PAGE = BENCHES.parent / "docs" / "benchmarks.md"
CHART = PAGE.with_suffix(".svg")

# Each topic's module has a function `cases(quick: bool) -> Iterator[Case]`.
TOPICS = sorted(path.stem.removeprefix("cases_") for path in BENCHES.glob("cases_*.py"))

Cases = dict[tuple[str, str], Case]


def all_cases(quick: bool) -> Cases:
    cases: Cases = {}
    for topic in TOPICS:
        for case in importlib.import_module(f"cases_{topic}").cases(quick):
            if cases.setdefault((topic, case.name), case) is not case:
                raise ValueError(f"cases_{topic} has two cases named {case.name!r}")
    return cases


def measure(case: Case) -> list[Row | SizeRow]:
    rows = []
    for row in case.run():
        print(table_line(case.name, row), flush=True)
        rows.append(row)
    return rows


def record(cases: Cases, chosen: Cases) -> None:
    """Replaces the saved rows of the chosen cases, and drops those of cases that are gone."""
    import chart

    saved = figures.load(DATA)
    try:
        for key, case in chosen.items():
            saved[key] = measure(case)
    finally:
        # A case that fails does not lose the rows of those before it.
        saved = {key: saved[key] for key in cases if key in saved}
        figures.save(saved, DATA)
        PAGE.write_text(figures.with_tables(PAGE.read_text("utf-8"), saved, TOPICS), "utf-8")
        chart.draw(saved, CHART)
        if missing := [name for topic, name in cases if (topic, name) not in saved]:
            print("\nNo figures are saved for:", *missing, sep="\n  ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="leave out the largest inputs")
    mode.add_argument("--save", action="store_true", help="update the docs' tables and chart")
    mode.add_argument("--redraw", action="store_true", help="do so from saved rows, timing nothing")
    parser.add_argument("--topic", action="append", choices=TOPICS, help="run only this topic")
    parser.add_argument("filters", nargs="*", help="run the cases whose name has one of these")
    options = parser.parse_intermixed_args()

    if options.save or options.redraw:
        try:
            figures.with_tables(PAGE.read_text("utf-8"), {}, TOPICS)
        except ValueError as error:
            parser.error(f"{PAGE}: {error}")
    cases = all_cases(options.quick)
    if options.redraw:
        if not DATA.exists():
            parser.error(f"{DATA} is missing: run with --save first")
        return record(cases, {})

    # From the start of a word, so that "ast" does not select "last".
    wanted = re.compile(rf"\b({'|'.join(map(re.escape, options.filters))})", re.IGNORECASE)
    chosen = {
        (topic, name): case
        for (topic, name), case in cases.items()
        if topic in (options.topic or TOPICS) and wanted.search(name)
    }
    if not chosen:
        parser.error("no case matches; the cases are:\n" + "\n".join(map(": ".join, cases)))

    print(TABLE_HEAD)
    if options.save:
        record(cases, chosen)
    else:
        for case in chosen.values():
            measure(case)


if __name__ == "__main__":
    main()
