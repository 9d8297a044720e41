"""BoMF in plain PyTorch, for every device: decompose, address, compose, fold.

Patches go through in chunks, and only their supports are kept for the backward pass, so the working
memory doesn't grow with the batch or the image.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from .addressing import METHODS
from .composition import fit
from .dictionary import Dictionary
from .settings import BoMFSettings
from .windows import Windows

# Values in a chunk's largest tensor. A CPU is fastest with chunks that fit its cache, and a GPU with few chunks.
CHUNK_VALUES = {"cpu": 2**19, "cuda": 2**26}


def forward(
    features: Tensor, windows: Windows, dictionary: Dictionary, settings: BoMFSettings
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """Return the summed compositions, their squared error, each atom's number of uses, and the supports."""
    summed = torch.zeros_like(features)
    error = features.new_zeros(())
    uses = features.new_zeros(len(dictionary.atoms))
    supports = None
    if settings.addressing != "none":
        supports = features.new_empty(len(features) * len(windows.origins), settings.n_active, dtype=torch.int32)

    for chunk, index in _chunks(features, windows, settings):
        patches = features.view(-1)[index]  # (patch, dim)
        support = None
        if supports is not None:
            correlations = patches @ dictionary.atoms.T
            for _, support in METHODS[settings.addressing](correlations, dictionary, settings):
                supports[chunk, : support.shape[1]] = support
        codes = fit(patches, dictionary, support)  # (patch, atom)
        composed = codes @ dictionary.atoms
        summed.view(-1).index_add_(0, index.view(-1), composed.view(-1))
        error += (composed - patches).square().sum()
        uses += codes.count_nonzero(dim=0)
    return summed, error, uses, supports


def backward(
    features: Tensor,
    windows: Windows,
    dictionary: Dictionary,
    settings: BoMFSettings,
    supports: Tensor | None,
    grad_summed: Tensor,
    grad_error: Tensor,
    to_features: bool,
) -> tuple[Tensor | None, Tensor]:
    """Return the gradients of the features (if `to_features`) and of the atoms.

    With the support fixed, composition is a projection. A projection is symmetric, so a patch's gradient
    is the incoming gradient, projected in the same way. For the atoms the codes are fixed (Sec. 3.4), so
    `codes @ atoms` is a linear layer. The error trains only the atoms. If its gradient reached the features,
    earlier layers could lower the error just by shrinking their outputs.
    """
    grad_features = torch.zeros_like(features) if to_features else None
    grad_atoms = torch.zeros_like(dictionary.atoms)
    for chunk, index in _chunks(features, windows, settings):
        patches = features.view(-1)[index]
        grads = grad_summed.view(-1)[index]
        support = None if supports is None else supports[chunk].long()
        codes = fit(patches, dictionary, support)
        grad_atoms += codes.T @ (grads + 2 * grad_error * (codes @ dictionary.atoms - patches))
        if grad_features is not None:
            projected = fit(grads, dictionary, support) @ dictionary.atoms
            grad_features.view(-1).index_add_(0, index.view(-1), projected.view(-1))
    return grad_features, grad_atoms


def _chunks(features: Tensor, windows: Windows, settings: BoMFSettings) -> Iterator[tuple[slice, Tensor]]:
    """Yield each chunk's range of patches, and the flat positions (patch, dim) of those patches."""
    n_patches = len(features) * len(windows.origins)
    values_per_patch = max(settings.n_atoms, len(windows.offsets), settings.n_active**2)
    size = max(1, CHUNK_VALUES.get(features.device.type, 2**23) // values_per_patch)
    for start in range(0, n_patches, size):
        stop = min(start + size, n_patches)
        yield slice(start, stop), windows.index(start, stop)
