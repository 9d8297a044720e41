"""Widgets for notebooks, each a thin shell around a plot. See docs/exploring.md."""

from .base import Explorer
from .coding import atom_by_atom, ista_stepper
from .concepts import concept_atlas
from .conflict import conflict_dial
from .drawing import draw_a_digit
from .live import LiveCurve
from .meta import gradient_sizes, look_ahead_surface, weights_over_training
from .of_views import (
    atlas,
    atom_usage,
    audit_view,
    composition,
    embedding,
    error_browser,
    group_filters,
    mix_groups,
    residual_maps,
    shift_curves,
    side_by_side,
    weight_heatmap,
)
from .replication import published_and_measured, selection
from .shift import domain_gallery, shift_sliders
from .shortcuts import shortcut_strength
from .words import patch_similarity, tile_shuffle, vocabulary

__all__ = [
    "Explorer",
    "LiveCurve",
    "atlas",
    "atom_by_atom",
    "atom_usage",
    "audit_view",
    "composition",
    "concept_atlas",
    "conflict_dial",
    "domain_gallery",
    "draw_a_digit",
    "embedding",
    "error_browser",
    "gradient_sizes",
    "group_filters",
    "ista_stepper",
    "look_ahead_surface",
    "mix_groups",
    "patch_similarity",
    "published_and_measured",
    "residual_maps",
    "selection",
    "shift_curves",
    "shift_sliders",
    "shortcut_strength",
    "side_by_side",
    "tile_shuffle",
    "vocabulary",
    "weight_heatmap",
    "weights_over_training",
]
