from itertools import product

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, strategies as st

from dglab.bomf import Windows


@st.composite
def axes(draw):
    size = draw(st.integers(1, 9))
    window = draw(st.integers(1, size))
    return size, window, draw(st.integers(1, window))


@given(st.tuples(axes(), axes(), axes()))
def test_unfold_matches_a_plain_loop_and_fold_undoes_it(geometry):
    shape, window, stride = zip(*geometry, strict=True)
    features = torch.randn(2, *shape)
    starts = [sorted({*range(0, size - extent + 1, step), size - extent}) for size, extent, step in geometry]
    expected = [
        image[c : c + window[0], y : y + window[1], x : x + window[2]].flatten()
        for image in features
        for c, y, x in product(*starts)
    ]
    windows = Windows(shape, window, stride)
    assert torch.equal(windows.unfold(features), torch.stack(expected))
    torch.testing.assert_close(windows.fold(windows.unfold(features)), features)


def test_fold_is_torchs_divided_by_the_coverage():
    patches = torch.randn(16, 3 * 5 * 5)

    def fold(values):
        return F.fold(values.T[None], 11, 5, stride=2)

    expected = fold(patches) / fold(torch.ones_like(patches))
    torch.testing.assert_close(Windows((3, 11, 11), (3, 5, 5), (1, 2, 2)).fold(patches), expected)


def test_the_papers_windows():
    first = Windows((3, 32, 32), (3, 9, 9), (1, 2, 2))
    assert first.starts[1][-2:].tolist() == [22, 23]  # without 23, row 31 would be 0/0
    assert len(Windows((64, 14, 14), (4, 5, 5), (1, 1, 1)).origins) == 6100


def test_a_window_too_large_is_named():
    with pytest.raises(ValueError, match=r"\(4, 5, 5\) does not fit .* \(3, 9, 9\)"):
        Windows((3, 9, 9), (4, 5, 5), (1, 1, 1))
