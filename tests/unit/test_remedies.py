"""A remedy is data: it survives JSON, and each toolchain has words for it."""

import re
from typing import get_args

import msgspec
import pytest

from ssdgate.base import remedies as r
from ssdgate.base.findings import Check, Figure, Finding, fails
from ssdgate.base.pytorch_wording import for_pytorch
from ssdgate.base.scaling import SIGNED_UNIT, UNIT
from ssdgate.base.wording import worded
from ssdgate.formats.onnx.format import ONNX
from ssdgate.formats.openvino.format import IR
from ssdgate.formats.tflite.format import TFLITE
from ssdgate.release.settings import Declaration

WORDS = {
    r.Recalibrate("wrong-range", SIGNED_UNIT): "(pixel - 127.5) / 127.5",
    r.KeepInFloat(("conv",)): "leave that layer in float",
    r.QuantizePerChannel(): "per channel",
    r.DecodeInFloat(): "after its last convolutions in float",
    r.UpsampleByResize(): "use_native_resize_op",
    r.SetNms("cap", 100): "max_total_detections: 100",
    r.SetBoxScales((10.0, 10.0, 5.0, 5.0)): "10, 10, 5, 5",
    r.SetScoreConverter("softmax"): "score_converter: SOFTMAX",
    r.SetInputSize((240, 320)): "1,240,320,3",
    r.UseAnchorsOf("graph.pb"): "anchor_generator",
    r.UseWeightsOf("graph.pb"): "one checkpoint",
    r.UseFile("ssd_v2_support.json"): "Use ssd_v2_support.json",
    r.Rename(".pb"): "Change its extension to .pb",
    r.ReverseChannels(): "one place only",
    r.Rescale(takes=UNIT, should_take=SIGNED_UNIT): "to take -1..1",
    r.WriteMetadata(scaling=UNIT): "input_norm_mean 0 and input_norm_std 255",
    r.WriteMetadata(score_threshold=0.0): "global_score_threshold of 0,",
    r.DropAttributes(("Cast.Truncate",)): "Delete those attributes",
    r.UpgradeRuntime("tflite", "2.3"): "tflite 2.3 or later",
    r.AvoidFastKernels(): "optimized kernels",
    r.ExportForInference(): "training=False",
    r.NameOutputs(("boxes", "scores")): "boxes, scores, in that order",
    r.NumberLabelsFromOne(): "from 1",
    r.Declare(channels="bgr", scaling=UNIT): 'declare channels = "bgr", mean = 0 and std = 255',
    r.ChangeApplication(outputs=("scores", "boxes")): "scores = outputs[0], boxes = outputs[1]",
}


def test_every_kind_is_listed():
    assert {type(remedy) for remedy in WORDS} == {*get_args(r.Remedy)}


@pytest.mark.parametrize("remedy", WORDS, ids=lambda remedy: type(remedy).__name__)
def test_it_is_worded_and_survives_json(remedy):
    judgement = fails("It is wrong.", remedy, also="Then check.", figure=Figure("error", 0.5, 0.1))
    finding = judgement.finding(Check.HEADS, "model")
    assert WORDS[remedy] in finding.fix
    assert finding.fix.endswith(". Then check.")
    assert msgspec.json.decode(msgspec.json.encode(finding), type=Finding) == finding


def test_normalized_boxes_are_advised_in_plain_words_and_stored_as_shares():
    advice = worded(r.ChangeApplication(box_units="shares"))
    assert 'as normalized to 0..1, and declare box_units = "normalized"' in advice
    declared = msgspec.toml.decode('box_units = "normalized"', type=Declaration)
    assert declared.box_units == "shares"


def test_a_finding_without_figures_or_remedy_has_nulls():
    written = msgspec.to_builtins(fails("It is wrong.", "Mend it.").finding(Check.LOAD, None))
    assert [written[key] for key in ("measured", "limit", "remedy")] == [None] * 3
    assert written["fix"] == "Mend it."


def test_a_backend_words_the_remedies_of_its_own_tools():
    assert "--reverse_input_channels" in IR.word(r.ReverseChannels())
    assert TFLITE.word(r.SetNms("cap", 100)) == "Export with --max_detections=100."
    assert IR.word(r.Rename(".xml")) == "Change its extension to .xml."


@pytest.mark.parametrize("remedy", WORDS, ids=lambda remedy: type(remedy).__name__)
def test_pytorchs_users_hear_nothing_of_the_object_detection_api(remedy):
    assert not re.search(
        r"pipeline\.config|--trained|tflite_convert", for_pytorch(remedy) or ONNX.word(remedy)
    )


def test_what_a_remedy_declares_is_a_key_of_the_config():
    assert {*r.Keys.__struct_fields__} - {"scaling"} <= {*Declaration.__struct_fields__}


def test_an_application_that_was_run_is_not_asked_for_a_declaration():
    mistake = fails("", r.ChangeApplication(channels="rgb"))
    assert "declare" in mistake.finding(Check.CONTRACT, "model").fix
    advice = mistake.finding(Check.APPLICATION, "app").fix
    assert advice == "Make the application pass the image as RGB."
