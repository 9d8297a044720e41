"""One interface for pretrained networks of any origin. It takes images, and gives a summary and a map of tokens."""

import inspect
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dglab._utils.errors import DglabError
from dglab.methods import Classifier, embedding_and_logits
from dglab.models.networks import prepare_images

RGB = (0, 1, 2)
# What transformers and timm call the learned tokens that come before the patches.
PREFIX_TOKENS = ("cls_token", "class_embedding", "distillation_token", "register_tokens")


class Features(NamedTuple):
    summary: Tensor  # (image, feature): the model's own pooled output, such as its class token
    tokens: Tensor  # (image, feature, row, column)


class Encoder(nn.Module):
    """A wrapper that resizes and normalises float images as `network` expects, and reads one layer's output.

    That is the last layer, unless `layer` names an earlier one. The whole picture is kept, although many models' own
    pipelines would crop its border. `channels` is the order in which the network takes red, green and blue.
    """

    mean: Tensor
    deviation: Tensor
    gave_sequence = False  # whether the last call's tokens came as a sequence, which we laid out as a map

    def __init__(
        self, network: Any, mean: Any, deviation: Any, own_side: int, any_side: bool, channels: Sequence[int] = RGB
    ) -> None:
        super().__init__()
        self.network = network
        self.own_side = own_side
        self.any_side = any_side
        self.channels = tuple(channels)
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("deviation", torch.tensor(deviation).view(-1, 1, 1), persistent=False)

    def forward(self, images: Tensor, layer: int | None = None, resolution: int | None = None) -> Features:
        return self.read(self.pixels(images, resolution), layer)

    def pixels(self, images: Tensor, resolution: int | None) -> Tensor:
        """Return the network's input."""
        images = prepare_images(images, 1)
        side = self.side_for(images, resolution)
        if images.shape[2:] != (side, side):
            images = F.interpolate(images, side, mode="bicubic", antialias=True).clamp(0, 1)
        if self.channels != RGB:
            images = torch.stack([images[:, channel] for channel in self.channels], dim=1)
        return (images - self.mean) / self.deviation

    def side_for(self, images: Tensor, resolution: int | None) -> int:
        """Return the side, in pixels, at which the network sees these images."""
        if self.any_side:
            return resolution or max(self.own_side, *images.shape[2:])
        if resolution not in (None, self.own_side):
            raise DglabError(f"This backbone takes only {self.own_side} pixels, got the resolution {resolution}.")
        return self.own_side

    def read(self, pixels: Tensor, layer: int | None) -> Features:
        raise NotImplementedError

    def split_tokens(self, hidden: Tensor, n_prefix: int, n_patches: int | None = None) -> Features:
        """Make `Features` from a feature map, or from a sequence (image, token, feature).

        A sequence must hold `n_prefix` learned tokens, and then a square of patches, row by row. The summary is the
        first learned token, or else the mean of the patches.
        """
        self.gave_sequence = hidden.ndim == 3
        if hidden.ndim == 4:
            return Features(hidden.mean(dim=(2, 3)), hidden)
        patches = hidden[:, n_prefix:]
        n_found = patches.shape[1]
        side = math.isqrt(n_found)
        if n_found == 0 or n_found != (n_patches or side**2):
            wanted = f"its {n_patches} patches" if n_patches else "a square of patches"
            raise DglabError(f"After its {n_prefix} prefix tokens it gives {n_found} tokens, which are not {wanted}.")
        summary = hidden[:, 0] if n_prefix else patches.mean(dim=1)
        return Features(summary, patches.mT.unflatten(2, (side, side)))


class TransformersEncoder(Encoder):
    uses_pooler = True  # whether the summary is the model's `pooler_output`, if it gives one

    def read(self, pixels: Tensor, layer: int | None) -> Features:
        config = self.network.config
        n_patches = None  # known only for a plain ViT. A model with stages, or `depths`, merges its patches.
        if isinstance(getattr(config, "patch_size", None), int) and not hasattr(config, "depths"):
            n_patches = (pixels.shape[2] // config.patch_size) ** 2

        options = {}
        if config.model_type == "vit_mae":  # it sorts the patches by this noise, and drops `mask_ratio` of them
            config.mask_ratio = 0.0
            options["noise"] = torch.arange(n_patches or 0, device=pixels.device).expand(pixels.shape[0], -1)
        hidden, pooled = self.outputs(pixels, layer, **options)

        features = self.split_tokens(hidden, count_prefix_tokens(self.network), n_patches)
        if pooled is None or not self.uses_pooler:
            return features
        return Features(pooled.flatten(1), features.tokens)

    def outputs(self, pixels: Tensor, layer: int | None, **options: Any) -> tuple[Tensor, Tensor | None]:
        """Return one layer's output, and the pooled output. Only the last layer has a pooled output."""
        if "interpolate_pos_encoding" in inspect.signature(self.network.forward).parameters:
            options["interpolate_pos_encoding"] = True
        output = self.network(pixel_values=pixels, output_hidden_states=layer is not None, **options)
        if layer is None:
            return output.last_hidden_state, output.get("pooler_output")
        n_layers = len(output.hidden_states) - 1
        hidden = output.hidden_states[_checked_layer(layer, n_layers)]
        if hidden.ndim == 3:
            hidden = F.layer_norm(hidden, hidden.shape[2:])
        return hidden, None


class TimmEncoder(Encoder):
    def read(self, pixels: Tensor, layer: int | None) -> Features:
        network = self.network
        n_prefix = getattr(network, "num_prefix_tokens", None) or count_prefix_tokens(network)
        if layer is None:
            hidden = network.forward_features(pixels)
            if not isinstance(hidden, Tensor):
                raise DglabError("It gives several sequences of tokens, and dglab reads one.")
            summary = network.forward_head(hidden, pre_logits=True)
            if hidden.ndim == 4 and self._has_channels_last(hidden):
                hidden = hidden.permute(0, 3, 1, 2)
            return Features(summary, self.split_tokens(hidden, n_prefix).tokens)

        if n_prefix and "return_prefix_tokens" in inspect.signature(network.forward_intermediates).parameters:
            tokens, prefix = self.intermediate(pixels, layer, return_prefix_tokens=True)
            sequence = torch.cat([prefix, tokens.flatten(2).mT], dim=1)
            return Features(network.forward_head(sequence, pre_logits=True), tokens)
        return self.split_tokens(self.intermediate(pixels, layer), n_prefix=0)

    def intermediate(self, pixels: Tensor, layer: int, **options: Any) -> Any:
        """Return one layer's output as a map (image, feature, row, column)."""
        indices = [_checked_layer(layer, len(self.network.feature_info)) - 1]
        _, intermediates = self.network.forward_intermediates(pixels, indices, norm=True, **options)
        return intermediates[0]

    def _has_channels_last(self, hidden: Tensor) -> bool:
        declared = getattr(self.network, "output_fmt", None) == "NHWC"
        return declared or hidden.shape[1] != self.network.num_features


class ClassifierEncoder(Encoder):
    """An earlier run's network. Its embedding is the summary, and its last feature map gives the tokens."""

    def __init__(self, network: Classifier) -> None:
        side = network.image_size[0] if network.image_size else 32
        super().__init__(network, [0.0], [1.0], side, any_side=False)

    def read(self, pixels: Tensor, layer: int | None) -> Features:
        if layer is not None:
            raise DglabError("A run is read at its last layer. Leave `layer` out.")
        last_map = pixels

        def keep(module: nn.Module, inputs: object, output: object) -> None:
            nonlocal last_map
            if isinstance(output, Tensor) and output.ndim == 4 and output.shape[2] > 1:
                last_map = output

        hooks = [module.register_forward_hook(keep) for module in self.network.modules()]
        try:
            embedding = embedding_and_logits(self.network, pixels)[0]
            return Features(embedding, last_map)
        finally:
            for hook in hooks:
                hook.remove()


def count_prefix_tokens(network: nn.Module) -> int:
    learned = [tensor for name, tensor in network.named_parameters() if name.endswith(PREFIX_TOKENS)]
    return sum(tensor.shape[:-1].numel() for tensor in learned)


def _checked_layer(layer: int, n_layers: int) -> int:
    if layer > n_layers:
        raise DglabError(f"layer must be from 1 to {n_layers} for this backbone, got {layer}.")
    return layer
