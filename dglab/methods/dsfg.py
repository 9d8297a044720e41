"""DSFG's Algorithm 1, and the paper's ablations of it."""

from typing import Any, Literal

import torch
from torch import Generator, Tensor, nn

from dglab._utils.errors import DglabError
from dglab._utils.settings import NonNegative, Rate
from dglab.dsfg import GroupedNet, add_filter_groups, cross_domain_loss, generator_losses, in_domain_loss
from dglab.dsfg.losses import Reduction

from .base import Method, Training, descend, register_method
from .batches import Batch, by_source, domain_numbers, pool, split_batches

Stages = Literal["full", "no_meta", "in_domain"]


@register_method("dsfg")
class Dsfg(Method):
    """DSFG's training. One step is one iteration: an update in each source, one across them, and one of the generator.

    The defaults were chosen on the bundled domains. The recipe `dsfg_paper` has the paper's values.
    """

    alpha: NonNegative = 0.1  # the weight of the prior loss in Eq. 7
    beta: NonNegative = 0.002  # the weight of the entropy loss
    look_ahead: NonNegative = 0.1  # delta in Eq. 8 and 9
    reduction: Reduction = "mean"  # how Eq. 5 and 6 combine the filters
    stages: Stages = "full"  # "in_domain" is the paper's "baseline with F-Conv"
    group_learning_rate: Rate = None  # for the filter groups; by default the recipe's learning_rate
    generator_learning_rate: Rate = None  # for the generator; the same default

    min_sources = 2
    splits_batches = True
    second_order = True

    def adapt(self, model: nn.Module, n_sources: int) -> nn.Module:
        """Return `model` with filter groups and a generator."""
        if self.l2_penalty:
            raise DglabError("dsfg has no l2_penalty. Use weight_decay.")
        model = super().adapt(model, n_sources)
        return model if isinstance(model, GroupedNet) else add_filter_groups(model, n_sources)

    def setup(self, model: nn.Module, n_sources: int) -> None:
        self.last_weights: dict[str, Tensor] = {}

    def parameter_groups(self, training: Training) -> list[list[dict[str, Any]]]:
        """Return the parameters of two optimizers: the first trains the network, and the second the generator."""
        network: list[dict[str, Any]] = [{"params": list(self.model.network.parameters())}]
        if self.group_learning_rate:
            groups = [parameter for layer in self.model.layers for parameter in layer.parameters()]
            group_ids = {id(parameter) for parameter in groups}
            others = [parameter for parameter in self.model.network.parameters() if id(parameter) not in group_ids]
            network = [{"params": others}, {"params": groups, "lr": self.group_learning_rate}]
        rate = self.generator_learning_rate or training.learning_rate
        return [network, [{"params": list(self.model.generator.parameters()), "lr": rate}]]

    def update(self, batches: list[Batch], progress: float, generator: Generator) -> dict[str, Tensor]:
        """Run one iteration of Algorithm 1. The last part of each source's batch is kept for the mixed batch."""
        *parts, mixed = split_batches(batches)
        losses = []
        for source in range(len(batches)):
            images, labels = pool([part[source] for part in parts])
            losses.append(self.in_domain_stage(images, labels, source))
        logged = {"in_domain": torch.stack(losses).mean()}

        images, labels = pool(mixed)
        domains = domain_numbers(mixed)
        if self.stages == "in_domain":  # the generator stays untrained, and so averages the groups
            loss = in_domain_loss(self.model, images, labels, domains)
            descend(self.optimizers[0], loss)
            return logged | {"loss": loss}

        with torch.no_grad():
            weights = self.model.generator(images)
        means = [part.mean(dim=0) for part in by_source(weights.mean(dim=2), mixed)]
        self.last_weights = {"group_weights": torch.stack(means)}
        logged["loss"] = self.cross_domain_stage(images, labels, weights)
        return logged | self.generator_stage(images, labels, domains)

    def in_domain_stage(self, images: Tensor, labels: Tensor, source: int) -> Tensor:
        """Update the shared group, this source's group and the later layers with Eq. 2."""
        frozen_ids = set()  # of the filters and biases in the other sources' groups
        for layer in self.model.layers:
            for group in range(layer.n_groups):
                if group not in (0, source + 1):
                    frozen_ids.add(id(layer.filters[group]))
                    if layer.biases is not None:
                        frozen_ids.add(id(layer.biases[group]))
        loss = in_domain_loss(self.model, images, labels, labels.new_full((1,), source))
        trained = [p for p in self.model.network.parameters() if p.requires_grad and id(p) not in frozen_ids]
        descend(self.optimizers[0], loss, only=trained)
        return loss

    def cross_domain_stage(self, images: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        """Update every group and the later layers with Eq. 4."""
        loss = cross_domain_loss(self.model, images, labels, weights)
        descend(self.optimizers[0], loss)
        return loss

    def generator_stage(self, images: Tensor, labels: Tensor, domains: Tensor) -> dict[str, Tensor]:
        """Update only the generator, with Eq. 10."""
        terms = self.generator_terms(self.model, images, labels, domains)
        total = torch.stack(list(terms.values())).sum()
        descend(self.optimizers[1], total, only=list(self.model.generator.parameters()))
        return terms

    def generator_terms(self, model: GroupedNet, images: Tensor, labels: Tensor, domains: Tensor) -> dict[str, Tensor]:
        """Return the terms of Eq. 10, each multiplied by its weight."""
        step_size = self.look_ahead if self.stages == "full" else None
        terms = generator_losses(model, images, labels, domains, step_size, self.reduction)
        return terms | {"prior": self.alpha * terms["prior"], "entropy": self.beta * terms["entropy"]}

    def snapshot(self) -> dict[str, Tensor]:
        """Return the mean weight (source, group) that the generator gave the last cross-domain batch."""
        return self.last_weights
