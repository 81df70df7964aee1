"""The description of a runtime, and what a worker needs to run one model on it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ssdgate.formats.detector import Files
from ssdgate.formats.model_file import ModelFile
from ssdgate.formats.op_table import Table
from ssdgate.graph.graph import Tensor


@dataclass(frozen=True, kw_only=True)
class Program:
    """A model with its input and the tensors to fetch. A worker loads equal programs once."""

    fingerprint: str = ""
    files: Files = field(compare=False)
    input: str
    outputs: tuple[str, ...]
    intermediates: tuple[str, ...] = ()
    takes_string: bool = False
    scalars: tuple[tuple[str, float], ...] = ()  # other inputs and their values; the rest get zeros
    plain_kernels: bool = False  # no delegate, and no integer kernels
    tags: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Runtime:
    name: str  # as in --runtime and --target
    formats: tuple[str, ...]  # that it loads
    extra: str  # the extra of ssdgate that installs it
    adapter: str  # source code that the worker runs; worker.py says what it must define
    probe: Program  # the smallest model: a runtime works if it can run this
    imports: str  # the line that a snippet needs
    # Lines that run the file at a path on `x`, and name each returned tensor by its role.
    snippet: Callable[[str, ModelFile], Iterable[str]]
    # Regular expressions for its error messages: about a damaged file, and about one too new.
    damage_errors: str | None = None
    version_errors: str | None = None
    op_table: Callable[[], Table] | None = None
    lacked_before: tuple[str, str] | None = None  # a release older than the table, and a feature
    converting_for: str = "Convert it with the tools of version {}."
    fast_kernels: str | None = None  # what a program with plain kernels turns off
    avoiding_fast_kernels: str | None = None  # how a user does that
    channels_first: bool = False  # of its intermediate tensors
    leaves_rows_unwritten: bool = False  # past the count


def adapter_beside(module: str) -> str:
    """Return the source of the adapter.py in the folder of that module's file."""
    return Path(module).with_name("adapter.py").read_text("utf-8")


def nms_inputs(model: ModelFile) -> Iterator[tuple[Tensor, str]]:
    """Yield each input that sets its NMS, with the value that a snippet gives it."""
    for given in model.readable.input.nms_inputs:
        shape = [side or 1 for side in given.tensor.shape or ()]
        yield given.tensor, f"np.full({shape}, {given.value}, np.{given.tensor.dtype})"


def feed(model: ModelFile, key: Callable[[Tensor], object]) -> str:
    """Return the dictionary in which a snippet gives the model its inputs."""
    values = [(model.readable.input.tensor, "x"), *nms_inputs(model)]
    return "{" + ", ".join(f"{key(tensor)!a}: {value}" for tensor, value in values) + "}"


def name_outputs(model: ModelFile) -> str:
    """Return the line of a snippet that names each of its `outputs` by its role."""
    returned = model.readable.head.returned
    taken = (f"outputs[{tensor.position}]" for tensor in returned.values())
    return f"{', '.join(returned)} = {', '.join(taken)}"
