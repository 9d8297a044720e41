"""A learning curve that grows while a run trains."""

import uuid

from dglab.experiments import Run
from dglab.plots import learning_curve
from dglab.plots.theme import show_png


class LiveCurve:
    """Pass one to `dglab.train(..., watch=LiveCurve())`. Its last picture stays in the saved notebook."""

    def __init__(self) -> None:
        self.display_id, self.shown = uuid.uuid4().hex, False

    def __call__(self, run: Run) -> None:
        figure = learning_curve(run.history, run.settings.recipe.steps, run.settings.recipe.name)
        show_png(figure.png(), figure.alt, display_id=self.display_id, update=self.shown)
        self.shown = True
