"""Refuses a TensorFlow graph that could touch files, the network or Python, before it is loaded.

Only operators that are known to be harmless pass. Being stateless is not enough: ReadFile is.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import Any

from ssdgate.base.findings import Cause, ModelError, Outcome, cannot_run
from ssdgate.formats.op_table import table_of
from ssdgate.graph.graph import Graph, Op

_HARMLESS_FAMILIES = (
    "array bitwise control_flow functional image linalg list logging lookup manip math nn parsing "
    "ragged_array ragged_conversion ragged_math random random_index_shuffle resource_variable set "
    "sparse special_math spectral state stateful_random stateless_random string optional "
    "uniform_quant"
)
_ALSO_HARMLESS = re.compile(
    r"TensorArray.*|Stack(Push|Pop|Close)?(V2)?|Dynamic(Partition|Stitch)|ParallelDynamicStitch"
    r"|ShardedFilename|_Fused(Conv2D|MatMul|DepthwiseConv2dNative|BatchNormEx)|Optional.*"
    r"|Stateless(Random|Truncated|Shuffle).*|CrossReplicaSum|XlaSharding"
)
_UNSAFE = re.compile(
    r".*(File(?!name)|PyFunc|Rpc|Reader|Dataset|SummaryWriter|Remote|Collective|Debug(?!Gradient)).*"
    r"|Write.*Summary|ImmutableConst|RecordInput|GenerateVocabRemapping|LoadAndRemapMatrix"
    r"|PrintV2|Abort|(Save|Restore)(V2|Slices?)?|MergeV2Checkpoints|_?(Host)?(Send|Recv)"
    r"|DecodeProtoV2|EncodeProto"  # these read their descriptors from a file
)
_CONSOLE = re.compile(rb"std(out|err)|log\(\w+\)|")
_SAVING = {"SaveV2", "MergeV2Checkpoints"}
_RESTORING = {"RestoreV2"}
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")


def all_nodes(graph_def: Any) -> Iterator[Any]:
    yield from graph_def.node
    for function in graph_def.library.function:
        yield from function.node_def


def screen_graph(graph_def: Any, *, allowed: Collection[str] = ()) -> None:
    ops = {node.op for node in all_nodes(graph_def) if not _prints_to_the_console(node)}
    table = table_of("tensorflow")
    # A function is called by its name, unless an operator has that name.
    functions = {f.signature.name for f in graph_def.library.function} - table.since.keys()
    others = sorted(ops - {*allowed} - _harmless())
    _refuse_unsafe(op for op in others if _UNSAFE.fullmatch(op))
    newest = [*table.added][-1]
    if unknown := [op for op in others if op not in table.since and op not in functions]:
        raise ModelError(
            f"It was not run: it holds {', '.join(unknown[:10])}, which no TensorFlow up to "
            f"{newest} has, so it is not known to be harmless.",
            cause=Cause.VERSION_SKEW,
            outcome=Outcome.INCONCLUSIVE,
            fix="If it is from a later TensorFlow, upgrade ssdgate. Otherwise export it without "
            "custom or contrib operators.",
        )
    if unverified := [op for op in others if op not in functions]:
        names = ", ".join(unverified[:10])
        raise cannot_run(f"It was not run: {names} is not known to be harmless.")


def screen_saved_model(meta: Any, graph: Graph) -> None:
    """Refuse an unsafe SavedModel. It may hold a saver, but loading or running must not save."""
    screen_graph(meta.graph_def, allowed=_SAVING | _RESTORING)
    roots = [info.name for s in meta.signature_def.values() for info in s.outputs.values()]
    roots += [node.name for node in graph.find(Op.CONV) if node.ref]  # diagnosis fetches these
    for key in _INIT_COLLECTIONS:
        roots += meta.collection_def[key].node_list.value if key in meta.collection_def else []
    _refuse_unsafe(n.op for n in _run_by(meta.graph_def, roots) if n.op in _SAVING | _RESTORING)

    restoring = _run_by(meta.graph_def, [meta.saver_def.restore_op_name])
    _refuse_unsafe(node.op for node in restoring if node.op in _SAVING)
    own_file = meta.saver_def.filename_tensor_name.partition(":")[0]
    untraced = Counter(node.name for node in restoring if node.op in _RESTORING)
    untraced.subtract(
        n.label for n in graph.find(Op.RESTORE) if own_file in graph.copied_from(n.inputs[0])
    )
    _refuse_unsafe(_RESTORING if +untraced else ())


@cache
def _harmless() -> set[str]:
    table = table_of("tensorflow")
    ops = {op for family in _HARMLESS_FAMILIES.split() for op in table.families.get(family, ())}
    ops.update(filter(_ALSO_HARMLESS.fullmatch, (op for op in table.since if "." not in op)))
    return {op for op in ops if not _UNSAFE.fullmatch(op)}


def _prints_to_the_console(node: Any) -> bool:
    if node.op != "PrintV2":
        return False
    if "output_stream" not in node.attr:
        return True
    stream = node.attr["output_stream"]  # a placeholder lets a function's caller choose it
    return not stream.placeholder and _CONSOLE.fullmatch(stream.s) is not None


def _run_by(graph_def: Any, roots: Iterable[str]) -> list[Any]:
    """Return every node that fetching `roots` may run, including all of each function it calls."""
    nodes = {node.name: node for node in graph_def.node}
    functions: dict[str, list[Any]] = {}
    for function in graph_def.library.function:
        functions.setdefault(function.signature.name, []).extend(function.node_def)
    pending, found = list(roots), []
    while pending:
        if node := nodes.pop(pending.pop().lstrip("^").partition(":")[0], None):
            found.append(node)
            pending += node.input
    for node in found:  # grows as functions are met
        for name in (node.op, *_functions_named(node.attr)):
            found += functions.pop(name, [])
    return found


def _functions_named(attributes: Any) -> Iterator[str]:
    for value in attributes.values():
        for function in (value.func, *value.list.func):
            if function.name:
                yield function.name
                yield from _functions_named(function.attr)


def _refuse_unsafe(ops: Iterable[str]) -> None:
    if unsafe := sorted(set(ops)):
        raise ModelError(
            f"It is refused: {', '.join(unsafe[:10])} would touch files, the network or Python.",
            cause=Cause.UNSAFE_OP,
            fix="Export it again without that operator. If it is not your model, do not run it.",
        )
