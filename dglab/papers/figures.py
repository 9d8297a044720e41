"""Explorers and figures of the shipped records."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from torch import Tensor

from dglab.data import digits_in_conflict
from dglab.data.benchmarks.made import DECOYS
from dglab.explorers.view import View, menu, stops
from dglab.explorers.widget import explorer
from dglab.plots import Figure, domain_colour
from dglab.plots.images import draw_grid
from dglab.plots.names import shorts
from dglab.plots.panels import draw_seeds
from dglab.plots.theme import ACCENT, INK, MUTED, SECOND, themed
from dglab.sweeps import tidy
from dglab.sweeps.tables import MEAN
from dglab.sweeps.verdicts import Gain

from .mechanisms import conflict_scores
from .records import PUBLISHED, comparable, current_records, published_mean

if TYPE_CHECKING:
    import pandas as pd


LOOKS = ((MUTED, "o", ":"), (SECOND, "s", "-"), ("#44aa99", "^", ":"), (ACCENT, "D", "-"))  # colour, marker, line


@explorer
def published_and_measured() -> View:
    """Show our shipped runs on the real benchmarks, seed by seed, beside the papers' published numbers."""
    views = {}
    for study in PUBLISHED:
        rows = tidy(current_records(study)).query("role == 'target'")
        if rows.empty or not comparable(study, rows["domain"].unique()):
            continue
        table = 100 * rows.pivot_table("accuracy", ["label", "seed"], "domain", sort=False).droplevel("seed")
        complete = table.dropna()
        if len(complete):
            views[f"{study}: {MEAN}"] = study, complete
        views |= {f"{study}: {domain}": (study, table[[domain]].dropna()) for domain in table.columns}

    def draw(view: str) -> Figure:
        study, table = views[view]
        published = {label: published_mean(study, label, table.columns) for label in table.index}
        known = {label: mean for label, mean in published.items() if mean is not None}
        colour = domain_colour(table.columns[0]) if len(table.columns) == 1 else MUTED
        return published_and_measured_figure(table.mean(axis=1), known, view, colour)

    return View(draw, view=menu("table", views))


@themed
def published_and_measured_figure(
    measured: "pd.Series", published: Mapping[str, float], title: str, colour: str
) -> Figure:
    """Draw each seed's accuracy beside the published one.

    `measured` holds accuracies (%), one for each seed, indexed by label. Only some labels are in `published`.
    """
    labels = list(dict.fromkeys(measured.index))
    figure = Figure(f"{title}: each seed's accuracy, and the published one, for {', '.join(labels)}.", 3.9)
    axes = figure.panel(2.2, 0.4, 5.9, 2.9, title, xlabel="accuracy (%)", ylim=(len(labels) - 0.5, -0.5))
    keys = {}
    for row, label in enumerate(labels):
        keys["ours, one seed"], keys["ours, mean"] = draw_seeds(axes, row, measured.loc[[label]].to_numpy(), colour)
        if label in published:
            (keys["published"],) = axes.plot(published[label], row, "*", ms=14, color=ACCENT)
    low, high = axes.get_xlim()
    margin = max(0, 10 - (high - low)) / 2  # on a narrower axis, a chance gap of one point would look large
    axes.set_xlim(low - margin, high + margin)
    axes.set_yticks(range(len(labels)), shorts(labels, 24))
    axes.legend(keys.values(), keys, loc="upper left", bbox_to_anchor=(1, 1), handletextpad=0.2, labelspacing=1)
    spread = measured.groupby(level=0, sort=False).agg(["mean", "std", "count"]).rename_axis("label")
    figure.numbers = spread.assign(published=[published.get(label, np.nan) for label in labels])
    return figure


@explorer
def conflict_dial() -> View:
    """Show DSFG and its controls on the digits in conflict, as the decoys brighten and as the network widens."""
    images = {}
    for decoys in DECOYS.values():
        domains = digits_in_conflict(decoys, size=16)
        images[decoys] = {name: domain.images[domain.labels == 3][:4] for name, domain in domains.items()}
    scores = {turned: conflict_scores(turned) for turned in ("decoys", "network")}

    def draw(decoys: float, turned: str) -> Figure:
        return conflict_results_figure(images[decoys], scores[turned], decoys, turned)

    return View(draw, decoys=stops("decoys", list(images)), turned=menu("plot against", scores))


@themed
def conflict_results_figure(images: Mapping[str, Tensor], scores: "pd.DataFrame", decoys: float, turned: str) -> Figure:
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
    if turned == "decoys":
        xlabel = "brightness of the decoys (4 filters)"
    else:
        xlabel = "first layer (full decoys); wide has wider later layers too"
    axes.set(xlabel=xlabel, ylabel="accuracy on orange (%)", ylim=(None, 100))
    return lines


@themed
def gains_figure(claims: Mapping[str, tuple[float, Gain, str]]) -> Figure:
    """Draw a row for each claim: the published gain, our gain with its 95% interval, and the verdict."""
    height = 0.42 * len(claims)
    figure = Figure("Each published gain beside ours, with our 95% interval and the verdict.", height + 1.1)
    axes = figure.panel(3.7, 0.45, 4.1, height, xlabel="gain over the control (points)", ylim=(len(claims) - 0.5, -0.5))
    axes.axvline(0, color=MUTED, lw=1)
    for row, (published, gain, verdict) in enumerate(claims.values()):
        colour = MUTED if verdict == "inconclusive" else SECOND
        if gain.bounded:
            axes.plot([gain.low, gain.high], [row, row], color=colour, solid_capstyle="butt")
        axes.plot(gain.mean, row, "o", color=colour)
        axes.plot(published, row, "*", ms=13, color=ACCENT, zorder=1)
        axes.text(1.03, row, verdict, transform=axes.get_yaxis_transform(), va="center", color=colour, size=10)
    axes.set_yticks(range(len(claims)), list(claims))
    keys = [Line2D([], [], marker="*", ms=13, ls="", color=ACCENT), Line2D([], [], marker="o", color=SECOND)]
    axes.legend(keys, ["published", "ours, with its 95% interval"], loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    figure.numbers = [
        {"claim": name, "published": published, **gain._asdict(), "verdict": verdict}
        for name, (published, gain, verdict) in claims.items()
    ]
    return figure
