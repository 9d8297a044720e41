"""Draw a digit, and see what a model makes of it."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from dglab.data.domain import DIGIT_CLASSES
from dglab.dsfg import GroupedNet
from dglab.experiments import group_names
from dglab.plots import shift as plot
from dglab.plots.theme import Figure
from dglab.views.inputs import Model, on_cpu

from .base import Explorer, menu, slider
from .canvas import DrawingPad

Strokes = Sequence[Sequence[Sequence[float]]]

INKS = {  # ink, then paper
    "white on black": ("white", "black"),
    "black on white": ("black", "white"),
    "yellow on blue": ("#f0e060", "#204090"),
    "brown on beige": ("#503018", "#e0d0b0"),
}
EXAMPLES = {
    "2": [[[0.3, 0.33], [0.38, 0.22], [0.53, 0.19], [0.66, 0.28], [0.63, 0.45], [0.3, 0.78], [0.74, 0.78]]],
    "4": [[[0.38, 0.2], [0.27, 0.55], [0.74, 0.54]], [[0.64, 0.22], [0.58, 0.83]]],
    "7": [[[0.27, 0.27], [0.72, 0.26], [0.44, 0.84]]],
    "blank": [],
}


def render_strokes(strokes: Strokes, ink: str, paper: str, pen: float, size: int) -> Tensor:
    """A float image (3, size, size) of strokes `pen` pixels wide."""
    side, width = 8 * size, round(8 * pen)  # drawn large and then shrunk, for smooth edges
    image = Image.new("RGB", (side, side), paper)
    canvas = ImageDraw.Draw(image)
    for stroke in strokes:
        points = [(side * x, side * y) for x, y in stroke]
        canvas.line(points, ink, width)
        for point in points:
            canvas.circle(point, width / 2, ink)
    return torch.tensor(np.asarray(image.resize((size, size), Image.Resampling.BILINEAR))).permute(2, 0, 1) / 255


def draw_a_digit(model: Model) -> Explorer:
    """A drawing pad, with the model's answer. For a DSFG model it shows the filter groups' weights too."""
    network, pad = on_cpu(model), DrawingPad(value=EXAMPLES["2"])
    size, classes = (network.image_size or (32,))[0], network.classes or DIGIT_CLASSES
    example = menu("start from", EXAMPLES)
    example.observe(lambda change: change.new and pad.set_trait("value", EXAMPLES[change.new]), "value")
    # Once the pad has changed, the menu shows nothing, so that the same example can be chosen again.
    pad.observe(lambda change: change.new != EXAMPLES.get(example.value) and example.set_trait("value", None), "value")

    def draw(strokes: Strokes, ink: str, pen: float, example: str | None) -> Figure:
        image, weights = render_strokes(strokes, *INKS[ink], pen, size)[None], None
        if isinstance(network, GroupedNet):
            weights = dict(zip(group_names(network), network.generator(image).mean(dim=(0, 2)).tolist(), strict=True))
        return plot.prediction(image[0], network(image)[0], classes, weights)

    return Explorer(
        draw, pad, strokes=pad, example=example, ink=menu("ink", INKS), pen=slider("pen (pixels)", 3, 1, 7, 0.5)
    )
