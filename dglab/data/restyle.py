"""Redraw light-on-dark digits as other writers, printers and cameras might.

The recipe `robust` applies these augmentations in order. Every image gets its own random numbers. The augmentations
use no data but the batch: even the textures are made from noise.
"""

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from dglab._utils.randomness import Draws

from .shifts import gaussian_blur


def warp(images: Tensor, generator: Generator) -> Tensor:
    """Enlarge, stretch, slant, turn, move and bend each image."""
    draw = Draws(images, generator)
    size = images.shape[2:]
    height = draw.each(0.9, 1.45, ())
    width = height * draw.each(-0.45, 0.3, ()).exp()
    turn = draw.each(-0.15, 0.15, ())
    slant = draw.each(-0.3, 0.3, ())
    x = draw.each(-0.15, 0.15, ())
    y = draw.each(-0.12, 0.12, ())
    affine = torch.stack([1 / width, (slant - turn) / height, x, turn / width, 1 / height, y], dim=1).view(-1, 2, 3)
    bends = F.interpolate(draw.gaussian((len(images), 2, 4, 4), 0.05), size, mode="bicubic", align_corners=True)
    grid = F.affine_grid(affine, list(images.shape), align_corners=False) + bends.permute(0, 2, 3, 1)
    return F.grid_sample(images, grid, align_corners=False)


def pen(images: Tensor, generator: Generator) -> Tensor:
    """Make the strokes thinner or bolder, by cutting a blurred copy at a random level."""
    draw = Draws(images, generator)
    blurred = gaussian_blur(images, draw.each(0.6, 1.4, ()))
    level = draw.each(0.15, 0.6) * blurred.amax(dim=(1, 2, 3), keepdim=True)
    redrawn = ((blurred - level) / (level + 1e-6) * 1.5 + 0.5).clamp(0, 1)
    return redrawn.where(draw.chance(0.7), images)


def neighbours(images: Tensor, generator: Generator) -> Tensor:
    """Put other digits of the batch at the left and the right, and sometimes a straight edge along a side."""
    draw = Draws(images, generator)
    x = torch.linspace(-1, 1, images.shape[3], device=images.device)
    y = torch.linspace(-1, 1, images.shape[2], device=images.device)
    inked = images.amax(dim=(1, 2), keepdim=True) > 0.5  # (image, 1, 1, column)
    left = x.where(inked, 1).amin(dim=3, keepdim=True)
    right = x.where(inked, -1).amax(dim=3, keepdim=True)
    ink = images
    for side, own_edge, other_edge in ((1, right, left), (-1, left, right)):
        shift = own_edge - other_edge.roll(side, 0) + side * draw.each(0.1, 0.45)
        shift = side * (side * shift).clamp(min=0.55)  # the labelled digit stays the one nearest the middle
        grid = torch.stack(torch.broadcast_tensors(x - shift[:, 0], y[:, None]), dim=-1)
        ink = ink.maximum(F.grid_sample(images.roll(side, 0), grid, align_corners=True) * draw.chance(0.5))
    tilted_x = x + draw.each(-0.15, 0.15) * y[:, None]
    is_vertical = draw.chance(0.5)
    tilted_y = y[:, None] + draw.each(-0.15, 0.15) * x
    across = tilted_x.where(is_vertical, tilted_y)  # the position across the straight edge
    border = (20 * (across * draw.each(-1, 1).sign() - draw.each(0.65, 1))).sigmoid()
    return ink.maximum(border * draw.each(0.3, 1) * draw.chance(0.3))


def texture(images: Tensor, generator: Generator) -> Tensor:
    """Lay a third of the images on coloured blotches, which the digit inverts."""
    draw = Draws(images, generator)
    clouds = sum(draw.each(0, 1) ** 2 * (_clouds(draw, 1, n) + 0.4 * _clouds(draw, 3, n)) for n in (3, 6, 14))
    patches = (4 * _clouds(draw, 1, 4)).tanh() * draw.each(-0.8, 0.8, (3, 1, 1)) * draw.chance(0.5)
    background = (draw.each(-1.5, 1.5) + draw.each(-0.8, 0.8, (3, 1, 1)) + clouds + patches).sigmoid()
    return (background - images).abs().where(draw.chance(1 / 3), images)


def paint(images: Tensor, generator: Generator) -> Tensor:
    """Give ink and background random colours, uneven light, and sometimes a shadow."""
    draw = Draws(images, generator)
    dark = draw.each(0, 0.45, (3, 1, 1))
    light = draw.each(0.55, 1, (3, 1, 1))
    shadow = images.roll((draw.integer(-2, 2), draw.integer(-2, 2)), dims=(2, 3))
    ink = images + (1 - images) * shadow * draw.each(-0.6, 0.4) * draw.chance(0.3)
    ink = ink + draw.each(0, 0.25) * _clouds(draw, 1, 3)
    return torch.lerp(dark, light, ink.where(draw.chance(0.5), 1 - ink)).clamp(0, 1)


def camera(images: Tensor, generator: Generator) -> Tensor:
    """Blur, lower the contrast, and add noise."""
    draw = Draws(images, generator)
    blurred = gaussian_blur(images, 0.2 + 1.8 * draw.each(0, 1, ()) ** 2)
    grain = gaussian_blur(draw.gaussian(images.shape), draw.each(0.2, 1.2, ())) * draw.each(0, 0.08)
    return torch.lerp(draw.each(0.2, 0.8), blurred + grain, draw.each(0.3, 1)).clamp(0, 1)


def _clouds(draw: Draws, channels: int, coarseness: int) -> Tensor:
    """Return smooth noise with `coarseness` bumps a side."""
    coarse = draw.gaussian((len(draw.images), channels, coarseness, coarseness))
    return F.interpolate(coarse, draw.images.shape[2:], mode="bilinear", align_corners=True)


IN_ORDER = (warp, pen, neighbours, texture, paint, camera)
