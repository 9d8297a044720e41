"""Domains of labelled images: the bundled ones, the benchmarks, your own, and ways to distort them."""

import lazy_loader

# Import the function now. Otherwise the module of the same name could take its place.
from .augment import augment as augment

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
