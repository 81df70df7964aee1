"""Explains the errors with which a runtime refuses a file."""

import re

from ssdgate.base.findings import Cause, ModelError, Outcome, cannot_run, corrupt_file
from ssdgate.base.wording import LEAVE_IT_OUT
from ssdgate.runtimes.runtime import Runtime

# Several runtimes report an inconsistent file in these words.
_IS_DAMAGED = re.compile("out of bounds|overflowed|Incompatible shapes|[iI]nvalid model")
# ONNX Runtime's words for taking a row from a tensor that has none.
_READS_AN_EMPTY_TENSOR = re.compile(r"inclusive range \[0,-1\]|must be 1 instead of 0\b")
OUT_OF_MEMORY = re.compile("MemoryError|bad_alloc|ResourceExhausted|Failed to allocate")


class UndecidedRefusalError(ModelError):
    """The runtime refused to run a file, and nothing shows which of the two is at fault."""


def explain_refusal(runtime: Runtime, words: str, *, ran_before: bool = False) -> ModelError:
    """Return the error for a refusal. `ran_before` says that it ran on an image of this size."""
    message = f"The {runtime.name} runtime refuses it: {words}"
    if runtime.version_errors and re.search(runtime.version_errors, words):
        fix = (
            "Upgrade the runtime (`ssdgate inspect` names the oldest that will do), or export "
            "with the toolchain of that runtime's version."
        )
        return ModelError(message, cause=Cause.VERSION_SKEW, fix=fix)
    if re.search("unresolved custom op|is not a registered function/op", words):
        fix = f"It needs a runtime built with that operator. {LEAVE_IT_OUT}"
        return cannot_run(message, fix=fix)
    if "NCHWc" in words:
        return cannot_run(
            f"ONNX Runtime optimized it for another kind of CPU than this one. {message}",
            fix="Check it on such a CPU, with --runtime. For a file that runs on any CPU, save it "
            "with ORT_ENABLE_EXTENDED.",
        )
    damaged = runtime.damage_errors and re.search(runtime.damage_errors, words)
    if damaged or _IS_DAMAGED.search(words):
        return corrupt_file(message)
    is_empty = _READS_AN_EMPTY_TENSOR.search(words)
    if (ran_before or is_empty) and not OUT_OF_MEMORY.search(words):
        when = "reads an empty tensor" if is_empty else "runs on some images, but fails on others"
        return ModelError(
            f"It {when}. The {runtime.name} runtime says: {words}",
            cause=Cause.UNEXPLAINED,
            fix="Export it again with post-processing that allows for any number of detections, "
            "including none.",
        )
    fix = (
        "Try another version of the runtime, with --runtime. If that refuses too, export it again."
    )
    return UndecidedRefusalError(
        message, cause=Cause.CANNOT_RUN, outcome=Outcome.INCONCLUSIVE, fix=fix
    )
