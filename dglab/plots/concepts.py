"""The concept atlas: a grid of atoms, one atom's images, one image's votes, and a table of them all."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from .images import by_cell, draw_grid, outline
from .names import drawable, short, shorts
from .theme import ACCENT, INK, MUTED, PALE, SECOND, Figure, domain_colours, themed

N_ROWS, N_COLUMNS, N_EXAMPLES = 8, 6, 5
RING = "#ee3377"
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


def spotlit(pictures: Tensor, places: Tensor, ringed: bool = True) -> Tensor:
    """uint8 pictures, veiled except where `places` (image, row, column) are strong, with a line round those parts."""
    around = F.avg_pool2d(places[:, None], 3, stride=1, padding=1, count_include_pad=False)
    strength = F.interpolate(around.lerp(places[:, None], 0.25), pictures.shape[2:], mode="bicubic")
    strength = strength / strength.amax(dim=(2, 3), keepdim=True).clamp(min=1e-9)
    colours = pictures / 255
    veiled = 0.5 + 0.42 * colours.lerp(colours.mean(dim=1, keepdim=True), 0.7)
    lit = veiled.lerp(colours, ((strength - 0.25) / 0.2).clamp(0, 1))
    if ringed:
        inside = (strength > 0.4).float()
        lit = lit.lerp(torch.tensor(to_rgb(RING))[:, None, None], F.avg_pool2d(inside, 3, 1, 1).mul(torch.pi).sin())
    return (255 * lit.clamp(0, 1)).byte()


def tile(picture: Tensor, place: Tensor, atom: int, is_off: bool) -> Tensor:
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
