import hashlib

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

import dglab
from dglab import DglabError, Domain
from dglab._utils.files import DATA


def test_the_documented_splits(bundled):
    sizes = {name: (len(d.train), len(d.validation), len(d.test)) for name, d in bundled.items()}
    generated = (4000, 500, 1500)
    assert sizes == {
        "mnist": (9000, 1000, 2000),
        "optical": (1000, 200, 597),
        "blended": generated,
        "printed": generated,
    }
    for domain in bundled.values():
        assert (domain.images.dtype, domain.images.shape[1:]) == (torch.uint8, (3, 32, 32))
        assert domain.classes == tuple("0123456789")
        assert torch.equal(
            torch.cat([domain.train.images, domain.validation.images, domain.test.images]), domain.images
        )
        assert all(len(split.labels.unique()) == 10 for split in (domain.train, domain.validation, domain.test))


def test_the_real_domains_are_their_originals(bundled):
    assert bundled["mnist"].train.labels[:5].tolist() == [5, 0, 4, 1, 9]
    assert bundled["mnist"].test.labels[:5].tolist() == [7, 2, 1, 0, 4]
    optical = dglab.load_domains(size=8, only=["optical"])["optical"]
    np.testing.assert_allclose(16 * optical.floats()[:, 0], load_digits().images, atol=0.04)


def test_generated_domains_are_seeded_and_leave_global_generators_alone(bundled):
    torch.manual_seed(123)
    state = torch.get_rng_state()
    for name, domain in dglab.load_domains(only=["blended", "printed"]).items():
        assert torch.equal(domain.images, bundled[name].images)
    assert torch.equal(state, torch.get_rng_state())


def test_no_digit_is_in_two_domains_or_two_splits(bundled):
    handwriting = [np.load(DATA / "digits" / f"{name}.npz")["images"] for name in ("mnist", "blended")]
    for images in (np.concatenate(handwriting), torch.cat([domain.images for domain in bundled.values()]).numpy()):
        assert len({hashlib.sha1(image.tobytes()).digest() for image in images}) == len(images)


def test_the_bars_label_is_the_direction_of_the_true_channels_bar():
    domains = dglab.load_domains("bars")
    for name, channel in {"red": 0, "green": 1, "blue": 2, "orange": 0}.items():
        images, labels = domains[name].floats(), domains[name].labels
        vertical = images.mean(dim=2).amax(dim=2) > images.mean(dim=3).amax(dim=2)  # (image, channel)
        assert torch.equal(vertical[:, channel].long(), labels)
        assert float(((vertical.sum(dim=1) >= 2) == labels).float().mean()) == pytest.approx(0.75, abs=0.03)


def test_the_mark_gives_the_label_away_in_the_sources_only():
    for name, domain in dglab.load_domains("marked_bars").items():
        agreement = float(((domain.images[:, :, 5, 5] == 255).all(dim=1) == domain.labels).float().mean())
        assert agreement == pytest.approx(0.5 if name == "orange" else 1, abs=0.03)


def test_mistakes_are_named(bundled):
    with pytest.raises(KeyError, match="Did you mean 'printed'"):
        bundled["print"]
    with pytest.raises(DglabError, match="from 8 to 518 pixels, got 100000"):
        dglab.load_domains(size=100_000)
    images, labels = torch.zeros(2, 3, 8, 8, dtype=torch.uint8), torch.tensor([0, 2])
    with pytest.raises(DglabError, match=r"uint8 .* got torch.float32"):
        Domain("mine", images.float(), labels, ("a", "b", "c"))
    with pytest.raises(DglabError, match="in 0 to 1, got 0 to 2"):
        Domain("mine", images, labels, ("a", "b"))
    with pytest.raises(DglabError, match="can't take 2 training and 1 validation images from 2"):
        Domain("mine", images, labels, ("a", "b", "c"), 2, 1)


def test_the_data_folder_leaves_room_for_the_notebooks_and_the_code():
    assert sum(path.stat().st_size for path in DATA.rglob("*") if path.is_file()) < 35e6
