"""Widgets to draw and click on. Some editors can't load them, so plain controls always stand beside them."""

import io
import uuid
from base64 import b64encode
from collections.abc import Callable
from typing import Any, ClassVar

import anywidget
import ipywidgets as widgets
import traitlets
from PIL import Image
from torch import Tensor

from dglab.plots.images import as_pictures


class DrawingPad(anywidget.AnyWidget):
    """`value` is a list of strokes, each a list of [x, y] in 0 to 1.

    Strokes have no background, so they can't turn all black as a canvas's transparent pixels would.
    """

    value: Any = traitlets.List().tag(sync=True)
    extremes: ClassVar[list[Any]] = [[], [[[0.5, 0.5]]], [[[0, 0], [1, 1]], [[1, 0], [0, 1]]]]
    _esm = """
    function render({ model, el }) {
      const size = 160;
      el.style.cssText = "flex: none; display: flex; flex-direction: column; gap: 4px; width: 162px";
      el.innerHTML = `<canvas width="${size}" height="${size}" aria-label="Draw a digit here"
        style="background: white; border: 1px solid #777; cursor: crosshair; touch-action: none"></canvas>
        <button class="jupyter-button" style="width: 162px; margin: 0">Clear</button>`;
      const canvas = el.querySelector("canvas"), pen = canvas.getContext("2d");
      let stroke = null;
      const paint = () => {
        pen.clearRect(0, 0, size, size);
        Object.assign(pen, { lineWidth: 12, lineCap: "round", lineJoin: "round" });
        for (const points of [...model.get("value"), stroke ?? []]) {
          pen.beginPath();
          for (const [x, y] of [...points.slice(0, 1), ...points]) pen.lineTo(x * size, y * size);
          pen.stroke();
        }
      };
      const extend = (event) => { stroke?.push([event.offsetX / size, event.offsetY / size]); paint(); };
      const send = (strokes) => { stroke = null; model.set("value", strokes); model.save_changes(); };
      canvas.onpointerdown = (event) => { canvas.setPointerCapture(event.pointerId); stroke = []; extend(event); };
      canvas.onpointermove = extend;
      canvas.onpointerup = () => stroke && send([...model.get("value"), stroke]);
      el.querySelector("button").onclick = () => send([]);
      model.on("change:value", paint);
      paint();
    }
    export default { render };
    """


class PictureClicks(anywidget.AnyWidget):
    """Calls `on_click(x, y)`, both in 0 to 1, for clicks on an explorer's picture. It has nothing to show itself."""

    target = traitlets.Unicode().tag(sync=True)  # the picture's CSS class
    point: Any = traitlets.List().tag(sync=True)
    _esm = """
    function render({ model, el }) {
      const target = model.get("target"), page = el.ownerDocument;
      el.innerHTML = `<style>.${target} { cursor: crosshair }</style>`;
      const send = (event) => {
        if (!event.target.classList.contains(target)) return;
        const { width, height } = event.target;
        model.set("point", [event.offsetX / width, event.offsetY / height, event.timeStamp]);
        model.save_changes();
      };
      page.addEventListener("click", send);
      return () => page.removeEventListener("click", send);
    }
    export default { render };
    """

    def __init__(self, picture: widgets.Image, on_click: Callable[[float, float], None]) -> None:
        super().__init__(target=f"dglab-{uuid.uuid4().hex}")
        picture.add_class(self.target)
        self.observe(lambda change: on_click(*change.new[:2]), "point")


class PointPicker(anywidget.AnyWidget):
    """An image to click on. `point` is the last click, as [x, y] in 0 to 1."""

    source = traitlets.Unicode().tag(sync=True)
    point: Any = traitlets.List().tag(sync=True)
    _esm = """
    function render({ model, el }) {
      el.style.cssText = "flex: none; width: 112px; text-align: center; color: var(--jp-ui-font-color1)";
      el.innerHTML = `<img alt="Click to place the window" width="112" height="112"
        style="image-rendering: pixelated; cursor: crosshair; display: block">click a patch`;
      const image = el.querySelector("img"), show = () => { image.src = model.get("source"); };
      image.onclick = (event) => {
        model.set("point", [event.offsetX / image.width, event.offsetY / image.height]);
        model.save_changes();
      };
      model.on("change:source", show);
      show();
    }
    export default { render };
    """

    def show(self, image: Tensor) -> None:
        buffer = io.BytesIO()
        Image.fromarray((255 * as_pictures(image[None])[0]).byte().permute(1, 2, 0).numpy()).save(buffer, "png")
        self.source = "data:image/png;base64," + b64encode(buffer.getvalue()).decode()

    def steer(self, row: widgets.Widget, column: widgets.Widget) -> None:
        """Let clicks move two sliders that run over the image's pixels."""

        def on_click(_: object) -> None:
            column.value, row.value = int(self.point[0] * (column.max + 1)), int(self.point[1] * (row.max + 1))

        self.observe(on_click, "point")
