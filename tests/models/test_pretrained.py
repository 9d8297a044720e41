"""Backbones of every origin, and the cache of their features."""

import json
import shutil
from pathlib import Path

import pytest
import timm
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from transformers import AutoImageProcessor, AutoModel

import dglab
from dglab import DglabError
from dglab.pretrained import PretrainedSettings, compute_features, feature_cache
from dglab.pretrained.feature_cache import Frozen

SHORT = {"target": "printed", "steps": 4, "image_size": 32, "progress": False}


def encoder_of(backbone, **settings):
    return PretrainedSettings(backbone, **settings).build(2).backbone.encoder()


@pytest.fixture
def computed(monkeypatch):
    """The number of images in each call that missed the cache."""
    counts, compute = [], Frozen._compute
    monkeypatch.setattr(Frozen, "_compute", lambda self, images: counts.append(len(images)) or compute(self, images))
    return counts


def test_features_are_those_of_the_models_own_pipeline(tiny_transformer):
    images = torch.randint(256, (2, 3, 32, 32), dtype=torch.uint8)
    pixels = AutoImageProcessor.from_pretrained(tiny_transformer)(images, do_resize=False, return_tensors="pt")
    expected = AutoModel.from_pretrained(tiny_transformer)(**pixels).last_hidden_state
    summary, tokens = encoder_of(tiny_transformer)(images / 255)
    torch.testing.assert_close(summary, expected[:, 0], atol=1e-4, rtol=0)
    torch.testing.assert_close(tokens[:, :, 1, 0], expected[:, 3], atol=1e-4, rtol=0)


def test_another_layer_and_resolution(tiny_transformer):
    encoder, images = encoder_of(tiny_transformer), torch.rand(1, 3, 32, 32)
    assert not torch.allclose(encoder(images, layer=1).tokens, encoder(images).tokens, atol=1e-3)
    assert encoder(images, resolution=512).tokens.shape == (1, 24, 32, 32)
    with pytest.raises(DglabError, match="layer must be from 1 to 2"):
        encoder(images, layer=3)


@pytest.mark.parametrize("architecture", ["test_resnet", "test_vit"])
def test_a_timm_file_gives_its_networks_features(architecture):
    network, images = timm.create_model(architecture).eval(), torch.rand(2, 3, 160, 160)
    save_file(network.state_dict(), "weights.safetensors")
    mean, deviation = (torch.tensor(network.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    expected = network.forward_head(network.forward_features((images - mean) / deviation), pre_logits=True)
    encoder = encoder_of(architecture, weights="weights.safetensors")
    torch.testing.assert_close(encoder(images).summary, expected, atol=1e-4, rtol=0)
    assert encoder(images, layer=1).tokens.ndim == 4


def test_an_earlier_run_is_a_backbone():
    images, model = torch.rand(2, 3, 32, 32), dglab.load_model("baseline")
    summary, tokens = encoder_of("baseline")(images)
    torch.testing.assert_close(summary, model.embed(images))
    assert tokens.shape == (2, 64, 4, 4)


def test_fine_tuning_moves_the_backbone_and_a_frozen_run_does_not_store_it(tiny_transformer, small):
    frozen, tuned = (dglab.train(name, small, backbone=tiny_transformer, **SHORT) for name in ("probe", "fine_tune"))
    assert sorted(load_file(frozen.folder / "weights.safetensors")) == ["classifier.bias", "classifier.weight"]
    images, original = torch.rand(1, 3, 32, 32), encoder_of(tiny_transformer)
    assert torch.equal(frozen.model().backbone.encoder()(images).summary, original(images).summary)
    assert not torch.equal(encoder_of(str(tuned.folder))(images).summary, original(images).summary)


def test_a_run_notices_that_its_backbone_has_changed(tiny_transformer, small):
    shutil.copytree(tiny_transformer, "model")
    run = dglab.train("probe", small, backbone="model", **SHORT)
    save_file({name: t + 1 for name, t in load_file("model/model.safetensors").items()}, "new")
    Path("new").replace("model/model.safetensors")
    with pytest.raises(DglabError, match=f"has changed.*{run.settings.recipe.network.revision}"):
        dglab.load_model(run.folder)


def test_a_models_own_code_is_never_run(tiny_transformer):
    shutil.copytree(tiny_transformer, "model")
    Path("model/own.py").write_text(f"open({str(Path('ran').absolute())!r}, 'w')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    Path("model/config.json").write_text(json.dumps(own))
    with pytest.raises(DglabError, match="could not be loaded"):
        encoder_of("model")
    assert not Path("ran").exists()


def test_without_a_network_the_error_says_what_to_fetch(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(DglabError, match=r"fetch config.json.*huggingface.co/owner/model.*Put them in a folder"):
        encoder_of("owner/model")


def test_features_are_computed_once_for_all_targets_seeds_and_recipes(tiny_transformer, small, computed):
    dglab.evaluate(dglab.train("probe", small, backbone=tiny_transformer, **SHORT), small)
    assert sum(computed) == 3 * 161 + 33
    computed.clear()
    dglab.train("bag_of_atoms", small, backbone=tiny_transformer, n_atoms=8, seed=1, **SHORT | {"target": "mnist"})
    assert sum(computed) == 96 + 32  # the new source's


def test_a_cut_file_is_computed_again_and_the_cache_keeps_its_bound(tiny_transformer, small, computed, monkeypatch):
    model, images = PretrainedSettings(tiny_transformer).build(2).eval(), small["mnist"].floats()
    first = model.backbone(images[:1]).tokens
    (file,) = feature_cache.features_folder().iterdir()
    size = file.stat().st_size
    file.write_bytes(file.read_bytes()[:50])
    assert torch.equal(model.backbone(images[:1]).tokens, first) and computed == [1, 1]

    monkeypatch.setenv("DGLAB_FEATURES_GB", str(20 * size / 1e9))
    model.backbone(images)
    assert 10 <= len(list(feature_cache.features_folder().iterdir())) <= 20
    with pytest.warns(UserWarning, match="Raise DGLAB_FEATURES_GB"):
        compute_features(model, [small["mnist"]], progress=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "repository"),
    [(name, name) for name in ("facebook/dinov2-small", "google/vit-base-patch16-224", "microsoft/resnet-50")]
    + [("resnet18.a1_in1k", "timm/resnet18.a1_in1k")],
)
def test_a_real_model_finds_the_same_subject_in_another_style(name, repository, hub):
    hub(repository)
    styles = dglab.load_domains("drawings", only=["painted", "shaded"]).values()
    images = torch.cat([d.floats()[[d.groups.index(s) for s in ("duck", "bus", "hammer")]] for d in styles])
    assert len(PretrainedSettings(name).pinned().revision) == 40
    with torch.no_grad():
        painted, shaded = F.normalize(encoder_of(name)(images).summary).chunk(2)
    assert (painted @ shaded.T).argmax(dim=1).tolist() == [0, 1, 2]
