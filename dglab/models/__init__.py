"""The networks that are trained from scratch, with and without BoMF or filter groups."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
