"""Type checkers understand node classes and maps."""

import re

from mypy import api

PROGRAM = """
import structhash as sh

@sh.node(kind="var")
class Var:
    name: str = sh.field(ignore=True)
    dtype: str = "int32"

@sh.node
class Let:
    var: Var = sh.field(binds="body")
    value: object
    body: object

let = Let(Var("x"), 1, body=2)
name: str = sh.replace(let, value=2).var.name
digest: bytes = sh.fingerprint(let, map_free_vars=True)
first: list[int] = sh.dedup([let], ignore={"value", (Var, "dtype")})
cache: sh.DedupMap[Let, int] = sh.DedupMap()
count: int = cache.setdefault(let, 0)

Var(1)  # arg-type
Var()  # call-arg
let.missing  # attr-defined
let.value = 3  # misc
text: str = cache[let]  # assignment
"""


def test_mypy_reports_exactly_the_marked_lines(tmp_path):
    source = tmp_path / "program.py"
    source.write_text(PROGRAM)
    report, _, _ = api.run(["--strict", "--config-file=", f"--cache-dir={tmp_path}", str(source)])
    lines = enumerate(PROGRAM.splitlines(), 1)
    expected = [(str(number), line.split("# ")[1]) for number, line in lines if "# " in line]
    assert re.findall(r":(\d+): error: .*\[([a-z-]+)\]", report) == expected, report
