"""The kernel's parts. Each does one step for all `LANES` patches of a block."""

import numpy as np
from numba import njit

from ..dictionary import RIDGE
from .arrays import Array, Block, Layer
from .simd import LANES, if_greater, lane_numbers, largest, load, repeat, sqrt, store, total

# The kernel allocates nothing, so it can do without numba's reference counts, which threads would fight over.
step = njit(_nrt=False, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


@step
def locate(layer: Layer, block: Block, first: int, count: int) -> None:
    """Find where patches `first` to `first + count` start. A short block repeats its last patch."""
    image, position = divmod(first, len(layer.origins))
    for p in range(LANES):
        block.origins[p] = np.uint64(image * layer.image_size) + layer.origins[position]
        if p + 1 < count:
            position += 1
            if position == len(layer.origins):
                image, position = image + 1, 0


@step
def unfold(layer: Layer, block: Block, flat: Array, patches: Array) -> None:
    for p in range(LANES):
        origin = block.origins[p]
        for d in range(len(layer.offsets)):
            patches[p, d] = flat[origin + layer.offsets[d]]


@step
def fold(layer: Layer, block: Block, count: int, flat: Array) -> None:
    for p in range(count):
        origin = block.origins[p]
        for d in range(len(layer.offsets)):
            flat[origin + layer.offsets[d]] += block.composed[p, d]


@step
def correlate(layer: Layer, block: Block) -> None:
    """`patches @ atoms.T`. Eight running sums share each load and keep the multipliers busy."""
    patches = block.patches
    for atom in range(0, layer.atoms_t.shape[1], LANES):
        for half in range(LANES // 8):
            p = 8 * half
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = repeat(0)
            for d in range(len(layer.offsets)):
                atoms = load(layer.atoms_t, d, atom)
                s0 += atoms * patches[p, d]
                s1 += atoms * patches[p + 1, d]
                s2 += atoms * patches[p + 2, d]
                s3 += atoms * patches[p + 3, d]
                s4 += atoms * patches[p + 4, d]
                s5 += atoms * patches[p + 5, d]
                s6 += atoms * patches[p + 6, d]
                s7 += atoms * patches[p + 7, d]
            for row, sums in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                store(block.correlations, p + row, atom, sums)


@step
def score(layer: Layer, block: Block, matrix: Array, n_slots: int) -> None:
    """`stepped = correlations - codes @ matrix` and `scores = |stepped| * boost`, for sparse codes."""
    for p in range(LANES):
        for atom in range(0, matrix.shape[1], LANES):
            stepped = load(block.correlations, p, atom)
            for slot in range(n_slots):
                stepped -= block.coefficients[slot, p] * load(matrix, block.support[slot, p], atom)
            store(block.stepped, p, atom, stepped)
            store(block.scores, p, atom, abs(stepped) * load(layer.boost, 0, atom))


@step
def take_best(layer: Layer, block: Block, slot: int) -> None:
    """Put each patch's best-scoring atom in `slot`, and strike it from the scores."""
    for p in range(LANES):
        best, where, atoms = repeat(0), repeat(0), lane_numbers()
        for atom in range(0, block.scores.shape[1], LANES):
            scores = load(block.scores, p, atom)
            where = if_greater(scores, best, atoms, where)
            best = if_greater(scores, best, scores, best)
            atoms += LANES
        top = largest(best)
        winner = np.uint32(largest(if_greater(top, best, 0, where)) if top > 0 else layer.empty)
        block.support[slot, p], block.best_scores[slot, p] = winner, top
        block.scores[p, winner] = 0


@step
def factorize(layer: Layer, block: Block, i: int) -> None:
    """Add row `i` to the Cholesky factor L of `Mp Mp' + ridge`. The diagonal is stored as 1 / L[i, i]."""
    factor, n = block.cholesky, layer.n_active
    for j in range(i + 1):
        for p in range(LANES):
            factor[i * n + j, p] = layer.gram[block.support[i, p], block.support[j, p]]
    for j in range(i + 1):
        value = load(factor, i * n + j, 0)
        for k in range(j):
            value -= load(factor, i * n + k, 0) * load(factor, j * n + k, 0)
        if j < i:
            store(factor, i * n + j, 0, value * load(factor, j * n + j, 0))
        else:  # what is left of the diagonal is negative only through rounding
            store(factor, i * n + i, 0, 1 / sqrt(if_greater(value, 0, value, 0) + RIDGE))


@step
def solve(layer: Layer, block: Block, n_slots: int) -> None:
    """Eq. 2: solve `L L' coefficients = targets`, by substitution down and then up."""
    factor, x, n = block.cholesky, block.coefficients, layer.n_active
    for i in range(n_slots):
        value = load(block.targets, i, 0)
        for j in range(i):
            value -= load(factor, i * n + j, 0) * load(x, j, 0)
        store(x, i, 0, value * load(factor, i * n + i, 0))
    for i in range(n_slots - 1, -1, -1):
        value = load(x, i, 0)
        for j in range(i + 1, n_slots):
            value -= load(factor, j * n + i, 0) * load(x, j, 0)
        store(x, i, 0, value * load(factor, i * n + i, 0))


@step
def compose(layer: Layer, block: Block) -> None:
    """`composed = coefficients @ atoms[support]`."""
    for p in range(LANES):
        for d in range(0, layer.atoms.shape[1], LANES):
            composed = repeat(0)
            for slot in range(layer.n_active):
                composed += block.coefficients[slot, p] * load(layer.atoms, block.support[slot, p], d)
            store(block.composed, p, d, composed)


@step
def project(layer: Layer, block: Block, vectors: Array) -> None:
    """Fit `vectors` on supports that are already factorized, and compose the fit."""
    for p in range(LANES):
        for slot in range(layer.n_active):
            products = repeat(0)
            for d in range(0, layer.atoms.shape[1], LANES):
                products += load(vectors, p, d) * load(layer.atoms, block.support[slot, p], d)
            block.targets[slot, p] = total(products)
    solve(layer, block, layer.n_active)
    compose(layer, block)
