"""The explorer of MetaCNN and its control over a run of the paper's length, with its figure."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from dglab.plots import Figure
from dglab.plots.theme import ACCENT, INK, MUTED, SECOND, themed
from dglab.sweeps.shipped import PUBLISHED, current_records
from dglab.sweeps.tables import MEAN

from .view import View, menu
from .widget import explorer

TARGETS = ("svhn", "mnist_m", "usps")


@explorer
def long_training() -> View:
    """Show how MetaCNN and its control score on the targets during the paper's 37,500 steps, both with RandConv.

    The curves are an oracle's: they need the targets' labels, so nothing was chosen on them.
    """
    records = {record["label"]: record for record in current_records("metacnn_full")}
    metacnn, plain = records["MetaCNN, randconv"], records["plain, randconv"]
    paper = PUBLISHED["metacnn_table2"]  # its MetaCNN has no stated augmentation

    def draw(target: str) -> Figure:
        targets = TARGETS if target == MEAN else [target]
        curves = {"plain": _oracle_curve(plain, targets), "MetaCNN": _oracle_curve(metacnn, targets)}
        chosen = {"plain": plain["best_step"], "MetaCNN": metacnn["best_step"]}
        published_lead = fmean(paper["MetaCNN, none"][name] - paper["plain, randconv"][name] for name in targets)
        return long_training_figure(plain["history"]["step"], curves, chosen, target, published_lead)

    return View(draw, target=menu("target", [MEAN, *TARGETS]))


def _oracle_curve(record: Mapping[str, Any], targets: Sequence[str]) -> np.ndarray:
    """Return a run's mean accuracy (%) on the targets, at each checkpoint."""
    return 100 * np.mean([record["history"][f"oracle/{target}"] for target in targets], axis=0)


@themed
def long_training_figure(
    steps: Sequence[int],
    curves: Mapping[str, np.ndarray],
    chosen: Mapping[str, int],
    target: str,
    published_lead: float,
) -> Figure:
    """Draw the accuracies (%) of "plain" and "MetaCNN" by step, and MetaCNN's lead. `chosen` holds each one's step."""
    lead = curves["MetaCNN"] - curves["plain"]
    half = len(steps) // 2
    late = lead[half:]
    figure = Figure(
        f"MetaCNN and a plain network, both with RandConv, over {steps[-1]:,} steps. An oracle's view: {target}. "
        f"In the second half, MetaCNN's lead is {late.mean():+z.1f} points on average, and swings from "
        f"{late.min():+z.1f} to {late.max():+z.1f}. The published lead is {published_lead:+z.1f}.",
        4.1,
    )
    left = figure.panel(0.8, 0.4, 4.0, 2.5, f"An oracle's view: {target}", xlabel="step", ylabel="accuracy (%)")
    for name, colour, width in (("plain", MUTED, 1.5), ("MetaCNN", SECOND, 2.5)):
        left.plot(steps, curves[name], color=colour, lw=width, label=f"{name} + RandConv")
    for name, colour in (("plain", MUTED), ("MetaCNN", SECOND)):
        score = curves[name][steps.index(chosen[name])]
        (ring,) = left.plot(chosen[name], score, "o", ms=14, mfc="none", mew=2, color=colour)
    ring.set_label("chosen on the source")

    right = figure.panel(5.7, 0.4, 4.0, 2.5, "MetaCNN's lead, with one seed", xlabel="step", ylabel="points")
    right.axhline(0, color=MUTED, lw=1)
    right.plot(steps, lead, ".-", color=SECOND, lw=1)
    right.axhline(published_lead, color=ACCENT, ls="--", label=f"published lead: {published_lead:+z.1f}")
    right.plot(
        [steps[half], steps[-1]], [late.mean()] * 2, color=INK, label=f"mean of the second half: {late.mean():+z.1f}"
    )
    for axes in (left, right):
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.locator_params("x", nbins=4)
        axes.margins(0.04, 0.1)
    figure.legend(loc="lower center", ncols=3)
    figure.numbers = {"step": steps, **curves, "lead": lead}
    return figure
