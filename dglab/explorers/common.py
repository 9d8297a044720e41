"""Small helpers for explorers, which work on CPU copies of their models: at this size a GPU gains nothing."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import ipywidgets as widgets
from torch import nn

from dglab.bomf import BoMF
from dglab.data import Domain
from dglab.errors import DglabError
from dglab.experiments import Run
from dglab.models import bomf_layers

from .base import slider
from .canvas import PointPicker

Model = nn.Module | Run


def on_cpu(model: Model) -> Any:
    return model.model() if isinstance(model, Run) else deepcopy(model).cpu().eval()


def samples_of(domains: Mapping[str, Domain], n: int) -> dict[str, Domain]:
    """The first `n` test images of each domain."""
    if empty := [name for name, domain in domains.items() if not len(domain.test)]:
        raise DglabError(f"Explorers show test images, and {', '.join(empty)} has none.")
    return {name: domain.test.first(n) for name, domain in domains.items()}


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


def first_bomf(model: Model) -> BoMF:
    """A model's BoMF layer on the image itself, or the layer that was passed."""
    layers = bomf_layers(on_cpu(model))
    if not layers or layers[0].settings.window[0] != 3:
        raise DglabError("This explorer needs a model whose first BoMF layer works on RGB images, such as 'metacnn'.")
    return layers[0]
