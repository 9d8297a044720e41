"""Use a GPU for as long as you have one: the tests, each lesson, the benchmarks, then the studies at paper scale.

    python tools/gpu.py --minutes 30 [--workers 6] [--only NAME ...]

When the time is up, the task under way saves its work. The same command goes on from there. All that should be
committed is written into the working tree, and with `--carry FILE.tar.gz` is packed too. A finished task's record is
what marks it as finished, so the list resumes on another machine as well.
"""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil
import torch

from dglab._kernels.verdicts import source_hash
from dglab.experiments import pick_device
from dglab.sweeps.shipped import RESULTS

ROOT = Path(__file__).parents[1]
LOGS = Path("runs", "gpu")
GRACE = 20  # seconds, of the budget, in which a stopped task may save

KERNEL_TESTS = ["tests/bomf/test_triton.py", "tests/experiments/test_graphs.py"]
OTHER_TESTS = ["tests/bomf/test_layer.py", "tests/dsfg", "tests/experiments/test_methods.py"]
# The most informative first. A study's runs are trained side by side, each in a process of its own.
STUDIES = [
    ("paper", "metacnn_full"),
    ("reduced", "dsfg_full"),
    ("reduced", "digits_controls metacnn_table2 dsfg_table3 metacnn_table4 dsfg_table1"),
    ("reduced", "dsfg_table4 strokes"),
    *(("paper", name) for name in ("metacnn_exact", "readings", "metacnn_table5", "metacnn_table6", "dsfg_table1")),
    *(("paper", name) for name in ("metacnn_table4", "dsfg_table3", "dsfg_table2", "metacnn_table3")),
]


class Task(NamedTuple):
    name: str
    arguments: list[str]  # of Python
    recorded: bool = True  # whether what it prints is its record. Studies keep records of their own.


def tasks(device: str, workers: int) -> list[Task]:
    on_device, pytest = ["--device", device], ["-m", "pytest", "-q", "-rN", "-m", ""]
    studies = ["tools/studies.py", *on_device, "--workers", str(workers), "--scale"]
    lessons = sorted(path.stem for path in ROOT.glob("notebooks/src/*.py") if path.stem != "00_start_here")
    return [
        Task("kernel", [*pytest, *on_device, *KERNEL_TESTS, "-k", "not compiles"]),
        Task("doctor", ["-m", "dglab", "doctor"]),
        Task("tests", [*pytest, *on_device, *OTHER_TESTS]),
        *(Task(lesson, ["benchmarks/lesson_speed.py", *on_device, lesson]) for lesson in lessons),
        *(Task(name, [f"benchmarks/{name}.py", *on_device]) for name in ("gpu_speed", "step_speed")),
        *(Task(f"{names.split()[0]}_{scale}", [*studies, scale, *names.split()], False) for scale, names in STUDIES),
    ]


def run(task: Task, seconds: float, log: Path) -> bool | None:
    """Whether it succeeded, or None if the time ran out."""
    with log.open("wb") as output, log.with_suffix(".errors").open("wb") as errors:
        command = [sys.executable, *task.arguments]
        process = subprocess.Popen(
            command,
            cwd=ROOT,
            stdout=output,
            stderr=errors,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores Ctrl-C
        )
    try:
        return process.wait(seconds) == 0
    except subprocess.TimeoutExpired:
        return None
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGINT)  # as Ctrl-C does: runs save, and studies record those that finished
            try:
                process.wait(GRACE)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)


def work_down(todo: list[Task], minutes: float, records: Path) -> list[str]:
    """Return the names of the tasks that failed."""
    deadline, failed = time.monotonic() + 60 * minutes - GRACE, []
    for folder in (records, LOGS):
        folder.mkdir(parents=True, exist_ok=True)
    for task in todo:
        record, log = records / f"{task.name}.txt", LOGS / f"{task.name}.txt"
        if record.exists():
            continue
        print(f"{task.name}...", flush=True)
        succeeded = run(task, left, log) if (left := deadline - time.monotonic()) > 0 else None
        if succeeded is None:
            print(f"The time is up. The same command goes on with {task.name}.")
            break
        if not succeeded:
            failed.append(task.name)
            print(f"{task.name} failed: see {log} and {log.with_suffix('.errors')}.")
            continue
        if task.recorded:
            shutil.copy(log, record)
    return failed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--device", default="cuda", type=pick_device)
    parser.add_argument("--workers", type=int, default=6, help="trainings that share the GPU")
    parser.add_argument("--only", nargs="+", metavar="NAME", choices=[task.name for task in tasks("", 1)])
    parser.add_argument("--carry", type=Path, help="a .tar.gz file that gets the records and the logs")
    options = parser.parse_args()
    name = torch.cuda.get_device_name(options.device) if options.device.type == "cuda" else "cpu"
    records = ROOT / "benchmarks" / "records" / re.sub(r"\W+", "_", f"{name} {source_hash()}".lower())
    todo = [task for task in tasks(str(options.device), options.workers) if task.name in (options.only or [task.name])]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's way to say that the time is up
    minutes_gone = (time.time() - psutil.Process().create_time()) / 60
    try:
        failed = work_down(todo, options.minutes - minutes_gone, records)
    finally:
        if options.carry:
            with tarfile.open(options.carry, "w:gz") as archive:
                archive.add(LOGS)
                for path in filter(Path.exists, (records, RESULTS)):
                    archive.add(path, path.relative_to(ROOT))
    sys.exit(f"Failed: {', '.join(failed)}." if failed else 0)
