"""Domains of labelled images: the bundled ones, the benchmarks, your own, and ways to distort them."""

import lazy_loader

from .augment import augment as augment  # now, or else the module of that name could take the function's place

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
