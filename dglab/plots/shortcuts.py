"""What each method's objective makes of a stable cue and a shortcut."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from .theme import ACCENT, INK, MUTED, PALE, SECOND, SERIES, Figure, themed


@themed
def cue_weights(
    shape: Tensor,
    colour: Tensor,
    risks: Tensor,
    chosen: Mapping[str, tuple[float, float]],
    accuracies: Mapping[str, Sequence[float]],
) -> Figure:
    """`risks` is (source, shape weight, colour weight). `accuracies` are on the two sources and on the target."""
    figure = Figure("Each method's weights on shape and on colour, and its accuracy on each domain.", 4.3)
    axes = figure.panel(0.7, 0.4, 4.3, 3.3, "The weights that each objective prefers")
    axes.set(xlabel="weight on the shape", ylabel="weight on the colour", xlim=(0, shape[-1]), ylim=colour[[0, -1]])
    axes.fill([0, 9, 0], [0, 9, 9], color=ACCENT, alpha=0.07, lw=0)
    axes.axhline(0, color=PALE, lw=1)
    corner: dict[str, Any] = {"transform": axes.transAxes, "size": 10}
    axes.text(0.02, 0.94, "the colour decides", color=ACCENT, **corner)
    axes.text(0.98, 0.02, "the shape decides", color=SECOND, ha="right", **corner)
    for number, risk in enumerate(risks, start=1):
        axes.contour(shape, colour, risk.T, [float(risk.min()) + 0.005], colors=MUTED, linewidths=1, linestyles=":")
        row, column = divmod(int(risk.argmin()), len(colour))
        x, y = float(shape[row]) + 0.45, float(colour[column]) + 0.1 * (3 - 2 * number)
        axes.text(x, y, f"best for source {number}", size=9)
    bars = figure.panel(5.9, 0.4, 3.9, 3.3, "Accuracy", ylabel="%", ylim=(0, 128), yticks=range(0, 101, 25))
    bars.axhline(50, color=PALE, lw=1, ls="--", zorder=0)
    for n, (name, weights) in enumerate(chosen.items()):
        axes.plot(*weights, "osD"[n], color=SERIES[n], ms=13 - 3 * n, mec="white", clip_on=False)
        heights = [100 * accuracy for accuracy in accuracies[name]]
        drawn = bars.bar([x + 0.28 * (n - 1) for x in range(3)], heights, 0.26, color=SERIES[n], label=name)
        bars.bar_label(drawn, fmt="{:.0f}", size=10, color=INK)
    bars.set_xticks(range(3), ["source 1", "source 2", "target"])
    bars.legend(loc="upper center", ncols=3, handlelength=1, columnspacing=1)
    figure.numbers = [
        {"method": name, "shape": a, "colour": b, "target": accuracies[name][2]} for name, (a, b) in chosen.items()
    ]
    return figure
