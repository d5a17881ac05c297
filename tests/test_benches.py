"""The benchmarks' own tools: races, the saved figures, and the check of hash quality."""

import importlib
import os
import sys
from functools import partial
from types import SimpleNamespace
from xml.etree import ElementTree

import figures
import harness
import hash_quality
import numpy as np
import pytest
import ratios
from figures import END, START
from harness import Call, Case, Row, check, race

TREE = [
    Row("hash", 1e-6, "peer", 4e-6, 2, "Trees"),
    Row("equality", 2.0, "other", 1.0, 2, "Trees"),
    Row("a node", 32.5, "peer", 26.0, 48, in_bytes=True),
]
TREE_LINES = [
    "| Tree of 1,000: hash | 1.00 us | peer | 4.00 us | 4.0x | 2x | yes |",
    "| Tree of 1,000: equality | 2.00 s | other | 1.00 s | 0.50x | 2x | **no** |",
    "| Tree of 1,000: a node | 32.5 B | peer | 26 B | 0.80x | 48 B | yes |",
]
LIST_LINE = "| List: hash | 1.00 ms | peer | 12.30 ms | 12x |  |  |"


def run(monkeypatch, module, *arguments):
    monkeypatch.setattr(sys, "argv", [module.__name__, *arguments])
    module.main()


def tree_rows(size):
    return TREE


def wrong_rows(size):
    yield TREE[0]
    check(False, "a near miss is equal")


@pytest.fixture
def bench(monkeypatch, tmp_path):
    """Two cases, and a function that runs them and gives the rows of the page."""
    list_rows = partial(list, [Row("hash", 1e-3, "peer", 12.3e-3)])
    cases = [Case("Tree of {:,}", tree_rows, 1000), Case("List", list_rows)]
    monkeypatch.setattr(ratios, "all_cases", cases.copy)
    for name in "DATA", "README", "PAGE", "CHART":
        monkeypatch.setattr(ratios, name, tmp_path / getattr(ratios, name).name)
    for page in ratios.PAGE, ratios.README:
        page.write_text(f"Before\n{START}\n| stale: row |\n{END}\nAfter\n")

    def rows_after(*arguments):
        run(monkeypatch, ratios, *arguments)
        return [
            line for line in ratios.PAGE.read_text().splitlines() if ": " in line and "|" in line
        ]

    return SimpleNamespace(cases=cases, rows_after=rows_after)


def test_only_a_saved_run_writes_the_page_the_chart_and_the_readme(bench):
    assert bench.rows_after() == ["| stale: row |"]
    assert bench.rows_after("--save") == [*TREE_LINES, LIST_LINE]
    assert "Tree of 1,000: hash" in ElementTree.parse(ratios.CHART).getroot().itertext()
    assert [line for line in ratios.README.read_text().splitlines() if line] == [
        "Before",
        START,
        "| Job | Ratio | Peer |",
        "|---|--:|---|",
        "| Trees | 0.50\N{EN DASH}4.0x | peer, other |",
        "A peer is ahead in 1 of the [3 jobs](docs/benchmarks.md). The widest gaps:",
        "- Tree of 1,000: equality, 0.50x against other",
        END,
        "After",
    ]

    paths = ratios.DATA, ratios.PAGE, ratios.README, ratios.CHART
    written = [path.read_bytes() for path in paths]
    bench.rows_after("--redraw")
    assert written == [path.read_bytes() for path in paths]


def test_a_subset_replaces_its_own_rows_and_a_case_that_is_gone_loses_its(bench):
    assert bench.rows_after("--save", "list") == [LIST_LINE]
    assert "Not measured: Tree of 1,000." in ratios.PAGE.read_text()
    assert bench.rows_after("--save", "tree") == [*TREE_LINES, LIST_LINE]
    bench.cases.pop()
    assert bench.rows_after("--redraw") == TREE_LINES


@pytest.mark.parametrize(("rows", "cause"), [(wrong_rows, "near miss"), (os._exit, "abruptly")])
def test_a_case_that_fails_or_dies_loses_its_rows_and_the_rest_run(bench, capsys, rows, cause):
    bench.rows_after("--save", "tree")
    bench.cases[0] = Case("Tree of {:,}", rows, 1000)
    with pytest.raises(SystemExit, match=r"failed:\n  Tree of 1,000$"):
        bench.rows_after("--save")
    assert cause in capsys.readouterr().err
    assert bench.rows_after("--redraw") == [LIST_LINE]


@pytest.mark.parametrize(
    "text", ["", f"{END}{START}", f"{START}{END}" * 2, f"{START}Kept{START}{END}"]
)
def test_a_page_without_one_pair_of_marks_is_refused_at_once(bench, text):
    ratios.README.write_text(text)
    with pytest.raises(SystemExit):
        bench.rows_after("--save")
    assert ratios.README.read_text() == text
    assert not ratios.DATA.exists()


def test_a_quick_run_cannot_be_saved(bench):
    with pytest.raises(SystemExit):
        bench.rows_after("--save", "--quick")
    assert not ratios.DATA.exists()


def test_a_race_prepares_each_run_anew_and_checks_both_sides(monkeypatch):
    monkeypatch.setattr(harness, "least_seconds", 0.0)
    right, wrong = Call(list.pop, lambda: [[1]]), Call(lambda: 2)
    assert race("pop", right, "peer", right, expect=1).ratio > 0
    for ours, theirs, culprit in (wrong, right, "structhash"), (right, wrong, "peer"):
        with pytest.raises(RuntimeError, match=f"pop, by {culprit}"):
            race("pop", ours, "peer", theirs, expect=1)


def test_the_docs_show_the_saved_figures():
    machine, rows = figures.load(ratios.DATA)
    readme, page = ratios.README.read_text("utf-8"), ratios.PAGE.read_text("utf-8")
    assert figures.between_marks(readme, figures.headlines(rows)) == readme
    assert all(figures.table_line(case, row) in page for case, row in figures.flat(rows))
    assert machine in page.replace("\n", " ")


@pytest.mark.parametrize("topic", ["nodes", "objects", "tensors", "passes"])
def test_both_sides_of_real_cases_give_the_right_answers(monkeypatch, topic):
    monkeypatch.setattr(harness, "least_rounds", 1)
    monkeypatch.setattr(harness, "least_seconds", 0.0)
    for case in importlib.import_module(f"cases_{topic}").CASES:
        rows = harness.rows_of(case.shrunk(), quick=True)
        assert rows and all(row.peer for row in rows), case.name


def test_the_first_terms_of_each_family_hash_well_unless_bits_are_lost(monkeypatch, capsys):
    # The families that build all their terms before giving the first are left to the full run.
    slow = hash_quality.trees, hash_quality.nested_tuples
    quick = [family for family in hash_quality.FAMILIES if family.terms not in slow]
    monkeypatch.setattr(hash_quality, "FAMILIES", quick)
    run(monkeypatch, hash_quality, "--limit=10000")
    assert "| All together | 120,000 | 0 |" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="weak"):
        run(monkeypatch, hash_quality, "--limit=10000", "--bits=30")


def copy_field(hashes, shift, bits, count):
    """Gives `count` hashes a field of another's."""
    mask = np.uint64(((1 << bits) - 1) << shift)
    hashes[:count] = hashes[:count] & ~mask | hashes[-count:] & mask
    return hashes


def tie_bit(hashes, bit):
    """Makes a bit equal to the next, which leaves each one fair."""
    mask = np.uint64(1 << bit)
    return hashes & ~mask | hashes >> np.uint64(1) & mask


@pytest.mark.parametrize(
    ("weaken", "faults"),
    [
        (lambda hashes: hashes, []),
        (lambda hashes: copy_field(hashes, 0, 64, 1), ["collisions"]),
        (lambda hashes: tie_bit(hashes, 3), ["low_buckets"]),
        (lambda hashes: tie_bit(hashes, 60), ["high_buckets"]),
        (lambda hashes: copy_field(hashes, 0, 32, 30), ["low_half_repeats"]),
        (lambda hashes: copy_field(hashes, 32, 32, 30), ["high_half_repeats"]),
        (lambda hashes: hashes | np.uint64(1 << 30), ["worst_bit"]),
    ],
)
def test_each_statistic_finds_its_own_fault(weaken, faults):
    hashes = np.random.default_rng(0).integers(2**64, size=100_000, dtype=np.uint64)
    assert hash_quality.Quality.of(weaken(hashes)).faults() == faults
