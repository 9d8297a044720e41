"""The explorers of atoms, on lesson 4's network and on lesson 3's bare layer."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import dglab
from dglab import explorers
from dglab.bomf import Windows
from dglab.explorers import atoms, coding


class AtomLayer(nn.Module):
    """The layer that lesson 4 asks for, in eval mode."""

    def __init__(self, windows, dim):
        super().__init__()
        self.windows, self.n_active = windows, 3
        self.atoms = nn.Parameter(F.normalize(torch.randn(12, dim)))

    def forward(self, features):
        patches = self.windows.unfold(features)
        support = (patches @ self.atoms.T).abs().topk(self.n_active).indices
        beta = torch.linalg.lstsq(self.atoms[support].mT, patches[:, :, None]).solution[:, :, 0]
        codes = torch.zeros(len(patches), 12).scatter(1, support, beta)
        return self.windows.fold(codes @ self.atoms), codes, patches


class Tiny(nn.Module):
    def __init__(self):
        super().__init__()
        self.bomf1 = AtomLayer(Windows((3, 32, 32), (3, 9, 9), (1, 4, 4)), 243)
        self.conv = nn.Conv2d(3, 8, 5, stride=2)
        self.bomf2 = AtomLayer(Windows((8, 14, 14), (4, 5, 5), (4, 3, 3)), 100)

    def forward(self, images):
        rebuilt, _, _ = self.bomf1(2 * images - 1)
        rebuilt, _, _ = self.bomf2(self.conv(rebuilt))
        return rebuilt.flatten(1)[:, :10]


@torch.no_grad()
def test_a_learners_network_shows_what_its_own_layers_compute(small, monkeypatch):
    network, blended = Tiny(), small["blended"]
    images = blended.test.floats()
    rebuilt, codes1, _ = network.bomf1(2 * images - 1)
    _, codes2, _ = network.bomf2(network.conv(rebuilt))
    atlas = explorers.atlas.view(network, blended)
    for layer, codes in ((1, codes1), (2, codes2)):
        uses = atlas.figure(layer=layer).to_frame()["uses"].tolist()
        assert uses == pytest.approx((codes != 0).sum(dim=0).tolist(), abs=1)  # rounding may break a near tie

    monkeypatch.setattr(atoms, "composition_figure", lambda before, after, *_: (before, after))
    before, after = explorers.composition.view(network, blended).figure()
    torch.testing.assert_close(before, images[:7])
    torch.testing.assert_close(after, (rebuilt[:7] + 1) / 2, atol=1e-3, rtol=0)
    assert not list(network.bomf1.children()), "the learner's own network was changed"


def test_the_atlas_offers_no_steps_for_a_network_without_a_run(small):
    assert explorers.atlas(Tiny(), small).controls["step"].layout.display == "none"


def test_a_layer_taken_out_of_its_network_still_gets_centred_pixels(bundled, monkeypatch):
    layer = dglab.load_model("metacnn").features.bomf1
    pixels = bundled["mnist"].test.floats()[0, :, 6:15, 16:25]  # lesson 3's patch, at row 10 and column 20
    support = layer.steps(2 * pixels[None] - 1).support[0, :4]

    monkeypatch.setattr(coding, "atom_by_atom_figure", lambda *arguments: arguments[3:5])
    patch, chosen = explorers.atom_by_atom.view(layer, bundled).figure(row=10, column=20)
    torch.testing.assert_close(patch, 2 * pixels.flatten() - 1)
    assert set((chosen[:4] @ layer.atoms.T).abs().argmax(dim=1).tolist()) == set(support.tolist()) == {12, 42, 50, 59}

    monkeypatch.setattr(coding, "ista_progress_figure", lambda *arguments: arguments[-1][0])
    torch.testing.assert_close(explorers.ista_stepper.view(layer, patch).figure(), pixels)
