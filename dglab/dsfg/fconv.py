"""F-Conv (Sec. 3.1): a convolution with a shared group of filters, and one more for each source domain."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

IMAGES_AT_ONCE = 32  # few enough to stay in the cache


class FConv(nn.Module):
    """The layer of Eq. 1: `h_k = sum_s W_sk (F_sk * x)`, with weights W that differ from image to image.

    Convolution is linear in the filter, so we mix the filters first and convolve once, not once per group.
    Each group is a parameter of its own, so that an optimizer can leave the unused groups unchanged.
    """

    def __init__(self, conv: nn.Conv2d, n_domains: int) -> None:
        super().__init__()
        if not isinstance(conv, nn.Conv2d):
            raise ValueError(f"F-Conv replaces a Conv2d, got {type(conv).__name__}.")
        if not isinstance(n_domains, int) or n_domains < 1:
            raise ValueError(f"n_domains must be a positive integer, got {n_domains!r}.")
        self.n_groups = n_domains + 1
        self.in_channels = conv.in_channels
        self.out_channels = conv.out_channels
        self.kernel_size = conv.kernel_size
        self.stride = conv.stride
        self.dilation = conv.dilation
        self.channel_groups = conv.groups
        self.padding = tuple(conv._reversed_padding_repeated_twice)  # (left, right, top, bottom), for "same" too
        self.padding_mode = "constant" if conv.padding_mode == "zeros" else conv.padding_mode

        def copies(original: Tensor) -> nn.ParameterList:
            return nn.ParameterList(
                nn.Parameter(original.detach().clone(), original.requires_grad) for _ in range(self.n_groups)
            )

        self.filters = copies(conv.weight)
        self.biases = None if conv.bias is None else copies(conv.bias)
        self.current_weights: Tensor | None = None  # set by `GroupedNet`, whose network calls `layer(x)`

    @classmethod
    def from_conv(cls, conv: nn.Conv2d, n_domains: int) -> "FConv":
        """Copy `conv` into every group. With weights that sum to 1 over the groups, the result equals `conv`."""
        return cls(conv, n_domains)

    def forward(self, images: Tensor, weights: Tensor | None = None) -> Tensor:
        """Convolve (image, channel, height, width) with `weights` (image, group, filter).

        Weights of shape (1, group, filter) apply to every image of the batch.
        """
        weights = self._checked_weights(images, self.current_weights if weights is None else weights)
        filters = torch.einsum("nsk,skchw->nkchw", weights, torch.stack(list(self.filters)))
        biases = None if self.biases is None else (weights * torch.stack(list(self.biases))).sum(dim=1)
        if torch.compiler.is_exporting():  # the other two ways depend on the size of the batch
            return self._as_products(images, filters.expand(images.shape[0], -1, -1, -1, -1), biases)
        if len(weights) == 1:
            return self._convolve(images, filters[0], None if biases is None else biases[0])
        if images.is_cpu and len(images) and not torch.is_grad_enabled():
            return self._as_one_image(images, filters, biases)
        return self._as_products(images, filters, biases)

    def _convolve(self, images: Tensor, filters: Tensor, biases: Tensor | None, n_stacked: int = 1) -> Tensor:
        """Pad and convolve as the original `Conv2d` does. `n_stacked` images may be stacked along the channels."""
        left, right, top, bottom = self.padding
        if self.padding_mode != "constant" or (left, top) != (right, bottom):  # which `conv2d` can't do itself
            images = F.pad(images, self.padding, self.padding_mode)
            left = top = 0
        return F.conv2d(
            images, filters, biases, self.stride, (top, left), self.dilation, n_stacked * self.channel_groups
        )

    def _as_one_image(self, images: Tensor, filters: Tensor, biases: Tensor | None) -> Tensor:
        """Stack the images' channels, and let one grouped convolution give each image its own filters.

        This is the faster way on a CPU, but its second derivative would loop over the images.
        """
        output = None
        for start in range(0, len(images), IMAGES_AT_ONCE):
            part = slice(start, start + IMAGES_AT_ONCE)
            n_stacked = len(images[part])
            stacked = images[part].permute(2, 3, 0, 1).flatten(2)  # channels last in memory
            one_image = stacked[None].permute(0, 3, 1, 2)  # (1, image * channel, height, width)
            bias = None if biases is None else biases[part].flatten()
            convolved = self._convolve(one_image, filters[part].flatten(0, 1), bias, n_stacked)
            if output is None:
                output = convolved.new_empty(len(images), *convolved.shape[2:], self.out_channels).permute(0, 3, 1, 2)
            output[part] = convolved[0].unflatten(0, (n_stacked, self.out_channels))
        assert output is not None
        return output

    def _as_products(self, images: Tensor, filters: Tensor, biases: Tensor | None) -> Tensor:
        """Convolve each image with its own filters, as a batched matrix product of patches and filters."""
        patches = F.pad(images.contiguous(), self.padding, self.padding_mode)
        for axis, size, stride, dilation in zip((2, 3), self.kernel_size, self.stride, self.dilation, strict=True):
            patches = patches.unfold(axis, dilation * (size - 1) + 1, stride)[..., ::dilation]
        n_images, _, height, width, _, _ = patches.shape
        dim = filters.shape[2:].numel()
        filters_per_group = self.out_channels // self.channel_groups
        patches = patches.permute(0, 1, 4, 5, 2, 3).reshape(n_images, self.channel_groups, dim, height * width).mT
        filters = filters.reshape(n_images, self.channel_groups, filters_per_group, dim).mT
        output = patches @ filters  # (image, channel group, pixel, filter)
        output = output.transpose(1, 2).reshape(n_images, height, width, self.out_channels)
        if biases is not None:
            output = output + biases[:, None, None]
        return output.permute(0, 3, 1, 2)

    def _checked_weights(self, images: Tensor, weights: Tensor | None) -> Tensor:
        if images.ndim != 4 or images.shape[1] != self.in_channels:
            raise ValueError(f"Expected input (image, {self.in_channels}, height, width), got {tuple(images.shape)}.")
        expected = (images.shape[0], self.n_groups, self.out_channels)
        if weights is None or not (weights.shape == expected or weights.shape == (1, *expected[1:])):
            actual = None if weights is None else tuple(weights.shape)
            raise ValueError(f"Expected weights (image, n_domains + 1, filter) = {expected}, got {actual}.")
        return weights

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, n_groups={self.n_groups}"
