#!/usr/bin/env bash
# Runs the unsafe code under valgrind, and fails on any invalid read, write or free.
# Arguments replace the tests. Those that start an interpreter of their own are not traced.
set -euo pipefail
cd "$(dirname "$0")"

# CPython itself reads uninitialised digits of integers, so those reports are off.
memcheck() {
    PYTHONMALLOC=malloc OPENBLAS_NUM_THREADS=1 valgrind --quiet --error-exitcode=99 \
        --undef-value-errors=no --suppressions=memcheck.supp "${PYTHON:-python}" "$@"
}

if (($#)); then
    memcheck -m pytest -q "$@"
    exit
fi
# Left out: slow tests, and one that needs all the bits of a long double, which valgrind lacks.
memcheck -m pytest -q test_{collector,hard_use,nodes,node_identity,foreign,keys,maps,pickle}.py \
    test_{tensors,variable_identity}.py \
    -k 'not (ten_thousand or list_of_pairs or one_bit or long_doubles)'
memcheck -c 'from fuzz_pickles import fuzz; fuzz(seed=0, rounds=1000)'
