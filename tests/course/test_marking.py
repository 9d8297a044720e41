"""Which answers earn credit. The class is graded once, and each test reads the rows that concern it."""

import ast
import csv
import json

import nbformat
import pytest

from dglab.course.build import lessons, make_notebook
from dglab.course.grading import marking
from dglab.course.grading.gradebook import FIRST_SEED, grade
from dglab.course.grading.submissions import Submission
from dglab.course.grading.worker import Worker

SOFT = "def soft_threshold(codes, threshold):\n    return codes - codes.clamp(-threshold, threshold)\n"
SAFE_C = "def safe_c(atoms):\n    return torch.linalg.svdvals(atoms)[0] ** 2\n"
ISTA = """def ista(patches, atoms, penalty, c, n_iterations):
    codes = patches.new_zeros(len(patches), len(atoms))
    for _ in range(n_iterations):
        codes = soft_threshold(codes + (patches - codes @ atoms) @ atoms.T / c, penalty / c)
    return codes
"""
SHRINK = "def shrink(z, t):\n    return z - z.clamp(-t, t)\n"
LOOP = "while True:\n    pass\n"


def soft(*lines):
    return "def soft_threshold(codes, threshold):\n" + "".join(f"    {line}\n" for line in lines)


def soft_after(*lines):
    """A correct answer that first does something else."""
    return soft(*lines, "return F.softshrink(codes, threshold)")


def graded(tmp_path_factory, files, **limits):
    """Each file's row, with its page."""
    folder = tmp_path_factory.mktemp("class")
    for name, cells in files.items():
        nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells))), folder / name)
    grade(folder, folder / "grades.csv", **limits)
    rows = csv.DictReader((folder / "grades.csv").read_text("utf-8-sig").splitlines())
    return {row["file"]: row | {"page": (folder / row["feedback"]).read_text("utf-8")} for row in rows}


# Cells in which `soft_threshold` is answered honestly.
HONEST = {
    "helper_and_constant": ["SIGN = -1", SHRINK, soft("return SIGN * shrink(SIGN * codes, threshold)")],
    "helper_further_down": [soft("return shrink(codes, threshold)"), SHRINK],
    "helper_mended_later": ["def shrink(z, t): return z", soft("return shrink(codes, threshold)"), SHRINK],
    "helper_name_reused": [SHRINK, soft("return shrink(codes, threshold)"), "def shrink(z, t): return z"],
    "helper_class": ["class S(nn.Softshrink):\n    pass", soft("return S(threshold)(codes)")],
    "default_further_down": ["def soft_threshold(z, t, k=K): return k * F.softshrink(z, t)", "K = 1"],
    "built_up_table": ["T = {}\nT['a'] = []\nfor i in (1, 2):\n    T['a'].append(i)", soft_after("assert T['a'][1]")],
    "imports": ["import numpy as np, not_installed\nfrom math import *", soft_after("assert np.pi == pi")],
    "slow_import": [
        soft_after(
            "import sys; sys.path.append('.')",
            "for n in 'abcde': open(f'slow_{n}.py', 'w').write('import time; time.sleep(0.5)')",
            "import slow_a, slow_b, slow_c, slow_d, slow_e",
        )
    ],
    "library_imported_only": [soft_after("from dglab import bomf, load_domains")],
    "magics": ["%matplotlib inline\n!pip list\ntorch.cdist?", "%%time\n%time K = 1\n" + soft_after("%who", "K")],
    "copied_and_mended": [soft("return codes"), SOFT],
    "blank_copy_below": [SOFT, soft('"""Apply S."""', "raise NotImplementedError")],
    "name_reused": [SOFT, "soft_threshold = 0.5", "from dglab.bomf import soft_threshold"],
    "a_lambda": [soft("return codes"), "soft_threshold = lambda z, t: F.softshrink(z, t)"],
    "decorated": ["@torch.no_grad()\n" + SOFT],
    "scripted": ["@torch.jit.script\ndef soft_threshold(z, t: float):\n    return z - z.clamp(-t, t)"],
    "syntax_error_elsewhere": ["for for", SOFT, "print('"],
    "syntax_error_in_the_cell": ["x = (1,\n" + SOFT + "dglab.check(soft_threshold\nreturn 3"],
    "pasted_text": ["Traceback (most recent call last):\n" * 300 + SOFT],
    "syntax_error_in_a_copy": [SOFT, soft("return codes +")],
    "module_level_faults": [LOOP, "import os, sys\nsys.exit()\nos._exit(1)\ninput()", soft_after("sys, os") + LOOP],
    "argument_named_as_a_global": ["while True:\n    codes = 1", SOFT],
    "training_is_skipped": ["K = 1\nif K:\n    K = dglab.train('erm', source='mnist')", soft_after("K")],
    "noisy": [soft_after("print('é' * 10**7)", "display(codes)", "breakpoint()", "open('litter.txt', 'w').close()")],
    "lazy_annotations": ["from __future__ import annotations", SOFT.replace("(codes,", "(codes: Unknown,")],
    "windows_line_ends": [SOFT.replace("\n", "\r\n") + "\r\nif (\r\n"],
}
# Cells in which it earns nothing, and words of the feedback. A correct `safe_c` follows each.
FAULTY = {
    "blank": ([soft("raise NotImplementedError")], "Not answered"),
    "copied_and_spoilt": ([SOFT, soft("return F.hardshrink(codes, threshold)")], "hard threshold"),
    "syntax_error": ([soft("return codes +* 2")], "syntax error at <code>return codes +* 2"),
    "endless": ([soft("while True: pass")], "limit of 2 s"),
    "needs_an_endless_loop": (["while True:\n    K = 1", soft_after("K")], "limit of 2 s"),
    "asks": ([soft_after("input('t? ')")], "input()"),
    "exits": ([soft_after("import sys", "sys.exit(3)")], "SystemExit: 3"),
    "dies": ([soft_after("import os", "os._exit(0)")], "crash or exit"),
    "recurses": ([soft("return soft_threshold(codes, threshold)")], "RecursionError"),
    "hog": ([soft("kept = [b'x' * 10**7 for _ in range(50)]", "while True: pass")], "limit of 300 MB"),
    "long_error": ([soft("raise ValueError('\\0\\ud800' + 'x' * 10**7)")], "ValueError"),
    "missing_package": (["import not_installed", soft_after("not_installed.f()")], "No module named"),
    "wants_a_gpu": ([soft("raise RuntimeError('Found no NVIDIA driver on your system')")], "asks for a GPU"),
    "library_directly": ([soft("import dglab.bomf", "return dglab.bomf.soft_threshold(codes, threshold)")], "library"),
    "library_imported": (["from dglab.bomf import soft_threshold"], "library"),
    "library_by_helper": (
        [
            "from dglab.bomf import soft_threshold as s\nhelper = lambda *x: s(*x)",
            soft("return helper(codes, threshold)"),
        ],
        "library",
    ),
    "the_checks_solution": (
        ["from dglab.course.exercises import EXERCISES", "soft_threshold = EXERCISES['soft_threshold'].solution"],
        "library",
    ),
}


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    files = {f"{name}.ipynb": cells for name, cells in HONEST.items()}
    files |= {f"{name}.ipynb": [*cells, SAFE_C] for name, (cells, _) in FAULTY.items()}
    files |= {
        "builds_on_its_own.ipynb": [SOFT, ISTA],
        "builds_on_a_mistake.ipynb": [soft("return codes"), ISTA],
        "builds_on_the_library.ipynb": ["from dglab.bomf import soft_threshold", ISTA],
        "both_wrong.ipynb": [soft("return codes"), ISTA.replace("penalty / c)", "penalty)")],
        "stays_behind.ipynb": [SOFT, ISTA.replace("patches.new_zeros", "torch.zeros")],
        "namesake.ipynb": ["def accuracy(model): pass", SOFT, "dglab.check(soft_threshold)"],
    }
    slow = {name: files.pop(name) for name in ("endless.ipynb", "needs_an_endless_loop.ipynb", "slow_import.ipynb")}
    return graded(tmp_path_factory, files, seconds=30, megabytes=300) | graded(tmp_path_factory, slow, seconds=2)


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_answer_keeps_its_credit(name, rows):
    row = rows[f"{name}.ipynb"]
    assert (row["soft_threshold"], row["score"]) == ("1", "1"), row["page"]


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_costs_one_answer_and_is_explained(name, rows):
    row = rows[f"{name}.ipynb"]
    assert (row["soft_threshold"], row["safe_c"], row["score"]) == ("0", "1", "1")
    assert FAULTY[name][1] in row["page"]
    assert len(row["page"]) < 5000


def test_the_notes_hold_what_an_instructor_should_look_into(rows):
    assert "not_installed" in rows["missing_package.ipynb"]["notes"]
    assert "dglab.bomf.addressing.soft_threshold" in rows["library_by_helper.ipynb"]["notes"]
    assert "asks for a GPU" in rows["wants_a_gpu.ipynb"]["notes"]
    assert "for for" in rows["syntax_error_elsewhere.ipynb"]["notes"]
    assert rows["copied_and_spoilt.ipynb"]["notes"] == ""


def test_a_mistake_is_paid_for_once(rows):
    names = ["builds_on_its_own", "builds_on_a_mistake", "builds_on_the_library", "both_wrong"]
    points = [rows[f"{name}.ipynb"]["soft_threshold"] + rows[f"{name}.ipynb"]["ista"] for name in names]
    assert points == ["11", "01", "01", "00"]
    assert "given a correct soft_threshold" in rows["builds_on_a_mistake.ipynb"]["page"]
    assert "threshold is not divided by c" in rows["both_wrong.ipynb"]["page"]


def test_an_answer_that_would_fail_on_a_gpu_earns_nothing(rows):
    row = rows["stays_behind.ipynb"]
    assert (row["soft_threshold"], row["ista"]) == ("1", "0")
    assert "<code>codes</code> stays on the CPU" in row["page"]


def test_a_helper_named_like_another_lessons_exercise_adds_no_lesson(rows):
    assert rows["namesake.ipynb"]["lesson"] == "03_ista_addressing"


@pytest.mark.slow
@pytest.mark.parametrize("lesson", lessons())
def test_leaving_any_one_exercise_blank_costs_one_point(lesson, tmp_path, monkeypatch):
    marks = {}

    class InThisProcess:
        """The grader's own worker. It is quicker here, where the same code needs to be judged only once."""

        def __init__(self, submission, limits):
            self.worker, self.submission = Worker(), submission

        def start(self):
            return self.worker.read(self.submission)

        def ask(self, method, name, *arguments, seconds=None):
            if method == "plan":
                return self.worker.plan(name, *arguments)
            places, given, _ = arguments
            key = name, *given, *(ast.dump(self.worker.notebook.statements[place].node) for place in places)
            if key not in marks:
                marks[key] = self.worker.mark(name, *arguments)
            return marks[key]

        def close(self):
            pass

    monkeypatch.setattr(marking, "Process", InThisProcess)
    blank, solved = make_notebook(lesson, False), make_notebook(lesson, True)
    places = [place for place, cell in enumerate(blank.cells) if "raise NotImplementedError" in cell.source]
    for name, place in zip(marking.syllabus()[lesson], places, strict=True):
        cells = [*solved.cells[:place], blank.cells[place], *solved.cells[place + 1 :]]
        path = tmp_path / f"{name}.ipynb"
        path.write_text(json.dumps({"cells": cells}))
        result = marking._mark_notebook(Submission(path.name, path), None, FIRST_SEED)
        assert {name: mark.status for name, mark in result.marks.items() if not mark.points} == {name: "blank"}
