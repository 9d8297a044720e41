from contextlib import nullcontext

import torch
from hypothesis import given, strategies as st
from torch import nn

from dglab.dsfg.fast_look_ahead import LeanConvolutions

PAIRS = st.tuples(st.integers(1, 3), st.integers(1, 3))


@given(PAIRS, PAIRS, st.sampled_from([0, 1, (2, 0), "valid"]), PAIRS, st.sampled_from([1, 2]), st.booleans())
def test_a_second_derivative_equals_torchs_own(device, kernel, stride, padding, dilation, groups, bias):
    conv = nn.Conv2d(4, 6, kernel, stride, padding, dilation, groups, bias).to(device).double()
    images = torch.randn(2, 4, 9, 8, device=device).double().requires_grad_()
    results = []
    for mode in (nullcontext(), LeanConvolutions(conv.parameters())):
        with mode:
            output = conv(images)
        first = torch.autograd.grad(output.sin().sum(), [images, *conv.parameters()], create_graph=True)
        results.append((first, torch.autograd.grad(sum(grad.square().sum() for grad in first), images)))
    assert ("_Convolve" in output.grad_fn.name()) == (padding != "valid")
    torch.testing.assert_close(*results)
