#!/usr/bin/env bash
# For each interpreter given, installs a wheel, an sdist and a git URL, each into a clean
# environment, and runs the main job. The git URL installs HEAD, without uncommitted changes.
# shellcheck source=tests/release/common.sh
source "$(dirname "$0")/common.sh"

# These builds show that no file is missing, which needs no optimisation.
install_from_source() (
    export CARGO_TARGET_DIR=$target/source CARGO_PROFILE_RELEASE_OPT_LEVEL=0 \
        CARGO_PROFILE_RELEASE_LTO=off CARGO_PROFILE_RELEASE_CODEGEN_UNITS=16
    forget_own_crates
    pip_install --no-cache-dir "$1"
    run_main_job asyncio
)

for interpreter in "${@:-${PYTHON:-python3}}"; do
    interpreter=$(resolve "$interpreter")
    version=$("$interpreter" --version)

    step "$version: wheel"
    new_environment "$interpreter"
    build_wheel
    pip_install "$wheel"
    run_main_job .
    run_portable_tests

    [ -d sdist ] || run_maturin sdist --out "$work/sdist"
    for source in "$work"/sdist/*.tar.gz "git+file://$root@$(git -C "$root" rev-parse HEAD)"; do
        step "$version: $source"
        new_environment "$interpreter"
        install_from_source "$source"
    done
done
step "Every install works"
