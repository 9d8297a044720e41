"""Find the notebooks in a folder or a zip. Nothing is unpacked to disk."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import IO

from dglab._utils.errors import DglabError

MAX_MEGABYTES = 100
MAX_ZIP_DEPTH = 2  # a student's zip, inside the zip of the class
NOTEBOOK_ENDINGS = (".ipynb", ".ipynb.json", ".ipynb.txt")  # some browsers add an ending to a download
LITTER = {"__MACOSX", "Thumbs.db", "desktop.ini"}


@dataclass(frozen=True)
class Submission:
    name: str  # its path from the top of the folder or zip
    path: Path  # the file on disk
    members: tuple[int, ...] = ()  # its place in that zip, and in a zip within. Names in a zip can repeat.
    problem: str = ""  # why it can't be read, if that is known already

    @property
    def needs_a_row(self) -> bool:
        return bool(self.problem) or self.name.lower().endswith(NOTEBOOK_ENDINGS)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            file: IO[bytes] = stack.enter_context(self.path.open("rb"))
            for place in self.members:
                archive = stack.enter_context(zipfile.ZipFile(file))
                file = stack.enter_context(archive.open(archive.infolist()[place]))
            yield file

    def read(self) -> bytes:
        with self.open() as file:
            content = file.read(MAX_MEGABYTES * 10**6 + 1)
        if len(content) > MAX_MEGABYTES * 10**6:
            raise DglabError(f"The file is larger than {MAX_MEGABYTES} MB. Clear its outputs, and save it again.")
        return content


def find_submissions(source: Path) -> tuple[list[Submission], list[str]]:
    """Return the notebooks in `source`, sorted by name, and the names of its other files."""
    if source.is_dir():
        names = {path.relative_to(source).as_posix(): path for path in source.rglob("*") if not path.is_dir()}
        top = [Submission(name, path) for name, path in names.items() if not _is_litter(name)]
        files = [file for submission in top for file in _unpacked(submission)]
    elif not source.exists():
        raise DglabError(f"{source} does not exist. Name a folder or a zip of notebooks.")
    elif source.name.lower().endswith(NOTEBOOK_ENDINGS):
        files = [Submission(source.name, source)]
    else:
        files = _inside(Submission("", source))
    files.sort(key=lambda file: file.name)
    notebooks = [file for file in files if file.needs_a_row]
    if not notebooks:
        raise DglabError(f"{source} holds no notebooks (.ipynb files).")
    return notebooks, [file.name for file in files if file not in notebooks]


def _is_litter(name: str) -> bool:
    """Say whether a path is hidden, such as .ipynb_checkpoints, or was left behind by a file manager."""
    parts = PureWindowsPath(name).parts
    return any(part in LITTER or (part.startswith(".") and part not in ("..", ".ipynb")) for part in parts)


def _unpacked(file: Submission) -> list[Submission]:
    """Return the file itself or, if it is a zip, the files in it.

    A bad zip is returned with its problem, so that the rest of the class is still graded.
    """
    if not file.name.lower().endswith(".zip") or len(file.members) == MAX_ZIP_DEPTH:
        return [file]
    try:
        files = _inside(file)
    except DglabError as error:
        return [replace(file, problem=str(error))]
    return files if any(each.needs_a_row for each in files) else [replace(file, problem="The zip holds no notebook.")]


def _inside(archive: Submission) -> list[Submission]:
    label = archive.name or archive.path
    try:
        with archive.open() as file, zipfile.ZipFile(file) as opened:
            names = [info.filename.replace("\\", "/") for info in opened.infolist()]
    except Exception as error:  # damage, a password or an unknown compression each raise their own kind
        raise DglabError(f"{label} can't be read as a zip ({error}).") from error
    prefix = f"{archive.name}/" if archive.name else ""
    return [
        file
        for place, name in enumerate(names)
        if not name.endswith("/") and not _is_litter(name)
        for file in _unpacked(Submission(prefix + name, archive.path, (*archive.members, place)))
    ]
