"""Figures of a stress test: accuracy against each shift's strength, with the shifted images."""

import math
from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING

import torch
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from torch import Tensor

from .images import caption, draw_grid
from .names import short, shorts
from .theme import MUTED, SERIES, Figure, themed

if TYPE_CHECKING:
    import pandas as pd

HEIGHT = 5.9  # inches, of both figures, so that an explorer can swap them
N_COLUMNS = 5  # of panels


@themed
def every_shift(table: "pd.DataFrame", images: Mapping[str, Tensor], domain: str) -> Figure:
    """Draw a panel for each shift. `table` is from `stress`, and `images[shift]` is one image at each strength."""
    models = ", ".join(map(str, table["model"].unique()))
    figure = Figure(f"Accuracy of {models} on {domain}, against the strength of {', '.join(images)}.", HEIGHT)
    figure.numbers = table
    n_rows = math.ceil(len(images) / N_COLUMNS)
    n_columns = math.ceil(len(images) / n_rows)
    width, height = 9.2 / n_columns, 4.9 / n_rows
    for number, (shift, strip) in enumerate(images.items()):
        row, column = divmod(number, n_columns)
        left, top = 0.75 + column * width, 0.8 + row * height
        cell = min(0.9, (width - 0.2) / len(strip))
        pictures = figure.panel(left, top, width - 0.2, cell, shift)
        draw_grid(pictures, strip, len(strip))
        pictures.set_anchor("N")
        axes = figure.panel(left, top + cell + 0.05, width - 0.2, height - cell - 0.8)
        keys = draw_curves(axes, table[table["shift"] == shift])
        axes.set(xticks=[0, 0.5, 1], xticklabels=["0", "0.5", "1"], yticks=[0, 50, 100])
        axes.set_ylabel("accuracy (%)" if column == 0 else "")
        axes.tick_params(labelleft=column == 0)
        figure.clickable(axes, lambda x, y, shift=shift: {"shift": shift})  # type: ignore[misc]
    _add_keys(figure, keys)
    figure.supxlabel(f"strength of the shift ({_what_was_scored(table, domain)})", size=11)
    return figure


@themed
def one_shift(table: "pd.DataFrame", images: Tensor, domain: str) -> Figure:
    """Draw one shift's curves, beside its `images` (strength, image, channel, height, width)."""
    shift, strengths = table["shift"].iloc[0], table["strength"].unique()
    models = ", ".join(map(str, table["model"].unique()))
    figure = Figure(f"Accuracy of {models} on {domain}, against the strength of {shift}, with the images.", HEIGHT)
    figure.numbers = table
    pictures = figure.panel(0.15, 0.85, 4.2, 4.2, f"{short(domain, 20)} under {shift}")
    draw_grid(pictures, torch.cat(images.unbind(dim=1)), len(strengths))
    caption(pictures, images.shape[1] - 1, [f"{strength:g}" for strength in strengths])
    pictures.text((len(strengths) - 1) / 2, images.shape[1] - 0.1, "strength", ha="center", va="top")
    axes = figure.panel(5.2, 0.85, 4.6, 4.2, ylabel="accuracy (%)", xlabel=f"strength of {shift}", xticks=strengths)
    _add_keys(figure, draw_curves(axes, table))
    figure.text(0.98, 0.015, _what_was_scored(table, domain), ha="right", color=MUTED, size=10)
    return figure


def draw_curves(axes: Axes, table: "pd.DataFrame") -> dict[str, Line2D]:
    """Draw a line for each model, in a band from its `low` to its `high`. Return the lines by model."""
    lines = {}
    styles = zip(cycle(SERIES), cycle("os^Dv"))
    for (model, rows), (colour, marker) in zip(table.groupby("model", sort=False), styles, strict=False):
        axes.fill_between(rows["strength"], 100 * rows["low"], 100 * rows["high"], color=colour, alpha=0.15, lw=0)
        (lines[str(model)],) = axes.plot(rows["strength"], 100 * rows["accuracy"], color=colour, marker=marker, ms=5)
    axes.set(xlim=(-0.125, 1.125), ylim=(0, 104))
    axes.grid(axis="y", color="#eeeeee")
    axes.set_axisbelow(True)
    return lines


def _add_keys(figure: Figure, lines: Mapping[str, Line2D]) -> None:
    names = shorts(lines, max(12, 80 // len(lines)))
    figure.legend(lines.values(), names, loc="upper center", ncols=min(len(lines), 6), fontsize=11)


def _what_was_scored(table: "pd.DataFrame", domain: str) -> str:
    return f"{table['n'].max():,} images of {short(domain, 24)}; bands are 95% intervals"
