"""The kernel's steps. Each works on all `LANES` patches of a block."""

from typing import Any

import numpy as np
from numba import njit

from dglab.bomf.dictionary import RIDGE

from .arrays import Array, Block, Layer
from .simd import LANES, if_greater, lane_numbers, largest, load, repeat, sqrt, store, total

Vector = Any  # `simd`'s type, which exists only in compiled code
Term = tuple[np.uint32, np.float32]  # an atom, and its coefficient

# The kernel allocates nothing, so it can do without numba's reference counts, which threads would fight over.
step = njit(_nrt=False, error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)


@step
def gather(layer: Layer, block: Block, number: int, stop: int, features: Array) -> tuple[int, int]:
    """Fill the block with patches from `number` on. Return how many it got, and the number to go on from.

    Blank patches, which are common after a ReLU, add nothing to any result, and are passed over. The rest of a
    short block keeps its earlier patches, whose results are not used.
    """
    count, (image, position) = 0, divmod(number, len(layer.origins))
    while count < LANES and number < stop:
        block.numbers[count] = number
        block.origins[count] = np.uint64(image * layer.image_size) + layer.origins[position]
        unfold(layer, block, count, features, block.patches)
        magnitudes = repeat(0)
        for d in range(0, block.patches.shape[1], LANES):
            magnitudes += abs(load(block.patches, count, d))
        count, number, position = count + (total(magnitudes) != 0), number + 1, position + 1
        if position == len(layer.origins):
            image, position = image + 1, 0
    return count, number


@step
def unfold(layer: Layer, block: Block, p: int, flat: Array, patches: Array) -> None:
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
    """Compute `patches @ atoms.T`, in tiles of 4 patches by 2 vectors: eight sums keep the multipliers busy.

    Many features are zero, so we first list the places where any of a tile's patches is not.
    """
    patches, out, width = block.patches, block.correlations, layer.atoms_t.shape[1]
    for p in range(0, LANES, 4):
        n = 0
        for d in range(len(layer.offsets)):
            block.places[p, n] = d
            n += abs(patches[p, d]) + abs(patches[p + 1, d]) + abs(patches[p + 2, d]) + abs(patches[p + 3, d]) != 0
        block.n_places[p] = n
    for left in range(0, width, 2 * LANES):
        right = min(left + LANES, width - LANES)  # an odd vector at the end is done twice
        for p in range(0, LANES, 4):
            l0 = l1 = l2 = l3 = r0 = r1 = r2 = r3 = repeat(0)
            for place in range(block.n_places[p]):
                d = block.places[p, place]
                a, b = load(layer.atoms_t, d, left), load(layer.atoms_t, d, right)
                l0, r0 = l0 + a * patches[p, d], r0 + b * patches[p, d]
                l1, r1 = l1 + a * patches[p + 1, d], r1 + b * patches[p + 1, d]
                l2, r2 = l2 + a * patches[p + 2, d], r2 + b * patches[p + 2, d]
                l3, r3 = l3 + a * patches[p + 3, d], r3 + b * patches[p + 3, d]
            for row, (left_sum, right_sum) in enumerate(((l0, r0), (l1, r1), (l2, r2), (l3, r3))):
                store(out, p + row, left, left_sum)
                store(out, p + row, right, right_sum)


@step
def term(layer: Layer, block: Block, p: int, slot: int) -> Term:
    """Return patch `p`'s term in `slot`, or the zero atom past the last slot."""
    if slot < layer.n_active:
        return block.support[slot, p], block.coefficients[slot, p]
    return np.uint32(layer.empty), np.float32(0)


@step
def four_terms(layer: Layer, block: Block, p: int, slot: int) -> tuple[Term, ...]:
    """Return four terms from `slot` on. They stay in registers for a whole pass along the rows that they name."""
    a, b = term(layer, block, p, slot), term(layer, block, p, slot + 1)
    c, d = term(layer, block, p, slot + 2), term(layer, block, p, slot + 3)
    return a, b, c, d


@step
def add_rows(values: Vector, terms: tuple[Term, ...], matrix: Array, i: int) -> Vector:
    """Add to `values` each term's row of the matrix, from column `i` on, times its coefficient."""
    (a, code_a), (b, code_b), (c, code_c), (d, code_d) = terms
    values = values + code_a * load(matrix, a, i) + code_b * load(matrix, b, i)
    return values + code_c * load(matrix, c, i) + code_d * load(matrix, d, i)


@step
def score(layer: Layer, block: Block, p: int, i: int, stepped: Vector) -> None:
    """Store `stepped` and `scores = |stepped| * boost + bonus` for patch `p`, from atom `i` on."""
    bonus = if_greater(abs(stepped), 0, load(layer.bonus, 0, i), 0)
    store(block.stepped, p, i, stepped)
    store(block.scores, p, i, abs(stepped) * load(layer.boost, 0, i) + bonus)


@step
def score_correlations(layer: Layer, block: Block) -> None:
    """Score ISTA's first step, whose codes are zero."""
    for p in range(LANES):
        for i in range(0, block.scores.shape[1], LANES):
            score(layer, block, p, i, load(block.correlations, p, i))


@step
def score_step(layer: Layer, block: Block, feedback: Array) -> None:
    """Score `correlations + codes @ feedback`. The product takes only the rows that a code names, eight at a time."""
    for p in range(LANES):
        for slot in range(0, layer.n_active, 8):
            start = block.stepped if slot else block.correlations
            first, second = four_terms(layer, block, p, slot), four_terms(layer, block, p, slot + 4)
            for i in range(0, feedback.shape[1], LANES):
                stepped = add_rows(load(start, p, i), first, feedback, i)
                score(layer, block, p, i, add_rows(stepped, second, feedback, i))


@step
def strike(block: Block, n_slots: int) -> None:
    """Move the scores of the atoms in the support to `best_scores`, so that they can't be taken again."""
    for slot in range(n_slots):
        for p in range(LANES):
            block.best_scores[slot, p] = block.scores[p, block.support[slot, p]]
            block.scores[p, block.support[slot, p]] = 0


@step
def best_atom(layer: Layer, values: Array, weights: Array | None, p: int) -> tuple[np.uint32, np.float32]:
    """Return row `p`'s best atom and its score, or the zero atom if all scores are 0.

    The scores are `values`, or `|values| * weights` if there are weights.
    """
    best, where, atoms = repeat(0), repeat(0), lane_numbers()
    for atom in range(0, values.shape[1], LANES):
        scores = load(values, p, atom)
        if weights is not None:
            scores = abs(scores) * load(weights, p, atom)
        where = if_greater(scores, best, atoms, where)
        best = if_greater(scores, best, scores, best)
        atoms += LANES
    top = largest(best)
    return np.uint32(largest(if_greater(top, best, 0, where)) if top > 0 else layer.empty), top


@step
def take_best(layer: Layer, block: Block, slot: int, patches: Array, n_patches: int) -> None:
    """Put the best-scoring atom of the first `n_patches` of `patches` in `slot`, and strike it from the scores."""
    for i in range(n_patches):
        p = patches[i]
        block.support[slot, p], block.best_scores[slot, p] = best_atom(layer, block.scores, None, p)
    for i in range(n_patches):  # in a loop of its own, so that no search waits for the one before
        p = patches[i]
        block.scores[p, block.support[slot, p]] = 0


@step
def challenge(layer: Layer, block: Block) -> None:
    """Bring the support up to date with new scores, and leave the best score outside it in the spare slot.

    From one iteration to the next few atoms change. So the best atom outside the support replaces the worst one
    inside, for as long as it scores higher. That takes about three searches in place of `n_active + 1`.
    A patch is settled once its challenger has lost.
    """
    n, best_loser = layer.n_active, repeat(0)
    strike(block, n)
    unsettled, n_unsettled = block.all_patches, LANES
    while n_unsettled:
        store(block.best_scores, n, 0, repeat(0))  # a settled patch has no challenger
        take_best(layer, block, n, unsettled, n_unsettled)
        challenger = loser = load(block.best_scores, n, 0)
        loser_atom = load(block.support, n, 0)  # a lane holds an index as 32 uninterpreted bits
        for slot in range(n):
            holder, holder_atom = load(block.best_scores, slot, 0), load(block.support, slot, 0)
            store(block.support, slot, 0, if_greater(loser, holder, loser_atom, holder_atom))
            store(block.best_scores, slot, 0, if_greater(loser, holder, loser, holder))
            loser_atom = if_greater(loser, holder, holder_atom, loser_atom)
            loser = if_greater(loser, holder, holder, loser)
        best_loser = if_greater(loser, best_loser, loser, best_loser)
        store(block.best_scores, n, 0, challenger - loser)  # above zero where the challenger got in
        unsettled, n_unsettled = block.unsettled, 0
        for p in range(LANES):
            unsettled[n_unsettled] = p
            n_unsettled += block.best_scores[n, p] > 0
    store(block.best_scores, n, 0, best_loser)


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
def solve(layer: Layer, block: Block) -> None:
    """Solve `L L' coefficients = targets` (Eq. 2), by substitution down and then up."""
    factor, x, n = block.cholesky, block.coefficients, layer.n_active
    for i in range(n):
        value = load(block.targets, i, 0)
        for j in range(i):
            value -= load(factor, i * n + j, 0) * load(x, j, 0)
        store(x, i, 0, value * load(factor, i * n + i, 0))
    for i in range(n - 1, -1, -1):
        value = load(x, i, 0)
        for j in range(i + 1, n):
            value -= load(factor, j * n + i, 0) * load(x, j, 0)
        store(x, i, 0, value * load(factor, i * n + i, 0))


@step
def compose(layer: Layer, block: Block) -> None:
    """Compute `composed = coefficients @ atoms[support]`."""
    for p in range(LANES):
        for slot in range(0, layer.n_active, 4):
            terms = four_terms(layer, block, p, slot)
            for d in range(0, layer.atoms.shape[1], LANES):
                composed = load(block.composed, p, d) if slot else repeat(0)
                store(block.composed, p, d, add_rows(composed, terms, layer.atoms, d))


@step
def project(layer: Layer, block: Block, vectors: Array) -> None:
    """Fit `vectors` on supports that are already factorized, and compose the fit."""
    atoms = layer.atoms
    for p in range(LANES):
        for slot in range(0, layer.n_active, 4):
            (a, _), (b, _), (c, _), (d, _) = four_terms(layer, block, p, slot)
            with_a = with_b = with_c = with_d = repeat(0)
            for i in range(0, atoms.shape[1], LANES):
                values = load(vectors, p, i)
                with_a, with_b = with_a + values * load(atoms, a, i), with_b + values * load(atoms, b, i)
                with_c, with_d = with_c + values * load(atoms, c, i), with_d + values * load(atoms, d, i)
            block.targets[slot, p], block.targets[slot + 1, p] = total(with_a), total(with_b)
            block.targets[slot + 2, p], block.targets[slot + 3, p] = total(with_c), total(with_d)
    solve(layer, block)
    compose(layer, block)
