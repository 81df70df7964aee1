"""What a runtime means when it refuses a file."""

import re

from ssdgate.base.findings import ArtifactError, Cause, cannot_run, corrupt_file
from ssdgate.base.wording import LEAVE_IT_OUT

_LACKS_A_FEATURE = re.compile(
    r"Didn't find op for builtin opcode|builtin_code out of range|Op type not registered"
    r"|No op named|NodeDef mentions attr|doesn't contain the operation|unsupported opset"
)


def explain_refusal(runtime: str, words: str) -> ArtifactError:
    message = f"The {runtime} runtime refuses it: {words}"
    if _LACKS_A_FEATURE.search(words):
        fix = (
            "Upgrade the runtime (`ssdgate inspect` names the oldest that will do), or export "
            "with the toolchain of that runtime's version."
        )
        return ArtifactError(message, cause=Cause.VERSION_SKEW, fix=fix)
    if "unresolved custom op" in words:
        return cannot_run(
            message, fix=f"It needs a runtime built with that operator. {LEAVE_IT_OUT}"
        )
    return corrupt_file(message)
