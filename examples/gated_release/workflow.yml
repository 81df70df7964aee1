# For .github/workflows/ in a repository that holds release/, previous/ and this folder as gate/.
name: Gate the model
on: pull_request
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          lfs: true
          submodules: true  # ssdgate is not on PyPI, so this expects a clone at ssdgate/
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install './ssdgate[usual]'
      - run: gate/gate.sh
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: report.html
