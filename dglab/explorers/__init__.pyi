from .atoms import atlas as atlas
from .coding import ista_stepper as ista_stepper
from .composing import atom_by_atom as atom_by_atom, composition as composition
from .concepts import concept_atlas as concept_atlas
from .domains import audit_view as audit_view, domain_gallery as domain_gallery
from .drawing import draw_a_digit as draw_a_digit
from .features import embedding as embedding
from .groups import group_filters as group_filters, mix_groups as mix_groups
from .labels import labelling as labelling
from .length import long_training as long_training
from .meta import (
    gradient_sizes as gradient_sizes,
    look_ahead_surface as look_ahead_surface,
    weights_over_training as weights_over_training,
)
from .mistakes import error_browser as error_browser, side_by_side as side_by_side
from .replication import selection as selection
from .shift import shift_curves as shift_curves, shift_sliders as shift_sliders
from .shortcuts import shortcut_strength as shortcut_strength
from .showcase import playground as playground
from .studies import conflict_dial as conflict_dial, published_and_measured as published_and_measured
from .usage import atom_usage as atom_usage, residual_maps as residual_maps
from .view import View as View
from .weights import weight_heatmap as weight_heatmap
from .widget import Explorer as Explorer, LiveCurve as LiveCurve
from .words import patch_similarity as patch_similarity, tile_shuffle as tile_shuffle, vocabulary as vocabulary
