"""Domains of labelled images: the bundled ones, the benchmarks, and ways to distort them."""

from .augment import AUGMENTATIONS, Augmentation, augment, pro_rand_conv, rand_conv
from .domain import Domain, Domains, to_float
from .load import load_domains
from .shifts import Shift, dark_background, shuffle_tiles

__all__ = [
    "AUGMENTATIONS",
    "Augmentation",
    "Domain",
    "Domains",
    "Shift",
    "augment",
    "dark_background",
    "load_domains",
    "pro_rand_conv",
    "rand_conv",
    "shuffle_tiles",
    "to_float",
]
