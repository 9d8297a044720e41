"""Getting started: the hosted notebooks' first cell, `dglab start`, and `dglab doctor` on broken set-ups."""

import errno
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from importlib.util import find_spec
from pathlib import Path

import nbformat
import pytest

from dglab.course import doctor, start
from dglab.course.build import SET_UP, make_notebook

STAND_IN = """
[build-system]
requires = []
build-backend = "hatchling.build"

[project]
name = "dglab"
version = "0.0.1"
"""


@pytest.fixture
def project(tmp_path):
    """A tiny project of dglab's name."""
    folder = tmp_path / "project"
    (folder / "dglab").mkdir(parents=True)
    (folder / "dglab/__init__.py").write_text("NAME = 'the stand-in'\n")
    (folder / "pyproject.toml").write_text(STAND_IN)
    return folder


@pytest.fixture
def run_cell(tmp_path):
    """Run a cell and import dglab, in a new Python that has no package index, and only copies of pip and hatchling."""
    folder = tmp_path / "hosted"
    venv.create(folder)
    paths = sysconfig.get_paths("venv", vars={"base": folder, "platbase": folder})
    for name in ("pip", "hatchling", "packaging", "pathspec", "pluggy", "tomlkit", "trove_classifiers"):
        if module := find_spec(name):
            shutil.copytree(Path(module.origin).parent, Path(paths["purelib"], name))
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}

    def run_cell(cell):
        program = [Path(paths["scripts"], "python"), "-c", f"{cell}\nimport dglab\nprint(dglab.NAME)"]
        result = subprocess.run(program, env=environment, capture_output=True, text=True)
        return result.stdout + result.stderr

    return run_cell


def test_the_cell_asks_for_a_wheel_then_installs_it_then_does_nothing(run_cell, project):
    assert "Upload its .whl file, or fill in GIT_ADDRESS" in run_cell(SET_UP)
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path.cwd()], cwd=project, check=True
    )
    assert run_cell(SET_UP).startswith("the stand-in")
    next(Path().glob("*.whl")).unlink()
    assert run_cell(SET_UP) == "the stand-in\n"


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_cell_installs_from_a_git_address(run_cell, project):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        subprocess.run([*git, *arguments], cwd=project, check=True)
    cell = SET_UP.replace('GIT_ADDRESS = ""', f'GIT_ADDRESS = "{project.as_uri()}"')
    assert run_cell(cell).startswith("the stand-in")


def test_start_keeps_edited_and_emptied_lessons_and_restores_deleted_ones(capsys):
    edited, emptied, deleted, *_ = start.start("my lessons é", solutions=True, launch=False)
    original = deleted.read_bytes()
    edited.write_text("my work"), emptied.write_text(""), deleted.unlink(), capsys.readouterr()
    start.start("my lessons é", solutions=True, launch=False)
    assert (edited.read_text(), emptied.read_text(), deleted.read_bytes()) == ("my work", "", original)
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ["Kept", "Kept", "Wrote"]


def test_a_students_copy_shows_its_diagrams_and_no_answer():
    paths = start.start(launch=False)
    visible = {}
    for path in paths:
        cells = nbformat.read(path, 4).cells
        nbformat.validate(nbformat.read(path, 4))
        code = [cell for cell in cells if cell.cell_type == "code"]
        assert [bool(cell.outputs) for cell in code] == ["diagrams." in cell.source for cell in code], path
        text = "\n".join(cell.source for cell in cells)
        source = "\n".join(cell.source for cell in make_notebook(path.stem, solved=False).cells)
        assert set(source.splitlines()) <= set(text.splitlines()), "some text is lost"
        visible[path.stem[:2]] = re.sub(r"<details>.*?</details>", "", text, flags=re.DOTALL)
        assert visible[path.stem[:2]].count("**Predict") == source.count("**Predict")
    answers = {
        "01": "points lower on every target",
        "03": "The error grows more than",
        "04": "is better under noise",
        "09": "ERM scores about 90%",
    }
    for lesson, answer in answers.items():
        assert answer in next(path for path in paths if path.stem[:2] == lesson).read_text("utf-8")
        assert answer not in visible[lesson]


def test_jupyter_labs_terminals_find_the_dglab_command(monkeypatch):
    monkeypatch.setenv("PATH", "nowhere")
    found = "import shutil; open('found', 'w').write(str(shutil.which('dglab')))"
    monkeypatch.setattr(start, "jupyter_command", lambda folder: [sys.executable, "-c", found])
    start.start()
    assert Path(Path("found").read_text()).parent == Path(sysconfig.get_path("scripts"))


@pytest.fixture
def diagnose(monkeypatch, capsys, tmp_path):
    """Run one of the doctor's checks, and return what it printed."""
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    monkeypatch.setenv("JUPYTER_CONFIG_PATH", str(tmp_path / "jupyter"))
    checks = doctor.CHECKS

    def diagnose(name):
        monkeypatch.setattr(doctor, "CHECKS", {name: checks[name]})
        healthy, printed = doctor.doctor(), capsys.readouterr().out
        assert printed.startswith("ok" if healthy else "FAILED")
        return printed

    return diagnose


def write_json(path, content):
    Path(path).parent.mkdir(parents=True)
    Path(path).write_text(json.dumps(content))


def test_a_missing_package_is_the_only_complaint(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert not doctor.doctor()
    assert capsys.readouterr().out.count("FAILED") == 1


def test_a_kernel_of_another_python_is_found(diagnose, tmp_path):
    write_json("jupyter/kernels/python3/kernel.json", {"argv": [str(tmp_path / "old/python")], "display_name": "Old"})
    assert f"the kernel in {tmp_path / 'jupyter/kernels/python3'} runs" in diagnose("Jupyter")


def test_a_disabled_or_missing_extension_is_found(diagnose, monkeypatch):
    assert diagnose("widgets").startswith("ok")
    write_json("jupyter/labconfig/page_config.json", {"disabledExtensions": {"anywidget": True}})
    assert "anywidget is disabled" in diagnose("widgets")
    monkeypatch.setattr("jupyter_core.paths.jupyter_path", lambda *_: [])
    assert "lacks the extension @jupyter-widgets/jupyterlab-manager" in diagnose("widgets")


def test_a_read_only_folder_and_a_full_disk_are_found(diagnose, monkeypatch):
    def refuse(dir):  # file modes won't do: they bind neither root nor Windows
        raise OSError(errno.EROFS, "Read-only file system", str(dir))

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    assert f"Read-only file system: {str(Path.cwd())!r}" in diagnose("this folder")
    usage = shutil.disk_usage(".")._replace(free=3_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "only 3 MB are free" in diagnose("disk space")


def test_a_file_that_hides_a_library_is_found(diagnose):
    Path("my_answers.py").touch(), Path("random.py").touch()
    assert "your random.py instead" in diagnose("file names")


@pytest.mark.parametrize("scale", ["0,5", "0", "fast"])
def test_a_bad_scale_is_found(diagnose, monkeypatch, scale):
    monkeypatch.setenv("DGLAB_SCALE", scale)
    assert f"must be a positive number, such as 10 or 0.5, got {scale!r}" in diagnose("DGLAB_SCALE")


def test_a_wrong_data_folder_is_found(diagnose, monkeypatch):
    Path("data/mnist").mkdir(parents=True), Path("data.zip").touch()
    for wrong in ("dta", "data/mnist", "data.zip"):
        monkeypatch.setenv("DGLAB_DATA", wrong)
        assert doctor.FIND_DATA in diagnose("DGLAB_DATA")
    monkeypatch.setenv("DGLAB_DATA", "data")
    assert diagnose("DGLAB_DATA") == "ok      DGLAB_DATA: data holds mnist\n"
