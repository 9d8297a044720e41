"""The concept atlas of a bag of atoms: its widget, its view and its figures.

The atlas shows a grid of atoms beside one atom's images or one image's votes, or else a heatmap of the atoms' use.
"""

import html
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import ipywidgets as widgets
import numpy as np
import torch
import torch.nn.functional as F
import traitlets
from matplotlib.axes import Axes
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from dglab._utils.errors import DglabError
from dglab.experiments import Run, pick_device
from dglab.experiments.runs import Model, as_run
from dglab.plots import Figure, spotlit
from dglab.plots.images import by_cell, draw_grid, outline
from dglab.plots.names import drawable, short, shorts
from dglab.plots.theme import ACCENT, INK, MUTED, PALE, SECOND, domain_colours, themed
from dglab.pretrained import compute_features
from dglab.pretrained.concepts import Concepts, as_bag, checked_atoms, find_concepts, switch_off

from .inputs import Images, as_mapping, first_unseen, fit_to_network, on_cpu, samples_of
from .view import View, menu, slider
from .widget import Explorer

TITLES = {
    "class": "Atoms by the class that they vote for",
    "use": "Atoms, the most used first",
    "domain": "Atoms by the domain that they belong to",
    "shortcut": "Suspected shortcuts, the likeliest first",
}
N_DOMAINS, N_CLASSES, N_VOTES = 5, 12, 4  # how many fit on a page
N_ROWS, N_COLUMNS = 8, 6  # of the grid of atoms
N_EXAMPLES = 5  # images of one atom in each domain
CROP = 0.7  # the share of an image's side that an atom's tile shows
TILE = 56  # the side of a tile, in pixels


class Shelf(NamedTuple):
    """One row of the grid."""

    label: str
    atoms: Sequence[int]


class Overview(NamedTuple):
    """The data that every page of the atlas shows."""

    title: str
    shelves: Sequence[Shelf]
    tiles: Mapping[int, Tensor]
    atom: int  # the chosen one
    before: Mapping[str, float]  # each domain's accuracy, before any atom is switched off
    after: Mapping[str, float]
    off: Sequence[int]


class Switches(widgets.HBox):
    """A row of buttons. Its `value` is the atoms that are switched off."""

    value: Any = traitlets.Any(())
    extremes: list[tuple[int, ...]]


class ConceptAtlas(Explorer):
    """The explorer that `concept_atlas` returns.

    `set(off=[3, 41])` switches atoms off, and `save_run` keeps the result. `concepts` has the numbers.
    """

    def __init__(self, run: Run | None, view: Any) -> None:
        self.run = run
        self.concepts = view.concepts
        switches = Switches(layout={"flex_flow": "row wrap"})
        super().__init__(view.draw, None, **view.controls, off=switches)
        atom = self.controls["atom"]
        switches.extremes = [(atom.value,)]

        flip = widgets.Button(button_style="primary")
        reset = widgets.Button(description="Switch all on")
        folder = widgets.Text("runs/edited", description="folder", style={"description_width": "60px"})
        save = widgets.Button(description="Save as a run", disabled=run is None)
        note = widgets.HTML()
        switches.children = [flip, reset, folder, save, note]

        def relabel(_: object = None) -> None:
            flip.description = f"Switch {atom.value} {'on' if atom.value in switches.value else 'off'}"

        def on_flip(_: object) -> None:
            off = set(switches.value) ^ {atom.value}  # adds the atom, or removes it if it is there
            self.move(off=tuple(sorted(off)))

        def on_save(_: object) -> None:
            try:
                note.value = html.escape(f"Saved in {self.save_run(folder.value).folder}.")
            except (DglabError, OSError) as error:
                note.value = f'<b role="alert" style="color: #cc3311">{html.escape(str(error))}</b>'

        flip.on_click(on_flip)
        reset.on_click(lambda _: self.move(off=()))
        save.on_click(on_save)
        for control in (atom, switches):
            control.observe(relabel, "value")
        relabel()

    def set(self, **values: Any) -> "ConceptAtlas":
        if "off" in values:
            values["off"] = checked_atoms(values["off"], self.concepts.bags.shape[1])
        super().set(**values)
        return self

    def _on_change(self, change: Any) -> None:
        if change and not self._held and change.owner in (self.controls["domain"], self.controls["image"]):
            self._place({"show": "image"})  # show the image that the user has just picked
        super()._on_change(change)

    def shortcuts(self, n: int = 5) -> list[int]:
        """Return the `n` likeliest shortcuts: atoms that predict a class in one source, and not in the others."""
        scores = self.concepts.suspicion()
        if not scores.any():
            raise DglabError("Shortcuts are found by comparing sources, so the data must hold two of the run's.")
        return scores.argsort(descending=True, stable=True)[:n].tolist()

    def accuracies(self) -> dict[str, float]:
        """Return the accuracy on each domain's images in the atlas, without the atoms that are switched off."""
        return self.concepts.accuracies(self.controls["off"].value)

    def save_run(self, out: str | Path, overwrite: bool = False) -> Run:
        """Write the model, without the atoms that are off, as a run of its own."""
        if self.run is None:
            raise DglabError("Only a run can be saved as a run. Pass the atlas the run, and not its model.")
        return switch_off(self.run, self.controls["off"].value, out, overwrite)


def concept_atlas(run: Model, data: Images = None, n: int = 300) -> ConceptAtlas:
    """Show what a bag of atoms has learned, on `n` scored images per domain and `n` training images per source.

    Click an atom to see its images, and an image to see its votes.
    """
    return ConceptAtlas(as_run(run), concepts_view(run, data, n))


def concepts_of(model: Model, data: Images = None, n: int = 300, progress: bool = True) -> Concepts:
    """Find the concepts on `n` scored images of each domain, and on `n` training images of each source."""
    network = as_bag(on_cpu(model)).to(pick_device())  # the backbone is worth a GPU
    domains = as_mapping(data, network, with_training=True)
    scored = samples_of(domains, n, network, n)
    trained = {name: domains[name].train.sample(n) for name in scored if name in network.sources}
    trained = fit_to_network(scored | {name: part for name, part in trained.items() if len(part)}, network)
    trained = {name: part for name, part in trained.items() if name in network.sources and domains[name].n_train}
    compute_features(network, [*scored.values(), *trained.values()], progress)
    return find_concepts(network, scored, trained)


def shelves_of(concepts: Concepts) -> dict[str, list[Shelf]]:
    """Return the rows of the grid, for each way of sorting. Atoms that never fire on these images are left out."""
    means = concepts.means()
    use = concepts.bags.mean(dim=0)
    alive = use.argsort(descending=True)[: max(1, int(use.count_nonzero()))]

    def ranked(scores: Tensor) -> list[Shelf]:
        rows = alive[scores[alive].argsort(descending=True, stable=True)].split(N_COLUMNS)
        return [Shelf(f"{n * N_COLUMNS + 1} to {n * N_COLUMNS + len(row)}", row.tolist()) for n, row in enumerate(rows)]

    def grouped(names: Sequence[str], scores: Tensor) -> list[Shelf]:
        """Give each atom to the name for which it scores most. List every name's first row, then the second rows."""
        best, owner = scores[:, alive].max(dim=0)
        order = best.argsort(descending=True)
        by_name = []
        for n, name in enumerate(names):
            atoms = alive[order][owner[order] == n]
            by_name.append([Shelf(name, row.tolist()) for row in atoms.split(N_COLUMNS) if len(row)])
        return [shelf for turn in zip_longest(*by_name) for shelf in turn if shelf]

    by_domain = means.nanmean(dim=1)
    by_class = means.nanmean(dim=0).nan_to_num()
    lead = by_domain - (by_domain.sum(dim=0) - by_domain) / max(1, len(by_domain) - 1)  # over the other domains
    votes = concepts.weight * (by_class[: len(concepts.weight)] - use).clamp(min=0)
    shelves = {"class": grouped(concepts.classes[: len(votes)], votes), "use": ranked(use)}
    shelves["domain"] = grouped(concepts.domains, lead * by_domain / by_domain.sum(dim=0).clamp(min=1e-9))
    suspicion = concepts.suspicion()
    if suspicion.any():
        shelves["shortcut"] = ranked(suspicion)
    return shelves


def concepts_view(model: Model, data: Images = None, n: int = 300, progress: bool = True) -> View:
    """Make the view of the concept atlas.

    The view's `draw` also takes `off`, the atoms that are switched off. The view's `concepts` has the numbers.
    """
    concepts = concepts_of(model, data, n, progress)
    names = concepts.domains
    classes = concepts.classes
    n_atoms = concepts.bags.shape[1]
    shelves = shelves_of(concepts)
    means = concepts.means()
    before = concepts.accuracies()
    logits = concepts.logits()
    members = {name: (concepts.domain == number).nonzero()[:, 0] for number, name in enumerate(names)}
    n_pages = math.ceil(max(map(len, shelves.values())) / N_ROWS)

    def lit(images: Tensor, atoms: Tensor) -> Tensor:
        return spotlit(concepts.pictures[images], concepts.places(images, atoms))

    @lru_cache(maxsize=4096)
    def tile(atom: int, is_off: bool) -> Tensor:
        image = concepts.bags[:, atom].argmax()
        return atom_tile(concepts.pictures[image], concepts.places(image[None], torch.tensor([atom]))[0], atom, is_off)

    def near(domain: str) -> list[str]:
        first = max(0, min(names.index(domain) - N_DOMAINS // 2, len(names) - N_DOMAINS))
        return list(names[first : first + N_DOMAINS])

    def of_atom(overview: Overview, domain: str) -> Figure:
        atom = overview.atom
        examples = {}
        numbers = torch.full((len(near(domain)), N_EXAMPLES), -1)
        for row, name in enumerate(near(domain)):
            strength, order = concepts.bags[members[name], atom].sort(descending=True)
            order = order[strength > 0][:N_EXAMPLES]
            examples[name] = torch.full((N_EXAMPLES, *concepts.pictures.shape[1:]), 248, dtype=torch.uint8)
            if len(order):
                numbers[row, : len(order)] = order
                examples[name][: len(order)] = lit(members[name][order], torch.full_like(order, atom))
        table = means[[names.index(name) for name in examples], :, atom]
        strongest = table.nan_to_num().amax(dim=0).topk(min(N_CLASSES, len(classes))).indices
        shown = strongest.sort().values
        if not concepts.bags[:, atom].any():
            title = f"Atom {atom} never fires on these images"
        elif atom in overview.off or not concepts.weight[:, atom].any():
            title = f"Atom {atom} is switched off"
        else:
            favourite = classes[int(concepts.weight[:, atom].argmax())]
            title = f"Atom {atom} votes for {short(favourite, 18)}"
        return atom_page(overview, title, examples, numbers, table[:, shown], [classes[i] for i in shown])

    def of_image(overview: Overview, image: int) -> Figure:
        label = int(concepts.labels[image])
        n_known = len(concepts.weight)
        then = logits[image].softmax(dim=0)
        now = concepts.logits(overview.off)[image].softmax(dim=0)
        is_true_class = torch.arange(n_known) == label
        likeliest = (now + is_true_class).topk(min(4, n_known)).indices  # adding 1 keeps the true class among them
        chances = {classes[i]: (float(then[i]), float(now[i])) for i in sorted(likeliest, key=lambda i: -now[i])}
        sizes = concepts.bags[image] * (concepts.weight[label] if label < n_known else 0)
        votes = {}
        for side, sign in (("for", 1), ("against", -1)):
            n_votes = min(N_VOTES, int((sign * sizes > 0).sum()))
            atoms = (sign * sizes).topk(n_votes).indices
            pictures: Any = lit(torch.full_like(atoms, image), atoms) if len(atoms) else []
            votes[side] = list(zip(atoms.tolist(), sizes[atoms].tolist(), pictures, strict=True))
        tiles = {atom: tile(atom, atom in overview.off) for cast in votes.values() for atom, _, _ in cast}
        overview = overview._replace(tiles={**overview.tiles, **tiles})
        return image_page(overview, concepts.pictures[image], classes[label], chances, votes)

    def of_all(overview: Overview, domain: str) -> Figure:
        by_domain = means.nanmean(dim=1).nan_to_num()
        by_domain = by_domain / by_domain.sum(dim=0).clamp(min=1e-9)
        by_class = means.nanmean(dim=0).nan_to_num()
        by_class = by_class / by_class.sum(dim=0).clamp(min=1e-9)
        strongest = by_class[:, list(overview.tiles)].amax(dim=1).topk(min(N_CLASSES, len(classes))).indices
        shown = strongest.sort().values
        rows = {name: by_domain[names.index(name)] for name in near(domain)}
        return heatmap_page(overview, rows, {classes[i]: by_class[i] for i in shown})

    def draw(show: str, sort: str, page: int, atom: int, domain: str, image: int, off: Sequence[int] = ()) -> Figure:
        off = checked_atoms(off, n_atoms)
        last_page = (len(shelves[sort]) - 1) // N_ROWS
        first = min(page - 1, last_page) * N_ROWS
        rows = shelves[sort][first : first + N_ROWS]
        after = concepts.accuracies(off)
        tiles = {number: tile(number, number in off) for shelf in rows for number in shelf.atoms}
        shown_before = {name: before[name] for name in near(domain)}
        shown_after = {name: after[name] for name in near(domain)}
        overview = Overview(TITLES[sort], rows, tiles, atom, shown_before, shown_after, off)
        if show == "image":
            return of_image(overview, int(members[domain][image % len(members[domain])]))
        return of_atom(overview, domain) if show == "atom" else of_all(overview, domain)

    for shelf in shelves["use"]:  # make the tiles now, so that turning a page is quick
        for atom in shelf.atoms:
            tile(atom, False)
    view = View(
        draw,
        show=menu("show", ["atom", "image", "heatmap"]),
        sort=menu("sort atoms by", shelves),
        page=slider("page", 1, 1, n_pages),
        atom=slider("atom", shelves["class"][0].atoms[0], 0, n_atoms - 1),
        domain=menu("image's domain", names, first_unseen(names, concepts)),  # type: ignore[arg-type]
        image=slider("image", 0, 0, max(map(len, members.values())) - 1),
    )
    view.concepts = concepts  # type: ignore[attr-defined]
    return view


def atom_tile(picture: Tensor, place: Tensor, atom: int, is_off: bool) -> Tensor:
    """Return an atom's tile: the part of its strongest image around its peak, with its number."""
    side = picture.shape[1]
    width = round(CROP * side)
    peak = divmod(int(place.argmax()), place.shape[1])
    centre = [(at + 0.5) * side / len(place) for at in peak]  # in pixels
    top, left = (min(max(round(at - width / 2), 0), side - width) for at in centre)
    part = spotlit(picture[None], place[None], ringed=False)[0, :, top : top + width, left : left + width]
    face = Image.fromarray(part.permute(1, 2, 0).numpy()).resize((TILE, TILE))
    pen = ImageDraw.Draw(face)
    font = ImageFont.load_default(11)
    pen.rectangle((0, TILE - 13, pen.textlength(str(atom), font) + 3, TILE), fill=ACCENT if is_off else "#444444")
    pen.text((2, TILE - 13), str(atom), "white", font)
    if is_off:
        pen.line((0, 0, TILE, TILE), ACCENT, 3)
        pen.line((0, TILE, TILE, 0), ACCENT, 3)
    return torch.tensor(np.asarray(face)).permute(2, 0, 1)


def _overview_page(alt: str, overview: Overview) -> Figure:
    """Make a figure and draw its left half: the atoms to click, and each domain's accuracy."""
    figure = Figure(alt, 6.9)
    shelves = overview.shelves
    _heading(figure, 0.1, 0.1, overview.title)
    cells = [[*shelf.atoms, *[None] * (N_COLUMNS - len(shelf.atoms))] for shelf in shelves]
    axes = figure.panel(1.05, 0.45, 0.58 * N_COLUMNS, 0.58 * len(shelves))
    blank = torch.full((3, TILE, TILE), 255, dtype=torch.uint8)
    faces = torch.stack([blank if atom is None else overview.tiles[atom] for row in cells for atom in row])
    draw_grid(axes, faces, N_COLUMNS)
    _row_labels(axes, shorts([shelf.label for shelf in shelves], 11))
    for row, atoms in enumerate(cells):
        if overview.atom in atoms:
            outline(axes, row, atoms.index(overview.atom), colour=SECOND)
    targets = [[None if atom is None else {"atom": atom} for atom in row] for row in cells]
    figure.clickable(axes, by_cell(targets))

    n_off = len(overview.off)
    names = list(overview.after)
    noun = "atoms" if n_off > 1 else "atom"
    _heading(figure, 0.1, 5.25, f"Accuracy with {n_off} {noun} off" if n_off else "Accuracy")
    axes = _without_axis(figure.panel(1.05, 5.58, 3.48, 1.22))
    after = np.array([overview.after[name] for name in names])
    before = np.array([overview.before[name] for name in names])
    axes.barh(range(len(names)), after, 0.72, color=list(domain_colours(names).values()))
    if n_off:
        axes.vlines(before, np.arange(len(names)) - 0.45, np.arange(len(names)) + 0.45, INK, lw=1.5)
    for row, (name, now, then) in enumerate(zip(shorts(names, 11), after, before, strict=True)):
        change = f" ({100 * (now - then):+z.0f})" if n_off else ""
        axes.text(-0.03, row, name, ha="right", va="center", size=10)
        axes.text(max(now, then) + 0.02, row, f"{now:.0%}{change}", va="center", size=10)
    axes.set(xlim=(0, 1.38), ylim=(max(len(names), 4) - 0.5, -0.5))
    return figure


@themed
def atom_page(
    overview: Overview,
    title: str,
    examples: Mapping[str, Tensor],
    numbers: Tensor,
    means: Tensor,
    classes: Sequence[str],
) -> Figure:
    """Draw the page of one atom: its strongest images, and its mean strength by domain and class.

    `examples` holds each domain's spotlit images, and `numbers` holds each image's place in its domain. `means` is
    (domain, class).
    """
    alt = f"{title}. Its strongest images in {', '.join(examples)}, beside a grid of atoms."
    figure = _overview_page(alt, overview)
    _heading(figure, 4.85, 0.1, title)
    cell = 0.82
    axes = figure.panel(5.8, 0.45, cell * N_EXAMPLES, cell * len(examples))
    draw_grid(axes, torch.cat(list(examples.values())), N_EXAMPLES)
    _row_labels(axes, shorts(examples, 11))
    targets = [
        [{"show": "image", "domain": name, "image": image} if image >= 0 else None for image in row]
        for name, row in zip(examples, numbers.tolist(), strict=True)
    ]
    figure.clickable(axes, by_cell(targets))

    top = 0.62 + cell * len(examples)
    _heading(figure, 4.85, top, "Its mean strength, by domain and class")
    axes = _without_axis(figure.panel(5.8, top + 0.33, cell * N_EXAMPLES, min(5.85 - top, 0.45 * len(examples))))
    axes.pcolormesh(
        np.arange(len(classes) + 1) - 0.5,
        np.arange(len(examples) + 1) - 0.5,
        means,
        cmap="Purples",
        vmin=0,
        vmax=max(float(means.nan_to_num().max()), 1e-6),
        edgecolors="white",
        lw=1,
    )
    axes.invert_yaxis()
    _row_labels(axes, shorts(examples, 11), -0.5 - 0.02 * len(classes))
    for column, name in enumerate(shorts(classes, 9)):
        axes.text(column, len(examples) - 0.3, name, ha="right", va="top", rotation=35, rotation_mode="anchor", size=10)
    figure.numbers = [
        {"atom": overview.atom, "domain": domain, "class": name, "strength": value}
        for domain, row in zip(examples, means.tolist(), strict=True)
        for name, value in zip(classes, row, strict=True)
    ]
    return figure


@themed
def image_page(
    overview: Overview,
    picture: Tensor,
    label: str,
    chances: Mapping[str, tuple[float, float]],
    votes: Mapping[str, Sequence[tuple[int, float, Tensor]]],
) -> Figure:
    """Draw the page of one image: the model's answer, and the atoms that vote for and against the true class.

    `chances` holds the classes' probabilities before and after the edit. A vote is an atom, the vote's size, and a
    picture.
    """
    answer = max(chances, key=lambda name: chances[name][1])
    opening = "Rightly" if answer == label else f"{short(label)},"
    title = f"{opening} taken for {short(answer)}"
    figure = _overview_page(f"{title}. The atoms that voted for and against {label}, and where they lie.", overview)
    _heading(figure, 4.85, 0.1, title, INK if answer == label else ACCENT)
    draw_grid(figure.panel(4.85, 0.45, 1.5, 1.5), picture[None], 1)
    axes = _without_axis(figure.panel(7.5, 0.5, 2.4, 1.4))
    then, now = np.array(list(chances.values())).T
    axes.barh(range(len(now)), now, 0.7, color=[SECOND if name == label else PALE for name in chances])
    if overview.off:
        axes.vlines(then, np.arange(len(now)) - 0.45, np.arange(len(now)) + 0.45, INK, lw=1.5)
    for row, name in enumerate(shorts(chances, 11)):
        axes.text(-0.04, row, name, ha="right", va="center", size=10)
        axes.text(max(now[row], then[row]) + 0.03, row, f"{now[row]:.0%}", va="center", size=10)
    axes.set(xlim=(0, 1.3), ylim=(3.5, -0.5))

    for top, (side, side_votes) in zip((2.15, 4.5), votes.items(), strict=True):
        _heading(figure, 4.85, top, f"{'Votes' if side_votes else 'No votes'} {side} {short(label)}")
        if side_votes:
            axes = figure.panel(4.85, top + 0.33, 1.26 * len(side_votes), 1.26)
            draw_grid(axes, torch.stack([lit for _, _, lit in side_votes]), len(side_votes))
            tile_axes = _without_axis(figure.panel(4.85, top + 1.62, 1.26 * len(side_votes), 0.56))
            sheet = torch.cat([F.pad(overview.tiles[atom], (1, 69), value=255) for atom, _, _ in side_votes], dim=2)
            tile_axes.imshow(
                sheet.permute(1, 2, 0).numpy(), extent=(-0.5, len(side_votes) - 0.5, 0.5, -0.5), aspect="auto"
            )
            for column, (atom, size, _) in enumerate(side_votes):
                if atom in overview.off:
                    colour = MUTED
                elif size > 0:
                    colour = SECOND
                else:
                    colour = ACCENT
                tile_axes.text(column, 0, f"{size:+.2f}".replace("-", "−"), va="center", color=colour, weight="bold")
            for part in (axes, tile_axes):
                figure.clickable(part, by_cell([[{"atom": atom} for atom, _, _ in side_votes]]))
    figure.numbers = [{"atom": atom, "vote": size} for side_votes in votes.values() for atom, size, _ in side_votes]
    return figure


@themed
def heatmap_page(overview: Overview, by_domain: Mapping[str, Tensor], by_class: Mapping[str, Tensor]) -> Figure:
    """Draw a heatmap with a column for each shown atom.

    Each value is a row's share of the atom's use, among the domains or among the classes.
    """
    import seaborn as sns

    atoms = [atom for shelf in overview.shelves for atom in shelf.atoms[: N_COLUMNS // 3]]
    shares = [torch.stack(list(table.values()))[:, atoms] for table in (by_domain, by_class)]
    table = torch.cat([shares[0], torch.full((1, len(atoms)), torch.nan), shares[1]]).numpy()
    names = [*shorts(by_domain), "", *shorts(by_class)]
    width = 0.52 * len(atoms)
    figure = Figure(f"{overview.title}: the share of each atom's use in each domain, and in each class.", 6.9)
    axes = _without_axis(figure.panel(1.3, 1.05, width, min(5.0, 0.4 * len(names))))
    # Seaborn draws the whole figure to place its labels, so call seaborn first, while the figure is nearly empty.
    sns.heatmap(table, ax=axes, cmap="Purples", vmin=0, vmax=1, lw=1, cbar=False, xticklabels=False, yticklabels=False)
    for row, name in enumerate(names):
        axes.text(-0.15, row + 0.5, name, ha="right", va="center", size=10)
    for row, column in zip(*(table > 0.5).nonzero(), strict=True):
        colour = "white" if table[row, column] > 0.68 else INK
        axes.text(column + 0.5, row + 0.5, f"{table[row, column]:.0%}", ha="center", va="center", size=9, color=colour)
    _heading(figure, 0.1, 0.1, f"{overview.title}: where each is used")
    tile_axes = figure.panel(1.3, 0.48, width, 0.52)
    draw_grid(tile_axes, torch.stack([overview.tiles[atom] for atom in atoms]), len(atoms))
    figure.clickable(tile_axes, by_cell([[{"atom": atom, "show": "atom"} for atom in atoms]]))
    note = "Darker is a larger share of the atom's use: among the domains above, and among the classes below.\n"
    figure.text(
        0.13, 0.03, f"{note}A concept is pale above and has one dark class. A style has one dark domain.", size=10
    )
    figure.numbers = [
        {"atom": atom, "by": kind, "name": name, "share": float(row[atom])}
        for kind, rows in (("domain", by_domain), ("class", by_class))
        for name, row in rows.items()
        for atom in atoms
    ]
    return figure


def _heading(figure: Figure, left: float, top: float, text: str, colour: str = INK) -> None:
    width, height = figure.get_size_inches()
    figure.text(left / width, 1 - top / height, drawable(text), va="top", size=12, weight="bold", color=colour)


def _row_labels(axes: Axes, labels: Sequence[str], x: float = -0.62) -> None:
    for row, label in enumerate(labels):
        axes.text(x, row, label, ha="right", va="center", size=10)


def _without_axis(axes: Axes) -> Axes:
    axes.set_axis_off()
    return axes
