"""One interface for pretrained networks of any origin. It takes images, and gives a summary and a map of tokens.

Code that comes with a model is never run.
"""

import inspect
import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dglab._utils.errors import DglabError
from dglab.methods import Classifier, embedding_and_logits
from dglab.models.networks import prepare_images

from .resolver import CONFIG, Origin, fetching


class Features(NamedTuple):
    summary: Tensor  # (image, feature): the class token, or the mean token of a network that has none
    tokens: Tensor  # (image, feature, row, column)


class Encoder(nn.Module):
    """A wrapper that resizes and normalises float images as `network` expects, and reads one layer's output.

    That is the last layer, unless `layer` names an earlier one. The whole picture is kept, although many models' own
    pipelines would crop its border.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, network: Any, mean: Any, deviation: Any, own_side: int, any_side: bool) -> None:
        super().__init__()
        self.network = network
        self.own_side = own_side
        self.any_side = any_side
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("deviation", torch.tensor(deviation).view(-1, 1, 1), persistent=False)

    def forward(self, images: Tensor, layer: int | None = None, resolution: int | None = None) -> Features:
        images = prepare_images(images, 1)
        if resolution not in (None, self.own_side) and not self.any_side:
            raise DglabError(f"This backbone takes only {self.own_side} pixels, got the resolution {resolution}.")
        default_side = max(self.own_side, *images.shape[2:]) if self.any_side else self.own_side
        side = resolution or default_side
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
        n_layers = len(output.hidden_states) - 1
        hidden = output.hidden_states[_checked_layer(layer, n_layers)]
        if hidden.ndim == 3:
            hidden = F.layer_norm(hidden, hidden.shape[2:])
        return as_features(hidden)


class TimmEncoder(Encoder):
    def read(self, pixels: Tensor, layer: int | None) -> Features:
        if layer is not None:
            indices = [_checked_layer(layer, len(self.network.feature_info)) - 1]
            intermediates = self.network.forward_intermediates(pixels, indices, norm=True)[1]
            return as_features(intermediates[0])
        hidden = self.network.forward_features(pixels)
        channels_last = hidden.ndim == 4 and hidden.shape[1] != self.network.num_features
        return as_features(hidden.permute(0, 3, 1, 2) if channels_last else hidden)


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


def as_features(hidden: Tensor) -> Features:
    """Make `Features` from a feature map, or from a sequence (image, token, feature).

    A sequence holds any special tokens first, and then a square of patches.
    """
    if hidden.ndim == 4:
        return Features(hidden.mean(dim=(2, 3)), hidden)
    side = math.isqrt(hidden.shape[1])
    tokens = hidden[:, -(side**2) :].mT.unflatten(2, (side, side))
    has_class_token = hidden.shape[1] > side**2
    summary = hidden[:, 0] if has_class_token else hidden.mean(dim=1)
    return Features(summary, tokens)


def _checked_layer(layer: int, n_layers: int) -> int:
    if layer > n_layers:
        raise DglabError(f"layer must be from 1 to {n_layers} for this backbone, got {layer}.")
    return layer


def open_encoder(origin: Origin) -> Encoder:
    from huggingface_hub import hf_hub_download

    name = origin.name
    local = Path(name).is_absolute()
    with fetching(origin.weights or name):
        if origin.weights:
            return _from_timm(name, pretrained_cfg_overlay={"file": origin.weights})
        config = Path(name, CONFIG) if local else Path(hf_hub_download(name, CONFIG, revision=origin.revision))
        if "pretrained_cfg" in json.loads(config.read_bytes()):
            return _from_timm(f"local-dir:{name}" if local else f"hf-hub:{name}@{origin.revision}")
        return _from_transformers(name, {} if local else {"revision": origin.revision})


def _from_timm(name: str, **options: Any) -> Encoder:
    import timm

    network: Any = timm.create_model(name, pretrained=True, num_classes=0, **options)
    stretches = "dynamic_img_size" in inspect.signature(type(network)).parameters
    if stretches:
        options |= {"dynamic_img_size": True, "dynamic_img_pad": True}
        network = timm.create_model(name, pretrained=True, num_classes=0, **options)
    config = network.pretrained_cfg
    any_side = stretches or not config.get("fixed_input_size")
    return TimmEncoder(network, config["mean"], config["std"], config["input_size"][-1], any_side).eval()


def _from_transformers(name: str, options: dict[str, Any]) -> Encoder:
    from transformers import AutoImageProcessor, AutoModel

    with _quiet_transformers():
        # Without `use_kernels=False`, transformers may fetch code from the hub and run it.
        network, report = AutoModel.from_pretrained(
            name, trust_remote_code=False, use_kernels=False, use_safetensors=True, output_loading_info=True, **options
        )
        processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False, **options).to_dict()
    missing = sorted(key for key in report["missing_keys"] if not re.search("pooler|num_batches_tracked", key))
    if missing:
        raise DglabError(f"The weights of {name} lack {len(missing)} of its tensors, such as {missing[0]}.")
    network = getattr(network, "vision_model", network).float()  # the image half of a model of images and text
    size = dict(processor["crop_size"] if processor.get("do_center_crop") else processor["size"])
    side = size.get("height") or size["shortest_edge"]
    normalises = processor.get("do_normalize")
    mean = processor["image_mean"] if normalises else [0.0]
    deviation = processor["image_std"] if normalises else [1.0]
    return TransformersEncoder(network, mean, deviation, side, any_side=True).eval()


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """Silence transformers, which would list the classifier's weights that we leave out on purpose."""
    from transformers import logging

    verbosity = logging.get_verbosity()
    had_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
