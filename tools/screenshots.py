"""Photograph the lessons' explorers in JupyterLab, at a laptop's width, in the light and the dark theme.

`python tools/screenshots.py [LESSON ...] [--out FOLDER]`. Set DGLAB_SCALE=0.05 to shorten the training.
"""

import argparse
import re
import tempfile
from pathlib import Path

from dglab.course.build import lessons, make_notebook
from tools.browser import command, explorer_in, run_in_browser

EXPLORER = re.compile(r"explorers\.([a-z]\w+)\(")


def photograph(lesson: str, out: Path) -> None:
    notebook = make_notebook(lesson, solved=True)
    with tempfile.TemporaryDirectory() as folder, run_in_browser(notebook, Path(folder)) as page:
        cells = page.locator(".jp-Notebook .jp-Cell")
        for theme in ("Light", "Dark"):
            command(page, "apputils:change-theme", theme=f"JupyterLab {theme}")
            page.locator(f"body[data-jp-theme-name='JupyterLab {theme}']").wait_for(state="attached")
            page.locator("#jupyterlab-splash").wait_for(state="detached")
            for number, cell in enumerate(notebook.cells):
                if cell.cell_type == "code" and (names := EXPLORER.findall(cell.source)):
                    path = out / f"{lesson}-{number:02}-{names[-1]}-{theme.lower()}.png"
                    explorer_in(cells.nth(number)).last.screenshot(path=path)
                    print(path, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lessons", nargs="*", default=lessons(), help="such as 01_domain_shift; all by default")
    parser.add_argument("--out", type=Path, default=Path("build/screenshots"))
    arguments = parser.parse_args()
    for name in arguments.lessons:
        photograph(name, arguments.out)
