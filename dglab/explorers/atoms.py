"""Explorers of learned atoms."""

from collections.abc import Mapping
from functools import lru_cache

import torch
from torch import Tensor

from dglab.bomf import Windows
from dglab.data import Domain
from dglab.errors import DglabError
from dglab.experiments import Run
from dglab.models import bomf_layers, input_of
from dglab.plots import atoms as plot
from dglab.plots.theme import Figure

from .base import Explorer, menu, slider, stops
from .common import Model, first_bomf, on_cpu, samples_of

N_PATCHES = 30_000  # on which the atlas counts uses and looks for matches


def atlas(run: Run, domain: Domain) -> Explorer:
    """A run's atoms through training, with their usage and their nearest patches in `domain`'s test images.

    A later layer's patches always come from the trained network, whatever the step.
    """
    model = on_cpu(run)
    if not (layers := bomf_layers(model)):
        raise DglabError(f"{run} has no BoMF layer, so it has no atoms to show.")
    images = samples_of({domain.name: domain}, 180)[domain.name].floats()
    frames, patches = [], []
    for number, layer in enumerate(layers, start=1):
        frames.append(run.snapshots(f"atoms{number}") or {run.best_step or 0: layer.atoms.detach()})
        shape = input_of(layer, model, images[:1]).shape[1:]
        windows = Windows(shape, layer.settings.window, layer.settings.stride)
        patches.append(windows.unfold(input_of(layer, model, images[: max(1, N_PATCHES // len(windows.origins))])))

    lengths = [p.norm(dim=1).clamp(min=float(p.norm(dim=1).mean())) for p in patches]  # faint patches don't win

    @lru_cache(maxsize=64)
    def uses(index: int, step: int) -> Tensor:
        layer = layers[index].variant(frames[index][step])
        return layer.count_uses(patches[index].view(-1, *layer.settings.window))

    def draw(layer: int, step: int, atom: int) -> Figure:
        index, atoms = layer - 1, frames[layer - 1][step]
        atom = min(atom, len(atoms) - 1)
        nearest = patches[index][((patches[index] @ atoms[atom]).abs() / lengths[index]).topk(8).indices]
        title = f"Layer {layer}'s {len(atoms)} atoms at step {step}"
        return plot.atlas(atoms, layers[index].settings.window, uses(index, step), atom, nearest, title)

    which, atom = menu("layer", range(1, len(layers) + 1)), slider("atom", 0, 0, layers[0].settings.n_atoms - 1)
    which.observe(lambda change: atom.set_trait("max", layers[change.new - 1].settings.n_atoms - 1), "value")
    return Explorer(draw, layer=which, step=stops("training step", list(frames[0])), atom=atom)


def composition(model: Model, domains: Mapping[str, Domain]) -> Explorer:
    """What the first BoMF layer keeps of each domain's images, and what it throws away."""
    layer = first_bomf(model)
    images = {name: sample.floats() for name, sample in samples_of(domains, 28).items()}

    def draw(domain: str, page: int, n_active: int, addressing: str) -> Figure:
        variant = layer.variant(n_active=n_active, addressing=addressing)
        composed = {name: variant(batch) for name, batch in images.items()}
        lost = {name: float((x - composed[name]).square().sum() / x.square().sum()) for name, x in images.items()}
        shown = (torch.arange(7) + 7 * page) % len(images[domain])
        return plot.composition(images[domain][shown], composed[domain][shown], domain, lost)

    return Explorer(
        draw,
        domain=menu("domain", images, "blended" if "blended" in images else None),
        page=slider("page", 0, 0, 3),
        n_active=slider("atoms per patch", layer.settings.n_active, 1, min(16, layer.settings.n_atoms)),
        addressing=menu("addressing", ["ista", "omp", "none"], layer.settings.addressing),
    )
