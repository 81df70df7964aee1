"""Other people's files, and edits that pooled errors hide: each row of their tables, renamed."""

import pytest

from support import cases
from support.running import findings

pytestmark = pytest.mark.slow

# How many rows each has. Those of `retrained` have tests of their own.
TABLES = {"tf2": 13, "pytorch": 29, "subtle": 14, "upstream": 16, "published": 6}


@pytest.mark.parametrize("table", TABLES)
def test_each_row(table, corpus, tmp_path):
    rows, wrong = [*cases.rows(corpus, table, tmp_path)], {}
    results = cases.run_rows(rows, tmp_path)
    for row in rows:
        code, named, report = results[row.name]
        if not row.is_right(code, named):
            wrong[row.name] = code, report and [str(f) for f in findings(report) if f.fix]
    assert (len(rows), wrong) == (TABLES[table], {})
