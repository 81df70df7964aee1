"""Recognises a frozen graph that only holds the weights of a detector for OpenCV's DNN module.

Such a graph ends at its heads. A text graph beside it lists the layers again and adds OpenCV's
own PriorBox and DetectionOutput. OpenCV takes only the constants from the binary file, so nobody
needs that file to give right answers in TensorFlow, and some give NaN there.

Many ordinary frozen graphs are shipped with such a text graph too. They have an NMS of their own,
and are checked as usual.
"""

import re
from pathlib import Path

from google.protobuf.message import DecodeError
from tensorboard.compat.proto import graph_pb2

from ssdgate.base import limits
from ssdgate.base.findings import cannot_run
from ssdgate.base.wording import LEAVE_IT_OUT
from ssdgate.formats.tensorflow.safety import all_nodes


def text_graphs_of(path: Path) -> list[Path]:
    """Return the text graphs in its folder that complete this frozen graph for OpenCV."""
    beside = path.parent.glob("*.p*txt")  # .pbtxt or .prototxt
    needed = {file: names for file in beside if (names := _undefined_inputs(file))}
    if not needed:
        return []
    try:
        graph_def = graph_pb2.GraphDef.FromString(path.read_bytes())
    except DecodeError:  # a repair asks this of a damaged file too
        return []
    if any(re.search("NonMaxSuppression|PostProcess", node.op) for node in all_nodes(graph_def)):
        return []
    own = {node.name for node in graph_def.node}
    return sorted(file for file, names in needed.items() if len(names & own) > len(names - own))


def has_a_text_graph(path: Path) -> bool:
    """Return whether any text graph for OpenCV lies beside this frozen graph."""
    return any(map(_undefined_inputs, path.parent.glob("*.p*txt")))


def refuse_if_for_opencv(path: Path) -> None:
    if text_graphs := text_graphs_of(path):
        raise cannot_run(
            f"It was not checked: with {text_graphs[0].name}, it is a model for OpenCV's DNN "
            "module, and is not meant to run in TensorFlow.",
            fix=f"Test the two files in OpenCV. {LEAVE_IT_OUT}",
        )


def _undefined_inputs(file: Path) -> set[str]:
    """Return the nodes that a text graph for OpenCV reads but does not define, or else none."""
    try:
        if not file.is_file():
            return set()
        with file.open(encoding="utf-8", errors="replace") as opened:
            text = opened.read(limits.SIDE_FILE_BYTES)
    except OSError:  # discovery reports a file that cannot be read
        return set()
    if not re.search(r'\bop:\s*"DetectionOutput"', text):
        return set()
    return {*re.findall(r'\binput:\s*"\^?([^":]+)', text)} - {*re.findall(r'name:\s*"(.*?)"', text)}
