name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: "20"
      - run: bash .ci/run

  # These have not yet run. Their runners may lack a driver for a backend, which fails the tests that need it.
  other-systems:
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    continue-on-error: true
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install --editable ".[test]"
      - run: twinshade doctor --report
      - if: always()
        run: python -m pytest -n 2 --dist worksteal -q --ignore=tests/conformance
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: report-${{ matrix.system }}
          path: twinshade-report.json
