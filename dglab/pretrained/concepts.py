"""Tools to inspect a bag's atoms: see where each fires, find possible shortcuts, and switch atoms off."""

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dglab._utils.errors import DglabError
from dglab.data import Domain, to_float
from dglab.experiments import Run, load_run
from dglab.experiments.folders import claim_folder

from .bags import Bag, OnFeatures, pooled

SIDE = 112  # the side, in pixels, of the pictures that are kept
N_KEPT = 8  # how many of each token's strongest atoms are kept


@dataclass(frozen=True)
class Concepts:
    """What a bag computes on some images of each domain. Each tensor but the last two has a row for each image."""

    domains: tuple[str, ...]
    classes: tuple[str, ...]  # the model's, then any that only the data has
    sources: tuple[str, ...]
    pictures: Tensor  # uint8
    domain: Tensor  # an index into `domains`
    labels: Tensor
    scored: Tensor  # whether the image counts toward accuracy; the others are training images
    bags: Tensor  # (image, atom)
    atoms_at: Tensor  # (image, position, slot): the atoms that fire at each position
    codes_at: Tensor  # (image, position, slot): how strongly those atoms fire
    weight: Tensor  # (class, atom)
    bias: Tensor

    def logits(self, off: Iterable[int] = ()) -> Tensor:
        return self.bags @ without_votes(self.weight, off).T + self.bias

    def accuracies(self, off: Iterable[int] = ()) -> dict[str, float]:
        correct = (self.logits(off).argmax(dim=1) == self.labels).float()
        accuracies = {}
        for number, name in enumerate(self.domains):
            counted = self.scored & (self.domain == number)
            accuracies[name] = float(correct[counted].mean())
        return accuracies

    def places(self, images: Tensor, atoms: Tensor) -> Tensor:
        """Return how strongly `atoms[i]` fires at each place of `images[i]`, as (i, row, column)."""
        is_the_atom = self.atoms_at[images] == atoms[:, None, None]
        codes = (self.codes_at[images] * is_the_atom).sum(dim=2).float()
        n_rows = round(codes.shape[1] ** 0.5)
        return codes.unflatten(1, (n_rows, -1))

    def means(self) -> Tensor:
        """Return the mean bag for each domain and class, (domain, class, atom). A pair with no images gets NaN."""
        n_domains = len(self.domains)
        n_classes = len(self.classes)
        pair = self.domain * n_classes + self.labels  # one number for each image's domain and class
        members = F.one_hot(pair, n_domains * n_classes).float()  # (image, pair)
        means = members.T @ self.bags / members.sum(dim=0)[:, None]
        return means.unflatten(0, (n_domains, -1))

    def suspicion(self) -> Tensor:
        """Compute `shortcut_scores` from the sources alone. With fewer than two sources, every score is zero."""
        masks = [self.domain == number for number, name in enumerate(self.domains) if name in self.sources]
        if len(masks) < 2:
            return torch.zeros(self.bags.shape[1])
        sources = [(self.bags[mask], self.labels[mask]) for mask in masks]
        return shortcut_scores(sources, len(self.classes))


@torch.no_grad()
def find_concepts(model: nn.Module, scored: Mapping[str, Domain], trained: Mapping[str, Domain]) -> Concepts:
    """Run a bag on each domain's `scored` images, and on the sources' `trained` ones. All share one class list."""
    bag: Any = as_bag(model)
    device = bag.classifier.weight.device
    batches = []
    for number, name in enumerate(scored):
        parts = [scored[name]]
        if name in trained:
            parts.append(trained[name])
        for part in parts:
            for images, labels in zip(part.images.split(32), part.labels.split(32), strict=True):
                tokens = bag.backbone(to_float(images).to(device)).tokens
                codes = bag.pool.codes(tokens).cpu()
                strongest = codes.topk(min(N_KEPT, codes.shape[2]))
                pictures = F.interpolate(images.float(), SIDE, mode="bilinear", antialias=True)
                batch = {
                    "pictures": pictures.round().byte(),
                    "domain": torch.full_like(labels, number),
                    "labels": labels,
                    "scored": torch.full((len(labels),), part is scored[name]),
                    "bags": pooled(codes),
                    "atoms_at": strongest.indices.int(),
                    "codes_at": strongest.values.half(),
                }
                batches.append(batch)
    first_domain = next(iter(scored.values()))
    per_image = {key: torch.cat([batch[key] for batch in batches]) for key in batches[0]}
    return Concepts(
        domains=tuple(scored),
        classes=first_domain.classes,
        sources=bag.sources,
        weight=bag.classifier.weight.cpu(),
        bias=bag.classifier.bias.cpu(),
        **per_image,
    )


def shortcut_scores(sources: list[tuple[Tensor, Tensor]], n_classes: int) -> Tensor:
    """Measure how much better each atom predicts some class in one source than in any other.

    `sources` holds each source's bags and labels. The measure is the correlation between an atom's entry in the bag
    and being of the class. A source that lacks a class is ignored for that class.
    """
    correlations = []
    for bags, labels in sources:
        members = F.one_hot(labels, n_classes).float()  # (image, class)
        # The dot product of two centred columns of length 1 is their correlation.
        members = F.normalize(members - members.mean(dim=0), dim=0)
        bags = F.normalize(bags - bags.mean(dim=0), dim=0)
        correlation = members.T @ bags  # (class, atom)
        has_class = members.any(dim=0)
        correlations.append(correlation.where(has_class[:, None], -torch.inf))
    best, second = torch.stack(correlations).topk(2, dim=0).values  # each (class, atom)
    lead = best - second.clamp(min=0)
    lead = lead.where(second.isfinite(), 0.0)  # a class must be in two sources to be compared
    return lead.amax(dim=0).clamp(min=0)


def as_bag(model: nn.Module) -> OnFeatures:
    if not (isinstance(model, OnFeatures) and isinstance(model.pool, Bag)):
        raise DglabError("This needs a bag of atoms on a pretrained backbone, as the recipe 'bag_of_atoms' trains.")
    return model


def without_votes(weight: Tensor, atoms: Iterable[int]) -> Tensor:
    """Return a copy of a classifier's weight (class, atom), in which the columns of `atoms` are zero."""
    columns = torch.tensor(checked_atoms(atoms, weight.shape[1]), dtype=torch.long)
    return weight.index_fill(1, columns, 0.0)


def checked_atoms(atoms: Iterable[int], n_atoms: int) -> tuple[int, ...]:
    try:
        numbers = tuple(sorted(set(map(operator.index, atoms))))
    except TypeError:
        raise DglabError(f"Expected a list of atoms' numbers, such as [3, 41], got {atoms!r}.") from None
    for number in numbers:
        if not 0 <= number < n_atoms:
            raise DglabError(f"The atoms are numbered from 0 to {n_atoms - 1}, got {number}.")
    return numbers


def switch_off(run: Run | str | Path, atoms: Iterable[int], out: str | Path, overwrite: bool = False) -> Run:
    """Save a copy of a bag of atoms in which `atoms` have no vote. The copy keeps the original's history."""
    run = run if isinstance(run, Run) else load_run(run)
    weights = as_bag(run.model()).state_dict()
    folder = Path(out).expanduser()
    n_atoms = weights["classifier.weight"].shape[1]
    new_atoms = checked_atoms(atoms, n_atoms)
    atoms = checked_atoms([*run.switched_off, *new_atoms], n_atoms)
    if folder.resolve() == run.folder.resolve():
        raise DglabError(f"{folder} holds the original. Choose another folder for the edited run.")
    original_name = run.settings.recipe.name.removesuffix("_edited")
    recipe = replace(run.settings.recipe, name=f"{original_name}_edited")
    with claim_folder(folder, replace(run.settings, recipe=recipe), overwrite) as claimed:
        if claimed.finished:
            raise DglabError(f"{folder} holds an edited run. Choose another folder, or pass overwrite=True.")
        edited = replace(run, settings=claimed.settings, folder=claimed.folder, switched_off=atoms, threshold={})
        edited_weight = without_votes(weights["classifier.weight"], atoms)
        edited.save_weights(weights | {"classifier.weight": edited_weight})
        edited.save()
    return edited
