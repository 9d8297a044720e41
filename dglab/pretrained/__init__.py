"""Networks on pretrained backbones: the papers' large networks, a probe, and the bag of atoms."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
