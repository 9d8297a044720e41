"""Two small networks: the DSFG paper's for digits, which gives no sizes, and the IRM paper's for Coloured MNIST."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import torch.nn.functional as F
from torch import Tensor, nn

from dglab._utils.errors import DglabError
from dglab._utils.settings import Count, Counts, Settings, Switch
from dglab.dsfg import add_filter_groups
from dglab.methods import Classifier

from .networks import prepare_images, register_network

SIDE = 14  # of the perceptron's images, in pixels
HIDDEN = 390  # units in each of the perceptron's hidden layers


@register_network("conv_net")
@dataclass(frozen=True)
class ConvNetSettings(Settings):
    channels: Counts = (16, 64, 64)
    first_kernel: Count = 5  # the others are 3x3
    pooled_size: Count = 4  # the side of the map that the linear layer sees
    filter_groups: Switch = False  # whether the first convolution is an F-Conv
    kind: Literal["conv_net"] = "conv_net"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.channels:
            raise DglabError("A network needs at least one convolution, and channels is empty.")

    def build(self, n_classes: int, n_domains: int = 1, pretrained: bool = False) -> nn.Module:
        network = ConvNet(self, n_classes)
        return add_filter_groups(network, n_domains) if self.filter_groups else network


class ConvNet(Classifier):
    """Blocks of convolution, max-pooling and ReLU, then a linear classifier."""

    def __init__(self, settings: ConvNetSettings, n_classes: int) -> None:
        super().__init__()
        self.settings = settings
        self.blocks = nn.Sequential()
        for block, (n_in, n_out) in enumerate(pairwise((3, *settings.channels))):
            kernel = settings.first_kernel if block == 0 else 3
            self.blocks.extend([nn.Conv2d(n_in, n_out, kernel, padding=kernel // 2), nn.MaxPool2d(2), nn.ReLU()])
        self.classifier = nn.Linear(settings.channels[-1] * settings.pooled_size**2, n_classes)

    def embed(self, images: Tensor) -> Tensor:
        """Return the features (image, feature) that the classifier receives."""
        images = prepare_images(images, min_size=2 ** len(self.settings.channels))
        features = self.blocks(2 * images - 1)
        if features.shape[2:] != (self.settings.pooled_size, self.settings.pooled_size):
            features = F.adaptive_avg_pool2d(features, self.settings.pooled_size)
        return features.flatten(1)

    def forward(self, images: Tensor) -> Tensor:
        """Map float images (image, 3, height, width) in [0, 1] to logits (image, class)."""
        return self.classifier(self.embed(images))


@register_network("perceptron")
class Perceptron(Classifier):
    """The IRM paper's network: two hidden layers on the red and the green channel."""

    def __init__(self, n_classes: int) -> None:
        super().__init__()
        linear = [nn.Linear(2 * SIDE**2, HIDDEN), nn.Linear(HIDDEN, HIDDEN), nn.Linear(HIDDEN, n_classes)]
        for layer in linear:
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
        self.layers = nn.Sequential(linear[0], nn.ReLU(), linear[1], nn.ReLU(), linear[2])

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[2:] != (SIDE, SIDE):
            images = nn.functional.adaptive_avg_pool2d(images, SIDE)
        return self.layers(images[:, :2].flatten(1))
