"""Runs one target, and reads what it returns."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np

from ssdgate.base.findings import ModelError
from ssdgate.base.tolerances import Tolerance, tolerance_for
from ssdgate.detection.boxes import BoxCoder
from ssdgate.detection.nms import USUAL_NMS, gather, suppress
from ssdgate.detection.types import Array, Candidates, Detections, Nms
from ssdgate.formats.detector import BoxUnits, Program, Sourced
from ssdgate.graph.graph import Tensor
from ssdgate.images.picture import Picture
from ssdgate.release.release import Export
from ssdgate.release.spec import IOSpec, OutputLayout
from ssdgate.runtimes.client import Worker
from ssdgate.subjects.box_units import UnitGauge
from ssdgate.subjects.final_output import dequantize, one_of_batch, read_outputs
from ssdgate.subjects.prediction import Prediction
from ssdgate.subjects.raw_output import Decoder, RawOutput, decode_raw_output


class ModelSubject:
    def __init__(self, export: Export, worker: Worker) -> None:
        model, detector = export.model, export.detector
        self.detector, self.spec, self.worker = detector, export.spec, worker
        self._units = UnitGauge(self.spec.size.value, self.spec.network_size)
        self.shared_decoder: Decoder | None = None
        self.own_decoder: Decoder | None = None
        self.class_counts: tuple[int, ...] = ()  # two, if one column may be the background
        self._outputs = dict(
            detector.outputs.tensors if detector.outputs else detector.unknown_outputs
        )
        self._taps = dict(detector.heads.tensors) if detector.heads else {}
        outputs = tuple(tensor.ref for tensor in self._outputs.values())
        taps = tuple(tensor.ref for tensor in self._taps.values())
        inner = detector.heads.inner if detector.heads else {}
        self._taps |= inner
        self._program = Program(
            fingerprint=model.fingerprint,
            files=detector.files,
            input=detector.input.tensor.ref,
            outputs=outputs or taps,
            intermediates=taps if outputs else tuple(tensor.ref for tensor in inner.values()),
            tags=detector.tags,
            takes_string=detector.input.encoding is not None,
        )
        self._heads, self._tapping = detector.heads, False

    def start(self, probes: Sequence[Picture]) -> list[Prediction]:
        """Run the untouched file, then tap its heads if that leaves its detections as they were."""
        predictions = self._try_taps(probes)
        tapped, outputs = predictions[0].raw, self.detector.outputs
        if outputs and outputs.classes:
            self.class_counts = (outputs.classes,)
        elif tapped:
            classes = tapped.candidates.scores.shape[1]
            self.class_counts = (classes,) if outputs else (tapped.columns - 1, tapped.columns)
        return predictions

    def _try_taps(self, probes: Sequence[Picture]) -> list[Prediction]:
        untouched = [self.predict_one(picture) for picture in probes]
        if not self._program.intermediates:
            if untouched[0].raw and untouched[0].raw.coder:
                self.adopt_decoder(untouched)
            return untouched
        self._tapping = True
        try:
            tapped = self._read_tapped(probes)
            self._tapping = all(map(self._tap_is_faithful, untouched, tapped))
        except ModelError:
            self._tapping = False
        if not self._tapping:
            return untouched
        self.adopt_decoder(tapped)
        return tapped

    def _read_tapped(self, probes: Sequence[Picture]) -> list[Prediction]:
        """A graph does not say whether it has a background column, but its detections do."""
        usual, predictions = self._heads, [self.predict_one(picture) for picture in probes]
        if not usual or self.detector.nms_op or _replays(predictions):
            return predictions
        self._heads = replace(usual, background=None)
        if _replays(others := [self.predict_one(picture) for picture in probes]):
            return others
        self._heads = usual
        return predictions

    def adopt_decoder(self, predictions: Sequence[Prediction]) -> None:
        """Its heads proved faithful on these, so it can lend their decoding."""
        assert self.detector.heads
        probes = [prediction.raw for prediction in predictions if prediction.raw]
        coder, classes = (
            probes[0].coder or _recover_coder(probes),
            probes[0].candidates.scores.shape[1],
        )
        self.own_decoder = Decoder(
            coder, classes, self.detector.heads.converter, self.detector.precision
        )

    def predict_one(self, picture: Picture, spec: IOSpec | None = None) -> Prediction:
        return self.predict([picture], spec)[0]

    def predict(
        self, pictures: Sequence[Picture], spec: IOSpec | None = None, *, replica: int = 0
    ) -> list[Prediction]:
        spec = spec or self.spec
        feeds = [spec.preprocess_for_worker(picture) for picture in pictures]
        runs = self.worker.replica(replica).run_each(
            self._program, feeds, tapped=self._tapping, widened=spec.worker_scaling
        )
        rows = (self._row(run.arrays, 0, spec.input.batch or 1) for run in runs)
        return [self.interpret(row, spec.layout) for row in rows]

    def predict_batch(self, pictures: Sequence[Picture]) -> list[Prediction]:
        """As one batch; empty if its outputs do not come in batches."""
        feed = self.spec.preprocess(*pictures)
        arrays = self.worker.run(self._program, feed).arrays
        in_rows = all(a.shape[:1] == (len(feed),) for a in arrays) or "rows" in self._outputs
        if self._unbatched(arrays) or not in_rows:
            return []
        rows = (self._row(arrays, row, len(feed)) for row in range(len(pictures)))
        return [self.interpret(row, self.spec.layout) for row in rows]

    def intermediates(
        self, tensors: Sequence[Tensor], picture: Picture, spec: IOSpec
    ) -> list[Array]:
        program = replace(self._program, intermediates=tuple(tensor.ref for tensor in tensors))
        arrays = self.worker.run(program, spec.preprocess(picture), tapped=True).arrays
        return [*map(dequantize, arrays[len(program.outputs) :], tensors)]

    def raw_tensors(self, picture: Picture, spec: IOSpec | None = None) -> dict[str, Array]:
        """Its outputs if their layout is not known; else its heads, as the network gives them."""
        spec = spec or self.spec
        arrays = self.worker.run(
            self._program, spec.preprocess(picture), tapped=self._tapping
        ).arrays
        tensors = [*self._outputs.items(), *self._taps.items()]
        given = zip(tensors, self._row(arrays, 0, spec.input.batch or 1), strict=False)
        values = [(role, dequantize(array, tensor)) for (role, tensor), array in given]
        if self.detector.unknown_outputs:
            return dict(values)
        heads = dict(values[len(self._outputs) :])
        wanted = ("scores", "encodings" if "encodings" in heads else "boxes")
        return {role: heads[role] for role in wanted if role in heads}

    def with_plain_kernels(self) -> "ModelSubject":
        plain = copy.copy(self)
        plain._program = replace(self._program, plain_kernels=True)
        return plain

    def without_postprocessing(self) -> "ModelSubject | None":
        if self.detector.outputs is None or not self._program.intermediates:
            return self if self.detector.outputs is None else None
        cut, taps = copy.copy(self), self._program.intermediates
        files = self.detector.network_files or self._program.files
        cut._program = replace(
            self._program, outputs=taps, intermediates=(), files=lambda _: files(taps)
        )
        return cut

    def detections_in(
        self, picture: Picture, prediction: Prediction, spec: IOSpec | None = None
    ) -> Detections | None:
        """As shares of the picture. Raw heads go through the Object Detection API's usual NMS."""
        found = prediction.detections
        if (
            prediction.final is None
            and prediction.candidates
            and prediction.candidates.decoded
            and not prediction.violations
        ):
            found = gather(prediction.candidates, suppress(prediction.candidates, USUAL_NMS))
        return None if found is None else self.to_image_coords(picture, found, spec)

    def to_image_coords(
        self, picture: Picture, found: Detections, spec: IOSpec | None = None
    ) -> Detections:
        return replace(found, boxes=(spec or self.spec).to_image_coords(picture, found.boxes))

    @property
    def load_seconds(self) -> float:
        return self.worker.load_seconds.get(self._program, 0.0)

    @property
    def has_heads(self) -> bool:
        return self.own_decoder is not None or not self._outputs

    @property
    def box_units(self) -> Sourced[BoxUnits]:
        stated, shown = self.spec.box_units, self._units.of_detections
        if shown is None or (shown == stated.value and not (stated.guessed or stated.declared)):
            return stated
        return Sourced(shown, "the size of the numbers that it returns")

    def reread(self, prediction: Prediction, layout: OutputLayout) -> Prediction:
        """As if its outputs had that layout. The model is not run."""
        outputs, nms, by_role = self.detector.outputs, self.detector.nms, dict(prediction.returned)
        if outputs is None:
            return prediction
        if layout.swapped:
            by_role |= {"classes": by_role["scores"], "scores": by_role["classes"]}
        if (outputs.class_base, outputs.x_first) != (layout.class_base, layout.x_first):
            outputs = replace(outputs, class_base=layout.class_base, x_first=layout.x_first)
        classes = outputs.classes or (
            prediction.candidates.scores.shape[1] if prediction.candidates else None
        )
        phantom = _is_a_phantom(by_role, prediction.candidates, nms, layout.class_base)
        by_role = {role: values[:0] for role, values in by_role.items()} if phantom else by_role
        listed = self._units.listed(read_outputs(outputs, by_role, classes))
        listed = replace(listed, leftovers=True) if phantom else listed
        if nms and nms.max_detections is None:
            nms = _capped(nms, listed.slots)
        return Prediction(listed, prediction.raw, nms, prediction.returned)

    def _row(self, arrays: Sequence[Array], row: int, batch: int) -> Sequence[Array]:
        if batch == 1:
            return arrays
        roles, own = [*self._outputs, *self._taps], len(self._outputs) * self._unbatched(arrays)
        rows = (one_of_batch(a, role, row, batch) for a, role in zip(arrays, roles, strict=False))
        return [*arrays[:own], *islice(rows, own, None)]

    def _unbatched(self, arrays: Sequence[Array]) -> bool:
        """Its outputs are the detections of one image, however many it was fed."""
        return dict(zip(self._outputs, map(np.ndim, arrays), strict=False)).get("scores") == 1

    def interpret(self, arrays: Sequence[Array], layout: OutputLayout) -> Prediction:
        taps, tapped = self._heads, None
        if taps and (tail := arrays[len(self._outputs) :]):
            taps = taps if self._outputs else replace(taps, x_first=layout.x_first)
            by_role = dict(zip(self._taps, tail, strict=False))
            tapped = self._units.tapped(decode_raw_output(taps, by_role, self.shared_decoder))
        returned = dict(zip(self._outputs, arrays, strict=False))
        return self.reread(Prediction(None, tapped, self.detector.nms, returned), layout)

    def time(self, feed: Array) -> float:
        """Seconds for one inference by the untouched file."""
        return self.worker.run(self._program, feed).seconds

    def _tap_is_faithful(self, untouched: Prediction, tapped: Prediction) -> bool:
        traced = self.detector.heads is not None and self.detector.heads.traced
        replay = tapped.replay
        if traced and (replay.wrong if replay else untouched.detections):
            return False
        before, after = untouched.detections, tapped.detections
        if before is None or after is None:
            return True  # it breaks the contract either way, and the heads may show how
        # More outputs can change which operators a runtime fuses, and so the last bits.
        length = min(len(before), len(after))
        old, new = (np.sort(side.scores)[::-1][:length] for side in (before, after))
        noise = tolerance_for(self.detector.precision).tie
        return abs(len(before) - len(after)) <= 1 and np.allclose(old, new, rtol=0, atol=noise)


def tolerance_between(*subjects: ModelSubject, generated: bool = False) -> Tolerance:
    """Boxes decoded with borrowed anchors are only as exact as the file that lent them."""
    own = [subject.detector.precision for subject in subjects]
    lenders = [
        r.shared_decoder.precision for r in subjects if r.shared_decoder and r.shared_decoder.coder
    ]
    for_boxes = tolerance_for(*own, *lenders)
    return replace(
        tolerance_for(*own, generated=generated),
        boxes=for_boxes.boxes,
        disagreement=for_boxes.disagreement,
        golden_corner=for_boxes.golden_corner,
    )


@cache
def _capped(nms: Nms, max_detections: int | None) -> Nms:
    return replace(nms, max_detections=max_detections)


def _is_a_phantom(
    arrays: Mapping[str, Array], heads: Candidates | None, nms: Nms | None, class_base: int
) -> bool:
    """OpenVINO gives one row of stale memory for an empty list that came from a branch."""
    if "count" in arrays or "scores" not in arrays or arrays["scores"].shape != (1,):
        return False
    if heads and nms:
        return bool(heads.scores.max() <= nms.score_threshold)
    return bool(arrays["classes"].max(initial=0) < class_base)


def _replays(predictions: Sequence[Prediction]) -> bool:
    replays = [prediction.replay for prediction in predictions]
    exact = all(replay and not replay.wrong for replay in replays)
    return exact and any(replay and replay.total for replay in replays)


def _recover_coder(probes: list[RawOutput]) -> BoxCoder | None:
    """Solve for a graph's anchors and scales, and return them if they decode every picture."""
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
