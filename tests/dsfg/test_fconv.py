import pytest
import torch
import torchvision
from hypothesis import given, strategies as st
from torch import nn

from dglab import DglabError, FConv, add_filter_groups

PAIRS = st.tuples(st.integers(1, 3), st.integers(1, 3))


@given(
    kernel=PAIRS,
    stride=PAIRS,
    dilation=PAIRS,
    padding=st.sampled_from([0, 1, (2, 0), "same", "valid"]),
    mode=st.sampled_from(["zeros", "reflect", "replicate", "circular"]),
    groups=st.sampled_from([1, 2]),
    bias=st.booleans(),
    n_images=st.sampled_from([1, 3, 34]),
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_equation_1_against_a_plain_loop(device, kernel, stride, dilation, padding, mode, groups, bias, n_images):
    conv = nn.Conv2d(4, 6, kernel, 1 if padding == "same" else stride, padding, dilation, groups, bias, mode)
    layer = FConv.from_conv(conv.to(device).double(), n_domains=2)
    images = torch.randn(n_images, 4, 9, 8, device=device).double()
    weights = torch.randn(n_images, 3, 6, device=device).double().softmax(dim=1)
    torch.testing.assert_close(layer(images, weights), conv(images))

    for parameter in layer.parameters():
        nn.init.normal_(parameter)
    expected = 0
    for group in range(3):
        conv.weight, conv.bias = layer.filters[group], layer.biases[group] if bias else None
        expected = expected + weights[:, group, :, None, None] * conv(images)
    torch.testing.assert_close(layer(images, weights), expected)
    torch.testing.assert_close(layer(images, weights[:1])[0], expected[0])
    with torch.no_grad():
        torch.testing.assert_close(layer(images, weights), expected)


@pytest.mark.parametrize(
    ("name", "layers"),
    [("resnet18", None), ("resnet18", ["conv1", "layer2.0.conv1", "layer2.0.downsample.0"]), ("alexnet", "features.3")],
)
def test_a_converted_torchvision_model_starts_equal(name, layers, device):
    model = torchvision.models.get_model(name).to(device).double().eval()
    grouped = add_filter_groups(model, n_domains=3, layers=layers)
    nn.init.normal_(grouped.generator.dense.weight)
    images = torch.rand(2, 3, 64, 64, device=device).double()
    torch.testing.assert_close(grouped(images), model(images))
    assert len(grouped.layers) == (3 if isinstance(layers, list) else 1)
    assert not any(isinstance(module, FConv) for module in model.modules())


def test_each_layer_gets_its_own_part_of_the_weights():
    grouped = add_filter_groups(nn.Sequential(nn.Conv2d(3, 2, 1), nn.Conv2d(2, 4, 1)), 2, layers=["0", "1"])
    for parameter in grouped.parameters():
        nn.init.normal_(parameter)
    images, (first, second) = torch.rand(2, 3, 8, 8), grouped.layers
    weights = grouped.generator(images)
    torch.testing.assert_close(weights.sum(dim=1), torch.ones(2, 6))
    torch.testing.assert_close(grouped(images), second(first(images, weights[:, :, :2]), weights[:, :, 2:]))


def test_mistakes_are_named():
    layer, images = FConv.from_conv(nn.Conv2d(3, 8, 3), n_domains=3), torch.rand(2, 3, 8, 8)
    with pytest.raises(ValueError, match=r"\(2, 4, 8\), got \(2, 3, 8\)"):
        layer(images, torch.rand(2, 3, 8))
    with pytest.raises(ValueError, match=r"Expected input \(image, 3, height, width\)"):
        layer(images[:, :1], torch.rand(2, 4, 8))
    with pytest.raises(ValueError, match="replaces a Conv2d, got Linear"):
        FConv.from_conv(nn.Linear(2, 2), 3)
    with pytest.raises(DglabError, match="Did you mean 'conv1'"):
        add_filter_groups(torchvision.models.resnet18(), 3, layers=["conv_1"])
