"""Coloured MNIST reduced to its two cues, where every method's objective can be minimised exactly."""

import torch
import torch.nn.functional as F
from torch import Tensor

from dglab.plots import shortcuts as plot
from dglab.plots.theme import Figure

from .base import Explorer, slider, stops

SHAPE, COLOUR = torch.linspace(0, 3.5, 176), torch.linspace(-0.5, 3.5, 201)  # the weights that are tried


def risk_and_slope(label_noise: float, flip: float) -> tuple[Tensor, Tensor]:
    """A domain's expected loss, and IRM's slope, for each pair of weights. A cue is +1 if right, or else -1."""
    risk = slope = torch.zeros(len(SHAPE), len(COLOUR))
    for shape, chance_of_shape in ((1, 1 - label_noise), (-1, label_noise)):
        for colour, chance_of_colour in ((1, 1 - flip), (-1, flip)):
            margin, chance = shape * SHAPE[:, None] + colour * COLOUR, chance_of_shape * chance_of_colour
            risk, slope = risk + chance * F.softplus(-margin), slope - chance * margin * torch.sigmoid(-margin)
    return risk, slope


def shortcut_strength() -> Explorer:
    """How often the colour is wrong in each domain, against the cue that ERM, GroupDRO and IRM come to follow."""

    def draw(flip_1: int, flip_2: int, target_flip: int, label_noise: int, irm_weight: float) -> Figure:
        noise, flips = label_noise / 100, [flip_1 / 100, flip_2 / 100, target_flip / 100]
        risks, slopes = map(torch.stack, zip(*(risk_and_slope(noise, flip) for flip in flips[:2]), strict=True))
        objectives = {"ERM": risks.mean(dim=0), "GroupDRO": risks.amax(dim=0)}
        objectives["IRM"] = objectives["ERM"] + irm_weight * slopes.square().mean(dim=0)
        places = {name: divmod(int(objective.argmin()), len(COLOUR)) for name, objective in objectives.items()}
        chosen = {name: (float(SHAPE[row]), float(COLOUR[column])) for name, (row, column) in places.items()}
        scores = {name: [1 - (noise if a >= abs(b) else flip) for flip in flips] for name, (a, b) in chosen.items()}
        return plot.cue_weights(SHAPE, COLOUR, risks, chosen, scores)

    return Explorer(
        draw,
        flip_1=slider("source 1 flip %", 10, 5, 50, 5),
        flip_2=slider("source 2 flip %", 20, 5, 50, 5),
        target_flip=slider("target flip %", 90, 0, 100, 5),
        label_noise=slider("label noise %", 25, 5, 40, 5),
        irm_weight=stops("IRM's strength", [0, 1, 10, 100, 1000], 1000),
    )
