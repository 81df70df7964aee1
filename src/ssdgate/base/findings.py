"""The one vocabulary in which every check answers."""

from collections.abc import Iterable, Sequence
from enum import StrEnum

import msgspec

LEAVE_IT_OUT = "To leave it out, list it under `exclude` in ssdgate.toml."


class Check(StrEnum):
    LOAD = "load"
    SHAPES = "shapes"
    SCORES = "scores"
    GOLDEN = "golden"
    CONTRACT = "contract"
    TARGET = "target"
    SIDE_FILES = "side-files"
    MO_CONFIG = "mo-config"
    EVIDENCE = "evidence"
    HEADS = "heads"
    POSTPROCESS = "postprocess"
    DETECTIONS = "detections"
    FUZZ = "fuzz"
    LATENCY = "latency"
    ACCURACY = "accuracy"
    BASELINE = "baseline"
    APPLICATION = "application"


class Outcome(StrEnum):
    """From best to worst."""

    PASS = "pass"
    WARN = "warn"
    WAIVED = "waived"
    INCONCLUSIVE = "inconclusive"
    FAIL = "fail"


class Cause(StrEnum):
    CORRUPT_FILE = "corrupt-file"
    TEXT_BINARY_MISMATCH = "text-binary-mismatch"
    TRAINING_GRAPH = "training-graph"
    NOT_FROZEN = "not-frozen"
    CONVERTER_INPUT = "converter-input"
    WRONG_EXPORTER = "wrong-exporter"
    NOT_A_DETECTOR = "not-a-detector"
    UNSAFE_OP = "unsafe-op"
    VERSION_SKEW = "version-skew"
    MO_CONFIG_MISMATCH = "mo-config-mismatch"
    NOT_EDGETPU_READY = "not-edgetpu-ready"
    CANNOT_RUN = "cannot-run"
    INPUT_RANGE = "input-range"
    DUMMY_RANGES = "dummy-ranges"
    QUANTIZATION_LOSS = "quantization-loss"
    RUNTIME_KERNELS = "runtime-kernels"
    NORMALIZATION = "normalization"
    CHANNEL_ORDER = "channel-order"
    INPUT_SIZE = "input-size"
    INPUT_TYPE = "input-type"
    RESIZE_MODE = "resize-mode"
    WEIGHTS_DIFFER = "weights-differ"
    SCORE_CONVERTER = "score-converter"
    ANCHORS = "anchors"
    BOX_CODER = "box-coder"
    NMS_MODE = "nms-mode"
    SCORE_THRESHOLD = "score-threshold"
    DETECTION_CAP = "detection-cap"
    UNWRITTEN_SLOTS = "unwritten-slots"
    OUTPUT_ORDER = "output-order"
    BOX_ORDER = "box-order"
    CLASS_OFFSET = "class-offset"
    LABEL_MAP = "label-map"
    CONFIG_MISMATCH = "config-mismatch"
    TOO_SLOW = "too-slow"
    ACCURACY_DROP = "accuracy-drop"
    MISSING_FORMAT = "missing-format"
    UNEXPLAINED = "unexplained"


class Finding(msgspec.Struct, frozen=True):
    check: Check
    artifact: str | None
    outcome: Outcome
    message: str
    cause: Cause | None = None
    fix: str | None = None
    command: str | None = None  # the --runtime command that ran the artifact
    image: str | None = None  # a PNG file that shows it
    waiver: str | None = None  # what waived it, and why

    def __str__(self) -> str:
        cause = f" [{self.cause}]" if self.cause else ""
        fix = f" Fix: {self.fix}" if self.fix else ""
        return (
            f"{self.outcome.upper()}{cause} {self.artifact or 'the release'}: {self.message}{fix}"
        )


class ArtifactError(Exception):
    """Something that stops one artifact from being checked further, and no other."""

    def __init__(
        self,
        message: str,
        *,
        fix: str,
        cause: Cause | None = None,
        outcome: Outcome = Outcome.FAIL,
        check: Check = Check.LOAD,
    ) -> None:
        super().__init__(message)
        self.fix, self.cause, self.outcome, self.check = fix, cause, outcome, check

    def finding(self, artifact: str) -> Finding:
        return Finding(self.check, artifact, self.outcome, str(self), self.cause, self.fix)


def corrupt_file(message: str) -> ArtifactError:
    fix = "Export or copy the file again, and compare its size with the original's."
    return ArtifactError(message, cause=Cause.CORRUPT_FILE, fix=fix)


def not_a_detector(evidence: str) -> ArtifactError:
    message = f"It is a model of another kind, not a detector: {evidence}."
    return ArtifactError(message, cause=Cause.NOT_A_DETECTOR, fix=LEAVE_IT_OUT)


def cannot_run(message: str, *, fix: str = LEAVE_IT_OUT) -> ArtifactError:
    return ArtifactError(message, cause=Cause.CANNOT_RUN, outcome=Outcome.INCONCLUSIVE, fix=fix)


def worst(outcomes: Iterable[Outcome]) -> Outcome | None:
    return max(outcomes, key=list(Outcome).index, default=None)


class NotRun(msgspec.Struct, frozen=True):
    """A check that does not apply, or that waits on a problem which another check reports."""

    reason: str


Answer = Sequence[Finding] | NotRun
