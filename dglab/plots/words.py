"""Figures of visual words and of patches."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from .images import by_number, by_pixel, caption, draw_grid, draw_image, outline
from .names import short
from .scores import draw_accuracies
from .theme import ACCENT, MUTED, PALE, SECOND, SECOND_TINT, SERIES, Figure, domain_colours, themed


@themed
def vocabulary(image: Tensor, points: Tensor, words: Tensor, pictures: Tensor, word: int) -> Figure:
    """An image with the word at each keypoint, all words as pictures, and the image's histogram."""
    figure = Figure("An image with a word at each keypoint, the vocabulary, and the image's histogram.", 3.6)
    axes = figure.panel(0.1, 0.4, 3.0, 3.0, "The word at each keypoint")
    draw_image(axes, 0.7 + 0.3 * image / 255)
    for (row, column), found in zip(points.tolist(), words.tolist(), strict=True):
        style = {"color": ACCENT, "weight": "bold", "size": 12} if found == word else {"size": 9}
        axes.text(column, row, str(found), ha="center", va="center", **style)  # type: ignore[arg-type]

    side = math.ceil(math.sqrt(len(pictures)))
    axes = figure.panel(3.3, 0.4, 3.0, 3.0, f"The vocabulary; word {word} framed")
    draw_grid(axes, pictures, side)
    outline(axes, *divmod(word, side))
    figure.clickable(axes, by_number("word", len(pictures), side))

    counts = words.bincount(minlength=len(pictures)).numpy()
    figure.numbers = {"word": range(len(counts)), "count": counts}
    axes = figure.panel(7.1, 0.4, 2.8, 2.6, "The histogram", xlabel="word", ylabel="count")
    axes.stairs(counts, np.arange(len(counts) + 1) - 0.5, fill=True, color=SECOND)
    axes.bar(word, counts[word], 1, color=ACCENT)
    axes.plot(word, 0, "^", color=ACCENT, clip_on=False)
    axes.yaxis.get_major_locator().set_params(integer=True, nbins=4)  # type: ignore[call-arg]
    return figure


@themed
def tile_shuffle(pair: Tensor, histograms: Tensor, accuracies: Mapping[str, tuple[float, float]], n: int) -> Figure:
    """An image and its shuffled copy, their histograms, and each model's accuracy before and after."""
    figure = Figure("An image and its shuffled tiles, their word histograms, and the accuracy of two models.", 3.2)
    draw_grid(figure.panel(0.9, 0.4, 1.1, 2.2), pair, 1, ["whole", "shuffled"])
    overlap = float(histograms.amin(dim=0).sum())
    axes = figure.panel(
        2.9, 0.4, 2.9, 2.2, f"The histograms overlap by {overlap:.0%}", xlabel="word", ylabel="share of keypoints"
    )
    edges = np.arange(histograms.shape[1] + 1) - 0.5
    for sign, shares_of_words, colour in zip((1, -1), histograms, (MUTED, SECOND), strict=True):
        axes.stairs(sign * shares_of_words.numpy(), edges, fill=True, color=colour)
    limit = math.ceil(20 * float(histograms.max())) / 20
    axes.set_yticks([-limit, 0, limit], [f"{limit:.0%}", "0", f"{limit:.0%}"])
    scores = {
        f"{name}, {state}": {"accuracy": pair[i], "n": n}
        for name, pair in accuracies.items()
        for i, state in enumerate(("whole", "shuffled"))
    }
    figure.numbers = [{"model": name, "whole": a, "shuffled": b} for name, (a, b) in accuracies.items()]
    axes = figure.panel(7.3, 0.4, 2.65, 2.2, "On test images")
    draw_accuracies(axes, scores, [PALE, SECOND_TINT] * len(accuracies))
    return figure


@themed
def similar_patches(
    image: Tensor, corner: tuple[int, int], size: int, nearest: Mapping[str, tuple[Tensor, Tensor]]
) -> Figure:
    """A window on an image, and for each domain its nearest patches (patch, 3, size, size) with their distances."""
    figure = Figure(
        "A window on an image, and the patches nearest to it in each domain.", 0.5 + 0.95 * max(3, len(nearest))
    )
    axes = figure.panel(0.1, 0.4, 2.6, 2.6, f"Click to move the {size}×{size} window")
    draw_image(axes, image)
    outline(axes, *corner, size, size)
    figure.clickable(axes, by_pixel)
    row, column = corner
    figure.numbers = [
        {"domain": name, "distance": distance} for name, (_, found) in nearest.items() for distance in found.tolist()
    ]
    draw_image(figure.panel(2.95, 0.4, 1.0, 1.0, "Its patch"), image[:, row : row + size, column : column + size])
    for i, (name, (patches, distances)) in enumerate(nearest.items()):
        axes = figure.panel(
            5.1, 0.4 + 0.95 * i, 4.8, 0.68, "" if i else "Nearest patches, and their distance per pixel"
        )
        draw_grid(axes, patches, len(patches), [short(name, among=nearest)])
        axes.texts[0].set(color=domain_colours(nearest)[name], weight="bold")
        caption(axes, 0, [f"{distance:.2f}" for distance in distances.tolist()])
    return figure


@themed
def patch_distances(patches: Mapping[int, Tensor]) -> Figure:
    """MetaCNN's Figure 6, from square patches (patch, 3, size, size) of several sizes, each of another image.

    Distances are between patches scaled to unit length, so that sizes can be compared.
    """
    figure = Figure("Distances between patches for several window sizes, and a close pair of each size.", 3.7)
    shared = {"xlabel": "Euclidean distance", "xlim": (0, 1.45), "yticks": []}
    every = figure.panel(0.5, 0.4, 3.3, 2.7, "Between any two patches", ylabel="density", **shared)
    closest = figure.panel(4.2, 0.4, 3.0, 2.7, "To the nearest other patch", **shared)
    cell = 3.1 / len(patches)
    for i, (size, stack) in enumerate(patches.items()):
        unit = torch.nn.functional.normalize(stack.flatten(1), dim=1)
        distances = torch.cdist(unit, unit).fill_diagonal_(math.inf)
        style = {"range": (0, 1.45), "density": True, "histtype": "step", "lw": 2, "color": SERIES[i % len(SERIES)]}
        every.hist(distances[distances.isfinite()].numpy(), 40, label=f"{size}×{size}", **style)  # type: ignore[arg-type]
        nearest, partner = distances.min(dim=1)
        closest.hist(nearest.numpy(), 30, **style)  # type: ignore[arg-type]
        typical = int(nearest.argsort()[len(nearest) // 2])
        axes = figure.panel(8.3, 0.4 + i * cell, 2 * cell, 0.92 * cell, "" if i else "Median pair")
        draw_grid(axes, stack[[typical, int(partner[typical])]], 2, [f"{size}×{size}\n{nearest[typical]:.2f}"])
        axes.texts[0].set_color(SERIES[i % len(SERIES)] if i < len(SERIES) else MUTED)
    every.legend(title="window", loc="upper left")
    return figure
