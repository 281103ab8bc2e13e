"""The HTML report, used in headless Chromium as a person would use it."""

import json
import re

import pytest
from harness.browser import CHROMIUM, Browser
from onnx import TensorProto, helper, save

from bench.models.fetch import model_path

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")

SOURCE = """\
graph spread(x: f32[N, 64], z: f32[10, 64]) -> (y) {
  scaled = x * 1.0
  root = sqrt(scaled)
  total = sum(root, axis=0)
  y = z / total
}
graph twice(a: f32[N, 64], b: f32[64, 64]) -> (y) {
  first = a @ b
  second = floor(first)
  third = second @ b
  y = floor(third)
}
"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@pytest.fixture
def report(opgraph, browser):
    """Opens a source's report. No error, and no request for anything else, may follow."""

    def open_report(source, *words):
        opgraph("explain", opgraph.file(source), "-o", "report.html", *words)
        browser.open(opgraph.folder / "report.html")
        return browser

    yield open_report
    assert browser.evaluate("document.querySelectorAll('script').length") == 2
    assert browser.problems == []


def line(number):
    return f'#source [data-place="0:{number}"]'


def text(page, selector):
    return " ".join(page.each(selector))


def is_on_screen(page, selector):
    """Whether the first such element is what a click on its middle would hit."""
    hit = """{
        const box = e.getBoundingClientRect();
        return e.contains(document.elementFromPoint(box.left + 20, box.top + box.height / 2));
    }"""
    return page.each(selector, hit)[0]


def test_a_line_lights_up_its_values_kernel_and_code(report):
    page = report(SOURCE)
    assert page.each(".cluster > text") == ["1. spread_0_reduce", "2. spread_1_div"]
    assert page.each(".cluster.lit > text") == page.each("#details h2") == ["1. spread_0_reduce"]
    assert page.each("#listing > *") and page.each("#graphs :checked") == ["spread"]

    page.click(line(3))
    assert page.each(".node.lit > text") == ["root = sqrt", "f32[N, 64]"]
    assert page.each(".cluster.lit > text") == page.each("#details h2") == ["1. spread_0_reduce"]
    assert "sqrt" in text(page, "#listing .lit")
    assert "sqrt" not in text(page, "#listing > :not(.lit)")

    page.press("ArrowDown")
    page.press("ArrowDown")
    assert page.each("#source .lit") == ["  y = z / total"]
    assert "div" in text(page, "#listing .lit")
    assert "Apart from 1" in text(page, "#details")
    page.click("[data-form=loops]")
    assert "kernel spread_1_div" in text(page, "#listing")

    page.click(line(2))
    assert "Folded: mul changes nothing" in text(page, "#details")
    assert page.each("#drawing .lit") == []

    page.click('.node[data-place="0:4"]')
    page.reload()
    assert page.each("#source .lit") == ["  total = sum(root, axis=0)"]


def test_steps_that_share_code_each_see_their_own_lines(report):
    page = report(SOURCE)
    page.click(line(9))
    first = page.each("#details h2")[0]
    page.click(line(11))
    second = page.each("#details h2")[0]
    assert first != second and first.split()[1] == second.split()[1]
    assert re.search("round|rndscale|frintm", text(page, "#listing .lit"))


def test_it_opens_at_the_graph_and_links_inlined_code_to_its_call(report):
    fn = "fn root(x) {\n  return sqrt(x)\n}\n"
    page = report(
        fn + "\n" * 200 + "graph g(x: f32[N]) -> (y) {\n  y = root(x) + 1\n}" + "\n#" * 99
    )
    assert is_on_screen(page, line(204)) and not is_on_screen(page, line(2))
    assert page.each("#listing .lit") == []
    page.click("#details .call")
    assert page.each("#source .lit") == ["  y = root(x) + 1"]
    assert "sqrt" in text(page, "#listing .lit")


def test_ptx(report):
    page = report(SOURCE, "--target", "cuda", "--graph", "spread")
    page.click(line(3))
    assert page.each("#forms .on") == ["PTX"]
    assert "sqrt.rn.f32" in text(page, "#listing .lit")


def test_stepping_through_the_passes(report):
    page = report(SOURCE)
    page.click("[data-view=passes]")
    assert page.each("#pass-names .on") == ["fold"]
    assert "mul(x, 1.0)" in text(page, "#pass-text .removed")
    assert "sqrt(x)" in text(page, "#pass-text .added")
    assert "div(" not in text(page, "#pass-text .added, #pass-text .removed")

    for name in ("shard", "batchnorm", "lower", "quantize", "precompute"):
        page.click("#next-pass")
        assert page.each("#pass-names .on, #pass-summary") == [name, "no change"]
    page.click("#next-pass")
    assert "kernel spread_1_div" in text(page, "#pass-text .added")
    page.click("#next-pass")
    assert "tasks: " in text(page, "#pass-text .added")
    page.click("#next-pass")
    assert "reserve" in text(page, "#pass-text .added")
    assert "kernel" not in text(page, "#pass-text .added")


def test_the_chart_shows_offsets_over_time(opgraph, report):
    words = ("--graph", "twice", "N=100", "-O0")
    page = report(SOURCE, *words)
    facts = json.loads(opgraph("explain", opgraph.file(SOURCE), "--json", *words).stdout)
    buffers = facts["graphs"][0]["workspace"]["buffers"]
    page.click("[data-view=workspace]")
    boxes = page.each("#chart rect", "e.getBoundingClientRect().toJSON()")
    assert len(boxes) == len(buffers) >= 3
    per_byte = boxes[0]["height"] / buffers[0]["bytes"]["value"]
    per_step = boxes[0]["width"] / (buffers[0]["last_step"] - buffers[0]["first_step"] + 1)
    for box, buffer in zip(boxes, buffers, strict=True):
        rise = buffer["offset"]["value"] - buffers[0]["offset"]["value"]
        delay = buffer["first_step"] - buffers[0]["first_step"]
        assert boxes[0]["bottom"] - box["bottom"] == pytest.approx(rise * per_byte, abs=1)
        assert box["left"] - boxes[0]["left"] == pytest.approx(delay * per_step, abs=1)
    page.click("#chart rect")
    assert page.each("#details h2")[0].startswith(f"{buffers[0]['first_step']}. ")


HOSTILE = [
    "</script><script>window.broken = 1</script>",
    '"><img src=x onerror="window.broken = 1">',
    '"]; evil [URL="javascript:window.broken = 1"] //\\',
    "<!-- &lt; {{data}} %s%n \\N */",
    "__proto__",
]


def test_names_stay_text(opgraph, report):
    x, w, t, y, size = HOSTILE

    def port(name, *shape):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    nodes = [helper.make_node("Softmax", [x], [t], axis=0), helper.make_node("MatMul", [t, w], [y])]
    graph = helper.make_graph(nodes, x, [port(x, size, 4), port(w, 4, 4)], [port(y, size, 4)])
    path = opgraph.folder / '<i>"\\ &amp; é.onnx'
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)

    facts = json.loads(opgraph("explain", path, "--json").stdout)["graphs"][0]
    assert (facts["kernels"][0]["reads"], facts["kernels"][-1]["writes"]) == ([x], [y])
    page = report(path)
    page.click(line(2))
    for view in ("passes", "workspace", "decisions", "graph"):
        page.click(f"[data-view={view}]")
    assert page.evaluate("window.broken") is None
    assert page.each("img, i, a") == []
    assert page.each("#file") == [path.name]
    assert page.each("#source .lit") == [f"{y} = MatMul({t}, {w})"]
    assert {x, w, y} <= {title.split("\n")[0] for title in page.each(".node > title")}
    assert page.each("#listing .lit")


def test_a_graph_too_large_to_draw_whole(report):
    body = "  x = cumsum(x, axis=0)\n" + "  x = x * x + x\n" * 40
    page = report(f"graph long(x: f32[64]) -> (y) {{\n{body * 26}  y = x\n}}")
    assert len(page.each(".node")) < 200
    page.click(line(1000))
    step = page.each(".cluster.lit", "e.dataset.step")[0]
    assert is_on_screen(page, f".node[data-step='{step}']")


def test_minilm(report):
    try:
        model = model_path("minilm")
    except OSError as error:
        pytest.skip(f"MiniLM cannot be downloaded: {error}")
    page = report(model, "batch_size=1")
    page.click("#search")
    page.send("Input.insertText", text="layer.4/attention/self/Softmax_output_0 =")
    page.press("Enter")
    assert "Softmax(" in text(page, "#source .lit")
    assert "exp" in text(page, ".node.lit")
    assert page.each("#listing .lit")
    assert is_on_screen(page, "#source .lit") and is_on_screen(page, ".node.lit")
    page.click("[data-view=passes]")
    assert "Shape_output_0" in text(page, "#pass-text .removed")
    page.click("[data-view=workspace]")
    assert len(page.each("#chart rect")) > 6 * 6  # six temporaries in each of six layers
