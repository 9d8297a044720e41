"""The concept atlas of a bag of atoms."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor

from dglab.experiments.backbones import compute_features
from dglab.experiments.concepts import Concepts, as_bag, checked_atoms, find_concepts
from dglab.plots import concepts as plot
from dglab.plots.concepts import N_COLUMNS, N_EXAMPLES, N_ROWS, Shelf
from dglab.plots.theme import Figure

from .base import View, menu, slider
from .inputs import Images, Model, as_mapping, fitted, on_cpu, samples_of, unseen

TITLES = {
    "class": "Atoms by the class that they vote for",
    "use": "Atoms, the most used first",
    "domain": "Atoms by the domain that they belong to",
    "shortcut": "Suspected shortcuts, the likeliest first",
}
N_DOMAINS, N_CLASSES, N_VOTES = 5, 12, 4  # that fit on a page


def concepts_of(model: Model, data: Images = None, n: int = 300, progress: bool = True) -> Concepts:
    """On `n` scored images of each domain, and as many training images of each source."""
    network = as_bag(on_cpu(model))
    domains = as_mapping(data, network, with_training=True)
    scored = samples_of(domains, n, network, n)
    trained = {name: domains[name].train.sample(n) for name in scored if name in network.sources}
    trained = fitted(scored | {name: part for name, part in trained.items() if len(part)}, network)
    trained = {name: part for name, part in trained.items() if name in network.sources and domains[name].n_train}
    compute_features(network, [*scored.values(), *trained.values()], progress)
    return find_concepts(network, scored, trained)


def shelves_of(concepts: Concepts) -> dict[str, list[Shelf]]:
    """The rows of the grid, for each way of sorting. Atoms that never fire on these images are left out."""
    means, use = concepts.means(), concepts.bags.mean(dim=0)
    alive = use.argsort(descending=True)[: max(1, int(use.count_nonzero()))]

    def ranked(scores: Tensor) -> list[Shelf]:
        rows = alive[scores[alive].argsort(descending=True, stable=True)].split(N_COLUMNS)
        return [Shelf(f"{n * N_COLUMNS + 1} to {n * N_COLUMNS + len(row)}", row.tolist()) for n, row in enumerate(rows)]

    def grouped(names: Sequence[str], scores: Tensor) -> list[Shelf]:
        """Each atom goes to the name for which it scores most. The names take turns."""
        best, owner = scores[:, alive].max(dim=0)
        order = best.argsort(descending=True)
        rows = [
            [Shelf(name, row.tolist()) for row in alive[order][owner[order] == n].split(N_COLUMNS) if len(row)]
            for n, name in enumerate(names)
        ]
        return [shelf for turn in zip_longest(*rows) for shelf in turn if shelf]

    by_domain, by_class = means.nanmean(dim=1), means.nanmean(dim=0).nan_to_num()
    lead = by_domain - (by_domain.sum(dim=0) - by_domain) / max(1, len(by_domain) - 1)  # over the other domains
    votes = concepts.weight * (by_class[: len(concepts.weight)] - use).clamp(min=0)
    shelves = {"class": grouped(concepts.classes[: len(votes)], votes), "use": ranked(use)}
    shelves["domain"] = grouped(concepts.domains, lead * by_domain / by_domain.sum(dim=0).clamp(min=1e-9))
    return shelves | ({"shortcut": ranked(suspicion)} if (suspicion := concepts.suspicion()).any() else {})


def concept_atlas(model: Model, data: Images = None, n: int = 300, progress: bool = True) -> View:
    """`draw` also takes `off`, the atoms that are switched off. The view's `concepts` has the numbers."""
    concepts = concepts_of(model, data, n, progress)
    names, classes, n_atoms = concepts.domains, concepts.classes, concepts.bags.shape[1]
    shelves, means, before, logits = shelves_of(concepts), concepts.means(), concepts.accuracies(), concepts.logits()
    members = {name: (concepts.domain == number).nonzero()[:, 0] for number, name in enumerate(names)}
    n_pages = -(-max(map(len, shelves.values())) // N_ROWS)

    def lit(images: Tensor, atoms: Tensor) -> Tensor:
        return plot.spotlit(concepts.pictures[images], concepts.places(images, atoms))

    @lru_cache(maxsize=4096)
    def tile(atom: int, is_off: bool) -> Tensor:
        image = concepts.bags[:, atom].argmax()
        return plot.tile(concepts.pictures[image], concepts.places(image[None], torch.tensor([atom]))[0], atom, is_off)

    def near(domain: str) -> list[str]:
        first = max(0, min(names.index(domain) - N_DOMAINS // 2, len(names) - N_DOMAINS))
        return list(names[first : first + N_DOMAINS])

    def of_atom(overview: plot.Overview, domain: str) -> Figure:
        atom, examples, numbers = overview.atom, {}, torch.full((len(near(domain)), N_EXAMPLES), -1)
        for row, name in enumerate(near(domain)):
            strength, order = concepts.bags[members[name], atom].sort(descending=True)
            order = order[strength > 0][:N_EXAMPLES]
            examples[name] = torch.full((N_EXAMPLES, *concepts.pictures.shape[1:]), 248, dtype=torch.uint8)
            if len(order):
                numbers[row, : len(order)] = order
                examples[name][: len(order)] = lit(members[name][order], torch.full_like(order, atom))
        table = means[[names.index(name) for name in examples], :, atom]
        shown = table.nan_to_num().amax(dim=0).topk(min(N_CLASSES, len(classes))).indices.sort().values
        favourite = plot.short(classes[int(concepts.weight[:, atom].argmax())], 18)
        role = (
            "is switched off"
            if atom in overview.off or not concepts.weight[:, atom].any()
            else f"votes for {favourite}"
        )
        title = f"Atom {atom} {role if concepts.bags[:, atom].any() else 'never fires on these images'}"
        return plot.atom_page(overview, title, examples, numbers, table[:, shown], [classes[i] for i in shown])

    def of_image(overview: plot.Overview, image: int) -> Figure:
        label, known = int(concepts.labels[image]), len(concepts.weight)
        then, now = logits[image].softmax(dim=0), concepts.logits(overview.off)[image].softmax(dim=0)
        likeliest = (now + (torch.arange(known) == label)).topk(min(4, known)).indices
        chances = {classes[i]: (float(then[i]), float(now[i])) for i in sorted(likeliest, key=lambda i: -now[i])}
        sizes = concepts.bags[image] * (concepts.weight[label] if label < known else 0)
        votes = {}
        for side, sign in (("for", 1), ("against", -1)):
            atoms = (sign * sizes).topk(min(N_VOTES, int((sign * sizes > 0).sum()))).indices
            pictures: Any = lit(torch.full_like(atoms, image), atoms) if len(atoms) else []
            votes[side] = list(zip(atoms.tolist(), sizes[atoms].tolist(), pictures, strict=True))
        tiles = {atom: tile(atom, atom in overview.off) for cast in votes.values() for atom, _, _ in cast}
        overview = overview._replace(tiles={**overview.tiles, **tiles})
        return plot.image_page(overview, concepts.pictures[image], classes[label], chances, votes)

    def of_all(overview: plot.Overview, domain: str) -> Figure:
        by_domain, by_class = (means.nanmean(dim=axis).nan_to_num() for axis in (1, 0))
        by_domain, by_class = (table / table.sum(dim=0).clamp(min=1e-9) for table in (by_domain, by_class))
        shown = by_class[:, list(overview.tiles)].amax(dim=1).topk(min(N_CLASSES, len(classes))).indices.sort().values
        rows = {name: by_domain[names.index(name)] for name in near(domain)}
        return plot.heatmap_page(overview, rows, {classes[i]: by_class[i] for i in shown})

    def draw(show: str, sort: str, page: int, atom: int, domain: str, image: int, off: Sequence[int] = ()) -> Figure:
        off, first = checked_atoms(off, n_atoms), min(page - 1, (len(shelves[sort]) - 1) // N_ROWS) * N_ROWS
        rows, after = shelves[sort][first : first + N_ROWS], concepts.accuracies(off)
        tiles = {number: tile(number, number in off) for shelf in rows for number in shelf.atoms}
        accuracies = ({name: scores[name] for name in near(domain)} for scores in (before, after))
        overview = plot.Overview(TITLES[sort], rows, tiles, atom, next(accuracies), next(accuracies), off)
        if show == "image":
            return of_image(overview, int(members[domain][image % len(members[domain])]))
        return of_atom(overview, domain) if show == "atom" else of_all(overview, domain)

    for shelf in shelves["use"]:  # now, so that turning a page is quick
        for atom in shelf.atoms:
            tile(atom, False)
    view = View(
        draw,
        show=menu("show", ["atom", "image", "heatmap"]),
        sort=menu("sort atoms by", shelves),
        page=slider("page", 1, 1, n_pages),
        atom=slider("atom", shelves["class"][0].atoms[0], 0, n_atoms - 1),
        domain=menu("image's domain", names, unseen(names, concepts)),  # type: ignore[arg-type]
        image=slider("image", 0, 0, max(map(len, members.values())) - 1),
    )
    view.concepts = concepts  # type: ignore[attr-defined]
    return view
