"""Explorers of visual words and of patches."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor

from dglab.data import Domain, shuffle_tiles
from dglab.experiments import predict
from dglab.plots import words as plot
from dglab.plots.theme import Figure

from .base import Explorer, menu, slider, stops
from .common import Model, corner, image_slider, on_cpu, samples_of, window_controls

if TYPE_CHECKING:
    from dglab.bovw import BagOfVisualWords


def vocabulary(bag: "BagOfVisualWords", domains: Mapping[str, Domain]) -> Explorer:
    """An image as visual words. The words' pictures come from the first domain."""
    from dglab.bovw import keypoints

    samples = samples_of(domains, 100)
    pictures = bag.word_pictures(next(iter(domains.values())).first(300).images)

    def draw(domain: str, image: int, word: int) -> Figure:
        chosen = samples[domain].images[image]
        return plot.vocabulary(chosen, keypoints(*chosen.shape[1:]), bag.words(chosen[None])[0], pictures, word)

    words = bag.words(next(iter(samples.values())).images[:1])[0]
    word = slider("word", int(words[len(words) // 2]), 0, len(pictures) - 1)
    return Explorer(draw, domain=menu("domain", samples), image=image_slider(samples), word=word)


def tile_shuffle(bag: "BagOfVisualWords", model: Model, domain: Domain, n: int = 80) -> Explorer:
    """Shuffle an image's tiles: what changes for the bag of words, and what for a CNN?"""
    network, samples = on_cpu(model), samples_of({domain.name: domain}, n)
    sample = samples[domain.name]

    def accuracies(images: Tensor) -> list[float]:
        answers = bag.predict(images), predict(network, images).argmax(dim=1)
        return [float((answer == sample.labels).float().mean()) for answer in answers]

    whole = accuracies(sample.images)

    def draw(tiles: int, shuffle: int, image: int) -> Figure:
        shuffled = shuffle_tiles(sample.images, tiles, shuffle)
        pair = torch.stack([sample.images[image], shuffled[image]])
        scores = dict(zip(("BoVW", "CNN"), zip(whole, accuracies(shuffled), strict=True), strict=True))
        return plot.tile_shuffle(pair, bag.histograms(pair), scores, len(sample))

    tiles = stops("tiles a side", [1, 2, 4, 8], 2)
    return Explorer(draw, tiles=tiles, shuffle=slider("shuffle", 0, 0, 20), image=image_slider(samples))


def patch_similarity(domains: Mapping[str, Domain]) -> Explorer:
    """Slide a window over an image of the first domain, and find its patch again in every domain."""
    samples = samples_of(domains, 50)
    images = next(iter(samples.values())).floats()
    pools = {name: domain.first(60).floats() for name, domain in domains.items()}
    picker, position = window_controls(samples)

    def nearest(patch: Tensor, pool: Tensor) -> tuple[Tensor, Tensor]:
        """The best match in each image of `pool`, for the 7 images that match best."""
        size = patch.shape[1]
        patches = F.unfold(pool, size, stride=1 + (size > 3)).mT  # (image, position, dim)
        squared = (patches - patch.flatten()).square_().mean(dim=2)
        best, where = squared.min(dim=1)
        distances, chosen = best.topk(min(7, len(pool)), largest=False)
        return patches[chosen, where[chosen]].view(-1, *patch.shape), distances.sqrt()

    def draw(image: int, size: int, row: int, column: int) -> Figure:
        picker.show(images[image])
        top, left = corner(row, size, images.shape[2]), corner(column, size, images.shape[3])
        patch = images[image, :, top : top + size, left : left + size]
        found = {name: nearest(patch, pool) for name, pool in pools.items()}
        return plot.similar_patches(images[image], (top, left), size, found)

    size = slider("window", 9, 3, min(27, *images.shape[2:]), 2)
    return Explorer(draw, picker, image=image_slider(samples), size=size, **position)
