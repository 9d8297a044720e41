"""MLDG (Li et al., AAAI 2018): hold out one source. A gradient step on the other sources should lower its risk too.

    loss = F(theta) + meta_weight * G(theta - look_ahead * F'(theta))

F is the risk on the other sources, and G is the risk on the source that is held out.
"""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.func import functional_call

from dglab._utils.settings import NonNegative
from dglab.dsfg import look_ahead

from .base import Method, register_method
from .batches import Batch, pool
from .classifier import Classifier


@register_method("mldg")
class Mldg(Method):
    """A method that holds out a random source at each update, and measures its risk after a look-ahead step."""

    look_ahead: NonNegative = 0.01
    meta_weight: NonNegative = 1.0

    min_sources = 2
    splits_batches = True
    second_order = True

    def loss(self, model: Classifier, batches: list[Batch], progress: float) -> dict[str, Tensor]:
        held_out = int(torch.randint(len(batches), (), generator=self.rng))
        images, labels = pool(batches[:held_out] + batches[held_out + 1 :])
        classification = F.cross_entropy(model(images), labels)
        trained = {name: p for name, p in model.named_parameters() if p.requires_grad}
        ahead = look_ahead(classification, trained, self.look_ahead)
        images, labels = batches[held_out]
        meta = F.cross_entropy(functional_call(model, ahead, images), labels)
        return {"classification": classification, "meta": meta, "loss": classification + self.meta_weight * meta}
