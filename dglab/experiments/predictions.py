"""Labelling new images, a few hundred at a time, and saying what to expect of the labels."""

import heapq
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from dglab._utils.errors import DglabError
from dglab._utils.files import write_csv
from dglab._utils.names import join_first, printable
from dglab._utils.progress import tqdm
from dglab.data import DataWarning, load_domains
from dglab.data.user_files.decoding import N_IN_FLIGHT, attempt_all
from dglab.data.user_files.reading import list_unlabelled
from dglab.methods import Classifier

from .estimates import describe_estimate, probabilities, threshold_on, track_record
from .evaluation import predict_logits
from .runs import Model, Run, as_run, open_model

if TYPE_CHECKING:
    import pandas as pd


COLUMNS = {"file": str, "label": object, "confidence": float, "runner_up": object, "runner_up_confidence": float}
N_NAMED = 10  # the most files that the summary names
MIN_IMAGES = 30  # both new and validation images. With fewer, luck alone moves an estimate by 20 points.


@dataclass
class Summary:
    """A summary of the predictions so far. The summary's size doesn't depend on the number of images."""

    threshold: dict[str, float]  # see `estimates.threshold_on`; empty if there is none
    counts: Counter[str] = field(default_factory=Counter)  # by predicted class
    n_confident: int = 0
    least_sure: list[tuple[float, str]] = field(default_factory=list)
    n_unreadable: int = 0
    unreadable: list[str] = field(default_factory=list)  # the first few, with their causes

    @property
    def estimate(self) -> float | None:
        """Return the estimated accuracy, from 0 to 1, or None if no estimate is worth giving."""
        return self.n_confident / self.counts.total() if self._enough_images and track_record().useful else None

    @property
    def _enough_images(self) -> bool:
        return min(self.counts.total(), self.threshold.get("n", 0)) >= MIN_IMAGES

    def add(self, rows: "pd.DataFrame") -> None:
        read = rows[rows["problem"] == ""]
        failed = rows[rows["problem"] != ""]
        self.counts.update(read["label"])
        self.n_confident += int((read["confidence"] >= self.threshold.get("confidence", 0)).sum())
        self.least_sure = heapq.nsmallest(N_NAMED, [*self.least_sure, *read[["confidence", "file"]].itertuples(False)])
        self.n_unreadable += len(failed)
        self.unreadable = [*self.unreadable, *(f"{row.file}: {row.problem}" for row in failed.itertuples())][:N_NAMED]

    def __str__(self) -> str:
        counts = join_first((f"{n:,} × {label}" for label, n in self.counts.most_common()), 12)
        if self._enough_images:
            outlook = describe_estimate(self.n_confident / self.counts.total(), self.threshold["accuracy"])
        elif self.threshold:
            outlook = f"An estimate of the accuracy takes at least {MIN_IMAGES} images, and as many of validation."
        else:
            outlook = "An estimate of the accuracy takes a run's source validation images, which are not at hand."
        lines = [f"Labelled {self.counts.total():,} images: {counts}.", outlook]
        if self.counts.total() > N_NAMED:
            lines.append(f"Label these first, the least sure: {', '.join(file for _, file in self.least_sure)}.")
            lines.append("They show what confuses the model. To measure its accuracy, label a random sample instead.")
        return "\n".join(lines)


def predict(
    model: Model, images: str | Path, *, device: str | torch.device | None = None, progress: bool = True
) -> "pd.DataFrame":
    """Label one image file, or those of a folder of any depth, a zip, or a manifest with a `path` column.

    Returns a row for each file: `file`, `label`, `confidence`, `runner_up`, `runner_up_confidence`, and for a file that
    can't be read, its `problem`. `.attrs["estimate"]` is the estimated accuracy, or None. With `progress`, a bar is
    shown, and the estimate is printed with its measured error.
    """
    import pandas as pd

    network, summary = _network_and_summary(model, device)
    table = pd.concat(_label_in_batches(network, _as_path(images), summary, progress), ignore_index=True)
    table.attrs["estimate"] = summary.estimate
    if progress:
        print(summary)
    return table


def write_predictions(
    model: Model,
    images: str | Path,
    out: str | Path = "predictions.csv",
    *,
    device: str | torch.device | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Summary:
    """Write `predict`'s rows to a CSV file in batches, so that memory doesn't grow with the number of images."""
    images = _as_path(images)
    out = Path(out).expanduser()
    if out.suffix.lower() != ".csv" or out.is_dir() or out.resolve() == images.resolve():
        raise DglabError(f"The predictions must go to a file of their own that ends in .csv, got {out}.")
    if out.exists() and not overwrite:
        raise DglabError(f"{out} exists. Choose another file, or replace it with --overwrite (overwrite=True).")
    network, summary = _network_and_summary(model, device)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_csv(out, _label_in_batches(network, images, summary, progress))
    return summary


def _as_path(images: object) -> Path:
    if not isinstance(images, str | Path):
        raise DglabError(f"images must be the path of a file, a folder, a zip or a CSV, got {type(images).__name__}.")
    return Path(images).expanduser()


def _network_and_summary(model: Model, device: str | torch.device | None) -> tuple[Classifier, Summary]:
    run = as_run(model)
    network = open_model(run or model, device)
    if run is None:
        return network, Summary({})
    return network, Summary(run.threshold or _threshold_from_the_data(run, network))


def _threshold_from_the_data(run: Run, network: Classifier) -> dict[str, float]:
    """Compute the threshold of a run that was saved without one. Return {} if the run's data is not at hand."""
    if network.trained_on is None:
        return {}
    settings = run.settings
    try:
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            domains = load_domains(network.trained_on, size=settings.image_size[0], only=settings.sources)
        sources = [domains[name] for name in settings.sources]
    except DglabError:
        return {}
    return threshold_on(network, sources) if all(source.n_validation for source in sources) else {}


def _label_in_batches(network: Classifier, path: Path, summary: Summary, progress: bool) -> Iterator["pd.DataFrame"]:
    size = network.image_size[0] if network.image_size else 32
    total = sum(1 for _ in list_unlabelled(path).names)
    if not total:
        raise DglabError(f"{path} holds no images.")
    files = list_unlabelled(path)
    results = iter(tqdm(attempt_all(files, size, files.names), "Predicting", total, unit="image", disable=not progress))
    while chunk := list(islice(results, N_IN_FLIGHT)):
        rows = _predict_rows(network, chunk, size)
        summary.add(rows)
        yield rows
    causes = "; ".join(summary.unreadable)
    if not summary.counts:
        raise DglabError(f"No file of {path} can be read. {causes}.")
    if summary.n_unreadable:
        warning = f"{summary.n_unreadable:,} of {total:,} files can't be read, and their rows say why. {causes}."
        warnings.warn(warning, DataWarning, stacklevel=2)


def _predict_rows(network: Classifier, chunk: list[tuple[str, tuple[bytes, int] | str]], size: int) -> "pd.DataFrame":
    import pandas as pd

    answers: list[tuple[object, ...]] = []  # one for each readable file
    pixels = bytearray().join(result[0] for _, result in chunk if not isinstance(result, str))
    if pixels:
        logits = predict_logits(network, torch.frombuffer(pixels, dtype=torch.uint8).view(-1, 3, size, size))
        names = network.classes or range(logits.shape[1])
        confidences, labels = probabilities(logits).topk(2)
        for (best, second), (p_best, p_second) in zip(labels.tolist(), confidences.tolist(), strict=True):
            answers.append((names[best], p_best, names[second], p_second))

    rows: list[tuple[object, ...]] = []
    remaining = iter(answers)
    for file, result in chunk:
        if isinstance(result, str):  # why the file can't be read
            rows.append((printable(file), None, None, None, None, printable(result)))
        else:
            rows.append((printable(file), *next(remaining), ""))
    return pd.DataFrame(rows, columns=[*COLUMNS, "problem"], dtype=object).astype(COLUMNS)
