"""Writes and corrects an object detector's metadata, by the slots that `metadata` reads.

Only the tables that change are written again. They point into the old flatbuffer for everything
else, so that what ssdgate does not understand is kept too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from ssdgate.base.errors import CannotError
from ssdgate.base.scaling import Scaling
from ssdgate.detection.boxes import BoxCoder
from ssdgate.formats.tflite import metadata as slots
from ssdgate.formats.tflite.editable import POSTPROCESS_ROLES, EditableModel, schema
from ssdgate.formats.tflite.label_files import problem_with_display_names, problem_with_labels
from ssdgate.formats.tflite.tables import (
    Table,
    byte_of,
    child,
    children,
    packed,
    revised,
    root_of,
    stored,
    string_of,
    strings_of,
    table,
)

# How many fields each table has in metadata_schema.fbs.
_MODEL, _SUBGRAPH, _TENSOR, _FILE, _GROUP = 8, 10, 7, 5, 2
_PARSER_VERSION = 7
_NAMES = {role: name for name, role in slots.ROLES.items()}
_TF2_ORDER = ("scores", "boxes", "count", "classes")
_LEFT_OUT = "Its metadata no longer has the entries {}, which describe no tensor of it."
# What a converter records about the file that it wrote, which is not true of another file.
_CONVERTER_ENTRIES = (b"min_runtime_version", b"CONVERSION_METADATA", b"reduced_precision_support")


@dataclass(eq=False)
class _Tensor:
    """The entry of one input or output: the old table, if any, and the changes to it by slot."""

    old: Any = None
    changes: dict[int, object] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return str(self.changes.get(slots.NAME, string_of(self.old, slots.NAME)))

    @property
    def table(self) -> Table:
        return revised(self.old, _TENSOR, self.changes)

    def set_content(self, kind: int, *properties: object) -> None:
        content = child(self.old, slots.CONTENT)
        same = child(content, 1) if byte_of(content, 0) == kind else None
        size = {slots.FEATURE: 0, slots.IMAGE: 2, slots.BOUNDING_BOX: 3}[kind]
        facts = revised(same, size, dict(enumerate(properties)))
        self.changes[slots.CONTENT] = revised(content, 3, {0: kind, 1: facts})

    def set_unit(self, kind: int, *options: object) -> None:
        units = children(self.old, slots.PROCESS_UNITS)
        old = next((unit for unit in units if byte_of(unit, 0) == kind), None)
        new = revised(child(old, 1), len(options), dict(enumerate(options)))
        others = (stored(unit) for unit in units if unit is not old)
        self.changes[slots.PROCESS_UNITS] = [revised(old, 2, {0: kind, 1: new}), *others]


class MetadataEditor:
    """The metadata of a draft, open for changes. `changes` has a sentence for each."""

    def __init__(self, model: EditableModel) -> None:
        self._model, self._old = model, _stored_in(model)
        self._root = root_of(self._old) if self._old else None
        self._subgraphs = children(self._root, slots.SUBGRAPHS)
        self._subgraph = next(iter(self._subgraphs), None)
        self._inputs = [*map(_Tensor, children(self._subgraph, slots.INPUTS))]
        self._outputs = [*map(_Tensor, children(self._subgraph, slots.OUTPUTS))]
        self._by_role = _by_role(self._outputs)
        self.changes: list[str] = []

    @property
    def exists(self) -> bool:
        return self._subgraph is not None

    @property
    def has_scaling(self) -> bool:
        return any(slots.scaling_of(tensor.old) for tensor in self._inputs)

    def set_scaling(self, scaling: Scaling, position: int = 0) -> None:
        mean, std = (
            np.array(values[:1] if slots.is_uniform(scaling) else values, "f")
            for values in (scaling.mean, scaling.std)
        )
        self._input(position).set_unit(slots.NORMALIZATION, mean, std)
        self.changes.append(f"Its metadata now scales pixels to {scaling}.")

    def set_inputs(self, inputs: int) -> None:
        """Describe the first input as an RGB image, and no input that the file lacks."""
        if dropped := [tensor.name for tensor in self._inputs[inputs:]]:
            del self._inputs[inputs:]
            self.changes.append(_LEFT_OUT.format(", ".join(dropped)))
        if not slots.entry_of((image := self._input(0)).old).may_be_rgb:
            image.set_content(slots.IMAGE, slots.RGB)
            self.changes.append("Its metadata now calls its input an RGB image.")

    def set_box_index(self, index: Sequence[int]) -> None:
        entry = slots.entry_of((boxes := self._output("boxes")).old)
        if not entry.has_corners or entry.box_index != tuple(index):
            corners = np.array(index, "u4")
            boxes.set_content(slots.BOUNDING_BOX, corners, slots.BOUNDARIES, slots.RATIO)
            self.changes.append(f"Its metadata now has the bounding box index {[*index]}.")

    def set_score_threshold(self, threshold: float) -> None:
        self._output("scores").set_unit(slots.THRESHOLD, np.float32(threshold))
        self.changes.append(
            f"The score threshold in its metadata is now {threshold:.2g}, so filter by score in "
            "the application."
        )

    def set_order(self, roles: Sequence[str]) -> None:
        """Give each output its entry, which takes its labels and score settings along."""
        spare = [tensor for tensor in self._outputs if tensor not in self._by_role.values()]
        ordered = [
            self._output(role) if role in _NAMES else spare.pop(0) if spare else _new_output(role)
            for role in roles
        ]
        if ordered != self._outputs:
            self.changes.append(f"Its metadata now lists its outputs as {', '.join(roles)}.")
        if dropped := [tensor.name for tensor in self._outputs if tensor not in ordered]:
            self.changes.append(_LEFT_OUT.format(", ".join(dropped)))
        self._outputs = ordered
        if tuple(roles) == POSTPROCESS_ROLES:  # which hosts assume, whatever the names
            return
        for role, tensor in zip(roles, ordered, strict=True):
            if role in _NAMES and tensor.name != _NAMES[role]:
                self.changes.append(f"The entry '{tensor.name}' is now named '{_NAMES[role]}'.")
                tensor.changes[slots.NAME] = _NAMES[role]

    def set_labels(self, labels: Sequence[str], classes: int | None) -> None:
        """Pack `labels`, unless hosts can use the list that it has. No packed file is removed."""
        tensor, contents = self._output("classes"), self._model.packed_files
        files = children(tensor.old, slots.FILES)
        main, *locales = [
            file for file in files if byte_of(file, slots.FILE_TYPE) == slots.VALUE_LABELS
        ] or [None]
        name, first = string_of(main, slots.NAME), stored(main)
        kept: list[object] = [first]
        if labels and (main is None or problem_with_labels(name, contents.get(name), classes)):
            replaced = f" in place of {name}" if name else ""
            name = self._pack("".join(f"{label}\n" for label in labels).encode())
            kept = [revised(main, _FILE, {slots.NAME: name, slots.FILE_TYPE: slots.VALUE_LABELS})]
            self.changes.append(f"It now has {len(labels)} labels in {name}{replaced}.")
        if name not in contents:
            return
        for file in (file for file in files if file is not main):
            other = string_of(file, slots.NAME)
            if file in locales and (
                problem := problem_with_display_names(other, contents.get(other), contents[name])
            ):
                self.changes.append(f"{problem} Its metadata no longer refers to that file.")
            else:
                kept.append(stored(file))
        if kept[0] is not first or len(kept) != len(files):
            tensor.changes[slots.FILES] = kept

    def save(self) -> None:
        """Put the changed metadata into the draft."""
        names = {string_of(tensor.old, slots.NAME): tensor.name for tensor in self._outputs}
        groups = [
            revised(group, _GROUP, {1: [names.get(name, name) for name in strings_of(group, 1)]})
            for group in children(self._subgraph, slots.OUTPUT_GROUPS)
        ]
        parts: dict[int, object] = {
            slots.INPUTS: [tensor.table for tensor in self._inputs] or None,
            slots.OUTPUTS: [tensor.table for tensor in self._outputs] or None,
            slots.OUTPUT_GROUPS: groups or None,
        }
        subgraphs = [revised(self._subgraph, _SUBGRAPH, parts), *map(stored, self._subgraphs[1:])]
        fields: dict[int, object] = {slots.SUBGRAPHS: subgraphs}
        if self._root is None:
            fields |= {slots.NAME: "SSD", _PARSER_VERSION: "1.0.0"}
        _store(self._model, packed(revised(self._root, _MODEL, fields), b"M001", self._old))

    def _input(self, position: int) -> _Tensor:
        while len(self._inputs) <= position:
            self._inputs.append(image := _Tensor(changes={slots.NAME: "image"}))
            image.set_content(slots.IMAGE, slots.RGB)
        return self._inputs[position]

    def _output(self, role: str) -> _Tensor:
        return self._by_role.setdefault(role, _new_output(role))

    def _pack(self, content: bytes) -> str:
        """Add a label file under a name that overwrites no other packed file."""
        files = self._model.packed_files
        names = (f"labelmap_{n}.txt" if n > 1 else "labelmap.txt" for n in count(1))
        return next(name for name in names if files.setdefault(name, content) == content)


def set_metadata_coder(model: EditableModel, coder: BoxCoder) -> None:
    """Correct the anchors and box scales by which MediaPipe decodes raw heads."""
    if not (old := _stored_in(model)):
        raise CannotError("It returns raw heads, and has no metadata to correct.")
    _store(model, slots.with_coder(old, coder))


def copy_metadata(model: EditableModel, old: EditableModel) -> None:
    """Give a new file the metadata and the packed files of the one that it replaces."""
    kept = [entry for entry in old.root.metadata or () if entry.name not in _CONVERTER_ENTRIES]
    for entry in kept:
        _store(model, old.root.buffers[entry.buffer].data.tobytes(), entry.name)
    model.packed_files |= old.packed_files


def _stored_in(model: EditableModel) -> bytes:
    entry = next((e for e in model.root.metadata or () if e.name == slots.ENTRY), None)
    return bytes(model.root.buffers[entry.buffer].data.tobytes()) if entry else b""


def _store(model: EditableModel, content: bytes, name: bytes = slots.ENTRY) -> None:
    entry = schema.MetadataT()
    entry.name, entry.buffer = name, model.add_buffer(content)
    model.root.metadata = [*(e for e in model.root.metadata or () if e.name != name), entry]


def _new_output(role: str) -> _Tensor:
    content = table(slots.FEATURE, table())
    return _Tensor(changes={slots.NAME: _NAMES.get(role, role), slots.CONTENT: content})


def _by_role(outputs: Sequence[_Tensor]) -> dict[str, _Tensor]:
    """Find the entry of each role: by its name, else by what it holds, else by its position."""
    found: dict[str, _Tensor] = {}

    def assign(roles: Sequence[str | None]) -> None:
        for role, tensor in zip(roles, outputs, strict=False):
            if role and tensor not in found.values():
                found.setdefault(role, tensor)

    assign([slots.ROLES.get(tensor.name) for tensor in outputs])
    assign([_role_by_content(tensor.old) for tensor in outputs])
    if len(outputs) == 2:
        assign(("scores", "boxes") if found.get("boxes") is outputs[1] else ("boxes", "scores"))
    else:
        assign(_TF2_ORDER if found.get("boxes") in outputs[1:2] else POSTPROCESS_ROLES)
    return found


def _role_by_content(old: Any) -> str | None:
    entry, units = slots.entry_of(old), {byte_of(u, 0) for u in children(old, slots.PROCESS_UNITS)}
    if entry.box_index:
        return "boxes"
    if any(file.kind == slots.VALUE_LABELS for file in entry.files):
        return "classes"
    return "scores" if units & {slots.CALIBRATION, slots.THRESHOLD} else None
