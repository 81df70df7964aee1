"""The findings that checks report, and the errors that become findings."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from enum import StrEnum
from functools import partial
from typing import NamedTuple

import msgspec

from ssdgate.base.remedies import ChangeApplication, Remedy
from ssdgate.base.wording import LEAVE_IT_OUT, changing_the_application, worded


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
    CONSTANTS = "constants"
    PARTS = "parts"
    TWIN = "twin"
    SOURCE = "source"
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
    TRAINING_MODE = "training-mode"
    TRACED_CONSTANT = "traced-constant"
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
    SHARED_RANGE = "shared-range"
    RUNTIME_KERNELS = "runtime-kernels"
    NORMALIZATION = "normalization"
    CHANNEL_ORDER = "channel-order"
    INPUT_SIZE = "input-size"
    INPUT_TYPE = "input-type"
    RESIZE_MODE = "resize-mode"
    ORIENTATION = "orientation"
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
    BOX_UNITS = "box-units"
    CLASS_OFFSET = "class-offset"
    LABEL_MAP = "label-map"
    CONFIG_MISMATCH = "config-mismatch"
    METADATA_MISMATCH = "metadata-mismatch"
    HOST_MISMATCH = "host-mismatch"
    TOO_SLOW = "too-slow"
    ACCURACY_DROP = "accuracy-drop"
    MISSING_FORMAT = "missing-format"
    UNEXPLAINED = "unexplained"


class Cost(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a fault costs the user, in confident detections or in mAP."""

    description: str
    detections: int | None = None  # that there should be
    lost: int | None = None
    added: int | None = None
    map: float | None = None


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
    measure: str | None = None  # what `measured` and `limit` measure
    measured: float | None = None
    limit: float | None = None
    after: float | None = None  # `measured` again, with the one change that proved the cause
    remedy: Remedy | None = None  # `fix`, as data
    title: str | None = None  # in place of its cause's; `message` starts with it
    cost: Cost | None = None  # `message` ends with its description

    @property
    def evidence(self) -> str:
        """Its message without the title and the cost."""
        cost = self.cost.description if self.cost else ""
        return self.message.removeprefix(self.title or "").removesuffix(cost).strip()

    def __str__(self) -> str:
        cause = f" [{self.cause}]" if self.cause else ""
        fix = f" Fix: {self.fix}" if self.fix else ""
        name = self.artifact or "the release"
        return f"{self.outcome.upper()}{cause} {name}: {self.message}{fix}"


class Figure(NamedTuple):
    measure: str
    measured: float
    limit: float | None = None
    after: float | None = None


@dataclass(frozen=True)
class Judgement:
    """A finding from a rule or a diagnosis, before it is tied to a check and a file."""

    outcome: Outcome
    message: str
    fix: Remedy | str | None = None  # text only if no program could apply it
    cause: Cause | None = None
    _: KW_ONLY
    also: str = ""  # follows the fix
    figure: Figure | None = None
    about: str | None = None  # another file than the one under test
    image: str | None = None
    title: str | None = None
    cost: Cost | None = None

    def finding(
        self, check: Check, artifact: str | None, word: Callable[[Remedy], str] = worded
    ) -> Finding:
        remedy = None if isinstance(self.fix, str) else self.fix
        fix = word(remedy) if remedy else self.fix
        if check is Check.APPLICATION and isinstance(remedy, ChangeApplication):
            fix = f"{changing_the_application(remedy)}."  # it was run, so it needs no declaration
        measure, measured, limit, after = self.figure or (None,) * 4
        cost = self.cost.description if self.cost else ""
        return Finding(
            check,
            self.about or artifact,
            self.outcome,
            " ".join(filter(None, (self.title, self.message, cost))),
            self.cause,
            f"{fix or ''} {self.also}".strip() or None,
            image=self.image,
            measure=measure,
            measured=None if measured is None else float(measured),
            limit=None if limit is None else float(limit),
            after=None if after is None else float(after),
            remedy=remedy,
            title=self.title,
            cost=self.cost,
        )


passes = partial(Judgement, Outcome.PASS)
warns = partial(Judgement, Outcome.WARN)
inconclusive = partial(Judgement, Outcome.INCONCLUSIVE)
fails = partial(Judgement, Outcome.FAIL)


class ModelError(Exception):
    """An error that stops the checks of one file, while the other files go on."""

    def __init__(
        self,
        message: str,
        *,
        fix: Remedy | str,
        also: str = "",
        cause: Cause | None = None,
        outcome: Outcome = Outcome.FAIL,
        check: Check = Check.LOAD,
    ) -> None:
        super().__init__(message)
        self.judgement = Judgement(outcome, message, fix, cause, also=also)
        self.cause, self.outcome, self.check = cause, outcome, check

    def finding(self, artifact: str) -> Finding:
        return self.judgement.finding(self.check, artifact)


class SupportingFileError(ModelError):
    """A file that accompanies a model. It fails only if the user gives it as a model."""


class NoNetworkError(ModelError):
    """A file takes an image but holds no network, so it is a broken export of any kind of model."""


def corrupt_file(message: str) -> ModelError:
    fix = "Export or copy the file again, and compare its size with the original's."
    return ModelError(message, cause=Cause.CORRUPT_FILE, fix=fix)


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error)[:200]}"


@contextlib.contextmanager
def parsing() -> Iterator[None]:
    """Report any error as a corrupt file. Wrap only a parser, or bugs would be hidden too."""
    try:
        yield
    except ModelError:
        raise
    except Exception as error:  # parsers raise errors of every type on damaged files
        raise corrupt_file(f"It is cut short or damaged ({describe(error)}).") from error


def not_a_detector(evidence: str) -> ModelError:
    message = f"It is a model of another kind, not a detector: {evidence}."
    return ModelError(message, cause=Cause.NOT_A_DETECTOR, fix=LEAVE_IT_OUT)


def cannot_run(message: str, *, fix: str = LEAVE_IT_OUT) -> ModelError:
    return ModelError(message, cause=Cause.CANNOT_RUN, outcome=Outcome.INCONCLUSIVE, fix=fix)


def worst(outcomes: Iterable[Outcome]) -> Outcome | None:
    return max(outcomes, key=list(Outcome).index, default=None)
