"""Meta feature composition (Sec. 3.3): rebuild each patch from its chosen atoms."""

import torch
from torch import Tensor

from .dictionary import Dictionary, ridge_solve


def least_squares(correlations: Tensor, dictionary: Dictionary, support: Tensor) -> Tensor:
    """Solve Eq. 2, `beta = p Mp' (Mp Mp')^-1`, and return codes (patch, atom) that are zero off the support.

    Both factors are already known: `p Mp'` is part of `correlations`, and `Mp Mp'` is part of the Gram matrix.
    """
    gram = dictionary.gram[support[:, :, None], support[:, None, :]]  # (patch, slot, slot)
    coefficients = ridge_solve(gram, correlations.gather(1, support)[:, :, None])[:, :, 0]
    return torch.zeros_like(correlations).scatter(1, support, coefficients)


def fit(patches: Tensor, dictionary: Dictionary, support: Tensor | None) -> Tensor:
    """Return the least-squares codes of `patches` on their support, or on all atoms if `support` is None."""
    if support is None:
        return patches @ dictionary.pseudo_inverse
    return least_squares(patches @ dictionary.atoms.T, dictionary, support)
