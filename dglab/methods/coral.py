"""CORAL (Sun and Saenko, ECCV workshops 2016): make the sources' embeddings agree in mean and covariance.

    loss = risk + coral_weight * mean over pairs of sources of (mean((m_a - m_b)^2) + mean((C_a - C_b)^2))

The original aligns a source's covariance with a target's. This form, between sources and with the means, is that of
DomainBed (Gulrajani and Lopez-Paz, ICLR 2021).
"""

from itertools import combinations

import torch
from torch import Tensor

from dglab._utils.errors import DglabError
from dglab._utils.settings import NonNegative

from .base import Method, Training, register_method
from .batches import Batch, by_source, pool, risks
from .classifier import Classifier, embedding_and_logits, embedding_size


@register_method("coral")
class Coral(Method):
    """The mean risk, plus a penalty on the differences between the sources' means and covariances."""

    coral_weight: NonNegative = 1.0

    min_sources = 2

    def setup(self, model: Classifier, n_sources: int) -> None:
        embedding_size(model)  # a network that has no embedding is refused before training

    def loss(self, model: Classifier, batches: list[Batch], progress: float) -> dict[str, Tensor]:
        images, _ = pool(batches)
        embedding, logits = embedding_and_logits(model, images)
        moments = [(part.mean(dim=0), covariance(part)) for part in by_source(embedding, batches)]
        distances = [
            (mean_a - mean_b).square().mean() + (covariance_a - covariance_b).square().mean()
            for (mean_a, covariance_a), (mean_b, covariance_b) in combinations(moments, 2)
        ]
        risk = risks(logits, batches).mean()
        penalty = torch.stack(distances).mean()
        return {"classification": risk, "penalty": penalty, "loss": risk + self.coral_weight * penalty}

    def check(self, training: Training, n_sources: int) -> None:
        super().check(training, n_sources)
        if training.batch_size < 2:
            raise DglabError("coral needs a batch_size of at least 2, to estimate a covariance.")


def covariance(rows: Tensor) -> Tensor:
    """Estimate the covariance (feature, feature) from `rows` (image, feature)."""
    centred = rows - rows.mean(dim=0)
    return centred.T @ centred / (len(rows) - 1)
