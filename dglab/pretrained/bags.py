"""A linear classifier on a pretrained network's features: a probe, or a bag of atoms.

    bag[a] = sqrt(mean over an image's tokens of max(code[a], 0)), scaled to a fixed length
    logit[c] = bias[c] + sum_a weight[c, a] * bag[a]

So an answer is a sum of votes, one from each atom, and each vote comes from known places in the image.
"""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dglab.bomf import BoMF
from dglab.methods import Classifier

from .encoders import Encoder, Features

Pooling = Literal["class_token", "mean_token", "atoms", "words"]


class Tuned(nn.Module):
    """An encoder that is trained with the rest. `feature_cache.Frozen` is the other kind."""

    def __init__(self, encoder: Encoder, layer: int | None, resolution: int | None) -> None:
        super().__init__()
        self.body, self.layer, self.resolution = encoder, layer, resolution

    def encoder(self) -> Encoder:
        return self.body

    def forward(self, images: Tensor) -> Features:
        return self.body(images, self.layer, self.resolution)


class OnFeatures(Classifier):
    """`backbone`, then `pool`, which gives each image one vector, then a linear classifier."""

    def __init__(self, backbone: nn.Module, pool: nn.Module, width: int, n_classes: int) -> None:
        super().__init__()
        self.backbone, self.pool, self.classifier = backbone, pool, nn.Linear(width, n_classes)
        nn.init.zeros_(self.classifier.weight)  # an atom that never fires then never votes

    def embed(self, images: Tensor) -> Tensor:
        return self.pool(self.backbone(images))

    def forward(self, images: Tensor) -> Tensor:
        return self.classifier(self.embed(images))


class OneToken(nn.Module):
    """The class token, or the mean of the others, standardised."""

    def __init__(self, mean: bool) -> None:
        super().__init__()
        self.mean = mean

    def forward(self, features: Features) -> Tensor:
        token = features.tokens.mean(dim=(2, 3)) if self.mean else features.summary
        return F.layer_norm(token, token.shape[1:])


class Bag(nn.Module):
    """What the two bags share. A subclass says how a token is coded."""

    centre: Tensor  # the mean of the tokens that training has seen
    n_batches: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width, 1, 1))
        self.register_buffer("n_batches", torch.tensor(0))

    def forward(self, features: Features) -> Tensor:
        return pooled(self.codes(features.tokens))

    def codes(self, tokens: Tensor) -> Tensor:
        """How strongly each token shows each atom: (image, position, atom), never negative."""
        if self.training:
            self.n_batches += 1
            self.centre += (tokens.detach().mean(dim=(0, 2, 3))[:, None, None] - self.centre) / self.n_batches
        return self.code(tokens - self.centre)

    def code(self, centred: Tensor) -> Tensor:
        raise NotImplementedError


class BagOfAtoms(Bag):
    """Atoms learn from the reconstruction error alone, so the labels have no say in what they are."""

    def __init__(self, bomf: BoMF) -> None:
        super().__init__(bomf.settings.window[0])
        self.bomf = bomf
        self.register_buffer("lean", torch.zeros(len(bomf.atoms)))

    @property
    def mean_code(self) -> Tensor:
        """Return a fading sum of each atom's codes. Stored weights call it "lean"."""
        return self.get_buffer("lean")

    def code(self, centred: Tensor) -> Tensor:
        codes = self.bomf(centred, as_codes=True)
        if self.training:
            self.mean_code.lerp_(codes.detach().sum(dim=(0, 1)).to(self.mean_code), 0.05)
        # An atom and its negative rebuild the same tokens. Count the side on which it is mostly used.
        return (codes * torch.where(self.mean_code < 0, -1.0, 1.0)).relu_()


class BagOfWords(Bag):
    """The control from Bag of Visual Words: each token counts once, for its nearest word.

    Words are learned by mini-batch k-means (Sculley, WWW 2010), and start as tokens of the first batch.
    """

    words: Tensor
    counts: Tensor

    def __init__(self, width: int, n_words: int) -> None:
        super().__init__(width)
        self.register_buffer("words", torch.zeros(n_words, width))
        self.register_buffer("counts", torch.zeros(n_words, 1))

    @torch.no_grad()
    def code(self, centred: Tensor) -> Tensor:
        tokens = centred.flatten(2).mT.flatten(0, 1).to(self.words)
        if self.training and self.n_batches == 1:
            self.words.copy_(tokens[torch.randperm(max(len(tokens), len(self.words)))[: len(self.words)] % len(tokens)])
        nearest = (2 * tokens @ self.words.T - self.words.square().sum(dim=1)).argmax(dim=1)
        if self.training:  # each word is the mean of all the tokens that it has been nearest to
            self.counts += nearest.bincount(minlength=len(self.words))[:, None]
            self.words.index_add_(0, nearest, (tokens - self.words[nearest]) / self.counts[nearest])
        codes = tokens.new_zeros(len(tokens), len(self.words)).scatter_(1, nearest[:, None], 1.0)
        return codes.unflatten(0, (len(centred), -1))


def pooled(codes: Tensor) -> Tensor:
    """From (image, position, atom) to bags whose entries have a mean square of 1.

    The square root keeps a large background from drowning a small part.
    """
    means = codes.mean(dim=1)
    roots = means.clamp(min=1e-12).sqrt() * (means > 0)  # the slope of a root is infinite at zero
    return F.normalize(roots, dim=1) * codes.shape[2] ** 0.5
