"""MixStyle (Zhou et al., ICLR 2021): give each feature map a style between its own and another image's.

A map's style is each channel's mean m and deviation s. With another image's m' and s', and l from Beta(a, a):

    mixed = (l s + (1 - l) s') * (x - m) / s + (l m + (1 - l) m')
"""

from contextlib import ExitStack
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from dglab._utils.errors import DglabError
from dglab._utils.settings import Names
from dglab.dsfg import FConv

from .base import register_method
from .batches import Batch
from .classifier import Classifier, modules_named
from .erm import ERM


@register_method("mixstyle")
class MixStyle(ERM):
    """ERM in which some layers mix the styles of their feature maps during training."""

    mix_after: Names = ()  # the modules whose outputs are mixed; by default, the first convolution
    mix_chance: Annotated[float, Field(ge=0, le=1)] = 0.5  # for each of those modules, at each step
    mix_alpha: Annotated[float, Field(gt=0)] = 0.1  # the a of Beta(a, a)

    def setup(self, model: Classifier, n_sources: int) -> None:
        convolutions = [module for module in model.modules() if isinstance(module, nn.Conv2d | FConv)]
        self.places = modules_named(model, self.mix_after) or convolutions[:1]
        if not self.places:
            raise DglabError("mixstyle needs a network with feature maps, and this one has no convolution.")

    def loss(self, model: Classifier, batches: list[Batch], progress: float) -> Tensor | dict[str, Tensor]:
        with ExitStack() as hooks:
            for module in self.places:
                if torch.rand((), generator=self.rng) < self.mix_chance:
                    hooks.enter_context(module.register_forward_hook(lambda _, inputs, output: self.mix(output)))
            return super().loss(model, batches, progress)

    def mix(self, maps: Tensor) -> Tensor:
        """Mix each map's style with the style of a random map of the batch."""
        shares = torch.distributions.Beta(self.mix_alpha, self.mix_alpha).sample((len(maps), 1, 1, 1))
        partners = torch.randperm(len(maps), generator=self.rng)
        return mix_styles(maps, partners, shares.to(maps))


def mix_styles(maps: Tensor, partners: Tensor, shares: Tensor) -> Tensor:
    """Keep `shares[i]` of map `i`'s style, and take the rest from map `partners[i]`. Styles pass on no gradient."""
    variance, mean = torch.var_mean(maps.detach(), dim=(2, 3), correction=0, keepdim=True)
    deviation = (variance + 1e-6).sqrt()
    mixed_deviation = deviation[partners].lerp(deviation, shares)
    mixed_mean = mean[partners].lerp(mean, shares)
    return mixed_deviation * (maps - mean) / deviation + mixed_mean
