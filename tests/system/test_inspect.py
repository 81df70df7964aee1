"""`ssdgate inspect`."""

import subprocess
import sys


def test_it_imports_no_runtime(release):
    code = (
        "import sys; from ssdgate.cli import main; assert main(['inspect', sys.argv[1]]) == 0; "
        "assert not {'tensorflow', 'openvino', 'ai_edge_litert'} & set(sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", code, release], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "class-blind NMS at IoU 0.6" in result.stdout
    assert "It is a checkpoint" in result.stdout
