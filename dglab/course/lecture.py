"""Turn a built lesson into slides. This module chooses what to show, and nbconvert fills `slides.html.j2` with it."""

import html
import io
import re
from base64 import b64decode, b64encode
from collections.abc import Iterator
from pathlib import Path

import nbformat
from latex2mathml.converter import convert
from nbconvert import TemplateExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell, new_notebook
from PIL import Image, ImageOps

from dglab._utils.errors import DglabError, unknown_name
from dglab._utils.files import NOTEBOOKS, write_atomically

from .build import lessons

TEMPLATE = Path(__file__).with_name("slides.html.j2")
FOLDED = re.compile(r"<details><summary>(.*?)</summary>(.*?)</details>", re.DOTALL)
ABOUT_EXERCISES = re.compile(r"^(?:[✓○✗] |The library stands in|Using your|Networks train on).*\n?", re.MULTILINE)
LIST = re.compile(r"(?:-|1\.) ")
CLOSING = re.compile(r"\*\*(Where this fails|Open questions)\.?\*\*")
ANSWER = "**Answer.** "
MAX_PRINTED_LINES = 16  # more can't be read from the back of a room
CREDITED = ("EmojiOne", "PlantDoc]")  # their licences ask for a link on each page that shows their pictures


def slides(lesson: str | int, out: str | Path = "slides.html", *, overwrite: bool = False) -> Path:
    """Write a lesson's slides as one HTML page that needs no other file and no network, and return its path.

    Args:
        lesson: its number or its name, such as 3 or "03_ista_addressing".
        overwrite: replace the file that is at `out`.
    """
    notebook = nbformat.read(NOTEBOOKS / f"{_find_lesson(lesson)}.ipynb", 4)
    out = Path(out).expanduser()
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise DglabError(f"The slides must go to a file that ends in .html, got {out}.")
    if out.exists() and not overwrite:
        raise DglabError(f"{out} exists. Choose another file, or replace it with --overwrite (overwrite=True).")
    exporter = TemplateExporter(raw_template=TEMPLATE.read_text(encoding="utf-8"), filters={"to_html": _to_html})
    page, _ = exporter.from_notebook_node(new_notebook(cells=choose_slides(notebook)))
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(out, page.encode())
    except OSError as error:
        raise DglabError(f"Can't write {out}: {error.strerror}.") from error
    return out


def _find_lesson(wanted: str | int) -> str:
    for name in lessons():
        if str(wanted).zfill(2) in (name[:2], name, f"{name}.ipynb"):
            return name
    raise unknown_name("lesson", wanted, lessons())


def choose_slides(notebook: NotebookNode) -> list[NotebookNode]:
    """Return a Markdown cell for each slide. Its metadata holds the slide's kind, heading and speaker's notes."""
    opening, *cells = notebook.cells
    title, question, *rest = _passages(opening.source)
    heading = section = title.removeprefix("# ")
    goals = [passage for passage in rest if passage.startswith("By the end")]
    chosen = [_slide("title", heading, "\n\n".join([question, *goals]))]
    credits = []
    is_asked = False  # whether a prediction still waits for its answer
    for cell in cells:
        if cell.cell_type == "code":
            chosen += [_slide(kind, heading, text) for kind, text in _results(cell, with_printed=is_asked)]
            continue
        context = ""  # the last passage of this cell, if it is on no slide
        for passage in _passages(cell.source):
            if any(name in passage for name in CREDITED):
                credits.append(passage)
            if re.match("#+ ", passage):
                is_asked = False
                context = ""
                if passage.startswith("## "):
                    section = passage.removeprefix("## ")
                heading = section if re.match("#+ Exercise", passage) else passage.lstrip("# ")
                continue
            kind = _kind_of(passage, heading, is_asked)
            is_asked = kind == "prediction"
            closing = CLOSING.match(passage)
            if closing:
                chosen.append(_slide("text", closing[1], passage[closing.end() :].strip()))
            elif kind == "prediction":
                chosen.append(_slide(kind, heading, f"{context}\n\n{passage}"))
            elif kind == "answer":
                evidence = chosen[-1].source if chosen[-1].metadata.kind in ("figure", "printed") else ""
                chosen.append(_slide(kind, heading, f"{evidence}\n\n{passage.removeprefix(ANSWER)}"))
            elif kind:
                chosen.append(_slide(kind, heading, passage))
            else:
                chosen[-1].metadata.notes += f"{passage}\n\n"
            context = "" if kind else passage
    return chosen + [_slide("text", "Credits", credit) for credit in credits]


def _slide(kind: str, heading: str, text: str) -> NotebookNode:
    return new_markdown_cell(text, metadata={"kind": kind, "heading": heading, "notes": ""})


def _passages(markdown: str) -> list[str]:
    """Split Markdown into paragraphs. Keep an equation, a list or a table with the paragraph that introduces it.

    Leave out the hints, and unfold the answers.
    """
    unfolded = FOLDED.sub(lambda part: "" if part[1] == "Hint" else ANSWER + part[2].strip(), markdown)
    passages: list[str] = []
    for paragraph in re.split(r"\n{2,}", unfolded.strip()):
        goes_on = paragraph.startswith(("$$", "|")) or LIST.match(paragraph) or paragraph[:1].islower()
        if goes_on and passages and not passages[-1].startswith("#"):
            passages[-1] += f"\n\n{paragraph}"
        elif paragraph:
            passages.append(paragraph)
    return passages


def _kind_of(passage: str, heading: str, is_asked: bool) -> str | None:
    """Say which kind of slide a passage makes, or return None if it belongs in the speaker's notes."""
    if "**Predict" in passage:
        return "prediction"
    if is_asked or passage.startswith(ANSWER):
        return "answer"
    is_summary = heading == "What you learned" and LIST.match(passage)
    if is_summary or any(mark in passage for mark in ("$$", "| ---", "\n\n1. ")):
        return "text"
    return None


def _results(cell: NotebookNode, with_printed: bool) -> Iterator[tuple[str, str]]:
    """Yield the kind and the HTML of each slide that a code cell's outputs make."""
    printed = "".join(output.get("text", "") for output in cell.outputs)
    printed = ABOUT_EXERCISES.sub("", printed).strip("\n")
    pictures = [output for output in cell.outputs if "image/png" in output.get("data", {})]
    for picture in pictures:
        alt = html.escape(picture.metadata["image/png"]["alt"])
        png = _without_margins(picture.data["image/png"])
        yield "figure", f'<figure><img alt="{alt}" src="data:image/png;base64,{png}"></figure>'
    if with_printed and not pictures and 0 < len(printed.splitlines()) <= MAX_PRINTED_LINES:
        yield "printed", f"<pre>{html.escape(printed)}</pre>"


def _without_margins(png: str) -> str:
    """Crop a picture to its ink, so that the ink fills the slide. Both pictures are in base 64."""
    picture = Image.open(io.BytesIO(b64decode(png)))
    ink = ImageOps.invert(picture.convert("L")).point(lambda darkness: darkness > 12)
    buffer = io.BytesIO()
    picture.crop(ink.getbbox()).save(buffer, "png")
    return b64encode(buffer.getvalue()).decode()


def _to_html(markdown: str) -> str:
    """Render Markdown. Keep a formula on one line with the punctuation after it."""
    text = MarkdownWithMath(renderer=_OfflineMathematics(escape=False)).render(markdown)
    return re.sub(r"<math(?:(?!</math>).)*</math>[.,;:?)]+", r'<span class="unbroken">\g<0></span>', text)


class _OfflineMathematics(IPythonRenderer):
    """Write mathematics as MathML, which a browser draws without a script."""

    def inline_math(self, body: str) -> str:
        return _mathml(body, "inline")

    def block_math(self, body: str) -> str:
        return _mathml(body, "block")


def _mathml(tex: str, display: str) -> str:
    """Convert TeX, and mend the few things that would look different from the notebook."""
    tex = tex.replace("{aligned}", "{align*}").replace(r"\arg", r"\operatorname{arg}")
    tex = re.sub(r"\\(mathcal|mathbb) (\w)", r"\\\1{\2}", tex)
    mathml = convert(tex, display=display)
    greek_capitals = r"<mi>(&#x003(?:9[1-9A-F]|A[0-9]);)</mi>"  # TeX sets these upright
    mathml = re.sub(greek_capitals, r'<mi mathvariant="normal">\1</mi>', mathml)
    sign = r"((?:&#x00028;|&#x0002C;|&#x0003D;|&#x0003C;)</mo><mo)(>&#x02212;)"  # a minus after ( , = or <
    mathml = re.sub(sign, r'\1 form="prefix"\2', mathml)
    # As operators, the bars of a norm would stretch to the height of the whole equation.
    bars = r"<mo[^>]*>(&#x02016;|&#x0007C;|\|)</mo>"
    return re.sub(bars, r'<mo stretchy="false" lspace="0" rspace="0">\1</mo>', mathml)
