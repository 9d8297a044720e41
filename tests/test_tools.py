import runpy
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from dglab.sweeps import STUDIES

TOOLS = Path(__file__).parents[1] / "tools"


@pytest.fixture
def gpu_tool():
    return SimpleNamespace(**runpy.run_path(TOOLS / "gpu.py"))


def test_the_gpu_command_stops_at_its_budget_and_goes_on_from_there(gpu_tool, tmp_path, request):
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # as in a job that a script starts with &
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    records, saved = tmp_path / "records", tmp_path / "saved"
    slow = f"""
import pathlib, time
saved = pathlib.Path({str(saved)!r})
try:
    time.sleep(0 if saved.exists() else 600)
except KeyboardInterrupt:
    saved.touch()
"""
    programs = {"first": "import time; print(time.time())", "bad": "exit(1)", "slow": slow, "last": "print('done')"}
    todo = [gpu_tool.Task(name, ["-c", program]) for name, program in programs.items()]
    assert gpu_tool.work_down(todo, (gpu_tool.GRACE + 4) / 60, records) == ["bad"]
    assert saved.exists()
    assert [path.name for path in records.iterdir()] == ["first.txt"]
    between = time.time()
    assert gpu_tool.work_down(todo, 5, records) == ["bad"]
    assert sorted(path.stem for path in records.iterdir()) == ["first", "last", "slow"]
    assert float((records / "first.txt").read_text()) < between


def test_the_gpu_command_names_files_and_studies_that_exist(gpu_tool):
    paths = [word for task in gpu_tool.tasks("cuda", 2) for word in task.arguments if "/" in word]
    assert len(paths) > 20
    assert [path for path in paths if not (TOOLS.parent / path).exists()] == []
    assert {name for _, names in gpu_tool.STUDIES for name in names.split()} <= set(STUDIES)
