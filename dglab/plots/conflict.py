"""The figure of the digits in conflict: what they look like, and what each model scores on them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import torch
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from torch import Tensor

from .images import draw_grid
from .theme import ACCENT, INK, MUTED, SECOND, Figure, themed

if TYPE_CHECKING:
    import pandas as pd

LOOKS = ((MUTED, "o", ":"), (SECOND, "s", "-"), ("#44aa99", "^", ":"), (ACCENT, "D", "-"))  # colour, marker, line


@themed
def conflict_results(images: Mapping[str, Tensor], scores: "pd.DataFrame", decoys: float, turned: str) -> Figure:
    """Draw some images of each domain, beside the target's accuracy against the column `turned` of `scores`."""
    figure = Figure(f"Digits with decoys at {decoys:g}, and each model's accuracy on orange against the {turned}.", 4.2)
    figure.numbers = scores
    pictures = figure.panel(0.9, 0.85, 2.7, 2.7, f'Decoys at {decoys:g}; every label is "3"')
    draw_grid(pictures, torch.cat(list(images.values())), len(next(iter(images.values()))), list(images))
    axes = figure.panel(4.8, 0.85, 4.9, 2.7, "A small dot is one seed, and a line joins their means")
    lines = draw_models(axes, scores, turned)
    if turned == "decoys":
        axes.axvline(decoys, color=INK, lw=1, zorder=0)
    figure.legend(lines.values(), lines, loc="upper center", ncols=len(lines))
    return figure


def draw_models(axes: Axes, scores: "pd.DataFrame", turned: str) -> dict[str, Line2D]:
    """Draw each model's mean accuracy against "decoys" or "network", with a dot for each seed."""
    lines = {}
    for (model, rows), (colour, marker, style) in zip(scores.groupby("model", sort=False), LOOKS, strict=False):
        means = 100 * rows.groupby(turned, sort=False)["accuracy"].mean()
        (lines[str(model)],) = axes.plot(means.index, means, color=colour, marker=marker, ls=style)
        axes.plot(rows[turned], 100 * rows["accuracy"], ".", color=colour, alpha=0.5)
    xlabel = (
        "brightness of the decoys (4 filters)"
        if turned == "decoys"
        else "first layer (full decoys); wide has wider later layers too"
    )
    axes.set(xlabel=xlabel, ylabel="accuracy on orange (%)", ylim=(None, 100))
    return lines
