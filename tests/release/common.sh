# shellcheck shell=bash
# What the release checks share. Each works in a temporary folder outside the checkout.
set -euo pipefail
unset PYTHONPATH

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}/release-checks
caller=$PWD
work=$(mktemp -d)
trap 'cd "$caller"; rm -rf "$work"' EXIT
cd "$work"

step() {
    echo "== $*"
}

# A path given on the command line, or a command's name, as it is reached from here.
resolve() {
    if [[ $1 == */* && $1 != /* ]]; then echo "$caller/$1"; else echo "$1"; fi
}

# Empties the environment that `python` means from now on, and makes it anew from an interpreter.
# Its path stays the same, as PyO3 is rebuilt whenever that changes.
new_environment() {
    "$1" -m venv --clear "$work/env"
    [[ $PATH == "$work/env/"* ]] || PATH=$work/env/bin:$work/env/Scripts:$PATH
    hash -r
}

pip_install() {
    python -m pip install --quiet --disable-pip-version-check "$@"
}

run_maturin() {
    [ -d "$work/tools" ] || pip_install --target "$work/tools" maturin
    (cd "$root" && "$work/tools/bin/maturin" "$@")
}

# Archives and clones carry file times that can make cargo take an old build for a new one.
forget_own_crates() {
    (cd "$root" && cargo clean --quiet --release --workspace)
}

# Builds the release wheel for `python`, and sets `wheel` to its path.
build_wheel() {
    rm -rf "$work/wheel"
    CARGO_TARGET_DIR=$target/wheel run_maturin build --quiet --release --locked \
        --interpreter "$work/env/bin/python" --out "$work/wheel"
    wheel=$(echo "$work"/wheel/*.whl)
    step "Built $(basename "$wheel")"
}

# Finds the duplicate functions in a folder of the standard library, then starts the command.
run_main_job() {
    local library
    library=$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')
    python "$root/examples/find_duplicates.py" "$library/$1"
    [[ $(command -v structhash) == "$work/env/"* ]] || { echo "no structhash command" >&2; exit 1; }
    structhash --help >/dev/null
}

# The tests that need no peer and no one operating system. They pin the stored formats, and the
# reading of instances, which differs with each version of CPython.
run_portable_tests() {
    local name files=()
    for name in collector commutative definitions fingerprints foreign hidden_state keys laws maps \
        mismatch nodes options patterns pickle registration standard_values tensors values \
        variable_identity variables; do
        files+=("$root/tests/test_$name.py")
    done
    pip_install attrs hypothesis ml_dtypes pydantic pytest tzdata
    python -m pytest --quiet -p no:cacheprovider "${files[@]}"
}
