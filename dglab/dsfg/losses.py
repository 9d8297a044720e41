"""DSFG's four losses. Each is a mean over images where the paper writes a sum.

`domains` (image,) numbers each image's source from 0, and `log_weights` is (image, group, filter).
"""

import math
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from .network import GroupedNet

Reduction = Literal["mean", "sum"]  # over the filters


def in_domain_weights(domains: Tensor, n_groups: int, n_filters: int) -> Tensor:
    """Eq. 2's constant weights: half on the shared group, and half on the image's own."""
    groups = torch.arange(n_groups, device=domains.device)
    return 0.5 * ((groups == 0) | (groups == domains[:, None] + 1))[:, :, None].expand(-1, -1, n_filters)


def in_domain_loss(model: GroupedNet, images: Tensor, labels: Tensor, domains: Tensor) -> Tensor:
    """Eq. 2. A single entry in `domains` serves the whole batch."""
    weights = in_domain_weights(domains, model.n_groups, model.n_filters).to(images.dtype)
    return F.cross_entropy(model(images, weights), labels)


def cross_domain_loss(model: GroupedNet, images: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Eq. 4: classify with the generator's `weights`, as at test time."""
    return F.cross_entropy(model(images, weights), labels)


def prior_loss(log_weights: Tensor, domains: Tensor, reduction: Reduction = "mean") -> Tensor:
    """Eq. 5: `-log W` of the image's own group. It never rewards weight on the shared group."""
    own = log_weights.take_along_dim((domains + 1)[:, None, None], dim=1)
    return -own.mean() * (log_weights.shape[2] if reduction == "sum" else 1)


def entropy_loss(log_weights: Tensor, reduction: Reduction = "mean") -> Tensor:
    """Eq. 6: `sum_s w_s log w_s`, where `w_s` is group s's weight over all filters. Even use makes it least."""
    log_shares = log_weights.logsumexp(dim=2) - (math.log(log_weights.shape[2]) if reduction == "mean" else 0)
    return (log_shares.exp() * log_shares).sum(dim=1).mean()
