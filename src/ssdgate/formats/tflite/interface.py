"""What a host library sees of a TFLite file, even of one that is compiled for an accelerator."""

from dataclasses import dataclass

from ssdgate.base.scaling import Scaling
from ssdgate.formats.detector import Metadata
from ssdgate.formats.model_file import ModelFile
from ssdgate.formats.tflite.file import POSTPROCESS, File, vector
from ssdgate.formats.tflite.labels import packed_file
from ssdgate.formats.tflite.metadata import label_file_names, read_metadata, subgraph_metadata
from ssdgate.formats.tflite.model import postprocess_head
from ssdgate.formats.tflite.tables import Table
from ssdgate.graph.graph import Graph, Tensor
from ssdgate.graph.io_spec import Sourced
from ssdgate.heads.head import Head


@dataclass(frozen=True, kw_only=True)
class Interface:
    inputs: list[Tensor]
    outputs: list[Tensor]
    head: Head
    takes: Sourced[Scaling] | None
    signatures: list[dict[str, str]]  # the role behind each output's name
    subgraphs: int
    builtin_operators: list[str]  # each with its version, as in "CONV_2D 5"
    custom_operators: list[str]
    metadata: Metadata
    entries: Table  # the raw metadata of its main subgraph; false if it has none
    label_files: dict[str, bytes | None]  # None if the metadata names it but it is not packed

    @property
    def roles(self) -> tuple[str, ...]:
        return tuple(_role(self.head, tensor.ref) for tensor in self.outputs)


def read_interface(model: ModelFile, takes: Sourced[Scaling] | None) -> Interface:
    file, detector = File(content := model.path.read_bytes()), model.detector
    operator = next((op for name, op in file.operators if name == POSTPROCESS), None)
    head, entries = Head(), subgraph_metadata(file)
    if detector:
        head = detector.head
    elif operator:
        head = postprocess_head(file, Graph(file.nodes()), operator)
    return Interface(
        inputs=[file.tensors[index] for index in file.inputs],
        outputs=[file.tensors[index] for index in file.outputs],
        head=head,
        takes=takes,
        signatures=[
            {o.Name().decode(): _role(head, str(o.TensorIndex())) for o in vector(s, "Outputs")}
            for s in vector(file.model, "SignatureDefs")
        ],
        subgraphs=file.model.SubgraphsLength(),
        builtin_operators=[n for n in file.needs() if n.rpartition(" ")[0] not in file.custom],
        custom_operators=[name for name in file.custom if name != POSTPROCESS],
        metadata=read_metadata(file, content, 0),
        entries=entries,
        label_files={
            name: packed_file(content, name) for name in label_file_names(entries.outputs)
        },
    )


def _role(head: Head, ref: str) -> str:
    tensors = head.outputs.tensors if head.outputs else head.tensors
    return next((role for role, tensor in tensors.items() if tensor.ref == ref), "other")
