"""Domain shifts whose strengths can be set one at a time, and the named shifts of a stress test."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from .domain import to_bytes, to_float


@dataclass(frozen=True)
class Shift:
    """A change of appearance that keeps the label. Call it on float images; the defaults change nothing."""

    rotation: float = 0.0  # degrees, anticlockwise
    zoom: float = 1.0
    blur: float = 0.0  # the Gaussian's deviation, in pixels
    neighbours: float = 0.0  # brightness of other digits at the left and the right, 0 to 1
    contrast: float = 1.0  # about mid-grey; -1 is the negative
    noise: float = 0.0  # deviation of Gaussian noise, which is the same on every call
    salt_and_pepper: float = 0.0  # the share of the values that turn black or white, the same on every call
    redness: float = 0.0  # how much of the green and the blue is taken away, 0 to 1
    negative: float = 0.0  # the share of the width, from the left, in which dark and light change places

    def __call__(self, images: Tensor) -> Tensor:
        if self.rotation or self.zoom != 1:
            angle = math.radians(self.rotation)
            cos, sin = math.cos(angle), math.sin(angle)
            affine = images.new_tensor([[[cos, -sin, 0], [sin, cos, 0]]]) / self.zoom
            grid = F.affine_grid(affine, [1, *images.shape[1:]], align_corners=False)
            images = F.grid_sample(images, grid.expand(len(images), -1, -1, -1), align_corners=False)
        if self.neighbours:
            half = images.shape[3] // 2
            others = torch.cat([images.roll(1, 0)[..., half:], images.roll(-1, 0)[..., :half]], dim=3)
            images = images.maximum(self.neighbours * others)
        if self.blur:
            images = gaussian_blur(images, images.new_full((len(images),), self.blur))
        images = 0.5 + self.contrast * (images - 0.5)
        if self.negative:
            edge = round(self.negative * images.shape[3])
            images = torch.cat([1 - images[..., :edge], images[..., edge:]], dim=3)
        if self.redness:
            images = images * images.new_tensor([1, 1 - self.redness, 1 - self.redness])[:, None, None]
        if self.salt_and_pepper:
            draws = torch.rand(images.shape, generator=torch.Generator().manual_seed(0)).to(images.device)
            images = images.masked_fill(draws < self.salt_and_pepper / 2, 0)
            images = images.masked_fill(draws > 1 - self.salt_and_pepper / 2, 1)
        if self.noise:
            noise = torch.randn(images.shape, generator=torch.Generator().manual_seed(0))
            images = images + self.noise * noise.to(images.device)
        return images.clamp(0, 1)


def dark_background(images: Tensor) -> Tensor:
    """Replace each bright float image by its negative."""
    return torch.where(images.mean(dim=(1, 2, 3), keepdim=True) > 0.5, 1 - images, images)


def shuffle_tiles(images: Tensor, n_per_side: int, seed: int) -> Tensor:
    """Cut the images into a square of tiles and move every tile, in the same way for all images."""
    n, channels, height, width = images.shape
    if height % n_per_side or width % n_per_side:
        raise ValueError(f"{height}x{width} pixels can't be cut into {n_per_side} equal tiles a side.")
    tiles = images.reshape(n, channels, n_per_side, height // n_per_side, n_per_side, -1)
    tiles = tiles.transpose(3, 4).flatten(2, 3)  # (image, channel, tile, height, width)
    cycle = torch.randperm(n_per_side**2, generator=torch.Generator().manual_seed(seed))
    moved = tiles[:, :, cycle.roll(1)[cycle.argsort()]]  # each tile moves one place along the cycle, so none stays
    return moved.unflatten(2, (n_per_side, n_per_side)).transpose(3, 4).reshape(images.shape)


def gaussian_blur(images: Tensor, deviations: Tensor) -> Tensor:
    """Blur each image by its own deviation (image,), in pixels: one matrix on the rows, one on the columns."""

    def smoother(size: int) -> Tensor:
        positions = torch.arange(size, device=images.device)
        distances = (positions[:, None] - positions) / deviations[:, None, None, None]
        return (-0.5 * distances**2).clamp(min=-30).softmax(dim=-1)  # (image, 1, size, size)

    return smoother(images.shape[2]) @ images @ smoother(images.shape[3]).mT


def compress(images: Tensor, quality: int) -> Tensor:
    """Save float images as JPEG at a quality from 1 to 100, and read them back."""
    return to_float(torch.stack([_through_jpeg(image, quality) for image in to_bytes(images)]))


def _through_jpeg(image: Tensor, quality: int) -> Tensor:
    file = io.BytesIO()
    Image.fromarray(image.permute(1, 2, 0).numpy()).save(file, "jpeg", quality=quality)
    return torch.from_numpy(np.array(Image.open(file))).permute(2, 0, 1)


# Each shift takes float images and a strength from 0 to 1.
SHIFTS: dict[str, Callable[[Tensor, float], Tensor]] = {
    "noise": lambda images, strength: Shift(noise=strength)(images),
    "salt and pepper": lambda images, strength: Shift(salt_and_pepper=0.6 * strength)(images),
    "blur": lambda images, strength: Shift(blur=0.1 * images.shape[3] * strength)(images),
    "jpeg": lambda images, strength: compress(images, quality=1 + round(99 * (1 - strength) ** 2)),
    "contrast": lambda images, strength: Shift(contrast=1 - 0.9 * strength)(images),
    "colour": lambda images, strength: Shift(redness=strength)(images),
    "polarity": lambda images, strength: Shift(negative=strength)(images),
    "rotation": lambda images, strength: Shift(rotation=60 * strength)(images),
    "zoom": lambda images, strength: Shift(zoom=1 + strength)(images),
    "neighbours": lambda images, strength: Shift(neighbours=strength)(images),
}
