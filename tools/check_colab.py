"""Try dglab on Colab's package versions, in a throw-away environment: `python tools/check_colab.py`.

It installs those versions, then dglab, and fails if that changed any of them. Then it runs the explorers' tests and
one lesson there. To spare a download of gigabytes, pip sees only the version numbers of Colab's torch and
torchvision, and the tests borrow the torch of the Python that runs this script.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]
BORROWED = {"torch": "2.11.0", "torchvision": "0.26.0"}
INSTALLED = {
    "anywidget": "0.9.21",
    "ipython": "7.34.0",
    "ipywidgets": "7.7.1",
    "matplotlib": "3.10.0",
    "numba": "0.61.2",
    "numpy": "2.1.3",
    "pandas": "2.2.3",
    "pillow": "11.3.0",
    "scikit-learn": "1.6.1",
    "seaborn": "0.13.2",
}
LESSON = (
    "tests/course/test_lessons.py::test_the_lesson_runs_offline_solved_on_a_device_and_blank_on_the_cpu"
    "[01_domain_shift]"
)


def declare(name: str, version: str, packages: Path) -> Path:
    """Make pip believe that a package is installed."""
    record = packages / f"{name}-{version}.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n", encoding="utf-8")
    return record


def check(folder: Path) -> None:
    venv.create(folder, with_pip=True)
    paths = sysconfig.get_paths("venv", vars={"base": folder, "platbase": folder})
    python, packages = Path(paths["scripts"], "python"), Path(paths["purelib"])
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def install(*requirements: str | Path) -> dict[str, str]:
        """Returns the version of every package afterwards."""
        pip = [python, "-m", "pip"]
        subprocess.run([*pip, "install", "--quiet", "--no-compile", *requirements], env=environment, check=True)
        listed = json.loads(subprocess.check_output([*pip, "list", "--format=json"], env=environment))
        return {package["name"].lower(): package["version"] for package in listed}

    records = [declare(name, version, packages) for name, version in BORROWED.items()]
    before = install(*(f"{name}=={version}" for name, version in INSTALLED.items()), "pytest", "hypothesis")
    after = install(ROOT)
    if changed := [f"{name} {old} to {after.get(name)}" for name, old in before.items() if after.get(name) != old]:
        sys.exit(f"Installing dglab changed {', '.join(changed)}.")
    print(f"Installing dglab added {len(after) - len(before)} packages, and changed none of {len(before)}.", flush=True)

    for record in records:
        shutil.rmtree(record)
    (packages / "borrowed.pth").write_text(sysconfig.get_path("platlib"), encoding="utf-8")  # searched last
    tests = subprocess.run([python, "-m", "pytest", "-m", "", "tests/explorers", LESSON], cwd=ROOT, env=environment)
    sys.exit(tests.returncode)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        check(Path(temporary))
