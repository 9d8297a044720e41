"""The course around the notebooks: exercise checks, diagrams, grading, the lesson builder and the set-up check."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
