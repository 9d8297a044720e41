import re
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
import pytest

from dglab.course.build import make_notebook
from dglab.explorers.widget import RUN_AGAIN

expect = pytest.importorskip("playwright.sync_api", reason='needs pip install ".[browser]"').expect

from tools.browser import CHROMIUM, PATIENCE, command, explorer_in, run_in_browser  # noqa: E402

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")]
expect.set_options(timeout=1000 * PATIENCE)

# What an image shows, or null while it loads. Its address won't do: that changes even if the pixels don't.
PIXELS = """(image) => {
    if (!image.complete || !image.naturalWidth) return null;
    const canvas = Object.assign(document.createElement("canvas"), { width: 500, height: 200 });
    canvas.getContext("2d").drawImage(image, 0, 0, 500, 200);
    return canvas.toDataURL();
}"""

ENDLESS_THE_SECOND_TIME = """\
def my_loop():
    print("Step", 1, flush=True)
    while True:
        torch.ones(100).sum()

if "has_run" in globals():
    my_loop()
has_run = True"""


@contextmanager
def redrawing(page, name):
    """Yields the explorer `name`. The block must change its picture."""
    explorer = explorer_in(page.locator(".jp-CodeCell", has_text=f"explorers.{name}(").first)
    picture = explorer.locator("img.widget-image").element_handle()
    before = page.wait_for_function(PIXELS, arg=picture).json_value()
    yield explorer
    changed = f"([image, before]) => ![null, before].includes(({PIXELS})(image))"
    page.wait_for_function(changed, arg=[picture, before], polling=100)
    expect(explorer.get_by_role("alert")).to_have_count(0)


def drag(element, *moves, start=None):
    """Press the mouse on an element, move it by so many pixels each time, and let go."""
    mouse = element.page.mouse
    element.hover(position=start)
    box = element.bounding_box()
    start = start or {"x": box["width"] / 2, "y": box["height"] / 2}
    x, y = box["x"] + start["x"], box["y"] + start["y"]
    mouse.down()
    for right, down in moves:
        x, y = x + right, y + down
        mouse.move(x, y, steps=3)
    mouse.up()


def run_cell(page, text, wait=True):
    """Run the first code cell that holds `text`, wherever it is in the notebook, and return the cell."""
    cell = page.locator(".jp-CodeCell", has=page.locator(".jp-InputArea", has_text=text)).first
    cell.locator(".jp-InputPrompt").click()
    if wait:
        command(page, "notebook:run-cell")
    else:
        page.keyboard.press("Control+Enter")
    return cell


def readout(explorer, label):
    return explorer.locator(".widget-slider", has_text=label).locator(".widget-readout")


def test_a_student_runs_a_lesson_plays_runs_cells_again_and_reopens_it(tmp_path, monkeypatch):
    monkeypatch.setenv("DGLAB_SCALE", "0.02")
    notebook = make_notebook("01_domain_shift", solved=False)
    short_digits = str(Path(__file__).parents[1] / "course" / "short_digits.py")
    notebook.cells.insert(0, nbformat.v4.new_code_cell(f"import runpy\nrunpy.run_path({short_digits!r})['shorten']()"))
    notebook.cells.append(nbformat.v4.new_code_cell("explorers.patch_similarity(domains)"))  # from lesson 2
    notebook.cells.append(nbformat.v4.new_code_cell(ENDLESS_THE_SECOND_TIME))

    with run_in_browser(notebook, tmp_path) as page:
        server = urlsplit(page.url)
        assert server.hostname in ("localhost", "127.0.0.1")
        stranger = HTTPConnection(server.netloc)
        stranger.request("GET", "/api/contents")
        assert stranger.getresponse().status == 403, "the token is off"
        stranger.close()

        with redrawing(page, "shift_sliders") as explorer:
            drag(explorer.locator(".widget-slider", has_text="rotation").get_by_role("slider"), (200, 0))
        expect(readout(explorer, "rotation")).to_have_text("90")

        with redrawing(page, "patch_similarity") as explorer:
            image = explorer.get_by_alt_text("A window on an image")
            inch = image.bounding_box()["width"] / 10  # the digit is 2.6 wide, and starts at 0.1, 0.4
            image.click(position={"x": inch * (0.1 + 2.6 * 8.5 / 32), "y": inch * (0.4 + 2.6 * 24.5 / 32)})
        expect(readout(explorer, "column")).to_have_text("8")
        expect(readout(explorer, "row")).to_have_text("24")

        with redrawing(page, "draw_a_digit") as explorer:
            explorer.get_by_role("button", name="Clear").click()
        with redrawing(page, "draw_a_digit") as explorer:
            drag(explorer.locator("canvas"), (70, 0), (-45, 90), start={"x": 45, "y": 40})  # a 7

        # Out of order: a late explorer, an earlier exercise, and then an explorer between the two.
        run_cell(page, "explorers.draw_a_digit(")
        expect(run_cell(page, "dglab.check(accuracy)")).to_contain_text("○ accuracy")
        cell = run_cell(page, "explorers.shift_sliders(")
        expect(readout(explorer_in(cell), "rotation")).to_have_text("0")
        with redrawing(page, "shift_sliders") as explorer:
            drag(explorer.locator(".widget-slider", has_text="rotation").get_by_role("slider"), (200, 0))
        with redrawing(page, "draw_a_digit") as explorer:
            explorer.get_by_role("button", name="Clear").click()
        expect(page.get_by_text("Traceback")).to_have_count(0)

        cell = run_cell(page, "def my_loop", wait=False)
        expect(cell.locator(".jp-OutputArea-output").first).to_have_text("Step 1")
        command(page, "notebook:interrupt-kernel")
        expect(cell.locator(".jp-OutputArea-output").last).to_have_text(re.compile(r"^Stopped: .* `my_loop`.* top\.$"))

        advice = page.get_by_text(RUN_AGAIN)
        expect(advice.first).to_be_hidden()
        command(page, "docmanager:save")
        page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        page.reload()
        expect(advice.first).to_be_visible()
        expect(advice.first.locator("img")).to_be_visible()
        expect(page.get_by_text("model not found").first).to_be_attached()
        assert not any(error.is_visible() for error in page.get_by_text("model not found").all())
