"""Pretrained networks of any origin, behind one interface: images in, a summary and a map of tokens out."""

import inspect
import math
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dglab.errors import DglabError

from .contract import Classifier, embedding_and_logits
from .inputs import prepared


class Features(NamedTuple):
    summary: Tensor  # (image, feature): the class token, or the mean token of a network that has none
    tokens: Tensor  # (image, feature, row, column)


class Encoder(nn.Module):
    """Resize and normalise float images as `network` expects, and read its last layer, or an earlier `layer`.

    The whole picture is kept, where many models' own pipelines would crop its border.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, network: Any, mean: Any, deviation: Any, own_side: int, any_side: bool) -> None:
        super().__init__()
        self.network, self.own_side, self.any_side = network, own_side, any_side
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("deviation", torch.tensor(deviation).view(-1, 1, 1), persistent=False)

    def forward(self, images: Tensor, layer: int | None = None, resolution: int | None = None) -> Features:
        images = prepared(images, 1)
        if resolution not in (None, self.own_side) and not self.any_side:
            raise DglabError(f"This backbone takes only {self.own_side} pixels, got the resolution {resolution}.")
        side = resolution or max(self.own_side, *images.shape[2:] if self.any_side else (0,))
        if images.shape[2:] != (side, side):
            images = F.interpolate(images, side, mode="bicubic", antialias=True).clamp(0, 1)
        return self.read((images - self.mean) / self.deviation, layer)

    def read(self, pixels: Tensor, layer: int | None) -> Features:
        raise NotImplementedError


class TransformersEncoder(Encoder):
    def read(self, pixels: Tensor, layer: int | None) -> Features:
        stretches = "interpolate_pos_encoding" in inspect.signature(self.network.forward).parameters
        options = {"interpolate_pos_encoding": True} if stretches else {}
        output = self.network(pixel_values=pixels, output_hidden_states=layer is not None, **options)
        if layer is None:
            return as_features(output.last_hidden_state)
        hidden = output.hidden_states[_checked_layer(layer, len(output.hidden_states) - 1)]
        return as_features(F.layer_norm(hidden, hidden.shape[2:]) if hidden.ndim == 3 else hidden)


class TimmEncoder(Encoder):
    def read(self, pixels: Tensor, layer: int | None) -> Features:
        if layer is not None:
            indices = [_checked_layer(layer, len(self.network.feature_info)) - 1]
            return as_features(self.network.forward_intermediates(pixels, indices, norm=True)[1][0])
        hidden = self.network.forward_features(pixels)
        channels_last = hidden.ndim == 4 and hidden.shape[1] != self.network.num_features
        return as_features(hidden.permute(0, 3, 1, 2) if channels_last else hidden)


class ClassifierEncoder(Encoder):
    """An earlier run's network. Its embedding is the summary, and its last feature map gives the tokens."""

    def __init__(self, network: Classifier) -> None:
        super().__init__(network, [0.0], [1.0], (network.image_size or (32,))[0], any_side=False)

    def read(self, pixels: Tensor, layer: int | None) -> Features:
        if layer is not None:
            raise DglabError("A run is read at its last layer. Leave `layer` out.")
        maps = [pixels]

        def keep(module: nn.Module, inputs: object, output: object) -> None:
            if isinstance(output, Tensor) and output.ndim == 4 and output.shape[2] > 1:
                maps[0] = output

        hooks = [module.register_forward_hook(keep) for module in self.network.modules()]
        try:
            return Features(embedding_and_logits(self.network, pixels)[0], maps[0])
        finally:
            for hook in hooks:
                hook.remove()


def as_features(hidden: Tensor) -> Features:
    """From a feature map, or from a sequence (image, token, feature): any special tokens, then a square of patches."""
    if hidden.ndim == 4:
        return Features(hidden.mean(dim=(2, 3)), hidden)
    side = math.isqrt(hidden.shape[1])
    tokens = hidden[:, -(side**2) :].mT.unflatten(2, (side, side))
    return Features(hidden[:, 0] if hidden.shape[1] > side**2 else hidden.mean(dim=1), tokens)


def _checked_layer(layer: int, n_layers: int) -> int:
    if layer > n_layers:
        raise DglabError(f"layer must be from 1 to {n_layers} for this backbone, got {layer}.")
    return layer
