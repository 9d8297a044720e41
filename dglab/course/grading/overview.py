"""`dglab progress`: which exercises pass in a learner's saved notebooks."""

from pathlib import Path

from dglab.errors import DglabError

from .marking import mark_all, syllabus
from .process import Limits
from .submissions import Submission

WORDS = {"passed": "passed", "blank": "to do", "wrong": "not yet", "borrowed": "calls dglab", "stopped": "stopped"}


def progress(folder: str | Path | None = None) -> str:
    """A report on the notebooks in `folder`, apart from the solved copies. The inputs are those of `dglab.check`.

    The default is `lessons` if there is such a folder, and otherwise the current one, as in JupyterLab's terminal.
    """
    folder = Path(folder or ("lessons" if Path("lessons").is_dir() else ".")).expanduser().resolve()
    paths = [path for path in sorted(folder.glob("[!.]*.ipynb")) if not path.stem.endswith("_solved")]
    if not paths:
        raise DglabError(f"{folder} holds no notebooks of yours. Name the folder that `dglab start` made.")
    results = mark_all([Submission(path.name, path) for path in paths], Limits(), first_seed=0)
    lines = []
    for result in results:
        lines.append(f"{result.file}: {result.score} of {len(result.marks)}" if result.marks else f"{result.file}:")
        lines += [f"  {WORDS[mark.status]:<13}{name}" for name, mark in result.marks.items()]
        lines += [f"  {note}" for note in result.notes]
    passed = {name for result in results for name, mark in result.marks.items() if mark.points}
    total = sum(map(len, syllabus().values()))
    return "\n".join([*lines, f"You have passed {len(passed)} of the course's {total} exercises, as last saved."])
