import os
import shutil

import pytest

from generators.paths import DEFAULT_PATHS


@pytest.fixture(scope="session")
def release(ssd_release):
    """With the exporter's class-blind NMS, as most users have it."""
    return ssd_release(paths=DEFAULT_PATHS)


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


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("SSDGATE_REQUIRE_BROWSER") else pytest.skip)(
            "no Chromium on the PATH"
        )
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
