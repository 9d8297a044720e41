"""Claiming a run's folder, and saving a run in progress so that it resumes to the same result."""

import json
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from dglab.errors import DglabError
from dglab.files import PARTIAL

from .methods import Method
from .runs import CHECKPOINT, RECORD, SHIPPED, SNAPSHOTS, WEIGHTS, Run, RunSettings, load_run
from .storage import load_tensors, save_tensors, under_prefix, with_prefix


def claim_folder(folder: Path, settings: RunSettings, overwrite: bool) -> Run:
    """The run that `folder` already holds if it has these settings, or else a new one. Nothing is lost unasked."""
    if folder.resolve().is_relative_to(SHIPPED.resolve()):
        raise DglabError(f"{folder} is among dglab's shipped runs. Choose another folder.")
    if (folder / RECORD).exists():
        if not overwrite:
            run = load_run(folder)
            if run.settings != settings:
                changes = "; ".join(_differences(asdict(run.settings), asdict(settings)))
                raise DglabError(
                    f"{folder} holds a different run ({changes}). "
                    "Choose another folder, or replace it with --overwrite (in Python, overwrite=True)."
                )
            return run
        for name in (CHECKPOINT, WEIGHTS, SNAPSHOTS, RECORD):
            (folder / name).unlink(missing_ok=True)
    elif folder.is_file() or any(path.suffix != PARTIAL for path in folder.glob("[!.]*")):
        raise DglabError(f"{folder} exists, is not empty and is not a run. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    run = Run(settings, folder=folder.absolute())
    run.save()
    return run


def _differences(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    for name, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(name), dict):
            yield from _differences(old[name], value)
        elif old.get(name) != value:
            yield (
                f"{name} differs"
                if len(str(value) + str(old.get(name))) > 60
                else f"{name} is {old.get(name)}, not {value}"
            )


@dataclass
class Checkpoint:
    """All that changes in training. It is saved as one file, so its parts are always from the same step."""

    model: nn.Module
    method: Method
    step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    loss_sums: dict[str, Tensor] = field(default_factory=dict)  # since the last row of the history
    snapshots: dict[str, Tensor] = field(default_factory=dict)

    def save(self, folder: Path) -> None:
        text = json.dumps({"step": self.step, "history": self.history})
        tensors = {"progress": torch.tensor(list(text.encode()), dtype=torch.uint8)}
        tensors |= with_prefix("model", self.model.state_dict()) | with_prefix("best", self.best_weights)
        tensors |= with_prefix("losses", self.loss_sums) | with_prefix("snapshots", self.snapshots)
        tensors |= with_prefix("helper", self.method.helper.state_dict())
        for number, optimizer in enumerate(self.method.optimizers):
            for parameter, state in optimizer.state_dict()["state"].items():
                tensors |= with_prefix(f"optimizer{number}/{parameter}", state)
        save_tensors(folder / CHECKPOINT, tensors)

    def load(self, folder: Path) -> None:
        tensors, device = load_tensors(folder / CHECKPOINT), next(self.model.parameters()).device
        try:
            progress = json.loads(bytes(tensors["progress"].tolist()))
            self.model.load_state_dict(under_prefix("model", tensors))
            self.method.helper.load_state_dict(under_prefix("helper", tensors))
        except (KeyError, RuntimeError, ValueError) as error:
            raise DglabError(f"The run {folder} is damaged: {CHECKPOINT} is not this run's ({error}).") from error
        self.step, self.history = progress["step"], progress["history"]
        self.best_weights, self.snapshots = under_prefix("best", tensors), under_prefix("snapshots", tensors)
        self.loss_sums = {name: total.to(device) for name, total in under_prefix("losses", tensors).items()}
        for number, optimizer in enumerate(self.method.optimizers):
            state: dict[int, dict[str, Tensor]] = {}
            for key, tensor in under_prefix(f"optimizer{number}", tensors).items():
                parameter, name = key.split("/")
                state.setdefault(int(parameter), {})[name] = tensor
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Turn Ctrl-C, or a notebook's stop button, into a flag, so that the step under way can end cleanly.

    A second interrupt is not deferred.
    """
    interrupted = threading.Event()
    previous = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or previous is None:
        yield interrupted  # signals reach only Python's main thread
        return

    def defer(*_: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, previous)

    signal.signal(signal.SIGINT, defer)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous)
    if interrupted.is_set():  # too late for the block to see, and yet a sweep around it must stop
        raise KeyboardInterrupt
