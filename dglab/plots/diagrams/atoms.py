"""Diagrams of words, atoms and addressing."""

import numpy as np
from matplotlib.patches import Rectangle
from torch import Tensor

from ..theme import ACCENT, INK, MUTED, SECOND, Figure, themed
from .sheet import KINDS, Sheet


@themed
def bovw_and_bomf(image: Tensor) -> Figure:
    sheet = Sheet("BoVW describes, quantizes and counts. BoMF cuts patches, fits a few atoms to each, and folds.", 4.3)
    rows = {
        "Bag of Visual Words": [
            ("SIFT at each\nkeypoint", "step", "49 × 128"),
            ("the one\nnearest word", "step", "49 indices"),
            ("count the\nwords", "step", "position is lost"),
            ("a histogram", "data", "64 shares"),
        ],
        "Bag of Meta Features": [
            ("the values in\neach window", "step", "169 × 243"),
            ("a weighted sum\nof 4 atoms", "step", "169 × 243"),
            ("fold the\npatches back", "step", "position is kept"),
            ("an image", "data", "3 × 32 × 32"),
        ],
    }
    for y, (title, steps) in zip((1.3, 3.0), rows.items(), strict=True):
        sheet.heading(0.15, 0.55 if y < 2 else 4.0, title)
        boxes = [sheet.box(2.6 + 2.15 * n, y, 1.6, 0.65, *step) for n, step in enumerate(steps)]
        sheet.chain(sheet.pictures(0.7, y, 0.85, image[None]), *boxes)
    sheet.arrow(sheet.box(4.75, 0.35, 2.3, 0.42, "64 words, from k-means", "learned").bottom, (4.75, 0.975))
    atoms = sheet.box(4.75, 4.0, 2.9, 0.42, "100 atoms, from gradient descent", "learned")
    sheet.arrow((5.35, atoms.top[1]), (5.35, 3.325))
    for n, words in enumerate(("1. describe", "2. look up", "3. put together")):
        sheet.text(2.6 + 2.15 * n, 2.25, words, color=SECOND, weight="bold")
    return sheet.figure


@themed
def ista_bound() -> Figure:
    """One weight, with the error (g - 1.5)^2 / 2, so that L = 1."""
    figure = Figure(
        "ISTA minimises a bound. If c is at least L the bound lies above the objective, which must fall.", 3.6
    )
    weight, now, penalty = np.linspace(-1.5, 5.2, 671), -0.8, 0.4

    def objective(g: np.ndarray | float) -> np.ndarray:
        return (g - 1.5) ** 2 / 2 + penalty * np.abs(g)

    for left, c, title in ((0.5, 2.0, "c = 2 L: the bound lies above"), (5.4, 0.35, "c = 0.35 L: it is no bound")):
        axes = figure.panel(left, 0.4, 4.3, 2.65, title, xlabel="a weight", ylabel="objective", yticks=[], xticks=[0])
        bound = objective(weight) + (c - 1) / 2 * (weight - now) ** 2
        best = weight[bound.argmin()]
        axes.plot(weight, objective(weight), color=INK, label="error + penalty")
        axes.plot(weight, bound, color=SECOND, ls="--", label="bowl + penalty")
        axes.plot([best, best], [bound.min(), objective(best)], ":o", color=ACCENT, lw=1.5)
        axes.plot(now, objective(now), "o", color=INK)
        axes.annotate("now", (now, objective(now)), (7, 3), textcoords="offset points")
        axes.annotate("next", (best, objective(best)), (-34, -9), textcoords="offset points", color=ACCENT)
        axes.set(xlim=(-1.5, 5.2), ylim=(-4, 9))
        axes.legend(loc="lower left")
    return figure


@themed
def metacnn() -> Figure:
    """The paper's Table 1, and the gradients of one BoMF layer."""
    sheet = Sheet("MetaCNN's layers and shapes. Inside a BoMF, the reconstruction loss reaches the atoms alone.", 5.0)
    sheet.heading(0.15, 0.2, "MetaCNN")
    layers = [
        ("image", "data", "3 × 32 × 32"),
        ("BoMF 1", "learned", "3 × 32 × 32"),
        ("conv, pool", "learned", "64 × 14 × 14"),
        ("BoMF 2", "learned", "64 × 14 × 14"),
        ("conv, pool", "learned", "128 × 5 × 5"),
        ("3 linear", "learned", "10 logits"),
        ("class loss", "loss", ""),
    ]
    sheet.chain(*(sheet.box(0.72 + 1.425 * n, 0.75, 1.12, 0.5, *layer) for n, layer in enumerate(layers)))
    for start, end in ((4.44, 0.2), (5.56, 9.8)):
        sheet.axes.plot([start, end], [1.3, 1.85], color=MUTED, lw=1, ls=":")
    sheet.axes.add_patch(Rectangle((0.2, 1.85), 9.6, 3.05, fill=False, ec=MUTED, ls=":"))
    sheet.heading(0.35, 2.1, "Inside a BoMF")
    patches = sheet.box(1.3, 3.2, 1.5, 0.55, "patches $p$", "data")
    fit = sheet.box(3.6, 3.2, 1.9, 0.55, "address, and fit $\\beta$")
    composed = sheet.box(6.1, 3.2, 1.7, 0.55, "$\\hat p = \\beta M_p$")
    sheet.chain(patches, fit, composed, sheet.box(8.6, 3.2, 1.7, 0.55, "fold, and go on", "data"))
    atoms = sheet.box(6.1, 2.2, 1.3, 0.45, "atoms $M$", "learned")
    sheet.arrow(atoms.bottom, composed.top)
    sheet.arrow(atoms.left, (fit.x, atoms.y), fit.top)
    loss = sheet.box(3.6, 4.4, 2.6, 0.55, "reconstruction $\\|\\beta M_p - p\\|^2$", "loss")
    sheet.arrow(patches.bottom, (patches.x, loss.y), loss.left)
    sheet.arrow(fit.bottom, loss.top)
    sheet.arrow(composed.bottom, (composed.x, loss.y), loss.right, colour=SECOND)
    sheet.note(6.2, 3.65, "to the atoms\nalone", ha="left", color=SECOND)
    for x, y in ((patches.x, 3.8), (fit.x, 3.75), (fit.x, 2.55), (7.75, 4.45)):
        sheet.stop(x, y)
    sheet.text(8.0, 4.45, "detach: no gradient\ncomes back", ha="left", size=10, color=ACCENT)
    return sheet.figure


@themed
def channel_window() -> Figure:
    sheet = Sheet("A window of 4 channels by 5 by 5 slides down, across, and through the stack of feature maps.", 3.2)
    side, cell, fill = 1.68, 0.12, KINDS["learned"][0]
    for channel in reversed(range(10)):
        x, y = 0.5 + 0.17 * channel, 1.25 - 0.11 * channel
        inside = channel < 4
        sheet.axes.add_patch(Rectangle((x, y), side, side, fc=fill if inside else "white", ec=MUTED, alpha=0.75))
    for channel in reversed(range(4)):
        corner = 0.5 + 0.17 * channel + 2 * cell, 1.25 - 0.11 * channel + 5 * cell
        sheet.axes.add_patch(Rectangle(corner, 5 * cell, 5 * cell, fc="white", ec=ACCENT, lw=1.8))
    sheet.arrow((2.4, 3.0), (3.9, 2.05), colour=SECOND)
    sheet.note(3.2, 2.62, "64 channels: 61 places", ha="left", color=SECOND)
    sheet.note(1.34, 2.98, "14 × 14: 10 × 10 places")
    sheet.arrow((4.0, 1.3), (4.6, 1.3))
    for channel in range(4):
        sheet.axes.add_patch(Rectangle((4.7 + 0.66 * channel, 1.0), 0.6, 0.6, fc="white", ec=ACCENT, lw=1.8))
    sheet.note(6.0, 1.7, "one patch: 4 × 5 × 5 = 100 values")
    sheet.arrow((7.35, 1.3), (7.9, 1.3))
    sheet.box(8.85, 1.3, 1.9, 0.9, "6,100 patches\nfor each image,\none dictionary", "data")
    return sheet.figure


@themed
def bag_of_atoms(image: Tensor) -> Figure:
    sheet = Sheet("A frozen transformer turns an image into tokens. Their codes are pooled, and each atom votes.", 3.1)
    steps = [
        ("frozen\nDINOv2", "step", "256 tokens\n× 384"),
        ("a few atoms\nfor each token", "step", "256 codes\n× 256 atoms"),
        ("mean, root,\nfixed length", "step", "a bag:\n256 strengths"),
        ("a vote from\neach atom", "step", "8 logits"),
    ]
    boxes = [sheet.box(2.6 + 2.1 * n, 1.7, 1.55, 0.7, *step) for n, step in enumerate(steps)]
    sheet.chain(sheet.pictures(0.75, 1.7, 1.1, image[None], note="16 × 16 patches"), *boxes)
    teachers = {0: ("pretrained, on\nother images", "data"), 1: ("atoms, learned\nwithout labels", "learned")}
    for n, (words, kind) in (teachers | {3: ("weights, learned\nfrom the labels", "learned")}).items():
        sheet.arrow(sheet.box(boxes[n].x, 0.5, 1.7, 0.65, words, kind).bottom, boxes[n].top)
    for n, words in enumerate(("describe", "look up", "count", "classify")):
        sheet.text(boxes[n].x, 2.85, words, color=SECOND, weight="bold")
    return sheet.figure
