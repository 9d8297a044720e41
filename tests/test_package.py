import ast
import os
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from dglab.course.build import lessons

ROOT = Path(__file__).parents[1]
LAYERS = [
    "cli",
    "course",
    "reports",
    "explorers",
    "plots",
    "experiments",
    "models",
    "bovw",
    "bomf",
    "dsfg",
    "data",
    "files",
    "errors",
    "paths",
]


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module and node.module.startswith("dglab"):
            yield from [node.module.split(".")[1]] if "." in node.module else [alias.name for alias in node.names]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    paths = [*ROOT.glob(f"dglab/{layer}.py"), *ROOT.glob(f"dglab/{layer}/**/*.py")]
    allowed = [] if layer in ("bomf", "dsfg") else LAYERS[LAYERS.index(layer) :]
    assert paths
    assert {name for path in paths for name in imported_layers(path)} <= set(allowed)


def test_the_wheel_works_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT], check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall("site")
    program = """
import dglab, dglab.paths
from dglab.course.start import start
assert "site" in dglab.paths.DATA.parts and "_bundle" in dglab.paths.DATA.parts
assert dglab.evaluate("erm", dglab.load_domains(only=["mnist"]))["mnist"]["accuracy"] > 0.97
start("lessons", launch=False), start("lessons", solutions=True, launch=False)
"""
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}, check=True)
    assert len(list(Path("lessons").glob("*.ipynb"))) == 2 * len(lessons())


def test_the_conda_environment_lists_every_dependency():
    renamed = {"torch": "pytorch", "opencv-python-headless": "py-opencv", "matplotlib": "matplotlib-base"}
    lines = (ROOT / "environment.yml").read_text().split()
    for requirement in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]:
        name, bound = requirement.split(">=")
        assert f"{renamed.get(name, name)}>={bound}" in lines
