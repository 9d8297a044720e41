"""Each run owns its random numbers: nothing else that runs can change them, and they change nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def seeded(*keys: int) -> torch.Generator:
    """A generator that depends on `keys` alone. A resumed run needs no saved random state."""
    return torch.Generator().manual_seed(int(np.random.SeedSequence([len(keys), *keys]).generate_state(1)[0]))


@contextmanager
def seeded_initialisation(seed: int) -> Iterator[None]:
    """Modules draw their first weights from torch's global generator. Seed it for a while, then restore it."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
