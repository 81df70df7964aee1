"""Writes an object detector's metadata, by the slots that `metadata` reads."""

import numpy as np

from ssdgate.base.errors import CannotError
from ssdgate.base.scaling import Scaling
from ssdgate.detection.boxes import BoxCoder
from ssdgate.formats.edits import Describe
from ssdgate.formats.graph import Graph
from ssdgate.formats.tflite import metadata as slots
from ssdgate.formats.tflite.draft import Draft, schema
from ssdgate.formats.tflite.file import File
from ssdgate.formats.tflite.tables import Table, packed, table

_LABELS, _FEATURE, _BOUNDARIES = "labelmap.txt", 1, 1


def describe(draft: Draft, file: File, facts: Describe) -> None:
    """Its name, description, version, author and licence stay, and its packed files."""
    roles = dict(zip(draft.postprocess.outputs, slots.ROLES, strict=True))
    graph, outputs = Graph(file.nodes()), []
    for output in file.outputs:
        name = roles.get(int(graph.copied_from(str(output))[-1]), "other")
        corners = table(slots.BOUNDING_BOX, table(np.array([1, 0, 3, 2], "u4"), _BOUNDARIES))
        labels = [table(_LABELS, None, slots.VALUE_LABELS)] if facts.labels else None
        content = corners if name == "location" else table(_FEATURE, table())
        outputs.append(_tensor(name, content, files=labels if name == "category" else None))
    mean, std = (
        np.array(values if len({*facts.scaling.mean, *facts.scaling.std}) > 2 else values[:1], "f")
        for values in (facts.scaling.mean, facts.scaling.std)
    )
    scaling = [table(slots.NORMALIZATION, table(mean, std))]
    image = _tensor("image", table(slots.IMAGE, table(slots.RGB)), units=scaling)
    title, description, version, author, licence = slots.credits_of(file)
    subgraph = table(None, None, [image], outputs)
    root = table(title or "SSD", description, version, [subgraph], author, licence, None, "1.0.0")
    entry = schema.MetadataT()
    entry.name, entry.buffer = slots.ENTRY, draft.add_buffer(packed(root, b"M001"))
    others = (other for other in draft.model.metadata or () if other.name != slots.ENTRY)
    draft.model.metadata = [*others, entry]
    if facts.labels:
        draft.packed_files[_LABELS] = "".join(f"{label}\n" for label in facts.labels).encode()


def restate(draft: Draft, *, coder: BoxCoder | None = None, scaling: Scaling | None = None) -> None:
    """For raw heads, whose metadata holds more than `describe` writes."""
    entry = next((e for e in draft.model.metadata or () if e.name == slots.ENTRY), None)
    if entry is None:
        raise CannotError("It returns raw heads, and has no metadata to correct.")
    stored = draft.model.buffers[entry.buffer].data.tobytes()
    entry.buffer = draft.add_buffer(slots.restated(stored, coder, scaling))


def _tensor(name: str, content: Table, *, units: object = None, files: object = None) -> Table:
    return table(name, None, None, content, units, None, files)
