"""A network with F-Conv layers, and the generator that gives those layers their weights."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy

import torch
from torch import Tensor, nn

from dglab._utils.errors import DglabError, unknown_name

from .fconv import FConv
from .generator import WeightGenerator


class GroupedNet(nn.Module):
    """A network with its weight generator. `network` holds the paper's F and theta_Y, and `generator` holds theta_G.

    With several F-Conv layers, the filter axis of the weights runs through all of them in turn.
    """

    def __init__(self, network: nn.Module, in_channels: int = 3) -> None:
        super().__init__()
        self.network = network
        if len({layer.n_groups for layer in self.layers}) != 1:
            raise ValueError("The network needs at least one FConv, and all must have the same number of groups.")
        self.n_groups = self.layers[0].n_groups
        self.n_filters = sum(layer.out_channels for layer in self.layers)
        self.generator = WeightGenerator(in_channels, self.n_groups, self.n_filters)

    @property
    def layers(self) -> list[FConv]:
        return [module for module in self.network.modules() if isinstance(module, FConv)]

    def forward(self, images: Tensor, weights: Tensor | None = None) -> Tensor:
        """Run Algorithm 2: one pass, with no domain label. `weights` (image, group, filter) replace the generator's."""
        if images.ndim == 4:  # the generator and the convolutions are faster in this layout, and can share one copy
            images = images.contiguous(memory_format=torch.channels_last)
        if weights is None:
            weights = self.generator(images)
        with self.using(weights):
            return self.network(images)

    @contextmanager
    def using(self, weights: Tensor) -> Iterator[None]:
        """Set the F-Conv layers' weights inside the block, so that `network` and its parts can be called as usual."""
        if weights.shape[1:] != (self.n_groups, self.n_filters):
            raise ValueError(
                f"Expected weights (image, {self.n_groups}, {self.n_filters}), got {tuple(weights.shape)}."
            )
        layers = self.layers
        try:
            parts = weights.split([layer.out_channels for layer in layers], dim=2)
            for layer, part in zip(layers, parts, strict=True):
                layer.current_weights = part
            yield
        finally:
            for layer in layers:
                layer.current_weights = None


def add_filter_groups(model: nn.Module, n_domains: int, layers: Sequence[str] | str | None = None) -> GroupedNet:
    """Return a copy of `model` with F-Conv in place of some `Conv2d` layers, and a weight generator.

    `layers` are names from `model.named_modules()`; by default the first convolution, as in the paper.
    Every group starts as a copy of the original filters, so the result computes what `model` does.

    >>> grouped = add_filter_groups(torchvision.models.resnet18(), n_domains=3)
    """
    network = deepcopy(model)
    convolutions = {name: module for name, module in network.named_modules() if name and isinstance(module, nn.Conv2d)}
    if not convolutions:
        raise DglabError("The network holds no Conv2d layer, and filter groups take the place of one.")
    first = next(iter(convolutions))
    if layers is None:
        layers = [first]
    elif isinstance(layers, str):
        layers = [layers]
    for name in layers:
        if name not in convolutions:
            raise unknown_name("Conv2d layer", name, convolutions)
        network.set_submodule(name, FConv.from_conv(convolutions[name], n_domains))
    grouped = GroupedNet(network, convolutions[first].in_channels)
    grouped.generator.to(convolutions[first].weight)
    grouped.training = model.training
    return grouped
