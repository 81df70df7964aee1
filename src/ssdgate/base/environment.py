"""The environment of every process that ssdgate starts, and advice on missing packages."""

import os

_QUIET_RUNTIMES = {
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "NNCF_CI": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "CUDA_VISIBLE_DEVICES": "-1",
}
FOR_SPEED = {
    "OPENBLAS_NUM_THREADS": "1",  # its idle threads would spin on the workers' cores
    # glibc would otherwise return TensorFlow's tensors to the system after every image.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**26),
}
# Each of these can deselect a test, strip an assertion or turn a warning into an error.
_CHANGES_A_VERDICT = ("PYTEST_", "HYPOTHESIS_", "PYTHONOPTIMIZE", "PYTHONWARNINGS")


def child_environment() -> dict[str, str]:
    kept = {k: v for k, v in os.environ.items() if not k.startswith(_CHANGES_A_VERDICT)}
    if search_path := kept.get("PYTHONPATH"):
        # Children run in other folders, where relative entries would mean something else.
        entries = map(os.path.abspath, search_path.split(os.pathsep))
        kept["PYTHONPATH"] = os.pathsep.join(entries)
    return kept | _QUIET_RUNTIMES | FOR_SPEED


def extra_for(module: str) -> str:
    """Return the name of the ssdgate extra that installs this module."""
    return module.partition(".")[0].removesuffix("runtime").removeprefix("ai_edge_")


def install(*extras: str) -> str:
    return f"Run: pip install 'ssdgate[{','.join(dict.fromkeys(extras))}]'"
