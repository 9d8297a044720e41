"""IRM (Arjovsky et al., arXiv 1907.02893, IRMv1): seek features on which one classifier is best for every source.

    loss = mean_s risk_s + irm_weight * mean_s (d/dw risk_s(w * logits) at w = 1)^2

If scaling the logits would lower a source's risk, the classifier is not yet the best for that source. The square of a
batch's slope is too large on average, by the slope's variance, so the penalty needs large batches.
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
    """The mean risk, plus a penalty if scaling the logits would change a source's risk."""

    irm_weight: NonNegative = 100.0
    irm_start: Share = 0.4  # until this share of the run, the weight is at most 1, so that features can form

    min_sources = 2

    def loss(self, model: Classifier, batches: list[Batch], progress: float) -> dict[str, Tensor]:
        images, labels = pool(batches)
        logits = model(images)
        errors = logits.softmax(dim=1) - F.one_hot(labels, logits.shape[1])
        slopes = (errors * logits).sum(dim=1)  # d/dw of each image's cross-entropy, at w = 1
        penalty = torch.stack([part.mean().square() for part in by_source(slopes, batches)]).mean()
        risk = risks(logits, batches).mean()
        return {"classification": risk, "penalty": penalty, "loss": risk + self.weight(progress) * penalty}

    def weight(self, progress: float) -> float:
        """Return the weight of the penalty at this point of the run."""
        return self.irm_weight if progress >= self.irm_start else min(1.0, self.irm_weight)

    def losses(self, batches: list[Batch], progress: float, generator: Generator) -> dict[str, Tensor]:
        """Divide the whole loss by a weight above 1, as in the authors' code, so that the gradients don't jump."""
        terms = super().losses(batches, progress, generator)
        return terms | {"loss": terms["loss"] / max(1.0, self.weight(progress))}
