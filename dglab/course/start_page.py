"""The two reports on the start page: a learner's progress, and their set-up."""

from pathlib import Path

from dglab.plots import Figure
from dglab.plots.theme import PALE, SECOND, themed

from .build import START_HERE, lessons, title_and_question
from .doctor import doctor
from .grading.gradebook import mark_own_notebooks
from .grading.marking import syllabus
from .start import students_copy


@themed
def my_progress(folder: str | Path = ".") -> Figure:
    """Draw a square for each exercise of the course. It is filled if a saved notebook in `folder` passes it."""
    folder = Path(folder).expanduser().resolve()
    results = mark_own_notebooks(folder) if _has_work(folder) else []  # marking takes some seconds to start
    passed = {name for result in results for name, mark in result.marks.items() if mark.points}
    exercises = {title_and_question(lesson)[0]: syllabus()[lesson] for lesson in lessons()}
    names = [name for of_lesson in exercises.values() for name in of_lesson]
    title = f"You have passed {len(passed.intersection(names))} of {len(names)} exercises"

    height = 0.3 * len(exercises)
    longest = max(map(len, exercises.values()))
    figure = Figure(f"{title}. Each lesson has a square for each exercise, filled if it passes.", height + 0.55)
    axes = figure.panel(3.7, 0.45, 0.32 * longest, height, title)
    axes.set(xlim=(-0.5, longest - 0.5), ylim=(len(exercises) - 0.5, -0.5))
    axes.set_axis_off()
    figure.numbers = []
    for row, (lesson, of_lesson) in enumerate(exercises.items()):
        n_passed = len(passed.intersection(of_lesson))
        fills = [SECOND if name in passed else "white" for name in of_lesson]
        axes.scatter(range(len(fills)), [row] * len(fills), s=220, marker="s", c=fills, edgecolors=PALE)
        axes.text(-11, row, lesson, va="center")
        axes.text(longest, row, f"{n_passed} of {len(of_lesson)}", va="center")
        figure.numbers.append({"lesson": lesson, "passed": n_passed, "exercises": len(of_lesson)})
    return figure


def _has_work(folder: Path) -> bool:
    """Say whether any notebook in `folder`, apart from the start page, differs from a fresh copy of a lesson."""
    paths = [path for path in folder.glob("*.ipynb") if path.is_file() and path.stem != START_HERE]
    return any(path.stem not in lessons() or path.read_bytes() != students_copy(path.stem) for path in paths)


def check_set_up() -> None:
    """Run the checks of `dglab doctor`, and print how to mend any that fail."""
    is_ready = doctor(brief=True)
    print("You are ready to start." if is_ready else "Mend what FAILED, and then run this cell again.")
