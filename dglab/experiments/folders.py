"""Choosing a run's folder and claiming it, so that no other run is lost."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dglab._utils.errors import DglabError
from dglab._utils.files import PARTIAL

from .named_recipes import RECIPES
from .runs import CHECKPOINT, RECORD, SHIPPED, SNAPSHOTS, WEIGHTS, Run, RunSettings, load_run

LOCK = ".training"


# Named recipes change between versions. A call that began a run under an earlier recipe must still find that run.
_ADDED = {"centred": False, "warmup": 0.0, "weight_decay": 0.0, "frozen_batch_norm": False}
_PRINTED = {"steps": 37_500, "learning_rate": 3.5e-3, "atom_learning_rate": 1e-3, "schedule": "two_drops"}
_RESNET = {"weights": "timm/resnet18.a1_in1k", "augmentation": "crop_flip", "learning_rate": 2e-3, "image_size": 64}
_SOURCES = _RESNET | {"steps": 100, "batch_size": 32}
_NO_WARMUP = ("baseline", "dann", "mldg", "dsfg", "dsfg_no_meta", "baseline_fconv")  # in version 0.2


class DifferentRun(DglabError):
    """The folder holds a run with other settings."""


def default_folder(settings: RunSettings) -> Path:
    """The hash leaves out defaults, so two runs can share it. The second is then named after all its settings."""
    folder = Path("runs", f"{settings.recipe.name}-{settings.digest()[:8]}")
    if (folder / RECORD).exists() and load_run(folder).settings != settings:
        return folder.with_name(f"{folder.name}-{hashlib.sha256(repr(settings).encode()).hexdigest()[:8]}")
    return folder


def settings_as_begun(folder: Path, settings: RunSettings) -> RunSettings:
    """`settings`, unless the same call began a run in `folder` under an earlier version of its recipe."""
    if (folder / RECORD).exists() and (run := load_run(folder)).settings != settings and is_former_form(run, settings):
        recipe = f"the recipe {settings.recipe.name} of dglab {run.environment['dglab']}"
        print(f"{folder} keeps {recipe}. For today's recipe, overwrite the run.")
        return run.settings
    return settings


@contextmanager
def claim_folder(folder: Path, settings: RunSettings, overwrite: bool) -> Iterator[Run]:
    """The run that `folder` holds if it has these settings, or else a new one. Other processes are kept out."""
    if folder.resolve().is_relative_to(SHIPPED.resolve()):
        raise DglabError(f"{folder} is among dglab's shipped runs. Choose another folder.")
    if not (folder / RECORD).exists() and (folder.is_file() or any(p.suffix != PARTIAL for p in folder.glob("[!.]*"))):
        raise DglabError(f"{folder} exists, is not empty and is not a run. Choose another folder.")
    if not overwrite and (run := _held_by(folder, settings)) and run.finished:
        yield run  # nothing will be written, and the folder may be read-only
        return
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK, timeout=0).acquire()
    except Timeout:
        raise DglabError(f"Another process is training in {folder}. Wait for it, or choose another folder.") from None
    with lock:
        try:
            for path in folder.glob(f"*{PARTIAL}"):
                path.unlink()
            if overwrite or not (run := _held_by(folder, settings)):
                for name in (CHECKPOINT, WEIGHTS, SNAPSHOTS):
                    (folder / name).unlink(missing_ok=True)
                (run := Run(settings, folder=folder.absolute())).save()
            yield run
        finally:
            with suppress(OSError):  # on Windows, the lock removes its own file
                (folder / LOCK).unlink()


def _held_by(folder: Path, settings: RunSettings) -> Run | None:
    run = load_run(folder) if (folder / RECORD).exists() else None
    if run and run.settings != settings:
        old, new = flatten_settings(asdict(run.settings)), flatten_settings(asdict(settings))
        changes = [
            f"{name} differs" if len(f"{old.get(name)}{value}") > 60 else f"{name} is {old.get(name)}, not {value}"
            for name, value in new.items()
            if old.get(name) != value
        ]
        raise DifferentRun(
            f"{folder} holds a different run ({'; '.join(changes)}). "
            "Choose another folder, or replace it with --overwrite (in Python, overwrite=True)."
        )
    return run


# In version 0.1.
FORMER_VALUES: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("erm", "metacnn", "metacnn_1", "metacnn_3", "metacnn_4"), _PRINTED),
    **{name: {"learning_rate": 2e-3} for name in ("erm_classroom", "metacnn_classroom", "dsfg_paper")},
    **{f"{m}_{n}": {"augmentation": "none"} for m in ("erm", "metacnn") for n in ("wide_resnet", "alexnet")},
    "baseline_resnet18": _SOURCES,
    "dsfg_resnet18": _SOURCES | {"look_ahead": 0.1, "group_learning_rate": None, "generator_learning_rate": None},
    "erm_resnet18": _RESNET,
    "metacnn_resnet18": _RESNET | {"bomf2.stride": (4, 1, 1)},
    "pro_randconv": _PRINTED | {"steps": 10_000, "learning_rate": 1e-4, "schedule": "constant"},
}


def is_former_form(run: Run, wanted: RunSettings) -> bool:
    """Say whether an earlier version made `run` from the same call that now gives the settings `wanted`."""
    name, version = wanted.recipe.name, run.environment.get("dglab")
    if version == "0.1.0" and name in RECIPES:
        former = _ADDED | FORMER_VALUES.get(name, {})
    elif version == "0.2.0" and name in RECIPES:
        former = {"warmup": 0.0} if name in _NO_WARMUP else {}
    else:
        return False
    stored, asked, today = (
        flatten_settings(asdict(run.settings)),
        flatten_settings(asdict(wanted)),
        flatten_settings(asdict(RECIPES[name])),
    )
    changed = [key for key in stored | asked if stored.get(key) != asked.get(key)]
    return all(key in former and (stored.get(key), asked.get(key)) == (former[key], today.get(key)) for key in changed)


def flatten_settings(settings: dict[str, Any], owner: str = "") -> dict[str, Any]:
    """Nested settings under the names that `get_recipe` takes."""
    values: dict[str, Any] = {}
    for name, value in settings.items():
        if name == "bomf":
            values |= {f"bomf{n}.{key}": v for n, layer in enumerate(value, start=1) for key, v in layer.items()}
        elif name == "code":
            values |= {f"the code of the {part}": origin for part, origin in value.items()}
        else:
            values |= (
                flatten_settings(value, name) if isinstance(value, dict) else {owner if name == "kind" else name: value}
            )
    return values
