"""Choosing a device."""

import torch

from dglab.errors import DglabError


def pick_device(device: str | torch.device | None = None) -> torch.device:
    """CUDA where present, else the CPU. Apple's "mps" lacks some solvers, so it is used only on request."""
    if device is None or device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0].partition(". ")[0]
        raise DglabError(f"The device {str(device)!r} can't be used: {cause}. Try 'cpu'.") from error
