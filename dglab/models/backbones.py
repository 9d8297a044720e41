"""The papers' larger networks, with BoMF before their first two blocks, or F-Conv as their first convolution."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from dglab.bomf import BoMF, BoMFSettings
from dglab.errors import DglabError
from dglab.settings import NonNegative, Settings, Switch

from .contract import Classifier
from .convert import add_filter_groups
from .front_ends import Blur
from .inputs import prepared
from .networks import register_network
from .pretrained import load_pretrained
from .wide_resnet import SMALL_WIDTHS, WIDTHS, small_cnn, wide_resnet_16_4

Architecture = Literal["wide_resnet_16_4", "small_cnn", "alexnet", "resnet18", "resnet50"]


@register_network("backbone")
@dataclass(frozen=True)
class BackboneSettings(Settings):
    architecture: Architecture = "resnet18"
    weights: str | None = None  # to start from: "torchvision", a Hugging Face or timm name, a run, or a file
    bomf: tuple[BoMFSettings, ...] = ()
    filter_groups: Switch = False
    kind: Literal["backbone"] = "backbone"
    centred: Switch = False  # whether the first BoMF gets normalised pixels. Stored runs that don't say mean False.
    blur: NonNegative = 0.0  # the deviation, in pixels, of a Gaussian blur before the first layer

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights and self.architecture in ("wide_resnet_16_4", "small_cnn"):
            raise DglabError(f"{self.architecture} is trained from scratch, and takes no weights.")
        if len(self.bomf) > 2:
            raise DglabError(f"A backbone has places for 2 BoMF layers, got {len(self.bomf)}.")

    def build(self, n_classes: int, n_domains: int = 1, pretrained: bool = False) -> nn.Module:
        """`weights` are fetched only if `pretrained`, so that a finished run opens without them."""
        network = Backbone(self, n_classes, pretrained)
        return add_filter_groups(network, n_domains) if self.filter_groups else network


class Backbone(Classifier):
    """Normalisation, [BoMF,] the first block, [BoMF,] the rest, and a new linear classifier."""

    def __init__(self, settings: BackboneSettings, n_classes: int, pretrained: bool = False) -> None:
        super().__init__()
        stem, body, width = _parts(settings.architecture, settings.weights if pretrained else None)
        layers: OrderedDict[str, nn.Module] = OrderedDict()
        if settings.blur:
            layers["blur"] = Blur(settings.blur)
        for number, block in enumerate(({"normalise": Normalise(), "stem": stem}, {"body": body})):
            if number < len(settings.bomf):
                layers[f"bomf{number + 1}"] = BoMF(**vars(settings.bomf[number]))
            layers.update(block)
        if settings.centred:
            layers.move_to_end("normalise", last=False)
        self.features, self.classifier = nn.Sequential(layers), nn.Linear(width, n_classes)
        self.min_size = 63 if settings.architecture == "alexnet" else 32

    def embed(self, images: Tensor) -> Tensor:
        """What the classifier sees: (image, feature)."""
        return self.features(prepared(images, self.min_size))

    def forward(self, images: Tensor) -> Tensor:
        """Float images (image, 3, height, width) in [0, 1] to logits (image, class)."""
        return self.classifier(self.embed(images))


class Normalise(nn.Module):
    """By ImageNet's statistics, as pretrained weights expect."""

    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1), persistent=False)
        self.register_buffer("deviation", torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.deviation

    def undo(self, features: Tensor) -> Tensor:
        return features * self.deviation + self.mean


def _parts(architecture: Architecture, weights: str | None) -> tuple[nn.Module, nn.Module, int]:
    """The first block, the rest up to the last layer, and that layer's number of inputs."""
    if architecture == "wide_resnet_16_4":
        return *wide_resnet_16_4(), WIDTHS[-1]
    if architecture == "small_cnn":
        return *small_cnn(), SMALL_WIDTHS[-1]
    from torchvision.models import get_model  # takes a second to import

    layers: list[Any]
    network = get_model(architecture)
    if architecture == "alexnet":
        layers, n_stem = [*network.features, network.avgpool, nn.Flatten(), *network.classifier], 3
    else:
        layers, n_stem = [*list(network.children())[:-1], nn.Flatten(), network.fc], 4
    stem, body = nn.Sequential(*layers[:n_stem]), nn.Sequential(*layers[n_stem:-1])
    if weights:
        run_names = [*stem.state_dict(prefix="features.stem."), *body.state_dict(prefix="features.body.")]
        load_pretrained(network, architecture, weights, run_names)
    return stem, body, layers[-1].in_features
