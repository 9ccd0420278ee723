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
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup toolchain install 1.95 --component clippy,rustfmt && rustup default 1.95
      - run: bash .ci/run

  wheels:
    uses: ./.github/workflows/wheels.yml
