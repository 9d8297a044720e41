"""Coloured MNIST reduced to its two cues, where every method's objective can be minimised exactly."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from dglab.plots import Figure
from dglab.plots.theme import ACCENT, INK, MUTED, PALE, SECOND, SERIES, themed

from .view import View, slider, stops
from .widget import explorer

SHAPE, COLOUR = torch.linspace(0, 3.5, 176), torch.linspace(-0.5, 3.5, 201)  # the weights that are tried


def risk_and_slope(label_noise: float, flip: float) -> tuple[Tensor, Tensor]:
    """A domain's expected loss, and IRM's slope, for each pair of weights. A cue is +1 if right, or else -1."""
    risk = slope = torch.zeros(len(SHAPE), len(COLOUR))
    for shape, chance_of_shape in ((1, 1 - label_noise), (-1, label_noise)):
        for colour, chance_of_colour in ((1, 1 - flip), (-1, flip)):
            margin, chance = shape * SHAPE[:, None] + colour * COLOUR, chance_of_shape * chance_of_colour
            risk, slope = risk + chance * F.softplus(-margin), slope - chance * margin * torch.sigmoid(-margin)
    return risk, slope


@explorer
def shortcut_strength() -> View:
    """How often the colour is wrong in each domain, against the cue that ERM, GroupDRO and IRM come to follow."""

    def draw(flip_1: int, flip_2: int, target_flip: int, label_noise: int, irm_weight: float) -> Figure:
        noise, flips = label_noise / 100, [flip_1 / 100, flip_2 / 100, target_flip / 100]
        risks, slopes = map(torch.stack, zip(*(risk_and_slope(noise, flip) for flip in flips[:2]), strict=True))
        objectives = {"ERM": risks.mean(dim=0), "GroupDRO": risks.amax(dim=0)}
        objectives["IRM"] = objectives["ERM"] + irm_weight * slopes.square().mean(dim=0)
        places = {name: divmod(int(objective.argmin()), len(COLOUR)) for name, objective in objectives.items()}
        chosen = {name: (float(SHAPE[row]), float(COLOUR[column])) for name, (row, column) in places.items()}
        scores = {name: [1 - (noise if a >= abs(b) else flip) for flip in flips] for name, (a, b) in chosen.items()}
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
