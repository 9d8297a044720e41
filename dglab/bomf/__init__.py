"""Bag of Meta Features (Wan et al., CVPR 2022). This package works on plain tensors.

Read the files in the paper's order: `windows` (Sec. 3.1), `addressing` (3.2), `composition` (3.3), then
`reference`, which chains the three, and `layer`. `dglab._kernels` does the same work faster.
"""

from .addressing import soft_threshold, textbook_ista
from .dictionary import Dictionary, top_eigenvalue
from .layer import BoMF, Steps, bomf_layers, collect_reconstruction_losses
from .settings import Addressing, BoMFSettings
from .windows import Windows

__all__ = [
    "Addressing",
    "BoMF",
    "BoMFSettings",
    "Dictionary",
    "Steps",
    "Windows",
    "bomf_layers",
    "collect_reconstruction_losses",
    "soft_threshold",
    "textbook_ista",
    "top_eigenvalue",
]
