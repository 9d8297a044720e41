"""Explorers, which are widgets for notebooks. `view.py` says how to write one, and docs/exploring.md lists them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
