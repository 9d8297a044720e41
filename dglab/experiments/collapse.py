"""Notice a network that has collapsed: channels that never fire, and atoms that are never chosen."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn

from dglab.bomf import BoMF
from dglab.data import Domain

from .evaluation import predict_logits

N_IMAGES = 1000  # to look at. With few, a channel that rarely fires would pass for dead.
# A layer with a larger share dead is warned of. Under RandConv, half of the atoms serve colours that no source has.
HIGH = {"channels": 0.5, "atoms": 0.75}


class CollapseWarning(UserWarning):
    """Much of a layer is dead, so the network is far smaller than it looks."""


def dead_shares(model: nn.Module, images: Tensor) -> dict[str, dict[str, float]]:
    """`{"channels": {layer: share}, "atoms": {layer: share}}`, for each `nn.ReLU` and each BoMF of `model`.

    A channel (or a unit of a dense layer) is dead if it is zero everywhere on all `images`. An atom is dead if no
    patch of them chooses it.
    """
    alive: dict[tuple[str, str], Tensor] = {}

    def look(name: str, module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(module, BoMF):
            key, seen = ("atoms", name), module.count_uses(inputs[0]) > 0
        else:
            key, seen = ("channels", name), (output > 0).transpose(0, 1).flatten(1).any(dim=1)
        batch.setdefault(key, []).append(seen)  # a residual block calls one ReLU several times

    with ExitStack() as hooks:
        for name, module in model.named_modules():
            if isinstance(module, nn.ReLU | BoMF):
                hooks.enter_context(module.register_forward_hook(partial(look, name)))
        for part in images.split(64):
            batch: dict[tuple[str, str], list[Tensor]] = {}
            predict_logits(model, part)
            alive = {key: torch.cat(seen) | alive.get(key, False) for key, seen in batch.items()}
    shares: dict[str, dict[str, float]] = {"channels": {}, "atoms": {}}
    for (kind, name), seen in alive.items():
        shares[kind][name] = round(1 - seen.float().mean().item(), 4)
    return shares


def dead_on_sources(model: nn.Module, sources: Sequence[Domain]) -> dict[str, dict[str, float]]:
    """`dead_shares` on the sources' validation images, and on training images too where those are few."""
    each, images = -(-N_IMAGES // len(sources)), []
    for domain in sources:
        images += [
            domain.validation.sample(each).images,
            domain.train.sample(max(0, each - domain.n_validation)).images,
        ]
    return dead_shares(model, torch.cat(images))


def describe_collapse(dead: Mapping[str, Mapping[str, float]]) -> str:
    """What is wrong, if any share is high, and otherwise nothing."""
    high = [
        f"{share:.0%} of the {kind} of {name}"
        for kind, shares in dead.items()
        for name, share in shares.items()
        if share > HIGH[kind]
    ]
    if not high:
        return ""
    return (
        f"The network has partly collapsed. Never used on the sources: {', '.join(high)}. "
        "A comparison with it is not sound. Try a lower learning_rate, a warmup, or for atoms a higher usage_bias."
    )
