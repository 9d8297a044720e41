"""Explorers of domain shift."""

from collections.abc import Mapping

import torch

from dglab.data import Domain, Shift
from dglab.plots import shift as plot
from dglab.plots.theme import Figure

from .base import Explorer, menu, slider
from .common import Model, on_cpu, samples_of


def domain_gallery(domains: Mapping[str, Domain]) -> Explorer:
    """The same class in every domain."""
    classes = next(iter(domains.values())).classes
    pools = {name: domain.first(2000) for name, domain in domains.items()}

    def draw(label: str, page: int) -> Figure:
        samples, means = {}, []
        for name, pool in pools.items():
            images = pool.images if label == "all" else pool.images[pool.labels == classes.index(label)]
            images = images if len(images) else torch.full_like(pool.images[:1], 255)  # the domain lacks this class
            samples[name] = images[(torch.arange(8) + 8 * page) % len(images)]
            means.append(images[:200].float().mean(dim=0) / 255)
        return plot.gallery(samples, torch.stack(means), "All classes" if label == "all" else f"Class {label}")

    return Explorer(draw, label=menu("class", ["all", *classes]), page=slider("page", 0, 0, 15))


def shift_sliders(model: Model, domain: Domain, n: int = 100) -> Explorer:
    """Distort `n` test images, and watch the model's accuracy."""
    model, sample = on_cpu(model), samples_of({domain.name: domain}, n)[domain.name]
    with torch.no_grad():
        clean = float((model(sample.floats()).argmax(dim=1) == sample.labels).float().mean())

    def draw(**amounts: float) -> Figure:
        images = Shift(**amounts)(sample.floats())
        return plot.shifted_predictions(images, model(images), sample.labels, sample.classes, clean)

    return Explorer(
        draw,
        rotation=slider("rotation (°)", 0, -90, 90, 5),
        zoom=slider("zoom", 1, 0.5, 2, 0.05),
        blur=slider("blur (pixels)", 0, 0, 4, 0.25),
        neighbours=slider("neighbours", 0, 0, 1, 0.1),
        contrast=slider("contrast", 1, -1, 1, 0.1),
        noise=slider("noise", 0, 0, 1, 0.05),
    )
