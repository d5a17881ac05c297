"""Prints structhash's time, a peer's time for the same work, and their ratio.

Each time is the best of several runs, with the garbage collector off on both sides.
A ratio above 1 means that structhash is faster. Rows with no target give context.
"""

import argparse
import importlib
import re
from pathlib import Path

from harness import TABLE_HEAD, table_line

# Each module has a function `cases(quick: bool) -> Iterator[Case]`.
TOPICS = sorted(path.stem for path in Path(__file__).parent.glob("cases_*.py"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out the largest inputs")
    parser.add_argument("filters", nargs="*", help="run the cases whose name has one of these")
    options = parser.parse_intermixed_args()

    cases = [
        case for topic in TOPICS for case in importlib.import_module(topic).cases(options.quick)
    ]
    # From the start of a word, so that "ast" does not select "last".
    wanted = re.compile(rf"\b({'|'.join(map(re.escape, options.filters))})", re.IGNORECASE)
    chosen = [case for case in cases if wanted.search(case.name)]
    if not chosen:
        parser.error("no case matches; the cases are:\n" + "\n".join(case.name for case in cases))

    print(TABLE_HEAD)
    for case in chosen:
        for row in case.run():
            print(table_line(case, row), flush=True)


if __name__ == "__main__":
    main()
