"""Figures of what `evaluate` returns. Every bar has its 95% interval and its number of images."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from dglab.data.names import some
from dglab.experiments.scores import interval

from .names import short, shorts
from .scores import draw_accuracies
from .theme import ACCENT, INK, MUTED, PALE, Figure, domain_colour, domain_colours, themed

Score = Mapping[str, Any]
MAX_CLASSES = 12  # the worst are shown
ROW = 0.27  # inches


@themed
def accuracy_bars(scores: Mapping[str, Mapping[str, Any]], title: str = "Test accuracy") -> Figure:
    """A group of bars for each model. A score is an entry of what `evaluate` returns, or at least its accuracy and n.

    A bare accuracy is drawn too, without an interval.
    """
    colours = domain_colours(next(iter(scores.values())))
    table = [{name: _as_score(of_model[name]) for name in colours} for of_model in scores.values()]
    lacking = {name for row in table for score in row.values() for name in score.get("unknown_classes", ())}
    figure = Figure(f"{title}: bars for {', '.join(scores)} on {', '.join(colours)}.", 3.2 + 0.25 * bool(lacking))
    span = 6.7
    axes = figure.panel(0.8, 0.4, span, 2.3, title, ylim=(0, 110), ylabel="accuracy (%)")
    width, keys = 0.84 / len(colours), {}
    for i, ((name, colour), label) in enumerate(zip(colours.items(), shorts(colours, 14), strict=True)):
        column = [row[name] for row in table]
        x = np.arange(len(scores)) + (i - (len(colours) - 1) / 2) * width
        heights = 100 * np.array([score["accuracy"] for score in column])
        low, high = 100 * np.array([score["interval"] for score in column]).T
        counts = " or ".join(f"{n:,}" for n in dict.fromkeys(score["n"] for score in column if "n" in score))
        keys[label + f", n = {counts}" * bool(counts)] = axes.bar(x, heights, 0.92 * width, color=colour)
        axes.vlines(x, low, high, color=INK, lw=1.2)
        for place, top, height, score in zip(x, high, heights, column, strict=True):
            if width * span / len(scores) > 0.2:  # inches, or else the numbers would overprint
                axes.text(place, top + 2, f"{height:.0f}" + "*" * ("unknown_classes" in score), ha="center", size=10)
    axes.set_xticks(range(len(scores)), shorts(scores, max(6, int(12 * span / len(scores)))))
    heading = "tested on" + "\n(line: 95% interval)" * any("n" in score for score in table[0].values())
    axes.legend(keys.values(), keys, title=heading, loc="upper left", bbox_to_anchor=(1, 1), alignment="left")
    if lacking:
        names = some(shorts(sorted(lacking), 20), 3)
        figure.text(0.08, 0.03, f"* The model lacks the class {names}, which counts as errors.", size=10, color=ACCENT)
    return figure


def _as_score(score: Score | float) -> Score:
    if not isinstance(score, Mapping):
        score = {"accuracy": float(score)}
    ends = interval(score["accuracy"], score["n"]) if "n" in score else [score["accuracy"]] * 2
    return {"interval": ends, **score}


@themed
def score_card(score: Score, domain: str, among: Iterable[str] = ()) -> Figure:
    """One domain's accuracy by class, the worst first, and how the model's confidence stands to its accuracy."""
    ranked = sorted(score["per_class"], key=lambda name: score["per_class"][name]["accuracy"])[:MAX_CLASSES]
    height = max(2.5, ROW * len(ranked))
    figure = Figure(
        f"Accuracy on {domain} by class, worst on {ranked[0]}, and by the model's confidence.", height + 1.3
    )
    figure.numbers = [{"class": name, **of_class} for name, of_class in score["per_class"].items()]
    which = (
        "by class"
        if len(ranked) == len(score["per_class"])
        else f"the worst {len(ranked)} of {len(score['per_class'])} classes"
    )
    axes = figure.panel(
        1.7,
        0.6,
        4.2,
        height,
        f"{short(domain, 24, among)}, {which}\nBalanced accuracy {score['balanced_accuracy']:.0%}",
    )
    draw_accuracies(axes, {name: score["per_class"][name] for name in ranked}, [domain_colour(domain)])
    axes.set_yticklabels([short(name, 17, score["per_class"]) for name in ranked])

    title = f"Reliability, with each bin's count\nCalibration error {100 * score['calibration_error']:.0f} points"
    axes = figure.panel(6.8, 0.6, 3.0, height, title, xlabel="the model's confidence (%)", ylabel="accuracy (%)")
    axes.plot([0, 100], [0, 100], "--", color=PALE, lw=1.5)
    for part in score["reliability"]:
        x, (low, high) = 100 * part["confidence"], (100 * end for end in part["interval"])
        axes.plot([x, x], [low, high], color=INK, lw=1.2)
        axes.plot(x, 100 * part["accuracy"], "o", color=domain_colour(domain))
        slot = 10 * min(int(x // 10), 9) + 5  # the bin's middle, since two bins' means may lie close
        axes.text(slot, 103, f"{part['n']:,}", ha="center", va="bottom", rotation=90, size=8, color=MUTED)
    axes.set(xlim=(0, 102), ylim=(0, 122), yticks=range(0, 101, 25))
    return figure
