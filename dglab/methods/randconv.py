"""Random convolutions, which change an image's colour and texture but keep its shapes."""

import math

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from dglab._utils.randomness import Draws


def rand_conv(images: Tensor, generator: Generator) -> Tensor:
    """Apply RandConv (Xu et al., ICLR 2021): mix the batch with its convolution by one random filter.

    A small filter changes colour and texture but keeps shapes. The result may lie outside [0, 1].
    """
    draw = Draws(images, generator)
    size = 1 + 2 * draw.integer(0, 3)
    weight = draw.gaussian((3, 3, size, size), 1 / math.sqrt(3 * size**2))
    centred = 2 * images - 1
    filtered = F.conv2d(centred, weight, padding=size // 2)
    mixed = torch.lerp(centred, filtered, draw.number(0, 1))
    return (mixed + 1) / 2


def pro_rand_conv(images: Tensor, generator: Generator) -> Tensor:
    """Apply Pro-RandConv (Choi et al., CVPR 2023): run one random block 1 to 10 times.

    The block is a 3x3 convolution whose taps drift smoothly, then standardisation, a random contrast, and tanh.
    """
    draw = Draws(images, generator)
    squared_taps = torch.arange(-1, 2, device=images.device) ** 2
    window = torch.exp(-(squared_taps[:, None] + squared_taps) / (2 * draw.number(0.01, 1) ** 2))
    weight = window * draw.gaussian((3, 3, 3, 3), 1 / math.sqrt(27))
    noise = draw.gaussian((3, 3, 2, *images.shape[2:]))
    offsets = smooth_field(noise).movedim(2, -1) * draw.number(0.01, 0.2)
    gain, bias = draw.gaussian((2, 3, 1, 1), 0.5)

    centred = 2 * images - 1
    for _ in range(draw.integer(1, 10)):
        filtered = jittered_conv(centred, weight, offsets)
        centred = torch.tanh(gain * F.instance_norm(filtered) + bias)
    return (centred + 1) / 2


def smooth_field(noise: Tensor, exponent: float = 10.0) -> Tensor:
    """Turn white noise (..., height, width) into Gaussian random fields of mean 0 and deviation 1.

    Their power at frequency f is proportional to `f ** -exponent`.
    """
    height, width = noise.shape[-2:]
    down = torch.fft.fftfreq(height, 1 / height, device=noise.device)  # in cycles per image
    across = torch.fft.rfftfreq(width, 1 / width, device=noise.device)
    amplitude = torch.hypot(down[:, None], across) ** (-exponent / 2)
    amplitude[0, 0].zero_()
    field = torch.fft.irfft2(torch.fft.rfft2(noise) * amplitude, s=(height, width))
    return field * (field.square().mean(dim=(-2, -1), keepdim=True) + 1e-12).rsqrt()


def jittered_conv(images: Tensor, weight: Tensor, offsets: Tensor) -> Tensor:
    """Apply a 3x3 convolution whose taps are moved by `offsets` (3, 3, height, width, xy), in pixels.

    This is torchvision's `deform_conv2d`, made several times faster by sharing the offsets across the batch.
    """
    n, _, height, width = images.shape
    taps = torch.arange(-1, 2, device=images.device)
    x = torch.arange(width, device=images.device) + taps[:, None, None] + offsets[..., 0]
    y = torch.arange(height, device=images.device)[:, None] + taps[:, None, None, None] + offsets[..., 1]
    grid = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], dim=-1).view(1, 9 * height, width, 2)
    sampled = F.grid_sample(images, grid.expand(n, -1, -1, -1), align_corners=False)
    return (weight.flatten(1) @ sampled.view(n, -1, height * width)).view(n, -1, height, width)
