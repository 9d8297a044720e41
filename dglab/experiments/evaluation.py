"""Predictions and scores."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from dglab.data import Domain, load_domains, to_float
from dglab.dsfg import GroupedNet
from dglab.errors import DglabError

from .devices import pick_device
from .runs import Run, load_run


@torch.no_grad()
def predict(model: nn.Module, images: Tensor, batch_size: int = 128) -> Tensor:
    """Logits (image, class) on the CPU, computed in eval mode on the model's device. Images may be uint8."""
    device, was_training = next(model.parameters()).device, model.training
    model.eval()
    try:
        batches = (batch.to(device) for batch in images.split(batch_size))
        return torch.cat([model(to_float(batch) if batch.dtype == torch.uint8 else batch) for batch in batches]).cpu()
    finally:
        model.train(was_training)


@torch.no_grad()
def group_weights(model: GroupedNet, images: Tensor) -> Tensor:
    """The weight (image, group) that DSFG's generator gives each group, averaged over the filters."""
    return predict(model.generator, images).mean(dim=2)


def group_names(model: GroupedNet) -> list[str]:
    """The shared group, then the source that each other group belongs to."""
    return ["shared", *getattr(model, "sources", [f"source {number}" for number in range(model.n_groups - 1)])]


def accuracy(model: nn.Module, domain: Domain) -> float:
    """The share of all `domain`'s images that are classified correctly. Classes are matched by name."""
    classes = getattr(model, "classes", domain.classes)
    if unknown := [name for name in domain.classes if name not in classes]:
        raise DglabError(f"{domain.name} has classes that the model was not trained on: {', '.join(unknown)}.")
    if not len(domain):
        raise DglabError(f"This split of {domain.name} has no images. {domain.note}")
    labels = torch.tensor([classes.index(name) for name in domain.classes])[domain.labels]
    return int((predict(model, domain.images).argmax(dim=1) == labels).sum()) / len(domain)


def evaluate(
    model: nn.Module | Run | str | Path,
    data: str | Mapping[str, Domain] = "bundled",
    device: str | torch.device | None = None,
) -> dict[str, dict[str, Any]]:
    """Score a model on each domain's test split: `{domain: {"accuracy": 0..1, "n": images}}`.

    A score also has "published_n" if the test split at hand is not the size of the published one.
    A run, or its name, is loaded onto `device`; a network is scored where it is.
    """
    if not isinstance(model, nn.Module):
        model = (model if isinstance(model, Run) else load_run(model)).model(pick_device(device))
    if isinstance(data, str):
        data = load_domains(data, size=getattr(model, "image_size", (32, 32))[0], test_only=True)
    scores: dict[str, dict[str, Any]] = {}
    for name, domain in data.items():
        scores[name] = {"accuracy": accuracy(model, domain.test), "n": len(domain.test)}
        if domain.published_n_test not in (None, len(domain.test)):
            scores[name]["published_n"] = domain.published_n_test
    return scores
