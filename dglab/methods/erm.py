"""Empirical risk minimisation: the mean loss on all sources' images. It is every other method's control."""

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
    consistency: NonNegative = 0.0  # weighs RandConv's loss, for predictions that differ between random views
    label_smoothing: Share = 0.0

    def loss(self, model: Classifier, batches: list[Batch], progress: float) -> Tensor | dict[str, Tensor]:
        images, labels = pool(batches)
        logits = model(images)
        classification = F.cross_entropy(logits, labels, label_smoothing=self.label_smoothing)
        if not self.consistency:
            return {"classification": classification, "loss": classification}
        with collect_reconstruction_losses():  # and drop them: atoms learn to rebuild the first view alone
            views = [logits] + [model(rand_conv(images, self.rng)) for _ in range(2)]
        consistency = disagreement(torch.stack(views))
        total = classification + self.consistency * consistency
        return {"classification": classification, "consistency": consistency, "loss": total}


@register_method("baseline")
class Baseline(ERM):
    """ERM as DSFG's control: on the same images, in as many updates."""

    min_sources, splits_batches = 2, True


def disagreement(logits: Tensor) -> Tensor:
    """The mean KL divergence from each view's prediction to the views' mean; logits are (view, image, class)."""
    log_p = logits.log_softmax(dim=-1)
    log_mean = log_p.logsumexp(dim=0) - math.log(len(logits))
    return (log_p.exp() * (log_p - log_mean)).sum(dim=-1).mean()
