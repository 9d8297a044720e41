"""Figures of what a model's layers hold: atoms, patches, the groups' weights and embeddings."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import torch
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from torch import Tensor

from dglab.bomf import Steps

from .images import as_tiles, caption, draw_grid, upright
from .names import short
from .panels import draw_heatmap
from .theme import INK, MUTED, SERIES, Figure, domain_colour, themed

if TYPE_CHECKING:
    import pandas as pd


def draw_atoms(axes: Axes, atoms: Tensor, window: Sequence[int], stretch: int = 1) -> int:
    side = stretch * math.ceil(math.sqrt(len(atoms)))
    draw_grid(axes, as_tiles(upright(atoms.detach()), window), side, gap=0.1)
    return side


@themed
def dictionaries(atoms: Mapping[str, Tensor], window: Sequence[int]) -> Figure:
    """Draw sets of atoms (atom, dim) side by side, as in MetaCNN's Figure 5."""
    width = 10 / len(atoms) - 0.2
    stretch = 2 if len(atoms) == 1 else 1
    height = width / stretch**2
    figure = Figure(f"Sets of atoms side by side: {', '.join(atoms)}.", height + 0.5)
    for i, (title, values) in enumerate(atoms.items()):
        draw_atoms(figure.panel(0.1 + i * (width + 0.2), 0.4, width, height, title), values, window, stretch)
    return figure


@themed
def atoms_and_compositions(atoms: Tensor, window: Sequence[int], steps: Steps, patches: Sequence[int]) -> Figure:
    """Draw MetaCNN's Figure 4: the atoms of a layer on images, and some of `steps.patches` composed from the atoms.

    The darkest and the brightest value of all the patches are drawn as black and white.
    """
    black, white = steps.patches.aminmax()
    span = (white - black).clamp(min=1e-9)
    before = (steps.patches - black) / span
    after = (steps.composed - black) / span
    figure = Figure("The learned atoms, and patches written as weighted sums of a few of them.", 4.8)
    atoms = atoms.detach()
    draw_atoms(figure.panel(0.1, 0.4, 4.3, 4.3, "(a) Learned atoms"), atoms, window)
    n_active = steps.support.shape[1]
    pitch = 4.3 / len(patches)
    size = min(0.7 * pitch, 4.0 / (n_active + 2))
    for row, index in enumerate(patches):
        top = 0.4 + row * pitch
        used = steps.support[index] < len(atoms)
        chosen = atoms[steps.support[index][used]]
        signs = (chosen * upright(chosen)).sum(dim=1).sign()  # -1 for an atom that is shown flipped
        coefficients = steps.coefficients[index][used] * signs
        axes = figure.panel(4.8, top, size, size, "" if row else "(b) Patch ≈ weighted sum of its atoms = composition")
        draw_grid(axes, before[index].view(1, *window), 1)
        axes = figure.panel(5.25 + size, top, n_active * size, size)
        draw_grid(axes, as_tiles(upright(chosen), window), n_active, ["≈ "])
        caption(axes, 0, [f"{value:+.1f}" for value in coefficients.tolist()])
        axes = figure.panel(5.7 + (n_active + 1) * size, top, size, size)
        draw_grid(axes, after[index].view(1, *window), 1, ["= "])
    return figure


@themed
def patch_distances(patches: Mapping[int, Tensor]) -> Figure:
    """Draw MetaCNN's Figure 6, from square patches (patch, 3, size, size) of several sizes, one patch per image.

    Distances are between patches scaled to unit length, so that sizes can be compared.
    """
    figure = Figure("Distances between patches for several window sizes, and a close pair of each size.", 3.7)
    shared = {"xlabel": "Euclidean distance", "xlim": (0, 1.45), "yticks": []}
    any_pair_axes = figure.panel(0.5, 0.4, 3.3, 2.7, "Between any two patches", ylabel="density", **shared)
    nearest_axes = figure.panel(4.2, 0.4, 3.0, 2.7, "To the nearest other patch", **shared)
    cell = 3.1 / len(patches)
    for i, (size, stack) in enumerate(patches.items()):
        unit = torch.nn.functional.normalize(stack.flatten(1), dim=1)
        distances = torch.cdist(unit, unit).fill_diagonal_(math.inf)
        style = {"range": (0, 1.45), "density": True, "histtype": "step", "lw": 2, "color": SERIES[i % len(SERIES)]}
        between_pairs = distances[distances.isfinite()]
        any_pair_axes.hist(between_pairs.numpy(), 40, label=f"{size}×{size}", **style)  # type: ignore[arg-type]
        nearest, partner = distances.min(dim=1)
        nearest_axes.hist(nearest.numpy(), 30, **style)  # type: ignore[arg-type]
        typical = int(nearest.argsort()[len(nearest) // 2])
        axes = figure.panel(8.3, 0.4 + i * cell, 2 * cell, 0.92 * cell, "" if i else "Median pair")
        draw_grid(axes, stack[[typical, int(partner[typical])]], 2, [f"{size}×{size}\n{nearest[typical]:.2f}"])
        axes.texts[0].set_color(SERIES[i % len(SERIES)] if i < len(SERIES) else MUTED)
    any_pair_axes.legend(title="window", loc="upper left")
    return figure


@themed
def weight_heatmaps(tables: Mapping[str, "pd.DataFrame"], ylabel: str = "target domain") -> Figure:
    """Draw DSFG's Figure 4: for each table, the mean weight that each row's images give each group."""
    import pandas as pd

    n_rows = max(len(table) for table in tables.values())
    width = 10 / max(2, len(tables))
    alt = f"Heatmaps of the weight on each filter group, by {ylabel}: {', '.join(tables)}."
    for title, table in tables.items():
        for name, row in table.iterrows():
            weights = ", ".join(f"{group} {weight:.2f}" for group, weight in row.dropna().items())
            alt += f" {title}, {name}: {weights}."
    figure = Figure(alt, 0.5 * n_rows + 1.0)
    figure.numbers = pd.concat(tables, names=["runs", ylabel])
    for i, (title, table) in enumerate(tables.items()):
        draw_heatmap(figure.panel(1.35 + i * width, 0.4, width - 1.45, 0.5 * n_rows, title), table, ylabel)
    return figure


@themed
def embeddings(points: Mapping[str, Tensor], domains: Sequence[str], labels: Sequence[str], target: str) -> Figure:
    """Draw DSFG's Figure 1: each model's 2-D embedding (image, 2), with colour for domain and shape for class."""
    size = min(3.9, 8.4 / len(points) - 0.3)
    figure = Figure(f"Embeddings by {', '.join(points)}, coloured by domain. The target is {target}.", size + 0.8)
    names = list(dict.fromkeys(domains))
    classes = sorted(set(labels))
    markers = "o^sDvP*X<>"
    for i, (title, xy) in enumerate(points.items()):
        axes = figure.panel(0.35 + i * (size + 0.3), 0.4, size, size, title, xticks=[], yticks=[], xlabel="t-SNE 1")
        axes.set_ylabel("" if i else "t-SNE 2")
        for name in names:
            for number, label in enumerate(classes):
                chosen = torch.tensor([pair == (name, label) for pair in zip(domains, labels, strict=True)])
                edge = INK if name == target else "none"
                x, y = xy[chosen].T
                axes.scatter(x, y, s=45, c=domain_colour(name), marker=markers[number % 10], edgecolors=edge, lw=0.6)
    keys = []
    for name in names:
        text = short(name, among=names) + (" (target)" if name == target else "")
        keys.append(Line2D([], [], ls="", marker="s", color=domain_colour(name), label=text))
    for number, label in enumerate(classes):
        text = f"class {short(label, among=classes)}"
        keys.append(Line2D([], [], ls="", marker=markers[number % 10], color=MUTED, label=text))
    figure.legend(handles=keys, loc="center right", handletextpad=0.1, borderaxespad=0)
    return figure
