"""Lesson 4."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .base import NO_RETURN, TRANSPOSED, Function, Misuse, exercise, integer


@exercise(
    lambda: (3 * torch.randn(5, 8),),
    {
        "this divides by the squared length, so the rows don't end at length 1.": lambda m: m / m.square().sum(1, True),
        "this normalises the columns. An atom is a row.": lambda m: F.normalize(m, dim=0),
        "this uses one length for the whole matrix. Each atom needs its own.": lambda m: m / m.norm(),
    },
    crashes={"must match the size": "Keep the lengths as a column, with `keepdim=True`."},
)
def unit_atoms(atoms: Tensor) -> Tensor:
    return F.normalize(atoms, dim=1)


def _with_gradients(function: Function, *inputs: Tensor) -> tuple[Tensor, ...]:
    leaves = [value.clone().requires_grad_() for value in inputs]
    if (loss := function(*leaves)) is None:
        raise Misuse(NO_RETURN)
    return loss, *torch.autograd.grad(loss.sum(), leaves, materialize_grads=True)


def _error(codes: Tensor, atoms: Tensor, patches: Tensor) -> Tensor:
    return (codes @ atoms - patches).square().sum(dim=1).mean()


@exercise(
    lambda: (torch.randn(6, 4), torch.randn(4, 9), torch.randn(6, 9)),
    {
        "the value is right, but the gradient reaches the codes and the patches too. Detach both.": _error,
        "the gradient reaches the patches, so earlier layers could win by shrinking them.": (
            lambda g, m, p: _error(g.detach(), m, p)
        ),
        "the gradient reaches the codes, which the paper holds fixed.": lambda g, m, p: _error(g, m, p.detach()),
        "this averages over a patch's values too. Sum over those.": lambda g, m, p: reconstruction_loss(g, m, p) / 9,
        "this sums over the patches. Average over them.": lambda g, m, p: reconstruction_loss(g, m, p) * 6,
    },
    crashes=TRANSPOSED | {"does not require grad|has no attribute 'sum'": "Don't detach the atoms, or call `.item()`."},
    observe=_with_gradients,
)
def reconstruction_loss(codes: Tensor, atoms: Tensor, patches: Tensor) -> Tensor:
    return _error(codes.detach(), atoms, patches.detach())


def _schedule_case() -> tuple[Tensor, int]:
    n_epochs = integer(40, 120)
    return torch.tensor([0, integer(1, 8), 9, n_epochs // 2, n_epochs]), n_epochs


@exercise(
    _schedule_case,
    {
        "alpha_2 keeps growing. It stops at 1.": lambda e, n: (loss_weights(e, n)[0], 0.1 + 0.09 * e),
        "alpha_1 reaches 0 an epoch early. Divide by `n_epochs`.": lambda e, n: (
            loss_weights(e, n - 1)[0],
            loss_weights(e, n)[1],
        ),
        "alpha_2 starts at 0.1, not at 0.": lambda e, n: (loss_weights(e, n)[0], min(1, e / 10)),
        "alpha_1 runs from 2 to 0: add 1 to the cosine.": lambda e, n: (
            math.cos(math.pi * e / n),
            loss_weights(e, n)[1],
        ),
    },
    observe=lambda function, epochs, n: torch.tensor([function(epoch, n) for epoch in epochs.tolist()]),
    crashes={
        "must be Tensor": "The arguments are plain numbers: use `math.cos` and `min`.",
        "NoneType": "Is a `return` missing?",
    },
)
def loss_weights(epoch: int, n_epochs: int) -> tuple[float, float]:
    return 1 + math.cos(math.pi * epoch / n_epochs), min(1, 0.1 + 0.09 * epoch)


def _support_case() -> tuple[Tensor, int]:
    support, n_atoms = torch.randint(7, (2, 4, 3)), integer(9, 14)
    support[0, 0, 2] = n_atoms  # one support with an empty slot, and one without
    return support, n_atoms


def _on_each(function: Function, supports: Tensor, n_atoms: int) -> tuple[Tensor, ...]:
    return tuple(function(support, n_atoms) for support in supports)


@exercise(
    _support_case,
    {
        "these are the atoms in use. Return the others.": lambda s, n: s[s < n].unique(),
        "this is a mask. Return the indices where it is true.": lambda s, n: s.flatten().bincount(minlength=n)[:n] == 0,
        "the atoms after the last one in use are missed. Give `bincount` a `minlength`.": (
            lambda s, n: (s.flatten().bincount()[:n] == 0).nonzero()[:, 0]
        ),
        "this looks at each patch's first slot only.": lambda s, n: dead_atoms(s[:, :1], n),
        "`nonzero` returns a column. Flatten it.": lambda s, n: dead_atoms(s, n)[:, None],
    },
    crashes={"out of bounds": "An empty slot holds the index `n_atoms`.", "1-d": "Flatten the support first."},
    observe=_on_each,
)
def dead_atoms(support: Tensor, n_atoms: int) -> Tensor:
    return (support.flatten().bincount(minlength=n_atoms)[:n_atoms] == 0).nonzero()[:, 0]


def _boost(usage: Tensor) -> Tensor:
    return 1 + 4 * (1 - usage / 0.25).clamp(min=0)


@exercise(
    lambda: (torch.randn(30, 8), torch.tensor([0, 0.1, 0.2, 0.3, 0.5, 1, 2, 3.9])[torch.randperm(8)], integer(2, 5)),
    {
        "the usage is ignored.": lambda c, u, k: c.abs().topk(k).indices,
        "negative correlations count too. Rank by magnitude.": lambda c, u, k: (c * _boost(u)).topk(k).indices,
        "much-used atoms are being punished. The boost never falls below 1.": (
            lambda c, u, k: (c.abs() * (1 + 4 * (1 - u / 0.25))).topk(k).indices
        ),
        "these are the scores. Return their indices.": lambda c, u, k: (c.abs() * _boost(u)).topk(k).values,
    },
)
def biased_choice(correlations: Tensor, usage: Tensor, n_active: int) -> Tensor:
    return (correlations.abs() * _boost(usage)).topk(n_active).indices
