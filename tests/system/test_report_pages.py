"""The HTML reports of a YOLO, an application and a search fit a phone and a desktop."""

import pytest

from ssdgate import api

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def pages(ssd_release, tmp_path_factory):
    release, folder = ssd_release("yolo_v8", paths=["onnx_yolo"]), tmp_path_factory.mktemp("pages")
    model, images = release / "onnx" / "model.onnx", release / "images"
    rows = (f"{image.name},0,0.9,10,10,60,60\n" for image in images.iterdir())
    (detections := folder / "rows.csv").write_text("".join(rows))
    api.check(model, images=images, detections=detections, fuzz=0, html=folder / "application.html")
    search = {"to": ["onnx-fp16", "onnx-int8"], "best": "size", "max_map_drop": 2}
    api.export(model, images=images, out=folder / "out", html=folder / "search.html", **search)
    return folder


@pytest.mark.parametrize("width", [360, 1200])
@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("application", "figcaption:has-text('The application')"),
        ("search", "svg:has(#budget-line)"),
    ],
)
def test_a_page_fits_the_screen(name, part, width, pages, browser):
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    page.goto((pages / f"{name}.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    box = page.locator(part).first.bounding_box()
    assert 0 <= box["x"] < box["x"] + box["width"] <= width
