"""The settings of one BoMF layer."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Literal, get_args

Addressing = Literal["ista", "omp", "none", "positive"]
Overlaps = Literal["mean", "sum"]
Triple = tuple[int, int, int]  # (channel, height, width)


@dataclass(frozen=True)
class BoMFSettings:
    """A layer's settings, which `BoMF` explains. The defaults are those of the paper's second layer."""

    window: Triple = (4, 5, 5)
    stride: Triple = (1, 1, 1)
    n_atoms: int = 200
    n_active: int = 8
    addressing: Addressing = "ista"
    n_iterations: int = 5
    usage_bias: float = 4.0
    overlaps: Overlaps = "mean"
    added_bias: float = 0.0
    min_penalty: float = 0.0

    def __post_init__(self) -> None:
        for name in ("window", "stride"):
            sizes = getattr(self, name)
            if not (isinstance(sizes, tuple | list) and len(sizes) == 3 and all(map(_is_count, sizes))):
                raise ValueError(f"{name} must be 3 positive integers (channel, height, width), got {sizes}.")
            object.__setattr__(self, name, tuple(sizes))
        for name in ("n_atoms", "n_active", "n_iterations"):
            if not _is_count(getattr(self, name)):
                raise ValueError(f"{name} must be a positive integer, got {getattr(self, name)!r}.")
        if any(step > size for step, size in zip(self.stride, self.window, strict=True)):
            raise ValueError(f"stride {self.stride} exceeds window {self.window}, which would leave gaps.")
        if self.addressing not in get_args(Addressing):
            raise ValueError(f"addressing must be one of {get_args(Addressing)}, got {self.addressing!r}.")
        if self.addressing != "none" and self.n_active > self.n_atoms:
            raise ValueError(f"n_active must be at most n_atoms = {self.n_atoms}, got {self.n_active}.")
        if self.overlaps not in get_args(Overlaps):
            raise ValueError(f"overlaps must be one of {get_args(Overlaps)}, got {self.overlaps!r}.")
        for name in ("usage_bias", "added_bias", "min_penalty"):
            if not 0 <= getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be finite and at least 0, got {getattr(self, name)}.")


def _is_count(value: object) -> bool:
    return isinstance(value, Integral) and int(value) > 0
