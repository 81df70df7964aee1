"""Every form of the report shows what went wrong, and keeps users' text as text."""

import io
import json
import os
import shutil

import jsonschema
import pytest
from defusedxml import ElementTree
from rich.console import Console

from ssdgate import api
from ssdgate.report import files, terminal
from support.editing import edited_tflite
from support.running import read_report, ssdgate
from tools.write_schemas import SCHEMAS, schema_text

SCRIPT = "<script>document.title='run'<\\script><img src=x onerror=document.title='run'>"
ESCAPES = "\x1b]0;run\x07\x1b[31m"
LABEL = "</text></svg><script>document.title='run'</script>"

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows allows no such file names")


@pytest.fixture(scope="module")
def written(release, float_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    (folder / "release").mkdir()
    shutil.copy(float_model, folder / "release" / "0 [link](x) | *.tflite")
    with edited_tflite(float_model, folder / "release" / f"{SCRIPT}{ESCAPES}.tflite") as file:
        file.floats(file.first_conv.inputs[2])[:] -= 9
        file.main.tensors[file.first_conv.outputs[0]].name = (LABEL + ESCAPES).encode()
    (folder / "release" / "labels.txt").write_text(f"{LABEL}{ESCAPES}\n" * 3)
    forms = [f"--{form}={form}" for form in ("json", "markdown", "junit")]
    result = ssdgate(
        "check", "release", "--images", release / "images", "--html=r.html", *forms, cwd=folder
    )
    assert result.returncode == 1, result.stderr
    (folder / "terminal").write_text(result.stdout)
    return folder


@pytest.mark.parametrize("form", ["terminal", "markdown", "junit", "r.html"])
def test_no_escape_reaches_a_report(form, written):
    text = (written / form).read_text("utf-8")
    assert "document.title" in text
    assert not {"\x1b", "\x07"} & {*text}


def test_markdown_and_junit_hold_no_markup_of_the_users(written):
    markdown = (written / "markdown").read_text("utf-8")
    assert not {"<", "[", "*"} & {*markdown}
    assert len({row.count("|") for row in markdown.splitlines() if row.startswith("|")}) == 1
    assert ElementTree.parse(written / "junit").find(".//script") is None


@pytest.mark.parametrize(
    ("scheme", "width", "page_colour"),
    [("light", 1200, "rgb(255, 255, 255)"), ("dark", 360, "rgb(13, 17, 23)")],
)
def test_html_in_a_browser(scheme, width, page_colour, written, browser):
    # With its own policy off, so that only the escaping stands in the way of a script.
    page = browser.new_page(
        color_scheme=scheme, viewport={"width": width, "height": 800}, bypass_csp=True, offline=True
    )
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto((written / "r.html").as_uri())
    assert page.title() == "FAIL: ssdgate"
    assert page.locator("script, img[src=x]").count() == 0
    assert [url for url in fetched if not url.startswith("data:")] == [page.url]
    assert SCRIPT in page.locator("article h3").first.inner_text()
    assert "Fix: " in page.locator("article").first.inner_text()
    assert LABEL in page.locator(".missing .label").first.text_content()
    assert page.locator(".dot").count() > 100
    assert page.get_by_text("Error by layer").is_visible()
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == page_colour
    assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("form", ["json", "markdown", "junit", "r.html"])
def test_an_earlier_report_of_any_form_is_replaced(form, written, tmp_path):
    files.clear(earlier := shutil.copy(written / form, tmp_path / form))
    assert not earlier.exists()


def test_narrow_terminal_loses_nothing(written):
    console = Console(file=io.StringIO(), width=36)
    terminal.show(read_report(written / "json"), console)
    lines = console.file.getvalue().splitlines()
    assert max(map(len, lines)) <= 36
    assert "parity fail" in " ".join(" ".join(lines).split())


def test_no_color_is_obeyed(float_model):
    forced = {"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": ""}
    assert "\x1b[32m" in ssdgate("inspect", float_model, env=forced).stdout
    assert "\x1b[32m" not in ssdgate("inspect", float_model, env=forced | {"NO_COLOR": "1"}).stdout


def test_published_schemas_are_current_and_fit(written, pytestconfig):
    for name, kind in SCHEMAS.items():
        assert (pytestconfig.rootpath / "docs" / name).read_text() == schema_text(kind)
    report, config = (json.loads(schema_text(kind)) for kind in SCHEMAS.values())
    jsonschema.validate(json.loads((written / "json").read_text("utf-8")), report)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"artifact": [{"chanels": "bgr"}]}, config)


def test_api_does_what_the_commands_do(release):
    assert api.check(release / "tflite", fuzz=0).verdict == "pass"
    assert api.inspect(str(release / "tflite"), targets=["edgetpu"]).verdict == "fail"
    with pytest.raises(api.UsageError, match="positive"):
        api.check(release, max_latency_ms=float("nan"))
