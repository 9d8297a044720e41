"""What every network does first with its input."""

import torch
import torch.nn.functional as F
from torch import Tensor

from dglab.errors import DglabError


def prepared(images: Tensor, min_size: int) -> Tensor:
    """Check the images, enlarge them if they are too small for the network, and put their channels last in memory."""
    if images.ndim != 4 or images.shape[1] != 3 or 0 in images.shape[2:]:
        raise DglabError(f"Expected images of shape (image, 3, height, width), got {tuple(images.shape)}.")
    if not images.is_floating_point():
        raise DglabError(f"Expected float images in [0, 1], got {images.dtype}. Divide by 255, or use `.floats()`.")
    if min(images.shape[2:]) < min_size:
        images = F.interpolate(images, [max(min_size, side) for side in images.shape[2:]], mode="bilinear")
    return images.contiguous(memory_format=torch.channels_last)  # convolutions are a third faster so
