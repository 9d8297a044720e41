"""The kernel's arrays: those that all threads share, and each thread's own.

Axes of atoms and of patch values are padded to whole vectors.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dglab.bomf.dictionary import Dictionary
from dglab.bomf.settings import BoMFSettings
from dglab.bomf.windows import Windows

from .simd import LANES

Array = np.ndarray

TOGETHER = 2  # patches that OMP works on in turn


class Layer(NamedTuple):
    """The arrays that all threads share, and only read. Indices are unsigned, so numba skips its check of the sign."""

    origins: Array  # (patch of one image,)
    offsets: Array  # (dim,)
    image_size: int
    atoms: Array  # (atom, dim)
    atoms_t: Array  # (dim, atom)
    gram: Array  # (atom, atom)
    boost: Array  # (1, atom)
    bonus: Array  # (1, atom)
    min_penalty: np.float32
    empty: int  # the zero atom
    n_active: int


class Block(NamedTuple):
    """One thread's scratch space, for `LANES` patches.

    Long vectors have one row per patch. The small systems of Eq. 2 have one *column* per patch, so that
    a vector instruction does the same step of all the block's systems.
    """

    numbers: Array  # (patch,): within the batch
    origins: Array  # (patch,)
    all_patches: Array  # (patch,): 0, 1, 2, ...
    unsettled: Array  # (patch,): those whose support has just changed
    patches: Array  # (patch, dim)
    places: Array  # (patch, dim): where the values are not zero
    n_places: Array  # (patch,)
    grads: Array  # (patch, dim)
    composed: Array  # (patch, dim)
    correlations: Array  # (patch, atom)
    stepped: Array  # (patch, atom)
    scores: Array  # (patch, atom)
    directions: Array  # OMP's: (TOGETHER, slot + 2, atom)
    inverse_lengths: Array  # of the directions, squared: (TOGETHER, slot)
    parts: Array  # of an atom along the directions: (slot + 2,)
    support: Array  # (slot + 1, patch)
    best_scores: Array  # (slot + 1, patch)
    targets: Array  # (slot + 3, patch)
    coefficients: Array  # (slot, patch)
    cholesky: Array  # (slot * slot, patch)


def zeros(rows: int, columns: int) -> Array:
    """Return a float32 matrix with rows of whole vectors. Torch aligns it to a cache line, and numpy wouldn't."""
    return torch.zeros(rows, -(-columns // LANES) * LANES, dtype=torch.float32, device="cpu").numpy()


def padded(matrix: Tensor) -> Array:
    result = zeros(*matrix.shape)
    result[:, : matrix.shape[1]] = matrix.numpy()
    return result


def make_layer(windows: Windows, dictionary: Dictionary, settings: BoMFSettings) -> Layer:
    return Layer(
        origins=windows.origins.numpy().view(np.uint64),
        offsets=windows.offsets.numpy().view(np.uint64),
        image_size=windows.coverage.numel(),
        atoms=padded(dictionary.atoms),
        atoms_t=padded(dictionary.atoms.T),
        gram=padded(dictionary.gram),
        boost=padded(dictionary.boost[None]),
        bonus=padded(dictionary.bonus[None]),
        min_penalty=np.float32(settings.min_penalty),
        empty=dictionary.empty,
        n_active=settings.n_active,
    )


def make_block(layer: Layer) -> Block:
    (n_atoms, dim), n_slots = layer.atoms.shape, layer.n_active
    return Block(
        numbers=np.zeros(LANES, np.uint64),
        origins=np.zeros(LANES, np.uint64),
        all_patches=np.arange(LANES, dtype=np.uint64),
        unsettled=np.zeros(LANES, np.uint64),
        patches=zeros(LANES, dim),
        places=np.zeros((LANES, dim), np.uint32),
        n_places=np.zeros(LANES, np.int64),
        grads=zeros(LANES, dim),
        composed=zeros(LANES, dim),
        correlations=zeros(LANES, n_atoms),
        stepped=zeros(LANES, n_atoms),
        scores=zeros(LANES, n_atoms),
        directions=zeros(TOGETHER * (n_slots + 2), n_atoms).reshape(TOGETHER, n_slots + 2, -1),
        inverse_lengths=zeros(TOGETHER, n_slots),
        parts=zeros(1, n_slots + 2)[0],
        support=np.zeros((n_slots + 1, LANES), np.uint32),
        best_scores=zeros(n_slots + 1, LANES),
        targets=zeros(n_slots + 3, LANES),
        coefficients=zeros(n_slots, LANES),
        cholesky=zeros(n_slots * n_slots, LANES),
    )
