"""Give each run its own random numbers. Nothing else that runs can change them, and they change nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Generator, Tensor


def seeded(*keys: int) -> torch.Generator:
    """Return a generator that depends only on `keys`, so that a resumed run needs no saved random state."""
    return torch.Generator().manual_seed(int(np.random.SeedSequence([len(keys), *keys]).generate_state(1)[0]))


@contextmanager
def globally_seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's global generators inside the block, then restore them. Initial weights and dropout use them."""
    gpus = [device.index or 0] if device is not None and device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)):
            generator.manual_seed(seed)
        yield


class Draws:
    """A source of random tensors for an augmentation, on the device of `images`.

    The numbers come from a CPU generator that the caller owns, so a seed means the same on every device.
    """

    def __init__(self, images: Tensor, generator: Generator) -> None:
        self.images = images
        self.generator = generator

    def integer(self, low: int, high: int) -> int:
        """Draw an integer from `low` to `high`, both included."""
        return int(torch.randint(low, high + 1, (), generator=self.generator))

    def number(self, low: float, high: float) -> float:
        return low + (high - low) * float(torch.rand((), generator=self.generator))

    def gaussian(self, shape: tuple[int, ...], deviation: float = 1.0) -> Tensor:
        return (deviation * torch.randn(shape, generator=self.generator)).to(self.images, non_blocking=True)

    def each(self, low: float, high: float, shape: tuple[int, ...] = (1, 1, 1)) -> Tensor:
        """Draw uniform numbers from `low` to `high` for each image: (image, *shape)."""
        drawn = torch.rand((len(self.images), *shape), generator=self.generator)
        return low + (high - low) * drawn.to(self.images, non_blocking=True)

    def chance(self, probability: float) -> Tensor:
        """Draw a boolean for each image, which is true with this `probability`: (image, 1, 1, 1)."""
        return self.each(0, 1) < probability
