import gc

import matplotlib
import pytest
import torch
from matplotlib import pyplot

import dglab
from dglab import DglabError, explorers, plots
from dglab.explorers.base import Explorer, slider
from dglab.explorers.drawing import INKS, render_strokes


def line(slope):
    if slope == 3:
        raise ValueError("<b>too steep</b>")
    return plots.curves({"line": [0, slope]}, xlabel="x", ylabel="y")


def test_an_error_in_a_callback_is_shown_as_text_until_the_next_good_move():
    explorer = Explorer(line, slope=slider("slope", 1, 0, 3))
    explorer.controls["slope"].value = 3
    assert isinstance(explorer.error, ValueError)
    assert "ValueError: &lt;b&gt;too steep" in explorer.message.value
    explorer.controls["slope"].value = 2
    assert (explorer.error, explorer.message.value) == (None, "")
    with pytest.raises(ValueError, match="too steep"):
        explorer.set(slope=3)
    with pytest.raises(DglabError, match="Did you mean 'slope'"):
        explorer.set(slop=1)


def test_100_moves_leave_no_figure_behind_and_no_setting_changed():
    settings = dict(matplotlib.rcParams)
    explorer = Explorer(lambda n: plots.image_rows({"row": torch.rand(1, 3, 2, 2)}), n=slider("n", 0, 0, 100))

    def n_figures():
        gc.collect()
        return sum(type(thing) is plots.Figure for thing in gc.get_objects())

    before = n_figures()
    for n in range(1, 101):
        explorer.controls["n"].value = n
    assert n_figures() <= before
    assert not pyplot.get_fignums()
    assert dict(matplotlib.rcParams) == settings


def test_black_ink_on_the_pad_lies_on_white():
    image = render_strokes([[[0.5, 0.1], [0.5, 0.9]]], *INKS["black on white"], pen=4, size=32)
    assert image[:, 16, 16].max() < 0.05
    assert image[:, 16, 4].min() == 1


def test_drawing_changes_the_answer():
    explorer = explorers.draw_a_digit(dglab.load_model("erm"))
    for example in "247":
        explorer.controls["example"].value = example
        assert explorer.figure.axes[1].get_title("left").startswith(f"The model says {example}")


def test_a_click_moves_the_window(small):
    explorer = explorers.atom_by_atom(dglab.load_model("metacnn"), small)
    explorer.widget.children[0].children[0].point = [0.25, 1.0]
    assert (explorer.controls["column"].value, explorer.controls["row"].value) == (8, 31)
    assert explorer.figure.axes[0].patches[0].get_xy() == (3.5, 22.5)


def test_an_explorer_leaves_the_callers_model_alone(small, device):
    model = dglab.load_model("metacnn_classroom", device).train()
    usage = model.features.bomf1.usage.clone()
    explorers.composition(model, small).set(n_active=2)
    assert model.training
    assert model.features.bomf1.settings.n_active == 4
    assert torch.equal(model.features.bomf1.usage, usage)


def test_the_wrong_kind_of_model_is_named(small):
    run = dglab.load_run("erm_classroom")
    with pytest.raises(DglabError, match="no BoMF layer"):
        explorers.atlas(run, small["mnist"])
    with pytest.raises(DglabError, match="such as 'metacnn'"):
        explorers.composition(run, small)
    with pytest.raises(DglabError, match="such as 'dsfg'"):
        explorers.mix_groups(run, small)
