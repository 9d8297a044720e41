"""The view of a stress test."""

from collections.abc import Mapping, Sequence

import torch

from dglab.data import Data, Domain
from dglab.experiments.stressing import STRENGTHS, StressTest, shift_names
from dglab.plots import stress as plot
from dglab.plots.theme import Figure

from .base import ALL, View, menu, slider
from .inputs import Model, by_name, on_cpu

N_SHOWN = 5  # images at each strength


def shift_curves(
    models: Model | Mapping[str, Model],
    data: Data | Domain | None = None,
    *,
    domain: str | None = None,
    shifts: str | Sequence[str] | None = None,
    n: int | None = None,
) -> View:
    """Show each model's accuracy against the strength of each shift, with the shifted images.

    The arguments are those of `dglab.stress`. Choose a shift in the menu, or click its panel, to see it alone.
    """
    names = shift_names(shifts)
    networks = {name: on_cpu(model) for name, model in by_name(models).items()}
    return curves_of(StressTest(networks, data, domain, n), names, STRENGTHS)


def curves_of(test: StressTest, shifts: Sequence[str], strengths: Sequence[float]) -> View:
    """Make the view for a test that is already set up."""
    n_images = min(len(test.sample), 4 * N_SHOWN)  # that can be shown
    images = {  # each is (strength, image, channel, height, width)
        shift: torch.stack([test.shifted(shift, strength).images[:n_images] for strength in strengths])
        for shift in shifts
    }

    def draw(shift: str, image: int) -> Figure:
        if shift == ALL:
            strips = {name: shifted[:, image] for name, shifted in images.items()}
            return plot.every_shift(test.table(shifts, strengths), strips, test.sample.name)
        shown = (image + torch.arange(min(N_SHOWN, n_images))) % n_images
        return plot.one_shift(test.table(shift, strengths), images[shift][:, shown], test.sample.name)

    options = [ALL, *shifts] if len(shifts) > 1 else shifts
    return View(draw, shift=menu("shift", options), image=slider("image", 0, 0, n_images - 1))
