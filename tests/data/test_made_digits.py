import numpy as np
import pytest
import torch

import dglab
from dglab import DglabError
from dglab.data import digits_in_conflict
from dglab.data.benchmarks.made import BARS


def nearest(images, candidates):
    """For each one-channel image: the closest candidate, and the root mean square of their difference."""
    distances = torch.cdist(images.flatten(1), candidates.flatten(1)) / images[0].numel() ** 0.5
    return distances.argmin(dim=1), distances.amin(dim=1)


@pytest.fixture(scope="module")
def conflict():
    return dglab.load_domains("conflict")


@pytest.mark.parametrize("name", BARS)
@pytest.mark.parametrize("split", ["train", "validation", "test"])
def test_the_label_is_the_own_channels_digit_and_every_digit_stays_in_its_split(conflict, bundled, name, split):
    (true_channel, tint), digits = BARS[name], getattr(bundled["mnist"], split)
    sample = getattr(conflict[name], split).first(40)
    for channel in range(3):
        found, distances = nearest((sample.floats()[:, channel] - tint[channel]) / 0.6, digits.images[:, 0] / 255)
        agreement = (digits.labels[found] == sample.labels).float().mean()
        assert distances.max() < 0.01
        assert agreement == 1 if channel == true_channel else agreement < 0.35


def test_the_dial_dims_the_decoys_and_nothing_else(conflict):
    full, half = conflict["green"].test.floats(), dglab.load_domains("conflict_50")["green"].test.floats()
    assert torch.equal(full[:, 1], half[:, 1])
    torch.testing.assert_close(half[:, 0] - 0.1, (full[:, 0] - 0.1) / 2, atol=0.005, rtol=0)
    with pytest.raises(DglabError, match="from 0 to 1"):
        digits_in_conflict(1.5)


def test_woven_digits_are_fine_grey_gratings_under_grey_noise(bundled):
    woven, digits = dglab.load_domains("woven_digits"), bundled["mnist"].test
    clean = woven["clean"].test.floats()
    assert torch.equal(woven["noise_0.1"].labels, digits.labels) and woven["noise_0.1"].n_train == 0
    assert ((clean - 0.5).abs() <= 0.25 * digits.floats() + 0.003).all()

    spectra = np.abs(np.fft.fft2(clean[:200, 0].numpy() - 0.5)).reshape(200, -1)
    frequencies = np.hypot(*np.meshgrid(np.fft.fftfreq(32), np.fft.fftfreq(32))).flatten()
    peaks = frequencies[spectra.argmax(axis=1)]
    assert 0.22 < np.quantile(peaks, 0.05) < np.quantile(peaks, 0.95) < 0.48

    noise = woven["noise_0.1"].floats() - clean
    assert float(noise.std()) == pytest.approx(0.1, rel=0.02)
    assert torch.equal(noise[:, 0], noise[:, 2])
