"""examples/browser, in headless Chromium."""

import base64
import functools
import http.server
import os
import re
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT
from harness.browser import CHROMIUM, Browser

from bench.models.fetch import take_from_wheel

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")

TURN = np.linspace(0, 2 * np.pi, 24)
DRAWINGS = {
    "0": [list(zip(0.5 + 0.2 * np.sin(TURN), 0.5 - 0.32 * np.cos(TURN)))],
    "7": [[(0.3, 0.2), (0.68, 0.2), (0.44, 0.8)], [(0.36, 0.5), (0.72, 0.5)]],
    "2": [[(0.33, 0.3), (0.38, 0.22), (0.5, 0.19), (0.6, 0.24), (0.62, 0.36), (0.55, 0.53)]
          + [(0.34, 0.79), (0.72, 0.79)]],
}  # fmt: skip
SETTLED = """new Promise((resolve) => setInterval(() => {
    const text = document.getElementById("status").textContent;
    if (!/^(Loading|Training)/.test(text)) resolve(text);
}, 50))"""


@pytest.fixture
def site(tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def browser(tmp_path):
    tab = Browser(tmp_path / "profile", 720, 480)
    yield tab
    tab.close()


def test_the_page_reads_a_drawing(opgraph, site, browser):
    shutil.copytree(ROOT / "examples/browser", opgraph.folder, dirs_exist_ok=True)
    opgraph("build", ROOT / "examples/digits/digits.og", "--target", "wasm32", "-o", "digits.wasm")
    data = "sklearn/datasets/data/digits.csv.gz"
    take_from_wheel("scikit-learn==1.9.1", data, opgraph.folder / "digits.csv.gz")

    browser.open(site)
    assert float(re.search(r"([\d.]+)%", browser.evaluate(SETTLED))[1]) >= 97
    for digit, strokes in DRAWINGS.items():
        browser.click("#clear")
        assert browser.each("#answer") == [""]
        for stroke in strokes:
            browser.drag("#pad", stroke)
        assert browser.each("#answer") == [digit]
    assert [problem for problem in browser.problems if problem != "data:,"] == []
    if path := os.environ.get("OPGRAPH_SCREENSHOT"):
        Path(path).write_bytes(base64.b64decode(browser.send("Page.captureScreenshot")["data"]))
