"""Lesson 1."""

import torch
import torch.nn.functional as F
from torch import Tensor

from dglab.data import dark_background

from .base import exercise, integer, uniform


def _accuracy_case() -> tuple[Tensor, Tensor]:
    n_images = 2 * integer(20, 30) + 1  # odd, so that the error rate is never the accuracy
    return torch.randn(n_images, 4), torch.randint(4, (n_images,))


@exercise(
    _accuracy_case,
    {
        "that is the number of right answers. Divide by the number of images.": lambda z, y: (z.argmax(1) == y).sum(),
        "that is a percentage. Return a share from 0 to 1.": lambda z, y: 100 * accuracy(z, y),
        "that is the error rate. Count the matches.": lambda z, y: 1 - accuracy(z, y),
    },
    crashes={
        "must match the size": "Take the argmax over the classes, `dim=1`, to get one prediction for each image.",
        "Got: Bool": "A mean needs numbers: call `.float()` on the comparison first.",
    },
)
def accuracy(logits: Tensor, labels: Tensor) -> Tensor:
    return (logits.argmax(dim=1) == labels).float().mean()


@exercise(
    lambda: (torch.randint(4, (60,)), torch.randint(4, (60,)), integer(5, 9)),
    {
        "rows and columns are swapped. A row is a true class.": lambda y, p, n: confusion_matrix(p, y, n),
        "no count exceeds 1: `matrix[labels, predictions] += 1` adds only once for a pair that repeats.": (
            lambda y, p, n: confusion_matrix(y, p, n).clamp(max=1)
        ),
    },
    crashes={"is invalid for input": "A class may never occur. Give `bincount` a `minlength`."},
)
def confusion_matrix(labels: Tensor, predictions: Tensor, n_classes: int) -> Tensor:
    return (labels * n_classes + predictions).bincount(minlength=n_classes**2).view(n_classes, n_classes)


@exercise(
    lambda: (torch.rand(2, 3, 4, 4), uniform(-2.2, -1.2)),
    {
        "this scales about black. Subtract 0.5 first, and add it back.": lambda x, f: (f * x).clamp(0, 1),
        "some values leave [0, 1]. Clamp them.": lambda x, f: 0.5 + f * (x - 0.5),
    },
)
def change_contrast(images: Tensor, factor: float) -> Tensor:
    return (0.5 + factor * (images - 0.5)).clamp(0, 1)


def _flip_where_bright(images: Tensor, *axes: int) -> Tensor:
    return torch.where(images.mean(dim=axes, keepdim=True) > 0.5, 1 - images, images)


@exercise(
    lambda: (torch.rand(12, 3, 4, 5),),
    {
        "this decides once for the whole batch. Decide for each image.": lambda x: _flip_where_bright(x, 0, 1, 2, 3),
        "this decides for each channel. Average over the channels too.": lambda x: _flip_where_bright(x, 2, 3),
        "this decides for each pixel. Decide by the image's mean.": lambda x: torch.minimum(x, 1 - x),
        "this inverts the dark images. Invert the bright ones.": lambda x: 1 - make_dark(x),
    },
    crashes={
        "must match the size|ambiguous": "Keep the mean's axes with `keepdim=True`, and choose with `torch.where`."
    },
)
def make_dark(images: Tensor) -> Tensor:
    return dark_background(images)


def _filter_case() -> tuple[Tensor, Tensor, float]:
    size = 2 * integer(1, 4) + 1
    return torch.rand(2, 3, 10, 11), torch.randn(3, 3, size, size) / 8, uniform(0.1, 0.4)


@exercise(
    _filter_case,
    {
        "the shares are swapped: `mix` is the share of the filtered image.": lambda x, w, m: random_filter(x, w, 1 - m),
        "map the images to [-1, 1] before filtering, and back afterwards.": (
            lambda x, w, m: x.lerp(F.conv2d(x, w, padding="same"), m)
        ),
        "the result is still on the scale of [-1, 1]. Map it back.": lambda x, w, m: 2 * random_filter(x, w, m) - 1,
    },
    crashes={"must match the size": "The convolution shrank the image. Pad by half the filter's size, whatever it is."},
)
def random_filter(images: Tensor, weight: Tensor, mix: float) -> Tensor:
    centred = 2 * images - 1
    return (centred.lerp(F.conv2d(centred, weight, padding="same"), mix) + 1) / 2
