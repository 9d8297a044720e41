"""`dglab slides`. tests/browser turns the slides in Chromium."""

from pathlib import Path

import nbformat
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from typer.testing import CliRunner

import dglab
from dglab._utils.files import NOTEBOOKS
from dglab.cli import app
from dglab.course.build import lessons
from dglab.course.lecture import choose_slides


@pytest.mark.parametrize("lesson", lessons())
def test_the_slides_have_every_picture_and_prediction_and_no_raw_mathematics(lesson):
    cells = nbformat.read(NOTEBOOKS / f"{lesson}.ipynb", 4).cells
    text = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    alts = [output.metadata["image/png"]["alt"] for output in outputs if "image/png" in output.get("data", {})]
    page = BeautifulSoup(dglab.slides(lesson).read_text(encoding="utf-8"), "html.parser")
    assert [image["alt"] for image in page.select(".figure img")] == alts
    assert len(page.select(".prediction")) == text.removeprefix(cells[0].source).count("**Predict")
    assert not page.select("link, script[src], details")
    assert not [part.text for part in page.select("main p, main li") if "$" in part.text or "\\" in part.text]
    assert bool(page.select("main a[href*=emojione]")) == ("emojione.com" in text)


def test_a_prediction_comes_before_its_answer_and_no_hint_is_shown():
    printed = new_output("stream", text="○ total: not answered yet\n4 < 5\n")
    cells = [
        new_markdown_cell("# 1. Sums\n\n**Why add?**"),
        new_markdown_cell(
            "## Two\n\n<details><summary>Hint</summary>\n\n$$1 + 1$$\n\n</details>\n\n**Predict.** 2 + 2?"
        ),
        new_code_cell("print(total)", outputs=[printed]),
        new_markdown_cell("It is four.\n\nAn aside."),
    ]
    chosen = choose_slides(new_notebook(cells=cells))
    assert [(slide.metadata.kind, slide.source.strip(), slide.metadata.notes.strip()) for slide in chosen] == [
        ("title", "**Why add?**", ""),
        ("prediction", "**Predict.** 2 + 2?", ""),
        ("printed", "<pre>4 &lt; 5</pre>", ""),
        ("answer", "<pre>4 &lt; 5</pre>\n\nIt is four.", "An aside."),
    ]


def test_the_command_takes_a_number_and_replaces_a_file_only_when_asked():
    Path("talk.html").write_text("my talk")
    assert "exists" in str(CliRunner().invoke(app, "slides 9 --out talk.html").exception)
    assert Path("talk.html").read_text() == "my talk"
    assert CliRunner().invoke(app, "slides 9 --out talk.html --overwrite").exit_code == 0
    assert "<title>9. Shortcuts" in Path("talk.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("lesson", "out", "message"), [(99, "a.html", "Choose from: 01_domain_shift"), (1, "a.pdf", "ends in .html")]
)
def test_bad_input_is_named(lesson, out, message):
    with pytest.raises(dglab.DglabError, match=message):
        dglab.slides(lesson, out)
    assert not Path(out).exists()
