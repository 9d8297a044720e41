"""Bag of Meta Features (Wan et al., CVPR 2022). This package knows only tensors.

Read it in the paper's order: `windows` (Sec. 3.1), `addressing` (3.2), `composition` (3.3), then
`reference`, which chains the three, and `layer`. `fused` does the same work faster on a CPU.
"""

from .addressing import soft_threshold, textbook_ista
from .dictionary import Dictionary, top_eigenvalue
from .layer import BoMF, Steps, collect_reconstruction_losses
from .settings import Addressing, BoMFSettings
from .windows import Windows

__all__ = [
    "Addressing",
    "BoMF",
    "BoMFSettings",
    "Dictionary",
    "Steps",
    "Windows",
    "collect_reconstruction_losses",
    "soft_threshold",
    "textbook_ista",
    "top_eigenvalue",
]
