"""OMP's picks, without a least-squares refit after each.

The refit removes from the residual its part along one new direction: the chosen atom, less its parts along the
earlier directions. That is Gram-Schmidt. We keep the residual and the directions as their correlations with all
atoms, so each pick reads only one row of the Gram matrix.
"""

import numpy as np

from ..dictionary import RIDGE
from .arrays import TOGETHER, Block, Layer
from .simd import LANES, load, store
from .steps import best_atom, step


@step
def omp(layer: Layer, block: Block) -> None:
    """`addressing.omp`. A few patches at a time keep the processor busy, and fit in its first cache."""
    for first in range(0, LANES, TOGETHER):
        for p in range(first, first + TOGETHER):
            for i in range(0, layer.boost.shape[1], LANES):
                store(block.stepped, p - first, i, load(block.correlations, p, i))
                store(block.scores, p - first, i, load(layer.boost, 0, i))
        for slot in range(layer.n_active):
            for p in range(TOGETHER):
                atom = best_atom(layer, block.stepped, block.scores, p)[0]
                block.support[slot, first + p], block.scores[p, atom] = atom, 0
            for p in range(TOGETHER):
                if slot + 1 < layer.n_active and block.support[slot, first + p] != layer.empty:
                    deflate(layer, block, p, slot, block.support[slot, first + p])


@step
def deflate(layer: Layer, block: Block, p: int, slot: int, atom: int) -> None:
    """Make `atom` patch `p`'s direction number `slot`, and take that direction out of its residual."""
    directions, parts, inverse_lengths = block.directions[p], block.parts, block.inverse_lengths[p]
    squared_length = layer.gram[atom, atom]
    for k in range(slot):
        parts[k] = directions[k, atom] * inverse_lengths[k]
        squared_length -= parts[k] * directions[k, atom]
    parts[slot] = parts[slot + 1] = parts[slot + 2] = 0
    inverse_lengths[slot] = np.float32(1) / (max(squared_length, np.float32(0)) + np.float32(RIDGE))
    amount = block.stepped[p, atom] * inverse_lengths[slot]

    for k in range(0, max(slot, 1), 3):  # three earlier directions in each pass
        start, row = (directions, slot) if k else (layer.gram, np.int64(atom))
        a, b, c = parts[k], parts[k + 1], parts[k + 2]
        for i in range(0, layer.gram.shape[1], LANES):
            new = load(start, row, i) - a * load(directions, k, i)
            new = new - b * load(directions, k + 1, i) - c * load(directions, k + 2, i)
            store(directions, slot, i, new)
            if k + 3 >= slot:
                store(block.stepped, p, i, load(block.stepped, p, i) - amount * new)
