"""DANN (Ganin et al., JMLR 2016): a critic predicts each embedding's source, and the network learns to make it fail."""

import math

import torch.nn.functional as F
from torch import Tensor, nn

from dglab._utils.settings import NonNegative

from .base import Method, register_method
from .batches import Batch, domain_numbers, pool
from .classifier import Classifier, embedding_and_logits, embedding_size


@register_method("dann")
class Dann(Method):
    """A classifier and a critic, `helper`. The critic's gradient is reversed before it reaches the embedding."""

    adversarial_weight: NonNegative = 0.1  # the strength rises from 0 to this value during the run

    min_sources = 2
    splits_batches = True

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
