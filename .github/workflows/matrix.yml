name: matrix

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"

permissions:
  contents: read

jobs:
  tox:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", environments: "lint,tests,slow,wheel,faults" }
          # device and cross check what old and new exported, so they share a job.
          - { python: "3.11", environments: "old,new,device,cross" }
          - { python: "3.11", environments: middle }
          - { python: "3.13", environments: new-py313 }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pip install tox
      - run: tox --skip-missing-interpreters=false -e "$ENVIRONMENTS"
        env:
          ENVIRONMENTS: ${{ matrix.environments }}
