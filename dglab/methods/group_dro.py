"""GroupDRO (Sagawa et al., ICLR 2020, Algorithm 1): lower the risk of the worst source, not of the average one.

    q_s <- q_s * exp(dro_step * risk_s), scaled to sum to 1
    loss = sum_s q_s * risk_s

If a source's risk stays higher than the other sources' risks, its weight q_s grows step by step.
"""

import torch
from torch import Tensor

from dglab._utils.settings import NonNegative

from .base import Method, register_method
from .batches import Batch, pool, risks
from .classifier import Classifier


@register_method("group_dro")
class GroupDro(Method):
    """A weighted sum of the sources' risks, with the most weight on the hardest sources."""

    dro_step: NonNegative = 0.01

    min_sources = 2

    def setup(self, model: Classifier, n_sources: int) -> None:
        self.log_q = torch.zeros(n_sources)  # q itself could round to zero, and never recover

    def loss(self, model: Classifier, batches: list[Batch], progress: float) -> Tensor:
        images, _ = pool(batches)
        source_risks = risks(model(images), batches)
        self.log_q = (self.log_q + self.dro_step * source_risks.detach()).log_softmax(dim=0)
        return (self.log_q.exp() * source_risks).sum()
