"""Looking inside any model: the input of a layer, the last features, and saliency."""

import torch
from torch import Tensor, nn

from dglab.bomf import BoMF
from dglab.methods import embedding_and_logits

from .front_ends import Centre, Normalise


@torch.no_grad()
def input_of(layer: nn.Module, model: nn.Module, images: Tensor) -> Tensor:
    """Return the feature map that `layer` receives when `model` sees float `images`."""
    seen: list[Tensor] = []
    with layer.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0])):
        model(images)
    return seen[0]


def as_pixels(features: Tensor, model: nn.Module) -> Tensor:
    """Rescale the input or the output of the first BoMF layer of `model` to the range of images, [0, 1]."""
    first = next(module for module in model.modules() if isinstance(module, Centre | Normalise | BoMF))
    return features if isinstance(first, BoMF) else first.undo(features)


@torch.no_grad()
def features_of(model: nn.Module, images: Tensor) -> Tensor:
    """Return the features (image, feature) that the last linear layer of `model` receives for float `images`."""
    return torch.cat([embedding_and_logits(model, batch)[0] for batch in images.split(128)])


@torch.enable_grad()
def saliency(model: nn.Module, image: Tensor) -> Tensor:
    """Return how strongly each pixel (height, width) of a float image moves the model's largest logit."""
    image = image.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(model(image[None]).max(), image)
    return gradient.norm(dim=0)
