"""The Triton kernels: `address` finds the supports, `compose` folds the output, and `backpropagate` the gradients.

Compare `bomf/addressing.py` and `bomf/reference.py`. A tile's sides are powers of two, and spare slots of a support
hold the zero atom. A code is kept as its support and its coefficients, both (patch, slot), so `codes @ gram` reads
only a few rows. Tables with an atom axis are padded with zeros to `ATOMS` columns.

In composition, a patch goes through in pieces of `VALUES` values, twice: for its coefficients, and then for its
composition. Sums over all patches, to which every program adds, have several copies, so that programs seldom wait
for one address.
"""

import triton
import triton.language as tl
from triton.language import tensor as Tile

from dglab.bomf import dictionary

RIDGE = tl.constexpr(dictionary.RIDGE)


@triton.jit
def patches_of_this_program(
    origins: Tile, n_patches: Tile, per_image: Tile, image_size: Tile, PATCHES: tl.constexpr
) -> tuple[Tile, Tile, Tile]:
    """Return the patches' numbers, whether they exist, and their starts in the flattened features, each (patch,)."""
    patch = tl.program_id(0) * PATCHES + tl.arange(0, PATCHES)
    start = patch // per_image * image_size + tl.load(origins + patch % per_image)
    return patch, patch < n_patches, start


@triton.jit
def column(tile: Tile, slot: Tile) -> Tile:
    """Return `tile[:, slot]`. Registers can't be indexed, so we blank the other columns and sum."""
    return tl.sum(tl.where(tl.arange(0, tile.shape[1])[None, :] == slot, tile, 0), 1)


@triton.jit
def with_column(tile: Tile, slot: Tile, values: Tile) -> Tile:
    """Return `tile` with `values` in place of `tile[:, slot]`."""
    return tl.where(tl.arange(0, tile.shape[1])[None, :] == slot, values[:, None], tile)


@triton.jit
def least_squares(correlations: Tile, support: Tile, gram: Tile, EMPTY: tl.constexpr, n_used: Tile) -> Tile:
    """Solve Eq. 2 for `correlations` (patch, slot) with the chosen atoms, of which the first `n_used` may be real.

    Gauss-Jordan elimination needs no pivoting here, since the ridge makes each matrix positive definite.
    """
    slots = tl.arange(0, support.shape[1])
    diagonal = (slots[:, None] == slots[None, :])[None, :, :]
    matrix = tl.load(gram + support[:, :, None] * (EMPTY + 1) + support[:, None, :]) + tl.where(diagonal, RIDGE, 0.0)
    for pivot in range(n_used):
        row = tl.sum(tl.where(slots[None, :, None] == pivot, matrix, 0.0), 1)
        others = tl.sum(tl.where((slots[None, None, :] == pivot) & ~diagonal, matrix, 0.0), 2)
        factors = others / column(row, pivot)[:, None]
        matrix -= factors[:, :, None] * row[:, None, :]
        correlations -= factors * column(correlations, pivot)[:, None]
    return correlations / tl.sum(tl.where(diagonal, matrix, 0.0), 2)


@triton.jit(do_not_specialize=["n_patches"])
def address(
    supports: Tile,  # (patch, slot), the result
    features: Tile,
    origins: Tile,
    offsets: Tile,
    n_patches: Tile,
    per_image: Tile,
    image_size: Tile,
    directions: Tile,  # (dim, ATOMS): the atoms, divided by c for ISTA
    feedback: Tile,  # (atom, ATOMS): the Gram matrix, or for ISTA `gram / c - I`
    gram: Tile,
    boosts: Tile,
    biases: Tile,  # for ISTA: (ATOMS + 1,), each atom's bonus and then the least penalty, all divided by c
    DIM: tl.constexpr,
    EMPTY: tl.constexpr,
    N_ACTIVE: tl.constexpr,
    N_ITERATIONS: tl.constexpr,  # 0 means OMP
    PATCHES: tl.constexpr,
    SLOTS: tl.constexpr,
    ATOMS: tl.constexpr,
) -> None:
    patch, exists, start = patches_of_this_program(origins, n_patches, per_image, image_size, PATCHES)
    correlations = tl.zeros((PATCHES, ATOMS), tl.float32)
    for d in range(DIM):  # `tl.dot` would round to TF32, or need more shared memory than a T4 has
        values = tl.load(features + start + tl.load(offsets + d), mask=exists, other=0.0)
        correlations += values[:, None] * tl.load(directions + d * ATOMS + tl.arange(0, ATOMS))[None, :]

    support = tl.full((PATCHES, SLOTS), EMPTY, tl.int32)
    if N_ITERATIONS > 0:
        support = ista(correlations, support, feedback, boosts, biases, EMPTY, N_ACTIVE, N_ITERATIONS)
    else:
        support = omp(correlations, support, feedback, gram, boosts, EMPTY, N_ACTIVE)
    slots = tl.arange(0, SLOTS)[None, :]
    tl.store(supports + patch[:, None] * N_ACTIVE + slots, support, mask=exists[:, None] & (slots < N_ACTIVE))


@triton.jit
def ista(
    correlations: Tile,
    support: Tile,
    feedback: Tile,
    boosts: Tile,
    biases: Tile,
    EMPTY: tl.constexpr,
    N_ACTIVE: tl.constexpr,
    N_ITERATIONS: tl.constexpr,
) -> Tile:
    atoms, stepped = tl.arange(0, correlations.shape[1])[None, :], correlations
    for iteration in range(N_ITERATIONS):
        bonus = tl.load(biases + atoms)
        boosted = stepped * tl.load(boosts + atoms) + tl.where(stepped > 0, bonus, tl.where(stepped < 0, -bonus, 0.0))
        scores = tl.zeros(support.shape, tl.float32)  # with their signs
        for slot in range(N_ACTIVE):
            atom, score = strongest(boosted)
            support, scores = with_column(support, slot, atom), with_column(scores, slot, score)
            boosted = tl.where(atoms == atom[:, None], 0.0, boosted)
        threshold = tl.maximum(tl.max(tl.abs(boosted), 1), tl.load(biases + correlations.shape[1]))[:, None]
        survives = (tl.abs(scores) > threshold) & (support < EMPTY)
        support = tl.where(survives, support, EMPTY)
        if iteration < N_ITERATIONS - 1:
            shrunk = scores - tl.where(scores < 0, -threshold, threshold)
            codes = tl.where(survives, shrunk / tl.load(boosts + support, mask=survives, other=1.0), 0.0)
            stepped = minus_rows(correlations, codes, support, feedback, N_ACTIVE)
    return support


@triton.jit
def omp(
    correlations: Tile,
    support: Tile,
    feedback: Tile,
    gram: Tile,
    boosts: Tile,
    EMPTY: tl.constexpr,
    N_ACTIVE: tl.constexpr,
) -> Tile:
    atoms, residual = tl.arange(0, correlations.shape[1])[None, :], correlations
    on_support = tl.zeros(support.shape, tl.float32)  # the chosen atoms' correlations
    for slot in range(N_ACTIVE):
        scores = residual * tl.load(boosts + atoms)
        for earlier in range(slot):
            scores = tl.where(atoms == column(support, earlier)[:, None], 0.0, scores)
        atom, score = strongest(scores)
        atom = tl.where((tl.abs(score) > 0) & (atom < EMPTY), atom, EMPTY)
        support = with_column(support, slot, atom)
        if slot < N_ACTIVE - 1:
            on_support = with_column(on_support, slot, tl.sum(tl.where(atoms == atom[:, None], correlations, 0.0), 1))
            codes = least_squares(on_support, support, gram, EMPTY, slot + 1)
            residual = minus_rows(correlations, codes, support, feedback, slot + 1)
    return support


@triton.jit
def strongest(scores: Tile) -> tuple[Tile, Tile]:
    """Return, for each patch, the first atom with the largest magnitude, and its score.

    Positive floats sort as their bits do, and a GPU has one instruction for the maximum of integers over a warp.
    """
    bits = tl.abs(scores).to(tl.int32, bitcast=True)
    best = tl.max(bits, 1)
    atom_and_sign = 2 * tl.arange(0, scores.shape[1])[None, :] + (scores < 0).to(tl.int32)
    winner = tl.min(tl.where(bits == best[:, None], atom_and_sign, 2**30), 1)
    return winner // 2, best.to(tl.float32, bitcast=True) * (1 - 2 * (winner % 2))


@triton.jit
def minus_rows(tile: Tile, codes: Tile, support: Tile, table: Tile, n_used: Tile) -> Tile:
    """Return `tile - codes @ table`, for sparse codes."""
    atoms = tl.arange(0, tile.shape[1])[None, :]
    for slot in range(n_used):
        tile -= column(codes, slot)[:, None] * tl.load(table + column(support, slot)[:, None] * tile.shape[1] + atoms)
    return tile


@triton.jit
def load_support(
    supports: Tile, patch: Tile, exists: Tile, EMPTY: tl.constexpr, N_ACTIVE: tl.constexpr, SLOTS: tl.constexpr
) -> Tile:
    slots = tl.arange(0, SLOTS)[None, :]
    return tl.load(supports + patch[:, None] * N_ACTIVE + slots, mask=exists[:, None] & (slots < N_ACTIVE), other=EMPTY)


@triton.jit
def piece(
    first: Tile,
    offsets: Tile,
    start: Tile,
    exists: Tile,
    support: Tile,
    atoms: Tile,
    DIM: tl.constexpr,
    VALUES: tl.constexpr,
) -> tuple[Tile, Tile, Tile]:
    """Return a piece's places in the features, their mask, and its atoms.

    The places and the mask are (patch, value), and the atoms are (patch, slot, value).
    """
    d = first + tl.arange(0, VALUES)
    index = start[:, None] + tl.load(offsets + d, mask=d < DIM, other=0)[None, :]
    chosen = tl.load(atoms + support[:, :, None] * DIM + d[None, None, :], mask=(d < DIM)[None, None, :], other=0.0)
    return index, exists[:, None] & (d < DIM)[None, :], chosen


@triton.jit
def fit(
    maps: Tile,
    offsets: Tile,
    start: Tile,
    exists: Tile,
    support: Tile,
    atoms: Tile,
    gram: Tile,
    DIM: tl.constexpr,
    EMPTY: tl.constexpr,
    N_ACTIVE: tl.constexpr,
    VALUES: tl.constexpr,
) -> Tile:
    """Return the least-squares coefficients (patch, slot) of these patches of `maps`."""
    products = tl.zeros((support.shape[0], support.shape[1], VALUES), tl.float32)
    for first in range(0, DIM, VALUES):
        index, inside, chosen = piece(first, offsets, start, exists, support, atoms, DIM, VALUES)
        products += chosen * tl.load(maps + index, mask=inside, other=0.0)[:, None, :]
    return least_squares(tl.sum(products, 2), support, gram, EMPTY, N_ACTIVE)


@triton.jit(do_not_specialize=["n_patches"])
def compose(
    summed: Tile,  # the results: like the features,
    errors: Tile,  # (patch,),
    uses: Tile,  # and (copy, atom)
    supports: Tile,
    features: Tile,
    origins: Tile,
    offsets: Tile,
    n_patches: Tile,
    per_image: Tile,
    image_size: Tile,
    atoms: Tile,
    gram: Tile,
    DIM: tl.constexpr,
    EMPTY: tl.constexpr,
    N_ACTIVE: tl.constexpr,
    COPIES: tl.constexpr,
    PATCHES: tl.constexpr,
    SLOTS: tl.constexpr,
    VALUES: tl.constexpr,
) -> None:
    patch, exists, start = patches_of_this_program(origins, n_patches, per_image, image_size, PATCHES)
    support = load_support(supports, patch, exists, EMPTY, N_ACTIVE, SLOTS)
    codes = fit(features, offsets, start, exists, support, atoms, gram, DIM, EMPTY, N_ACTIVE, VALUES)
    tl.atomic_add(uses + tl.program_id(0) % COPIES * (EMPTY + 1) + support, 1.0, mask=codes != 0, sem="relaxed")

    error = tl.zeros((PATCHES,), tl.float32)
    for first in range(0, DIM, VALUES):
        index, inside, chosen = piece(first, offsets, start, exists, support, atoms, DIM, VALUES)
        composed = tl.sum(codes[:, :, None] * chosen, 1)
        tl.atomic_add(summed + index, composed, mask=inside, sem="relaxed")
        misfit = composed - tl.load(features + index, mask=inside, other=0.0)
        error += tl.sum(misfit * misfit, 1)
    tl.store(errors + patch, error, mask=exists)


@triton.jit(do_not_specialize=["n_patches"])
def backpropagate(
    grad_features: Tile,  # the results: like the features,
    grad_atoms: Tile,  # and (copy, atom, dim)
    grad_summed: Tile,
    grad_error: Tile,
    supports: Tile,
    features: Tile,
    origins: Tile,
    offsets: Tile,
    n_patches: Tile,
    per_image: Tile,
    image_size: Tile,
    atoms: Tile,
    gram: Tile,
    TO_FEATURES: tl.constexpr,
    DIM: tl.constexpr,
    EMPTY: tl.constexpr,
    N_ACTIVE: tl.constexpr,
    COPIES: tl.constexpr,
    PATCHES: tl.constexpr,
    SLOTS: tl.constexpr,
    VALUES: tl.constexpr,
) -> None:
    patch, exists, start = patches_of_this_program(origins, n_patches, per_image, image_size, PATCHES)
    support = load_support(supports, patch, exists, EMPTY, N_ACTIVE, SLOTS)
    codes = fit(features, offsets, start, exists, support, atoms, gram, DIM, EMPTY, N_ACTIVE, VALUES)
    if TO_FEATURES:
        grad_codes = fit(grad_summed, offsets, start, exists, support, atoms, gram, DIM, EMPTY, N_ACTIVE, VALUES)

    rows = (tl.program_id(0) % COPIES * (EMPTY + 1) + support)[:, :, None]
    for first in range(0, DIM, VALUES):
        index, inside, chosen = piece(first, offsets, start, exists, support, atoms, DIM, VALUES)
        misfit = tl.sum(codes[:, :, None] * chosen, 1) - tl.load(features + index, mask=inside, other=0.0)
        pull = tl.load(grad_summed + index, mask=inside, other=0.0) + 2 * tl.load(grad_error) * misfit
        where = grad_atoms + rows * DIM + first + tl.arange(0, VALUES)[None, None, :]
        used = (codes != 0)[:, :, None] & inside[:, None, :]
        tl.atomic_add(where, codes[:, :, None] * pull[:, None, :], mask=used, sem="relaxed")
        if TO_FEATURES:
            projected = tl.sum(grad_codes[:, :, None] * chosen, 1)
            tl.atomic_add(grad_features + index, projected, mask=inside, sem="relaxed")
