name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      # Without a command, this only installs the CLI.
      - uses: pulumi/actions@v6
      - name: Install sst
        run: npm install --global sst@4.17.1
      - name: Let each test have namespaces of its own
        if: runner.os == 'Linux'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: ./scripts/test -count 1
        env:
          # Without this, the tests of the real Pulumi CLI and sst skip if the program is missing.
          REAPERD_REQUIRE_REAL_TOOLS: "1"
