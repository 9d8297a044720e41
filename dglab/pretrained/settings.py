"""The settings of a probe or a bag on a pretrained backbone, and how such a network is built."""

import warnings
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import torch
from torch import nn
from tqdm.auto import tqdm

from dglab._utils.errors import DglabError
from dglab._utils.settings import Count, Settings, Switch
from dglab.bomf import Addressing, BoMF
from dglab.data import Domain, to_float
from dglab.experiments import load_model
from dglab.models import register_network

from .bags import BagOfAtoms, BagOfWords, OneToken, OnFeatures, Pooling, Tuned
from .encoders import ClassifierEncoder, Encoder, open_encoder
from .feature_cache import BATCH, Frozen, size_limit
from .resolver import Origin, locate

PRETRAINING = (
    "Scores on a pretrained backbone owe most to its pretraining, on far more images, perhaps like the targets. "
    "They are no like-for-like win over a network that saw the sources alone, or ImageNet alone."
)


@register_network("pretrained")
@dataclass(frozen=True)
class PretrainedSettings(Settings):
    backbone: str = "facebook/dinov2-small"  # a Hugging Face or timm name, a model's folder, or a run's folder
    revision: str | None = None  # a commit on the hub, or a hash of local files. A run records the one that it found.
    weights: str | None = None  # a file, if `backbone` is timm's name for an architecture
    frozen: Switch = True
    layer: Count | None = None  # the layer whose output is read, counted from 1; by default the last
    resolution: Count | None = None  # pixels that the backbone sees; by default its own size, or the images' if larger
    pooling: Pooling = "class_token"
    n_atoms: Count = 512  # or words
    n_active: Count = 8
    addressing: Addressing = "omp"
    kind: Literal["pretrained"] = "pretrained"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_active > self.n_atoms:
            raise DglabError(f"n_active must be at most n_atoms = {self.n_atoms}, got {self.n_active}.")
        if (self.resolution or 0) > 518:
            raise DglabError(f"resolution must be at most 518 pixels, got {self.resolution}.")

    def pinned(self) -> "PretrainedSettings":
        """Return a copy with the backbone's full name and revision, so that a run always means the same model."""
        origin = locate(self.backbone, self.revision, self.weights)
        return replace(self, backbone=origin.name, revision=origin.revision, weights=origin.weights)

    def build(self, n_classes: int, n_domains: int = 1, pretrained: bool = False) -> OnFeatures:
        origin = locate(self.backbone, self.revision, self.weights)
        encoder, summary_width, width = _encoder_and_widths(origin, self.layer, self.resolution)
        backbone: nn.Module
        if self.frozen:
            identity = origin.revision + (origin.name if origin.weights else "")
            backbone = Frozen(encoder, identity, self.layer, self.resolution)
        else:
            backbone = Tuned(deepcopy(encoder).cpu(), self.layer, self.resolution)

        if self.pooling == "words":
            return OnFeatures(backbone, BagOfWords(width, self.n_atoms), self.n_atoms, n_classes)
        if self.pooling == "atoms":  # a window of one token, with all its features
            bomf = BoMF((width, 1, 1), (1, 1, 1), self.n_atoms, self.n_active, self.addressing)
            return OnFeatures(backbone, BagOfAtoms(bomf), self.n_atoms, n_classes)
        mean = self.pooling == "mean_token"
        return OnFeatures(backbone, OneToken(mean), width if mean else summary_width, n_classes)

    def cache_features(self, model: nn.Module, domains: Sequence[Domain], progress: bool) -> None:
        compute_features(model, domains, progress)


@lru_cache(maxsize=2)
@torch.no_grad()
def _encoder_and_widths(origin: Origin, layer: int | None, resolution: int | None) -> tuple[Encoder, int, int]:
    """Return the encoder, and the widths of its summary and its tokens. Leave torch's generator as it was."""
    with torch.random.fork_rng(devices=[]):
        encoder = _encoder_of_run(origin.name) if origin.is_run else open_encoder(origin)
        blank_image = torch.zeros(1, 3, 8, 8, device=encoder.mean.device)
        summary, tokens = encoder(blank_image, layer, resolution)
    return encoder, summary.shape[1], tokens.shape[1]


def _encoder_of_run(name: str) -> Encoder:
    model: Any = load_model(name)
    if isinstance(model, OnFeatures):
        return model.backbone.encoder()  # type: ignore[operator]
    return ClassifierEncoder(model).eval()


def compute_features(model: nn.Module, domains: Sequence[Domain], progress: bool = True) -> None:
    """Fill the cache with the features of these images, if `model` has a frozen backbone."""
    if not isinstance(model, OnFeatures) or not isinstance(model.backbone, Frozen):
        return
    uncached = [model.backbone.lacks(domain.images) for domain in domains]
    n_uncached = sum(map(len, uncached))
    n_images = sum(map(len, domains))
    device = model.classifier.weight.device
    backbone = deepcopy(model.backbone).eval()
    with tqdm(desc="Features", total=n_uncached, unit="image", disable=not (progress and n_uncached)) as bar:
        for domain, numbers in zip(domains, uncached, strict=True):
            if not numbers:
                continue
            for chosen in torch.tensor(numbers).split(BATCH):
                summary, tokens = backbone(to_float(domain.images[chosen].to(device)))
                needed = 2 * (summary[0].numel() + tokens[0].numel()) * n_images  # a float16 takes 2 bytes
                limit = size_limit()
                if needed > limit:
                    warnings.warn(
                        f"The features take {needed / 1e9:.3g} GB, and the cache holds {limit / 1e9:.3g}. So they are "
                        "computed anew at each step, which is slow. Raise DGLAB_FEATURES_GB.",
                        stacklevel=3,
                    )
                    return
                bar.update(len(chosen))
