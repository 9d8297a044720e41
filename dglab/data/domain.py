"""A domain is a set of labelled images from one distribution, with fixed splits."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NoReturn

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dglab.errors import DglabError, UnknownName, unknown_name

DIGIT_CLASSES = tuple("0123456789")


@dataclass(frozen=True, eq=False, repr=False)
class Domain:
    """The first `n_train` images are for training, the next `n_validation` choose checkpoints, the rest test."""

    name: str
    images: Tensor  # uint8 (image, 3, height, width)
    labels: Tensor  # int64 (image,), indices into `classes`
    classes: tuple[str, ...]
    n_train: int = 0
    n_validation: int = 0
    published_n_test: int | None = None  # to tell a partial copy of a benchmark from a whole one
    note: str = field(default="", kw_only=True)  # why a split is empty, and how to get it

    def __post_init__(self) -> None:
        images, labels = self.images, self.labels
        if images.dtype != torch.uint8 or images.ndim != 4 or images.shape[1] != 3:
            raise DglabError(
                f"{self.name}: images must be uint8 of shape (image, 3, height, width), "
                f"got {images.dtype} of shape {tuple(images.shape)}."
            )
        if labels.dtype != torch.int64 or labels.shape != (len(images),):
            raise DglabError(
                f"{self.name}: labels must be int64 of shape ({len(images)},), "
                f"got {labels.dtype} of shape {tuple(labels.shape)}."
            )
        if len(labels) and not 0 <= labels.min() <= labels.max() < len(self.classes):
            raise DglabError(
                f"{self.name}: labels must lie in 0 to {len(self.classes) - 1}, "
                f"got {int(labels.min())} to {int(labels.max())}."
            )
        if min(self.n_train, self.n_validation) < 0 or self.n_train + self.n_validation > len(images):
            raise DglabError(
                f"{self.name}: can't take {self.n_train} training and {self.n_validation} validation images "
                f"from {len(images)}."
            )

    def __len__(self) -> int:
        return len(self.images)

    def __repr__(self) -> str:
        return (
            f"Domain({self.name!r}: {self.n_train} train, {self.n_validation} validation, {len(self.test)} test; "
            f"{len(self.classes)} classes, {self.images.shape[2]}x{self.images.shape[3]} pixels)"
        )

    @property
    def train(self) -> "Domain":
        return self._part(0, self.n_train)

    @property
    def validation(self) -> "Domain":
        return self._part(self.n_train, self.n_train + self.n_validation)

    @property
    def test(self) -> "Domain":
        return self._part(self.n_train + self.n_validation, len(self))

    def first(self, n: int) -> "Domain":
        """The first `n` images, as in `domain.test.first(500)`."""
        return self._part(0, min(n, len(self)))

    def floats(self) -> Tensor:
        """The images as models take them: float32 in [0, 1]."""
        return to_float(self.images)

    def _part(self, start: int, stop: int) -> "Domain":
        """Images `start` to `stop`, each still in the split that it came from."""
        end_of_train, end_of_validation = (
            min(max(end, start), stop) for end in (self.n_train, self.n_train + self.n_validation)
        )
        return replace(
            self,
            images=self.images[start:stop],
            labels=self.labels[start:stop],
            n_train=end_of_train - start,
            n_validation=end_of_validation - end_of_train,
        )


class Domains(dict[str, Domain]):
    """Domains by name. `missing` says of each one that couldn't be read why, and how to get it."""

    def __init__(self, domains: Iterable[Domain] = (), missing: Mapping[str, str] | None = None) -> None:
        super().__init__((domain.name, domain) for domain in domains)
        self.missing = dict(missing or {})

    def __missing__(self, name: str) -> NoReturn:
        if name in self.missing:
            raise UnknownName(self.missing[name])
        raise unknown_name("domain", name, self)


def to_float(images: Tensor) -> Tensor:
    """uint8 images as float32 in [0, 1]."""
    return images.float() / 255


def as_images(pixels: np.ndarray, size: int) -> Tensor:
    """uint8 (image, height, width) or (image, height, width, 3), as uint8 (image, 3, size, size)."""
    images = torch.tensor(pixels)
    images = images[:, None] if images.ndim == 3 else images.permute(0, 3, 1, 2)
    if images.shape[2:] != (size, size):
        resized = (F.interpolate(part.float(), size, mode="bilinear", antialias=True) for part in images.split(1024))
        images = torch.cat([part.round().byte() for part in resized])
    return images.expand(-1, 3, -1, -1).contiguous()
