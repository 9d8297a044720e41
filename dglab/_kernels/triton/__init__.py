"""BoMF in Triton, for NVIDIA GPUs. It computes what `bomf.reference` does, with the same interface.

A program takes a few patches and keeps them, and their dense codes, in registers. Only supports are written to memory.
`passes` holds the kernels, and `launch` hands them tensors. This file says when they may run, and imports Triton
only once there is a GPU.
"""

import hashlib
import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor

from dglab.bomf.settings import BoMFSettings

MAX_ATOMS, MAX_ACTIVE = 4096, 32  # more would not fit in the registers
PASSED = Path(__file__).with_name("passed.txt")  # `tools/gpu.py` adds a line for each card that passes the tests


def trusted() -> bool:
    """Say whether this exact kernel has passed its tests on a real GPU. DGLAB_GPU_KERNEL, 1 or 0, overrules that."""
    return os.environ.get("DGLAB_GPU_KERNEL", "1" if _has_passed() else "0") == "1"


def why_unsupported(settings: BoMFSettings, features: Tensor) -> str | None:
    """Say why the kernel can't take these features, or return None if it can."""
    if find_spec("triton") is None:
        return "Triton is not installed"
    if settings.addressing == "none":
        return "without addressing there is nothing to fuse"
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


def version() -> str:
    """Return a hash of the source of the kernel, and of the CUDA graphs that are tested and switched on with it."""
    paths = [*sorted(PASSED.parent.glob("[a-z]*.py")), PASSED.parents[1] / "graphs.py"]
    return hashlib.sha256("".join(path.read_text(encoding="utf-8") for path in paths).encode()).hexdigest()[:12]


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


@cache
def _has_passed() -> bool:
    return PASSED.exists() and version() in PASSED.read_text(encoding="utf-8")
