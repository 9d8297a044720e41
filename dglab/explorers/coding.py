"""Explorers of addressing and composition."""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import torch
import torch.nn.functional as F
from torch import Tensor

from dglab.bomf import textbook_ista, top_eigenvalue
from dglab.bomf.dictionary import ridge_solve
from dglab.errors import DglabError
from dglab.models import as_pixels, input_of
from dglab.plots import coding as plot
from dglab.plots.images import upright
from dglab.plots.theme import Figure
from dglab.views.base import image_slider
from dglab.views.inputs import Images, Model, first_bomf, floats_at, on_cpu, samples_of

from .base import Explorer, menu, slider
from .common import corner, window_controls

N_ITERATIONS = 100


def ista_stepper(model: Model, patch: Tensor, ista: Callable[..., Tensor] | None = None) -> Explorer:
    """Step through ISTA on a problem with two atoms, and on `patch` (dim,) with the model's first atoms.

    The patch is as that layer receives it, and so centred if the model centres its pixels. Your own
    `ista(patches, atoms, penalty, c, n_iterations)` may take the library's place.
    """
    network = on_cpu(model)
    layer = first_bomf(network)
    if patch.numel() != layer.atoms.shape[1]:
        raise DglabError(f"The patch must fill the model's window {layer.settings.window}, got {tuple(patch.shape)}.")
    atoms, length = layer.atoms.detach(), patch.norm()
    unit, top = F.normalize(patch.cpu().reshape(1, -1)), float(top_eigenvalue(atoms))
    toy_patch = torch.tensor([1.0, 0.3])

    def iterates(patches: Tensor, atoms: Tensor, penalty: float, c: float, n: int) -> Tensor:
        """(1 + n, atom). A learner's ISTA returns only its last code, so it starts again for each."""
        if ista is None:
            return textbook_ista(patches, atoms, penalty, c, n)[:, 0]
        return torch.cat([torch.zeros(1, len(atoms)), *(ista(patches, atoms, penalty, c, k + 1) for k in range(n))])

    @lru_cache(maxsize=64)
    def real_problem(penalty: float, c: float) -> Tensor:
        return iterates(unit, atoms, penalty, c * top, N_ITERATIONS)

    @lru_cache(maxsize=8)
    def toy_problem(angle: int, penalty: float) -> tuple[Tensor, float, Tensor]:
        cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
        toy_atoms = torch.tensor([[1.0, 0.0], [cos, sin]])
        return toy_atoms, 1 + cos, textbook_ista(toy_patch[None], toy_atoms, penalty, 1 + cos, 300)[-1, 0]

    def draw(iteration: int, penalty: float, c: float, angle: int) -> Figure:
        toy_atoms, toy_top, solution = toy_problem(angle, penalty)
        path = iterates(toy_patch[None], toy_atoms, penalty, c * toy_top, iteration)
        codes = real_problem(penalty, c)
        objectives = 0.5 * (unit - codes @ atoms).square().sum(dim=1) + penalty * codes.abs().sum(dim=1)
        pictures = length * torch.stack([unit[0], codes[iteration] @ atoms]).view(2, *layer.settings.window)
        toy = toy_atoms, toy_patch, path, solution
        return plot.ista_progress(
            toy, codes[iteration], objectives, iteration, as_pixels(pictures.nan_to_num(), network)
        )

    return Explorer(
        draw,
        iteration=slider("iteration", 10, 0, N_ITERATIONS),
        penalty=slider("penalty λ", 0.2, 0, 1, 0.02),
        c=slider("c / L", 1, 0.3, 4, 0.05),
        angle=slider("atoms' angle", 50, 20, 90, 5),
    )


def atom_by_atom(model: Model, domains: Images = None) -> Explorer:
    """Rebuild one patch, adding its atoms one at a time and refitting by least squares."""
    network = on_cpu(model)
    layer, samples = first_bomf(network), samples_of(domains, 50, network)
    window, n_slots = layer.settings.window, min(8, layer.settings.n_atoms)
    atoms = upright(layer.atoms.detach())
    layers = {name: layer.variant(atoms, addressing=name, n_active=n_slots) for name in ("ista", "omp")}

    def draw(domain: str, image: int, addressing: str, n: int, row: int, column: int) -> Figure:
        picture = input_of(layer, network, floats_at(samples[domain], image))[0]
        top, left = corner(row, window[1], picture.shape[1]), corner(column, window[2], picture.shape[2])
        steps = layers[addressing].steps(picture[None, :, top : top + window[1], left : left + window[2]])
        patch, chosen = steps.patches[0], F.pad(atoms, (0, 0, 0, 1))[steps.support[0]]
        fits = [ridge_solve(chosen[:j] @ chosen[:j].T, chosen[:j] @ patch) for j in range(n_slots + 1)]
        return plot.atom_by_atom(
            picture, (top, left), window, patch, chosen, fits, n, partial(as_pixels, model=network)
        )

    return Explorer(
        draw,
        domain=menu("domain", samples),
        image=image_slider(samples),
        addressing=menu("addressing", layers),
        n=slider("atoms used", min(4, n_slots), 0, n_slots),
        **window_controls(samples),
    )
