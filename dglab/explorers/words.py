"""Explorers of visual words and of patches."""

from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor

from dglab.data import shuffle_tiles
from dglab.experiments import predict
from dglab.plots import words as plot
from dglab.plots.theme import Figure
from dglab.views.base import image_slider
from dglab.views.inputs import MAX_ROWS, Images, Model, affordable, as_mapping, on_cpu, one_sample, samples_of

from .base import Explorer, menu, slider, stops
from .common import corner, window_controls

if TYPE_CHECKING:
    from dglab.bovw import BagOfVisualWords


def vocabulary(bag: "BagOfVisualWords", domains: Images) -> Explorer:
    """An image as visual words. The words' pictures come from the first domain."""
    from dglab.bovw import keypoints

    domains = as_mapping(domains)
    samples, first = samples_of(domains, 100), next(iter(domains.values()))
    pictures = bag.word_pictures(first.sample(affordable(300, first)).images)

    def draw(domain: str, image: int, word: int) -> Figure:
        chosen = samples[domain].images[image]
        return plot.vocabulary(chosen, keypoints(*chosen.shape[1:]), bag.words(chosen[None])[0], pictures, word)

    words = bag.words(next(iter(samples.values())).images[:1])[0]
    word = slider("word", int(words[len(words) // 2]), 0, len(pictures) - 1)
    return Explorer(draw, domain=menu("domain", samples), image=image_slider(samples), word=word)


def tile_shuffle(bag: "BagOfVisualWords", model: Model, domain: Images = None, n: int | None = None) -> Explorer:
    """Shuffle an image's tiles: what changes for the bag of words, and what for a CNN?"""
    network = on_cpu(model)
    sample = one_sample(domain, 80, network, n)

    def accuracies(images: Tensor) -> list[float]:
        answers = bag.predict(images), predict(network, images).argmax(dim=1)
        return [float((answer == sample.labels).float().mean()) for answer in answers]

    whole = accuracies(sample.images)

    def draw(tiles: int, shuffle: int, image: int) -> Figure:
        shuffled = shuffle_tiles(sample.images, tiles, shuffle)
        pair = torch.stack([sample.images[image], shuffled[image]])
        scores = dict(zip(("BoVW", "CNN"), zip(whole, accuracies(shuffled), strict=True), strict=True))
        return plot.tile_shuffle(pair, bag.histograms(pair), scores, len(sample))

    height, width = sample.images.shape[2:]
    fitting = [count for count in (1, 2, 4, 8) if height % count == width % count == 0]
    tiles = stops("tiles a side", fitting, max(fitting[:2]))
    return Explorer(draw, tiles=tiles, shuffle=slider("shuffle", 0, 0, 21), image=image_slider({sample.name: sample}))


def patch_similarity(domains: Images) -> Explorer:
    """Slide a window over an image of the first domain, and find its patch again in the first eight domains."""
    shown = dict(list(as_mapping(domains).items())[:MAX_ROWS])
    samples = samples_of(shown, 50)
    images = next(iter(samples.values())).floats()
    pools = {name: domain.sample(affordable(60, domain)).floats() for name, domain in shown.items()}

    def nearest(patch: Tensor, pool: Tensor) -> tuple[Tensor, Tensor]:
        """The best match in each image of `pool`, for the 7 images that match best."""
        size = patch.shape[1]
        patches = F.unfold(
            pool, size, stride=(1 + (size > 3)) * max(1, pool.shape[2] // 48)
        ).mT  # (image, position, dim)
        squared = (patches - patch.flatten()).square_().mean(dim=2)
        best, where = squared.min(dim=1)
        distances, chosen = best.topk(min(7, len(pool)), largest=False)
        return patches[chosen, where[chosen]].view(-1, *patch.shape), distances.sqrt()

    def draw(image: int, size: int, row: int, column: int) -> Figure:
        top, left = corner(row, size, images.shape[2]), corner(column, size, images.shape[3])
        patch = images[image, :, top : top + size, left : left + size]
        found = {name: nearest(patch, pool) for name, pool in pools.items()}
        return plot.similar_patches(images[image], (top, left), size, found)

    size = slider("window", 9, 3, min(27, *images.shape[2:]), 2)
    return Explorer(draw, image=image_slider(samples), size=size, **window_controls(samples))
