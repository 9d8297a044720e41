"""Choosing the source domains, and drawing batches from them."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import cast

import torch
from torch import Tensor

from dglab._utils.errors import DglabError, unknown_name
from dglab._utils.names import join_first
from dglab._utils.randomness import seeded
from dglab.data import Data, DataWarning, Domain, domain_names, load_domains, to_float
from dglab.data.benchmarks import benchmark_named
from dglab.data.domain import content_hash
from dglab.data.load import absent_classes
from dglab.data.user_files.arrays import fingerprints_of
from dglab.methods import Batch

MAX_BYTES_ON_DEVICE = 2**29  # of one source. A larger one stays where it is, and its batches are copied over.


def choose_sources(data: Data, source: str | Sequence[str] | None, target: str | None, size: int = 32) -> list[Domain]:
    """The named sources, or else every domain but `target` that has training images."""
    names = [source] if isinstance(source, str) else list(source or [])
    if not names and target is None:
        raise DglabError("Name a source to train on, or a target to leave out.")
    if target in names:
        raise DglabError(f"The target {target} is also a source. A target must stay unseen in training.")
    if len(set(names)) < len(names):
        raise DglabError(f"A source is named twice in {names}.")
    known = domain_names(data)
    for name in [*names, *([] if target is None else [target])]:
        if name not in known:
            raise unknown_name("domain", name, known)

    benchmark = benchmark_named(data)
    if benchmark and benchmark.fixed_splits:  # the targets are not even opened
        candidates = [benchmark.only_source] if benchmark.only_source else [name for name in known if name != target]
        domains = as_domains(data, size, only=names or candidates)
    else:  # elsewhere they are read, only to look for leaks
        domains = as_domains(data, size)
    sources = [domains[name] for name in names or _trainable(domains, target)]
    for domain in sources:
        check_trainable(domain)
        if domain.classes != sources[0].classes or domain.images.shape[2:] != sources[0].images.shape[2:]:
            raise DglabError(f"Sources must share their classes and image size, got {sources[0]} and {domain}.")
    _warn_of_leaks(sources, [domain for name, domain in domains.items() if domain.scored_whole or name == target])
    return _without_unseen_classes(sources) if sources[0].scored_whole else sources


def check_trainable(domain: Domain) -> None:
    if not (domain.n_train and domain.n_validation):
        raise DglabError(f"{domain.name} can't be a source without training and validation images. {domain.note}")


def as_domains(
    data: Data, size: int, only: Sequence[str] | None = None, test_only: bool = False
) -> Mapping[str, Domain]:
    """`Domain` objects as they are, and anything else loaded at `size`."""
    if isinstance(data, Mapping) and all(isinstance(domain, Domain) for domain in data.values()):
        return cast(Mapping[str, Domain], data)
    return load_domains(data, size=size, only=only, test_only=test_only)


def _trainable(domains: Mapping[str, Domain], target: str | None) -> list[str]:
    others = {name: domain for name, domain in domains.items() if name != target}
    names = [name for name, domain in others.items() if domain.n_train]
    if not names:
        raise DglabError(f"No domain but the target {target} has training images.")
    for note in dict.fromkeys(domain.note for domain in others.values() if not domain.n_train):
        idle = [name for name, domain in others.items() if not domain.n_train and domain.note == note]
        print(f"{join_first(idle)} {'is' if len(idle) == 1 else 'are'} left out, for want of training images. {note}")
    return names


def groups_seen(sources: Iterable[Domain]) -> set[str]:
    return {group for d in sources for group in d.first(d.n_train + d.n_validation).groups or () if group}


def _warn_of_leaks(sources: list[Domain], scored: list[Domain]) -> None:
    """Warn of images that training sees and that the run will be scored on."""
    seen = {n for d in sources for n in fingerprints_of(d.first(d.n_train + d.n_validation))} if scored else set()
    seen_groups = groups_seen(sources)
    for domain in scored:
        images = domain if domain.scored_whole and domain not in sources else domain.test
        if not domain.shares_groups and (shared := sorted(seen_groups.intersection(images.groups or ()))):
            warnings.warn(
                f"Leak: training sees groups that {domain.name} is scored on: {join_first(shared)}. That flatters it.",
                DataWarning,
                stacklevel=4,
            )
        if leaked := [image for image, number in enumerate(fingerprints_of(images)) if number in seen]:
            example = f", such as {images.files[leaked[0]]}" if images.files else ""
            warnings.warn(
                f"Leak: training sees {len(leaked):,} of the {len(images):,} images that {domain.name} is scored on"
                f"{example}. Its score will be too high. `dglab audit` lists the copies.",
                DataWarning,
                stacklevel=4,
            )


def _without_unseen_classes(sources: list[Domain]) -> list[Domain]:
    """A class that only the target has gets no output, or the target would have a say in the network."""
    unseen = set.intersection(*(set(absent_classes(domain)) for domain in sources))
    if untrained := set.intersection(*(set(absent_classes(domain.train)) for domain in sources)) - unseen:
        warnings.warn(f"No training image is of the class {join_first(sorted(untrained))}.", DataWarning, stacklevel=4)
    classes = [name for name in sources[0].classes if name not in unseen]
    if len(classes) < 2:
        raise DglabError(f"Training takes at least two classes, and the sources have only {classes[0]}.")
    return [domain.with_classes(classes) for domain in sources]


def digest(sources: Sequence[Domain]) -> str:
    """Hash all that training sees of `sources`."""
    return content_hash(split for domain in sources for split in (domain.train, domain.validation))


def few_fingerprints(sources: Sequence[Domain]) -> tuple[int, ...]:
    """Of each source's training images, by which a run knows them again under another domain's name."""
    return tuple(n for source in sources if source.scored_whole for n in sorted(fingerprints_of(source.train))[:16])


def draw_weights(class_weights: str | Sequence[float] | None, domain: Domain) -> Tensor | None:
    """A recipe's `class_weights`, as one number for each class of this source."""
    if isinstance(class_weights, str):  # "balanced"
        return 1 / domain.train.labels.bincount(minlength=len(domain.classes)).clamp(min=1)
    if class_weights is not None and len(class_weights) != len(domain.classes):
        raise DglabError(
            f"class_weights has {len(class_weights)} numbers, and there are {len(domain.classes)} classes: "
            f"{join_first(domain.classes)}."
        )
    return None if class_weights is None else torch.tensor(class_weights, dtype=torch.float32)


class Sampler:
    """Batches of one domain's training split, reshuffled each epoch. A split smaller than a batch is repeated.

    With `class_weights`, images are drawn with replacement, in proportion to their class's weight. On average that
    equals weighting the loss, and it works for every method.
    """

    def __init__(
        self,
        domain: Domain,
        batch_size: int,
        keys: tuple[int, ...],
        device: torch.device,
        class_weights: Tensor | None = None,
    ) -> None:
        train = domain.train
        home = device if train.images.nbytes <= MAX_BYTES_ON_DEVICE else train.images.device
        self.images, self.labels = train.images.to(home), train.labels.to(home)
        self.chances = None if class_weights is None else class_weights[train.labels]
        self.batch_size, self.keys, self.device, self.epoch = batch_size, keys, device, -1

    def batch(self, step: int) -> Batch:
        epoch, position = divmod(step, max(len(self.images) // self.batch_size, 1))
        if epoch != self.epoch:
            order = self._order(seeded(*self.keys, epoch)).to(self.images.device, non_blocking=True)
            self.epoch, self.order = epoch, order.repeat(-(-self.batch_size // len(order)))
        chosen = self.order[position * self.batch_size : (position + 1) * self.batch_size]
        return to_float(self.images[chosen].to(self.device)), self.labels[chosen].to(self.device)

    def _order(self, generator: torch.Generator) -> Tensor:
        if self.chances is None:
            return torch.randperm(len(self.images), generator=generator)
        return self.chances.multinomial(len(self.images), replacement=True, generator=generator)
