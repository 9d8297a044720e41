"""Lesson 7."""

import torch
from torch import Tensor

from .base import exercise, integer


@exercise(
    lambda: (torch.rand(integer(3, 6)),),
    {
        "this is the standard deviation of one run. A mean of n runs varies less, by the root of n.": lambda x: x.std(),
        "divide by the square root of n, not by n.": lambda x: x.std() / len(x),
        "the deviation of a sample divides by n - 1, which is `std`'s default.": (
            lambda x: x.std(correction=0) / len(x) ** 0.5
        ),
    },
)
def standard_error(scores: Tensor) -> Tensor:
    return (scores.var() / len(scores)).sqrt()


@exercise(
    lambda: tuple(torch.rand(2, integer(5, 7), integer(2, 4))),
    {
        "the sign is flipped. A gain is the method's score minus the control's.": lambda a, b: paired_gain(b, a),
        "this counts each target of a seed as a run of its own. Average over the targets first.": (
            lambda a, b: paired_gain(a.reshape(-1, 1), b.reshape(-1, 1))
        ),
        "this is the spread between targets. The error comes from the spread between seeds.": (
            lambda a, b: paired_gain(a.T, b.T)
        ),
    },
)
def paired_gain(method: Tensor, control: Tensor) -> tuple[Tensor, Tensor]:
    gains = method.mean(dim=1) - control.mean(dim=1)
    return gains.mean(), standard_error(gains)


def _runs() -> tuple[Tensor, ...]:
    return tuple(torch.rand(2, integer(3, 5), integer(6, 9)))


@exercise(
    _runs,
    {
        "this chooses by the target. That is the oracle's score.": lambda _, target: target.amax(dim=1),
        "these are the validation scores. Return the target's, at the same checkpoints.": lambda v, _: v.amax(dim=1),
        "this takes the last checkpoint, which need not validate best.": lambda _, target: target[:, -1],
    },
)
def honest_scores(validation: Tensor, target: Tensor) -> Tensor:
    return target.take_along_dim(validation.argmax(dim=1, keepdim=True), dim=1)[:, 0]


@exercise(
    _runs,
    {
        "the sign is flipped. The oracle can only gain.": lambda v, target: -oracle_gain(v, target),
        "this takes the best checkpoint of all runs. The oracle chooses within each run.": (
            lambda v, target: target.max() - honest_scores(v, target).mean()
        ),
        "this compares the oracle with the last checkpoint, and not with the one that validates best.": (
            lambda _, target: (target.amax(dim=1) - target[:, -1]).mean()
        ),
    },
)
def oracle_gain(validation: Tensor, target: Tensor) -> Tensor:
    return (target.amax(dim=1) - honest_scores(validation, target)).mean()


@exercise(
    lambda: (torch.randn(integer(8, 12), 7), integer(2, 6)),
    {
        "this takes the best of all tries, and not of the first n.": lambda luck, _: luck.amax(dim=1).mean(),
        "this is the luckiest lab's score. Average over the labs.": lambda luck, n: luck[:, :n].max(),
        "this is the mean try. Each lab reports only its best.": lambda luck, n: luck[:, :n].mean(),
    },
)
def best_of(luck: Tensor, n: int) -> Tensor:
    return luck[:, :n].amax(dim=1).mean()
