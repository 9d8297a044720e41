"""Addressing and the two passes, block by block. Compare `bomf/addressing.py` and `bomf/reference.py`.

OMP makes its picks without a least-squares refit after each. The refit would remove from the residual its part along
one new direction: the chosen atom, less its parts along the earlier directions. That is Gram-Schmidt. We keep the
residual and the directions as their correlations with all atoms, so each pick reads only one row of the Gram matrix.
"""

import numpy as np
from numba import njit

from dglab.bomf.dictionary import RIDGE

from .arrays import TOGETHER, Array, Block, Layer
from .simd import LANES, load, repeat, store, total
from .steps import (
    best_atom,
    challenge,
    compose,
    correlate,
    factorize,
    fold,
    gather,
    project,
    score_correlations,
    score_step,
    solve,
    step,
    take_best,
    unfold,
)

# The two passes let go of the GIL, so that threads can run them side by side.
entry_point = njit(_nrt=False, error_model="numpy", nogil=True, cache=True)


@step
def omp(layer: Layer, block: Block) -> None:
    """Compute what `addressing.omp` does. A few patches at a time keep the processor busy, and fit its first cache."""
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


@step
def ista(layer: Layer, block: Block, feedback: Array, n_iterations: int) -> None:
    """Compute what `addressing.ista` does. The codes are kept multiplied by c, so that `feedback = I - gram / c`."""
    n = layer.n_active
    for iteration in range(n_iterations):
        if iteration:
            score_step(layer, block, feedback)
            challenge(layer, block)
        else:
            score_correlations(layer, block)
            for slot in range(n + 1):
                take_best(layer, block, slot, block.all_patches, LANES)
        for slot in range(n):
            for p in range(LANES):
                threshold = max(block.best_scores[n, p], layer.min_penalty)
                atom, excess = block.support[slot, p], block.best_scores[slot, p] - threshold
                block.coefficients[slot, p] = np.copysign(excess / layer.boost[0, atom], block.stepped[p, atom])
                if not excess > 0:
                    block.support[slot, p], block.coefficients[slot, p] = layer.empty, 0


@step
def least_squares(layer: Layer, block: Block) -> None:
    """Compute the coefficients of each patch on its support (Eq. 2)."""
    for slot in range(layer.n_active):
        for p in range(LANES):
            block.targets[slot, p] = block.correlations[p, block.support[slot, p]]
        factorize(layer, block, slot)
    solve(layer, block)


@entry_point
def forward_pass(
    layer: Layer,
    block: Block,
    start: int,
    stop: int,
    features: Array,
    feedback: Array,
    n_iterations: int,
    summed: Array,
    uses: Array,
    supports: Array,
) -> float:
    """Compose patches `start` to `stop`, by OMP if `n_iterations` is 0. Return their squared error."""
    error = 0.0
    while start < stop:
        count, start = gather(layer, block, start, stop, features)
        correlate(layer, block)
        if n_iterations:
            ista(layer, block, feedback, n_iterations)
        else:
            omp(layer, block)
        least_squares(layer, block)
        compose(layer, block)
        fold(layer, block, count, summed)

        squares = repeat(0)
        for p in range(count):
            for d in range(0, layer.atoms.shape[1], LANES):
                residual = load(block.patches, p, d) - load(block.composed, p, d)
                squares += residual * residual
            for slot in range(layer.n_active):
                supports[block.numbers[p], slot] = block.support[slot, p]
                uses[block.support[slot, p]] += 1
        error += total(squares)
    return error


@entry_point
def backward_pass(
    layer: Layer,
    block: Block,
    start: int,
    stop: int,
    features: Array,
    supports: Array,
    grad_summed: Array,
    grad_error: float,
    grad_features: Array,
    grad_atoms: Array,
) -> None:
    """Add the gradients from patches `start` to `stop`. Skip the features' if `grad_features` is empty."""
    while start < stop:
        count, start = gather(layer, block, start, stop, features)
        for p in range(count):
            unfold(layer, block, p, grad_summed, block.grads)
        for slot in range(layer.n_active):
            for p in range(LANES):
                block.support[slot, p] = supports[block.numbers[p], slot]
            factorize(layer, block, slot)

        project(layer, block, block.patches)
        grad_composed = block.composed  # each value gives way to its gradient
        for p in range(count):
            for d in range(0, layer.atoms.shape[1], LANES):
                misfit = load(block.composed, p, d) - load(block.patches, p, d)
                store(grad_composed, p, d, load(block.grads, p, d) + 2 * grad_error * misfit)
            for slot in range(layer.n_active):
                atom, coefficient = block.support[slot, p], block.coefficients[slot, p]
                for d in range(0, layer.atoms.shape[1], LANES):
                    store(grad_atoms, atom, d, load(grad_atoms, atom, d) + coefficient * load(grad_composed, p, d))

        if len(grad_features):
            project(layer, block, block.grads)
            fold(layer, block, count, grad_features)
