"""The concept atlas of a bag of atoms: a grid of atoms, one atom's images, one image's votes, and a table of all."""

import html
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
from dglab.experiments import Run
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
N_DOMAINS, N_CLASSES, N_VOTES = 5, 12, 4  # that fit on a page


N_ROWS, N_COLUMNS, N_EXAMPLES = 8, 6, 5
CROP, TILE = 0.7, 56  # an atom's tile: its share of the image's side, and its pixels


class Shelf(NamedTuple):
    """One row of the grid."""

    label: str
    atoms: Sequence[int]


class Overview(NamedTuple):
    """What the pages have in common."""

    title: str
    shelves: Sequence[Shelf]
    tiles: Mapping[int, Tensor]
    atom: int  # the chosen one
    before: Mapping[str, float]  # each domain's accuracy
    after: Mapping[str, float]
    off: Sequence[int]


class Switches(widgets.HBox):
    """A row of buttons. Its `value` is the atoms that are switched off."""

    value: Any = traitlets.Any(())
    extremes: list[tuple[int, ...]]


class ConceptAtlas(Explorer):
    """`set(off=[3, 41])` switches atoms off, and `save_run` keeps the result. `concepts` has the numbers."""

    def __init__(self, run: Run | None, view: Any) -> None:
        self.run, self.concepts, switches = run, view.concepts, Switches(layout={"flex_flow": "row wrap"})
        super().__init__(view.draw, None, **view.controls, off=switches)
        atom = self.controls["atom"]
        switches.extremes = [(atom.value,)]

        flip, reset = widgets.Button(button_style="primary"), widgets.Button(description="Switch all on")
        folder = widgets.Text("runs/edited", description="folder", style={"description_width": "60px"})
        save, note = widgets.Button(description="Save as a run", disabled=run is None), widgets.HTML()
        switches.children = [flip, reset, folder, save, note]

        def relabel(_: object = None) -> None:
            flip.description = f"Switch {atom.value} {'on' if atom.value in switches.value else 'off'}"

        def on_save(_: object) -> None:
            try:
                note.value = html.escape(f"Saved in {self.save_run(folder.value).folder}.")
            except (DglabError, OSError) as error:
                note.value = f'<b role="alert" style="color: #cc3311">{html.escape(str(error))}</b>'

        flip.on_click(lambda _: self.move(off=tuple(sorted({*switches.value} ^ {atom.value}))))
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
            self._place({"show": "image"})  # whoever picks an image wants to see it
        super()._on_change(change)

    def shortcuts(self, n: int = 5) -> list[int]:
        """The `n` likeliest shortcuts: atoms that predict a class in one source, and not in the others."""
        if not (scores := self.concepts.suspicion()).any():
            raise DglabError("Shortcuts are found by comparing sources, so the data must hold two of the run's.")
        return scores.argsort(descending=True, stable=True)[:n].tolist()

    def accuracies(self) -> dict[str, float]:
        """Of each domain's images in the atlas, with the switches as they stand."""
        return self.concepts.accuracies(self.controls["off"].value)

    def save_run(self, out: str | Path, overwrite: bool = False) -> Run:
        """Write the model, without the atoms that are off, as a run of its own."""
        if self.run is None:
            raise DglabError("Only a run can be saved as a run. Pass the atlas the run, and not its model.")
        return switch_off(self.run, self.controls["off"].value, out, overwrite)


def concept_atlas(run: Model, data: Images = None, n: int = 300) -> ConceptAtlas:
    """What a bag of atoms has learned, on `n` scored images of each domain and `n` training images of each source.

    Click an atom to see its images, and an image to see its votes.
    """
    return ConceptAtlas(as_run(run), concepts_view(run, data, n))


def concepts_of(model: Model, data: Images = None, n: int = 300, progress: bool = True) -> Concepts:
    """On `n` scored images of each domain, and as many training images of each source."""
    network = as_bag(on_cpu(model))
    domains = as_mapping(data, network, with_training=True)
    scored = samples_of(domains, n, network, n)
    trained = {name: domains[name].train.sample(n) for name in scored if name in network.sources}
    trained = fit_to_network(scored | {name: part for name, part in trained.items() if len(part)}, network)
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


def concepts_view(model: Model, data: Images = None, n: int = 300, progress: bool = True) -> View:
    """`draw` also takes `off`, the atoms that are switched off. The view's `concepts` has the numbers."""
    concepts = concepts_of(model, data, n, progress)
    names, classes, n_atoms = concepts.domains, concepts.classes, concepts.bags.shape[1]
    shelves, means, before, logits = shelves_of(concepts), concepts.means(), concepts.accuracies(), concepts.logits()
    members = {name: (concepts.domain == number).nonzero()[:, 0] for number, name in enumerate(names)}
    n_pages = -(-max(map(len, shelves.values())) // N_ROWS)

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
        favourite = short(classes[int(concepts.weight[:, atom].argmax())], 18)
        role = (
            "is switched off"
            if atom in overview.off or not concepts.weight[:, atom].any()
            else f"votes for {favourite}"
        )
        title = f"Atom {atom} {role if concepts.bags[:, atom].any() else 'never fires on these images'}"
        return atom_page(overview, title, examples, numbers, table[:, shown], [classes[i] for i in shown])

    def of_image(overview: Overview, image: int) -> Figure:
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
        return image_page(overview, concepts.pictures[image], classes[label], chances, votes)

    def of_all(overview: Overview, domain: str) -> Figure:
        by_domain, by_class = (means.nanmean(dim=axis).nan_to_num() for axis in (1, 0))
        by_domain, by_class = (table / table.sum(dim=0).clamp(min=1e-9) for table in (by_domain, by_class))
        shown = by_class[:, list(overview.tiles)].amax(dim=1).topk(min(N_CLASSES, len(classes))).indices.sort().values
        rows = {name: by_domain[names.index(name)] for name in near(domain)}
        return heatmap_page(overview, rows, {classes[i]: by_class[i] for i in shown})

    def draw(show: str, sort: str, page: int, atom: int, domain: str, image: int, off: Sequence[int] = ()) -> Figure:
        off, first = checked_atoms(off, n_atoms), min(page - 1, (len(shelves[sort]) - 1) // N_ROWS) * N_ROWS
        rows, after = shelves[sort][first : first + N_ROWS], concepts.accuracies(off)
        tiles = {number: tile(number, number in off) for shelf in rows for number in shelf.atoms}
        accuracies = ({name: scores[name] for name in near(domain)} for scores in (before, after))
        overview = Overview(TITLES[sort], rows, tiles, atom, next(accuracies), next(accuracies), off)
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
        domain=menu("image's domain", names, first_unseen(names, concepts)),  # type: ignore[arg-type]
        image=slider("image", 0, 0, max(map(len, members.values())) - 1),
    )
    view.concepts = concepts  # type: ignore[attr-defined]
    return view


def atom_tile(picture: Tensor, place: Tensor, atom: int, is_off: bool) -> Tensor:
    """An atom's face: the part of its strongest image around its peak, with its number."""
    side, width = picture.shape[1], round(CROP * picture.shape[1])
    peak = divmod(int(place.argmax()), place.shape[1])
    top, left = (min(max(round((at + 0.5) * side / len(place) - width / 2), 0), side - width) for at in peak)
    part = spotlit(picture[None], place[None], ringed=False)[0, :, top : top + width, left : left + width]
    face = Image.fromarray(part.permute(1, 2, 0).numpy()).resize((TILE, TILE))
    pen, font = ImageDraw.Draw(face), ImageFont.load_default(11)
    pen.rectangle((0, TILE - 13, pen.textlength(str(atom), font) + 3, TILE), fill=ACCENT if is_off else "#444444")
    pen.text((2, TILE - 13), str(atom), "white", font)
    if is_off:
        pen.line((0, 0, TILE, TILE), ACCENT, 3)
        pen.line((0, TILE, TILE, 0), ACCENT, 3)
    return torch.tensor(np.asarray(face)).permute(2, 0, 1)


def _page(alt: str, overview: Overview) -> Figure:
    """The left half: atoms to click, and each domain's accuracy."""
    figure, shelves = Figure(alt, 6.9), overview.shelves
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
    figure.clickable(axes, by_cell([[None if atom is None else {"atom": atom} for atom in row] for row in cells]))

    n_off, names = len(overview.off), list(overview.after)
    _heading(figure, 0.1, 5.25, f"Accuracy with {n_off} atom{'s' * (n_off > 1)} off" if n_off else "Accuracy")
    axes = _bare(figure.panel(1.05, 5.58, 3.48, 1.22))
    after, before = (np.array([scores[name] for name in names]) for scores in (overview.after, overview.before))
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
    """`examples` are each domain's spotlit images, `numbers` their places in it, and `means` is (domain, class)."""
    figure = _page(f"{title}. Its strongest images in {', '.join(examples)}, beside a grid of atoms.", overview)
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
    axes = _bare(figure.panel(5.8, top + 0.33, cell * N_EXAMPLES, min(5.85 - top, 0.45 * len(examples))))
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
    """`chances` are classes' probabilities before and after the edit. A vote is an atom, its size, and a picture."""
    answer = max(chances, key=lambda name: chances[name][1])
    title = f"{'Rightly' if answer == label else f'{short(label)},'} taken for {short(answer)}"
    figure = _page(f"{title}. The atoms that voted for and against {label}, and where they lie.", overview)
    _heading(figure, 4.85, 0.1, title, INK if answer == label else ACCENT)
    draw_grid(figure.panel(4.85, 0.45, 1.5, 1.5), picture[None], 1)
    axes = _bare(figure.panel(7.5, 0.5, 2.4, 1.4))
    then, now = np.array(list(chances.values())).T
    axes.barh(range(len(now)), now, 0.7, color=[SECOND if name == label else PALE for name in chances])
    if overview.off:
        axes.vlines(then, np.arange(len(now)) - 0.45, np.arange(len(now)) + 0.45, INK, lw=1.5)
    for row, name in enumerate(shorts(chances, 11)):
        axes.text(-0.04, row, name, ha="right", va="center", size=10)
        axes.text(max(now[row], then[row]) + 0.03, row, f"{now[row]:.0%}", va="center", size=10)
    axes.set(xlim=(0, 1.3), ylim=(3.5, -0.5))

    for top, (side, cast) in zip((2.15, 4.5), votes.items(), strict=True):
        _heading(figure, 4.85, top, f"{'Votes' if cast else 'No votes'} {side} {short(label)}")
        if cast:
            axes = figure.panel(4.85, top + 0.33, 1.26 * len(cast), 1.26)
            draw_grid(axes, torch.stack([lit for _, _, lit in cast]), len(cast))
            faces = _bare(figure.panel(4.85, top + 1.62, 1.26 * len(cast), 0.56))
            sheet = torch.cat([F.pad(overview.tiles[atom], (1, 69), value=255) for atom, _, _ in cast], dim=2)
            faces.imshow(sheet.permute(1, 2, 0), extent=(-0.5, len(cast) - 0.5, 0.5, -0.5), aspect="auto")
            for column, (atom, size, _) in enumerate(cast):
                colour = MUTED if atom in overview.off else SECOND if size > 0 else ACCENT
                faces.text(column, 0, f"{size:+.2f}".replace("-", "−"), va="center", color=colour, weight="bold")
            for part in (axes, faces):
                figure.clickable(part, by_cell([[{"atom": atom} for atom, _, _ in cast]]))
    figure.numbers = [{"atom": atom, "vote": size} for cast in votes.values() for atom, size, _ in cast]
    return figure


@themed
def heatmap_page(overview: Overview, by_domain: Mapping[str, Tensor], by_class: Mapping[str, Tensor]) -> Figure:
    """A column for each shown atom. Each value is a row's share of the atom's use, among domains or classes."""
    import seaborn as sns

    atoms = [atom for shelf in overview.shelves for atom in shelf.atoms[: N_COLUMNS // 3]]
    shares = [torch.stack(list(table.values()))[:, atoms] for table in (by_domain, by_class)]
    table = torch.cat([shares[0], torch.full((1, len(atoms)), torch.nan), shares[1]]).numpy()
    names, width = [*shorts(by_domain), "", *shorts(by_class)], 0.52 * len(atoms)
    figure = Figure(f"{overview.title}: the share of each atom's use in each domain, and in each class.", 6.9)
    axes = _bare(figure.panel(1.3, 1.05, width, min(5.0, 0.4 * len(names))))
    # Seaborn draws the whole figure to place its labels, so it goes first, while that is quick.
    sns.heatmap(table, ax=axes, cmap="Purples", vmin=0, vmax=1, lw=1, cbar=False, xticklabels=False, yticklabels=False)
    for row, name in enumerate(names):
        axes.text(-0.15, row + 0.5, name, ha="right", va="center", size=10)
    for row, column in zip(*(table > 0.5).nonzero(), strict=True):
        colour = "white" if table[row, column] > 0.68 else INK
        axes.text(column + 0.5, row + 0.5, f"{table[row, column]:.0%}", ha="center", va="center", size=9, color=colour)
    _heading(figure, 0.1, 0.1, f"{overview.title}: where each is used")
    faces = figure.panel(1.3, 0.48, width, 0.52)
    draw_grid(faces, torch.stack([overview.tiles[atom] for atom in atoms]), len(atoms))
    figure.clickable(faces, by_cell([[{"atom": atom, "show": "atom"} for atom in atoms]]))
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


def _bare(axes: Axes) -> Axes:
    axes.set_axis_off()
    return axes
