"""A ResNet's 3 by 3 convolutions by Winograd's method, which shortens the PACS studies on a CPU.

Each tile of an image and each filter is taken as a polynomial, and their product is found from its values at a few
points. That takes a quarter to a third of `F.conv2d`'s multiplications, and agrees with it to about five digits.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

POINTS = (0.0, 1.0, -1.0, 0.5, -2.0)  # and infinity
SAME = ((1, 1), (1, 1), (1, 1), 1)  # stride, padding, dilation and groups
MIN_CHANNELS = 128  # with fewer, the transforms cost more than they save


class WinogradConvolutions(TorchFunctionMode):
    """While active, the convolutions that gain by it use `winograd_conv`."""

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is F.conv2d and args[3:] == SAME and args[2] is None and not torch.is_autocast_enabled("cpu"):
            images, filters = args[:2]
            _, n_channels, height, width = images.shape
            fits = height == width and 0 in (height % 3, height % 4) and filters.shape[2:] == (3, 3)
            if fits and n_channels >= MIN_CHANNELS and images.is_cpu and images.dtype == torch.float32:
                return winograd_conv(images, filters)
        return function(*args, **(kwargs or {}))


def winograd_conv(images: Tensor, filters: Tensor) -> Tensor:
    """`F.conv2d(images, filters, padding=1)`, for square images whose side is a multiple of 3 or 4."""
    n_out, n_in, side = *filters.shape[:2], images.shape[2]
    to_image, to_filter, back = transforms(3 if side % 4 else 4)
    x = Tiles.apply(images.permute(0, 2, 3, 1), to_image, side, False)
    w = (to_filter @ filters.reshape(-1, 9).T).view(-1, n_out, n_in)
    return Tiles.apply(x @ w.mT, back, side, True).permute(0, 3, 1, 2)


@cache
def transforms(step: int) -> tuple[Callable[..., np.ndarray], Tensor, Callable[..., np.ndarray]]:
    def powers(n: int) -> np.ndarray:
        return np.vstack([np.vander(POINTS[: step + 1], n, increasing=True), np.eye(n)[-1]])

    to_filter = torch.from_numpy(np.kron(powers(3), powers(3))).float()
    return tiling(np.linalg.inv(powers(step + 2)).T, step), to_filter, tiling(powers(step), step)


class Tiles(torch.autograd.Function):
    """A tiling or its transpose. Each is linear, and so the gradient of the other."""

    @staticmethod
    def forward(context: Any, values: Tensor, kernel: Callable[..., np.ndarray], side: int, back: bool) -> Tensor:
        context.transposed = kernel, side, not back
        return torch.from_numpy(kernel(values.detach().contiguous().numpy(), side, back))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        return Tiles.apply(gradient, *context.transposed), None, None, None


def tiling(matrix: np.ndarray, step: int) -> Callable[..., np.ndarray]:
    """From maps (image, row, column, channel) to `matrix @ tile @ matrix.T` as (point, tile, channel), or back."""
    matrix = matrix.round(12).astype(np.float32)
    n, size = matrix.shape
    pad = (size - step) // 2

    @numba.njit(fastmath=True)
    def walk(maps: np.ndarray, tiles: np.ndarray, back: bool) -> None:
        side, across, width = maps.shape[1], maps.shape[1] // step, tiles.shape[2]
        band = np.empty((side + 2 * pad) * width, np.float32)  # one row of tiles, with its columns transformed
        inside = band[pad * width : (pad + side) * width]
        for strip in range(len(maps) * across):
            image, top = maps[strip // across], strip % across * step - pad
            for a in range(n):
                band[:] = 0
                for i in range(max(0, -top), 0 if back else min(size, side - top)):
                    add(inside, matrix[a, i], image[top + i])
                for t in range(across):
                    part = band[t * step * width :]
                    for b in range(n):
                        tile = tiles[a * n + b, strip * across + t]
                        if back:
                            for j in range(size):
                                add(part[j * width : (j + 1) * width], matrix[b, j], tile)
                        else:
                            for c in range(width):
                                total = np.float32(0)
                                for j in range(size):
                                    total += matrix[b, j] * part[np.uint64(j * width + c)]
                                tile[c] = total
                for i in range(max(0, -top), min(size, side - top) if back else 0):
                    add(image[top + i], matrix[a, i], inside)

    def apply(values: np.ndarray, side: int, back: bool) -> np.ndarray:
        width, per_image = values.shape[-1], (side // step) ** 2
        maps = np.zeros((values.shape[1] // per_image, side, side, width), np.float32) if back else values
        tiles = values if back else np.empty((n * n, len(maps) * per_image, width), np.float32)
        walk(maps.reshape(len(maps), side, -1), tiles, back)
        return maps if back else tiles

    return apply


@numba.njit(fastmath=True, inline="always")
def add(total: np.ndarray, factor: float, values: np.ndarray) -> None:
    if factor:
        for k in range(len(total)):
            total[k] += factor * values[k]
