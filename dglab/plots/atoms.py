"""Figures of learned atoms, and of what they do to images."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from matplotlib.axes import Axes
from torch import Tensor

from dglab.bomf import Steps

from .images import as_pictures, as_tiles, by_number, caption, draw_grid, draw_image, outline, upright
from .labels import draw_by_domain
from .names import short
from .theme import ACCENT, MUTED, SECOND, Figure, themed


def _draw_atoms(axes: Axes, atoms: Tensor, window: Sequence[int], stretch: int = 1) -> int:
    side = stretch * math.ceil(math.sqrt(len(atoms)))
    draw_grid(axes, as_tiles(upright(atoms.detach()), window), side, gap=0.1)
    return side


@themed
def dictionaries(atoms: Mapping[str, Tensor], window: Sequence[int]) -> Figure:
    """Sets of atoms (atom, dim) side by side, as in MetaCNN's Figure 5."""
    width, stretch = 10 / len(atoms) - 0.2, 2 if len(atoms) == 1 else 1
    height = width / stretch**2
    figure = Figure(f"Sets of atoms side by side: {', '.join(atoms)}.", height + 0.5)
    for i, (title, values) in enumerate(atoms.items()):
        _draw_atoms(figure.panel(0.1 + i * (width + 0.2), 0.4, width, height, title), values, window, stretch)
    return figure


@themed
def atlas(atoms: Tensor, window: Sequence[int], uses: Tensor, atom: int, nearest: Tensor, title: str) -> Figure:
    """All atoms, how often each is chosen, and the patches (patch, dim) that match one of them best."""
    figure = Figure("A grid of learned atoms, how often each is used, and the patches nearest to one of them.", 5.0)
    axes = figure.panel(0.1, 0.4, 4.5, 4.5, title)
    side = _draw_atoms(axes, atoms, window)
    outline(axes, *divmod(atom, side))
    figure.clickable(axes, by_number("atom", len(atoms), side))
    figure.numbers = {"atom": range(len(atoms)), "uses": uses.long().numpy()}
    dead = (uses == 0).nonzero()[:, 0]
    axes.plot(dead % side, dead // side, "x", color=ACCENT, ms=8, mew=2)

    shares, order = (uses / uses.mean().clamp(min=1e-9)).sort(descending=True)
    axes = figure.panel(5.5, 0.4, 4.3, 1.7, f"Usage: {len(dead)} of {len(atoms)} atoms are never chosen (×)")
    axes.stairs(shares.numpy(), np.arange(len(atoms) + 1), fill=True, color=SECOND)
    axes.axhline(1, color=MUTED, lw=1, ls="--")
    rank = int((order == atom).nonzero())
    axes.plot(rank + 0.5, shares[rank], "o", color=ACCENT, clip_on=False)
    axes.set(xlabel="atoms, from most to least used", ylabel="× an even share", xlim=(0, len(atoms)))
    axes.locator_params(nbins=4)
    figure.clickable(axes, lambda x, y: {"atom": int(order[min(int(x), len(order) - 1)])})

    draw_image(figure.panel(4.9, 3.2, 1.3, 1.3, f"Atom {atom}"), as_tiles(upright(atoms[atom : atom + 1]), window)[0])
    pictures = nearest.view(-1, *window) if window[0] == 3 else as_tiles(nearest, window)
    draw_grid(
        figure.panel(6.45, 3.2, 3.4, 1.7, "The patches that match it best"),
        pictures,
        4,
        gap=0.5 if window[0] == 3 else 0.1,
    )
    return figure


@themed
def atoms_and_compositions(atoms: Tensor, window: Sequence[int], steps: Steps, patches: Sequence[int]) -> Figure:
    """MetaCNN's Figure 4: the atoms of a layer on images, and some of `steps.patches` composed from them.

    The darkest and the brightest value of all the patches are drawn as black and white.
    """
    black, white = steps.patches.aminmax()
    before, after = ((p - black) / (white - black).clamp(min=1e-9) for p in (steps.patches, steps.composed))
    figure = Figure("The learned atoms, and patches written as weighted sums of a few of them.", 4.8)
    atoms = atoms.detach()
    _draw_atoms(figure.panel(0.1, 0.4, 4.3, 4.3, "(a) Learned atoms"), atoms, window)
    n_active, pitch = steps.support.shape[1], 4.3 / len(patches)
    size = min(0.7 * pitch, 4.0 / (n_active + 2))
    for row, index in enumerate(patches):
        top, used = 0.4 + row * pitch, steps.support[index] < len(atoms)
        chosen = atoms[steps.support[index][used]]
        coefficients = steps.coefficients[index][used] * (chosen * upright(chosen)).sum(dim=1).sign()
        axes = figure.panel(4.8, top, size, size, "" if row else "(b) Patch ≈ weighted sum of its atoms = composition")
        draw_grid(axes, before[index].view(1, *window), 1)
        axes = figure.panel(5.25 + size, top, n_active * size, size)
        draw_grid(axes, as_tiles(upright(chosen), window), n_active, ["≈ "])
        caption(axes, 0, [f"{value:+.1f}" for value in coefficients.tolist()])
        draw_grid(
            figure.panel(5.7 + (n_active + 1) * size, top, size, size),
            after[index].view(1, *window),
            1,
            ["= "],
        )
    return figure


@themed
def composition(images: Tensor, composed: Tensor, domain: str, residuals: Mapping[str, float]) -> Figure:
    """Images, their compositions and residuals, and the share of energy that each domain loses."""
    figure = Figure(f"Images of {domain}, their compositions from the atoms, and what is left over.", 3.0)
    pictures = torch.cat([as_pictures(images), as_pictures(composed), as_pictures(0.5 + images - composed)])
    axes = figure.panel(1.25, 0.4, 5.6, 2.4, f"{short(domain, 24, residuals)}, rebuilt from the source's atoms")
    draw_grid(axes, pictures, len(images), ["input", "composition", "residual"])
    limit = max(0.2, math.ceil(5 * max(residuals.values())) / 5)
    axes = figure.panel(8.05, 0.4, 1.85, 2.0, "What is lost")
    draw_by_domain(axes, residuals, "residual / input energy", limit)
    figure.numbers = {"domain": list(residuals), "residual_share": list(residuals.values())}
    return figure
