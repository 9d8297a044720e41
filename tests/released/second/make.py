"""Store what the second release offered. Run it in this folder, with dglab at commit 67a2a23."""

import ast
import json
import runpy
import shutil
import signal
from dataclasses import asdict
from pathlib import Path
from pkgutil import resolve_name

import nbformat
import numpy as np
import torch
from PIL import Image
from torch.optim.optimizer import register_optimizer_step_post_hook

import dglab
from dglab.course.build import lessons, make_notebook
from dglab.experiments import RECIPES

FIRST = runpy.run_path(Path(__file__).parents[1] / "make.py")


def defined_names():
    """Each module's public functions, classes and constants."""
    root, names = Path(dglab.__file__).parents[1], {}
    for path in sorted(root.glob("dglab/**/*.py")):
        module = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        names[module] = []
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            targets = [*getattr(node, "targets", ()), getattr(node, "target", None)] if "Assign" in repr(node) else []
            assigned = [name.id for target in targets if target for name in ast.walk(target) if hasattr(name, "id")]
            names[module] += [name for name in [getattr(node, "name", "_"), *assigned] if not name.startswith("_")]
    return names


def photos():
    """Write a small folder of images, the same each time.

    The `printed` digits come from a file, because processors differ in how they round a few of the pixels.
    """
    mnist = dglab.load_domains(only=["mnist"])["mnist"]
    with np.load(Path(__file__).with_name("printed.npz")) as stored:
        printed = stored["numbers"].tolist(), torch.tensor(stored["images"]), stored["labels"].tolist()
    digits = {"mnist": (range(200), mnist.images[:200], mnist.labels[:200].tolist()), "printed": printed}
    for name, columns in digits.items():
        for number, image, label in zip(*columns, strict=True):
            if label < 2:
                Path(f"photos/{name}/{label}").mkdir(parents=True, exist_ok=True)
                Image.fromarray(image.permute(1, 2, 0).numpy()).save(f"photos/{name}/{label}/{number}.png")
    return "photos"


def jobs():
    small = {"channels": (4, 4), "hidden": (8,), "steps": 3}
    return dglab.grid("erm", photos(), source="mnist", seeds=[0], **small)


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

    modules = ",\n".join(f"{json.dumps(module)}: {json.dumps(names)}" for module, names in defined_names().items())
    Path("modules.json").write_text(f"{{\n{modules}\n}}\n")

    torch.set_num_threads(1)
    dglab.sweep(jobs(), "sweep", device="cpu", progress=False)
    shutil.rmtree("photos")
    run = dglab.load_run(next(Path("sweep/runs").glob("erm-*")))
    run.data = "photos"  # in place of its absolute path
    run.save()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    options = FIRST["RUNS"]["baseline"] | FIRST["SHORT"]
    dglab.train(**options, out="finished")
    updates = iter(range(1, 100))
    with register_optimizer_step_post_hook(lambda *_: next(updates) == 10 and signal.raise_signal(signal.SIGINT)):
        try:
            dglab.train(**options, out="unfinished")
        except KeyboardInterrupt:
            print("Stopped on purpose.")
