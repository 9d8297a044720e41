"""How dglab 0.2 read a backbone: it guessed the tokens from their number, and read only part of the processor.

The guess is right for DINOv2, ViT and ResNet, and wrong for SigLIP, CLIP and others. A run's classifier fits the
features that it was trained on, so a run that version 0.2 stored keeps this reading. No new run gets it.
"""

import math
from typing import Any

from torch import Tensor

from .encoders import Encoder, Features, TimmEncoder, TransformersEncoder
from .opening import takes_any_side


def guessing_encoder(network: Any, processor: Any) -> Encoder:
    """Wrap what `opening.load_network` returned, as version 0.2 did."""
    if processor is None:
        config = network.pretrained_cfg
        side = config["input_size"][-1]
        return GuessingTimmEncoder(network, config["mean"], config["std"], side, takes_any_side(network)).eval()
    stated = processor.to_dict()
    size = dict(stated["crop_size"] if stated.get("do_center_crop") else stated["size"])
    side = size.get("height") or size["shortest_edge"]
    normalises = stated.get("do_normalize")
    mean = stated["image_mean"] if normalises else [0.0]
    deviation = stated["image_std"] if normalises else [1.0]
    return GuessingTransformersEncoder(network, mean, deviation, side, any_side=True).eval()


class GuessingTransformersEncoder(TransformersEncoder):
    def read(self, pixels: Tensor, layer: int | None) -> Features:
        hidden, _ = self.outputs(pixels, layer)
        return as_features(hidden)


class GuessingTimmEncoder(TimmEncoder):
    def read(self, pixels: Tensor, layer: int | None) -> Features:
        if layer is not None:
            return as_features(self.intermediate(pixels, layer))
        hidden = self.network.forward_features(pixels)
        channels_last = hidden.ndim == 4 and hidden.shape[1] != self.network.num_features
        return as_features(hidden.permute(0, 3, 1, 2) if channels_last else hidden)


def as_features(hidden: Tensor) -> Features:
    """Make `Features` from a feature map, or from a sequence whose largest square of last tokens is the patches."""
    if hidden.ndim == 4:
        return Features(hidden.mean(dim=(2, 3)), hidden)
    side = math.isqrt(hidden.shape[1])
    tokens = hidden[:, -(side**2) :].mT.unflatten(2, (side, side))
    has_class_token = hidden.shape[1] > side**2
    summary = hidden[:, 0] if has_class_token else hidden.mean(dim=1)
    return Features(summary, tokens)
