"""The theme of every figure, and the plots that lessons and users call. A plot takes tensors and returns a figure."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
