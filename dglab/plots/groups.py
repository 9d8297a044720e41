"""Figures of DSFG's filter groups."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from torch import Tensor

from .images import as_tiles, draw_grid, draw_image
from .labels import draw_by_domain
from .names import short, shorts
from .scores import draw_accuracies
from .theme import INK, MUTED, PALE, SECOND_TINT, Figure, domain_colour, themed

if TYPE_CHECKING:
    import pandas as pd


def _as_maps(maps: Tensor) -> Tensor:
    """Feature maps (group, filter, height, width) as pictures, on one scale for each filter."""
    scaled = maps / maps.abs().amax(dim=(0, 2, 3), keepdim=True).clamp(min=1e-9)
    return (0.5 + 0.5 * scaled).flatten(0, 1)[:, None]


def draw_heatmap(axes: Axes, table: "pd.DataFrame", ylabel: str, xlabel: str = "filter group") -> None:
    """Weights from 0 to 1, with blanks where there is no such group."""
    import seaborn

    seaborn.heatmap(
        table,
        ax=axes,
        vmin=0,
        vmax=1,
        cmap="Purples",
        annot=table.shape[1] <= 8,
        fmt=".2f",
        cbar=False,
        linewidths=2,
        xticklabels=False,
        yticklabels=False,
    )
    for text in axes.texts:  # seaborn turns to white while the purple is still light
        text.set_color("white" if float(text.get_text()) > 0.68 else INK)
    columns = shorts(table.columns, max(5, 40 // table.shape[1]) if table.shape[1] <= 8 else 8)
    axes.set_xticks(np.arange(table.shape[1]) + 0.5, columns, rotation=90 * (len(columns) > 8))
    axes.set_yticks(np.arange(table.shape[0]) + 0.5, shorts(table.index))
    axes.tick_params(length=0)
    axes.set(xlabel=xlabel, ylabel=ylabel)


@themed
def weight_heatmaps(tables: Mapping[str, "pd.DataFrame"], ylabel: str = "target domain") -> Figure:
    """DSFG's Figure 4: for each table, the mean weight that each row's images give each group."""
    import pandas as pd

    n_rows, width = max(len(table) for table in tables.values()), 10 / max(2, len(tables))
    figure = Figure(
        f"Heatmaps of the weight on each filter group, by {ylabel}: {', '.join(tables)}.", 0.5 * n_rows + 1.0
    )
    figure.numbers = pd.concat(tables, names=["runs", ylabel])
    for i, (title, table) in enumerate(tables.items()):
        draw_heatmap(figure.panel(1.35 + i * width, 0.4, width - 1.45, 0.5 * n_rows, title), table, ylabel)
    return figure


@themed
def group_filters(image: Tensor, filters: Tensor, maps: Tensor, groups: Sequence[str]) -> Figure:
    """DSFG's Figure 5: some filters (group, filter, 3, k, k) of every group, and their feature maps on one image."""
    n, cell = filters.shape[1], 3.7 / max(6, filters.shape[1])
    figure = Figure(
        "Filters of each group, and the feature maps that they make of one image.", max(2, len(groups)) * cell + 0.6
    )
    draw_image(figure.panel(0.1, 0.4, 1.2, 1.2, "Image"), image)
    lengths, responses = filters.flatten(2).norm(dim=2).tolist(), maps.mean(dim=(2, 3)).tolist()
    figure.numbers = [
        {"group": name, "column": k, "filter_length": lengths[g][k], "mean_response": responses[g][k]}
        for g, name in enumerate(groups)
        for k in range(n)
    ]
    scaled = filters / filters.abs().amax(dim=(0, 2, 3, 4), keepdim=True).clamp(min=1e-9)
    tiles = as_tiles(scaled.flatten(2).flatten(0, 1), filters.shape[2:], limit=1)
    draw_grid(figure.panel(2.4, 0.4, 3.7, len(groups) * cell, "Filters, by group"), tiles, n, shorts(groups))
    draw_grid(figure.panel(6.2, 0.4, 3.7, len(groups) * cell, "Their feature maps (grey is zero)"), _as_maps(maps), n)
    return figure


@themed
def hand_mix(image: Tensor, maps: Tensor, weights: Mapping[str, float], scores: Mapping[str, float], n: int) -> Figure:
    """Feature maps (2, filter, height, width) under a chosen mix and under the generator's, and both accuracies."""
    figure = Figure("A mix of filter groups set by hand, its feature maps, and its accuracy.", 4.0)
    draw_image(figure.panel(0.1, 0.4, 1.5, 1.5, "Image"), image)
    draw_grid(figure.panel(3.0, 0.4, 6.9, 1.5, "Feature maps"), _as_maps(maps), maps.shape[1], list(scores))
    axes = figure.panel(1.15, 2.35, 3.2, 1.1, "Your mix, scaled to sum to 1")
    draw_by_domain(axes, weights, "weight")
    figure.numbers = {"weights": list(scores), "accuracy": list(scores.values()), "n": n}
    counted = {name: {"accuracy": accuracy, "n": n} for name, accuracy in scores.items()}
    draw_accuracies(figure.panel(6.2, 2.35, 3.7, 1.1, "On test images"), counted, [SECOND_TINT, PALE])
    return figure


@themed
def embeddings(points: Mapping[str, Tensor], domains: Sequence[str], labels: Sequence[str], target: str) -> Figure:
    """DSFG's Figure 1: each model's 2-D embedding (image, 2), with colour for domain and shape for class."""
    size = min(3.9, 8.4 / len(points) - 0.3)
    figure = Figure(f"Embeddings by {', '.join(points)}, coloured by domain. The target is {target}.", size + 0.8)
    names, classes, markers = list(dict.fromkeys(domains)), sorted(set(labels)), "o^sDvP*X<>"
    for i, (title, xy) in enumerate(points.items()):
        axes = figure.panel(0.35 + i * (size + 0.3), 0.4, size, size, title, xticks=[], yticks=[], xlabel="t-SNE 1")
        axes.set_ylabel("" if i else "t-SNE 2")
        for name in names:
            for number, label in enumerate(classes):
                chosen = torch.tensor([pair == (name, label) for pair in zip(domains, labels, strict=True)])
                edge = INK if name == target else "none"
                x, y = xy[chosen].T
                axes.scatter(x, y, s=22, c=domain_colour(name), marker=markers[number % 10], edgecolors=edge, lw=0.6)
    keys = [
        Line2D(
            [],
            [],
            ls="",
            marker="s",
            color=domain_colour(name),
            label=short(name, among=names) + " (target)" * (name == target),
        )
        for name in names
    ]
    keys += [
        Line2D([], [], ls="", marker=markers[i % 10], color=MUTED, label=f"class {short(label, among=classes)}")
        for i, label in enumerate(classes)
    ]
    figure.legend(handles=keys, loc="center right", handletextpad=0.1, borderaxespad=0)
    return figure
