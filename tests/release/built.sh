#!/usr/bin/env bash
# Installs a wheel or sdist that is already built into a clean environment, and tests it.
# shellcheck source=tests/release/common.sh
source "$(dirname "$0")/common.sh"

new_environment "$(resolve "${PYTHON:-python3}")"
pip_install "$(resolve "${1:?give the path of a wheel or sdist}")"
run_main_job .
run_portable_tests
