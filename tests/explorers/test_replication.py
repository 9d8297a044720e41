"""Lesson 7's explorers, and the figure of the spread over seeds."""

import runpy
from pathlib import Path

import pandas as pd
import pytest
import torch

from dglab import explorers, papers, plots
from dglab.course.exercises.replication import honest_scores
from dglab.experiments.training.state import best_checkpoint
from dglab.explorers.studies import STUDY_NAMES
from dglab.sweeps.shipped import PUBLISHED


def test_the_published_tables_have_plain_names_and_the_results_pages_verdicts():
    claims = runpy.run_path(Path(__file__).parents[2] / "tools/results_page.py")
    explorer = papers.published_and_measured()
    assert set(STUDY_NAMES) == set(PUBLISHED)
    views = {view: words for words, view in explorer.controls["view"].options}
    n_compared = 0
    for claim in claims["CLAIMS"]:
        view = f"{claim.study}: mean of targets"
        judged = view in views and not claim.in_the_paper and claims["judge"](claim)
        if judged and claim.control == next(iter(PUBLISHED[claim.study])):
            figure = explorer.draw(view)
            assert figure.to_frame().loc[claim.method, "verdict"] == judged.verdict
            assert "_" not in views[view] + figure.alt
            n_compared += 1
    assert n_compared >= 4


def test_selection_and_the_exercise_break_a_tie_as_training_does():
    validation, target = [0.9, 0.9, 0.8], [0.25, 0.5, 0.75]
    history = {"step": [1, 2, 3], "validation_accuracy": validation, "oracle/new": target}
    figure = explorers.selection([{"label": "a", "seed": 0, "target": None, "history": history}]).figure
    honest = 100 * honest_scores(torch.tensor([validation]), torch.tensor([target])).item()
    assert honest == 100 * target[best_checkpoint(validation)] == 50
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [
        f"chosen on the source: {honest:.1f}% on the target",
        "chosen on the target (oracle): 75.0%",
        f"mean {75 - honest:.1f}",
    ]


@pytest.mark.parametrize(
    ("choice", "targets", "published"),
    [("usps", ["usps"], "+6.3"), ("mean of targets", ["svhn", "mnist_m", "usps"], "+5.3")],
)
def test_long_training_draws_the_records_and_rings_the_sources_choice(choice, targets, published):
    figure = explorers.long_training.view().figure(target=choice)
    shown = figure.to_frame().set_index("step")
    rings = [tuple(line.get_xydata()[0]) for line in figure.axes[0].lines if line.get_marker() == "o"]
    for record in papers.load_records("metacnn_full"):
        name, history = record["label"].removesuffix(", randconv"), record["history"]
        for place, step in enumerate(history["step"]):
            total = sum(history[f"oracle/{target}"][place] for target in targets)
            assert shown.loc[step, name] == pytest.approx(100 * total / len(targets))
        chosen = history["step"][best_checkpoint(history["validation_accuracy"])]
        assert (chosen, shown.loc[chosen, name]) in rings

    assert shown["lead"].equals(shown["MetaCNN"] - shown["plain"])
    late = shown.loc[37_500 / 2 :, "lead"]
    assert (
        f"{late.mean():+z.1f} points on average, and swings from {late.min():+z.1f} to {late.max():+z.1f}" in figure.alt
    )
    assert figure.alt.endswith(f"The published lead is {published}.")


def test_the_dials_chart_of_networks_shows_the_runs_at_the_sliders_decoys():
    view = papers.conflict_dial.view()
    for decoys, n_networks in ((0.5, 1), (1.0, 4)):
        shown = view.figure(decoys=decoys, turned="network").to_frame()
        assert (set(shown["decoys"]), shown["network"].nunique()) == ({decoys}, n_networks)


def test_the_spreads_panels_share_a_scale_and_join_the_runs_of_a_seed():
    def joins(figure):
        return [line.get_xdata().tolist() for line in figure.axes[0].lines if list(line.get_ydata()) == [0, 1]]

    table = pd.DataFrame({"near": [0.5, 0.25, 0.75, 1], "far": [0.1] * 4}, index=["a", "a", "b", "b"])
    figure = plots.seed_spread(table, "Two seeds")
    low, high = figure.axes[0].get_xlim()
    assert figure.axes[1].get_xlim() == (low, high) and low < 10 and high > 100
    assert joins(figure) == [[50, 75], [25, 100]]
    assert joins(plots.seed_spread(table[:3], "A run is missing")) == []
