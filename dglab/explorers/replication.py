"""The explorer that compares choosing a checkpoint on the source with choosing it on the target, with its figure."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dglab._utils.errors import DglabError
from dglab.plots import Figure, domain_colour
from dglab.plots.names import short
from dglab.plots.theme import ACCENT, MUTED, SECOND, themed

from .view import View, menu
from .widget import explorer


@explorer
def selection(records: Sequence[Mapping[str, Any]]) -> View:
    """Show a run's score when its checkpoint is chosen on the source, and when an oracle chooses on the target.

    `records` are from `load_records` or `read_records`, of a grid with `n_monitored`.
    """
    runs = {
        f"{record['label']}, seed {record['seed']}": record["history"]
        for record in records
        if "history" in record and not record["target"]
    }
    if not runs:
        raise DglabError("No run watched its targets. Make the grid with a `source`, and with `n_monitored=300`.")
    targets = [key.removeprefix("oracle/") for key in next(iter(runs.values())) if key.startswith("oracle/")]

    def curves(run: str, target: str) -> tuple[list[float], list[float]]:
        validation = [100 * accuracy for accuracy in runs[run]["validation_accuracy"]]
        scores = [100 * accuracy for accuracy in runs[run][f"oracle/{target}"]]
        return validation, scores

    def gap(validation: list[float], scores: list[float]) -> float:
        return max(scores) - scores[_first_best(validation)]

    def draw(run: str, target: str) -> Figure:
        gaps = [gap(*curves(other, target)) for other in runs]
        return selection_figure(runs[run]["step"], *curves(run, target), target, gaps)

    return View(draw, run=menu("run", runs), target=menu("target", targets))


def _first_best(scores: Sequence[float]) -> int:
    """Return the place of the best score. In a tie, take the first, as lesson 7's exercise does."""
    return int(np.argmax(scores))


@themed
def selection_figure(
    steps: Sequence[float], validation: Sequence[float], target: Sequence[float], name: str, gaps: Sequence[float]
) -> Figure:
    """Draw one run's two accuracies (%) by checkpoint, the best checkpoint of each, and the gap in every run."""
    figure = Figure(f"Accuracy on source validation and on {name} through a run, and the checkpoint each chooses.", 3.7)
    honest = _first_best(validation)
    oracle = _first_best(target)
    left = figure.panel(0.8, 0.4, 2.4, 2.3, "Source validation", xlabel="step", ylabel="accuracy (%)")
    middle = figure.panel(3.9, 0.4, 2.9, 2.3, f"{short(name)}: {target[honest]:.1f} or {target[oracle]:.1f}?")
    middle.set_xlabel("step")
    for axes, curve, colour in ((left, validation, MUTED), (middle, target, domain_colour(name))):
        axes.plot(steps, curve, ".-", color=colour)
        axes.plot(
            steps[honest], curve[honest], "o", ms=12, mfc="none", mew=2, color=SECOND, label="chosen on the source"
        )
        axes.margins(0.08, 0.12)
    middle.plot(steps[oracle], target[oracle], "*", ms=14, color=ACCENT, label="chosen on the target (oracle)")
    figure.legend(handles=middle.lines[1:], loc="lower left", bbox_to_anchor=(0.07, 0), ncols=2, handletextpad=0.2)
    right = figure.panel(7.6, 0.4, 2.2, 2.3, f"All runs: +{np.mean(gaps):.1f} on average", ylabel="runs")
    right.hist(gaps, np.arange(max(gaps) + 2).tolist(), color=ACCENT, rwidth=0.9)
    right.locator_params(integer=True)
    right.set_xlabel("the oracle's gain (points)")
    figure.numbers = {"step": steps, "source_validation": validation, "target": target}
    return figure
