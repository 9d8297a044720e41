"""One job: train, score, and write the record that marks it as finished."""

import json
import time
import traceback
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from dglab.data import Domain, Domains, load_domains
from dglab.dsfg import GroupedNet
from dglab.errors import DglabError
from dglab.files import write_atomically

from ..devices import pick_device
from ..evaluation import evaluate, group_weights
from ..training import train
from .jobs import Job

RUNS, RESULT, FAILURES = "runs", "result.json", "failures"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Task:
    """A job and its place. Calling it returns None, or the cause of its failure."""

    job: Job
    out: Path
    device: str | None = None
    progress: bool = False

    @property
    def folder(self) -> Path:
        return self.out / RUNS / self.job.name

    @property
    def finished(self) -> bool:
        return (self.folder / RESULT).exists()

    def __call__(self) -> str | None:
        failure = self.out / FAILURES / f"{self.job.name}.txt"
        try:
            with FileLock(self.folder.with_name(f".{self.job.name}.lock")):  # an earlier sweep may still be at it
                if not self.finished:
                    write_atomically(self.folder / RESULT, json.dumps(self._measure()).encode())
        except Exception as error:
            failure.parent.mkdir(exist_ok=True)
            failure.write_text(traceback.format_exc(), encoding="utf-8")
            return str(error) if isinstance(error, DglabError) else f"{type(error).__name__}: {error} (see {failure})"
        failure.unlink(missing_ok=True)
        return None

    def checkpoint(self) -> Any:
        """Slurm is about to stop the job. submitit queues this task again, and the run resumes."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)

    def _measure(self) -> dict[str, Any]:
        job, recipe, started = self.job, self.job.full_recipe(), time.monotonic()
        domains = _domains(job.data, recipe.image_size, job.scored, job.fingerprint)
        if job.target in domains.missing:
            raise DglabError(domains.missing[job.target])
        if job.n_scored:
            domains = Domains((_cut(domain, job.n_scored) for domain in domains.values()), domains.missing)
        targets = [job.target] if job.target else [name for name in domains if name not in job.source]
        monitor = {name: domains[name].scored_for(None).sample(job.n_monitored) for name in targets if job.n_monitored}
        options: dict[str, Any] = {"source": job.source, "target": job.target, "seed": job.seed, "monitor": monitor}
        run = train(recipe, domains, **options, out=self.folder, device=self.device, progress=self.progress)
        run.data = job.data
        run.save()
        model = run.model(pick_device(self.device))
        record = {
            "format_version": FORMAT_VERSION,
            "name": job.name,
            **asdict(job),
            "data": Path(job.data).name,
            "settings": asdict(recipe),
            "n_train": {name: domains[name].n_train for name in run.settings.sources},
            "selection": "source validation",
            "best_step": run.best_step,
            "validation": run.validation_accuracy,
            "scores": evaluate(model, domains),
            "hardware": f"{run.environment['device']}, {run.environment['threads']} threads",
            "seconds": round(time.monotonic() - started),
        }
        if monitor:
            kept = ["step", "validation_accuracy", *(f"oracle/{name}" for name in monitor)]
            record["history"] = {key: [round(row[key], 4) for row in run.history] for key in kept}
        if isinstance(model, GroupedNet) and job.target:
            images = domains[job.target].scored_for(model).images
            record["target_weights"] = _rounded(group_weights(model, images).mean(dim=0))
            record["source_weights"] = {step: _rounded(w) for step, w in run.snapshots("group_weights").items()}
        return record


@lru_cache(maxsize=1)
def _domains(data: str, size: int, only: tuple[str, ...], fingerprint: str) -> Domains:
    """Jobs in a row mostly share their data. `fingerprint` is here only to tell changed data from the cached."""
    return load_domains(data, size=size, only=only or None)


def _cut(domain: Domain, n: int) -> Domain:
    """All of a benchmark's training images, and the first `n` of each other split."""
    if domain.scored_whole:  # these have no fixed test split, and come sorted by class
        return domain
    parts = domain.train, domain.validation.first(n), domain.test.first(n)
    images, labels = torch.cat([part.images for part in parts]), torch.cat([part.labels for part in parts])
    return replace(domain, images=images, labels=labels, n_validation=len(parts[1]))


def _rounded(tensor: torch.Tensor) -> list[Any]:
    return tensor.double().round(decimals=3).tolist()
