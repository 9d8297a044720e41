"""What the atoms of a bag stand for: where each fires, which may be shortcuts, and a run with some switched off."""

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

SIDE = 112  # pixels, of the pictures that are kept
N_KEPT = 8  # of each token's strongest atoms


@dataclass(frozen=True)
class Concepts:
    """A bag's view of some images of each domain. Each tensor but the last two has a row for each image."""

    domains: tuple[str, ...]
    classes: tuple[str, ...]  # the model's, then any that only the data has
    sources: tuple[str, ...]
    pictures: Tensor  # uint8
    domain: Tensor  # an index into `domains`
    labels: Tensor
    scored: Tensor  # whether it counts toward accuracy; the others are training images
    bags: Tensor  # (image, atom)
    atoms_at: Tensor  # (image, position, slot): the atoms that fire there...
    codes_at: Tensor  # ...and how strongly
    weight: Tensor  # (class, atom)
    bias: Tensor

    def logits(self, off: Iterable[int] = ()) -> Tensor:
        return self.bags @ without_votes(self.weight, off).T + self.bias

    def accuracies(self, off: Iterable[int] = ()) -> dict[str, float]:
        right = (self.logits(off).argmax(dim=1) == self.labels).float()
        return {name: float(right[self.scored & (self.domain == n)].mean()) for n, name in enumerate(self.domains)}

    def places(self, images: Tensor, atoms: Tensor) -> Tensor:
        """Where `atoms[i]` fires in `images[i]`: (i, row, column)."""
        codes = (self.codes_at[images] * (self.atoms_at[images] == atoms[:, None, None])).sum(dim=2).float()
        return codes.unflatten(1, (round(codes.shape[1] ** 0.5), -1))

    def means(self) -> Tensor:
        """The mean bag of each domain's images of each class, (domain, class, atom). It is NaN if there are none."""
        cells = F.one_hot(self.domain * len(self.classes) + self.labels, len(self.domains) * len(self.classes)).float()
        return (cells.T @ self.bags / cells.sum(dim=0)[:, None]).unflatten(0, (len(self.domains), -1))

    def suspicion(self) -> Tensor:
        """`shortcut_scores`, from the sources alone. It is zero with fewer than two."""
        parts = [self.domain == n for n, name in enumerate(self.domains) if name in self.sources]
        if len(parts) < 2:
            return torch.zeros(self.bags.shape[1])
        return shortcut_scores([(self.bags[part], self.labels[part]) for part in parts], len(self.classes))


def shortcut_scores(sources: list[tuple[Tensor, Tensor]], n_classes: int) -> Tensor:
    """How much better each atom predicts some class in one source than in any other, from their bags and labels.

    The measure is the correlation between an atom's entry in the bag and being of the class. A source that lacks the
    class has no say.
    """
    correlations = []
    for bags, labels in sources:
        members = F.one_hot(labels, n_classes).float()
        members, bags = (F.normalize(x - x.mean(dim=0), dim=0) for x in (members, bags))
        correlations.append((members.T @ bags).where(members.any(dim=0)[:, None], -torch.inf))
    best, second = torch.stack(correlations).topk(2, dim=0).values  # each (class, atom)
    return (best - second.clamp(min=0)).where(second.isfinite(), 0.0).amax(dim=0).clamp(min=0)


@torch.no_grad()
def find_concepts(model: nn.Module, scored: Mapping[str, Domain], trained: Mapping[str, Domain]) -> Concepts:
    """From each domain's `scored` images, and the sources' `trained` ones. All share one class list."""
    bag: Any = as_bag(model)
    rows = []
    for number, name in enumerate(scored):
        for part in [scored[name], *([trained[name]] if name in trained else [])]:
            for images, labels in zip(part.images.split(32), part.labels.split(32), strict=True):
                codes = bag.pool.codes(bag.backbone(to_float(images).to(bag.classifier.weight.device)).tokens).cpu()
                strongest = codes.topk(min(N_KEPT, codes.shape[2]))
                pictures = F.interpolate(images.float(), SIDE, mode="bilinear", antialias=True).round().byte()
                marks = torch.full_like(labels, number), labels, torch.full((len(labels),), part is scored[name])
                rows.append((pictures, *marks, pooled(codes), strongest.indices.int(), strongest.values.half()))
    columns = (torch.cat(column) for column in zip(*rows, strict=True))
    classes, head = next(iter(scored.values())).classes, bag.classifier
    return Concepts(tuple(scored), classes, bag.sources, *columns, head.weight.cpu(), head.bias.cpu())  # type: ignore[call-arg, arg-type]


def as_bag(model: nn.Module) -> OnFeatures:
    if not (isinstance(model, OnFeatures) and isinstance(model.pool, Bag)):
        raise DglabError("This needs a bag of atoms on a pretrained backbone, as the recipe 'bag_of_atoms' trains.")
    return model


def without_votes(weight: Tensor, atoms: Iterable[int]) -> Tensor:
    """A classifier's weight (class, atom), in which `atoms` have no vote."""
    return weight.index_fill(1, torch.tensor(checked_atoms(atoms, weight.shape[1]), dtype=torch.long), 0.0)


def checked_atoms(atoms: Iterable[int], n_atoms: int) -> tuple[int, ...]:
    try:
        numbers = tuple(sorted(set(map(operator.index, atoms))))
    except TypeError:
        raise DglabError(f"Expected a list of atoms' numbers, such as [3, 41], got {atoms!r}.") from None
    if bad := [number for number in numbers if not 0 <= number < n_atoms]:
        raise DglabError(f"The atoms are numbered from 0 to {n_atoms - 1}, got {bad[0]}.")
    return numbers


def switch_off(run: Run | str | Path, atoms: Iterable[int], out: str | Path, overwrite: bool = False) -> Run:
    """Save a copy of a bag of atoms in which `atoms` have no vote. Its history is still the original's."""
    run = run if isinstance(run, Run) else load_run(run)
    weights, folder = as_bag(run.model()).state_dict(), Path(out).expanduser()
    atoms = checked_atoms([*run.switched_off, *checked_atoms(atoms, n := weights["classifier.weight"].shape[1])], n)
    if folder.resolve() == run.folder.resolve():
        raise DglabError(f"{folder} holds the original. Choose another folder for the edited run.")
    recipe = replace(run.settings.recipe, name=f"{run.settings.recipe.name.removesuffix('_edited')}_edited")
    with claim_folder(folder, replace(run.settings, recipe=recipe), overwrite) as claimed:
        if claimed.finished:
            raise DglabError(f"{folder} holds an edited run. Choose another folder, or pass overwrite=True.")
        edited = replace(run, settings=claimed.settings, folder=claimed.folder, switched_off=atoms, threshold={})
        edited.save_weights(weights | {"classifier.weight": without_votes(weights["classifier.weight"], atoms)})
        edited.save()
    return edited
