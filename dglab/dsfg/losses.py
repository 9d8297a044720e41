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
    """Return Eq. 2's constant weights: half on the shared group, and half on the group of the image's domain."""
    groups = torch.arange(n_groups, device=domains.device)
    is_used = (groups == 0) | (groups == domains[:, None] + 1)  # (image, group)
    return 0.5 * is_used[:, :, None].expand(-1, -1, n_filters)


def in_domain_loss(model: GroupedNet, images: Tensor, labels: Tensor, domains: Tensor) -> Tensor:
    """Compute Eq. 2: classify with `in_domain_weights`. A single entry in `domains` applies to every image."""
    weights = in_domain_weights(domains, model.n_groups, model.n_filters).to(images.dtype)
    return F.cross_entropy(model(images, weights), labels)


def cross_domain_loss(model: GroupedNet, images: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Compute Eq. 4: classify with the generator's `weights`, as at test time."""
    return F.cross_entropy(model(images, weights), labels)


def prior_loss(log_weights: Tensor, domains: Tensor, reduction: Reduction = "mean") -> Tensor:
    """Compute Eq. 5: `-log W` of the image's own group. This loss never rewards weight on the shared group."""
    own_group = log_weights.take_along_dim((domains + 1)[:, None, None], dim=1)
    scale = log_weights.shape[2] if reduction == "sum" else 1
    return -own_group.mean() * scale


def entropy_loss(log_weights: Tensor, reduction: Reduction = "mean") -> Tensor:
    """Compute Eq. 6: `sum_s w_s log w_s`, where `w_s` is group s's weight over all filters.

    The loss is lowest when all groups are used equally.
    """
    log_divisor = math.log(log_weights.shape[2]) if reduction == "mean" else 0
    log_shares = log_weights.logsumexp(dim=2) - log_divisor
    return (log_shares.exp() * log_shares).sum(dim=1).mean()
