"""BoMF as one fused, threaded CPU kernel. It computes what `bomf.reference` does, with the same interface.

The reference makes a pass over memory for each line of PyTorch. The kernel takes a block of patches through every
step while the block is in the processor's nearest cache, and visits only the few non-zero entries of each code.
This file hands tensors to the kernel, and shares the work among threads. `passes` holds the two passes, `steps` their
parts, `arrays` what they work on, and `simd` the vector type.
"""

import ctypes
import sys
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import torch
from numba.core import event
from torch import Tensor

from dglab.bomf.dictionary import Dictionary
from dglab.bomf.settings import BoMFSettings
from dglab.bomf.windows import Windows

from .arrays import Array, make_block, make_layer, padded, zeros
from .passes import backward_pass, forward_pass

Result = TypeVar("Result")


# After each operation torch's OpenMP threads spin for some milliseconds, and threads of our own would have to fight
# them for the cores. So on Linux we borrow torch's. Elsewhere we start ordinary ones. Neither way brings a second
# OpenMP runtime into the process, as numba's parallel loops would.
_openmp = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None) if sys.platform == "linux" else None


def forward(
    features: Tensor, windows: Windows, dictionary: Dictionary, settings: BoMFSettings
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Compute what `reference.forward` does."""
    layer = make_layer(windows, dictionary, settings)
    feedback, n_iterations = layer.gram, 0
    if settings.addressing == "ista":
        identity = torch.eye(len(dictionary.gram), dtype=torch.float32)
        feedback, n_iterations = padded(identity - dictionary.gram / dictionary.c), settings.n_iterations
    summed = torch.zeros_like(features)
    supports = torch.full((len(features) * len(windows.origins), settings.n_active), layer.empty, dtype=torch.int32)
    inputs, output = _flat(features), _flat(summed)

    def work(start: int, stop: int) -> tuple[float, Array]:
        uses = np.zeros(len(layer.atoms), np.int64)
        block = make_block(layer)
        error = forward_pass(layer, block, start, stop, inputs, feedback, n_iterations, output, uses, supports.numpy())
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
    """Compute what `reference.backward` does."""
    layer = make_layer(windows, dictionary, settings)
    grad_features = torch.zeros_like(features) if to_features else features.new_empty(0)
    arguments = _flat(features), supports.numpy(), _flat(grad_summed), float(grad_error), _flat(grad_features)

    def work(start: int, stop: int) -> Array:
        grad_atoms = zeros(*layer.atoms.shape)
        backward_pass(layer, make_block(layer), start, stop, *arguments, grad_atoms)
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
        if function in (forward_pass, backward_pass):
            name = function.py_func.__name__.removesuffix("_pass")
            print(f"Compiling BoMF's {name} pass for this CPU (a few seconds, then cached)...", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


def share_out(work: Callable[[int, int], Result], n_images: int) -> list[Result]:
    """Call `work(first_image, stop)` on shares of a batch. Return the results in the shares' order.

    That order doesn't depend on which thread did the work, so sums repeat exactly. A share is made of whole images, so
    two threads never fold into the same place.
    """
    n_threads = max(1, min(torch.get_num_threads(), n_images))
    n_shares = max(1, min(2 * n_threads, n_images))  # so that others can take over from a slow thread
    results: list[Future[Result]] = [Future() for _ in range(n_shares)]
    waiting = deque(zip(results, pairwise(n_images * i // n_shares for i in range(n_shares + 1)), strict=True))

    def drain(_: object = None) -> None:
        with suppress(IndexError):  # nothing is waiting
            while True:
                result, share = waiting.popleft()
                try:
                    result.set_result(work(*share))
                except BaseException as error:  # it can't cross OpenMP's C code, so it is raised below
                    result.set_exception(error)

    if _openmp is not None:
        _openmp(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(drain), None, torch.get_num_threads(), 0)
    else:
        with ThreadPoolExecutor(n_threads) as pool:
            pool.map(drain, range(n_threads))
    return [result.result(timeout=0) for result in results]
