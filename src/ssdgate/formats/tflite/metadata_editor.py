"""Writes and corrects an object detector's metadata, and keeps every field that it does not set."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from ssdgate.base.errors import CannotError
from ssdgate.base.scaling import Scaling
from ssdgate.base.wording import plural
from ssdgate.detection.boxes import BoxCoder
from ssdgate.formats.tflite import metadata, schemas
from ssdgate.formats.tflite.editable import EditableModel
from ssdgate.formats.tflite.file import TF1_ORDER, TF2_ORDER
from ssdgate.formats.tflite.labels import problem_with_display_names, problem_with_labels
from ssdgate.formats.tflite.tables import Table

_NAMES = {role: name for name, role in metadata.ROLES.items()}
_REMOVED = "Its metadata no longer lists {}, which the model has no tensor for."


class MetadataEditor:
    """Edits a model's metadata. `changes` has one sentence for each change."""

    def __init__(self, model: EditableModel) -> None:
        self._model, self._old = model, model.get_metadata(metadata.METADATA_NAME)
        self._root = schemas.ModelMetadata.read(self._old)
        if not self._root:
            self._root.name, self._root.min_parser_version = "SSD", "1.0.0"
        self.exists = bool(self._root.subgraphs)
        if not self.exists:
            self._root.subgraphs = [schemas.SubGraphMetadata()]
        self._subgraph = self._root.subgraphs[0]
        self._by_role = _entries_by_role(self._subgraph.outputs)
        self.changes: list[str] = []

    @property
    def has_scaling(self) -> bool:
        return any(map(metadata.scaling_of, self._subgraph.inputs))

    def set_scaling(self, scaling: Scaling, position: int = 0) -> None:
        options = _process_unit(self._input(position), schemas.Normalization)
        channels = 1 if metadata.is_uniform(scaling) else 3
        options.mean, options.std = scaling.mean[:channels], scaling.std[:channels]
        self.changes.append(f"Its metadata now scales pixels to {scaling}.")

    def set_inputs(self, inputs: int) -> None:
        """Describe the first input as an RGB image, and remove the entries of missing inputs."""
        if dropped := [entry.name for entry in self._subgraph.inputs[inputs:]]:
            self._subgraph.inputs = self._subgraph.inputs[:inputs]
            self.changes.append(_REMOVED.format(", ".join(dropped)))
        if not metadata.may_be_rgb(image := self._input(0)):
            _properties(image, schemas.Image).color_space = schemas.RGB
            self.changes.append("Its metadata now describes its input as an RGB image.")

    def set_box_index(self, index: Sequence[int]) -> None:
        entry = self._output("boxes")
        if not metadata.has_normalized_corners(entry) or metadata.box_index(entry) != tuple(index):
            box = _properties(entry, schemas.BoundingBox)
            box.index, box.type, box.coordinate_type = index, schemas.BOUNDARIES, schemas.RATIO
            self.changes.append(f"Its metadata now has the bounding box index {[*index]}.")

    def set_score_threshold(self, threshold: float) -> None:
        options = _process_unit(self._output("scores"), schemas.ScoreThreshold)
        options.global_score_threshold = threshold
        self.changes.append(
            f"The score threshold in its metadata is now {threshold:.2g}, so filter by score in "
            "the application."
        )

    def set_order(self, roles: Sequence[str]) -> None:
        """Reorder the outputs' entries. Each keeps its labels and score settings."""
        old = [*self._subgraph.outputs]
        spare = [entry for entry in old if entry not in self._by_role.values()]
        ordered = self._subgraph.outputs = [
            self._output(role) if role in _NAMES else spare.pop(0) if spare else _new_output(role)
            for role in roles
        ]
        if ordered != old:
            self.changes.append(f"Its metadata now lists its outputs as {', '.join(roles)}.")
        if dropped := [entry.name for entry in old if entry not in ordered]:
            self.changes.append(_REMOVED.format(", ".join(dropped)))
        if tuple(roles) == TF1_ORDER:  # Hosts assume this order, whatever the names are.
            return
        renamed = {}
        for role, entry in zip(roles, ordered, strict=True):
            if role in _NAMES and entry.name != _NAMES[role]:
                self.changes.append(f"The entry '{entry.name}' is now named '{_NAMES[role]}'.")
                renamed[entry.name] = _NAMES[role]
                entry.name = _NAMES[role]
        for group in self._subgraph.output_groups:
            group.tensor_names = [renamed.get(name, name) for name in group.tensor_names]

    def set_labels(self, labels: Sequence[str], classes: int | None) -> None:
        """Pack `labels`, unless hosts can use the present label file. No packed file is removed."""
        entry, contents = self._output("classes"), self._model.packed_files
        files = entry.associated_files
        label_files = [file for file in files if file.type == schemas.VALUE_LABELS]
        main, *locales = label_files or [schemas.AssociatedFile()]
        if labels and (
            not main or problem_with_labels(main.name, contents.get(main.name), classes)
        ):
            replaced = f" in place of {main.name}" if main.name else ""
            main.name, main.type = self._pack_labels(labels), schemas.VALUE_LABELS
            self.changes.append(
                f"It now has {plural(len(labels), 'label')} in {main.name}{replaced}."
            )
        if main.name not in contents:
            return
        kept = [main, *(file for file in files if file is not main)]
        for file in locales:
            packed = contents.get(file.name)
            if problem := problem_with_display_names(file.name, packed, contents[main.name]):
                self.changes.append(f"{problem} Its metadata no longer refers to that file.")
                kept.remove(file)
        if {*kept} != {*files}:
            entry.associated_files = kept

    def set_coder(self, coder: BoxCoder) -> None:
        """Correct the anchors and box scales by which MediaPipe decodes raw heads."""
        if not self.exists:
            raise CannotError("It returns raw heads, and has no metadata to correct.")
        for custom in self._subgraph.custom_metadata:
            if custom.name == metadata.DETECTOR_OPTIONS_NAME:
                options = schemas.DetectorOptions.read(old := custom.data.tobytes())
                for anchor, row in zip(
                    options.ssd_anchors.fixed.anchors, coder.anchors, strict=True
                ):
                    anchor.y_center, anchor.x_center, anchor.height, anchor.width = row
                for axis, scale in zip("yxhw", coder.scales.reshape(-1, 4)[0], strict=True):
                    setattr(options.decoding, f"{axis}_scale", scale)
                custom.data = np.frombuffer(options.pack(b"V001", old), np.uint8)

    def save(self) -> None:
        """Put the edited metadata into the model."""
        self._model.set_metadata(metadata.METADATA_NAME, self._root.pack(b"M001", self._old))

    def _input(self, position: int) -> Any:
        while len(self._subgraph.inputs) <= position:
            image = schemas.Content(properties=schemas.Image(color_space=schemas.RGB))
            entry = schemas.TensorMetadata(name="image", content=image)
            self._subgraph.inputs = [*self._subgraph.inputs, entry]
        return self._subgraph.inputs[position]

    def _output(self, role: str) -> Table:
        return self._by_role.setdefault(role, _new_output(role))

    def _pack_labels(self, labels: Sequence[str]) -> str:
        """Add a label file, and return its name, which overwrites no other packed file."""
        files, content = self._model.packed_files, "".join(f"{name}\n" for name in labels).encode()
        names = (f"labelmap_{n}.txt" if n > 1 else "labelmap.txt" for n in count(1))
        return next(name for name in names if files.setdefault(name, content) == content)


def _properties(entry: Table, kind: type[Table]) -> Any:
    """Return the entry's content properties, after replacing any of another kind."""
    if not isinstance(entry.content.properties, kind):
        entry.content.properties = kind()
    return entry.content.properties


def _process_unit(entry: Table, kind: type[Table]) -> Any:
    """Return the options of the entry's process unit of that kind, which is added if missing."""
    found = (unit for unit in entry.process_units if isinstance(unit.options, kind))
    unit = next(found, schemas.ProcessUnit(options=kind()))
    entry.process_units = [unit, *(other for other in entry.process_units if other is not unit)]
    return unit.options


def _new_output(role: str) -> Table:
    content = schemas.Content(properties=schemas.Feature())
    return schemas.TensorMetadata(name=_NAMES.get(role, role), content=content)


def _entries_by_role(outputs: Sequence[Table]) -> dict[str, Table]:
    """Find the entry of each role: by its name, else by its content, else by its position."""
    found: dict[str, Table] = {}

    def assign(roles: Sequence[str | None]) -> None:
        for role, entry in zip(roles, outputs, strict=False):
            if role and entry not in found.values():
                found.setdefault(role, entry)

    assign([metadata.ROLES.get(entry.name) for entry in outputs])
    assign([*map(_role_by_content, outputs)])
    if len(outputs) == 2:
        assign(("scores", "boxes") if found.get("boxes") is outputs[1] else ("boxes", "scores"))
    else:
        assign(TF2_ORDER if found.get("boxes") in outputs[1:2] else TF1_ORDER)
    return found


def _role_by_content(entry: Table) -> str | None:
    if metadata.box_index(entry):
        return "boxes"
    if any(file.type == schemas.VALUE_LABELS for file in entry.associated_files):
        return "classes"
    units = {type(unit.options) for unit in entry.process_units}
    return "scores" if units & {schemas.ScoreCalibration, schemas.ScoreThreshold} else None
