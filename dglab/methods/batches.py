"""A method gets `batches`: a pair of images and labels for each source. These functions rearrange them."""

import torch
import torch.nn.functional as F
from torch import Tensor

Batch = tuple[Tensor, Tensor]  # float images and labels


def pool(batches: list[Batch]) -> Batch:
    """Join all sources' images and labels into one batch."""
    all_images = torch.cat([images for images, _ in batches])
    all_labels = torch.cat([labels for _, labels in batches])
    return all_images, all_labels


def by_source(pooled: Tensor, batches: list[Batch]) -> tuple[Tensor, ...]:
    """Split a tensor with a row for each image of `pool(batches)` into a part for each source."""
    return pooled.split([len(labels) for _, labels in batches])


def domain_numbers(batches: list[Batch]) -> Tensor:
    """Return the number of the source of each image in `pool(batches)`."""
    return torch.cat([torch.full_like(labels, number) for number, (_, labels) in enumerate(batches)])


def risks(logits: Tensor, batches: list[Batch]) -> Tensor:
    """Compute each source's mean cross-entropy, (source,), from the logits of `pool(batches)`."""
    parts = zip(by_source(logits, batches), batches, strict=True)
    return torch.stack([F.cross_entropy(part, labels) for part, (_, labels) in parts])


def split_batches(batches: list[Batch]) -> list[list[Batch]]:
    """Split each of S sources' batches into S + 1 parts: `parts[update][source]`."""
    n_parts = len(batches) + 1
    parts = []
    for start in range(n_parts):
        parts.append([(images[start::n_parts], labels[start::n_parts]) for images, labels in batches])
    return parts
