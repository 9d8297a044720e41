"""CrossGrad (Shankar et al., ICLR 2018): each of two networks trains on images that were pushed to fool the other.

One network predicts the class, and the other the source. An image that is pushed away from its source looks like one of
a new domain, and keeps its class. The paper also gives the second network's features to the first. Like its authors'
code, we don't, so the trained network is the same as its control's.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import dglab
from dglab.methods import Batch, domain_numbers, pool


@dglab.register_method("crossgrad")
class CrossGrad(dglab.Method):
    crossgrad_step: float = 1.0  # the paper's epsilon, along the gradient of the batch's mean loss
    crossgrad_share: float = 0.5  # its alpha: the weight of the pushed images

    min_sources = 2
    splits_batches = True  # so its control is `baseline`

    def setup(self, model: nn.Module, n_sources: int) -> None:
        blocks = [nn.Conv2d(3, 16, 5, stride=2), nn.ReLU(), nn.Conv2d(16, 32, 3, stride=2, padding=1), nn.ReLU()]
        self.domain_network = nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, n_sources))

    def loss(self, model: nn.Module, batches: list[Batch], progress: float) -> dict[str, Tensor]:
        images, labels = pool(batches)
        sources = domain_numbers(batches)
        class_loss, other_class = self.loss_and_push(model, images, labels)
        domain_loss, other_domain = self.loss_and_push(self.domain_network, images, sources)
        class_loss = class_loss.lerp(F.cross_entropy(model(other_domain), labels), self.crossgrad_share)
        domain_loss = domain_loss.lerp(F.cross_entropy(self.domain_network(other_class), sources), self.crossgrad_share)
        return {"classification": class_loss, "domain": domain_loss, "loss": class_loss + domain_loss}

    def loss_and_push(self, network: nn.Module, images: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Return the network's loss, and the images after one step that raises that loss."""
        images = images.detach().requires_grad_()
        loss = F.cross_entropy(network(images), targets)
        (gradient,) = torch.autograd.grad(loss, images, retain_graph=True)
        return loss, (images + self.crossgrad_step * gradient).detach()
