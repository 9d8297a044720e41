"""Controls and small helpers that several explorers share."""

from collections.abc import Mapping
from typing import TypeVar

import ipywidgets as widgets
from torch import Tensor

from dglab.data import Domain, to_float

from .base import slider
from .canvas import PointPicker

MAX_ROWS = 8  # domains in one figure
Value = TypeVar("Value")


def around(by_domain: Mapping[str, Value], name: str) -> dict[str, Value]:
    """As many domains as fit in a figure, with `name` among them."""
    first = max(0, min(list(by_domain).index(name) - MAX_ROWS // 2, len(by_domain) - MAX_ROWS))
    return dict(list(by_domain.items())[first : first + MAX_ROWS])


def floats_at(domain: Domain, image: int) -> Tensor:
    """One image, as a batch for a model."""
    return to_float(domain.images[image : image + 1])


def file_names(domain: Domain) -> list[str]:
    return list(domain.files or (f"image {number}" for number in range(len(domain))))


def image_slider(samples: Mapping[str, Domain], value: int = 0) -> widgets.Widget:
    return slider("image", value, 0, min(map(len, samples.values())) - 1)


def window_controls(samples: Mapping[str, Domain]) -> tuple[PointPicker, dict[str, widgets.Widget]]:
    """An image to click on, and the `row` and `column` sliders that it moves."""
    height, width = next(iter(samples.values())).images.shape[2:]
    controls = {
        "row": slider("row", height // 3, 0, height - 1),
        "column": slider("column", 2 * width // 3, 0, width - 1),
    }
    picker = PointPicker()
    picker.steer(**controls)
    return picker, controls


def corner(centre: int, window: int, size: int) -> int:
    """Where a window starts, if it is centred as well as the image's edge allows."""
    return min(max(centre - window // 2, 0), size - window)
