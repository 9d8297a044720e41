"""The one look of every figure. Nothing here touches pyplot or the user's matplotlib settings."""

import io
import zlib
from base64 import b64encode
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import matplotlib
import matplotlib.figure
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

WIDTH = 10.0  # inches, at 100 pixels each
INK, MUTED, PALE, ACCENT, SECOND = "#222222", "#777777", "#cfcfcf", "#cc3311", "#332288"
SERIES = (SECOND, ACCENT, MUTED, "#44aa99", INK, "#999933")  # for things that are not domains

# Okabe and Ito's colour-blind-safe palette, and two of Paul Tol's.
_DOMAINS = {
    "mnist": "#0072b2",
    "optical": "#009e73",
    "blended": "#e69f00",
    "printed": "#cc79a7",
    "svhn": "#d55e00",
    "usps": "#56b4e9",
    "mnist_m": "#997700",
    "syn": "#882255",
}
_TINTS = {"red": "#d55e00", "green": "#009e73", "blue": "#0072b2", "orange": "#e69f00", "shared": MUTED}

STYLE: Any = {
    "font.size": 11,
    "axes.titlesize": 12,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # also spares matplotlib a slow search for a free spot
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.facecolor": "white",
    "axes.grid": False,
    "axes.prop_cycle": cycler(color=SERIES),
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
    "xtick.labelsize": 10,
    "ytick.labelsize": 10,
    "legend.frameon": False,
    "legend.fontsize": 10,
    "lines.linewidth": 2,
    "image.interpolation": "nearest",
}

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def domain_colour(name: str) -> str:
    """A domain has the same colour in every figure."""
    return (_DOMAINS | _TINTS).get(name) or list(_DOMAINS.values())[zlib.crc32(name.encode()) % len(_DOMAINS)]


def themed(plot: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @wraps(plot)
    def in_style(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        with matplotlib.rc_context(STYLE):
            return plot(*arguments, **options)

    return in_style


class Figure(matplotlib.figure.Figure):
    """A matplotlib figure with alt text, which shows itself in a notebook.

    Panels are placed in inches. Automatic layout would double the time of an explorer's redraw, and make
    the panels jump as their labels change.
    """

    def __init__(self, alt: str, height: float, width: float = WIDTH) -> None:
        super().__init__(figsize=(width, height), dpi=100, facecolor="white")
        self.set_layout_engine("none")
        self.alt = alt

    def panel(self, left: float, top: float, width: float, height: float, title: str = "", **options: Any) -> Axes:
        """Axes whose corner is `left` and `top` inches from the figure's top left."""
        full_width, full_height = self.get_size_inches()
        box = left / full_width, 1 - (top + height) / full_height, width / full_width, height / full_height
        axes = self.add_axes(box, **options)
        axes.set_title(title)
        return axes

    @themed
    def png(self) -> bytes:
        canvas, buffer = FigureCanvasAgg(self), io.BytesIO()
        canvas.draw()
        Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").save(buffer, "png", compress_level=3)
        return buffer.getvalue()

    def _ipython_display_(self) -> None:
        show_png(self.png(), self.alt)


def show_png(png: bytes, alt: str, also: dict[str, Any] | None = None, **options: Any) -> Any:
    """Display a picture in a notebook. `also` holds richer forms of it, by MIME type."""
    from IPython.display import display

    forms = {"image/png": b64encode(png).decode(), "text/plain": alt} | (also or {})
    return display(forms, raw=True, metadata={"image/png": {"alt": alt}}, **options)
