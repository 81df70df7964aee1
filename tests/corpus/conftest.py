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
