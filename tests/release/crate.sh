#!/usr/bin/env bash
# Packages the core, runs the package's own tests, and runs its example as a crate of its own that
# depends on the package.
# shellcheck source=tests/release/common.sh
source "$(dirname "$0")/common.sh"
export CARGO_TARGET_DIR=$target/crate

step "cargo package, with $(rustc --version)"
rm -f "$CARGO_TARGET_DIR"/package/*.crate
(cd "$root" && cargo package --quiet -p structhash --locked --allow-dirty)
mkdir structhash
# The archive's file times are fixed, and would make cargo take an old build for a new one.
tar -xzmf "$CARGO_TARGET_DIR"/package/*.crate -C structhash --strip-components 1
cmp "$root/LICENSE" structhash/LICENSE
cmp "$root/rust/core/README.md" structhash/README.md

step "The package's tests"
cargo test --quiet --locked --manifest-path structhash/Cargo.toml \
    --config profile.test.opt-level=1

step "A compiler that depends on the package"
cargo new --quiet --vcs none compiler
cd compiler
cp ../structhash/examples/dedup_functions.rs src/main.rs
cargo add --quiet structhash --path ../structhash
cargo run --quiet
