"""Each lesson's time and peak memory, and each explorer's redraw as its controls go to their ends.

python benchmarks/lesson_speed.py [--device cuda] [--threads N] [LESSON ...]
"""

import json
import os
import statistics
import time

import nbformat
from timing import ms, parse_options, print_table, watch_memory

from dglab.course.build import execute, lessons, make_notebook

PROLOGUE = """
from dglab.explorers import Explorer
made, original_init = [], Explorer.__init__
Explorer.__init__ = lambda self, *a, **k: (made.append(self), original_init(self, *a, **k))[1]
"""
EPILOGUE = """
import json, time
started, redraws = time.perf_counter(), {}
for explorer in made:
    times, last = redraws.setdefault(explorer.draw.__qualname__.split(".")[0], []), time.perf_counter()
    for _ in explorer.sweep():
        assert explorer.error is None, explorer.error
        times.append(time.perf_counter() - last)
        last = time.perf_counter()
print(json.dumps([time.perf_counter() - started, redraws]))
"""


def main() -> None:
    options = parse_options(__doc__, lessons())
    os.environ["OMP_NUM_THREADS"] = str(options.threads)
    os.environ["DGLAB_DEVICE"] = str(options.device)
    lesson_rows, explorer_rows = [], []
    for lesson in options.names:
        notebook = make_notebook(lesson, solved=False)
        notebook.cells = [nbformat.v4.new_code_cell(PROLOGUE), *notebook.cells, nbformat.v4.new_code_cell(EPILOGUE)]
        start = time.perf_counter()
        with watch_memory(children=True) as samples:
            execute(notebook)
        sweeping, redraws = json.loads(notebook.cells[-1].outputs[-1].text)
        lesson_rows.append([lesson, f"{time.perf_counter() - start - sweeping:.0f} s", f"{max(samples) / 1e9:.1f} GB"])
        explorer_rows += [[lesson[:2], f"`{n}`", ms(statistics.median(t)), ms(max(t))] for n, t in redraws.items()]
    print_table("Lessons", ["Lesson", "Run All", "Peak memory"], lesson_rows)
    print_table("Explorers", ["Lesson", "Explorer", "Median redraw", "Slowest"], explorer_rows)


if __name__ == "__main__":
    main()
