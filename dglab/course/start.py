"""Hand out the lessons, and open them."""

import os
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

import nbformat

from dglab._utils.errors import DglabError
from dglab._utils.files import NOTEBOOKS

from .build import make_notebook, notebooks


def start(folder: str | Path = "lessons", solutions: bool = False, launch: bool = True) -> list[Path]:
    """Copy the lessons, or their solved copies, to `folder`, and open the start page. No file is ever replaced."""
    folder = Path(folder).expanduser()
    if folder.is_file():
        raise DglabError(f"{folder} is a file. Name a folder for the lessons.")
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for lesson in notebooks():
        if solutions:
            path = folder / f"{lesson}_solved.ipynb"
            content = nbformat.writes(make_notebook(lesson, True)).encode()
        else:
            path = folder / f"{lesson}.ipynb"
            content = (NOTEBOOKS / f"{lesson}.ipynb").read_bytes()
        _hand_out(path, content)
        paths.append(path)
    if launch:
        start_page = f"--LabApp.default_url=/lab/tree/{paths[0].name}"
        _wait_for(subprocess.Popen([*jupyter_command(folder), start_page], env=with_our_commands()))
    return paths


def _hand_out(path: Path, content: bytes) -> None:
    try:
        with path.open("xb") as file:  # "x" opens only a file that is not there yet
            file.write(content)
        print(f"Wrote {path}")
    except FileExistsError:
        if path.read_bytes() != content:
            print(f"Kept your {path}. For a fresh copy, rename it and run this again.")


def jupyter_command(folder: Path) -> list[str]:
    """Return the command that starts JupyterLab, on this machine only and with its token on.

    The command allows root, since in a container the user is often root.
    """
    return [sys.executable, "-m", "jupyterlab", "--allow-root", f"--ServerApp.root_dir={folder.absolute()}"]


def with_our_commands() -> dict[str, str]:
    """Return an environment in which JupyterLab's terminals find `dglab`, even if its venv was not activated."""
    return os.environ | {"PATH": os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])}


def _wait_for(server: subprocess.Popen[bytes]) -> None:
    while server.returncode is None:
        with suppress(KeyboardInterrupt):  # the server gets Ctrl-C too, and asks whether to stop
            server.wait()
    if server.returncode > 0:
        raise DglabError("JupyterLab stopped with an error; its message is above. `dglab doctor` may say more.")
