"""Diagrams of what training may see, and of how a claim is tested."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from ..names import short
from ..theme import ACCENT, MUTED, SECOND, Figure, themed
from .sheet import Sheet


@themed
def sources_and_target(source: Tensor, target: Tensor) -> Figure:
    """Each argument holds at least six images."""
    sheet = Sheet("The source's images train a model and choose its checkpoint. The target is only tested on.", 3.5)
    sheet.heading(0.2, 0.22, "May be seen")
    sheet.heading(7.3, 0.22, "Unseen until the end")
    sheet.axes.plot([7.05, 7.05], [0.1, 3.4], color=ACCENT, lw=2, ls="--")
    images = sheet.pictures(1.0, 1.7, 0.55, source[:6], 3, "the source:\nimages and labels")
    training = sheet.box(3.05, 1.0, 1.5, 0.6, "training split", "data")
    validation = sheet.box(3.05, 2.4, 1.5, 0.6, "validation split", "data")
    fit = sheet.box(5.35, 1.0, 1.9, 0.6, "fit the weights", "learned")
    choose = sheet.box(5.35, 2.4, 1.9, 0.6, "choose a checkpoint", "choice", "and every other setting")
    for split, use in ((training, fit), (validation, choose)):
        sheet.arrow(images.right, split.left)
        sheet.chain(split, use)
    sheet.arrow(fit.bottom, choose.top)
    test = sheet.box(8.55, 2.4, 1.65, 0.6, "test, once", "loss", "nothing flows back\nacross the line")
    sheet.chain(choose, test)
    unseen = sheet.pictures(8.55, 1.1, 0.55, target[:6], 3)
    sheet.arrow(unseen.bottom, test.top)
    sheet.note(7.65, 1.0, "the\ntarget", ha="right")
    return sheet.figure


@themed
def three_shifts(images: Tensor, labels: Tensor) -> Figure:
    """From some dozens of float digits, white on black."""
    sheet = Sheet("Covariate shift changes the images, label shift the classes' shares, concept shift the labels.", 3.1)
    shown = torch.stack([images[labels == digit][0] for digit in (1, 6, 9, 4)])
    mostly_nines = torch.cat([images[labels == 9][:3], shown[:1]])
    cases = {
        "The source": (shown, "1694", "", ""),
        "Covariate shift": (1 - shown, "1694", "other images,\nthe same rule", "$p(x)$ changes\n$p(y\\,|\\,x)$ stays"),
        "Label shift": (mostly_nines, "9991", "other shares,\nthe same looks", "$p(y)$ changes\n$p(x\\,|\\,y)$ stays"),
        "Concept shift": (shown, "1964", "the same images,\nanother rule", "$p(y\\,|\\,x)$ changes"),
    }
    for number, (title, (pictures, names, words, formula)) in enumerate(cases.items()):
        x = 1.25 + 2.5 * number
        sheet.text(x, 0.25, title, size=12, weight="bold")
        sheet.pictures(x, 0.85, 0.55, pictures, 4)
        for place, (name, before) in enumerate(zip(names, "1694", strict=True)):
            changed = title == "Concept shift" and name != before
            sheet.text(x + 0.55 * (place - 1.5), 1.32, name, size=13, color=ACCENT if changed else SECOND)
        sheet.text(x, 1.9, words or "images $x$,\nlabels $y$")
        sheet.note(x, 2.35, formula, size=12)
    return sheet.figure


@themed
def leave_one_out(names: Sequence[str]) -> Figure:
    """Up to four domains."""
    alt = "Each domain is the target in turn. The others train the model, and their validation splits choose it."
    sheet = Sheet(alt, 1.5 + 0.6 * len(names))
    for row, target in enumerate(names):
        y = 0.75 + 0.6 * row
        sheet.text(0.5, y, f"run {row + 1}")
        for column, name in enumerate(names):
            x = 1.85 + 1.75 * column
            if name == target:
                sheet.box(x, y, 1.6, 0.44, "test", "loss")
            else:
                sheet.box(x - 0.37, y, 0.86, 0.44, "train", "learned")
                sheet.box(x + 0.45, y, 0.7, 0.44, "choose", "choice")
        sheet.text(1.85 + 1.75 * row, 0.25, short(target, 14), weight="bold", parse_math=False)
        sheet.arrow((8.0, y), (8.45, 0.45 + 0.3 * len(names) + 0.15 * (row - 1.5)), colour=MUTED)
    sheet.box(9.15, 0.45 + 0.3 * len(names), 1.4, 0.9, "their mean:\none number\nfor a seed", "data")
    words = "All of this is done for the method and for its control, with each seed.\n"
    sheet.note(5, 0.7 + 0.6 * len(names), f"{words}A red box never feeds a green one.", size=11)
    return sheet.figure


@themed
def folder_to_report() -> Figure:
    sheet = Sheet("From a folder through audit, training, prediction, scores and a sweep to a report.", 3.3)
    steps = [
        ("your folder", "data", "domain / class / image"),
        ("audit", "step", "leaks, missing classes,\nbroken files"),
        ("train", "learned", "on the sources alone"),
        ("predict", "step", ""),
    ]
    top = [sheet.box(1.2 + 2.5 * n, 0.75, 1.6, 0.55, *step) for n, step in enumerate(steps)]
    steps = [
        ("report", "data", "one page to hand on"),
        ("sweep", "step", "methods, a control\nand several seeds"),
        ("explore", "step", "which images fail,\nand why"),
        ("evaluate", "loss", "scores and intervals"),
    ]
    bottom = [sheet.box(1.2 + 2.5 * n, 2.45, 1.6, 0.55, *step) for n, step in enumerate(steps)]
    sheet.chain(*top)
    sheet.note(8.7, 0.2, "answers, and an estimate")
    sheet.arrow(top[-1].bottom, bottom[-1].top)
    sheet.axes.plot([0.3, 9.7], [1.75, 1.75], color=ACCENT, lw=1.5, ls="--")
    sheet.note(0.3, 1.82, "from here on, we use the target's labels", ha="left", color=ACCENT)
    for right, left in zip(bottom[:0:-1], bottom[-2::-1], strict=True):
        sheet.arrow(right.left, left.right)
    return sheet.figure


@themed
def colour_shortcut(flips: Mapping[str, float], label_noise: float) -> Figure:
    """`flips` is each domain's chance that the colour contradicts the label."""
    sheet = Sheet("The shape decides the label, with noise. The label and the domain decide the colour.", 3.4)
    shape = sheet.box(1.3, 1.55, 1.9, 0.7, "shape\nis it under 5?", "learned")
    label = sheet.box(4.9, 1.55, 1.3, 0.7, "label", "data")
    colour = sheet.box(8.5, 1.55, 1.9, 0.7, "colour\nred or green", "loss")
    sheet.chain(shape, label, colour)
    sheet.note(3.25, 1.65, f"wrong {label_noise:.0%} of the\ntime, in every domain")
    sheet.note(6.55, 1.65, "\n".join(f"{name}: wrong {flip:.0%}" for name, flip in flips.items()), color=ACCENT)
    sheet.arrow(sheet.box(8.5, 0.45, 1.3, 0.5, "domain", "data").bottom, colour.top, colour=ACCENT)
    image = sheet.box(4.9, 2.95, 2.9, 0.55, "the image, which has both cues")
    sheet.arrow(shape.bottom, (shape.x, image.y), image.left)
    sheet.arrow(colour.bottom, (colour.x, image.y), image.right)
    sheet.text(1.3, 0.85, "stable", color=SECOND, weight="bold")
    sheet.text(7.1, 0.85, "a shortcut", color=ACCENT, weight="bold")
    return sheet.figure
