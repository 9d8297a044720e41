"""Local feature addressing (Sec. 3.2): choose a few atoms for each patch.

The layer's two methods, `ista` and `omp`, see a patch only through its `correlations` with the atoms,
`patches @ atoms.T`. The residual's correlations are then `correlations - codes @ gram`.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from .composition import least_squares
from .dictionary import Dictionary
from .settings import BoMFSettings


def soft_threshold(codes: Tensor, threshold: Tensor | float) -> Tensor:
    """Shrink `codes` toward zero by `threshold`: the proximal step of the L1 penalty in Eq. 1."""
    return codes - codes.clamp(-threshold, threshold)  # type: ignore[arg-type]


def textbook_ista(patches: Tensor, atoms: Tensor, penalty: float, c: float, n_iterations: int) -> Tensor:
    """Run ISTA as Sec. 3.2 writes it, for `0.5 |p - codes @ atoms|^2 + penalty |codes|_1`, with a fixed penalty.

    The codes converge if `c` exceeds half of `top_eigenvalue(atoms)`. Returns (1 + n_iterations, patch, atom).
    """
    iterates = [patches.new_zeros(len(patches), len(atoms))]
    for _ in range(n_iterations):
        codes = iterates[-1]
        residual = patches - codes @ atoms
        iterates.append(soft_threshold(codes + residual @ atoms.T / c, penalty / c))
    return torch.stack(iterates)


def ista(correlations: Tensor, dictionary: Dictionary, settings: BoMFSettings) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the codes (patch, atom) and the support (patch, slot) after each iteration of ISTA.

        codes <- soft_threshold(codes + (patches - codes @ atoms) @ atoms.T / c, threshold)

    The paper gives no threshold, only the support size that it aims at. We set the threshold for each
    patch, at each iteration, to the magnitude of the strongest atom that must be dropped. So `n_active` atoms
    remain, whatever the patch's brightness and whatever else is in the batch. A fixed point is the
    exact solution of Eq. 1 at the weakest penalty that keeps only those atoms. If `min_penalty` is
    stronger than that penalty, we use `min_penalty` instead, and fewer atoms remain.
    """
    codes = torch.zeros_like(correlations)
    for _ in range(settings.n_iterations):
        stepped = codes + (correlations - codes @ dictionary.gram) / dictionary.c
        boosted = stepped * dictionary.boost + stepped.sign() * dictionary.bonus / dictionary.c
        scores, ranking = boosted.abs().topk(settings.n_active + 1)
        threshold = scores[:, -1:].clamp(min=settings.min_penalty / dictionary.c)
        codes = soft_threshold(boosted, threshold) / dictionary.boost
        support = ranking[:, :-1].where(scores[:, :-1] > threshold, dictionary.empty)
        yield codes, support


def omp(correlations: Tensor, dictionary: Dictionary, settings: BoMFSettings) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the codes and the support after each pick of Orthogonal Matching Pursuit (Pati et al., 1993).

    Take the atom that best matches the residual, refit all chosen atoms by least squares, and repeat.
    With "positive" addressing an atom that points against the residual is not chosen, so codes are rarely negative.
    """
    codes = torch.zeros_like(correlations)
    support = correlations.new_zeros(correlations.shape[0], 0, dtype=torch.long)
    for _ in range(settings.n_active):
        matches = correlations - codes @ dictionary.gram
        scores = (matches if settings.addressing == "positive" else matches.abs()) * dictionary.boost
        score, atom = scores.scatter(1, support, 0.0).max(dim=1, keepdim=True)  # no atom is chosen twice
        support = torch.cat([support, atom.where(score > 0, dictionary.empty)], dim=1)
        codes = least_squares(correlations, dictionary, support)
        yield codes, support


METHODS = {"ista": ista, "omp": omp, "positive": omp}
