"""Widgets for notebooks, each a thin shell around a plot. `explorer.figure` is its picture as a figure."""

from .atoms import atlas, composition
from .base import Explorer
from .coding import atom_by_atom, ista_stepper
from .drawing import draw_a_digit
from .groups import group_filters, mix_groups, weight_heatmap
from .live import LiveCurve
from .meta import gradient_sizes, look_ahead_surface, weights_over_training
from .shift import domain_gallery, shift_sliders
from .words import patch_similarity, tile_shuffle, vocabulary

__all__ = [
    "Explorer",
    "LiveCurve",
    "atlas",
    "atom_by_atom",
    "composition",
    "domain_gallery",
    "draw_a_digit",
    "gradient_sizes",
    "group_filters",
    "ista_stepper",
    "look_ahead_surface",
    "mix_groups",
    "patch_similarity",
    "shift_sliders",
    "tile_shuffle",
    "vocabulary",
    "weight_heatmap",
    "weights_over_training",
]
