"""Empirical risk minimisation: the mean loss on all sources' images. We compare every other method with ERM."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from dglab._utils.settings import NonNegative, Share
from dglab.bomf import collect_reconstruction_losses

from .base import Method, register_method
from .batches import Batch, pool
from .classifier import Classifier
from .randconv import rand_conv


@register_method("erm")
class ERM(Method):
    """The cross-entropy on all sources' images, with RandConv's consistency loss as an option."""

    consistency: NonNegative = 0.0  # weighs RandConv's loss, for predictions that differ between random views
    label_smoothing: Share = 0.0

    def loss(self, model: Classifier, batches: list[Batch], progress: float) -> Tensor | dict[str, Tensor]:
        images, labels = pool(batches)
        logits = model(images)
        classification = F.cross_entropy(logits, labels, label_smoothing=self.label_smoothing)
        if not self.consistency:
            return {"classification": classification, "loss": classification}
        with collect_reconstruction_losses():  # these losses are dropped, so atoms learn to rebuild only the first view
            views = [logits] + [model(rand_conv(images, self.rng)) for _ in range(2)]
        consistency = disagreement(torch.stack(views))
        total = classification + self.consistency * consistency
        return {"classification": classification, "consistency": consistency, "loss": total}


@register_method("baseline")
class Baseline(ERM):
    """ERM as the control for DSFG. It trains on the same images as DSFG, in the same number of updates."""

    min_sources = 2
    splits_batches = True


def disagreement(logits: Tensor) -> Tensor:
    """Return the mean KL divergence from each view's prediction to the views' mean. Logits are (view, image, class)."""
    log_p = logits.log_softmax(dim=-1)
    log_mean = log_p.logsumexp(dim=0) - math.log(len(logits))
    return (log_p.exp() * (log_p - log_mean)).sum(dim=-1).mean()
