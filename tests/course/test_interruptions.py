"""Stopping a cell. tests/browser presses the real button."""

import subprocess
import sys

import pytest

PROGRAM = """
from IPython.core.interactiveshell import InteractiveShell
import dglab
from dglab._utils.errors import Stopped

shell = InteractiveShell.instance(colors="nocolor")
shell.user_ns.update(dglab=dglab, Stopped=Stopped)
shell.run_cell("def train():\\n    raise KeyboardInterrupt\\ndef accuracy(*_):\\n    raise NotImplementedError")
for cell in ("import dglab.course.checking; train()", "dglab.check(accuracy);", "train()", "raise Stopped('Saved.')"):
    print(shell.run_cell(cell).success, end="@@")
"""


@pytest.mark.slow
def test_only_a_notebook_with_exercises_gets_one_line(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    before, _, after, saved, _ = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).split("@@")
    assert "Traceback" in before
    line, has_succeeded = after.splitlines()
    assert line.startswith("Stopped: You stopped this cell. It was in `train`, at line 2") and has_succeeded == "False"
    assert saved == "Stopped: Saved.\nFalse"
