"""Tensors in, matplotlib Figure out. The figures that explorers redraw are in this package's modules too."""

from . import diagrams
from .accuracies import accuracy_bars, score_card
from .atoms import atoms_and_compositions, dictionaries
from .concepts import spotlit
from .groups import embeddings, weight_heatmaps
from .images import as_tiles, image_rows
from .scores import curves, learning_curve, seed_spread
from .spread import target_spread
from .theme import Figure, domain_colour
from .words import patch_distances

__all__ = [
    "Figure",
    "accuracy_bars",
    "as_tiles",
    "atoms_and_compositions",
    "curves",
    "diagrams",
    "dictionaries",
    "domain_colour",
    "embeddings",
    "image_rows",
    "learning_curve",
    "patch_distances",
    "score_card",
    "seed_spread",
    "spotlit",
    "target_spread",
    "weight_heatmaps",
]
