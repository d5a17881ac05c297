"""Prints the resident bytes that a two-child node takes once Python has no handle to it.

It runs as its own process, where no freed memory lies ready for reuse. Linux only.
"""

import mmap
from pathlib import Path

from ir_structhash import Add, Var

NODES = 2_000_000


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def main() -> None:
    x = Var("x")
    chain = Add(x, x)
    before = resident_bytes()
    for _ in range(NODES):
        chain = Add(chain, x)
    print((resident_bytes() - before) / NODES)


if __name__ == "__main__":
    main()
