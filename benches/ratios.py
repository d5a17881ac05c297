"""Times whole jobs in structhash and in a peer. A ratio above 1 means that structhash is faster."""

import importlib
from pathlib import Path

import figures
from harness import Case, argument_parser, exit_on_failures, keep_bytecode, measure, select

ROOT = Path(__file__).parent.parent
DATA = ROOT / "benches" / "figures.jsonl"
README = ROOT / "README.md"
PAGE = ROOT / "docs" / "benchmarks.md"
CHART = PAGE.with_suffix(".svg")

# Each `cases_TOPIC.py` has a list `CASES`.
TOPICS = ("nodes", "objects", "tensors", "tvm", "mlir", "passes", "onnx", "command")


def all_cases() -> list[Case]:
    return [case for topic in TOPICS for case in importlib.import_module(f"cases_{topic}").CASES]


def publish(machine: str, rows: figures.Rows) -> None:
    import chart

    figures.save(machine, rows, DATA)
    for page, text in (PAGE, figures.table(machine, rows)), (README, figures.headlines(rows)):
        page.write_text(figures.between_marks(page.read_text("utf-8"), text), "utf-8")
    chart.draw(rows, CHART)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--save", action="store_true", help="update the docs and the README")
    parser.add_argument("--redraw", action="store_true", help="do so from the saved rows alone")
    options = parser.parse_intermixed_args()
    if publishes := options.save or options.redraw:
        if options.quick:
            parser.error("the times of a --quick run mean nothing, and cannot be saved")
        for page in PAGE, README:
            try:
                figures.between_marks(page.read_text("utf-8"), "")
            except ValueError as error:
                parser.error(f"{page}: {error}")

    cases, measured = all_cases(), {}
    machine, saved = figures.load(DATA)
    if not options.redraw:
        chosen, machine = select(cases, options.words, parser), figures.this_machine()
        print(figures.TABLE_HEAD)
        for name, rows in measure(chosen, options.quick):
            measured[name] = rows
            for row in rows:
                print(figures.table_line(name, row), flush=True)
    if publishes:
        # A case that failed loses its old rows, which would pass for today's.
        saved |= measured
        publish(machine, {case.name: saved.get(case.name, []) for case in cases})
    exit_on_failures(measured)


if __name__ == "__main__":
    keep_bytecode()
    main()
