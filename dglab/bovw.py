"""Bag of Visual Words (Csurka et al., 2004): describe, quantize, count, classify."""

from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from dglab._utils.errors import DglabError

SPACING = 4  # pixels between keypoints
REACH = 5  # a descriptor sees about this many pixels to each side
SIFT_SIZE = 1.5  # OpenCV's keypoint size that gives this reach


class LabelledImages(Protocol):
    """The two attributes of a `dglab.Domain` that this file reads."""

    @property
    def images(self) -> Tensor: ...  # uint8 (image, 3, height, width)

    @property
    def labels(self) -> Tensor: ...  # (image,)


def keypoints(height: int, width: int) -> Tensor:
    """Return a grid of (row, column). We use a grid because SIFT finds only a dozen keypoints in a 32-pixel digit."""
    return torch.cartesian_prod(torch.arange(SPACING, height - 1, SPACING), torch.arange(SPACING, width - 1, SPACING))


def sift_descriptors(images: Tensor) -> Tensor:
    """Compute upright SIFT at each keypoint of uint8 images: (image, keypoint, 128), of unit length or zero."""
    if images.dtype != torch.uint8 or images.ndim != 4 or images.shape[1] != 3 or not len(images):
        raise DglabError(f"Expected uint8 images (image, 3, height, width), got {images.dtype} {tuple(images.shape)}.")
    sift = cv2.SIFT.create()
    points = [cv2.KeyPoint(column, row, SIFT_SIZE, 0) for row, column in keypoints(*images.shape[2:]).tolist()]
    greys = images.float().mean(dim=1).round().byte().numpy()
    return torch.from_numpy(np.stack([sift.compute(grey, points)[1] for grey in greys])) / 512


def nearest_word(descriptors: Tensor, vocabulary: Tensor) -> Tensor:
    """Quantize: return the index of the nearest word (word, dim) to each descriptor (..., dim)."""
    return torch.cdist(descriptors, vocabulary).argmin(dim=-1)


def histograms(words: Tensor, n_words: int) -> Tensor:
    """Count how often each word occurs among an image's keypoints, as shares: (image, keypoint) to (image, word)."""
    ones = torch.ones(words.shape, device=words.device)
    return ones.new_zeros(len(words), n_words).scatter_add(1, words, ones) / words.shape[1]


@dataclass(frozen=True, eq=False)
class LinearRule:
    """A linear classifier whose weights (word, class) were fitted elsewhere."""

    weights: Tensor

    def predict(self, bags: np.ndarray) -> np.ndarray:
        return (bags @ self.weights.numpy()).argmax(axis=1)


@dataclass(frozen=True, eq=False)
class BagOfVisualWords:
    """A vocabulary of visual words, and a classifier of the histograms of those words."""

    vocabulary: Tensor  # (word, 128)
    classifier: LogisticRegression | LinearRule  # reads the square root of a histogram

    @classmethod
    def fit(cls, domain: LabelledImages, n_words: int = 64, seed: int = 0) -> "BagOfVisualWords":
        """Cluster the descriptors of all `domain`'s images into words, then learn classes from histograms."""
        descriptors = sift_descriptors(domain.images)
        pooled = descriptors.flatten(0, 1)
        shuffled = torch.randperm(len(pooled), generator=torch.Generator().manual_seed(seed))
        sample = pooled[shuffled[:30_000]]
        centres = KMeans(n_words, random_state=seed, max_iter=50).fit(sample.numpy()).cluster_centers_
        vocabulary = torch.from_numpy(centres)
        counts = histograms(nearest_word(descriptors, vocabulary), n_words)
        # The square root stops common words from outweighing the rare ones.
        return cls(vocabulary, LogisticRegression(C=30, max_iter=1000).fit(counts.sqrt().numpy(), domain.labels))

    def words(self, images: Tensor) -> Tensor:
        """Return the index of the nearest word at each keypoint: (image, keypoint)."""
        return nearest_word(sift_descriptors(images), self.vocabulary)

    def histograms(self, images: Tensor) -> Tensor:
        """Return each word's share of an image's keypoints: (image, word)."""
        return histograms(self.words(images), len(self.vocabulary))

    def predict(self, images: Tensor) -> Tensor:
        """Return the predicted labels: (image,)."""
        return torch.from_numpy(self.classifier.predict(self.histograms(images).sqrt().numpy()))

    def accuracy(self, domain: LabelledImages) -> float:
        if (domain.labels < 0).any():
            raise ValueError("This domain has no labels, so it has no accuracy.")
        return float((self.predict(domain.images) == domain.labels).float().mean())

    def word_pictures(self, images: Tensor) -> Tensor:
        """Draw each word as the mean of its patches in `images`: (word, 3, size, size) in [0, 1]."""
        padded = torch.nn.functional.pad(images / 255, (REACH,) * 4, mode="replicate")
        size = 2 * REACH + 1
        points = keypoints(*images.shape[2:]).tolist()
        patches = torch.stack([padded[..., y : y + size, x : x + size] for y, x in points], dim=1).flatten(0, 1)
        words = self.words(images).flatten()
        n_words = len(self.vocabulary)
        sums = torch.zeros(n_words, 3, size, size).index_add(0, words, patches)
        return sums / words.bincount(minlength=n_words).clamp(min=1)[:, None, None, None]
