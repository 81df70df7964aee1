"""Describes OpenVINO as a runtime."""

from collections.abc import Iterator
from functools import partial

from ssdgate.formats.model_file import ModelFile
from ssdgate.formats.op_table import table_of
from ssdgate.runtimes.runtime import Program, Runtime, adapter_beside, feed, name_outputs

_PORT = '<port id="{}" precision="FP32"><dim>1</dim></port>'


def smallest_ir(version: int = 11, opset: str = "opset1") -> str:
    first, second = _PORT.format(0), _PORT.format(1)
    return f"""<net name="probe" version="{version}"><layers>
<layer id="0" name="x" type="Parameter" version="opset1">
<data shape="1" element_type="f32"/><output>{first}</output></layer>
<layer id="1" name="y" type="Relu" version="{opset}">
<input>{first}</input><output>{second}</output></layer>
<layer id="2" name="z" type="Result" version="opset1"><input>{first}</input></layer>
</layers><edges><edge from-layer="0" from-port="0" to-layer="1" to-port="0"/>
<edge from-layer="1" from-port="1" to-layer="2" to-port="0"/></edges></net>"""


def _snippet(path: str, model: ModelFile) -> Iterator[str]:
    yield f'model = ov.compile_model({path!a}, "CPU", {{"INFERENCE_PRECISION_HINT": "f32"}})'
    yield f"outputs = model({feed(model, lambda tensor: tensor.position)})"
    yield name_outputs(model)


OPENVINO_RUNTIME = Runtime(
    name="openvino",
    formats=("openvino",),
    extra="openvino",
    adapter=adapter_beside(__file__),
    probe=Program(
        files=lambda _: {"xml": smallest_ir().encode(), "bin": b""},
        input="0",
        outputs=("output:0",),
    ),
    imports="import openvino as ov",
    snippet=_snippet,
    damage_errors="Incorrect weights|Empty weights|While validating node",
    version_errors="doesn't contain the operation|unsupported opset",
    avoiding_fast_kernels=(
        "Quantize the float model with nncf.quantize(model, dataset, advanced_parameters="
        "nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE)), or "
        "ship FP16: 8-bit sums can overflow on CPUs without VNNI."
    ),
    op_table=partial(table_of, "openvino"),
    lacked_before=("2020", "IR version 10"),  # open_model_zoo#755
    converting_for="Convert it with the mo or ovc of OpenVINO {}.",
    fast_kernels="integer kernels",
    channels_first=True,
)
