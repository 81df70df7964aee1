"""A model file on a runtime."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from ssdgate.base.findings import ModelError
from ssdgate.base.tolerances import Tolerance, tolerance_for
from ssdgate.detection.boxes import BoxCoder
from ssdgate.detection.types import Array
from ssdgate.formats.detector import Detector
from ssdgate.graph.graph import Tensor
from ssdgate.graph.io_spec import BoxUnits, IOSpec, Sourced
from ssdgate.heads.detections import dequantize
from ssdgate.heads.head import Decoder, Head, RawOutput
from ssdgate.images.picture import Picture
from ssdgate.release.release import Export
from ssdgate.runtimes.client import Worker
from ssdgate.runtimes.runtime import Program
from ssdgate.subjects.output_reader import OutputReader
from ssdgate.subjects.prediction import Prediction
from ssdgate.subjects.preprocessing import preprocess, preprocess_for_worker
from ssdgate.subjects.subject import Capability, Subject


class ModelSubject(Subject):
    """A model on a runtime. If its file is unreadable, it has a `problem` and cannot be run."""

    def __init__(self, export: Export, worker: Worker | None) -> None:
        self.export, self.name, self.spec, self._worker = export, export.name, export.spec, worker
        self.problem: ModelError | None = export.model.problem  # what stopped it
        self.own_decoder: Decoder | None = None
        self.class_counts: tuple[int, ...] = ()  # two, if one column may be the background
        self.reader = OutputReader(export.detector.head if worker else Head(), self.spec)
        self._with_intermediates = False

    @property
    def readable(self) -> bool:
        return self._worker is not None

    @property
    def detector(self) -> Detector:
        return self.export.detector

    @property
    def worker(self) -> Worker:
        assert self._worker
        return self._worker

    @property
    def shared_decoder(self) -> Decoder | None:
        return self.reader.shared_decoder

    @property
    def capabilities(self) -> set[Capability]:
        has = {
            Capability.DETECTIONS: self.detector.outputs,
            Capability.CANDIDATES: self.own_decoder or not self.reader.outputs,
            Capability.UNKNOWN_OUTPUTS: self.detector.head.unknown_outputs,
            Capability.TIMING: True,
        }
        return {capability for capability, present in has.items() if present}

    @property
    def load_seconds(self) -> float:
        return self.worker.load_seconds.get(self._program, 0.0)

    @property
    def box_units(self) -> Sourced[BoxUnits]:
        stated, units = self.spec.box_units, self.reader.units
        # The units of raw outputs matter to an application only if the model decodes them itself.
        shown = (
            units.of_detections if self.reader.outputs or stated.guessed else units.of_candidates
        )
        if shown is None or (shown == stated.value and not (stated.guessed or stated.declared)):
            return stated
        return Sourced(shown, "the size of the numbers that it returns")

    @cached_property
    def _program(self) -> Program:
        detector = self.detector
        outputs, raw, inner = (
            tuple(tensor.ref for tensor in tensors.values())
            for tensors in (self.reader.outputs, detector.head.tensors, detector.head.inner)
        )
        return Program(
            fingerprint=self.export.model.fingerprint,
            files=detector.files,
            input=detector.input.tensor.ref,
            outputs=outputs or raw,
            intermediates=raw if outputs else inner,
            scalars=tuple((given.tensor.ref, given.value) for given in detector.input.nms_inputs),
            tags=detector.tags,
            takes_string=detector.input.encoding is not None,
        )

    def start(self, probes: Sequence[Picture]) -> list[Prediction]:
        """Load the model, and find out whether its candidates can be fetched."""
        predictions = self.predict(probes)
        if self._program.intermediates:
            predictions = self._try_intermediates(probes, predictions)
        elif predictions[0].raw and predictions[0].raw.coder:
            self.adopt_decoder(predictions)
        raw, outputs = predictions[0].raw, self.detector.outputs
        if outputs and outputs.classes:
            self.class_counts = (outputs.classes,)
        elif raw and (outputs or self.detector.head.classes):
            self.class_counts = (raw.candidates.scores.shape[1],)
        elif raw:
            self.class_counts = (raw.columns - 1, raw.columns)
        return predictions

    def adopt_decoder(self, predictions: Sequence[Prediction]) -> None:
        """Record how it decodes its candidates, for use by exports that have no anchors."""
        raw = [prediction.raw for prediction in predictions if prediction.raw]
        coder, classes = raw[0].coder or _recover_coder(raw), raw[0].candidates.scores.shape[1]
        detector = self.detector
        self.own_decoder = Decoder(coder, classes, detector.head.converter, detector.precision)

    def predict(
        self, images: Sequence[Picture], spec: IOSpec | None = None, *, replica: int = 0
    ) -> list[Prediction]:
        spec = spec or self.spec
        inputs, scaling = preprocess_for_worker(spec, images)
        runs = self.worker.replica(replica).run_each(
            self._program, inputs, intermediates=self._with_intermediates, scaling=scaling
        )
        rows = (self.reader.row(run.arrays, 0, spec.input.batch or 1) for run in runs)
        return [self.reader.read(row, spec) for row in rows]

    def outputs_for(self, tensor: Array) -> Sequence[Array]:
        """Run it on an input tensor as it is, and return the arrays that `reader` reads."""
        run = self.worker.run(self._program, tensor, intermediates=self._with_intermediates)
        return self.reader.row(run.arrays, 0, self.spec.input.batch or 1)

    def reread(self, prediction: Prediction, spec: IOSpec) -> Prediction:
        return self.reader.reread(prediction, spec)

    def predict_batch(self, images: Sequence[Picture]) -> list[Prediction]:
        """Run the images as one batch. Return nothing if its outputs do not come in batches."""
        batch, reader = preprocess(self.spec, *images), self.reader
        arrays = self.worker.run(self._program, batch).arrays
        in_rows = all(a.shape[:1] == (len(batch),) for a in arrays) or "rows" in reader.outputs
        if reader.unbatched(arrays) or not in_rows:
            return []
        rows = (reader.row(arrays, row, len(batch)) for row in range(len(images)))
        return [reader.read(row, self.spec) for row in rows]

    def intermediates(self, tensors: Sequence[Tensor], image: Picture, spec: IOSpec) -> list[Array]:
        """Return the dequantized values of these tensors."""
        program = replace(self._program, intermediates=tuple(tensor.ref for tensor in tensors))
        arrays = self.worker.run(program, preprocess(spec, image), intermediates=True).arrays
        return [*map(dequantize, arrays[len(program.outputs) :], tensors)]

    def raw_tensors(self, image: Picture, spec: IOSpec | None = None) -> dict[str, Array]:
        """Return the network's raw scores and boxes, or all outputs if their layout is unknown."""
        spec, reader = spec or self.spec, self.reader
        tensor = preprocess(spec, image)
        run = self.worker.run(self._program, tensor, intermediates=self._with_intermediates)
        arrays = reader.row(run.arrays, 0, spec.input.batch or 1)
        if unknown := self.detector.head.unknown_outputs:
            return dict(zip(unknown, map(dequantize, arrays, unknown.values()), strict=True))
        values = reader.head_values(arrays[len(reader.outputs) :])
        unused = {"anchors", "corner_anchors", "priors", "boxes" if "encodings" in values else ""}
        return {role: array for role, array in values.items() if role not in unused}

    def time(self, tensor: Array) -> float:
        """Return the seconds that the unchanged file takes for one inference."""
        return self.worker.run(self._program, tensor).seconds

    def with_plain_kernels(self) -> Self:
        return self._running(replace(self._program, plain_kernels=True))

    def without_postprocessing(self) -> Self | None:
        """Return a copy that stops at the head, for timing. None if the model cannot be cut."""
        if self.detector.outputs is None:
            return self
        if not (cut := self._program.intermediates):
            return None
        files = self.detector.network_files or self._program.files
        program = replace(self._program, outputs=cut, intermediates=(), files=lambda _: files(cut))
        return self._running(program)

    def _running(self, program: Program) -> Self:
        other = copy.copy(self)
        other._program = program
        return other

    def _try_intermediates(
        self, probes: Sequence[Picture], plain: list[Prediction]
    ) -> list[Prediction]:
        """Fetch its candidates from now on, if that leaves its detections as they were."""
        self._with_intermediates, head = True, self.reader.head
        try:
            fetched = self.predict(probes)
            if not head.nms_op and head.background is not None and not _replays(fetched):
                # A graph does not say whether it has a background column, but its detections do.
                self.reader.head = replace(head, background=None)
                if _replays(others := self.predict(probes)):
                    fetched = others
                else:
                    self.reader.head = head
            self._with_intermediates = all(map(self._is_unchanged, plain, fetched))
        except ModelError:
            self._with_intermediates = False
        if not self._with_intermediates:
            return plain
        self.adopt_decoder(fetched)
        return fetched

    def _is_unchanged(self, plain: Prediction, fetched: Prediction) -> bool:
        replay = fetched.replay
        if self.detector.head.traced and (replay.wrong if replay else plain.detections):
            return False
        before, after = plain.detections, fetched.detections
        if before is None or after is None:
            return True  # its outputs are invalid either way, and the candidates may show why
        # More outputs can change which operators a runtime fuses, and so the last bits.
        length = min(len(before), len(after))
        old, new = (np.sort(side.scores)[::-1][:length] for side in (before, after))
        noise = tolerance_for(self.detector.precision).tie
        return abs(len(before) - len(after)) <= 1 and np.allclose(old, new, rtol=0, atol=noise)


def tolerance_between(*subjects: ModelSubject, generated: bool = False) -> Tolerance:
    """Return the tolerance of the coarsest precision, which for boxes includes shared anchors."""
    own = [subject.detector.precision for subject in subjects]
    shared = [d.precision for subject in subjects if (d := subject.shared_decoder) and d.coder]
    for_boxes = tolerance_for(*own, *shared)
    return replace(
        tolerance_for(*own, generated=generated),
        boxes=for_boxes.boxes,
        disagreement=for_boxes.disagreement,
        golden_corner=for_boxes.golden_corner,
    )


def _replays(predictions: Sequence[Prediction]) -> bool:
    replays = [prediction.replay for prediction in predictions]
    exact = all(replay and not replay.wrong for replay in replays)
    return exact and any(replay and replay.total for replay in replays)


def _recover_coder(probes: list[RawOutput]) -> BoxCoder | None:
    """Solve for a graph's anchors and scales, and return them if they decode every image."""
    pairs = [
        (probe.encodings.reshape(-1, 4), probe.candidates.boxes)
        for probe in probes
        if probe.encodings is not None and probe.encodings.size == probe.candidates.boxes.size
    ]
    if len(pairs) < 2 or len({boxes.shape for _, boxes in pairs}) > 1:
        return None
    with np.errstate(all="ignore"):
        coder = BoxCoder.recover(*pairs)
        holds = coder and all(np.allclose(coder.decode(e), boxes, 1e-4, 1e-4) for e, boxes in pairs)
    return coder if holds else None
