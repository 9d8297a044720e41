"""Figures of meta-learning."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from .groups import draw_heatmap
from .theme import ACCENT, INK, MUTED, PALE, SECOND, Figure, themed

if TYPE_CHECKING:
    import pandas as pd


@themed
def look_ahead_surface(
    optima: Tensor,
    goal: Tensor,
    start: Tensor,
    reachable: Tensor,
    weight: float,
    ahead: Tensor,
    loss: float,
    slope: float,
) -> Figure:
    """A step from `start` toward a mix of two `optima`, judged by its distance to `goal`.

    `reachable` (n, 2) holds where the step would end for weights from 0 to 1.
    """
    figure = Figure("A gradient step on a plane of two parameters, and the loss after it against the weight.", 4.3)
    axes = figure.panel(0.7, 0.4, 3.3, 3.3, "The step, on the judge's loss", xlabel="θ₁", ylabel="θ₂")
    axis = np.linspace(-1, 5, 40)
    axes.contour(
        axis, axis, np.hypot(axis - float(goal[0]), axis[:, None] - float(goal[1])), 10, colors=PALE, linewidths=1
    )
    axes.plot(*optima.T, "s", color=MUTED)
    for name, point in zip(("a", "b"), optima.tolist(), strict=True):
        axes.annotate(name, point, (6, 6), textcoords="offset points", size=13)
    axes.plot(*goal, "*", color=SECOND, ms=16, label="the judge's optimum")
    axes.plot(*reachable.T, "--", color=ACCENT, lw=1, label="θ⁺ for other weights")
    axes.annotate(
        "", tuple(ahead.tolist()), tuple(start.tolist()), arrowprops={"arrowstyle": "-|>", "color": ACCENT, "lw": 2}
    )
    axes.plot(*start, "o", color=INK, label="θ")
    axes.plot(*ahead, "o", color=ACCENT, label="θ⁺")
    axes.set(xlim=(-1, 5), ylim=(-1, 5), xticks=[0, 2, 4], yticks=[0, 2, 4])
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), handletextpad=0.3)

    axes = figure.panel(
        6.7, 0.4, 3.1, 3.3, f"Meta gradient: {slope:+.2f}", xlabel="weight w on a", ylabel="the judge's loss at θ⁺"
    )
    losses = 0.5 * (reachable - goal).square().sum(dim=1)
    figure.numbers = {"weight": np.linspace(0, 1, len(reachable)), "loss": losses.numpy()}
    axes.plot(figure.numbers["weight"], losses, color=SECOND)
    axes.plot([weight - 0.15, weight + 0.15], [loss - 0.15 * slope, loss + 0.15 * slope], color=ACCENT)
    axes.plot(weight, loss, "o", color=ACCENT, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 12), xticks=[0, 0.5, 1], yticks=[0, 4, 8, 12])
    return figure


def _two_digits(value: float) -> str:
    return np.format_float_positional(round(value, 8), precision=2, fractional=False, trim="-")


@themed
def gradient_sizes(sizes: Mapping[str, float]) -> Figure:
    """The length of the generator's gradient from each term of Eq. 10, on a log scale."""
    others = max(size for name, size in sizes.items() if name != "meta")
    title = f"The meta term's gradient is {_two_digits(sizes['meta'] / max(others, 1e-30))} times the largest other one"
    figure = Figure("The size of the generator's gradient from each loss term.", 2.8)
    axes = figure.panel(1.4, 0.4, 8.2, 1.8, title, xlim=(-7, 4), xlabel="length of the gradient (log scale)")
    lengths = [max(0.0, 7 + float(np.log10(max(size, 1e-30)))) for size in sizes.values()]
    bars = axes.barh(
        range(len(sizes)), lengths, 0.7, -7, color=[ACCENT if name == "meta" else SECOND for name in sizes]
    )
    axes.bar_label(bars, list(map(_two_digits, sizes.values())), padding=4)
    axes.set_xticks(range(-6, 4, 2), [f"{10.0**power:g}" for power in range(-6, 4, 2)])
    axes.set_yticks(range(len(sizes)), [name.replace("_", "-") for name in sizes])
    axes.invert_yaxis()
    figure.numbers = {"term": list(sizes), "gradient_length": list(sizes.values())}
    return figure


@themed
def weights_over_training(now: "pd.DataFrame", trend: "pd.DataFrame", step: int, accuracy: str) -> Figure:
    """The sources' group weights at one step, and how the kinds of weight moved through training."""
    figure = Figure("A heatmap of each source's weight on each filter group, and its course through training.", 3.2)
    figure.numbers = now.rename_axis("images from")
    draw_heatmap(figure.panel(1.15, 0.4, 3.5, 2.2, f"Mean weights at step {step}"), now, "images from")
    axes = figure.panel(5.6, 0.4, 2.9, 2.2, accuracy, xlabel="step", ylabel="mean weight", ylim=(-0.02, 1.02))
    for kind, style in zip(trend.columns, ("-", "--", ":"), strict=False):
        axes.plot(trend.index, trend[kind], style, label=kind)
    axes.axvline(step, color=PALE, lw=3, zorder=0)
    axes.locator_params(nbins=4)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), title="group", handlelength=1.5)
    return figure
