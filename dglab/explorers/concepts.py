"""The concept atlas, with switches for its atoms."""

import html
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import traitlets

from dglab import views
from dglab.errors import DglabError
from dglab.experiments import Run
from dglab.experiments.concepts import checked_atoms, switch_off
from dglab.views.inputs import Images, Model, as_run

from .base import Explorer


class Switches(widgets.HBox):
    """A row of buttons. Its `value` is the atoms that are switched off."""

    value: Any = traitlets.Any(())
    extremes: list[tuple[int, ...]]


class ConceptAtlas(Explorer):
    """`set(off=[3, 41])` switches atoms off, and `save_run` keeps the result. `concepts` has the numbers."""

    def __init__(self, run: Run | None, view: Any) -> None:
        self.run, self.concepts, switches = run, view.concepts, Switches(layout={"flex_flow": "row wrap"})
        super().__init__(view.draw, None, **view.controls, off=switches)
        atom = self.controls["atom"]
        switches.extremes = [(atom.value,)]

        flip, reset = widgets.Button(button_style="primary"), widgets.Button(description="Switch all on")
        folder = widgets.Text("runs/edited", description="folder", style={"description_width": "60px"})
        save, note = widgets.Button(description="Save as a run", disabled=run is None), widgets.HTML()
        switches.children = [flip, reset, folder, save, note]

        def relabel(_: object = None) -> None:
            flip.description = f"Switch {atom.value} {'on' if atom.value in switches.value else 'off'}"

        def on_save(_: object) -> None:
            try:
                note.value = html.escape(f"Saved in {self.save_run(folder.value).folder}.")
            except (DglabError, OSError) as error:
                note.value = f'<b role="alert" style="color: #cc3311">{html.escape(str(error))}</b>'

        flip.on_click(lambda _: self.move(off=tuple(sorted({*switches.value} ^ {atom.value}))))
        reset.on_click(lambda _: self.move(off=()))
        save.on_click(on_save)
        for control in (atom, switches):
            control.observe(relabel, "value")
        relabel()

    def set(self, **values: Any) -> "ConceptAtlas":
        if "off" in values:
            values["off"] = checked_atoms(values["off"], self.concepts.bags.shape[1])
        super().set(**values)
        return self

    def _on_change(self, change: Any) -> None:
        if change and not self._held and change.owner in (self.controls["domain"], self.controls["image"]):
            self._place({"show": "image"})  # whoever picks an image wants to see it
        super()._on_change(change)

    def shortcuts(self, n: int = 5) -> list[int]:
        """The `n` likeliest shortcuts: atoms that predict a class in one source, and not in the others."""
        if not (scores := self.concepts.suspicion()).any():
            raise DglabError("Shortcuts are found by comparing sources, so the data must hold two of the run's.")
        return scores.argsort(descending=True, stable=True)[:n].tolist()

    def accuracies(self) -> dict[str, float]:
        """Of each domain's images in the atlas, with the switches as they stand."""
        return self.concepts.accuracies(self.controls["off"].value)

    def save_run(self, out: str | Path, overwrite: bool = False) -> Run:
        """Write the model, without the atoms that are off, as a run of its own."""
        if self.run is None:
            raise DglabError("Only a run can be saved as a run. Pass the atlas the run, and not its model.")
        return switch_off(self.run, self.controls["off"].value, out, overwrite)


def concept_atlas(run: Model, data: Images = None, n: int = 300) -> ConceptAtlas:
    """What a bag of atoms has learned, on `n` scored images of each domain and `n` training images of each source.

    Click an atom to see its images, and an image to see its votes.
    """
    return ConceptAtlas(as_run(run), views.concept_atlas(run, data, n))
