"""Diagrams of filter groups and of the look-ahead."""

from torch import Tensor

from ..theme import ACCENT, Figure, themed
from .sheet import Sheet


@themed
def f_conv(image: Tensor) -> Figure:
    sheet = Sheet("Four groups of filters each convolve the image. Their maps are weighted and added up.", 3.9)
    picture = sheet.pictures(0.75, 1.95, 1.0, image[None], note="$x$: 3 × 8 × 8")
    total = sheet.box(7.5, 1.95, 0.55, 0.55, "+")
    sheet.chain(total, sheet.box(9.05, 1.95, 1.4, 0.55, "maps $h$", "data", "$K$ × 6 × 6"))
    for group, name in enumerate(("shared", "source 0", "source 1", "source 2")):
        y = 0.9 + 0.7 * group
        filters = sheet.box(3.2, y, 2.1, 0.5, f"group {group}: {name}", "learned")
        weight = sheet.box(5.7, y, 1.2, 0.5, f"× $W_{{{group}k}}$", "choice")
        sheet.arrow(picture.right, filters.left)
        sheet.chain(filters, weight)
        sheet.arrow(weight.right, (total.left[0], total.y + 0.12 * (group - 1.5)))
    sheet.note(3.2, 3.35, "filters: $K$ × 3 × 3 × 3 in each\nmaps: $K$ × 6 × 6 from each")
    sheet.note(5.7, 3.35, "a weight for each map;\nthe four sum to 1")
    sheet.heading(0.15, 0.25, "F-Conv, for one image")
    return sheet.figure


@themed
def weight_generator(image: Tensor) -> Figure:
    sheet = Sheet("The generator turns an image into weights for F-Conv. Three losses train it.", 3.9)
    sheet.heading(0.15, 0.22, "The generator")
    picture = sheet.pictures(0.65, 1.0, 0.85, image[None])
    steps = [
        ("conv, ReLU", "learned", "8 × 4 × 4"),
        ("pool, flatten", "step", "128"),
        ("linear", "learned", "4 groups × $K$"),
        ("softmax over\nthe groups", "step", ""),
    ]
    boxes = [sheet.box(2.15 + 1.7 * n, 1.0, 1.3, 0.6, *step) for n, step in enumerate(steps)]
    weights = sheet.box(9.0, 1.0, 1.3, 0.6, "weights $W$", "choice")
    sheet.chain(picture, *boxes, weights)
    network = [("F-Conv", "learned"), ("later layers", "learned"), ("cross-domain\nloss", "loss")]
    below = [sheet.box(2.15 + 1.7 * n, 3.0, 1.3, 0.6, *step) for n, step in enumerate(network)]
    sheet.arrow(picture.bottom, (picture.x, 3.0), below[0].left)
    sheet.chain(*below)
    sheet.arrow(weights.bottom, (weights.x, 2.0), (below[0].x, 2.0), below[0].top)
    for x, name, aim in ((7.25, "prior loss", "favour the\nown source"), (9.0, "entropy loss", "spread the\nweight")):
        sheet.arrow((x, 2.0), sheet.box(x, 3.0, 1.3, 0.6, name, "loss", aim).top)
    sheet.note(5.55, 3.36, "classify well")
    return sheet.figure


@themed
def look_ahead_graph() -> Figure:
    sheet = Sheet("The weights shape a gradient step, and the judge's gradient flows back through that step.", 3.5)
    theta = sheet.box(0.95, 0.95, 1.5, 0.55, "parameters $\\theta$", "learned")
    weights = sheet.box(0.95, 2.0, 1.5, 0.55, "weights $w$", "choice")
    loss = sheet.box(3.0, 2.0, 1.4, 0.55, "training loss", "loss")
    gradient = sheet.box(5.0, 2.0, 1.5, 0.55, "its gradient by $\\theta$")
    ahead = sheet.box(7.1, 2.0, 1.7, 0.55, "$\\theta^+ = \\theta - \\delta\\, \\nabla$")
    judge = sheet.box(9.1, 2.0, 1.4, 0.55, "judge's loss", "loss")
    sheet.chain(weights, loss, gradient, ahead, judge)
    sheet.arrow(theta.right, (ahead.x, theta.y), ahead.top)
    sheet.arrow((loss.x, theta.y), loss.top)
    sheet.arrow(judge.bottom, (judge.x, 2.75), (weights.x, 2.75), weights.bottom, colour=ACCENT, dashed=True)
    words = (
        "The meta gradient goes back along the whole lower row.\nWithout create_graph=True, it ends at the gradient."
    )
    sheet.text(5.0, 3.1, words, color=ACCENT)
    sheet.heading(0.15, 0.25, "A look-ahead is a graph with a gradient in it")
    return sheet.figure
