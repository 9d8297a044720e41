import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from sklearn.decomposition import PCA

import dglab
from dglab.models.strokes import SIDE, Patches, SkewedPatches, Strokes, along_main_colour, polarity


@pytest.fixture(scope="module")
def digits():
    return dglab.load_domains()["mnist"].train.first(176).floats()


@pytest.fixture(scope="module")
def strokes(digits):
    torch.manual_seed(0)
    layer = Strokes()
    for batch in digits[16:].split(16):
        layer(batch)
    return layer.eval()


def test_the_main_colour_is_the_first_principal_component():
    generator = torch.Generator().manual_seed(0)
    shapes, colours = torch.randn(20, 1, 81, generator=generator), torch.randn(20, 3, 1, generator=generator)
    patches = shapes * colours + 0.05 * torch.randn(20, 3, 81, generator=generator) + 2
    for patch, ours in zip(patches, along_main_colour(patches).numpy(), strict=True):
        theirs = PCA(1).fit_transform(patch.T.numpy())[:, 0]
        np.testing.assert_allclose(ours, theirs * np.sign(ours @ theirs), atol=1e-3)


def test_a_patch_follows_its_image_unless_the_image_is_divided():
    evidence = torch.tensor([[1.0, 1.0, 1.0, -0.5], [1.0, 1.0, -1.0, -0.9]])
    assert polarity(evidence)[..., 0].tolist() == [[1, 1, 1, 1], [1, 1, -1, -1]]


@given(paper=st.tuples(*[st.floats(0, 0.4)] * 3), ink=st.tuples(*[st.floats(0.6, 1)] * 3), inverted=st.booleans())
def test_colour_contrast_and_polarity_are_dropped(digits, strokes, paper, ink, inverted):
    clean = digits[:4]
    painted = torch.lerp(*(torch.tensor(c).view(3, 1, 1) for c in (paper, ink)), 1 - clean if inverted else clean)
    for front_end, sign in ((strokes, 1), (SkewedPatches(), 1), (Patches(), -1 if inverted else 1)):
        expected = sign * front_end(clean)
        assert (front_end(painted) - expected).norm() < 0.01 * expected.norm()


def test_each_patch_becomes_its_least_squares_fit_by_the_best_atom(strokes):
    atoms = strokes.atoms
    patches = 0.7 * atoms[:30] + 0.02 * torch.randn(30, SIDE**2, generator=torch.Generator().manual_seed(0))
    for patch, ours in zip(patches, strokes.redraw(-patches[None])[0], strict=True):
        fits = [atom * (atom @ patch).clamp(min=0) for atom in atoms]
        torch.testing.assert_close(ours, min(fits, key=lambda fit: float((patch - fit).norm())))


def test_learned_atoms_redraw_unseen_digits(digits, strokes):
    control = Patches()(digits[:16])
    assert (strokes(digits[:16]) - control).square().sum() < 0.2 * control.square().sum()
    torch.testing.assert_close(strokes.atoms.norm(dim=1), torch.ones(128))


def test_in_eval_mode_nothing_is_learned_and_the_batch_does_not_matter(digits, strokes):
    before = strokes.sums.clone()
    torch.testing.assert_close(strokes(digits[:8])[:1], strokes(digits[:1]))
    assert torch.equal(strokes.sums, before)


@pytest.mark.parametrize("front_end", [Patches, SkewedPatches, Strokes])
def test_blank_images_of_any_size_stay_blank_with_finite_gradients(front_end):
    images = torch.zeros(2, 3, 17, 22, requires_grad=True)
    output = front_end()(images)
    output.sum().backward()
    assert torch.equal(output, torch.zeros_like(images))
    assert images.grad.isfinite().all()


def test_the_atoms_are_saved_with_the_run_and_depend_only_on_the_seed(tmp_path):
    options = {"source": "mnist", "front_end": "strokes", "steps": 3, "device": "cpu", "progress": False}
    for name in "ab":
        dglab.train("erm_classroom", out=tmp_path / name, **options)
    first, second = (dglab.load_run(tmp_path / name).model().features.front_end.atoms for name in "ab")
    assert first.norm(dim=1).min() > 0.99
    assert torch.equal(first, second)
