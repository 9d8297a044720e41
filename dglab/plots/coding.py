"""Figures of addressing and composition."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter
from torch import Tensor

from .images import as_tiles, by_pixel, caption, draw_grid, draw_image, outline
from .theme import ACCENT, INK, MUTED, PALE, SECOND, Figure, themed


def _draw_l1_geometry(axes: Axes, atoms: Tensor, patch: Tensor, path: Tensor, solution: Tensor) -> None:
    """The plane of two codes: ellipses of equal error, the L1 diamond through the solution, and ISTA's path."""
    axis = torch.linspace(-0.6, 1.4, 50)
    grid = torch.cartesian_prod(axis, axis)
    errors = (grid @ atoms - patch).norm(dim=1).view(50, 50).T
    touching = float((solution @ atoms - patch).norm())
    axes.contour(axis, axis, errors, np.arange(0.15, 1.6, 0.15), colors=PALE, linewidths=1)
    axes.contour(axis, axis, errors, [max(touching, 0.02)], colors=MUTED, linewidths=1.5)
    radius = float(solution.abs().sum())
    axes.fill([radius, 0, -radius, 0], [0, radius, 0, -radius], color=SECOND, alpha=0.18, lw=0)
    axes.axhline(0, color=MUTED, lw=0.8)
    axes.axvline(0, color=MUTED, lw=0.8)
    axes.plot(*torch.linalg.solve(atoms.T, patch), "x", color=INK, ms=8, mew=2, label="least squares")
    axes.plot(*solution, "*", color=SECOND, ms=15, label="L1 solution")
    axes.plot(*path.clamp(-50, 50).T, ".-", color=ACCENT, lw=1.2, label="ISTA")
    axes.set(xlim=(-0.6, 1.4), ylim=(-0.6, 1.4), xticks=[0, 1], yticks=[0, 1], xlabel="code 1", ylabel="code 2")
    axes.legend(loc="upper right", handletextpad=0.3, borderaxespad=0, frameon=True, edgecolor="none")


@themed
def ista_progress(
    toy: tuple[Tensor, Tensor, Tensor, Tensor], codes: Tensor, objectives: Tensor, iteration: int, pictures: Tensor
) -> Figure:
    """ISTA on two atoms (atoms, patch, path so far, solution), and on a real patch with a whole dictionary."""
    figure = Figure("ISTA's path on a problem with two atoms, and its code and objective on a real patch.", 4.2)
    _draw_l1_geometry(figure.panel(0.6, 0.4, 3.2, 3.2, "Two atoms"), *toy)

    figure.numbers = {"iteration": range(len(objectives)), "objective": objectives.numpy()}
    diverges = not objectives[-1] <= objectives[0]
    title = f"A real patch: {int(codes.count_nonzero())} of {len(codes)} atoms in use"
    axes = figure.panel(4.9, 0.4, 3.6, 1.2, title, xlabel="atom", ylabel="code", xlim=(-1, len(codes)))
    axes.vlines(np.arange(len(codes)), 0, codes.nan_to_num().clamp(-1e6, 1e6), color=SECOND, lw=2)
    axes.axhline(0, color=MUTED, lw=0.8)
    axes.locator_params(axis="y", nbins=3)
    axes.yaxis.set_major_formatter(EngFormatter(sep="") if codes.nan_to_num().abs().max() > 1000 else "{x:g}")
    axes = figure.panel(4.9, 2.45, 3.6, 1.15, xlabel="iteration", ylabel="objective", ylim=(0, 1), yticks=[0, 0.5, 1])
    shown = objectives.nan_to_num(2.0).clamp(max=2.0)
    axes.plot(shown, color=INK)
    axes.plot(iteration, shown[iteration].clamp(max=1), "o", color=ACCENT, clip_on=False)
    axes.set_title(
        "It diverges: c is too small" if diverges else f"Objective {objectives[iteration]:.3f}",
        color=ACCENT if diverges else INK,
    )
    for i, name in enumerate(("Patch", "Rebuilt")):
        draw_image(figure.panel(8.75, 0.4 + 2.05 * i, 1.15, 1.15, name), pictures[i])
    return figure


@themed
def atom_by_atom(
    image: Tensor,
    corner: tuple[int, int],
    window: Sequence[int],
    patch: Tensor,
    atoms: Tensor,
    fits: Sequence[Tensor],
    n: int,
    as_pixels: Callable[[Tensor], Tensor] = torch.clone,
) -> Figure:
    """A patch rebuilt from the first `n` of its chosen `atoms`. `fits[j]` holds the coefficients of the first `j`.

    `as_pixels` takes the image and its patches to [0, 1].
    """
    figure = Figure("A patch rebuilt from its atoms one at a time, with the error that is left.", 3.9)
    axes = figure.panel(0.1, 0.4, 2.5, 2.5, "Click to move the window")
    draw_image(axes, as_pixels(image))
    outline(axes, *corner, window[1], window[2])
    figure.clickable(axes, by_pixel)

    axes = figure.panel(
        2.9, 0.4, 7.0, 7.0 / max(8, len(atoms)), "Its atoms, as addressing ranked them, and their coefficients"
    )
    tiles = as_tiles(atoms, window)
    draw_grid(axes, torch.cat([tiles[:n], 0.8 + 0.2 * tiles[n:]]), max(8, len(atoms)))
    caption(axes, 0, [f"× {value:.2f}" for value in fits[n].tolist()])

    composed = fits[n] @ atoms[:n]
    before, after = as_pixels(torch.stack([patch, composed]).view(2, *window))
    pictures = before, after, as_tiles((before - after).view(1, -1), window, limit=1)[0]
    for i, (name, picture) in enumerate(zip(("Patch", "Composition", "Residual"), pictures, strict=True)):
        draw_image(figure.panel(2.9 + 1.35 * i, 2.1, 1.2, 1.2, name), picture)

    energy = patch.square().sum().clamp(min=1e-12)
    errors = [100 * float((patch - fit @ atoms[: len(fit)]).square().sum() / energy) for fit in fits]
    axes = figure.panel(
        7.7, 2.1, 2.2, 1.2, f"{errors[n]:.1f}% is left", xlabel="atoms used", ylabel="error (%)", ylim=(0, 105)
    )
    figure.numbers = {"atoms_used": range(len(errors)), "error_percent": errors}
    axes.plot(errors, ".-", color=INK)
    axes.plot(n, errors[n], "o", color=ACCENT, ms=8, clip_on=False)
    axes.set_xticks(range(0, len(errors), 2))
    return figure
