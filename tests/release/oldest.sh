#!/usr/bin/env bash
# Tests the wheel with the oldest NumPy that it allows, and on an emulated x86-64 processor that
# has neither SSE4 nor AVX. Needs qemu-user.
# shellcheck source=tests/release/common.sh
source "$(dirname "$0")/common.sh"

if ! command -v qemu-x86_64 >/dev/null; then
    echo "qemu-x86_64 is missing: install qemu-user" >&2
    exit 2
fi
numpy="numpy==$(sed -n 's/^dependencies = .*"numpy>=\([0-9.]*\)".*/\1/p' "$root/pyproject.toml")"

new_environment "$(resolve "${1:-${PYTHON:-python3}}")"
build_wheel
step "$numpy"
echo "$numpy" >constraints.txt
export PIP_CONSTRAINT=$work/constraints.txt
pip_install --only-binary numpy "$wheel"
run_main_job .
run_portable_tests

# Unlike fingerprints, hashes have no golden values, so the host's stand in for them.
print_answers() {
    PYTHONPATH=$root/tests "$@" -c 'import test_fingerprints as t; t.print_answers(0)'
}
# NumPy's OpenBLAS takes this processor for an Opteron, and would use instructions that it lacks.
old_processor=(env OPENBLAS_CORETYPE=Prescott qemu-x86_64 -cpu qemu64 "$work/env/bin/python")
step "A processor with no SIMD past SSE3"
"${old_processor[@]}" -m pytest --quiet -p no:cacheprovider \
    "$root/tests/test_fingerprints.py::test_golden_fingerprints" "$root/tests/test_pickle.py"
print_answers python >host.txt
print_answers "${old_processor[@]}" >emulated.txt
diff host.txt emulated.txt
step "Hashes, order and fingerprints are the same on both processors"
