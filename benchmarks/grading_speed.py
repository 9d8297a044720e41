"""The time that `dglab grade` takes for a class of 60, from the command's start to its end.

python benchmarks/grading_speed.py

The lessons take turns. Of every ten notebooks, one is blank, one has an answer that never ends, and eight are solved.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat
import pandas as pd
from timing import parse_options, print_table

from dglab.course.build import lessons, make_notebook
from dglab.course.grading.marking import syllabus

N_STUDENTS = 60


def write_class(folder: Path) -> list[int]:
    """Write the submissions, and return the scores that they deserve."""
    scores = []
    for student in range(N_STUDENTS):
        lesson, blank, endless = lessons()[student % len(lessons())], student % 10 == 0, student % 10 == 1
        notebook, exercises = make_notebook(lesson, solved=not blank), syllabus()[lesson]
        if endless:
            notebook.cells.append(nbformat.v4.new_code_cell(f"def {exercises[-1]}(*_):\n    while True: pass"))
        nbformat.write(notebook, folder / f"student_{student:02}.ipynb")
        scores.append(0 if blank else len(exercises) - endless)
    return scores


def main() -> None:
    parse_options(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        scores, out = write_class(Path(folder)), Path(folder, "grades.csv")
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "dglab", "grade", folder, "--out", out], check=True)
        seconds = time.perf_counter() - start
        assert list(pd.read_csv(out)["score"]) == scores
    print_table("Grading", ["Notebooks", "Time"], [[str(N_STUDENTS), f"{seconds:.0f} s"]])


if __name__ == "__main__":
    main()
