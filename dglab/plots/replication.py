"""Figures that hold a claim against its evidence."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.lines import Line2D

from dglab.experiments.selection import best_checkpoint
from dglab.experiments.verdicts import Gain

from .names import short, shorts
from .scores import draw_seeds
from .theme import ACCENT, MUTED, SECOND, Figure, domain_colour, themed

if TYPE_CHECKING:
    import pandas as pd


@themed
def published_and_measured(measured: "pd.Series", published: Mapping[str, float], title: str, colour: str) -> Figure:
    """`measured` holds accuracies (%), one for each seed, indexed by label. Some labels have a published figure."""
    labels = list(dict.fromkeys(measured.index))
    figure = Figure(f"{title}: each seed's accuracy, and the published one, for {', '.join(labels)}.", 3.9)
    axes = figure.panel(2.2, 0.4, 5.9, 2.9, title, xlabel="accuracy (%)", ylim=(len(labels) - 0.5, -0.5))
    keys = {}
    for row, label in enumerate(labels):
        keys["ours, one seed"], keys["ours, mean"] = draw_seeds(axes, row, measured.loc[[label]].to_numpy(), colour)
        if label in published:
            (keys["published"],) = axes.plot(published[label], row, "*", ms=14, color=ACCENT)
    low, high = axes.get_xlim()
    margin = max(0, 10 - (high - low)) / 2  # on a narrower axis, a point of luck would look like a gulf
    axes.set_xlim(low - margin, high + margin)
    axes.set_yticks(range(len(labels)), shorts(labels, 24))
    axes.legend(keys.values(), keys, loc="upper left", bbox_to_anchor=(1, 1), handletextpad=0.2, labelspacing=1)
    spread = measured.groupby(level=0, sort=False).agg(["mean", "std", "count"]).rename_axis("label")
    figure.numbers = spread.assign(published=[published.get(label, np.nan) for label in labels])
    return figure


@themed
def gains(claims: Mapping[str, tuple[float, Gain, str]]) -> Figure:
    """For each claim: the published gain, ours with its 95% interval, and the verdict."""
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
        {"claim": name, "published": p, **g._asdict(), "verdict": v} for name, (p, g, v) in claims.items()
    ]
    return figure


@themed
def selection(
    steps: Sequence[float], validation: Sequence[float], target: Sequence[float], name: str, gaps: Sequence[float]
) -> Figure:
    """One run's accuracies (%) by checkpoint, the checkpoint that each would choose, and the gap in every run."""
    figure = Figure(f"Accuracy on source validation and on {name} through a run, and the checkpoint each chooses.", 3.7)
    honest, oracle = best_checkpoint(validation), best_checkpoint(target)
    left = figure.panel(0.8, 0.4, 2.4, 2.3, "Source validation", xlabel="step", ylabel="accuracy (%)")
    middle = figure.panel(3.9, 0.4, 2.9, 2.3, f"{short(name)}: {target[honest]:.1f} or {target[oracle]:.1f}?")
    middle.set_xlabel("step")
    for axes, curve, colour in ((left, validation, MUTED), (middle, target, domain_colour(name))):
        axes.plot(steps, curve, ".-", color=colour)
        axes.plot(
            steps[honest], curve[honest], "o", ms=12, mfc="none", mew=2, color=SECOND, label="chosen on the source"
        )
        axes.margins(0.08, 0.12)
    middle.plot(steps[oracle], target[oracle], "*", ms=14, color=ACCENT, label="chosen on the target (oracle)")
    figure.legend(handles=middle.lines[1:], loc="lower left", bbox_to_anchor=(0.07, 0), ncols=2, handletextpad=0.2)
    right = figure.panel(7.6, 0.4, 2.2, 2.3, f"All runs: +{np.mean(gaps):.1f} on average", ylabel="runs")
    right.hist(gaps, np.arange(max(gaps) + 2).tolist(), color=ACCENT, rwidth=0.9)
    right.locator_params(integer=True)
    right.set_xlabel("the oracle's gain (points)")
    figure.numbers = {"step": steps, "source_validation": validation, "target": target}
    return figure
