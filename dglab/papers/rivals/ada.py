"""ADA (Volpi et al., NeurIPS 2018): add images that are hard for the model, and that it still embeds as before.

    x' = argmax  cross_entropy(x', y) - gamma * distance(embedding(x'), embedding(x))

In each round, the paper changes the whole training set. A method here sees only batches, so a round changes the images
that came since the round before, and those are then drawn as often as the originals.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import dglab
from dglab.methods import Batch, embedding_and_logits, pool


@dglab.register_method("ada")
class Ada(dglab.Method):
    ada_rounds: int = 2
    ada_wait: int = 100  # steps of training before each round
    ada_images: int = 1024  # the most images that a round changes
    ada_steps: int = 15  # of gradient ascent
    ada_rate: float = 1 / 32  # for one image's loss. It equals a rate of 1 for the mean loss of a batch of 32.
    ada_gamma: float = 1.0

    def setup(self, model: nn.Module, n_sources: int) -> None:
        self.n_steps = 0
        self.recent_images, self.recent_labels = torch.zeros(0), torch.zeros(0, dtype=torch.int64)
        self.hard_images, self.hard_labels = torch.zeros(0), torch.zeros(0, dtype=torch.int64)

    def update(self, batches: list[Batch], progress: float, generator: torch.Generator) -> dict[str, Tensor]:
        images, labels = pool(batches)
        n_rounds_done = min(self.n_steps // self.ada_wait, self.ada_rounds)
        if n_rounds_done:  # the originals, and each round's images, get an equal share of the batch
            n_hard = len(images) * n_rounds_done // (n_rounds_done + 1)
            drawn = torch.randint(len(self.hard_images), (n_hard,)).to(images.device)
            kept = torch.randperm(len(images))[n_hard:].to(images.device)
            images = torch.cat([images[kept], self.hard_images[drawn]])
            labels = torch.cat([labels[kept], self.hard_labels[drawn]])
        logged = super().update([(images, labels)], progress, generator)

        self.n_steps += 1
        if n_rounds_done < self.ada_rounds:
            self.recent_images = torch.cat([self.recent_images, images])[-self.ada_images :]
            self.recent_labels = torch.cat([self.recent_labels, labels])[-self.ada_images :]
            if self.n_steps % self.ada_wait == 0:
                self.model.eval()
                parts = zip(self.recent_images.split(64), self.recent_labels.split(64), strict=True)
                self.hard_images = torch.cat([self.hard_images, *(self.harden(self.model, *part) for part in parts)])
                self.hard_labels = torch.cat([self.hard_labels, self.recent_labels])
        return logged

    def loss(self, model: nn.Module, batches: list[Batch], progress: float) -> Tensor:
        images, labels = pool(batches)
        return F.cross_entropy(model(images), labels)

    def harden(self, model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
        """Climb the objective at the top of this file. The distance is the mean square over the features."""
        original = embedding_and_logits(model, images)[0].detach()
        for _ in range(self.ada_steps):
            images = images.detach().requires_grad_()
            embedding, logits = embedding_and_logits(model, images)
            distance = (embedding - original).square().mean(dim=1).sum()
            objective = F.cross_entropy(logits, labels, reduction="sum") - self.ada_gamma * distance
            (gradient,) = torch.autograd.grad(objective, images)
            images = images + self.ada_rate * gradient  # as in the authors' code, pixels may leave their range
        return images.detach()
