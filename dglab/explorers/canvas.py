"""Widgets to draw and click on. Some editors can't load them, so plain controls always stand beside them."""

import uuid
from collections.abc import Callable
from typing import Any, ClassVar

import anywidget
import ipywidgets as widgets
import traitlets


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


class PictureAids(anywidget.AnyWidget):
    """Gives an explorer's picture its alt text, and calls `on_click(x, y)`, both in 0 to 1. It shows nothing itself."""

    target = traitlets.Unicode().tag(sync=True)  # the picture's CSS class
    alt = traitlets.Unicode().tag(sync=True)
    point: Any = traitlets.List().tag(sync=True)
    _esm = """
    function render({ model, el }) {
      const target = model.get("target"), page = el.ownerDocument;
      const describe = () => page.querySelectorAll(`img.${target}`).forEach((image) => image.alt = model.get("alt"));
      const send = (event) => {
        if (!event.target.classList.contains(target)) return;
        const { width, height } = event.target;
        model.set("point", [event.offsetX / width, event.offsetY / height, event.timeStamp]);
        model.save_changes();
      };
      const arrival = new ResizeObserver(describe);  // the picture may not be in the page yet
      arrival.observe(el);
      model.on("change:alt", describe);
      page.addEventListener("click", send);
      return () => { page.removeEventListener("click", send); arrival.disconnect(); };
    }
    export default { render };
    """

    def __init__(self, picture: widgets.Image, on_click: Callable[[float, float], None]) -> None:
        super().__init__(target=f"dglab-{uuid.uuid4().hex}")
        picture.add_class(self.target)
        self.observe(lambda change: on_click(*change.new[:2]), "point")
