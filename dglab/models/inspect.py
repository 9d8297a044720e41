"""Looking inside any model."""

import torch
from torch import Tensor, nn

from dglab.bomf import BoMF


@torch.no_grad()
def input_of(layer: nn.Module, model: nn.Module, images: Tensor) -> Tensor:
    """The feature map that `layer` receives when `model` sees float `images`."""
    seen: list[Tensor] = []
    with layer.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0])):
        model(images)
    return seen[0]


def bomf_layers(model: nn.Module) -> list[BoMF]:
    """The BoMF layers of any model, in order."""
    return [module for module in model.modules() if isinstance(module, BoMF)]
