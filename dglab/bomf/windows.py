"""Local feature decomposition (Sec. 3.1) and its inverse, the fold (Sec. 3.3).

`nn.Unfold` slides over height and width only, and the paper's window slides over channels too. So we
index the flattened feature map: value `d` of the patch at `origin` is `flat[origin + offsets[d]]`.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor


def window_starts(size: int, window: int, stride: int, device: torch.device | str = "cpu") -> Tensor:
    """Return where windows start along one axis. The last window ends at the edge, so every value is covered."""
    last = size - window
    return torch.arange(0, last + stride, stride, device=device).clamp(max=last)


class Windows:
    """Every position of a sliding window on feature maps of one (channel, height, width) shape."""

    def __init__(
        self,
        shape: Sequence[int],
        window: Sequence[int],
        stride: Sequence[int],
        device: torch.device | str = "cpu",
    ) -> None:
        if any(extent > size for extent, size in zip(window, shape, strict=True)):
            raise ValueError(
                f"The window {tuple(window)} does not fit in a feature map of {tuple(shape)}; "
                "both are (channel, height, width)."
            )
        self.shape = tuple(shape)
        self.starts = [window_starts(*axis, device) for axis in zip(shape, window, stride, strict=True)]
        self.grid = tuple(len(starts) for starts in self.starts)  # positions along each axis
        within = [torch.arange(extent, device=device) for extent in window]
        self.origins = self._flat_index(*self.starts)  # (patch of one image,)
        self.offsets = self._flat_index(*within)  # (dim,)

        channel, row, column = map(_axis_coverage, shape, self.starts, within)
        self.coverage = channel[:, None, None] * row[:, None] * column  # windows over each value

    def _flat_index(self, channel: Tensor, row: Tensor, column: Tensor) -> Tensor:
        _, height, width = self.shape
        return ((channel[:, None, None] * height + row[:, None]) * width + column).flatten()

    def index(self, start: int, stop: int) -> Tensor:
        """Return the flat positions (patch, dim) of a batch's patches `start` to `stop`, counted image by image."""
        patch = torch.arange(start, stop, device=self.origins.device)
        image = patch // len(self.origins)
        position = patch % len(self.origins)
        return (image * math.prod(self.shape) + self.origins[position])[:, None] + self.offsets

    def unfold(self, features: Tensor) -> Tensor:
        """Cut (image, channel, height, width) into (patch, dim)."""
        return features.flatten(1)[:, self._positions(features.device)].flatten(0, 1)

    def fold(self, patches: Tensor) -> Tensor:
        """Put (patch, dim) back in place and average the overlaps, so that `fold(unfold(f)) == f`."""
        by_image = patches.reshape(-1, len(self.origins) * len(self.offsets))
        summed = patches.new_zeros(by_image.shape[0], math.prod(self.shape))
        summed = summed.index_add(1, self._positions(patches.device).flatten(), by_image)
        return summed.unflatten(1, self.shape) / self.coverage.to(patches.device)

    def _positions(self, device: torch.device) -> Tensor:
        """Return the flat positions (patch, dim) of one image's patches."""
        return (self.origins[:, None] + self.offsets).to(device)


def _axis_coverage(size: int, starts: Tensor, within: Tensor) -> Tensor:
    """Count the windows that cover each position along one axis."""
    covered = (starts[:, None] + within).flatten()
    return covered.new_zeros(size).index_add(0, covered, torch.ones_like(covered))
