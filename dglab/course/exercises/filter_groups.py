"""Lesson 5."""

import torch
from torch import Tensor

from dglab import dsfg

from .base import exercise, integer

BROADCAST = {"must match the size|does not broadcast": "Line the axes up: add the missing ones with `[..., None]`."}


def _weights(n_images: int) -> Tensor:
    return (3 * torch.randn(n_images, 4, 5)).softmax(dim=1)


@exercise(
    lambda: (torch.randn(2, 4, 5, 6, 7), _weights(2)),
    {
        "this averages over the groups. The weights already sum to 1, so add.": lambda h, w: mix_maps(h, w) / 4,
        "this sums over the filters. Sum over the groups.": lambda h, w: (h * w[..., None, None]).sum(2),
        "the weights are ignored.": lambda h, w: h.mean(1),
    },
    crashes=BROADCAST,
)
def mix_maps(maps: Tensor, weights: Tensor) -> Tensor:
    return (maps * weights[..., None, None]).sum(dim=1)


@exercise(
    lambda: (torch.randn(4, 5, 3, 2, 2), _weights(2)),
    {
        "every image gets the first image's filters.": lambda f, w: mix_filters(f, w[:1])[0],
        "this averages over the groups. The weights already sum to 1, so add.": lambda f, w: mix_filters(f, w) / 4,
        "each filter has its own weights: don't average them over the filters.": (
            lambda f, w: mix_filters(f, w.mean(2, keepdim=True).expand_as(w))
        ),
    },
    crashes=BROADCAST,
)
def mix_filters(filters: Tensor, weights: Tensor) -> Tensor:
    return torch.einsum("nsk,skchw->nkchw", weights, filters)


def _domains_case() -> tuple[Tensor, int, int]:
    n_sources = integer(2, 4)
    return torch.randperm(6) % n_sources, n_sources + 1, integer(7, 16)


@exercise(
    _domains_case,
    {
        "this is off by one. Group 0 is shared, so source s owns group s + 1.": lambda d, s, k: in_domain_weights(
            d - 1, s, k
        ),
        "`weights[:, domains + 1]` pairs every image with every domain. Index the images too.": (
            lambda d, s, k: torch.full((len(d), s, k), 0.5)
        ),
        "each of the two groups gets a half.": lambda d, s, k: 2 * in_domain_weights(d, s, k),
        "the shared group, group 0, gets a half too.": lambda d, s, k: in_domain_weights(d, s, k).index_fill(
            1, torch.tensor(0), 0
        ),
    },
)
def in_domain_weights(domains: Tensor, n_groups: int, n_filters: int) -> Tensor:
    return dsfg.in_domain_weights(domains, n_groups, n_filters)


@exercise(
    lambda: (_weights(6), torch.randint(3, (6,))),
    {
        "this is off by one. Group 0 is shared, so source s owns group s + 1.": lambda w, d: prior_loss(w, d - 1),
        "the sign is flipped: the loss must fall as the own group's weight rises.": lambda w, d: -prior_loss(w, d),
        "take the logarithm of each weight first, and then the mean.": (
            lambda w, d: -w[torch.arange(len(d)), d + 1].mean().log()
        ),
        "this is the paper's sum. We take the mean, over images and filters.": lambda w, d: 30 * prior_loss(w, d),
        "this sums over the filters. We take the mean over those too.": lambda w, d: 5 * prior_loss(w, d),
        "`weights[:, domains + 1]` pairs every image with every domain. Index the images too.": (
            lambda w, d: -w[:, d + 1].log().mean()
        ),
    },
    may_use=(dsfg.in_domain_weights,),
)
def prior_loss(weights: Tensor, domains: Tensor) -> Tensor:
    return dsfg.prior_loss(weights.log(), domains)


@exercise(
    lambda: (_weights(6),),
    {
        "this is the entropy itself. The loss is its negative, so that even use lowers it.": lambda w: -entropy_loss(w),
        "average the weights over the filters before the logarithm.": lambda w: (w * w.log()).sum(1).mean(),
        "sum over the groups, and average over the images only.": lambda w: entropy_loss(w) / 4,
        "this sums the weights over the filters. We take their mean.": lambda w: dsfg.entropy_loss(w.log(), "sum"),
    },
)
def entropy_loss(weights: Tensor) -> Tensor:
    return dsfg.entropy_loss(weights.log())
