"""Store what the second release offered. Run it in this folder, with dglab at commit 67a2a23."""

import json
import runpy
import signal
from dataclasses import asdict
from pathlib import Path
from pkgutil import resolve_name

import nbformat
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

import dglab
from dglab.course.build import lessons, make_notebook
from dglab.experiments import RECIPES

FIRST = runpy.run_path(Path(__file__).parents[1] / "make.py")

if __name__ == "__main__":
    Path("notebooks").mkdir(exist_ok=True)
    for lesson in lessons():
        notebook = make_notebook(lesson, solved=True)
        notebook.cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
        nbformat.write(notebook, Path("notebooks", f"{lesson}.ipynb"))

    recipes = ",\n".join(json.dumps(asdict(recipe)) for recipe in RECIPES.values())
    Path("recipes.json").write_text(f"[\n{recipes}\n]\n")

    names, root = FIRST["lesson_imports"](), Path(dglab.__file__).parents[1]
    for package in root.glob("dglab/**/__init__.py"):
        module = ".".join(package.parent.relative_to(root).parts)
        names |= {f"{module}.{name}" for name in getattr(resolve_name(module), "__all__", ())}
    Path("names.json").write_text(json.dumps(sorted(names), indent=0) + "\n")

    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    options = FIRST["RUNS"]["baseline"] | FIRST["SHORT"]
    dglab.train(**options, out="finished")
    updates = iter(range(1, 100))
    with register_optimizer_step_post_hook(lambda *_: next(updates) == 10 and signal.raise_signal(signal.SIGINT)):
        try:
            dglab.train(**options, out="unfinished")
        except KeyboardInterrupt:
            print("Stopped on purpose.")
