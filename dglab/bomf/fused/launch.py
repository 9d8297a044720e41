"""Hand tensors to the kernel."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numba.core import event
from torch import Tensor

from ..dictionary import Dictionary
from ..settings import BoMFSettings
from ..windows import Windows
from . import kernel
from .arrays import Array, make_block, make_layer, padded, zeros
from .threads import Result, share_out


def forward(
    features: Tensor, windows: Windows, dictionary: Dictionary, settings: BoMFSettings
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """See `reference.forward`."""
    layer = make_layer(windows, dictionary, settings)
    feedback, n_iterations = layer.gram, 0
    if settings.addressing == "ista":
        identity = torch.eye(len(dictionary.gram), dtype=torch.float32)
        feedback, n_iterations = padded(dictionary.gram / dictionary.c - identity), settings.n_iterations
    summed = torch.zeros_like(features)
    supports = torch.full((len(features) * len(windows.origins), settings.n_active), layer.empty, dtype=torch.int32)
    inputs, output = _flat(features), _flat(summed)

    def work(start: int, stop: int) -> tuple[float, Array]:
        uses = np.zeros(len(layer.atoms), np.int64)
        block = make_block(layer)
        error = kernel.forward(
            layer, block, start, stop, inputs, feedback, n_iterations, output, uses, supports.numpy()
        )
        return error, uses

    errors, uses = zip(*_run(work, len(features), len(windows.origins)), strict=True)
    return summed, features.new_tensor(sum(errors)), features.new_tensor(sum(uses)), supports


def backward(
    features: Tensor,
    windows: Windows,
    dictionary: Dictionary,
    settings: BoMFSettings,
    supports: Tensor,
    grad_summed: Tensor,
    grad_error: Tensor,
    to_features: bool,
) -> tuple[Tensor | None, Tensor]:
    """See `reference.backward`."""
    layer = make_layer(windows, dictionary, settings)
    grad_features = torch.zeros_like(features) if to_features else features.new_empty(0)
    arguments = _flat(features), supports.numpy(), _flat(grad_summed), float(grad_error), _flat(grad_features)

    def work(start: int, stop: int) -> Array:
        grad_atoms = zeros(*layer.atoms.shape)
        kernel.backward(layer, make_block(layer), start, stop, *arguments, grad_atoms)
        return grad_atoms

    grad_atoms = np.sum(_run(work, len(features), len(windows.origins)), axis=0)
    return grad_features if to_features else None, torch.from_numpy(grad_atoms)[:, : len(windows.offsets)]


def _flat(tensor: Tensor) -> Array:
    return tensor.detach().view(-1).numpy()


def _run(work: Callable[[int, int], Result], n_images: int, per_image: int) -> list[Result]:
    """Call `work(start, stop)` on shares of the patches, and say so if the kernel must be compiled first."""
    with event.install_listener("numba:compile", _Announcer()):
        return share_out(lambda first, stop: work(first * per_image, stop * per_image), n_images)


class _Announcer(event.Listener):
    def on_start(self, compilation: Any) -> None:
        function = compilation.data["dispatcher"]
        if function in (kernel.forward, kernel.backward):
            name = function.py_func.__name__
            print(f"Compiling BoMF's {name} pass for this CPU (a few seconds, then cached)...", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass
