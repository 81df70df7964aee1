"""Each row of the corpora's tables gives its exit code, its cause and no other warning."""

import numpy as np
import onnxruntime
import pytest

from support import cases
from support.running import findings

pytestmark = pytest.mark.slow

# How many rows each has. Those of `retrained` have tests of their own.
TABLES = {
    "tf2": 13,
    "pytorch": 29,
    "subtle": 14,
    "upstream": 16,
    "published": 6,
    "repairs": 15,
    "hosts": 13,
    "strangers": 7,
    "yolo": 44,
}
# The warnings that are true of a healthy row although its table does not name them. Each is given
# by its cause, or by some of its words if it has none.
UNKNOWN_LAYOUT = "Its detections were not checked"
TRUE_WARNINGS = {
    "strangers: siblings": [UNKNOWN_LAYOUT, "judged apart"],
    "strangers: float pair": [UNKNOWN_LAYOUT],
    "strangers: NMS built in": [UNKNOWN_LAYOUT],
    # Nothing in the release says that it takes BGR less a mean, so it finds nothing.
    "strangers: one output": ["scores nothing at 0.5 or more"],
}


def runs_on_this_cpu(path):
    """Return whether the bare runtime can run a file that it optimized for one kind of CPU."""
    session = onnxruntime.InferenceSession(path)
    (image,) = session.get_inputs()
    try:
        session.run(None, {image.name: np.zeros(image.shape, np.float32)})
    except onnxruntime.capi.onnxruntime_pybind11_state.Fail:
        return False
    return True


@pytest.mark.parametrize("table", TABLES)
def test_each_row(table, corpus, tmp_path):
    rows, wrong = [*cases.rows(corpus, table, tmp_path)], {}
    for row in rows:
        if row.name == "repairs: ort-optimized" and not runs_on_this_cpu(
            row.paths[0] / "ortall.onnx"
        ):
            # tests/system/test_trainings.py passes such a file that was made on this CPU.
            row.exits, row.causes = {3}, {"cannot-run"}
    results = cases.run_rows(rows, tmp_path)
    for row in rows:
        code, named, report = results[row.name]
        if not row.is_right(code, named):
            wrong[row.name] = code, report and [str(f) for f in findings(report) if f.fix]
        elif noise := row.unexpected_warnings(report, TRUE_WARNINGS.get(row.name, ())):
            wrong[row.name] = [*map(str, noise)]
    print(*wrong.items(), sep="\n")
    assert (len(rows), wrong) == (TABLES[table], {})
