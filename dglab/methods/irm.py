"""IRM (Arjovsky et al., arXiv 1907.02893, IRMv1): seek features on which one classifier is best for every source.

    loss = mean_s risk_s + irm_weight * mean_s (d/dw risk_s(w * logits) at w = 1)^2

If a source would gain by scaling the logits, they are not yet the best for it. The square of a batch's slope is too
large on average, by the slope's variance, so the penalty wants large batches.
"""

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from dglab._utils.settings import NonNegative, Share

from .base import Method, register_method
from .batches import Batch, by_source, pool, risks
from .classifier import Classifier


@register_method("irm")
class Irm(Method):
    irm_weight: NonNegative = 100.0
    irm_start: Share = 0.4  # until this share of the run, the weight is at most 1, so that features can form

    min_sources = 2

    def loss(self, model: Classifier, batches: list[Batch], progress: float) -> dict[str, Tensor]:
        images, labels = pool(batches)
        logits = model(images)
        slopes = ((logits.softmax(dim=1) - F.one_hot(labels, logits.shape[1])) * logits).sum(dim=1)  # of each image
        penalty = torch.stack([part.mean().square() for part in by_source(slopes, batches)]).mean()
        risk = risks(logits, batches).mean()
        return {"classification": risk, "penalty": penalty, "loss": risk + self.weight(progress) * penalty}

    def weight(self, progress: float) -> float:
        return self.irm_weight if progress >= self.irm_start else min(1.0, self.irm_weight)

    def losses(self, batches: list[Batch], progress: float, generator: Generator) -> dict[str, Tensor]:
        """A large weight divides the whole loss, as in the authors' code, so that the gradients don't jump."""
        terms = super().losses(batches, progress, generator)
        return terms | {"loss": terms["loss"] / max(1.0, self.weight(progress))}
