"""Curves and bars."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter
from torch import Tensor

from dglab.experiments.scores import interval

from .names import drawable, shorts
from .theme import INK, MUTED, PALE, SECOND, Figure, domain_colours, themed

if TYPE_CHECKING:
    import pandas as pd


def draw_shares(axes: Axes, shares: Mapping[str, float], colours: Sequence[str], label: str, limit: float = 1) -> None:
    """Horizontal bars for numbers from 0 to `limit`, each with its value as a percentage."""
    bars = axes.barh(range(len(shares)), list(shares.values()), color=colours, height=0.7)
    axes.bar_label(bars, [f"{share:.0%}" for share in shares.values()], padding=3, size=10)
    axes.set_yticks(range(len(shares)), list(shares), parse_math=False)
    axes.set(xlim=(0, 1.2 * limit), ylim=(len(shares) - 0.5, -0.5), xticks=[0, limit / 2, limit], xlabel=label)
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))


def draw_accuracies(axes: Axes, scores: Mapping[str, Mapping[str, Any]], colours: Sequence[str]) -> None:
    """Horizontal bars, each with its 95% interval and its count. A score has `accuracy`, `n`, and maybe `interval`."""
    axes.barh(range(len(scores)), [score["accuracy"] for score in scores.values()], color=colours, height=0.7)
    for row, score in enumerate(scores.values()):
        low, high = score.get("interval") or interval(score["accuracy"], score["n"])
        axes.plot([low, high], [row, row], color=INK, lw=1.2)
        axes.text(high + 0.03, row, f"{score['accuracy']:.0%} of {score['n']:,}", va="center", size=10)
    inches = axes.get_position().width * axes.figure.get_figwidth()  # type: ignore[union-attr]
    axes.set_yticks(range(len(scores)), list(map(drawable, scores)))
    axes.set(xlim=(0, inches / (inches - 1.1)), ylim=(len(scores) - 0.5, -0.5), xticks=[0, 0.5, 1])
    axes.set_xlabel("accuracy, with its 95% interval")
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))


def draw_probabilities(axes: Axes, probabilities: Tensor, classes: Sequence[str]) -> None:
    winner = int(probabilities.argmax())
    axes.bar(range(len(classes)), probabilities, color=[SECOND if i == winner else PALE for i in range(len(classes))])
    axes.set_xticks(range(len(classes)), shorts(classes), parse_math=False)
    axes.set(ylim=(0, 1), yticks=[0, 0.5, 1], xlabel="class", ylabel="probability")
    axes.set_title(f"The model says {drawable(classes[winner])} ({probabilities[winner]:.0%})", parse_math=False)


def draw_seeds(axes: Axes, row: int, values: np.ndarray, colour: str) -> tuple[Line2D, Line2D]:
    """One row of a comparison: a dot for each seed's value, and a bar for their mean."""
    axes.axhline(row, color="#eeeeee", lw=1, zorder=0)
    (dots,) = axes.plot(values, [row] * len(values), "o", ms=7, alpha=0.7, color=colour)
    (bar,) = axes.plot(values.mean() if len(values) else np.nan, row, "|", ms=16, mew=2, color=INK)
    return dots, bar


@themed
def curves(
    series: Mapping[str, Iterable[float]],
    x: Iterable[float] | None = None,
    *,
    xlabel: str,
    ylabel: str,
    title: str = "",
    **axes_options: Any,
) -> Figure:
    """A line for each entry. `axes_options`, such as `yscale="log"`, go to the axes."""
    figure = Figure(f"{title}: {ylabel} against {xlabel}, for {', '.join(series)}.", 3.5)
    width = max(5.0, 8.3 - 0.085 * max(map(len, series), default=0))  # the rest is for the legend
    axes = figure.panel(0.9, 0.4, width, 2.5, title, xlabel=xlabel, ylabel=ylabel)
    for number, (name, values) in enumerate(series.items()):
        y = [float(value) for value in values]
        style = {"marker": "os^Dv"[number % 5], "ms": 5} if len(y) <= 15 else {"ls": ("-", "--", "-.", ":")[number % 4]}
        axes.plot(range(len(y)) if x is None else list(x), y, label=name, **style)  # type: ignore[arg-type]
    axes.set(**axes_options)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


@themed
def learning_curve(history: Sequence[Mapping[str, float]], total_steps: int, name: str = "") -> Figure:
    """A run's training losses and its accuracy on the sources' validation splits."""
    figure = Figure(f"Training losses and validation accuracy of {name}, against the step.", 2.9)
    shared = {"xlabel": "step", "xlim": (0, 1.02 * total_steps)}
    losses = figure.panel(0.9, 0.4, 3.4, 1.9, f"Training {name}", ylabel="loss", yscale="log", **shared)
    steps, scores = [row["step"] for row in history], [100 * row["validation_accuracy"] for row in history]
    terms = [term for term in ("classification", "reconstruction", "in_domain", "cross_domain") if term in history[0]]
    for term, marker in zip(terms or ["loss"], "os^", strict=False):
        losses.plot(steps, [row[term] for row in history], marker=marker, ms=4, label=term.replace("_", "-"))
    low, high = losses.get_ylim()
    if high < 30 * low:  # a log scale would have hardly a tick
        losses.set_yscale("linear")
    losses.legend(loc="upper left", bbox_to_anchor=(1, 1), handlelength=1.2)
    right = figure.panel(6.9, 0.4, 2.9, 1.9, f"Source validation: {scores[-1]:.1f}%", ylabel="accuracy (%)", **shared)
    right.plot(steps, scores, color=INK, marker="o", ms=4)
    right.set_ylim(min(90, min(scores) - 3), 100.5)
    return figure


@themed
def seed_spread(table: "pd.DataFrame", title: str, xlabel: str = "test accuracy (%)", **axes_options: Any) -> Figure:
    """A panel for each column of accuracies, and a line for each index label. Each row, a seed, is a dot."""
    labels = list(dict.fromkeys(table.index))
    height, width = 0.34 * len(labels), 7.5 / len(table.columns)
    figure = Figure(f"{title}: each seed's accuracy on {', '.join(table.columns)}.", height + 1.4)
    figure.suptitle(title, x=0.01, y=1 - 0.1 / (height + 1.4), ha="left", size=12)
    for i, (column, colour) in enumerate(domain_colours(table.columns).items()):
        axes = figure.panel(2.4 + i * width, 0.8, width - 0.3, height, column, ylim=(len(labels) - 0.5, -0.5))
        for row, label in enumerate(labels):
            values = 100 * table.loc[[label], column].to_numpy()
            draw_seeds(axes, row, values, MUTED if "mean" in column else colour)
        axes.set_yticks(range(len(labels)), shorts(map(str, labels), 28) if i == 0 else [])
        axes.margins(x=0.1)
        axes.set(**axes_options)
        axes.locator_params(axis="x", nbins=3)
    figure.supxlabel(xlabel, x=0.6, size=11)
    keys = [Line2D([], [], ls="", marker="o", color=MUTED), Line2D([], [], ls="", marker="|", ms=12, mew=2, color=INK)]
    figure.legend(keys, ["one seed", "mean"], loc="lower left", ncols=2, columnspacing=0.5, handletextpad=0)
    return figure
