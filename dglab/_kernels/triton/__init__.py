"""BoMF in Triton, for NVIDIA GPUs. It computes what `bomf.reference` does, with the same interface.

A program takes a few patches and keeps them, and their dense codes, in registers. Only supports are written to memory.
`passes` holds the kernels, and `launch` hands them tensors. This file says when they may run, and imports Triton
only once there is a GPU.
"""

import os
import warnings
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch
from torch import Tensor

from dglab._kernels.verdicts import FallbackWarning, given_up, is_approved
from dglab.bomf import reference
from dglab.bomf.settings import BoMFSettings

MAX_ATOMS, MAX_ACTIVE = 4096, 32  # more would not fit in the registers


def choose_backend(settings: BoMFSettings, features: Tensor, demanded: bool) -> ModuleType:
    """Return the kernel if it can run here, and was `demanded` or has passed its trial. Else return `reference`."""
    reason = why_unsupported(settings, features)
    if reason and demanded:
        warnings.warn(f"BoMF runs its reference, and not the Triton kernel: {reason}.", FallbackWarning, stacklevel=3)
    if reason or "kernel" in given_up:
        return reference
    if demanded or is_approved("kernel", features.device):
        return import_module(".launch", __name__)  # imports Triton
    return reference


def why_unsupported(settings: BoMFSettings, features: Tensor) -> str | None:
    """Say why the kernel can't take these features, or return None if it can."""
    if find_spec("triton") is None:
        return "Triton is not installed"
    if settings.addressing not in ("ista", "omp"):
        return "it has only ISTA and OMP"
    if settings.n_atoms > MAX_ATOMS or settings.n_active > MAX_ACTIVE:
        return f"it takes up to {MAX_ATOMS} atoms, of which {MAX_ACTIVE} are active"
    if features.numel() * settings.n_active >= 2**31:
        return "the batch is too large for 32-bit indices"
    if features.dtype != torch.float32:
        return f"it computes in float32, and the features are {features.dtype}"
    if os.environ.get("TRITON_INTERPRET") == "1":
        return None
    if not (features.is_cuda and torch.version.cuda and torch.cuda.get_device_capability(features.device) >= (7, 5)):
        return "it needs an NVIDIA GPU of capability 7.5 or more"
    return _driver_problem()


@cache
def _driver_problem() -> str | None:
    """Say why Triton can't start, or return None if it can.

    Triton builds a small C module on first use, and so needs a compiler and Python's headers.
    """
    try:
        import_module("triton.runtime").driver.active.get_current_target()
    except Exception as error:
        return f"Triton can't start ({error})"
    return None
