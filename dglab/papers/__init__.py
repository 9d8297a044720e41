"""The studies that dglab has run, their shipped records, and the figures that the papers published.

A paper's study has two scales. "paper" follows its protocol as far as it is stated, and needs a GPU. "reduced" is
what two CPU cores can finish. docs/studies.md lists the differences.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
