"""Choosing the source domains, and drawing batches from them."""

import hashlib
from collections.abc import Mapping, Sequence

import torch

from dglab.data import Domain, Domains, load_domains, to_float
from dglab.data.load import DOMAIN_NAMES
from dglab.errors import DglabError, unknown_name

from .methods import Batch
from .randomness import seeded


def choose_sources(
    data: str | Mapping[str, Domain], source: str | Sequence[str] | None, target: str | None, size: int = 32
) -> list[Domain]:
    """The named sources, or else every domain but `target` that has training images."""
    names = [source] if isinstance(source, str) else list(source or [])
    if not names and target is None:
        raise DglabError("Name a source to train on, or a target to leave out.")
    if target in names:
        raise DglabError(f"The target {target} is also a source. A target must stay unseen in training.")
    if len(set(names)) < len(names):
        raise DglabError(f"A source is named twice in {names}.")
    if isinstance(data, str) and data not in DOMAIN_NAMES:
        raise unknown_name("data", data, DOMAIN_NAMES)
    known = DOMAIN_NAMES[data] if isinstance(data, str) else [*data, *getattr(data, "missing", ())]
    for name in [*names, *([] if target is None else [target])]:
        if name not in known:
            raise unknown_name("domain", name, known)

    if isinstance(data, str):  # the target's files are not even opened
        data = load_domains(data, size=size, only=names or [name for name in known if name != target])
    if not names:
        data = Domains(domain for name, domain in data.items() if name != target)
        names = [name for name, domain in data.items() if domain.n_train]
        if not names:
            raise DglabError(f"No domain but the target {target} has training images.")
        for name in data.keys() - names:
            print(f"{name} is left out, since it has no training images. {data[name].note}")

    sources = [data[name] for name in names]
    for domain in sources:
        if not (domain.n_train and domain.n_validation):
            raise DglabError(f"{domain.name} can't be a source without training and validation images. {domain.note}")
        if domain.classes != sources[0].classes or domain.images.shape[2:] != sources[0].images.shape[2:]:
            raise DglabError(f"Sources must share their classes and image size, got {sources[0]} and {domain}.")
    return sources


def digest(sources: Sequence[Domain]) -> str:
    """A fingerprint of all that training sees of `sources`."""
    sha = hashlib.sha256()
    for split in (split for domain in sources for split in (domain.train, domain.validation)):
        sha.update(split.images.contiguous().numpy().data)
        sha.update(split.labels.contiguous().numpy().data)
    return sha.hexdigest()[:16]


class Sampler:
    """Batches of one domain's training split, which is kept on the device and reshuffled each epoch."""

    def __init__(self, domain: Domain, batch_size: int, keys: tuple[int, ...], device: torch.device) -> None:
        self.images, self.labels = domain.train.images.to(device), domain.train.labels.to(device)
        self.batch_size, self.keys, self.epoch = min(batch_size, domain.n_train), keys, -1

    def batch(self, step: int) -> Batch:
        epoch, position = divmod(step, len(self.images) // self.batch_size)
        if epoch != self.epoch:
            order = torch.randperm(len(self.images), generator=seeded(*self.keys, epoch))
            self.epoch, self.order = epoch, order.to(self.images.device, non_blocking=True)
        chosen = self.order[position * self.batch_size : (position + 1) * self.batch_size]
        return to_float(self.images[chosen]), self.labels[chosen]
