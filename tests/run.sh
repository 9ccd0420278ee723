#!/usr/bin/env bash
# Sets everything up, and runs the Rust and the Python tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
bash .ci/setup test
. .venv/bin/activate
cargo test --locked
pytest "$@"
