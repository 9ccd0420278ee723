name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          # The last is `python3`, and the oldest that gribzarr supports.
          python-version: |
            3.12
            3.11
      - run: rustup toolchain install 1.95 --component clippy,rustfmt && rustup default 1.95
      - run: bash .ci/run

  wheels:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: "1.95"
          manylinux: "2_28"
          args: --release --locked --out dist
      - name: Try the wheel
        shell: bash
        run: |
          pip install dist/*.whl
          gribzarr --version
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}
          path: dist
