"""The explorer of shortcuts, with its figure.

The explorer reduces Coloured MNIST to its two cues, so that every method's objective can be minimised exactly.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from dglab.plots import Figure
from dglab.plots.theme import ACCENT, INK, MUTED, PALE, SECOND, themed

from .view import View, slider, stops
from .widget import explorer

SHAPE, COLOUR = torch.linspace(0, 3.5, 176), torch.linspace(-0.5, 3.5, 201)  # the weights that are tried
# Each method's colour, marker and size. A later marker is drawn on top, and lets the earlier ones show around it.
LOOKS = ((MUTED, "o", 21), (SECOND, "s", 13), (ACCENT, "*", 22))


def risk_and_slope(label_noise: float, flip: float) -> tuple[Tensor, Tensor]:
    """Return a domain's expected loss and IRM's slope, for each pair of weights. A cue is +1 if right, or else -1."""
    risk = slope = torch.zeros(len(SHAPE), len(COLOUR))
    for shape, chance_of_shape in ((1, 1 - label_noise), (-1, label_noise)):
        for colour, chance_of_colour in ((1, 1 - flip), (-1, flip)):
            margin = shape * SHAPE[:, None] + colour * COLOUR
            chance = chance_of_shape * chance_of_colour
            risk = risk + chance * F.softplus(-margin)
            slope = slope - chance * margin * torch.sigmoid(-margin)
    return risk, slope


@explorer
def shortcut_strength() -> View:
    """Set how often the colour is wrong in each domain, and see which cue ERM, GroupDRO and IRM learn to follow."""

    def draw(flip_1: int, flip_2: int, target_flip: int, label_noise: int, irm_weight: float) -> Figure:
        noise = label_noise / 100
        flips = [flip_1 / 100, flip_2 / 100, target_flip / 100]
        by_source = [risk_and_slope(noise, flip) for flip in flips[:2]]
        risks = torch.stack([risk for risk, _ in by_source])
        slopes = torch.stack([slope for _, slope in by_source])
        objectives = {"ERM": risks.mean(dim=0), "GroupDRO": risks.amax(dim=0)}
        objectives["IRM"] = objectives["ERM"] + irm_weight * slopes.square().mean(dim=0)
        chosen, scores = {}, {}
        for name, objective in objectives.items():
            row, column = divmod(int(objective.argmin()), len(COLOUR))
            on_shape, on_colour = float(SHAPE[row]), float(COLOUR[column])
            chosen[name] = on_shape, on_colour
            follows_shape = on_shape >= abs(on_colour)
            scores[name] = [1 - (noise if follows_shape else flip) for flip in flips]
        return cue_weights_figure(SHAPE, COLOUR, risks, chosen, scores)

    return View(
        draw,
        flip_1=slider("source 1 flip %", 10, 5, 50, 5),
        flip_2=slider("source 2 flip %", 20, 5, 50, 5),
        target_flip=slider("target flip %", 90, 0, 100, 5),
        label_noise=slider("label noise %", 25, 5, 40, 5),
        irm_weight=stops("IRM's strength", [0, 1, 10, 100, 1000], 1000),
    )


@themed
def cue_weights_figure(
    shape: Tensor,
    colour: Tensor,
    risks: Tensor,
    chosen: Mapping[str, tuple[float, float]],
    accuracies: Mapping[str, Sequence[float]],
) -> Figure:
    """Draw each method's weights on the two cues, and its accuracies.

    `risks` is (source, shape weight, colour weight). `accuracies` are on the two sources and on the target.
    """
    on_target = ", ".join(f"{name} {100 * scores[2]:.0f}%" for name, scores in accuracies.items())
    figure = Figure(f"Each method's weights on shape and on colour, and its accuracy. On the target: {on_target}.", 4.7)
    axes = figure.panel(0.7, 0.4, 4.3, 3.3, "The best weights for each objective")
    axes.set(
        xlabel="weight on the shape",
        ylabel="weight on the colour",
        xlim=(0, float(shape[-1])),
        ylim=(float(colour[0]), float(colour[-1]) + 0.35),  # the extra strip is for a label
    )
    axes.fill([0, 9, 0], [0, 9, 9], color=ACCENT, alpha=0.07, lw=0)
    axes.axhline(0, color=PALE, lw=1)
    corner: dict[str, Any] = {"transform": axes.transAxes, "size": 10}
    axes.text(0.02, 0.94, "the colour decides", color=ACCENT, **corner)
    axes.text(0.98, 0.02, "the shape decides", color=SECOND, ha="right", **corner)
    best = [divmod(int(risk.argmin()), len(colour)) for risk in risks]  # each source's row and column
    for number, (risk, (row, column)) in enumerate(zip(risks, best, strict=True), start=1):
        axes.contour(shape, colour, risk.T, [float(risk.min()) + 0.005], colors=MUTED, linewidths=1, linestyles=":")
        is_upper = (best[0][1] >= best[1][1]) == (number == 1)
        y = float(colour[column]) + (0.1 if is_upper else -0.1)
        if shape[row] < 2:
            axes.text(float(shape[row]) + 0.55, y, f"best for source {number}", size=9, va="center")
        else:  # there is no room at the right
            axes.text(float(shape[row]) - 0.8, y, f"best for source {number}", size=9, va="center", ha="right")
    bars = figure.panel(
        5.9,
        0.4,
        3.9,
        3.3,
        "Accuracy with those weights",
        ylabel="accuracy (%)",
        ylim=(0, 110),
        yticks=range(0, 101, 25),
    )
    bars.axhline(50, color=PALE, lw=1, ls="--", zorder=0)
    for n, (name, weights) in enumerate(chosen.items()):
        paint, marker, size = LOOKS[n]
        axes.plot(*weights, marker, color=paint, ms=size, mec="white", clip_on=False, label=name)
        heights = [100 * accuracy for accuracy in accuracies[name]]
        drawn = bars.bar([x + 0.28 * (n - 1) for x in range(3)], heights, 0.26, color=paint)
        bars.bar_label(drawn, fmt="{:.0f}", size=10, color=INK)
    bars.set_xticks(range(3), ["source 1", "source 2", "target"])
    figure.legend(loc="lower center", ncols=3, fontsize=12)
    figure.numbers = [
        {"method": name, "shape": on_shape, "colour": on_colour, "target": accuracies[name][2]}
        for name, (on_shape, on_colour) in chosen.items()
    ]
    return figure
