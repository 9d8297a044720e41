import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pandas as pd
import pytest
import torch
from torchvision.transforms.functional import to_pil_image

import dglab
from dglab import DglabError
from dglab.reports.of_run import _score_parts
from dglab.reports.page import page as build_page

DOMAIN, CLASS, LABEL = '<i>site</i> "2" $^{$', "<b>R&D</b>", "<u>mine</u>"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def assert_self_contained(self):
        assert not {tag for tag, _ in self.tags} & {"i", "b", "u", "script", "link", "a"}
        pictures = [attributes for tag, attributes in self.tags if tag == "img"]
        assert len(pictures) >= 3
        assert all(p.keys() == {"alt", "src"} and p["src"].startswith("data:image/png") for p in pictures)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    root, rows = tmp_path_factory.mktemp("study"), []
    for i in range(60):
        to_pil_image(torch.rand(3, 16, 16)).save(root / f"{i}.png")
        rows.append({"path": f"{i}.png", "domain": ("a", "b", DOMAIN)[i % 3], "label": ("猫", CLASS)[i % 2]})
    pd.DataFrame(rows).to_csv(root / "images.csv", index=False)
    jobs = dglab.grid(
        {LABEL: {"recipe": "dsfg"}}, root / "images.csv", targets=DOMAIN, seeds=[0, 1], steps=1, batch_size=4
    )
    results = dglab.sweep(jobs, root / "sweep", progress=False)
    return root, results[results["role"] == "target"]


def test_a_runs_page_has_its_scores_and_keeps_names_as_text(swept):
    root, results = swept
    page = Page(dglab.report(root / "sweep/runs" / results["name"].iloc[0]))
    page.assert_self_contained()
    assert any("against the strength of noise" in attributes.get("alt", "") for _, attributes in page.tags)
    cells = [text for text in page.texts if text.strip()]
    assert cells[cells.index(DOMAIN) :][1:4] == ["unseen", f"{results['accuracy'].iloc[0]:.1%}", "20"]
    assert "Filter groups" in cells


def test_a_sweeps_page_has_the_mean_and_spread_and_counts_unfinished_runs(swept):
    root, results = swept
    page = Page(dglab.report(root / "sweep"))
    page.assert_self_contained()
    percent = 100 * results["accuracy"]
    assert {LABEL, DOMAIN, f"{percent.mean():.1f} ± {percent.std():.1f}", "2 of 2 finished"} <= set(page.texts)
    shutil.copytree(root / "sweep", "cut")
    shutil.rmtree(Path("cut/runs", results["name"].iloc[0]))
    assert "1 of 2 finished" in Page(dglab.report("cut", overwrite=True)).texts


def test_a_run_whose_data_is_gone_still_gets_a_page(swept):
    root, results = swept
    run = dglab.load_run(root / "sweep/runs" / results["name"].iloc[0])
    run.data = "elsewhere/images"
    assert "--data" in dglab.report(run).read_text(encoding="utf-8")


def test_a_shipped_metacnn_gets_its_atoms(small):
    assert "Atoms" in Page(dglab.report("metacnn_classroom", {"mnist": small["mnist"]})).texts


def test_a_refusal_loses_nothing():
    Path("report.html").write_text("mine")
    with pytest.raises(DglabError, match="--overwrite"):
        dglab.report("erm")
    with pytest.raises(DglabError, match="no folder or file"):
        dglab.report("erm", "no/such/data", overwrite=True)
    with pytest.raises(DglabError, match=r"ends in \.html"):
        dglab.report("erm", out="run.json")
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("report.html", "mine")]


def test_a_runs_page_says_what_it_is_of_and_has_a_key_to_names_that_figures_cannot_draw(swept):
    root, results = swept
    texts = Page(dglab.report(root / "sweep/runs" / results["name"].iloc[0])).texts
    assert {"dsfg, trained on a, b", results["name"].iloc[0], "images.csv"} <= set(texts)
    assert any(re.search(r"in them #\w{4} is 猫", text) for text in texts)


@pytest.mark.slow
def test_on_a_phone_figures_keep_their_size_and_what_scrolls_says_so(swept):
    browser = pytest.importorskip("tools.browser")
    if not browser.CHROMIUM:
        pytest.skip("needs chromium on the PATH")
    with browser.chromium() as page:
        page.set_viewport_size({"width": 390, "height": 800})
        page.goto(dglab.report(swept[0] / "sweep").absolute().as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.locator("img").first.bounding_box()["width"] >= 900
        cues = "[...document.querySelectorAll('div')].map(div => getComputedStyle(div, '::before').content)"
        assert set(page.evaluate(cues)) == {'"Scroll sideways →"'}


@pytest.mark.slow
def test_a_long_name_wraps_and_leaves_the_scores_in_view(small):
    browser = pytest.importorskip("tools.browser")
    if not browser.CHROMIUM:
        pytest.skip("needs chromium on the PATH")
    scores = dglab.evaluate("erm_classroom", {"x" * 92: small["mnist"]}, progress=False)
    Path("page.html").write_bytes(build_page("", _score_parts(scores, ())))
    with browser.chromium() as page:
        page.goto(Path("page.html").absolute().as_uri())
        for width, column in ((1366, "split"), (390, "accuracy")):
            page.set_viewport_size({"width": width, "height": 800})
            cell = page.locator("th", has_text=column).bounding_box()
            frame = page.locator("div").first.bounding_box()
            assert cell["x"] + cell["width"] <= frame["x"] + frame["width"] + 1 <= width
