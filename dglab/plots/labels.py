"""Bars and tables whose labels are the user's names, however many and however long."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from torch import Tensor

from .names import short, shorts
from .scores import draw_shares
from .theme import INK, PALE, SECOND, domain_colours

MAX_TICKS, MAX_WRITTEN = 24, 12  # along one side of a table


def draw_by_domain(axes: Axes, shares: Mapping[str, float], label: str, limit: float = 1) -> None:
    named = dict(zip(shorts(shares), shares.values(), strict=True))
    draw_shares(axes, named, list(domain_colours(shares).values()), label, limit)


def draw_likeliest(axes: Axes, probabilities: Tensor, classes: Sequence[str], truth: int | None = None) -> None:
    """The four likeliest classes. The true one, or else the likeliest, is dark."""
    values, order = (part.tolist() for part in probabilities.topk(min(4, len(probabilities))))
    colours = [SECOND if number == (order[0] if truth is None else truth) else PALE for number in order]
    shares = {short(classes[i], among=classes): value for i, value in zip(order, values, strict=True)}
    draw_shares(axes, shares, colours, "probability")


def draw_table(axes: Axes, shades: np.ndarray, cells: np.ndarray, rows: Sequence[str], columns: Sequence[str]) -> None:
    """`shades` run from 0 to 1. The whole numbers `cells` are written where there is room, except for zeros."""
    axes.imshow(shades, cmap="Purples", vmin=0, vmax=1, aspect="auto")
    for axis, names in ((axes.yaxis, rows), (axes.xaxis, columns)):
        every = -(-len(names) // MAX_TICKS)
        axis.set_ticks(range(0, len(names), every), shorts(names)[::every])
    if max(map(len, shorts(columns))) * len(columns) > 32:
        for label in axes.get_xticklabels():
            label.set(
                rotation=45 if len(columns) <= MAX_WRITTEN else 90, ha="right", va="center", rotation_mode="anchor"
            )
    axes.tick_params(length=0, pad=6)
    axes.spines[:].set(visible=True, color=PALE)
    if max(shades.shape) <= MAX_WRITTEN:
        for row, column in zip(*cells.nonzero(), strict=True):
            colour = "white" if shades[row, column] > 0.68 else INK
            axes.text(column, row, str(cells[row, column]), ha="center", va="center", size=10, color=colour)
