import re

import nbformat
import pytest

from dglab.course.build import SOLUTION, WIDGET_VIEW, execute, lessons, make_notebook, publish
from dglab.course.exercises import EXERCISES
from dglab.explorers.base import RUN_AGAIN
from dglab.paths import NOTEBOOKS

# Before a lesson's cells: refuse the network, and note each explorer that is made. The solved notebook works in the
# blank one's folder, where it finds the runs trained.
PROLOGUE = """
import os, socket, warnings
from dglab.experiments.collapse import CollapseWarning
from dglab.explorers import Explorer

os.chdir({folder!r})
warnings.simplefilter("ignore", CollapseWarning)  # these runs have a few dozen steps

def offline(*arguments, **options):
    raise OSError("a lesson tried to use the network")

socket.getaddrinfo = offline
made, original_init = [], Explorer.__init__
Explorer.__init__ = lambda self, *a, **k: (made.append(self), original_init(self, *a, **k))[1]
"""
# After them: move every control, as a user would. Errors in callbacks don't raise, so we look for them.
EPILOGUE = """
assert len(made) >= 2
for explorer in made:
    clipped = [c.description for c in explorer.controls.values() if len(getattr(c, "description", "")) > 15]
    assert not clipped, (explorer.alt, "these labels don't fit", clipped)
    pictures = {name: {bytes(explorer.picture.value)} for name in explorer.controls}
    for name, value in explorer.sweep():
        assert explorer.error is None, (explorer.alt, name, value, explorer.error)
        pictures[name].add(bytes(explorer.picture.value))
    idle = [name for name, seen in pictures.items() if len(seen) < 2]
    idle = [name for name in idle if len(getattr(explorer.controls[name], "options", ())) != 1]
    assert not idle, (explorer.alt, "these controls change nothing", idle)
"""


def exercises_of(lesson):
    return re.findall(r"dglab\.check\((\w+)\)", "\n".join(cell.source for cell in make_notebook(lesson, False).cells))


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


@pytest.mark.parametrize("lesson", lessons())
def test_the_lesson_runs_offline_blank_and_solved_and_every_control_works(
    lesson, monkeypatch, device, tmp_path, request
):
    backbone = request.getfixturevalue("tiny_transformer") if lesson.startswith("10") else ""
    monkeypatch.setenv("DGLAB_SCALE", "0.05")
    if device.type == "cpu":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    check_lesson(lesson, tmp_path, backbone, solved=False)
    check_lesson(lesson, tmp_path, backbone, solved=True)


def check_lesson(lesson, folder, backbone, solved):
    notebook = make_notebook(lesson, solved)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for cell in code:
        cell.source = cell.source.replace('"facebook/dinov2-small"', repr(backbone))
    notebook.cells.insert(0, nbformat.v4.new_code_cell(PROLOGUE.format(folder=str(folder))))
    if solved:  # and then each exercise's cell again, as a student runs it after Run All
        again = [cell.source for cell in code if "dglab.check(" in cell.source]
        notebook.cells += map(nbformat.v4.new_code_cell, [EPILOGUE, *again])
    execute(notebook)
    printed = "".join(output.get("text", "") for output in outputs(notebook))
    marks = [("✓" if solved else "○", name) for name in exercises_of(lesson)]
    assert re.findall(r"([✓○✗]) (\w+):", printed) == marks * (1 + solved)
    assert ("Using your" in printed, "The library stands in" in printed) == (solved, not solved)
    assert "But it calls" not in printed
    assert "Warning" not in printed

    assert sum({WIDGET_VIEW, "image/png"} <= output.get("data", {}).keys() for output in outputs(notebook)) >= 2
    publish(notebook)
    assert "vnd.jupyter.widget" not in nbformat.writes(notebook) and RUN_AGAIN not in nbformat.writes(notebook)


@pytest.mark.parametrize("lesson", lessons())
def test_the_committed_notebook_is_its_source_executed(lesson):
    """If this fails, run `python -m dglab.course.build LESSON`."""
    path = NOTEBOOKS / f"{lesson}.ipynb"
    committed, fresh = nbformat.read(path, 4), make_notebook(lesson, solved=False)
    assert [(cell.id, cell.source) for cell in committed.cells] == [(cell.id, cell.source) for cell in fresh.cells]
    assert all(cell.execution_count for cell in committed.cells if cell.cell_type == "code")
    pictures = [output for output in outputs(committed) if "image/png" in output.get("data", {})]
    assert len(pictures) >= 5
    assert all(picture.metadata["image/png"]["alt"] for picture in pictures)
    assert "vnd.jupyter.widget" not in path.read_text(encoding="utf-8")


@pytest.mark.parametrize("lesson", lessons())
def test_the_lesson_has_hints_a_diagram_links_and_enough_to_build(lesson):
    text = "\n".join(cell.source for cell in make_notebook(lesson, solved=False).cells)
    assert text.count("<summary>Hint</summary>") == len(exercises_of(lesson)) <= text.count("raise NotImplementedError")
    assert "plots.diagrams." in text and "(build)" in text and "](https://" in text
    solutions = SOLUTION.findall((NOTEBOOKS / f"src/{lesson}.py").read_text(encoding="utf-8"))
    assert 25 <= sum(len(code.splitlines()) for _, code in solutions) <= 60


def test_every_exercise_is_in_one_lesson():
    assert sorted(name for lesson in lessons() for name in exercises_of(lesson)) == sorted(EXERCISES)
