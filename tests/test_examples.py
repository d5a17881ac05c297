"""Runs each example as a user would, and checks what it prints."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from dask.distributed import Client

EXAMPLES = Path(__file__).parent.parent / "examples"


def run(example, *arguments, status=0):
    command = [sys.executable, EXAMPLES / f"{example}.py", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def numbers(pattern, output):
    """The integers that stand where `pattern` has a #, over all its matches."""
    matches = re.finditer(pattern.replace("#", r"([\d,]+)"), output)
    return [int(text.replace(",", "")) for match in matches for text in match.groups()]


def test_the_standard_library_has_the_groups_that_ast_dump_finds():
    output = run("find_duplicates")
    functions, files = numbers("# functions in # files", output)
    duplicates, groups = numbers("# of them fall into # groups", output)
    assert files > 400
    assert functions > 10_000
    assert 200 < 2 * groups <= duplicates < functions
    assert "found the same groups" in output


def test_a_folder_is_read_with_its_encodings_and_broken_files(tmp_path):
    greet = "def greet():\n    return 'é'\n"
    (tmp_path / "utf8.py").write_bytes(greet.encode())
    (tmp_path / "latin.py").write_bytes(f"# coding: latin-1\n{greet}".encode("latin-1"))
    (tmp_path / "numbers.py").write_text(
        "def one(): return 1\n"
        "def one(): return 1.0\n"
        "def one(): return True\n"
        "async def one(): return 1\n"
        "class Nested:\n"
        "    def one(): return (1)  # A duplicate.\n"
    )
    (tmp_path / "broken.py").write_text("def (:")
    (tmp_path / "binary.py").write_bytes(b"\0\xff")
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "other.py").write_bytes(greet.encode())

    output = run("find_duplicates", tmp_path)
    assert "7 functions in 5 files (2 did not parse)" in output
    assert "4 of them fall into 2 groups" in output
    places = re.findall(r"\w+\.py:\d+", output)
    assert places == ["latin.py:2", "utf8.py:1", "numbers.py:1", "numbers.py:6"]


def test_tied_layers_merge_and_the_near_miss_is_explained(tmp_path):
    output = run("find_duplicates", tmp_path)
    merged = re.findall(r"merged into layer (.*)", output)
    assert merged == ["0: 6, 8", "1: 7, 9", "2: 10"]
    assert "7 distinct layers remain" in output
    explanation = output.partition("did not merge:")[2]
    assert "body.right.weight" in explanation
    assert "300, 7" in explanation


def test_repeated_subqueries_merge_and_those_on_minus_one_and_two_do_not():
    output = run("sqlglot_subqueries")
    assert re.findall(r"(\d) x SELECT .*'(.*)'", output) == [
        ("2", "paid"),
        ("1", "$[-1]"),
        ("1", "$[-2]"),
        ("1", "open"),
    ]
    assert "structhash: False" in output


def test_a_second_copy_of_minilm_adds_no_weight():
    output = run("minilm_weights")
    one, two = numbers("cop(?:y|ies): # tensors", output)
    distinct_in_one, distinct_in_two = numbers("distinct: # tensors", output)
    assert two == 2 * one
    assert 100 < distinct_in_one == distinct_in_two < one
    assert output.count("found the same groups") == 2


def test_the_weights_of_a_given_model_merge_by_dtype_shape_and_bits(tmp_path):
    zeros = np.zeros(4, np.float32)
    arrays = [zeros, zeros.copy(), -zeros, zeros.reshape(2, 2), zeros.astype(np.int32)]
    tensors = [onnx.numpy_helper.from_array(array, f"w{i}") for i, array in enumerate(arrays)]
    graph = onnx.helper.make_graph([], "weights", [], [], tensors)
    onnx.save(onnx.helper.make_model(graph), tmp_path / "model.onnx")

    output = run("minilm_weights", tmp_path / "model.onnx")
    assert numbers("# tensors", output) == [5, 4, 10, 4]


@pytest.mark.parametrize("example", ["find_duplicates", "minilm_weights"])
def test_a_missing_path_is_named(example, tmp_path):
    assert "missing is not a" in run(example, tmp_path / "missing", status=2)


def test_a_local_cluster_finds_the_groups_that_one_process_does():
    output = run("dask_dedup", "--functions", "600")
    assert "600 functions on 2 workers" in output
    fingerprints, distinct = numbers("# fingerprints, # distinct", output)
    assert 300 < fingerprints == distinct < 550
    assert "found the same groups" in output


@pytest.fixture
def unlike_workers(tmp_path):
    """A client of two workers with different hash seeds. Dask's own launcher gives them one."""
    local_cluster = runpy.run_path(str(EXAMPLES / "dask_dedup.py"))["local_cluster"]
    with local_cluster(workers=0) as cluster, Client(cluster, set_as_default=False) as client:
        command = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, "--no-nanny"]
        command += ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        command += ["--nthreads=1", f"--local-directory={tmp_path}"]
        workers = [
            subprocess.Popen(command, env={**os.environ, "PYTHONHASHSEED": seed}) for seed in "12"
        ]
        try:
            client.wait_for_workers(2, timeout=120)
            yield client
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_neither_collisions_nor_hash_seeds_change_what_a_cluster_finds(unlike_workers):
    assert len(set(unlike_workers.run(hash, "cpu").values())) == 2
    counts = []
    # The first byte of a fingerprint is its version, so with one byte they all collide.
    for kept in 32, 2, 1:
        cluster = f"--scheduler={unlike_workers.scheduler.address}"
        output = run("dask_dedup", cluster, "--functions=600", f"--fingerprint-bytes={kept}")
        assert "found the same groups" in output
        counts.append(numbers("# fingerprints, # distinct", output))
    fingerprints, distinct = zip(*counts, strict=True)
    assert set(distinct) == {fingerprints[0]}
    assert fingerprints[0] > 256 >= fingerprints[1] > fingerprints[2] == 1
    tasks = unlike_workers.run(lambda dask_worker: dask_worker.state.executed_count)
    assert min(tasks.values()) > 0
