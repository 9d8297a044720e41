"""A speed-up of the look-ahead. It changes no result, so you can skip this file.

The second derivative of torch's convolution always computes a gradient for the filters, which is its slowest
part. Eq. 10 trains only the generator, and does not need that gradient.
"""

from collections.abc import Callable, Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.grad import conv2d_weight
from torch.overrides import TorchFunctionMode


class LeanConvolutions(TorchFunctionMode):
    """A mode in which a convolution gives a gradient to these `parameters` only under `create_graph=True`."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        super().__init__()
        self.ids = set(map(id, parameters))

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # `nn.Conv2d` passes (images, filters, biases, stride, padding, dilation, groups).
        if function is F.conv2d and len(args) == 7 and id(args[1]) in self.ids and isinstance(args[4], tuple):
            return _Convolve.apply(*args)
        return function(*args, **(kwargs or {}))


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, filters: Tensor, biases: Tensor | None, *geometry: Any) -> Tensor:
        ctx.save_for_backward(images, filters)
        ctx.geometry = geometry
        return F.conv2d(images, filters, biases, *geometry)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        images, filters = (tensor.to(grad.dtype) for tensor in ctx.saved_tensors)  # autocast mixes the dtypes
        stride, padding, dilation, groups = ctx.geometry
        grad_images = grad_filters = grad_biases = None
        if ctx.needs_input_grad[0]:
            axes = zip(images.shape[2:], filters.shape[2:], stride, padding, dilation, strict=True)
            unreached = [(size + 2 * pad - gap * (kernel - 1) - 1) % step for size, kernel, step, pad, gap in axes]
            grad_images = F.conv_transpose2d(grad, filters, None, stride, padding, unreached, groups, dilation)
        if torch.is_grad_enabled():
            grad_filters = conv2d_weight(images, filters.shape, grad, *ctx.geometry)
            grad_biases = grad.sum(dim=(0, 2, 3)) if ctx.needs_input_grad[2] else None
        return grad_images, grad_filters, grad_biases, None, None, None, None
