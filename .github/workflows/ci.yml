name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        command: [.ci/run, make test RESOLUTION=lowest-direct]
    name: ${{ matrix.command }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: ${{ matrix.command }}

  # The kernels are compiled for the CPU at hand, so each kind of machine runs their tests and a first fit.
  kernels:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04-arm, macos-latest, windows-latest]
    name: kernels, ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: python -m pip install "uv>=0.14"
      - run: uv pip install --system --editable ".[all]" --group test
      - name: The integer screen is in use
        run: python -c "from dkmeans.kernels.cpu import HAS_BYTE_DOT; assert HAS_BYTE_DOT"
      - run: python -m pytest -q tests/kernels
      - run: python examples/quickstart.py
