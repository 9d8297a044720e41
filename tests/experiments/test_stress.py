import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from scipy.ndimage import gaussian_filter
from scipy.stats import binomtest
from torch import nn

import dglab
from dglab import DglabError, explorers
from dglab.data import SHIFTS, Domain, Shift
from dglab.experiments import accuracy, group_accuracies
from dglab.models.front_ends import Blur
from dglab.pretrained import feature_cache
from dglab.sweeps import read_records


class Spy(nn.Module):
    """It always answers with the first class, and keeps the images that it was given."""

    def __init__(self, **attributes):
        super().__init__()
        self.unused, self.given = nn.Parameter(torch.zeros(1)), []
        vars(self).update(attributes)

    def forward(self, images):
        self.given.append(images)
        return torch.eye(2)[[0] * len(images)]


def numbered(name, n_train, n_validation, n, **options):
    """A domain whose image number i has the grey level i."""
    images = torch.arange(n, dtype=torch.uint8).view(-1, 1, 1, 1).expand(-1, 3, 8, 8)
    return Domain(name, images, torch.arange(n) % 2, ("a", "b"), n_train, n_validation, **options)


def test_the_table_agrees_with_a_plain_loop_and_with_scipy(small):
    model, test = dglab.load_model("erm_classroom"), small["mnist"].test
    table = dglab.stress({"mine": model}, small, shifts=["polarity", "noise"], strengths=[1, 0])
    assert list(table.columns) == ["model", "shift", "strength", "accuracy", "low", "high", "n"]
    noise = torch.randn(test.images.shape, generator=torch.Generator().manual_seed(0))
    noisy = (255 * (test.floats() + noise).clamp(0, 1)).round() / 255
    cases = [("polarity", 0, test.floats()), ("polarity", 1, 1 - test.floats())]
    cases += [("noise", 0, test.floats()), ("noise", 1, noisy)]
    for row, (shift, strength, images) in zip(table.itertuples(), cases, strict=True):
        right = sum(int(model(image[None]).argmax() == label) for image, label in zip(images, test.labels, strict=True))
        assert (row.model, row.shift, row.strength, row.accuracy, row.n) == ("mine", shift, strength, right / 33, 33)
        assert (row.low, row.high) == pytest.approx(tuple(binomtest(right, 33).proportion_ci(method="wilson")))


def test_the_shipped_metacnn_survives_noise_that_the_plain_network_does_not(bundled):
    models = {name: name for name in ("metacnn_classroom", "erm_classroom")}
    metacnn, plain = dglab.stress(models, bundled, shifts="noise", strengths=[1], n=150).itertuples()
    assert metacnn.low > plain.high


@given(st.sampled_from(list(SHIFTS)), st.floats(0.01, 1), st.integers(1, 3), st.integers(8, 21), st.integers(8, 21))
def test_a_shift_keeps_the_shape_and_the_range_and_repeats_itself(name, strength, n, height, width):
    images = torch.rand(n, 3, height, width)
    before, state = images.clone(), torch.get_rng_state()
    shifted = SHIFTS[name](images, strength)
    assert shifted.shape == images.shape and 0 <= shifted.min() <= shifted.max() <= 1
    assert torch.equal(shifted, SHIFTS[name](images, strength))
    assert torch.equal(images, before) and torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("name", SHIFTS)
def test_a_stronger_shift_moves_the_images_further(name, small):
    images = small["mnist"].test.floats()
    distances = [float((SHIFTS[name](images, strength) - images).square().mean()) for strength in (0.1, 0.5, 1)]
    assert 0 < distances[0] < distances[1] < distances[2]


def test_speckles_redness_and_the_blur_control():
    speckled = Shift(salt_and_pepper=0.4)(torch.full((8, 3, 32, 32), 0.5))
    assert [float((speckled == v).float().mean()) for v in (0, 0.5, 1)] == pytest.approx([0.2, 0.6, 0.2], abs=0.01)
    assert Shift(redness=0.75)(torch.ones(1, 3, 1, 1)).flatten().tolist() == [1, 0.25, 0.25]
    images = torch.zeros(2, 3, 24, 24)
    images[..., 8:16, 8:16] = torch.randn(2, 3, 8, 8)
    np.testing.assert_allclose(Blur(1.2)(images), gaussian_filter(images, (0, 0, 1.2, 1.2)), atol=1e-3)


@pytest.mark.parametrize("recipe", ["erm_classroom", "erm_small_cnn"])
def test_the_blur_setting_blurs_the_networks_input(recipe):
    plain, blurred = (dglab.get_recipe(recipe, blur=blur).network.build(10).eval() for blur in (0.0, 1.5))
    blurred.load_state_dict(plain.state_dict())
    images = torch.rand(2, 3, 32, 32)
    torch.testing.assert_close(blurred(images), plain(Shift(blur=1.5)(images)), atol=1e-5, rtol=0)


def test_no_model_is_scored_on_images_that_any_of_them_trained_on():
    data = {name: numbered(name, 20, 5, 40, scored_whole=True) for name in ("other", "site")}
    outsider, trained = Spy(), Spy(sources=("site",), image_size=(12, 12))
    table = dglab.stress({"outsider": outsider, "trained": trained}, data, shifts="noise", strengths=[0])
    assert table.attrs["domain"] == "site"
    for spy, side in ((outsider, 8), (trained, 12)):
        (images,) = spy.given
        assert sorted((255 * images[:, 0, 0, 0]).round().tolist()) == list(range(25, 40))
        assert images.shape[2:] == (side, side)
    assert dglab.stress(trained, data, domain="other", strengths=[0])["n"].max() == 40


def test_images_of_one_group_count_for_fewer():
    alone, grouped = (numbered("a", 0, 0, 40, groups=groups) for groups in (None, tuple("wxyz" * 10)))
    narrow, wide = (dglab.stress(Spy(), domain, shifts="blur", strengths=[0]).iloc[0] for domain in (alone, grouped))
    assert wide.low < narrow.low < narrow.accuracy == wide.accuracy == 0.5


def test_a_frozen_backbone_adds_nothing_to_the_feature_cache(train, tiny_transformer, small):
    run = train("probe", backbone=tiny_transformer, image_size=32, steps=1)
    before = set(feature_cache.features_folder().iterdir())
    dglab.stress(run, small, n=4, strengths=[0, 1])
    explorers.shift_curves(run, small, shifts="polarity", n=4)
    assert set(feature_cache.features_folder().iterdir()) == before
    accuracy(run.model(), small["mnist"].test)
    assert set(feature_cache.features_folder().iterdir()) > before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shifts": "nosie"}, "Did you mean 'noise'|Did you mean noise"),
        ({"strengths": [1.5]}, "from 0 to 1"),
        ({"strengths": []}, "at least one strength"),
        ({"n": 0}, "positive integer"),
        ({"domain": "mnsit"}, "mnist"),
        ({"models": {}}, "No model"),
        ({"data": {}}, "No domain"),
        ({"models": Spy(), "data": None}, "Pass the data too"),
        ({"data": numbered("a", 8, 2, 10)}, "no test images"),
        ({"data": numbered("a", 0, 0, 10)}, "not trained on"),
    ],
)
def test_bad_input_is_named(small, options, message):
    with pytest.raises(DglabError, match=message):
        dglab.stress(**{"models": "erm_classroom", "data": small} | options)


def test_the_explorer_draws_the_table_and_a_click_opens_a_shift(small):
    models, options = {"a": "erm_classroom", "b": "baseline"}, {"shifts": ["noise", "zoom"], "n": 8}
    explorer, table = explorers.shift_curves(models, small, **options), dglab.stress(models, small, **options)
    assert explorer.to_frame().equals(table)
    panel = explorer.figure.axes[3]
    for line, model in zip(panel.lines, "ab", strict=True):
        assert list(line.get_ydata()) == list(100 * table.query(f"shift == 'zoom' and model == '{model}'")["accuracy"])
    box = panel.get_position()
    explorer.click(box.x0 + box.width / 2, 1 - box.y0 - box.height / 2)
    assert set(explorer.to_frame()["shift"]) == {"zoom"}


def test_a_job_can_record_a_stress_test(bundled):
    (job,) = dglab.grid("erm_classroom", source="mnist", seeds=[0], steps=5, channels=(4, 4), n_validations=1)
    dglab.sweep([replace(job, n_scored=20, n_stressed=10)], "out", progress=False)
    (record,) = read_records("out")
    table = dglab.stress(f"out/runs/{record['name']}", bundled, n=10)
    assert record["stress"] == json.loads(json.dumps(table[["shift", "strength", "accuracy", "n"]].to_dict("list")))


def test_each_groups_accuracy_is_that_of_a_network_with_its_filters(small):
    model, test = dglab.load_model("dsfg_alpha_50_without_blended"), small["printed"].test
    plain, expected = dglab.get_recipe("baseline").network.build(10), []
    plain.load_state_dict(model.network.state_dict(), strict=False)
    for filters, biases in zip(model.layers[0].filters, model.layers[0].biases, strict=True):
        plain.blocks[0].load_state_dict({"weight": filters, "bias": biases})
        expected.append(accuracy(plain, test))
    assert group_accuracies(model, test) == pytest.approx(expected)
    assert len(set(expected)) > 1
