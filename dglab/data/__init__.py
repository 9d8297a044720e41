"""Domains of labelled images: the bundled ones, the benchmarks, your own, and ways to distort them."""

from .auditing import Audit, audit
from .augment import AUGMENTATIONS, Augmentation, augment, register_augmentation
from .benchmarks.made_digits import digits_in_conflict
from .domain import Domain, Domains, to_float
from .load import Data, DataWarning, domain_names, load_domains
from .transforms.named_shifts import SHIFTS
from .transforms.randconv import pro_rand_conv, rand_conv
from .transforms.shifts import Shift, dark_background, shuffle_tiles

__all__ = [
    "AUGMENTATIONS",
    "SHIFTS",
    "Audit",
    "Augmentation",
    "Data",
    "DataWarning",
    "Domain",
    "Domains",
    "Shift",
    "audit",
    "augment",
    "dark_background",
    "digits_in_conflict",
    "domain_names",
    "load_domains",
    "pro_rand_conv",
    "rand_conv",
    "register_augmentation",
    "shuffle_tiles",
    "to_float",
]
