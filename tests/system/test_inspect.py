"""`ssdgate inspect`."""

import subprocess
import sys

from support.editing import edited_tflite
from support.running import inspect


def test_a_batch_of_two_is_not_for_the_edge_tpu(uint8_model, tmp_path):
    with edited_tflite(uint8_model, tmp_path / "batch.tflite") as file:
        first = (*file.main.inputs, *(op.outputs[0] for op in file.main.operators[:3]))
        for tensor in (file.main.tensors[index] for index in first):
            tensor.shape, tensor.shapeSignature = [2, *tensor.shape[1:]], None
    _, (failure,) = inspect(tmp_path, tmp_path / "batch.tflite", "--target", "edgetpu")
    assert (failure["cause"], failure["fix"]) == (
        "not-edgetpu-ready",
        "Convert it with a batch of 1.",
    )


def test_an_error_in_a_readers_analysis_does_not_accuse_the_file(float_model, tmp_path):
    with edited_tflite(float_model, tmp_path / "odd.tflite") as file:
        file.postprocess.inputs = file.postprocess.inputs[:2]
    assert inspect(tmp_path, tmp_path / "odd.tflite") == (3, [])


def test_it_imports_no_runtime(release):
    code = (
        "import sys; from ssdgate.cli import main; assert main(['inspect', sys.argv[1]]) == 0; "
        "assert not {'tensorflow', 'openvino', 'ai_edge_litert'} & set(sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", code, release], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "class-blind NMS at IoU 0.6" in result.stdout
    assert "It is a checkpoint" in result.stdout
