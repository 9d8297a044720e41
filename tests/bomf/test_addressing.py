import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, strategies as st
from sklearn.linear_model import Lasso, orthogonal_mp

from dglab.bomf import BoMFSettings, Dictionary, soft_threshold, top_eigenvalue
from dglab.bomf.addressing import ista, omp
from dglab.bomf.composition import fit


def problem(n_patches=20, n_atoms=30, dim=16):
    atoms = F.normalize(torch.randn(n_atoms, dim, dtype=torch.float64), dim=1)
    patches, dictionary = torch.randn(n_patches, dim, dtype=torch.float64), Dictionary(atoms)
    return patches, atoms, dictionary, patches @ dictionary.atoms.T


def test_soft_threshold_is_softshrink():
    values = torch.randn(100)
    torch.testing.assert_close(soft_threshold(values, 0.7), F.softshrink(values, 0.7))


@given(st.integers(1, 60), st.integers(1, 60), st.floats(0, 2))
def test_top_eigenvalue_is_within_one_percent(n_atoms, dim, offset):
    atoms = F.normalize(torch.randn(n_atoms, dim, generator=torch.Generator().manual_seed(dim)) + offset, dim=1)
    assert float(top_eigenvalue(atoms)) == pytest.approx(np.linalg.norm(atoms.double(), 2) ** 2, rel=0.01)


def test_omp_matches_scikit_learn(monkeypatch):
    monkeypatch.setattr("dglab.bomf.dictionary.RIDGE", 1e-12)
    patches, atoms, dictionary, correlations = problem()
    *_, (codes, _) = omp(correlations, dictionary, BoMFSettings(n_active=5))
    expected = orthogonal_mp(atoms.T.numpy(), patches.T.numpy(), n_nonzero_coefs=5).T
    np.testing.assert_allclose(codes[:, :-1], expected, atol=1e-8)


def test_ista_converges_to_scikit_learns_lasso():
    patches, atoms, dictionary, correlations = problem()
    *_, (codes, support) = ista(correlations, dictionary, BoMFSettings(n_active=4, n_iterations=2000))
    assert (codes.count_nonzero(dim=1) == 4).all()
    assert (codes.gather(1, support) != 0).all()
    for patch, code in zip(patches, codes[:, :-1], strict=True):
        penalty = float(((patch - code @ atoms) @ atoms.T).abs().max())
        lasso = Lasso(penalty / len(patch), fit_intercept=False, tol=1e-12, max_iter=10**5).fit(atoms.T, patch)
        np.testing.assert_allclose(code, lasso.coef_, atol=1e-6)


@pytest.mark.parametrize("method", [ista, omp])
def test_a_blank_patch_gets_an_empty_support(method):
    _, _, dictionary, correlations = problem()
    *_, (codes, support) = method(0 * correlations, dictionary, BoMFSettings(n_active=3))
    assert (support == dictionary.empty).all()
    assert not codes.any()


def test_composition_matches_float64_least_squares_even_with_duplicate_atoms():
    patches, atoms, _, _ = problem()
    atoms[1] = atoms[0]
    dictionary = Dictionary(atoms.float())
    support = torch.tensor([[0, 1, 7, dictionary.empty]]).expand(len(patches), -1)
    composed = fit(patches.float(), dictionary, support) @ dictionary.atoms
    chosen = atoms[[0, 1, 7]].numpy()
    np.testing.assert_allclose(composed, patches.numpy() @ np.linalg.pinv(chosen) @ chosen, atol=1e-3)


@pytest.mark.parametrize("n_atoms", [8, 32])
def test_without_addressing_patches_are_projected_on_all_atoms(n_atoms):
    patches, atoms, _, _ = problem(n_atoms=n_atoms)
    dictionary = Dictionary(atoms.float())
    composed = fit(patches.float(), dictionary, None) @ dictionary.atoms
    np.testing.assert_allclose(composed, patches @ torch.linalg.pinv(atoms) @ atoms, atol=3e-3)
