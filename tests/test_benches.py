"""The benchmarks' own tools: the saved figures, and the check of hash quality."""

import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import chart
import figures
import hash_quality
import numpy as np
import pytest
import ratios
from harness import Case, Row, SizeRow, Times, check

START, END = figures.START.format, figures.END


def run(monkeypatch, module, *arguments):
    monkeypatch.setattr(sys, "argv", [module.__name__, *arguments])
    module.main()


@pytest.fixture
def bench(monkeypatch, tmp_path):
    """Two topics, whose cases report the rows in `bench.rows`."""
    rows = {
        "Tree, small": [Row("hash", "peer", Times(1e-6, 4e-6), 2)],
        "Tree, large": [Row("hash", "peer", Times(2.0, 1.0), 2), SizeRow("a node", 32.5, 48)],
        "List": [Row("growth", "itself on 10", Times(1.0, 1.0), "near 1x")],
    }
    for topic in "tree", "list":

        def cases(quick, topic=topic):
            return [Case(name, rows[name].__iter__) for name in rows if topic in name.lower()]

        monkeypatch.setitem(sys.modules, f"cases_{topic}", SimpleNamespace(cases=cases))
    monkeypatch.setattr(ratios, "TOPICS", ["list", "tree"])
    for name in "DATA", "PAGE", "CHART":
        monkeypatch.setattr(ratios, name, tmp_path / getattr(ratios, name).name)
    ratios.PAGE.write_text(f"A\n{START(': tree')}\nstale\n{END}\nB\n{START('')}\n{END}\nC\n")

    def page_after(*arguments):
        run(monkeypatch, ratios, *arguments)
        lines = ratios.PAGE.read_text().splitlines()
        return [line for line in lines if line and not line.startswith(("<!--", "| Work", "|-"))]

    return SimpleNamespace(rows=rows, page_after=page_after)


SMALL = "| Tree, small: hash | 1.00 us | peer | 4.00 us | 4.00x | 2x | yes |"
LARGE = "| Tree, large: hash | 2.00 s | peer | 1.00 s | 0.50x | 2x | **no** |"
SIZE = "| Tree, large: a node | 32.5 B |  |  |  | 48 B | yes |"
LIST = "| List: growth | 1.00 s | itself on 10 | 1.00 s | 1.00x | near 1x |  |"


def test_only_a_saved_run_writes_the_tables_and_chart(bench):
    assert bench.page_after() == ["A", "stale", "B", "C"]
    assert bench.page_after("--save") == ["A", SMALL, LARGE, SIZE, "B", LIST, "C"]
    assert "Tree, small" in ElementTree.parse(ratios.CHART).getroot().itertext()

    written = [path.read_bytes() for path in (ratios.DATA, ratios.PAGE, ratios.CHART)]
    bench.page_after("--redraw")
    assert written == [path.read_bytes() for path in (ratios.DATA, ratios.PAGE, ratios.CHART)]


def test_the_chart_joins_the_sizes_of_a_case_and_leaves_out_rows_with_no_peer(bench):
    saved = {("core", name): rows for name, rows in bench.rows.items()}
    assert chart.ratios_by_line(saved) == {("core", "Tree"): [4.0, 0.5]}


def test_a_subset_replaces_its_own_rows_and_a_case_that_is_gone_loses_its(bench):
    assert bench.page_after("--save", "--topic=list") == ["A", "B", LIST, "C"]
    bench.page_after("--save")
    bench.rows["Tree, small"].clear()
    del bench.rows["Tree, large"][0], bench.rows["List"]
    assert bench.page_after("--save", "large") == ["A", SMALL, SIZE, "B", "C"]


def test_a_wrong_answer_saves_only_the_cases_before_it(bench):
    def wrong():
        yield Row("hash", "peer", Times(1.0, 9.0))
        check(False, "a near miss is equal")

    bench.rows["Tree, large"] = wrong()
    with pytest.raises(RuntimeError, match="near miss"):
        bench.page_after("--save")
    assert bench.page_after("--redraw") == ["A", SMALL, "B", LIST, "C"]


@pytest.mark.parametrize(
    "page",
    [
        "",
        f"{START(': tree')}\n{END}",
        f"{START(': tree list map')}\n{END}",
        f"{START('')}\n{END}\n{START('')}\n{END}",
        f"{START(': tree')}\nProse that would be lost.\n{START('')}\n{END}",
    ],
)
def test_a_page_without_one_place_for_each_topic_is_refused_at_once(bench, page):
    ratios.PAGE.write_text(page)
    with pytest.raises(SystemExit):
        bench.page_after("--save")
    assert ratios.PAGE.read_text() == page
    assert not ratios.DATA.exists()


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
