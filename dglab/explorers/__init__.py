"""Widgets for notebooks. `view.py` says how one is made, and docs/exploring.md lists them all."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
