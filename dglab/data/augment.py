"""Augmentations that invent new domains by random filtering.

Random numbers come from a CPU generator that the caller owns, so a seed means the same on every device.
Only a filter's few numbers are copied over: the images stay where they are.
"""

import math
from typing import Literal, get_args

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from dglab.errors import unknown_name

Augmentation = Literal["none", "randconv", "pro_randconv"]
AUGMENTATIONS: tuple[str, ...] = get_args(Augmentation)


def augment(name: Augmentation, images: Tensor, labels: Tensor, generator: Generator) -> tuple[Tensor, Tensor]:
    """The batch to train on. Pro-RandConv trains on the clean images too, so it doubles the batch."""
    match name:
        case "none":
            return images, labels
        case "randconv":
            return rand_conv(images, generator), labels
        case "pro_randconv":
            return torch.cat([images, pro_rand_conv(images, generator)]), labels.repeat(2)
    raise unknown_name("augmentation", name, AUGMENTATIONS)


def rand_conv(images: Tensor, generator: Generator) -> Tensor:
    """RandConv (Xu et al., ICLR 2021): mix the batch with its convolution by one random filter.

    A small filter changes colour and texture and leaves shape alone. The result may leave [0, 1].
    """
    size = 1 + 2 * _integer(0, 3, generator)
    weight = _gaussian((3, 3, size, size), 1 / math.sqrt(3 * size**2), generator, images)
    centred = 2 * images - 1
    mixed = torch.lerp(centred, F.conv2d(centred, weight, padding=size // 2), _uniform(0, 1, generator))
    return (mixed + 1) / 2


def pro_rand_conv(images: Tensor, generator: Generator) -> Tensor:
    """Pro-RandConv (Choi et al., CVPR 2023): apply one random block 1 to 10 times.

    The block is a 3x3 convolution with jittered taps, standardisation, a random contrast, and tanh.
    """
    taps = torch.arange(-1, 2, device=images.device) ** 2
    window = torch.exp(-(taps[:, None] + taps) / (2 * _uniform(0.01, 1, generator) ** 2))
    weight = window * _gaussian((3, 3, 3, 3), 1 / math.sqrt(27), generator, images)
    offsets = _gaussian((3, 3, *images.shape[2:], 2), _uniform(0.01, 0.2, generator), generator, images)
    gain, bias = _gaussian((2, 3, 1, 1), 0.5, generator, images)

    centred = 2 * images - 1
    for _ in range(_integer(1, 10, generator)):
        filtered = jittered_conv(centred, weight, offsets)
        centred = torch.tanh(gain * F.instance_norm(filtered) + bias)
    return (centred + 1) / 2


def jittered_conv(images: Tensor, weight: Tensor, offsets: Tensor) -> Tensor:
    """A 3x3 convolution whose taps are moved by `offsets` (3, 3, height, width, xy), in pixels.

    This is torchvision's `deform_conv2d`, made several times faster by sharing the offsets across the batch.
    """
    n, _, height, width = images.shape
    taps = torch.arange(-1, 2, device=images.device)
    x = torch.arange(width, device=images.device) + taps[:, None, None] + offsets[..., 0]
    y = torch.arange(height, device=images.device)[:, None] + taps[:, None, None, None] + offsets[..., 1]
    grid = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], dim=-1).view(1, 9 * height, width, 2)
    sampled = F.grid_sample(images, grid.expand(n, -1, -1, -1), align_corners=False)
    return (weight.flatten(1) @ sampled.view(n, -1, height * width)).view(n, -1, height, width)


def _integer(low: int, high: int, generator: Generator) -> int:
    return int(torch.randint(low, high + 1, (), generator=generator))


def _uniform(low: float, high: float, generator: Generator) -> float:
    return low + (high - low) * float(torch.rand((), generator=generator))


def _gaussian(shape: tuple[int, ...], deviation: float, generator: Generator, like: Tensor) -> Tensor:
    return (deviation * torch.randn(shape, generator=generator)).to(like, non_blocking=True)
