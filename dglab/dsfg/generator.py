"""The weight generator (Eq. 3), which says how much of each filter group an image should get."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CHANNELS = 8  # the paper gives neither of these two sizes
POOLED_SIZE = 4


class WeightGenerator(nn.Module):
    """One convolution, one dense layer, and for each filter a softmax over the groups (Sec. 3.3).

    The dense layer starts at zero, so an untrained generator averages the groups.
    """

    def __init__(self, in_channels: int, n_groups: int, n_filters: int) -> None:
        super().__init__()
        self.shape = (n_groups, n_filters)
        self.conv = nn.Conv2d(in_channels, CHANNELS, 5, stride=2, padding=2)
        self.dense = nn.Linear(CHANNELS * POOLED_SIZE**2, n_groups * n_filters)
        nn.init.zeros_(self.dense.weight)
        nn.init.zeros_(self.dense.bias)

    def log_weights(self, images: Tensor) -> Tensor:
        """Return log W, as (image, group, filter). The losses take the logarithm, since W itself can round to zero."""
        if images.ndim != 4 or images.shape[1] != self.conv.in_channels or not images.is_floating_point():
            raise ValueError(
                f"Expected float images of shape (image, {self.conv.in_channels}, height, width), "
                f"got {images.dtype} of shape {tuple(images.shape)}."
            )
        images = images.contiguous(memory_format=torch.channels_last)
        # The ReLU is leaky. With so few channels, one large meta gradient could switch off every plain ReLU forever.
        features = F.leaky_relu(self.conv(images), 0.1, inplace=True)
        logits = self.dense(F.adaptive_avg_pool2d(features, POOLED_SIZE).flatten(1))
        return logits.unflatten(1, self.shape).log_softmax(dim=1)

    def forward(self, images: Tensor) -> Tensor:
        """Return the weights W, as (image, group, filter). They sum to 1 over the groups."""
        return self.log_weights(images).exp()
