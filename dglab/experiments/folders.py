"""Choosing a run's folder and claiming it, so that no other run is lost."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock, Timeout

from dglab.errors import DglabError
from dglab.files import PARTIAL

from .runs import CHECKPOINT, RECORD, SHIPPED, SNAPSHOTS, WEIGHTS, Run, RunSettings, load_run
from .upgrades import flat, is_former_form

LOCK = ".training"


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
        old, new = flat(asdict(run.settings)), flat(asdict(settings))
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
