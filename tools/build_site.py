"""Build the course as a static site that reads offline: `python tools/build_site.py [FOLDER]`. No lesson is run.

The pages keep their places in the repository, so a link that works there works on the site.
"""

import inspect
import pkgutil
import re
import shutil
import sys
import tempfile
from base64 import b64decode
from pathlib import Path

import nbformat
from sphinx.cmd.build import build_main

import dglab
from dglab.course.build import SET_UP

ROOT = Path(__file__).parents[1]
FOLDERS = ("benchmarks", "data", "dglab", "docs", "notebooks", "tests", "tools")  # pages, and what they may link to
CONTENTS = {
    "Lessons": ["notebooks/*", "explorers"],
    "Manual": ["docs/*", "data/README", "data/drawings/README", "data/maize/README"],
    "Reference": ["dglab/README", "api/*"],
}


def pictures(cell: nbformat.NotebookNode) -> list[nbformat.NotebookNode]:
    return [output for output in cell.get("outputs", []) if "image/png" in output.get("data", {})]


def prepare_lesson(path: Path) -> None:
    """Drop the cell that installs dglab, and put the pictures' alt text where myst-nb looks for it."""
    notebook = nbformat.read(path, 4)
    notebook.cells = [cell for cell in notebook.cells if cell.source != SET_UP]
    for cell in filter(pictures, notebook.cells):
        alt = " ".join(picture.metadata["image/png"]["alt"] for picture in pictures(cell))
        cell.metadata["mystnb"] = {"image": {"alt": alt}}
    nbformat.write(notebook, path)


def write_gallery(source: Path) -> None:
    """Each explorer, with its picture from the first lesson that shows it."""
    sections: dict[str, str] = {}
    for path in sorted(source.glob("notebooks/*.ipynb")):
        for cell in filter(pictures, nbformat.read(path, 4).cells):
            calls = re.findall(r"(explorers|papers)\.([a-z]\w+)\(", cell.source)
            for (package, name), picture in zip(reversed(calls), reversed(pictures(cell)), strict=False):
                if name not in sections:
                    (source / f"{name}.png").write_bytes(b64decode(picture.data["image/png"]))
                    summary = inspect.getdoc(pkgutil.resolve_name(f"dglab.{package}:{name}")).split("\n\n")[0]
                    sections[name] = (
                        f"## `{name}`\n\n{summary}\n\n![{picture.metadata['image/png']['alt']}]({name}.png)\n\n"
                        f"Lesson: [](notebooks/{path.name}). Reference: {{py:func}}`dglab.{package}.{name}`."
                    )
    opening = "# The explorers\n\nThese are still pictures. To move the controls, open the lessons with `dglab start`."
    (source / "explorers.md").write_text("\n\n".join([opening, *sections.values()]), encoding="utf-8")


def write_reference(source: Path) -> None:
    """A page for `dglab` itself, and one for each of its parts."""
    (source / "api").mkdir()
    parts = [module.name for module in pkgutil.iter_modules(dglab.__path__) if not module.name.startswith(("_", "cli"))]
    for name in ("dglab", *(f"dglab.{part}" for part in parts)):
        page = f"{name}\n{'=' * len(name)}\n\n.. automodule:: {name}\n"
        if name == "dglab":
            page += "   :no-index:\n"  # each of its names is also on a part's page, and links lead there
        (source / f"api/{name}.rst").write_text(page, encoding="utf-8")


def write_contents(source: Path) -> None:
    with (source / "README.md").open("a", encoding="utf-8") as front_page:
        for caption, pages in CONTENTS.items():
            lines = ["", "```{toctree}", ":hidden:", ":glob:", f":caption: {caption}", *pages, "```", ""]
            front_page.write("\n".join(lines))


def build(out: Path) -> int:
    """Write the site to `out`. Returns Sphinx's exit status, which any warning makes a failure."""
    with tempfile.TemporaryDirectory() as temporary:
        source = Path(temporary, "source")
        for name in FOLDERS:
            shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns(".*", "__pycache__"))
        for name in ("README.md", "LICENSE", "environment.yml", "pyproject.toml"):
            shutil.copy(ROOT / name, source)
        for path in source.glob("notebooks/*.ipynb"):
            prepare_lesson(path)
        write_gallery(source)
        write_reference(source)
        write_contents(source)
        html = Path(temporary, "html")
        status = build_main(["--quiet", "--fail-on-warning", "--conf-dir", str(ROOT / "docs"), str(source), str(html)])
        shutil.copy(html / "README.html", html / "index.html")
        shutil.copytree(html, out, ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True)
    return status


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else ROOT / "build/site"
    failed = build(folder)
    print((folder / "index.html").resolve().as_uri())
    sys.exit(failed)
