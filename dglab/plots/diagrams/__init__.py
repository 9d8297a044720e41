"""The lessons' diagrams. They are figures like any other, so they show wherever a notebook's pictures do."""

from .atoms import bag_of_atoms, bovw_and_bomf, channel_window, ista_bound, metacnn
from .groups import f_conv, look_ahead_graph, weight_generator
from .protocol import colour_shortcut, folder_to_report, leave_one_out, sources_and_target, three_shifts

__all__ = [
    "bag_of_atoms",
    "bovw_and_bomf",
    "channel_window",
    "colour_shortcut",
    "f_conv",
    "folder_to_report",
    "ista_bound",
    "leave_one_out",
    "look_ahead_graph",
    "metacnn",
    "sources_and_target",
    "three_shifts",
    "weight_generator",
]
