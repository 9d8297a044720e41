"""The controls that move a window over an image."""

from collections.abc import Mapping

import ipywidgets as widgets

from dglab.data import Domain

from .base import slider


def window_controls(samples: Mapping[str, Domain]) -> dict[str, widgets.Widget]:
    """The window's centre. A click on the image moves these sliders too."""
    height, width = next(iter(samples.values())).images.shape[2:]
    return {
        "row": slider("row", height // 3, 0, height - 1),
        "column": slider("column", 2 * width // 3, 0, width - 1),
    }


def corner(centre: int, window: int, size: int) -> int:
    """Where a window starts, if it is centred as well as the image's edge allows."""
    return min(max(centre - window // 2, 0), size - window)
