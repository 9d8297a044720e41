"""A linear classifier on a pretrained network's features: a probe, or a bag of atoms.

    bag[a] = sqrt(mean over an image's tokens of max(code[a], 0)), scaled to a fixed length
    logit[c] = bias[c] + sum_a weight[c, a] * bag[a]

So a logit is a sum of votes, one from each atom, and each vote comes from known places in the image. If the
class token stands beside the bag, it adds one more vote, for the image as a whole.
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
    """An encoder that is trained with the rest of the network. `feature_cache.Frozen` is one that is not."""

    def __init__(self, encoder: Encoder, layer: int | None, resolution: int | None) -> None:
        super().__init__()
        self.body = encoder
        self.layer = layer
        self.resolution = resolution

    def encoder(self) -> Encoder:
        return self.body

    def forward(self, images: Tensor) -> Features:
        return self.body(images, self.layer, self.resolution)


class OnFeatures(Classifier):
    """A network in three parts: `backbone`, then `pool`, which gives each image one vector, then a linear layer.

    With `with_class_token`, the linear layer gets the backbone's summary too, after that vector. `width` counts both.
    """

    def __init__(
        self, backbone: nn.Module, pool: nn.Module, width: int, n_classes: int, with_class_token: bool = False
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.pool = pool
        self.with_class_token = with_class_token
        self.classifier = nn.Linear(width, n_classes)
        nn.init.zeros_(self.classifier.weight)  # so that an atom that never fires keeps a weight of zero

    def embed(self, images: Tensor) -> Tensor:
        features = self.backbone(images)
        if not self.with_class_token:
            return self.pool(features)
        return torch.cat([self.pool(features), standardised(features.summary)], dim=1)

    def forward(self, images: Tensor) -> Tensor:
        return self.classifier(self.embed(images))


class OneToken(nn.Module):
    """A probe's pooling: the class token, or the mean of the other tokens, standardised."""

    def __init__(self, mean: bool) -> None:
        super().__init__()
        self.mean = mean

    def forward(self, features: Features) -> Tensor:
        token = features.tokens.mean(dim=(2, 3)) if self.mean else features.summary
        return standardised(token)


class Bag(nn.Module):
    """The base class of the bag of atoms and the bag of words. A subclass says how a token is coded."""

    centre: Tensor  # the mean of the tokens that training has seen
    n_batches: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width, 1, 1))
        self.register_buffer("n_batches", torch.tensor(0))

    def forward(self, features: Features) -> Tensor:
        return pooled(self.codes(features.tokens))

    def codes(self, tokens: Tensor) -> Tensor:
        """Return how strongly each token shows each atom, as (image, position, atom). No entry is negative."""
        if self.training:  # keep a running mean of the tokens
            self.n_batches += 1
            batch_mean = tokens.detach().mean(dim=(0, 2, 3))[:, None, None]
            self.centre += (batch_mean - self.centre) / self.n_batches
        return self.code(tokens - self.centre)

    def code(self, centred: Tensor) -> Tensor:
        raise NotImplementedError


class BagOfAtoms(Bag):
    """A bag of BoMF's codes. Atoms learn from the reconstruction error alone, so the labels don't change them."""

    def __init__(self, bomf: BoMF) -> None:
        super().__init__(bomf.settings.window[0])
        self.bomf = bomf
        self.register_buffer("lean", torch.zeros(len(bomf.atoms)))

    @property
    def mean_code(self) -> Tensor:
        """Return a moving average of each atom's summed codes. Stored weights call this buffer "lean"."""
        return self.get_buffer("lean")

    def code(self, centred: Tensor) -> Tensor:
        codes = self.bomf(centred, as_codes=True)
        if self.training:
            batch_sum = codes.detach().sum(dim=(0, 1)).to(self.mean_code)
            self.mean_code.lerp_(batch_sum, 0.05)
        # An atom and its negative rebuild the same tokens. Count only the codes that have the atom's usual sign.
        usual_sign = torch.where(self.mean_code < 0, -1.0, 1.0)
        return (codes * usual_sign).relu_()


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
        tokens = centred.flatten(2).mT.flatten(0, 1).to(self.words)  # (token, feature)
        n_tokens = tokens.shape[0]  # `len` would fix the number of images in an exported model
        n_words = len(self.words)
        if self.training and self.n_batches == 1:  # tokens repeat if there are fewer of them than words
            chosen = torch.randperm(max(n_tokens, n_words))[:n_words] % n_tokens
            self.words.copy_(tokens[chosen])

        # |token - word|^2 = |token|^2 - closeness, so the nearest word has the largest closeness.
        closeness = 2 * tokens @ self.words.T - self.words.square().sum(dim=1)
        nearest = closeness.argmax(dim=1)
        if self.training:  # each word is the mean of all the tokens that it has been nearest to
            self.counts += nearest.bincount(minlength=n_words)[:, None]
            moves = (tokens - self.words[nearest]) / self.counts[nearest]
            self.words.index_add_(0, nearest, moves)

        codes = tokens.new_zeros(n_tokens, n_words)
        codes.scatter_(1, nearest[:, None], 1.0)
        return codes.unflatten(0, (centred.shape[0], -1))


def standardised(tokens: Tensor) -> Tensor:
    """Shift and scale each token (image, feature), so that its entries have a mean of 0 and a mean square of 1."""
    return F.layer_norm(tokens, tokens.shape[1:])


def pooled(codes: Tensor) -> Tensor:
    """Pool codes (image, position, atom) into bags (image, atom), whose entries have a mean square of 1.

    The square root keeps a large background from outweighing a small part.
    """
    means = codes.mean(dim=1)
    roots = means.clamp(min=1e-12).sqrt() * (means > 0)  # the slope of a root is infinite at zero
    return F.normalize(roots, dim=1) * codes.shape[2] ** 0.5
