import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given, strategies as st

from dglab import BoMF
from dglab._kernels import cpu

from .kernels import assert_equal_to_the_reference, run


@given(
    st.sampled_from(["ista", "omp"]),
    st.sampled_from([1, 2, 7, 15, 16, 17, 32, 50, 300]),
    st.integers(1, 9),
    st.integers(1, 5),
    st.tuples(st.integers(2, 4), st.integers(3, 5), st.integers(3, 5)),
    st.integers(1, 2),
    st.integers(1, 8),
)
def test_it_equals_the_reference(addressing, n_atoms, n_active, n_images, window, stride, n_iterations):
    torch.manual_seed(n_atoms + n_images)
    layer = BoMF(window, (1, stride, stride), n_atoms, min(n_active, n_atoms), addressing, n_iterations)
    layer.usage.uniform_(0, 1)  # so that the usage bias takes part
    assert_equal_to_the_reference(layer, torch.randn(n_images, 5, 8, 7))


@pytest.mark.slow
@pytest.mark.parametrize("addressing", ["ista", "omp"])
@pytest.mark.parametrize("settings", [{}, {"n_active": 40, "n_iterations": 30}, {"window": (3, 17, 17)}])
def test_it_equals_the_reference_at_real_sizes(addressing, settings):
    layer = BoMF(addressing=addressing, **settings)
    # Among this many patches, a near-tie between two atoms can fall either way.
    assert_equal_to_the_reference(layer, torch.randn(2, 4, 20, 20).relu(), tolerance=1e-2)


@pytest.mark.parametrize("addressing", ["ista", "omp"])
def test_blank_patches_and_duplicate_atoms_match_float64(addressing):
    layer = BoMF((1, 4, 4), (1, 4, 4), n_atoms=4, n_active=4, addressing=addressing).eval()
    layer.atoms.data[1] = layer.atoms.data[0]
    features = torch.randn(2, 1, 8, 8)
    features[0, :, :4] = 0
    results = run(layer, features, "fused")
    assert all(result.isfinite().all() for result in results)
    assert not results[0][0, :, :4].any()
    torch.testing.assert_close(results[0].double(), run(layer, features.double(), "reference")[0], atol=1e-3, rtol=0)


@pytest.mark.parametrize("addressing", ["ista", "omp"])
@pytest.mark.parametrize("bad", [float("nan"), float("inf")])
def test_non_finite_input_shows_in_its_own_image_only(addressing, bad):
    layer, features = BoMF(addressing=addressing).eval(), torch.randn(2, 4, 6, 6)
    features[0, 0, 0, 0] = bad
    assert layer(features).isfinite().flatten(1).all(dim=1).tolist() == [False, True]


@pytest.mark.parametrize("n_threads", [1, 3, 16])
@pytest.mark.parametrize("borrow_openmp", [True, False])
def test_any_number_of_threads_works_and_repeats_exactly(n_threads, borrow_openmp, monkeypatch):
    if not borrow_openmp:
        monkeypatch.setattr(cpu, "_openmp", None)
    layer, features, before = BoMF(n_atoms=40), torch.randn(7, 4, 7, 7), torch.get_num_threads()
    torch.set_num_threads(n_threads)
    try:
        assert_equal_to_the_reference(layer, features)
        assert all(map(torch.equal, run(layer, features, "fused"), run(layer, features, "fused")))
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_an_error_in_a_thread_reaches_the_caller(error):
    def work(first, stop):
        if stop == 8:
            raise error

    with pytest.raises(error):
        cpu.share_out(work, 8)


def test_it_is_the_default_on_the_cpu(monkeypatch):
    calls, forward = [], cpu.forward
    monkeypatch.setattr(cpu, "forward", lambda *arguments: calls.append(1) or forward(*arguments))
    BoMF()(torch.randn(1, 4, 5, 5))
    BoMF().double()(torch.randn(1, 4, 5, 5).double())
    assert len(calls) == 1


@pytest.mark.slow
def test_compilation_is_announced_once_and_works_on_narrower_vectors(tmp_path):
    program = """
import torch, dglab
from dglab._kernels.cpu.simd import LANES
torch.manual_seed(0)
x, layer = torch.randn(2, 4, 7, 7), dglab.BoMF().eval()
torch.testing.assert_close(layer(x), layer.steps(x).output, atol=1e-4, rtol=0)
assert LANES == 8
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    first, second = (
        subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
        for _ in range(2)
    )
    assert (first.returncode, second.returncode) == (0, 0), first.stderr
    assert (first.stderr.count("Compiling BoMF"), second.stderr.count("Compiling BoMF")) == (1, 0)


@pytest.mark.parametrize("addressing", ["ista", "omp"])
@pytest.mark.parametrize("share", [0.0, 0.05, 0.6])
def test_passing_over_blank_patches_changes_nothing(addressing, share):
    layer = BoMF((2, 4, 4), (2, 4, 4), n_atoms=20, n_active=3, addressing=addressing)
    kept = torch.rand(3, 3, 1, 5, 1, 5, 1) < share  # whole patches
    assert_equal_to_the_reference(layer, (kept * torch.randn(3, 3, 2, 5, 4, 5, 4)).view(3, 6, 20, 20))


@pytest.mark.parametrize("reading", [{"overlaps": "sum"}, {"added_bias": 1.0}, {"min_penalty": 2.0}])
def test_each_other_reading_changes_the_output_and_equals_the_reference(reading):
    layer, features = BoMF((2, 3, 3), n_atoms=20, n_active=4), torch.randn(3, 3, 6, 6)
    layer.usage.uniform_(0, 0.4)
    features[0, :, :3] = 0
    other = layer.variant(**reading).train()
    assert_equal_to_the_reference(other, features)
    assert not torch.allclose(other(features), layer(features), atol=0.01)
