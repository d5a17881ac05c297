"""Assertions that put one question to every function, so that none can disagree."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import structhash as sh
from structhash.testing import check_pair

FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))


def hashed(value, **options):
    return sh.structural_hash(value, **{"skip_tensor_content": False, **options})


def assert_verdict(a, b, equal, **options):
    check_pair(a, b, equal, **options)
    # A collision breaks no law, but here it would show a weak hash.
    assert equal or hashed(a, **options) != hashed(b, **options)


def assert_same(a, b, **options):
    assert_verdict(a, b, True, **options)


def assert_differ(a, b, **options):
    assert_verdict(a, b, False, **options)


def assert_all_distinct(make):
    """`make()` lists values that equal their own rebuilt copies and nothing else."""
    first, second = make(), make()
    for i, a in enumerate(first):
        assert_same(a, second[i])
        for b in second[i + 1 :]:
            assert not sh.structural_equal(a, b), (a, b)
            assert sh.compare(a, b) == -sh.compare(b, a) != 0, (a, b)
    assert len({hashed(value) for value in first}) == len(first)
    assert sh.dedup(first + second) == 2 * list(range(len(first)))


def assert_refused(make, error, *words):
    """Every function refuses `make()`, with a message that holds all of `words`."""
    calls = [
        sh.structural_hash,
        sh.fingerprint,
        sh.free_vars,
        sh.StructuralKey,
        sh.DedupSet().add,
        lambda value: sh.dedup([value]),
        lambda value: sh.structural_equal(value, make()),
        lambda value: sh.compare(value, make()),
        lambda value: sh.first_mismatch(value, make()),
    ]
    for call in calls:
        with pytest.raises(error) as caught:
            call(make())
        for word in words:
            assert word in str(caught.value)


def assert_never_merged(a, b):
    """Two different values are told apart or refused."""
    for merged in (sh.structural_equal, lambda a, b: sh.dedup([a, b]) == [0, 0]):
        try:
            verdict = merged(a, b)
        except TypeError, ValueError:
            continue
        assert not verdict


def run_python(source, **environment):
    """Run `source` beside the tests in a new interpreter, where a crash or hang is a failure."""
    done = subprocess.run(
        [sys.executable, "-c", source],
        cwd=Path(__file__).parent,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def run_isolated(function, *args):
    module = function.__module__
    run_python(f"import {module}; {module}.{function.__name__}(*{args!r})")
