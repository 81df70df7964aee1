"""A sound file that its runtime computes wrongly."""

import subprocess
import sys

import pytest

from ssdgate.base.environment import child_environment
from support.running import causes, check_all, findings, request

pytestmark = pytest.mark.slow

CONVERT = """
import sys, numpy as np, openvino as ov
model = ov.convert_model(sys.argv[1], input=[1, 256, 256, 3])
ov.save_model(model, sys.argv[2], compress_to_fp16=False)
image = np.random.RandomState(0).randint(0, 256, (1, 256, 256, 3), np.uint8)
fast, plain = (
    ov.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32", **more})(image)[0]
    for more in ({}, {"LP_TRANSFORMS_MODE": "NO"})
)
print(abs(fast - plain).max())
"""


def test_an_ir_of_an_8_bit_file_fails_only_where_its_kernels_overflow(corpus, tmp_path):
    public = corpus / "public"
    (model,) = (public / "models" / "st_fpnlite_coco_int8").glob("*.tflite")
    difference = subprocess.check_output(
        [sys.executable, "-c", CONVERT, model, tmp_path / "m.xml"], env=child_environment()
    )
    report = check_all({"": request(tmp_path, model, images=public / "photos" / "coco")})[""]
    # The IR's first quantizer also scales pixels, which its float twin must go on doing.
    assert causes(report) == ({"runtime-kernels"} if float(difference) >= 0.4 else set())
    assert findings(report, "fail") == findings(report, "fail", artifact="m.xml")
