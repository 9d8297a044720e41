"""From a model and its data to figures, with no widget. Explorers put controls on a view, and reports print it."""

from .atoms import atlas, atom_usage, composition, residual_maps
from .auditing import audit_view
from .base import View
from .concepts import concept_atlas
from .features import embedding
from .groups import group_filters, mix_groups, weight_heatmap
from .mistakes import error_browser, side_by_side
from .stress import shift_curves

__all__ = [
    "View",
    "atlas",
    "atom_usage",
    "audit_view",
    "composition",
    "concept_atlas",
    "embedding",
    "error_browser",
    "group_filters",
    "mix_groups",
    "residual_maps",
    "shift_curves",
    "side_by_side",
    "weight_heatmap",
]
