import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def corpus(pytestconfig):
    folder = Path(os.environ.get("SSDGATE_CORPUS", pytestconfig.rootpath / "../shared/corpus"))
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("SSDGATE_REQUIRE_CORPUS") else pytest.skip
        stop("no corpus of real models at ../shared/corpus or $SSDGATE_CORPUS")
    return folder.resolve()


@pytest.fixture(scope="session")
def release(ssd_release):
    return ssd_release()


@pytest.fixture(scope="session")
def other_paths(ssd_release):
    """More exports of the same checkpoint."""
    return ssd_release(
        paths=["saved_model", "tflite_metadata", "tflite_tf2_float", "ir_detection_output"]
    )


@pytest.fixture(scope="session")
def float_model(release):
    return release / "tflite" / "model_float.tflite"


@pytest.fixture(scope="session")
def uint8_model(release):
    return release / "tflite" / "model_uint8.tflite"
