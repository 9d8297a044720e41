"""DANN (Ganin et al., JMLR 2016): a critic names each embedding's source, and the network learns to hinder it."""

import math

import torch.nn.functional as F
from torch import Tensor, nn

from dglab._utils.settings import NonNegative

from .base import Method, register_method
from .batches import Batch, domain_numbers, pool
from .classifier import Classifier, embedding_and_logits, embedding_size


@register_method("dann")
class Dann(Method):
    adversarial_weight: NonNegative = 0.1  # reached gradually

    min_sources, splits_batches = 2, True

    def setup(self, model: Classifier, n_sources: int) -> None:
        self.helper = nn.Sequential(nn.Linear(embedding_size(model), 100), nn.ReLU(), nn.Linear(100, n_sources))

    def loss(self, model: Classifier, batches: list[Batch], progress: float) -> dict[str, Tensor]:
        images, labels = pool(batches)
        embedding, logits = embedding_and_logits(model, images)
        strength = self.adversarial_weight * math.tanh(5 * progress)
        # The same values, with their gradient multiplied by -strength.
        reversed_embedding = embedding.detach() - strength * (embedding - embedding.detach())
        classification = F.cross_entropy(logits, labels)
        critic = F.cross_entropy(self.helper(reversed_embedding), domain_numbers(batches))
        return {"classification": classification, "critic": critic, "loss": classification + critic}
