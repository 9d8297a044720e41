import sys

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from torchvision.ops import deform_conv2d

from dglab._utils.randomness import seeded
from dglab.data import AUGMENTATIONS, Shift, augment, shuffle_tiles
from dglab.methods import rand_conv
from dglab.methods.randconv import jittered_conv, smooth_field


def test_jittered_conv_is_torchvisions_deformable_convolution():
    images, weight, offsets = torch.rand(2, 3, 7, 9), torch.randn(3, 3, 3, 3), torch.randn(3, 3, 7, 9, 2)
    theirs = offsets.flip(4).permute(0, 1, 4, 2, 3).reshape(1, 18, 7, 9).repeat(2, 1, 1, 1)
    expected = deform_conv2d(images, theirs, weight, padding=(1, 1))
    torch.testing.assert_close(jittered_conv(images, weight, offsets), expected, atol=1e-4, rtol=0)


def test_rand_conv_draws_the_published_sizes_and_variance():
    impulse = torch.full((1, 3, 9, 9), 0.5)
    impulse[0, 0, 4, 4] = 1
    responses = torch.stack([2 * rand_conv(impulse, seeded(seed))[0, 1] - 1 for seed in range(1500)])
    assert set((responses.abs() > 1e-6).any(dim=1).sum(dim=1).tolist()) == {1, 3, 5, 7}
    # k^2 taps of variance 1 / (3 k^2), times the mean square of a uniform mixing weight, 1/3.
    assert float(responses.square().sum(dim=(1, 2)).mean()) == pytest.approx(1 / 9, rel=0.12)


@pytest.mark.parametrize("name", AUGMENTATIONS[1:])
def test_an_augmentation_depends_on_its_generator_alone(name, device):
    images, labels = torch.rand(4, 3, 16, 16), torch.arange(4)
    images[0] = 0  # a blank image has no spread to standardise by
    first, other = (augment(name, images, labels, seeded(seed))[0] for seed in (0, 1))
    again, labels = augment(name, images.to(device), labels.to(device), seeded(0))
    assert first.isfinite().all()
    assert not torch.allclose(first, other)
    torch.testing.assert_close(again[-3:].cpu(), first[-3:], atol=2e-2, rtol=0)
    assert labels.tolist() == [0, 1, 2, 3] * (len(first) // 4)


def test_shifts():
    images = torch.zeros(3, 3, 24, 24)
    images[..., 8:16, 8:16] = torch.rand(3, 3, 8, 8)
    torch.testing.assert_close(Shift()(images), images)
    torch.testing.assert_close(Shift(contrast=-1)(images), 1 - images)
    torch.testing.assert_close(Shift(rotation=90)(images), images.rot90(1, (2, 3)))
    np.testing.assert_allclose(Shift(blur=1.0)(images), gaussian_filter(images, (0, 0, 1, 1)), atol=1e-4)
    assert float(Shift(zoom=2)(images).sum()) == pytest.approx(4 * float(images.sum()), rel=1e-3)
    assert torch.equal(Shift(neighbours=1)(images)[1, :, :, :4], images[0, :, :, 12:16])
    assert float(Shift(contrast=0, noise=0.1)(images).std()) == pytest.approx(0.1, rel=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_shuffling_moves_every_tile_whole(seed):
    images = torch.arange(16.0).view(1, 1, 4, 4).repeat_interleave(2, 2).repeat_interleave(3, 3)
    shuffled = shuffle_tiles(images, 4, seed)
    assert sorted(shuffled[0, 0, ::2, ::3].flatten().tolist()) == list(range(16))
    assert torch.equal(shuffled[..., ::2, ::3], shuffled[..., 1::2, 2::3])
    assert (shuffled != images).all()


def test_a_smooth_field_has_unit_variance_and_its_power_law():
    fields = smooth_field(torch.randn(2000, 16, 16), exponent=4.0)
    torch.testing.assert_close(fields.std(dim=(1, 2), correction=0), torch.ones(2000))
    power = torch.fft.fft2(fields).abs().square().mean(dim=0)
    assert power[0, 0] < 1e-6
    assert power[0, 2] / power[4, 0] == pytest.approx(2**4, rel=0.15)


def test_pro_rand_convs_offsets_are_smooth(monkeypatch):
    seen = []
    monkeypatch.setattr(sys.modules[jittered_conv.__module__], "jittered_conv", lambda x, _, o: seen.append(o) or x)
    augment("pro_randconv", torch.rand(1, 3, 32, 32), torch.zeros(1), seeded(0))
    assert max(seen[0].diff(dim=axis).std() for axis in (2, 3)) < 0.25 * seen[0].std()  # white noise gives 1.4


@pytest.mark.parametrize("name", ["resized_crop", "colour_jitter", "trivial_augment"])
def test_torchvisions_augmentations_draw_for_each_image_from_our_generator_alone(name):
    images, state = torch.rand(1, 3, 16, 16).expand(12, -1, -1, -1), torch.get_rng_state()
    first, again, other = (augment(name, images, torch.zeros(12), seeded(seed))[0] for seed in (0, 0, 1))
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert len(first.unique(dim=0)) > 6
